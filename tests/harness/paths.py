"""Where the work tree, the download cache and the public test data are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("PYCONV_CACHE") or ROOT / ".cache").resolve()
SHARED = Path(os.environ.get("PYCONV_SHARED") or ROOT.parent / "shared").resolve()
