"""What a graph's layers agree on, so that they share programs and read each other quickly."""

from __future__ import annotations

from collections.abc import Sequence

from pyconv.core import operations as ops
from pyconv.core.geometry import Shape
from pyconv.core.graph import Graph
from pyconv.core.layout import Frame, Grid, Limits, ceil_div, frame_of, make_layout
from pyconv.core.view import View
from pyconv.planner.blocking import copy_pixels


class Agreement:
    """The pixels of the usual block, and one length of row for all tensors of an image size.

    `ragged` tells that the usual cell overhangs some layer's width.

    Between equal rows a square of fragments reads a square of texels. Between others a fetch takes
    twice as long, which on an H200 made some 1x1 layers 1.4x slower.
    """

    def __init__(self, graph: Graph, views: Sequence[View | None], limits: Limits) -> None:
        layers = [each for each in graph.values if isinstance(each.operation, ops.Conv | ops.Pool)]
        widths = [each.shape[-1] for each in layers if 2 * each.shape[-1] > limits.targets]
        self.usual_pixels = _best_pixels(widths, limits) if len(widths) > 1 else None
        self.ragged = any(width % (self.usual_pixels or 1) for width in widths)
        frames = sorted({frame_of(v.shape) for each in layers for v in (each, each.operands[0])})
        deepest = {_positions(frame): frame for frame in frames}
        grids = {
            size: make_layout(frame, limits, "float16", copy_pixels(frame[4], limits)).grid
            for size, frame in deepest.items()
        }
        self._rows = _shared_rows(grids) if grids else {}
        given = [view.layout for view in views if view and not view.layout.flat]
        self._rows |= {_positions(layout.frame): layout.grid.width for layout in given}

    def row(self, frame: Frame) -> int | None:
        """The cells in a row of this frame, if a layer reads or writes its image size."""
        return self._rows.get(_positions(frame))


def _best_pixels(widths: list[int], limits: Limits) -> int:
    """The wide cell that fetches least. A step takes an input per pixel, and about 8 weights."""

    def fetches(pixels: int) -> float:
        return sum(ceil_div(width, pixels) * (pixels + 8) / width for width in widths)

    return min(range(limits.targets, limits.targets // 2, -1), key=fetches)


def _shared_rows(grids: dict[Shape, Grid]) -> dict[Shape, int]:
    """Each grid's row, widened until it is no taller than the largest, to share its texture."""
    largest = max(grids.values(), key=lambda grid: grid.texture.bytes)
    rows = {size: grid.width for size, grid in grids.items()}
    for size, grid in grids.items():
        while rows[size] < largest.width and grid.cells > rows[size] * largest.height:
            rows[size] *= 2
    return rows


def _positions(frame: Frame) -> Shape:
    return frame[:1] + frame[2:]
