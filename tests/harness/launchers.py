"""Starts and stops the two browsers: Chromium through Playwright, Firefox as a plain process."""

import asyncio
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

SWIFTSHADER_FLAGS = "--use-angle=swiftshader --enable-unsafe-swiftshader"
# Chromium profiles the heap of a few tabs at random, which crashes Pyodide's async calls: see
# docs/limits.md. `--disable-features` would stop it too, but would replace Playwright's own list.
NO_HEAP_PROFILER = "--enable-benchmarking"
CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
FIREFOX_PREFERENCES = {
    "webgl.force-enabled": True,
    "dom.max_script_run_time": 0,
    "browser.shell.checkDefaultBrowser": False,
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "termsofuse.bypassNotification": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def find_chromium():
    """Return the Chromium in `CHROMIUM` or on PATH, or None to mean Playwright's own."""
    on_path = filter(None, map(shutil.which, CHROMIUM_NAMES))
    return os.environ.get("CHROMIUM") or next(on_path, None)


class Chromium:
    """A headless Chromium; `driver` is its Playwright browser.

    Playwright's synchronous API marks its event loop as running in the calling thread, which makes
    `asyncio.run` and a second Playwright fail. `suspend` clears that mark; `resume` restores it.
    """

    def __init__(self, flags=()):
        gpu_flags = shlex.split(os.environ.get("GPU_FLAGS", SWIFTSHADER_FLAGS))
        self.suspend()
        self._playwright = sync_playwright().start()
        self._loop = asyncio.get_running_loop()
        try:
            self.driver = self._playwright.chromium.launch(
                executable_path=find_chromium(), args=[NO_HEAP_PROFILER, *gpu_flags, *flags]
            )
        except BaseException:
            self._playwright.stop()
            raise
        finally:
            self.suspend()

    def resume(self):
        asyncio._set_running_loop(self._loop)

    def suspend(self):
        asyncio._set_running_loop(None)

    def open(self, url):
        self.resume()
        self.page = self.driver.new_page()
        self.page.goto(url, wait_until="commit", timeout=120_000)
        self.suspend()

    def close(self):
        self.resume()
        try:
            self.driver.close()
        finally:
            self._playwright.stop()
            self.suspend()


class Firefox:
    """Firefox on a virtual screen, where Mesa gives it WebGL2."""

    def __init__(self):
        self._executable = shutil.which("firefox-esr") or shutil.which("firefox")
        if self._executable is None or shutil.which("xvfb-run") is None:
            raise RuntimeError("PYCONV_BROWSER=firefox needs firefox and xvfb-run on PATH")
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._process = None

    def open(self, url):
        lines = [
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
            for name, value in FIREFOX_PREFERENCES.items()
        ]
        Path(self._profile.name, "user.js").write_text("".join(lines))
        firefox = [self._executable, "--no-remote", "--profile", self._profile.name, url]
        self._process = subprocess.Popen(
            ["xvfb-run", "--auto-servernum", *firefox],
            env={**os.environ, "TMPDIR": self._profile.name},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self):
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)
            self._process.wait()
        self._profile.cleanup()
