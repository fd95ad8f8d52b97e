"""Assembles a part of Pyodide's full distribution, which otherwise only its CDN has.

The runtime is npm's, and its lock file is cut down to wheels that PyPI has for it.
"""

import hashlib
import json
import subprocess
import sys

from pyconv.site.content import read_item
from pyconv.site.downloads import (
    MICROPIP,
    NUMPY,
    PROTOBUF,
    PYODIDE_FILES,
    WHEEL_DOWNLOAD,
    fetch_pyodide,
    fetch_wheel,
)
from tests.harness import CACHE

PINNED = {wheel.name: wheel for wheel in (MICROPIP, NUMPY, PROTOBUF)}


def fetch_requirement(requirement):
    """Return the wheel of `name==version` that runs in Pyodide, from the cache if it is there."""
    folder = CACHE / "wheels" / requirement
    if not any(folder.glob("*.whl")):
        download = [sys.executable, *WHEEL_DOWNLOAD, "--quiet", "--dest", folder, requirement]
        subprocess.run(download, check=True)
    return next(folder.glob("*.whl"))


def collect_distribution(*names):
    """Return the content of `pyodide/`, with micropip, numpy, protobuf and the named packages."""
    runtime = fetch_pyodide(CACHE)
    files = {name: runtime / name for name in PYODIDE_FILES}
    lock = json.loads(read_item(files["pyodide-lock.json"]))
    kept = {}
    waiting = [*PINNED, *names]
    while waiting:
        name = waiting.pop().lower().replace("_", "-")
        if name in kept:
            continue
        entry = lock["packages"][name]
        if name in PINNED:
            path = fetch_wheel(PINNED[name], CACHE)
        else:
            path = fetch_requirement(f"{name}=={entry['version']}")
        files[path.name] = path
        kept[name] = entry | {
            "file_name": path.name,
            "version": path.name.split("-")[1],
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        waiting += entry["depends"]
    files["pyodide-lock.json"] = json.dumps(lock | {"packages": kept}).encode()
    return {f"pyodide/{name}": item for name, item in files.items()}
