"""A browser whose WebGL2 context is watched by monitor.js."""

from pathlib import Path

import pytest

from tests.harness import open_browser


def reset(settings):
    from tests.robustness import remote

    remote.reset(settings)


def report():
    from tests.robustness import remote

    return remote.report()


class Device:
    """Calls `function(*args, **kwargs)` in the browser; fails on any GL call past the limits."""

    def __init__(self, browser):
        self.browser = browser

    def reset(self, **settings):
        """Start on a new context. `budget` is pyconv's; the other settings are monitor.js's."""
        self.browser.call(reset, settings)

    def report(self):
        return self.browser.call(report)

    def __call__(self, function, /, *args, **kwargs):
        result = self.browser.call(function, *args, **kwargs)
        assert self.report()["violations"] == []
        return result

    def run(self, function, /, *args, **kwargs):
        """Like the `run` fixture: passes `backend="webgl"`, and the call must draw."""
        before = self.report()["draws"]
        result = self(function, *args, backend="webgl", **kwargs)
        assert self.report()["draws"] > before, "WebGL drew nothing"
        return result


@pytest.fixture(scope="session")
def monitored_browser():
    prelude = Path(__file__).with_name("monitor.js").read_text()
    with open_browser(prelude, timeout=400) as browser:
        yield browser


@pytest.fixture
def device(monitored_browser):
    """A `Device` on a new context, with the real limits."""
    device = Device(monitored_browser)
    device.reset()
    return device
