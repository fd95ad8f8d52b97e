"""A pass cut into draws: one for each page and uniform block, and none of them long."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pyconv.core.layout import ceil_div
from pyconv.planner.plan import Pass

# Multiply-adds in one draw. Windows resets a GPU after two seconds; this is a fifth of a second
# for a device that manages 10 G a second, a fiftieth of a laptop's.
LONGEST_DRAW = 1 << 31


class Draw(NamedTuple):
    """A rectangle of one page of a pass's target."""

    page: int
    viewport: tuple[int, int, int, int]
    block: int  # of the pass's uniform buffer
    cost: int


def cut_into_draws(each: Pass) -> Iterator[Draw]:
    """The draws that cover a pass's target."""
    layout, cost = each.kernel.target, each.kernel.cost
    grid = layout.grid
    rows = block_rows = ceil_div(grid.cells, grid.width)
    if each.uniforms and layout.groups > 1:
        block_rows = layout.plane // grid.width
    cells = max(LONGEST_DRAW // cost, 4)
    tall = max(cells // grid.width & ~1, 2)  # fragments run in squares of four
    wide = min(cells // tall, grid.width)
    row = 0
    while row < rows:
        page, top = divmod(row, grid.height)
        block, within = divmod(row, block_rows)
        height = min(tall, rows - row, grid.height - top, block_rows - within)
        used = min(grid.width, grid.cells - row * grid.width)
        for left in range(0, used, wide):
            width = min(wide, used - left)
            yield Draw(page, (left, each.top + top, width, height), block, width * height * cost)
        row += height
