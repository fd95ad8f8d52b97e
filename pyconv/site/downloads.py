"""Fetches the pinned Pyodide runtime and WebAssembly wheels into the cache.

npm and pip do the downloading, so their proxy and mirror settings apply. Each file is checked
against its pinned hash before it enters the cache; a filled cache needs neither tool.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

PYODIDE_VERSION = "314.0.8"
PYODIDE_SHA256 = "9a52704e0ae5b07aaacb8e4fed9f1658e8024694a078695ea45ac79dee4cefcb"
PYODIDE_PYTHON = "3.14"
PYODIDE_PLATFORM = "pyemscripten_2026_0_wasm32"
PYODIDE_FOLDER = f"browser/pyodide-{PYODIDE_VERSION}"
PYODIDE_FILES = (
    "pyodide.mjs",
    "pyodide.js",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)
WHEEL_DOWNLOAD = (
    *("-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--implementation=cp"),
    *(f"--python-version={PYODIDE_PYTHON}", f"--platform={PYODIDE_PLATFORM}"),
)


class SiteError(Exception):
    """The site cannot be built or served; the message says why."""


@dataclass(frozen=True)
class Wheel:
    """A wheel on PyPI that runs in the pinned Pyodide."""

    name: str
    version: str
    tag: str
    sha256: str

    @property
    def file_name(self) -> str:
        """The wheel's file name."""
        return f"{self.name}-{self.version}-{self.tag}.whl"

    def locate(self, cache: Path) -> Path:
        """Return the wheel's place in the cache, whether or not it is there yet."""
        return cache / "browser" / self.file_name


NUMPY = Wheel(
    "numpy",
    "2.6.0",
    f"cp314-cp314-{PYODIDE_PLATFORM}",
    "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc",
)
PROTOBUF = Wheel(
    "protobuf",
    "7.37.1",
    "py3-none-any",
    "4bd055200f6efc2ce1a7bdfc73c9849092b2c12b3a3f6be4d39cc1d1c4a7331d",
)
MICROPIP = Wheel(
    "micropip",
    "0.11.1",
    "py3-none-any",
    "768de165adb8e66906039d8fec4127a57f522dfdf8e6fbff877a4616941ecfd3",
)


def find_cache() -> Path:
    """Return `PYCONV_CACHE`, or else `pyconv` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PYCONV_CACHE") or user_cache / "pyconv").resolve()


def find_pyodide(cache: Path) -> Path | None:
    """Return the folder of Pyodide's files if the cache has them all."""
    folder = cache / PYODIDE_FOLDER
    return folder if all((folder / name).is_file() for name in PYODIDE_FILES) else None


def fetch_pyodide(cache: Path) -> Path:
    """Return the folder of Pyodide's files, downloading them with npm on first use."""
    folder = cache / PYODIDE_FOLDER
    if find_pyodide(cache):
        return folder
    npm = shutil.which("npm")
    if npm is None:
        raise SiteError(f"npm is needed to download Pyodide {PYODIDE_VERSION}, and is not on PATH")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        archive = Path(scratch, f"pyodide-{PYODIDE_VERSION}.tgz")
        download_pinned([npm, "pack", f"pyodide@{PYODIDE_VERSION}"], archive, PYODIDE_SHA256)
        with tarfile.open(archive) as package:
            package.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
            package.extractall(scratch)
        for name in PYODIDE_FILES:
            Path(scratch, "package", name).replace(folder / name)
    return folder


def fetch_wheel(wheel: Wheel, cache: Path) -> Path:
    """Return the path of a pinned wheel, downloading it with pip on first use."""
    path = wheel.locate(cache)
    if path.is_file():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, *WHEEL_DOWNLOAD, f"{wheel.name}=={wheel.version}"]
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        downloaded = Path(scratch, wheel.file_name)
        download_pinned(command, downloaded, wheel.sha256)
        downloaded.replace(path)
    return path


def download_pinned(command: list[str], target: Path, sha256: str) -> None:
    """Run a command that writes `target` in its working folder, and check the file's hash."""
    print(f"Downloading {target.name}", file=sys.stderr, flush=True)
    result = subprocess.run(command, cwd=target.parent, capture_output=True, text=True)
    if result.returncode != 0 or not target.is_file():
        raise SiteError(f"could not download {target.name}:\n{result.stderr.strip()}")
    found = hashlib.sha256(target.read_bytes()).hexdigest()
    if found != sha256:
        raise SiteError(f"{target.name} has SHA-256 {found}, but {sha256} is pinned")
