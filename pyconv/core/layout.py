"""How a tensor lies in a texture.

A tensor is seen through a five-axis *frame*, (n, c, z, y, x). Four channels, a *slice*, share a
texel. A *cell* is what one fragment writes: `pixels` neighbours along x times `slices` slices, one
texel each, at the same position of successive array layers. Cells are numbered in the order
(slice group, n, z, y, column) and the numbers wrap into rows, then into further *pages* of layers.
So any shape fits any device, and no fragment is wasted on small or odd images.

Columns past the end of x hold zeros, which windows rely on. Lanes past the last channel hold
anything, and no kernel lets them reach a real channel.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pyconv.core.geometry import Shape

Frame: TypeAlias = tuple[int, int, int, int, int]

ONE_LANE = "x1"  # ends the name of a format that stores only a texel's first lane
TEXEL_BYTES = {"float32": 16, "float16": 8, "int32": 16, "float32x1": 4, "float16x1": 2}
LARGEST_TEXTURE_BYTES = 1 << 30  # also keeps every cell number well inside an int32
# A GPU shades a few rows together, and in narrow rows those cells share their weights: on an H100,
# 512 channels at 7x7 ran 1.6x faster in rows of 2 cells than of 32. Large images gain nothing.
NARROW_ROWS = ((2, 1024), (4, 4096))  # (cells in a row, for a plane of up to so many)
WIDE_ROW = 8  # also for all tensors on SwiftShader, where rows of 2 cost MobileNetV2 a tenth


@dataclass(frozen=True)
class Limits:
    """What a device can do; the defaults are the least that WebGL2 promises."""

    side: int = 2048  # a power of two
    layers: int = 256
    targets: int = 4
    uniform_bytes: int = 16384
    zero_outside: bool = False  # a fetch at a negative coordinate gives zeros
    software: bool = False
    samples: bool = False  # read by sampling, which SwiftShader does 1.5x faster than fetching


class TextureSpec(NamedTuple):
    """The size and the format of a texture array."""

    width: int
    height: int
    layers: int
    format: str

    @property
    def bytes(self) -> int:
        return self.width * self.height * self.layers * TEXEL_BYTES[self.format]


class Grid(NamedTuple):
    """`cells` numbered cells, each `run` texels wide and `depth` layers deep."""

    cells: int
    run: int
    depth: int
    width: int  # cells in a row; a power of two
    height: int  # rows in a page; a power of two if there are several pages
    pages: int
    format: str

    @property
    def texture(self) -> TextureSpec:
        return TextureSpec(self.width * self.run, self.height, self.depth * self.pages, self.format)


def ceil_div(count: int, step: int) -> int:
    """The number of steps that cover `count`."""
    return -(-count // step)


def make_grid(
    cells: int, limits: Limits, format: str, *, run: int = 1, depth: int = 1, width: int = 1
) -> Grid:
    """The narrowest grid of at least `width` that holds the cells; MemoryError if none does."""
    while cells > width * limits.side and 2 * width * run <= limits.side:
        width *= 2
    rows = ceil_div(cells, width)
    pages = ceil_div(rows, limits.side)
    grid = Grid(cells, run, depth, width, min(rows, limits.side), pages, format)
    if grid.texture.layers > limits.layers or grid.texture.bytes > LARGEST_TEXTURE_BYTES:
        raise MemoryError(f"{grid.texture.bytes:,} bytes do not fit in one texture")
    return grid


def frame_of(shape: Shape) -> Frame:
    """The frame of an `(N, C, *spatial)` shape; a vector is all channels."""
    if len(shape) < 2:
        return (1, math.prod(shape), 1, 1, 1)
    *depths, height, width = (1, 1, *shape[2:])
    return (shape[0], shape[1], math.prod(depths), height, width)


class Layout(NamedTuple):
    """A tensor's place in a texture. `plane` cells lie between one slice group and the next."""

    frame: Frame
    pixels: int
    slices: int
    plane: int
    grid: Grid

    @property
    def columns(self) -> int:
        """Cells along x."""
        return ceil_div(self.frame[4], self.pixels)

    @property
    def groups(self) -> int:
        """Cells along c."""
        return ceil_div(self.frame[1], 4 * self.slices)

    @property
    def flat(self) -> bool:
        """Whether the texture's bytes are the elements in order, as in a numpy array."""
        return self.plane == self.grid.depth == 1


def make_layout(
    frame: Frame,
    limits: Limits,
    format: str,
    pixels: int = 1,
    slices: int = 1,
    *,
    whole_rows: bool = False,
    row: int | None = None,
) -> Layout:
    """Lay out a frame, in rows of `row` cells if those hold it.

    With `whole_rows`, each slice group can be drawn on its own.
    """
    n, channels, depth, height, width = frame
    plane = n * depth * height * ceil_div(width, pixels)
    groups = ceil_div(channels, 4 * slices)
    narrow = (row for row, most in NARROW_ROWS if plane <= most and not limits.software)
    row = row or next(narrow, WIDE_ROW)
    if channels == 1 and plane > 1:
        format += ONE_LANE
    while True:
        padded = ceil_div(plane, row) * row if whole_rows else plane
        grid = make_grid(groups * padded, limits, format, depth=pixels * slices, width=row)
        if grid.width == row:
            return Layout(frame, pixels, slices, padded, grid)
        row = grid.width


def flat_layout(size: int, limits: Limits, format: str = "float32", width: int = 0) -> Layout:
    """The layout that is uploaded and read back as it is, in rows of `width` cells if given."""
    cells = ceil_div(size, 4)
    square = 1 << (cells.bit_length() - 1) // 2  # drivers copy row by row, so keep rows long
    grid = make_grid(cells, limits, format, width=width or min(square, limits.side))
    return Layout((1, size, 1, 1, 1), 1, 1, 1, grid)
