"""Lists everything in the static site, and writes it to a folder.

*Content* maps each relative URL to its bytes or to the file that holds them. The server answers
from the same mapping, so it can serve nothing else.
"""

import importlib.util
import io
import json
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import TypeAlias

from pyconv.site.downloads import (
    NUMPY,
    PROTOBUF,
    PYODIDE_FILES,
    PYODIDE_VERSION,
    SiteError,
    fetch_pyodide,
    fetch_wheel,
    find_pyodide,
)

Content: TypeAlias = dict[str, bytes | Path]

PACKAGE = Path(__file__).resolve().parents[1]
PYODIDE_CDN = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE_VERSION}/full/"
MANIFEST = "pyconv-site.json"
MODEL_LIST = "models.json"
UNUSED_AT_RUN_TIME = re.compile(r"/tests/|\.(pyi|pxd|h|a)$")
EXTERNAL_DATA_ENDINGS = (".onnx.data", ".onnx_data", ".data")


def collect_site(cache: Path, pyodide_url: str | None = None) -> Content:
    """Return the page, pyconv itself and the runtime, downloading into `cache` if need be.

    Without npm the page loads Pyodide from its CDN; without pip, it takes numpy from there too.
    """
    in_wheel = PACKAGE / "site" / "web"
    content = collect_folder(in_wheel if in_wheel.is_dir() else PACKAGE.parent / "web")
    content["packages/pyconv.zip"] = _zip_package()
    content[MODEL_LIST] = b"[]"
    packages = {"pyconv": "packages/pyconv.zip"}

    has_pip = importlib.util.find_spec("pip") is not None
    has_wheels = has_pip or (NUMPY.locate(cache).exists() and PROTOBUF.locate(cache).exists())
    if has_wheels:
        for wheel in (NUMPY, PROTOBUF):
            packages[wheel.name] = f"packages/{wheel.name}-{wheel.version}.zip"
            content[packages[wheel.name]] = _trim_wheel(fetch_wheel(wheel, cache), cache)

    if pyodide_url is not None:
        pyodide_url = pyodide_url.removesuffix("pyodide.mjs").removesuffix("pyodide.js")
    elif has_wheels and (find_pyodide(cache) or shutil.which("npm")):
        runtime = fetch_pyodide(cache)
        content |= {f"pyodide/{name}": runtime / name for name in PYODIDE_FILES}
        pyodide_url = "pyodide"
    else:
        missing = "npm" if has_wheels else "pip"
        print(f"No {missing} here, so the page loads Pyodide from {PYODIDE_CDN}", file=sys.stderr)
        pyodide_url = PYODIDE_CDN

    manifest = {
        "pyodideUrl": pyodide_url.rstrip("/") + "/",
        "pyodideVersion": PYODIDE_VERSION,
        "packages": packages,
    }
    content[MANIFEST] = json.dumps(manifest, indent=2).encode()
    return content


def collect_models(folder: Path) -> Content:
    """Return a folder's ONNX files, their external data and labels, and the list of them.

    Hidden files, and links that lead out of the folder, are left out.
    """
    if not folder.is_dir():
        raise SiteError(f"--models {folder} is not a folder")
    folder = folder.resolve()
    files = {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.resolve().is_relative_to(folder)
    }
    content: Content = {}
    entries = []
    for name in files:
        stem, _, suffix = name.rpartition(".")
        if suffix.lower() != "onnx" or name.startswith(".") or "/." in name:
            continue
        data = [stem + ending for ending in EXTERNAL_DATA_ENDINGS if stem + ending in files]
        labels = [f"{stem}.txt"] if f"{stem}.txt" in files else []
        entries.append({"name": name, "data": data, "labels": labels})
        content |= {f"models/{part}": files[part].resolve() for part in (name, *data, *labels)}
    content[MODEL_LIST] = json.dumps(entries).encode()
    return content


def write_site(content: Content, folder: Path) -> None:
    """Write content to a folder that is new, or holds an earlier site, or has no clashing file."""
    clashes = [name for name in content if (folder / name).exists()]
    if clashes and not (folder / MANIFEST).exists():
        raise SiteError(
            f"{folder} already has {clashes[0]}, which is not from a pyconv site; "
            "give a new or empty folder"
        )
    # The manifest goes first, so that an interrupted export can be repeated.
    for name in sorted(content, key=lambda name: name != MANIFEST):
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(read_item(content[name]))


def read_item(item: bytes | Path) -> bytes:
    """Return the bytes of one entry of the content."""
    return item if isinstance(item, bytes) else item.read_bytes()


def collect_folder(folder: Path) -> Content:
    """Return every file under a folder, except the bytecode that installing it left there."""
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path for path in files if path.suffix != ".pyc"}


def _trim_wheel(wheel: Path, cache: Path) -> Path:
    """Return a copy with no tests, stubs or headers: in numpy they are half of the unpacking."""
    trimmed = cache / "trimmed" / f"{wheel.stem}.zip"
    if trimmed.exists():
        return trimmed
    trimmed.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        draft = Path(scratch, trimmed.name)
        with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(draft, "w") as target:
            for member in source.infolist():
                if not UNUSED_AT_RUN_TIME.search(member.filename):
                    target.writestr(member, source.read(member))
        draft.replace(trimmed)
    return trimmed


def _zip_package() -> bytes:
    """Zip the part of pyconv that runs in a browser."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, item in collect_folder(PACKAGE).items():
            if not name.startswith("site/"):
                archive.writestr(f"pyconv/{name}", read_item(item))
    return buffer.getvalue()
