"""The walk over a window's taps, shared by the convolution and pooling kernels.

Depth and rows are loops. Along x a *chunk* of taps is unrolled for all the pixels of a cell, so
that each input is fetched once and serves every (pixel, tap) pair that reads it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from pyconv.core.geometry import Axis, Window
from pyconv.core.layout import Layout, ceil_div
from pyconv.kernels.access import OUTSIDE, declare_cells
from pyconv.kernels.shader import Shader, block, divide, plus

LONGEST_CHUNK = 9  # taps; longer shaders compile slowly and fetch no less


def three_axes(window: Window) -> Window:
    """The window along z, y and x."""
    return (Axis(1),) * (3 - len(window)) + window


class Chunk(NamedTuple):
    """The unrolled taps of a cell. Inputs are numbered by their distance from the chunk's start."""

    advance: int  # inputs between one cell and the next
    reads: list[list[tuple[int, int]]]  # for each tap, its (pixel, input) pairs
    repeats: int  # chunks that cover the kernel

    @property
    def inputs(self) -> list[int]:
        return sorted({offset for pairs in self.reads for _, offset in pairs})


def unrolls(axis: Axis, pixels: int) -> bool:
    """Whether every cell of `pixels` outputs joins its pixels and taps in the same pattern."""
    return not axis.transposed or (pixels % axis.stride == 0 and axis.kernel <= LONGEST_CHUNK)


