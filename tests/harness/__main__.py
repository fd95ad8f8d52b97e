"""Fetches what a browser run needs: the runtime, its wheels and, if there is none, a Chromium."""

import os
import subprocess
import sys

from pyconv.site.downloads import MICROPIP, NUMPY, PROTOBUF, SiteError, fetch_pyodide, fetch_wheel
from tests.harness.launchers import find_chromium
from tests.harness.paths import CACHE


def main():
    try:
        fetch_pyodide(CACHE)
        for wheel in (NUMPY, PROTOBUF, MICROPIP):
            fetch_wheel(wheel, CACHE)
    except SiteError as error:
        sys.exit(str(error))
    if os.environ.get("PYCONV_BROWSER") != "firefox" and find_chromium() is None:
        install = [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"]
        if subprocess.run(install).returncode != 0:
            sys.exit("could not install a Chromium; put one on PATH, or its path in CHROMIUM")


if __name__ == "__main__":
    main()
