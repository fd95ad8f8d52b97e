"""Makes the wheel, and the deployable site with its Python compiled ahead of time."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyconv.site.content import MANIFEST, Content, collect_site, read_item, write_site
from pyconv.site.downloads import PYODIDE_PYTHON, SiteError
from tooling.environment import CACHE, ROOT, announce, provide_venv

COMPILER = "pyodide-build~=0.39.2"
STANDARD_LIBRARY = "pyodide/python_stdlib.zip"


def build_wheel(folder: Path) -> Path:
    """Build the pure wheel into a folder, with no network, and return its path."""
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory"]
    subprocess.run([*command, str(folder)], cwd=ROOT, check=True)
    return max(folder.glob("pyconv-*.whl"), key=lambda wheel: wheel.stat().st_mtime)


def provide_compiler() -> Path:
    """Return the `pyodide` command of an environment whose Python is Pyodide's version."""
    is_current = sys.version.startswith(f"{PYODIDE_PYTHON}.")
    python = sys.executable if is_current else shutil.which(f"python{PYODIDE_PYTHON}")
    if python is None:
        raise SiteError(
            f"release needs python{PYODIDE_PYTHON} on PATH, to write bytecode that Pyodide runs; "
            "`pyconv site DIR` makes the same site without it"
        )
    return provide_venv(CACHE / "release-venv", [COMPILER], base=python).with_name("pyodide")


def compile_archive(compiler: Path, name: str, data: bytes) -> bytes:
    """Return a zip file with bytecode in place of its source."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, Path(name).name)
        source.write_bytes(data)
        # With the work tree on its path, the compiler would import build.py for PyPA's `build`.
        variables = {**os.environ, "PYTHONPATH": ""}
        subprocess.run([compiler, "py-compile", "--silent", source], env=variables, check=True)
        return source.read_bytes()


def compile_site(content: Content, compiler: Path) -> Content:
    """Return the content with its packages and Pyodide's standard library compiled."""
    content = dict(content)
    manifest = json.loads(read_item(content[MANIFEST]))
    for name in (*manifest["packages"].values(), STANDARD_LIBRARY):
        announce(f"Compiling {name}")
        content[name] = compile_archive(compiler, name, read_item(content[name]))
    return content


def main() -> None:
    """Write the wheel and `site/` to the folder named on the command line."""
    parser = argparse.ArgumentParser(prog="build.py release", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist")
    folder = parser.parse_args().out.resolve()
    try:
        compiler = provide_compiler()
        content = collect_site(CACHE)
        if STANDARD_LIBRARY not in content:
            raise SiteError("release needs npm, to put Pyodide in the site")
        wheel = build_wheel(folder)
        write_site(compile_site(content, compiler) | {wheel.name: wheel}, folder / "site")
    except SiteError as error:
        sys.exit(str(error))
    announce(f"Wrote {wheel} ({wheel.stat().st_size / 1000:.0f} kB) and {folder / 'site'}")


if __name__ == "__main__":
    main()