def make_chunk(axis: Axis, pixels: int) -> Chunk:
    """Unroll the x axis for cells of `pixels` outputs, which must be 1 unless it `unrolls`."""
    if not unrolls(axis, pixels):
        return Chunk(0, [[(0, 0)]], axis.kernel)
    if axis.transposed:
        reads = []
        for tap in range(axis.kernel):
            shift = axis.before - tap * axis.dilation
            landed = [pixel for pixel in range(pixels) if (pixel + shift) % axis.stride == 0]
            reads.append([(pixel, (pixel + shift) // axis.stride) for pixel in landed])
        return Chunk(pixels // axis.stride, reads, 1)
    taps = axis.kernel if axis.kernel <= LONGEST_CHUNK else 8
    reads = [
        [
            (pixel, pixel * axis.stride + tap * axis.dilation - axis.before)
            for pixel in range(pixels)
        ]
        for tap in range(taps)
    ]
    return Chunk(pixels * axis.stride, reads, ceil_div(axis.kernel, taps))


def input_of(shader: Shader, name: str, axis: Axis, output: str, tap: str) -> str:
    """Declare `i<name>`, the input that a tap of an output reads. It may not be `inside`."""
    stride = shader.size(f"stride_{name}", axis.stride)
    dilation = shader.size(f"dilation_{name}", axis.dilation)
    before = shader.size(f"before_{name}", axis.before)
    if not axis.transposed:
        return f"int i{name} = {output} * {stride} + {tap} * {dilation} - {before};"
    return f"""\
int i{name} = {output} + {before} - {tap} * {dilation};
i{name} = i{name} < 0 || i{name} % {stride} != 0 ? -1 : i{name} / {stride};"""


def tap_loop(shader: Shader, name: str, axis: Axis, *body: str) -> str:
    """Loop `k<name>` over the taps of one axis, with `i<name>` as the input that it reads.

    A transposed window visits only the taps that land on the stride's grid.
    """
    if axis.pointwise:
        return "\n".join([f"int k{name} = 0, i{name} = at.{name};", *body])
    taps = shader.size(f"taps_{name}", axis.kernel)
    source = input_of(shader, name, axis, f"at.{name}", f"k{name}")
    if not axis.transposed:
        return block(f"for (int k{name} = 0; k{name} < {taps}; k{name}++)", source, *body)
    common = math.gcd(axis.stride, axis.dilation)
    period = shader.size(f"period_{name}", axis.period)
    phase = shader.size(f"phase_{name}", axis.before % axis.stride)
    inverse = pow(axis.dilation // common, -1, axis.period)
    steps, missed = divide(f"offset_{name}", common)
    first = f"{steps} * {shader.size(f'inverse_{name}', inverse)} % {period}"
    if common > 1:
        first = f"{missed} != 0 ? {taps} : {first}"
    loop = block(
        f"for (int k{name} = {first}; k{name} < {taps}; k{name} += {period})", source, *body
    )
    return f"int offset_{name} = (at.{name} + {phase}) % stride_{name};\n{loop}"


def inside(shader: Shader, name: str, axis: Axis) -> str:
    """The condition that `i<name>` is not in the padding."""
    return f"uint(i{name}) < uint({shader.size(f'size_{name}', axis.size)})"


class Walk:
    """A window sliding over the tensor `x`, for the cells of a shader's target."""

    def __init__(self, shader: Shader, window: Window, source: Layout) -> None:
        self.shader = shader
        self.source = source
        self.axes = three_axes(window)
        self.chunk = make_chunk(self.axes[2], shader.target.pixels)
        self.chunks = self.axes[0].kernel * self.axes[1].kernel * self.chunk.repeats
        shader.define(OUTSIDE)
        declare_cells(shader, "x", source, padded=any(axis.padded for axis in window))
        self._places: dict[int, str] = {}
        self._placing = self._place_inputs()

    def loops(self, *body: str) -> str:
        """Run `body` for each chunk of the window. `chunk` numbers them in row-major order."""
        shader, (depth, height, width) = self.shader, self.axes
        checks = [inside(shader, name, axis) for name, axis in (("z", depth), ("y", height))]
        row = f"int row = {' && '.join(checks)} ? x_row(at.n, iz, iy) : OUTSIDE;"
        number = f"kz * {shader.size('taps_y', height.kernel)} + ky"
        if self.chunk.repeats == 1 and unrolls(width, shader.target.pixels):
            before_loops, inner = self._placing, [f"int chunk = {number};", *body]
        else:
            taps = len(self.chunk.reads)
            number = f"({number}) * {shader.size('chunks_x', self.chunk.repeats)}"
            inner = [f"int chunk = {number} + {divide('kx', taps)[0]};", *self._placing, *body]
            if width.transposed:
                inner = [tap_loop(shader, "x", width, *inner)]
            else:
                last = shader.size("taps_x", width.kernel)
                inner = [block(f"for (int kx = 0; kx < {last}; kx += {taps})", *inner)]
            before_loops = []
        rows = tap_loop(shader, "y", height, row, *inner)
        return "\n".join([*before_loops, tap_loop(shader, "z", depth, rows)])

    def taps(self, slice_: str, use: Callable[[int, list[tuple[int, str]]], list[str]]) -> str:
        """Fetch a chunk's inputs from one slice, then `use(tap, [(pixel, input name), ...])`."""
        names = {offset: f"in{index}" for index, offset in enumerate(self.chunk.inputs)}
        statements = [
            f"vec4 {name} = x_fetch(row + {self._places[offset]}, {slice_});"
            for offset, name in names.items()
        ]
        overhang = self.axes[2].kernel % len(self.chunk.reads)
        for tap, pairs in enumerate(self.chunk.reads):
            used = use(tap, [(pixel, names[offset]) for pixel, offset in pairs]) if pairs else []
            if overhang and tap >= overhang:
                used = [block(f"if (kx + {tap} < taps_x)", *used)]
            statements += used
        return "\n".join(statements)

    def present(self, name: str) -> str:
        """The condition that the input called `name` is not in the padding."""
        offset = self.chunk.inputs[int(name.removeprefix("in"))]
        width = self.shader.size("size_x", self.axes[2].size)
        return f"row >= 0 && uint({plus('left', offset)}) < uint({width})"

    def _place_inputs(self) -> list[str]:
        """Find each input's column and pixel in the source."""
        shader, chunk, axis, pixels = self.shader, self.chunk, self.axes[2], self.source.pixels
        looped = chunk.repeats > 1
        if not unrolls(axis, shader.target.pixels):
            left, regular = "ix", False
        else:
            left = f"at.column * {chunk.advance}" + f" + kx * {axis.dilation}" * looped
            jump = len(chunk.reads) * axis.dilation * looped
            regular = chunk.advance % pixels == jump % pixels == 0
        statements = [f"int left = {left};"]
        if regular:  # `left` starts a column, so neighbours share one and their pixels are known
            shader.define(
                "int x_column(int column) "
                "{ return uint(column) < uint(x_columns) ? column : OUTSIDE; }"
            )
            first = (
                divide("left", pixels)[0] if looped else f"at.column * {chunk.advance // pixels}"
            )
            columns = sorted({offset // pixels for offset in chunk.inputs})
            for index, column in enumerate(columns):
                statements.append(f"int column{index} = x_column({plus(first, column)});")
            for offset in chunk.inputs:
                self._places[offset] = f"column{columns.index(offset // pixels)}, {offset % pixels}"
            return statements
        shader.define(f"""\
ivec2 x_column(int ix) {{
    return {inside(shader, "x", axis)} ? ivec2({", ".join(divide("ix", pixels))}) \
: ivec2(OUTSIDE, 0);
}}""")
        for index, offset in enumerate(chunk.inputs):
            statements.append(f"ivec2 column{index} = x_column({plus('left', offset)});")
            self._places[offset] = f"column{index}.x, column{index}.y"
        return statements
