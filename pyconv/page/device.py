"""Tells the page which GPU it has, or why it has none."""

import re

import pyconv
from pyconv.page.workspace import Reply, Settings, Workspace


async def describe(workspace: Workspace, settings: Settings) -> Reply:
    """Return `pyconv.device_info()`, with a short `name` to show."""
    info = pyconv.device_info()
    if info["backend"] != "webgl":
        return info | {"name": "numpy, no GPU"}
    name = shorten_renderer(info["renderer"])
    return info | {"name": f"{name} (software)" if info["software"] else name}


def shorten_renderer(renderer: str) -> str:
    """Pick the device's own name out of the string that ANGLE builds around it.

    >>> shorten_renderer("ANGLE (Apple, ANGLE Metal Renderer: Apple M2, Unspecified Version)")
    'Apple M2'
    >>> shorten_renderer("ANGLE (AMD, AMD Radeon RX 6600 (0x000073FF) Direct3D11 vs_5_0, D3D11)")
    'AMD Radeon RX 6600'
    """
    angle = re.match(
        r"ANGLE \([^,]*, (?:ANGLE Metal Renderer: |Vulkan [\d.]+ \()?(.+?)(?: \(| Direct3D|,)",
        renderer,
    )
    return angle[1] if angle else renderer
