"""Where the work tree, the download cache and the public test data are."""

import os
from pathlib import Path

from tooling.environment import CACHE, ROOT

__all__ = ["CACHE", "ROOT", "SHARED"]

SHARED = Path(os.environ.get("PYCONV_SHARED") or ROOT.parent / "shared").resolve()
