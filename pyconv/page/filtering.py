"""The Filter view: convolves a photo's colours with one kernel, in strips of rows.

Strips bound the memory that a large photo needs, and give the page progress and a place to cancel.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import pyconv
from pyconv.core.geometry import Window, make_window, output_size
from pyconv.page.fields import parse_window
from pyconv.page.files import read_image
from pyconv.page.kernel_text import format_number, parse_cells, parse_kernel
from pyconv.page.pictures import make_picture, to_bytes
from pyconv.page.workspace import Reply, Settings, Workspace

STRIP_PIXELS = 2**20
CHECKED_TAPS = 10 * STRIP_PIXELS
LARGEST_PIXELS = 2**27


@dataclass(frozen=True)
class Filter:
    """A kernel and its settings, applied to the (height, width, 4) pixels of one photo."""

    pixels: np.ndarray
    kernel: np.ndarray
    window: Window
    offset: float
    activation: str | None

    def split_rows(self) -> Iterator[range]:
        """Yield the output's rows in strips."""
        down, across = self.window
        rows = max(1, STRIP_PIXELS // max(across.size * down.stride, across.output))
        for start in range(0, down.output, rows):
            yield range(start, min(start + rows, down.output))

    def convolve(self, rows: range, backend: str) -> tuple[np.ndarray, float]:
        """Return some rows of the result as (rows, width, 3) floats, and `conv2d`'s seconds."""
        source, down = self.window[0].crop(rows)
        across = self.window[1]
        colours = self.pixels[source, :, :3] / np.float32(255)
        before, after = down.before, down.after
        if min(before, after) < 0:  # these rows see nothing but padding
            colours, before, after = np.zeros_like(colours), 0, before + after
        started = time.perf_counter()
        result = pyconv.conv2d(
            colours[None],
            np.broadcast_to(self.kernel, (3, 1, *self.kernel.shape)),
            np.full(3, self.offset),
            stride=(down.stride, across.stride),
            padding=((before, after), (across.before, across.after)),
            dilation=(down.dilation, across.dilation),
            groups=3,
            activation=self.activation,
            channels_last=True,
            backend=backend,
        )
        return np.asarray(result)[0], time.perf_counter() - started

    def sample_alpha(self) -> np.ndarray:
        """Return the opacity of the pixel nearest to the middle of each window."""
        rows, columns = (
            np.arange(axis.output) * axis.stride - axis.before + (axis.span - 1) // 2
            for axis in self.window
        )
        alpha: np.ndarray = self.pixels[..., 3].take(rows, axis=0, mode="clip")
        return alpha.take(columns, axis=1, mode="clip")


async def read_kernel(workspace: Workspace, settings: Settings) -> Reply:
    """Turn pasted text into the grid's cells."""
    kernel = parse_kernel(settings["text"])
    return {"cells": [[format_number(value) for value in row] for row in kernel.tolist()]}


async def apply(workspace: Workspace, settings: Settings) -> Reply:
    """Filter the photo."""
    job = _read_settings(workspace, settings)
    height, width = output_size(job.window)
    pixels = np.empty((height, width, 4), np.uint8)
    pixels[..., 3] = job.sample_alpha()
    seconds = 0.0
    for rows in job.split_rows():
        await workspace.report("Filtering", rows.start / height)
        colours, elapsed = job.convolve(rows, "auto")
        pixels[rows.start : rows.stop, :, :3] = to_bytes(colours)
        seconds += elapsed
    return {"image": make_picture(pixels), "milliseconds": seconds * 1000}


async def check(workspace: Workspace, settings: Settings) -> Reply:
    """Compare the GPU's result with numpy's: all of it, or the middle rows of a large one."""
    if pyconv.device_info()["backend"] == "numpy":
        return {}
    job = _read_settings(workspace, settings)
    down, across = job.window
    affordable = CHECKED_TAPS // (
        across.output * max(job.kernel.size, down.stride * across.stride, 9)
    )
    count = min(max(affordable, 1), down.output)
    rows = range((down.output - count) // 2, (down.output + count) // 2)
    await workspace.report("Checking against numpy")
    result, seconds = job.convolve(rows, "webgl")
    expected, _ = job.convolve(rows, "numpy")
    return {
        "difference": float(np.abs(result - expected).max()),
        "rows": count,
        "whole": count == down.output,
        "again": seconds * 1000,
    }


def _read_settings(workspace: Workspace, settings: Settings) -> Filter:
    pixels = read_image(workspace.files["photo"][0])
    kernel = parse_cells(settings["cells"])
    if settings["normalise"]:
        if abs(kernel.sum()) <= 1e-9 * np.abs(kernel).sum():
            raise ValueError("the kernel sums to zero, so it cannot be divided by its sum")
        kernel = kernel / kernel.sum()
    window = make_window(pixels.shape[:2], kernel.shape, **parse_window(settings))
    height, width = output_size(window)
    if height * width > LARGEST_PIXELS:
        raise ValueError(
            f"the result would be {width} × {height} pixels; "
            f"the page shows up to {LARGEST_PIXELS // 10**6} megapixels"
        )
    offset = 0.5 if settings["grey"] else 0.0
    return Filter(pixels, kernel, window, offset, settings["activation"] or None)
