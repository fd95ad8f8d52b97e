"""One browser process for each contender, so that a hang or a crash costs only that contender.

Each browser belongs to a thread. Work that is not timed can then run in all of them at once.
"""

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.contenders import ORT_WEBGPU, Contender
from benchmarks.workload import Workload
from tests.harness import Browser, BrowserError

DRIVERS = Path(__file__).parent / "page"
FLAGS = ("--disable-gpu-shader-disk-cache",)
WEBGPU_FLAGS = ["--enable-unsafe-webgpu"]
if sys.platform == "linux":
    WEBGPU_FLAGS.append("--enable-features=Vulkan")
MOST_CRASHES = 3
NOTE_LENGTH = 200


class EngineError(Exception):
    """A contender gave no answer. The message is one line."""


async def call_in_page(path, *args):  # type: ignore[no-untyped-def]
    import pkgutil

    return await pkgutil.resolve_name(path)(*args)


class Tab:
    """A contender's browser. With no contender it is a bare page."""

    def __init__(self, contender: Contender | None, peers: Path, timeout: float) -> None:
        self.contender = contender
        webgpu = contender is not None and contender.engine == ORT_WEBGPU
        self._browser = Browser(
            prelude=contender.prelude if contender else "",
            isolated=True,
            folders={"peers": peers, "drivers": DRIVERS},
            flags=(*FLAGS, *(WEBGPU_FLAGS if webgpu else ())),
            timeout=timeout,
        )
        self._thread = ThreadPoolExecutor(1)
        self._loaded = False
        self._crashes = 0
        self._fatal: EngineError | None = None

    def call(self, path: str, *args: Any) -> Future[Any]:
        """Queue a call of the async function at `path`, such as "package.module:name"."""
        return self._thread.submit(self._call, path, *args)

    def task(self, name: str, *args: Any) -> Future[Any]:
        """Queue a method of `page.tasks.Page`. Its future raises EngineError if it fails."""
        return self._thread.submit(self._task, name, *args)

    def load(self, trivial: Workload) -> Future[None]:
        """Start the browser and the engine, unless they are running."""
        return self._thread.submit(self._load, trivial)

    def stop(self) -> Future[None]:
        """End the browser process; `load` starts a fresh one."""
        return self._thread.submit(self._stop)

    def idle(self) -> Future[None]:
        """A future that is done once everything queued so far is."""
        return self._thread.submit(lambda: None)

    def _load(self, trivial: Workload) -> None:
        if self._loaded or self._fatal:
            return
        self._loaded = True
        try:
            self._task("load", self.contender, trivial)
        except EngineError as error:
            if not isinstance(error.__cause__, BrowserError):
                self._fatal = error
            self._stop()

    def _task(self, name: str, *args: Any) -> Any:
        if not self._loaded:
            raise self._fatal or EngineError("the browser hung or crashed")
        return self._call(f"benchmarks.page.tasks:PAGE.{name}", *args)

    def _call(self, path: str, *args: Any) -> Any:
        try:
            return self._browser.call(call_in_page, path, *args)
        except Exception as error:
            line = f"{type(error).__name__}: {error}".splitlines()[0]
            failure = EngineError(line.rpartition("JsException: ")[2][:NOTE_LENGTH])
            if isinstance(error, BrowserError):
                self._loaded = False
                self._crashes += 1
                if self._crashes >= MOST_CRASHES:
                    self._fatal = EngineError(f"left out after {MOST_CRASHES} hangs or crashes")
            raise failure from error

    def _stop(self) -> None:
        self._loaded = False
        self._browser.close()
