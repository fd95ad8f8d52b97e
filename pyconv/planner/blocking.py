"""The rule that picks a cell's block, pixels by slices, and the home of the weights.

It estimates the time of each block that the device allows, in multiply-adds, and takes the least.
One step of a cell takes the longer of its fetches and its arithmetic, which overlap. The constants
were measured on an NVIDIA H100, where a texel fetch takes as long as `FETCH_COST` multiply-adds.

A network's layers keep to one *usual* block unless another saves enough. Layers of one block share
their programs, and each reads the last one's cells in whole squares.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from pyconv.core.geometry import Axis, Window
from pyconv.core.layout import Frame, Limits, ceil_div
from pyconv.kernels.shader import FETCH_COST
from pyconv.kernels.window import LONGEST_CHUNK, three_axes, unrolls

ADDING_COST = 15_000_000  # the pass that adds a sum's parts, however small: 15 microseconds
DRAW_COST = 4_000_000  # the browser's time for a draw, during which the GPU works on earlier ones
DRAWS_AT_ONCE = 20  # of different uniform blocks
LATENCY = 200_000  # a step's wait for its fetches, which shows when a pass has few cells
LATENCY_PER_TEXEL = 65_000  # more for each pixel and slice: the compiler fetches in several rounds
WARP = 32  # cells that run together; a draw of fewer takes as long
WRITE_COST = 280  # one texel of the target
CELL_COST = 150  # finding a cell's position, and its epilogue
UNIFORM_COST = 7  # loading one vec4 from a uniform block
SWITCH_COST = 40_000_000  # in a network, uniform weights or a deep cell must save 40 microseconds


class Block(NamedTuple):
    pixels: int
    slices: int = 1
    uniform: bool = False  # the weights are in uniform blocks, and each slice group is a draw
    parts: int = 1  # cells that share each sum, by channels; a second pass adds them


class Work(NamedTuple):
    """What the rule needs to know of a kernel."""

    frame: Frame  # of the output
    window: Window
    source_pixels: int | None = None  # None: the input will be packed to suit
    lanes: int = 1  # weight texels for each tap and output slice
    inputs: int = 1  # slices of the input that one output sums over
    deepest: int = 1  # a block's slices must divide this
    may_use_uniforms: bool = False
    may_use_parts: bool = False
    usual_pixels: int | None = None  # of the network's usual block, which is one slice deep


def copy_pixels(width: int, limits: Limits) -> int:
    """Pixels per cell for a kernel with no window: wide cells, in an even number of columns."""
    columns = ceil_div(width, limits.targets)
    return ceil_div(width, columns + (columns % 2 if columns > 1 else 0))


@lru_cache(maxsize=1024)
def choose_block(work: Work, limits: Limits) -> Block:
    """The block with the least estimated time."""
    usual, axis = work.usual_pixels, work.window[-1]
    # Overhang is of no use, except that it may let a transposed window unroll.
    widest = limits.targets if axis.transposed else work.frame[4]
    shapes = [
        (pixels, slices)
        for slices in (1, 2, 4, 8)
        if work.deepest % slices == 0
        for pixels in range(min(limits.targets // slices, widest), 0, -1)
        if pixels == 1 or unrolls(axis, pixels)
    ]
    if usual is None:
        return min(_blocks(work, shapes), key=lambda block: estimate(work, block, limits))

    def with_switches(block: Block) -> float:
        # The next kernel reads cells of another width than its own less well.
        odd = block.pixels not in (usual, work.source_pixels)
        switches = block.uniform + (block.slices > 1)
        return estimate(work, block, limits) * (1 + 0.25 * odd) + switches * SWITCH_COST

    if (usual, 1) in shapes:
        deep = [shape for shape in shapes if shape[1] > 1 and math.prod(shape) == limits.targets]
        shapes = [(usual, 1), *deep]
    return min(_blocks(work, shapes), key=with_switches)


def _blocks(work: Work, shapes: list[tuple[int, int]]) -> list[Block]:
    """The blocks of these (pixels, slices) that the kernel can take."""
    blocks = [Block(*shape) for shape in shapes]
    if work.may_use_uniforms:
        blocks += [Block(*shape, uniform=True) for shape in shapes]
    if work.may_use_parts:
        counts = [parts for parts in (2, 4, 8) if work.inputs % parts == 0 and work.inputs > parts]
        blocks += [Block(p, parts=parts) for p, slices in shapes if slices == 1 for parts in counts]
    return blocks


def estimate(work: Work, block: Block, limits: Limits) -> float:
    """The time of a kernel with this block, in multiply-adds."""
    pixels, slices, uniform, parts = block
    if limits.software and (uniform or parts > 1):
        return math.inf
    n, channels, depth, height, width = work.frame
    *outer, axis = three_axes(work.window)
    plane = n * depth * height * ceil_div(width, pixels)
    groups = ceil_div(channels, 4 * slices) * parts
    taps = min(axis.kernel, LONGEST_CHUNK)
    rows = math.prod(ceil_div(each.kernel, each.period) for each in outer)
    steps = work.inputs // parts * rows * ceil_div(axis.kernel, taps)
    weights = taps * work.lanes * slices
    products = weights * pixels * min(4, channels / slices)
    if axis.transposed:
        products /= axis.stride
    if uniform and (steps + 1) * weights * 16 > limits.uniform_bytes:
        return math.inf
    inputs = _input_fetches(work, axis, pixels, taps)
    if uniform:
        draws, cells = groups, groups * WARP * ceil_div(plane, WARP)
        step = _overlap(inputs * FETCH_COST, products + weights * UNIFORM_COST)
    else:
        if axis.transposed and not unrolls(axis, pixels):
            weights = ceil_div(weights, axis.stride)
        draws, cells = 1, groups * plane
        step = _overlap((inputs + weights) * FETCH_COST, products)
    time = cells * _overlap(steps * step + CELL_COST, pixels * slices * WRITE_COST)
    if not limits.software:
        latency = LATENCY + (pixels + slices - 1) * LATENCY_PER_TEXEL
        waiting = steps * latency * max(draws / DRAWS_AT_ONCE, 1)
        time = max((time**1.5 + waiting**1.5) ** (1 / 1.5), draws * DRAW_COST)
        time += (parts > 1) * (ADDING_COST + parts * latency)
    # The next kernel reads narrow cells less well, so they must earn their place.
    return float(time * (1 + 0.2 / pixels))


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
