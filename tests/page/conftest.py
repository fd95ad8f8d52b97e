"""Fixtures for the page's tests: one served site, tabs on it, and real photos."""

import importlib.util
from pathlib import Path

import pytest
from PIL import Image

from pyconv.site.content import collect_site
from pyconv.site.server import serve_in_background
from tests.conftest import report_missing_data
from tests.harness import CACHE
from tests.page.driving import open_visitor


@pytest.fixture(scope="module")
def site():
    return collect_site(CACHE)


@pytest.fixture(scope="module")
def tab(site):
    """One tab for a module's tests, since Python takes seconds to start in each."""
    with serve_in_background(site) as url, open_visitor(url) as visitor:
        yield visitor


@pytest.fixture
def visitor(tab):
    """The module's tab; the test fails if a script on the page throws."""
    tab.errors.clear()
    yield tab
    assert not tab.errors


@pytest.fixture(scope="session")
def open_photo():
    """Opens one of the public-domain and CC0 photos that come with scikit-image."""
    package = importlib.util.find_spec("skimage")
    if package is None:
        report_missing_data("the test photos come with scikit-image, which is not installed")
    return lambda name: Image.open(Path(package.origin).parent / "data" / name)
