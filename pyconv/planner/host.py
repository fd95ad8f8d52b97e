"""Packing and unpacking in numpy, for software renderers, whose draws do it 4x more slowly."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator

import numpy as np

from pyconv.core.layout import Layout, Limits
from pyconv.core.view import View
from pyconv.kernels.weights import pad_axes

# For fewer elements, one draw is quicker than a transfer for each layer. A readback is also a wait.
FEWEST_UPLOADED = 1 << 14
FEWEST_READ = 1 << 17


def suits_host(view: View, layout: Layout, limits: Limits, fewest: int) -> bool:
    """Whether to convert on the host between a view's elements and the texels of a layout."""
    size, grid = math.prod(view.shape), layout.grid
    plain = grid.format == "float32" and grid.pages == 1 and not layout.flat
    last = list(view.origin)
    for factor in view.factors:
        last[factor.axis] += max(factor.step, 0) * (factor.size - 1)
    inside = all(map(operator.lt, last, view.layout.frame))  # padded groups overrun their tensor
    most = 2 * size >= math.prod(layout.frame)
    return limits.software and size >= fewest and plain and inside and most


def to_texels(view: View, layout: Layout, array: np.ndarray) -> np.ndarray:
    """A view of an array, as the contents of a layout's texture."""
    elements = pad_axes(_select(view, array).reshape(layout.frame), _padded_frame(layout))
    texels = np.zeros(4 * math.prod(layout.grid.texture[:3]), np.float32)
    for in_texture, in_frame in _matching_parts(layout, texels, np.ascontiguousarray(elements)):
        in_texture[...] = in_frame
    return texels


def from_texels(view: View, texels: np.ndarray) -> np.ndarray:
    """A view's elements, from the contents of its layout's texture."""
    elements = np.empty(_padded_frame(view.layout), np.float32)
    for in_texture, in_frame in _matching_parts(view.layout, texels, elements):
        in_frame[...] = in_texture
    return np.ascontiguousarray(_select(view, elements)).reshape(view.shape)


def _padded_frame(layout: Layout) -> tuple[int, ...]:
    n, _, depth, height, _ = layout.frame
    return n, 4 * layout.slices * layout.groups, depth, height, layout.pixels * layout.columns


def _matching_parts(
    layout: Layout, texels: np.ndarray, elements: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each lane of each layer, beside its elements. numpy is quick only along such long runs."""
    n, groups, slices, pixels = len(elements), layout.groups, layout.slices, layout.pixels
    frame = elements.reshape(n, groups, slices, 4, -1, pixels)
    layers = texels.reshape(slices, pixels, -1, 4)[:, :, : groups * layout.plane]
    planes = layers.reshape(slices, pixels, groups, -1, 4)[:, :, :, : n * frame.shape[4]]
    cells = planes.reshape(slices, pixels, groups, n, -1, 4)
    for slice_, pixel, lane in np.ndindex(slices, pixels, 4):
        yield cells[slice_, pixel, ..., lane], frame[:, :, slice_, lane, :, pixel].swapaxes(0, 1)


def _select(view: View, frame: np.ndarray) -> np.ndarray:
    """A view's elements in an array of its layout's frame, with one axis for each factor."""
    frame = frame.reshape(view.layout.frame) if view.layout.flat else frame
    frame = np.ascontiguousarray(frame)
    offset = sum(start * stride for start, stride in zip(view.origin, frame.strides, strict=True))
    sizes = [factor.size for factor in view.factors]
    strides = [factor.step * frame.strides[factor.axis] for factor in view.factors]
    return np.ndarray(sizes, np.float32, frame, offset, strides)
