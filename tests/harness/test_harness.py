"""The harness carries values and errors faithfully, and survives a broken page."""

import asyncio
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.harness import BrowserError, open_browser
from tests.harness.launchers import Chromium


def double(array):
    return array * 2


async def read_global(name):
    import asyncio

    import js

    await asyncio.sleep(0)
    return getattr(js, name)


def test_arrays_travel_both_ways(browser):
    array = np.arange(12, dtype=np.int64).reshape(3, 4).T
    np.testing.assert_array_equal(browser.call(double, array), array * 2)


def test_exception_is_raised_here_with_its_traceback(browser):
    def fail():
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost") as caught:
        browser.call(fail)
    assert 'raise KeyError("lost")' in str(caught.value.__cause__)


def test_asyncio_works_beside_an_open_browser(browser):
    assert asyncio.run(asyncio.sleep(0, "awake")) == "awake"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_chromium_never_profiles_the_heap_of_a_tab(browser):
    if browser.name != "chromium":
        pytest.skip("the profiler is Chromium's")
    every_tab = "stable-probability/1/nonstable-probability/1/renderer-prob-pct/100"
    with closing(Chromium([f"--enable-features=HeapProfilerReporting:{every_tab}"])) as chromium:
        chromium.open("about:blank")
        chromium.resume()
        found = chromium.driver.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
        tabs = [each["id"] for each in found["processInfo"] if each["type"] == "renderer"]
        commands = [Path(f"/proc/{tab}/cmdline").read_text() for tab in tabs]
    assert commands
    assert not any("--subproc-heap-profiling" in command for command in commands)


@pytest.mark.slow
def test_large_arrays_travel(browser):
    array = np.arange(75_000_000, dtype=np.int32)
    assert np.array_equal(browser.call(double, array), array * 2)


@pytest.mark.slow
def test_a_hung_or_closed_page_fails_one_call_only():
    def spin():
        while True:
            pass

    async def leave():
        import asyncio

        import js

        js.location.href = "about:blank"
        await asyncio.sleep(600)

    with open_browser("globalThis.answer = 42", isolated=True) as browser:
        assert browser.call(read_global, "crossOriginIsolated")
        with pytest.raises(BrowserError, match="crashed or was closed"):
            browser.call(leave)
        assert browser.call(read_global, "answer") == 42
        browser.timeout = 2
        with pytest.raises(BrowserError, match="no answer within 2 s"):
            browser.call(spin)
        browser.timeout = 60
        assert browser.call(read_global, "answer") == 42
