"""The wheel where Python users are: plain Pyodide, JupyterLite and PyScript, each in Chromium."""

import json
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from playwright.sync_api import expect

from pyconv.site.content import MANIFEST, collect_folder, collect_site
from pyconv.site.downloads import PYODIDE_PYTHON, download_pinned
from pyconv.site.server import serve_in_background
from tests.harness import CACHE, ROOT
from tests.packaging.distribution import collect_distribution, fetch_requirement
from tests.page.driving import open_visitor

PYSCRIPT_VERSION = "0.7.31"
PYSCRIPT_SHA256 = "b2ca1a0c0956aebd990a7c8524cca1eb061444a8319a7264d2f31ef30bea276a"

CONVOLVE = """
import pyconv
y = pyconv.conv1d([[1, 2, 3]], [[[1, 10]]], backend="webgl")
answer = f"{y.tolist()} drew: {pyconv.device_info()['draws'] > 0}"
"""
ANSWER = "[[21.0, 32.0]] drew: True"

IN_PYODIDE = """
import { loadPyodide } from "./pyodide/pyodide.mjs";
export async function run(packages, code) {
  const pyodide = await loadPyodide();
  await pyodide.loadPackage(packages);
  return pyodide.runPythonAsync(code);
}
if (!globalThis.document) onmessage = ({ data }) => run(...data).catch(String).then(postMessage);
"""
ON_MAIN_THREAD = "async (job) => (await import('./run.js')).run(...job)"
IN_WORKER = """(job) => new Promise((resolve) => {
  const worker = new Worker("run.js", { type: "module" });
  worker.onmessage = worker.onerror = (event) => resolve(event.data);
  worker.postMessage(job);
})"""


def test_stock_pyodide_on_the_main_thread_and_with_micropip_in_a_worker(wheel):
    content = collect_distribution() | {wheel.name: wheel}
    content |= {"index.html": b"<!doctype html>", "run.js": IN_PYODIDE.encode()}
    with serve_in_background(content) as url, open_visitor(url) as visitor:
        visitor.page.goto(url)
        with_numpy_alone = [["numpy", url + wheel.name], f"{CONVOLVE}answer"]
        assert visitor.page.evaluate(ON_MAIN_THREAD, with_numpy_alone) == ANSWER
        install = f"import micropip\nawait micropip.install({url + wheel.name!r})"
        assert (
            visitor.page.evaluate(IN_WORKER, ["micropip", f"{install}{CONVOLVE}answer"]) == ANSWER
        )


@pytest.mark.slow
def test_the_page_with_everything_from_a_pyodide_distribution():
    content = collect_site(CACHE, "elsewhere/pyodide")
    content |= {f"elsewhere/{name}": item for name, item in collect_distribution().items()}
    manifest = json.loads(content[MANIFEST])
    manifest["packages"] = {"pyconv": manifest["packages"]["pyconv"]}
    content[MANIFEST] = json.dumps(manifest).encode()
    with serve_in_background(content) as url, open_visitor(url) as visitor:
        visitor.visit("#python?code=import google.protobuf as p; p.__name__")
        visitor.press("Run")
        assert visitor.page.inner_text("#console").strip() == "'google.protobuf'"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which(f"python{PYODIDE_PYTHON}"), reason="needs Pyodide's Python")
def test_the_released_site(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "tooling.release", "--out", tmp_path], cwd=ROOT, check=True
    )
    content = collect_folder(tmp_path / "site")
    with serve_in_background(content) as url, open_visitor(url) as visitor:
        visitor.visit()
        assert float(visitor.page.inner_text("#filter-difference")) < 1e-5
        assert visitor.count_draws() > 0
        visitor.visit("#python?code=import pyconv.onnx.reader as r; r.__file__[-4:]")
        visitor.press("Run")
        assert visitor.page.inner_text("#console").strip() == "'.pyc'"


@pytest.mark.slow
def test_the_example_notebook_in_jupyterlite(wheel, tmp_path):
    (tmp_path / "content").mkdir()
    for file in (wheel, ROOT / "examples/convolutions.ipynb"):
        shutil.copy(file, tmp_path / "content")
    kernel = {"pyodideUrl": "/pyodide/pyodide.mjs", "disablePyPIFallback": True}
    settings = {"litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel}}
    (tmp_path / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": settings}))
    build = [sys.executable, "-m", "jupyterlite_core", "build", "--contents", "content"]
    build += ["--piplite-wheels", fetch_requirement("comm==0.2.3"), "--no-sourcemaps"]
    subprocess.run(build, cwd=tmp_path, check=True)

    content = collect_folder(tmp_path / "_output") | collect_distribution("ipython", "jedi")
    with serve_in_background(content) as url, open_visitor(url) as visitor:
        page = visitor.page
        page.goto(f"{url}lab/index.html?path=convolutions.ipynb")
        page.get_by_text("Python (Pyodide) |").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_role("menuitem", name="Run All Cells", exact=True).click()
        outputs = page.locator(".jp-OutputArea-output")
        outputs.filter(has_text=re.compile("WebGL draws|Error")).first.wait_for(
            state="attached", timeout=400_000
        )
        text = "\n".join(outputs.all_text_contents())
        assert "Error" not in text
        assert "webgl" in text
        assert "indexmap" in text
        assert int(re.search(r"(\d+) WebGL draws", text)[1]) > 0


@pytest.mark.slow
def test_pyscript(wheel, tmp_path):
    archive = CACHE / f"pyscript-core-{PYSCRIPT_VERSION}.tgz"
    if not archive.exists():
        download = ["npm", "pack", f"@pyscript/core@{PYSCRIPT_VERSION}"]
        download_pinned(download, tmp_path / archive.name, PYSCRIPT_SHA256)
        shutil.move(tmp_path / archive.name, archive)
    with tarfile.open(archive) as package:
        package.extractall(tmp_path, filter="data")
    config = json.dumps({"interpreter": "/pyodide/pyodide.mjs", "packages": [f"./{wheel.name}"]})
    html = f"""<!doctype html><script type="module" src="core.js"></script><body>
<script type="py" async="false" config='{config}'>
{CONVOLVE}import pyscript; pyscript.display(answer)</script>"""
    content = collect_folder(tmp_path / "package/dist") | collect_distribution()
    content |= {wheel.name: wheel, "index.html": html.encode()}
    with serve_in_background(content) as url, open_visitor(url) as visitor:
        visitor.page.goto(url)
        expect(visitor.page.get_by_text(ANSWER)).to_be_visible()
