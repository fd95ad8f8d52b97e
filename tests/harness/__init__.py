"""Runs Python functions in Pyodide, in a real browser with a real WebGL2 context.

    with open_browser() as browser:
        result = browser.call(function, *args, **kwargs)

`browser.py` has the interface, `launchers.py` starts Chromium or Firefox, `server.py` carries the
calls over loopback, and `page/` is the side that runs in the browser.
"""

from tests.harness.browser import Browser, BrowserError, open_browser
from tests.harness.paths import CACHE, ROOT, SHARED

__all__ = ["CACHE", "ROOT", "SHARED", "Browser", "BrowserError", "open_browser"]
