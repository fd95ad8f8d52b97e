"""Fixtures for every test: the browser, both back ends, and the public test data."""

import asyncio
import inspect
import os

import pytest

import pyconv
from tests.harness import SHARED, open_browser


@pytest.fixture(scope="session")
def browser():
    """One browser for the whole run; it restarts by itself after a crash or a hung call."""
    with open_browser() as opened:
        yield opened


def report_missing_data(reason):
    """Skip a test whose data is absent, except in CI, where it fails."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and conformance cases."""
    if not SHARED.is_dir():
        report_missing_data(f"the public test data is not at {SHARED}; set PYCONV_SHARED")
    return SHARED


def count_draws():
    return pyconv.device_info()["draws"]


class Runner:
    """Calls `function(*args, backend=..., **kwargs)`: here for numpy, in the browser for WebGL.

    On WebGL the call must draw. Pass `expect_draws=False` where it should not have to.
    """

    def __init__(self, backend, browser):
        self.backend = backend
        self.browser = browser

    def __call__(self, function, /, *args, expect_draws=True, **kwargs):
        if self.backend == "numpy":
            result = function(*args, backend="numpy", **kwargs)
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        before = self.browser.call(count_draws)
        result = self.browser.call(function, *args, backend="webgl", **kwargs)
        if expect_draws:
            assert self.browser.call(count_draws) > before, "WebGL drew nothing"
        return result


@pytest.fixture(params=["numpy", "webgl"])
def run(request):
    """A `Runner` for each back end; `run.backend` names it."""
    browser = request.getfixturevalue("browser") if request.param == "webgl" else None
    return Runner(request.param, browser)
