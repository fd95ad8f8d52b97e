"""Times the page's first result beside a bare Pyodide that has only imported numpy.

    python -m benchmarks.startup [--site dist/site] [--rounds 5]

Each load has a fresh browser, and the cases take turns. Times run from the start of navigation.
"""

import argparse
import contextlib
import json
import statistics
from pathlib import Path

from pyconv.site.content import MANIFEST, Content, collect_folder, collect_site, read_item
from pyconv.site.downloads import NUMPY, fetch_wheel
from pyconv.site.server import serve_in_background
from tests.harness import CACHE
from tests.harness.launchers import Chromium

ALLOWANCE_MS = 500

BARE_WORKER = """
import { loadPyodide } from "./pyodide/pyodide.mjs";
const wheel = fetch("numpy.zip").then((response) => response.arrayBuffer());
const pyodide = await loadPyodide();
const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
pyodide.unpackArchive(await wheel, "zip", { extractDir });
pyodide.runPython("import numpy");
postMessage("ready");
"""
BARE_PAGE = """<!doctype html><div id="stage">bare</div><script>
new Worker("bare.js", { type: "module" }).onmessage = () => stage.classList.add("ready");
</script>"""
WATCH = """window.firstResult = new Promise((resolve) => {
  const check = () => document.querySelector("#stage.ready") && resolve(performance.now());
  new MutationObserver(check).observe(document, { subtree: true, attributeFilter: ["class"] });
  setTimeout(() => resolve(null), 120000);
});"""


def strip_to_numpy(site: Content, numpy: bytes | Path) -> Content:
    """Return a site that loads the same runtime and the given numpy, and does nothing else."""
    bare: Content = {"index.html": BARE_PAGE.encode(), "bare.js": BARE_WORKER.encode()}
    return site | bare | {"numpy.zip": numpy}


def time_load(site: Content) -> float:
    """Return the milliseconds until a site shows its first result."""
    with serve_in_background(site) as url, contextlib.closing(Chromium()) as chromium:
        chromium.resume()
        page = chromium.driver.new_page()
        page.add_init_script(WATCH)
        page.goto(url, wait_until="commit")
        milliseconds = page.evaluate("firstResult")
    if milliseconds is None:
        raise RuntimeError("the page showed no result within two minutes")
    return float(milliseconds)


def report(cases: dict[str, Content], rounds: int) -> None:
    """Print each case's median and range, and its distance from the first case."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, site in cases.items():
            times[name].append(time_load(site))
    medians = {name: statistics.median(values) for name, values in times.items()}
    bare = next(iter(medians.values()))
    print(f"{'':32}{'median ms':>10}{'range':>16}{'over bare':>11}")
    for name, median in medians.items():
        spread = f"{min(times[name]):.0f} to {max(times[name]):.0f}"
        print(f"{name:32}{median:10.0f}{spread:>16}{median - bare:+11.0f}")
    print(f"The target is a page within {ALLOWANCE_MS} ms of bare Pyodide.")


def main() -> None:
    """Time the page from source and, if one is given, a release's site."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--site", type=Path, help="a site made by `python build.py release`")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    source = collect_site(CACHE)
    stock = strip_to_numpy(source, fetch_wheel(NUMPY, CACHE))
    cases = {"bare: stock Pyodide and numpy": stock, "page, from source": source}
    if options.site:
        release = collect_folder(options.site)
        numpy = json.loads(read_item(release[MANIFEST]))["packages"]["numpy"]
        cases["bare: the release's own files"] = strip_to_numpy(release, release[numpy])
        cases["page, release"] = release
    report(cases, options.rounds)


if __name__ == "__main__":
    main()
