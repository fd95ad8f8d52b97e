"""The desktop end of a call into the browser: ship a function, wait, return or re-raise."""

import contextlib
import inspect
import io
import os
import pickle
import queue
import textwrap
import zipfile
from pathlib import Path

from pyconv.site.downloads import NUMPY, PROTOBUF, fetch_pyodide, fetch_wheel
from tests.harness.launchers import Chromium, Firefox
from tests.harness.paths import CACHE, ROOT
from tests.harness.server import HarnessServer

PAGE = Path(__file__).parent / "page"
SHIPPED_PACKAGES = ("pyconv", "tests", "benchmarks")
START_SECONDS = 180
CALL_SECONDS = 300


class BrowserError(RuntimeError):
    """The page crashed, hung or did not start. The next call gets a new browser."""


class RemoteTraceback(Exception):
    """The traceback in the browser, shown as the cause of the re-raised exception."""


class Browser:
    """A Pyodide on the main thread of a page, with numpy, protobuf and the work tree's packages.

    `timeout` is the limit on one call, in seconds; `name` is "chromium" or "firefox".
    """

    def __init__(self, prelude, isolated, folders, flags, timeout):
        self.name = os.environ.get("PYCONV_BROWSER", "chromium")
        if self.name not in ("chromium", "firefox"):
            raise ValueError(f"PYCONV_BROWSER is {self.name!r}; expected chromium or firefox")
        self.timeout = timeout
        self._prelude = prelude
        self._isolated = isolated
        self._flags = flags
        self._folders = {"harness": PAGE, "pyodide": fetch_pyodide(CACHE), **folders}
        self._server = None
        self._launcher = None

    @property
    def page(self):
        """Playwright's page (Chromium only). It is a new object after a crash or a restart."""
        self.start()
        if self.name != "chromium":
            raise BrowserError("Playwright cannot drive Firefox, so there is no `page`")
        self._launcher.resume()
        return self._launcher.page

    @property
    def url(self):
        """The server's origin, with no trailing slash."""
        self.start()
        return self._server.url

    def serve(self, name, folder):
        """Serve a folder at `/name/`, and return that path."""
        self._folders[name] = Path(folder)
        return f"/{name}/"

    def call(self, function, /, *args, **kwargs):
        """Run a plain or async function in the browser and return its result.

        Only the function's source travels. Its globals are `np` and `pyconv`; anything else is an
        argument or is imported inside it. What it prints is printed here when it ends.
        """
        job = pickle.dumps((describe_function(function), args, kwargs), protocol=5)
        self.start()
        self._server.jobs.put(job)
        reply = self._wait(self.timeout, function.__name__)
        printed, remote_traceback, outcome = pickle.loads(reply)
        print(printed, end="")
        if remote_traceback is None:
            return pickle.loads(outcome)
        try:
            error = pickle.loads(outcome)
        except Exception:
            error = RuntimeError(remote_traceback.strip().splitlines()[-1])
        raise error from RemoteTraceback(remote_traceback)

    def start(self):
        """Launch the browser and boot Pyodide, unless that is done."""
        if self._launcher is not None:
            return
        files = {
            "/prelude.js": self._prelude.encode(),
            "/numpy.whl": fetch_wheel(NUMPY, CACHE).read_bytes(),
            "/protobuf.whl": fetch_wheel(PROTOBUF, CACHE).read_bytes(),
            "/source.zip": zip_source(),
        }
        self._launcher = Chromium(self._flags) if self.name == "chromium" else Firefox()
        self._server = HarnessServer(files, self._folders, self._isolated)
        try:
            self._launcher.open(f"{self._server.url}/harness/index.html")
            self._wait(START_SECONDS, "starting Pyodide")
        except BaseException:
            self.close()
            raise

    def close(self):
        """Stop the browser. A later call starts a new one."""
        launcher, self._launcher = self._launcher, None
        if launcher is not None:
            with contextlib.closing(self._server):
                launcher.close()

    def _wait(self, seconds, what):
        try:
            kind, body = self._server.replies.get(timeout=seconds)
        except queue.Empty:
            kind, body = "failure", f"no answer within {seconds} s".encode()
        except BaseException:
            self.close()  # Otherwise the late reply would answer the next call.
            raise
        if kind == "failure":
            self.close()
            raise BrowserError(f"{what}: {body.decode()}")
        return body


@contextlib.contextmanager
def open_browser(prelude="", isolated=False, *, folders=None, flags=(), timeout=CALL_SECONDS):
    """Yield a started `Browser`.

    `prelude` is JavaScript run before Pyodide boots; `isolated` sends COOP and COEP headers;
    `folders` maps a name to a folder served at `/name/`; `flags` are extra Chromium flags.
    """
    with contextlib.closing(Browser(prelude, isolated, folders or {}, flags, timeout)) as browser:
        browser.start()
        yield browser


def describe_function(function):
    """Return a function's name, file and source, with the source at its original line."""
    if function.__name__ == "<lambda>" or function.__closure__:
        raise TypeError(f"{function.__qualname__} must be a `def` that uses no enclosing variables")
    lines, first_line = inspect.getsourcelines(function)
    source = "\n" * (first_line - 1) + textwrap.dedent("".join(lines))
    return function.__name__, function.__code__.co_filename, source


def zip_source():
    """Return the work tree's packages as the bytes of a zip file."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for package in SHIPPED_PACKAGES:
            for path in (ROOT / package).rglob("*" if package == "pyconv" else "*.py"):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path, path.relative_to(ROOT))
    return buffer.getvalue()
