"""The rule that picks a cell's block, pixels by slices, from the shape and the device's limits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from pyconv.core.geometry import Axis
from pyconv.core.layout import Frame, Limits, ceil_div
from pyconv.kernels.shader import FETCH_COST
from pyconv.kernels.window import LONGEST_CHUNK, unrolls

FORCE = None  # EXPERIMENT

# A draw of fewer cells than this leaves part of the GPU idle, and takes as long as this many.
FULL_DRAW = 768


class Block(NamedTuple):
    pixels: int
    slices: int = 1
    uniform_groups: int = 0  # slice groups in one uniform block; 0 puts the weights in a texture


def copy_pixels(width: int, limits: Limits) -> int:
    """Pixels per cell for a kernel that shares nothing between them: wide, with little overhang."""
    return ceil_div(width, ceil_div(width, limits.targets))


def window_block(
    frame: Frame, axis: Axis, limits: Limits, lanes: int = 1, deepest: int = 1
) -> Block:
    """The block with the least estimated work, for a window `axis` along x.

    The estimate is the number of cells times the fetches and multiply-adds of one step. `lanes` is
    the number of weight texels per tap and slice, and a block's slices must divide `deepest`.
    """
    n, channels, depth, height, width = frame
    taps = min(axis.kernel, LONGEST_CHUNK)

    def work(block: Block) -> float:
        pixels, slices, _ = block
        cells = n * depth * height * ceil_div(width, pixels) * ceil_div(channels, 4 * slices)
        weights = taps * lanes * slices
        products = 4 * weights * pixels
        if not axis.transposed:
            reach = (pixels - 1) * axis.stride + (taps - 1) * axis.dilation
            inputs = min(pixels * taps, reach // math.gcd(axis.stride, axis.dilation) + 1)
        elif unrolls(axis, pixels):
            inputs = ceil_div(pixels + (taps - 1) * axis.dilation, axis.stride)
            products //= axis.stride
        else:
            inputs, weights, products = (
                ceil_div(v, axis.stride) for v in (taps, weights, products)
            )
        return max(cells, FULL_DRAW) * ((inputs + weights) * FETCH_COST + products)

    return _best(
        work,
        limits,
        lambda b: deepest % b.slices == 0 and (b.pixels == 1 or unrolls(axis, b.pixels)),
    )


def _best(work: Callable[[Block], float], limits: Limits, fits: Callable[[Block], bool]) -> Block:
    if FORCE:
        return Block(*FORCE)
    blocks = [
        Block(pixels, slices)
        for slices in (1, 2, 4, 8)
        for pixels in range(limits.targets // slices, 0, -1)
    ]
    return min(filter(fits, blocks), key=work)
