"""The rule that picks a cell's block, pixels by slices, and the home of the weights.

It estimates the time of each block that the device allows, in multiply-adds, and takes the least.
One step of a cell takes the longer of its fetches and its arithmetic, which overlap. The constants
were measured on an NVIDIA H100, where a texel fetch takes as long as `FETCH_COST` multiply-adds.

A network's layers keep to one *usual* block unless another saves more than `SWITCH_COST`. Layers
of one block share their programs, and each reads the last one's cells in whole squares.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pyconv.core.geometry import Axis, Window
from pyconv.core.layout import Frame, Limits, ceil_div
from pyconv.kernels.shader import FETCH_COST
from pyconv.kernels.window import LONGEST_CHUNK, three_axes, unrolls

DRAW_COST = 8_000_000  # the pause between draws that use different uniform blocks: 8 microseconds
LATENCY = 160_000  # a step's wait for its fetches, which shows when a draw has few cells
FEWEST_CELLS = 128  # a draw of fewer takes as long
WRITE_COST = 280  # one texel of the target
CELL_COST = 150  # finding a cell's position, and its epilogue
UNIFORM_COST = 4  # loading one vec4 from a uniform block
SWITCH_COST = 40_000_000  # leaving the usual block: 40 microseconds


class Block(NamedTuple):
    pixels: int
    slices: int = 1
    uniform: bool = False  # the weights are in uniform blocks, and each slice group is a draw


class Work(NamedTuple):
    """What the rule needs to know of a kernel."""

    frame: Frame  # of the output
    window: Window
    source_pixels: int | None = None  # None: the input will be packed to suit
    lanes: int = 1  # weight texels for each tap and output slice
    inputs: int = 1  # slices of the input that one output sums over
    deepest: int = 1  # a block's slices must divide this
    may_use_uniforms: bool = False
    usual_pixels: int | None = None  # of the network's usual block, which is one slice deep


def copy_pixels(width: int, limits: Limits) -> int:
    """Pixels per cell for a kernel with no window: wide cells, in an even number of columns."""
    columns = ceil_div(width, limits.targets)
    return ceil_div(width, columns + (columns % 2 if columns > 1 else 0))


def usual_pixels(widths: Sequence[int], limits: Limits) -> int | None:
    """The wide cell that fetches least over layers of these widths; None for a single layer."""

    def fetches(pixels: int) -> float:
        return sum(ceil_div(width, pixels) * (pixels + 8) / width for width in widths)

    wide = range(limits.targets, limits.targets // 2, -1)
    return min(wide, key=fetches) if len(widths) > 1 else None


@lru_cache(maxsize=1024)
def choose_block(work: Work, limits: Limits) -> Block:
    """The block with the least estimated time."""
    pixels = work.usual_pixels
    if pixels is None or pixels > work.frame[4] or not unrolls(work.window[-1], pixels):
        return _fastest_block(work, limits)
    bar = estimate(work, Block(pixels), limits) - SWITCH_COST
    if bar > 0 and estimate(work, fastest := _fastest_block(work, limits), limits) < bar:
        return fastest
    return Block(pixels)


def _fastest_block(work: Work, limits: Limits) -> Block:
    # Overhang is of no use, except that it may let a transposed window unroll.
    widest = limits.targets if work.window[-1].transposed else work.frame[4]
    homes = (False, True) if work.may_use_uniforms else (False,)
    blocks = [
        Block(pixels, slices, uniform)
        for slices in (1, 2, 4, 8)
        if work.deepest % slices == 0
        for pixels in range(min(limits.targets // slices, widest), 0, -1)
        if pixels == 1 or unrolls(work.window[-1], pixels)
        for uniform in homes
    ]
    return min(blocks, key=lambda block: estimate(work, block, limits))


def estimate(work: Work, block: Block, limits: Limits) -> float:
    """The time of a kernel with this block, in multiply-adds."""
    n, channels, depth, height, width = work.frame
    *outer, axis = three_axes(work.window)
    pixels, slices, uniform = block
    plane = n * depth * height * ceil_div(width, pixels)
    groups = ceil_div(channels, 4 * slices)
    taps = min(axis.kernel, LONGEST_CHUNK)
    steps = work.inputs * ceil_div(axis.kernel, taps) * math.prod(each.kernel for each in outer)
    weights = taps * work.lanes * slices
    products = weights * pixels * min(4, channels / slices)
    if axis.transposed:
        products /= axis.stride
    inputs = _input_fetches(work, axis, pixels, taps)
    if uniform:
        if limits.software or (steps + 1) * weights * 16 > limits.uniform_bytes:
            return math.inf
        draws, cells = groups, plane
        step = _overlap(inputs * FETCH_COST, products + weights * UNIFORM_COST)
    else:
        if axis.transposed and not unrolls(axis, pixels):
            weights = ceil_div(weights, axis.stride)
        draws, cells = 1, groups * plane
        step = _overlap((inputs + weights) * FETCH_COST, products)
    busy = cells * _overlap(steps * step + CELL_COST, pixels * slices * WRITE_COST)
    waiting = steps * (LATENCY + FEWEST_CELLS * step)
    # The next kernel reads narrow cells less well, so they must earn their place.
    return draws * (_overlap(busy, waiting) + DRAW_COST) * (1 + 0.2 / pixels)


def _overlap(first: float, second: float) -> float:
    """The time of two kinds of work that run side by side."""
    return max(first, second) + 0.15 * min(first, second)


def _input_fetches(work: Work, axis: Axis, pixels: int, taps: int) -> float:
    """The inputs of one step, counting double those whose square of fragments reads awkwardly.

    Four fragments fetch together. That takes one turn if they read an aligned square of texels,
    and two if the square is shifted by an odd number of cells or lies across layers.
    """
    if axis.transposed:
        return ceil_div(pixels + (taps - 1) * axis.dilation, axis.stride)
    source, advance = work.source_pixels or pixels, pixels * axis.stride
    offsets = {
        pixel * axis.stride + tap * axis.dilation - axis.before
        for pixel in range(pixels)
        for tap in range(taps)
    }
    if advance != source:
        return len(offsets) * (1.5 if advance == 2 * source else 2)
    if ceil_div(axis.size, source) % 2 and any(each.kernel > 1 for each in work.window[:-1]):
        return len(offsets) * 1.5
    return sum(1 + offset // source % 2 for offset in offsets)
