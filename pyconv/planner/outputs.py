"""The placing of a graph's outputs: left on the GPU, or put in order for reading back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from pyconv.core import operations as ops
from pyconv.core.graph import Value
from pyconv.core.layout import ceil_div, flat_layout
from pyconv.core.view import CHANNEL_AXIS, Factor, View
from pyconv.kernels.elementwise import elementwise
from pyconv.planner import generic
from pyconv.planner.builder import Builder, undo
from pyconv.planner.host import FEWEST_READ, from_texels, suits_host
from pyconv.planner.plan import Buffer, Placed, Transfer

# Each readback waits for the GPU, which took 0.5 ms on an H200. So small outputs share one texture,
# a *tray*, in which each starts a row. These bounds keep its sides within 2,048.
TRAY_ELEMENTS = 1 << 20
TRAY_OUTPUTS = 1024


def place_outputs(
    builder: Builder, values: Sequence[Value], resident: Sequence[bool]
) -> list[Transfer]:
    """Where each output lies at the end of a run."""
    ends = []
    for position, (value, stays) in enumerate(zip(values, resident, strict=True)):
        builder.name = value.name
        placed = builder.get(value)
        view = placed.view
        on_host = not stays and suits_host(view, view.layout, builder.limits, FEWEST_READ)
        convert = partial(from_texels, view) if on_host else None
        ends.append(Transfer(position, placed, stays, value.name, convert))
    in_tray = _fill_tray(builder, [end for end in ends if not (end.resident or end.convert)])
    for position, placed, stays, name, reorder in ends:
        builder.name = name
        if stays:
            placed = _keep(builder, placed)
        elif reorder is None:
            placed = in_tray.get(position) or _unpack(builder, placed)
        ends[position] = ends[position]._replace(placed=placed)
    return ends


def _size(end: Transfer) -> int:
    return math.prod(end.placed.view.shape)


def _fill_tray(builder: Builder, ends: list[Transfer]) -> dict[int, Placed]:
    """Unpack the smallest outputs into a tray, if two or more fit; their places, by position."""
    ends = sorted(ends, key=_size)[:TRAY_OUTPUTS]
    total = sum(map(_size, ends))
    while total > TRAY_ELEMENTS:
        total -= _size(ends.pop())
    if len(ends) < 2:
        return {}
    width = flat_layout(total, builder.limits).grid.width
    rows = [ceil_div(_size(end), 4 * width) for end in ends]
    tray = flat_layout(4 * width * sum(rows), builder.limits, width=width)
    buffer, places, top = Buffer(tray.grid.texture), {}, 0
    for end, count in zip(ends, rows, strict=True):
        builder.name, view = end.name, end.placed.view
        shader = builder.shader("unpack", flat_layout(_size(end), builder.limits, width=width))
        kernel = elementwise(shader, ops.Elementwise(), [view])
        builder.draw_into(buffer, top, kernel, view.shape, {"a": end.placed})
        run, origin = (Factor(_size(end), CHANNEL_AXIS, 1),), (0, 4 * width * top, 0, 0, 0)
        places[end.position] = Placed(buffer, View(tray, view.shape, run, origin))
        top += count
    return places


def _unpack(builder: Builder, placed: Placed) -> Placed:
    """The value in numpy's order, ready to read back."""
    view = placed.view
    if view.layout.flat and view.whole and _drawn(builder, placed):
        return placed
    return builder.copy(placed, flat_layout(math.prod(view.shape), builder.limits), "unpack")


def _keep(builder: Builder, placed: Placed) -> Placed:
    """The value in a texture of its own that the next kernel can read as it is."""
    view = placed.view
    fills = math.prod(view.shape) == math.prod(view.layout.frame)
    if fills and all(factor.step == 1 for factor in view.factors) and _drawn(builder, placed):
        return placed
    lanes = generic.lane_axis(view.shape, [placed])
    turn = ops.Transpose(generic.turning(len(view.shape), lanes))
    turned = builder.move(placed, turn)
    return builder.move(builder.copy(turned, builder.layout(turned.view.shape)), undo(turn.order))


def _drawn(builder: Builder, placed: Placed) -> bool:
    return any(each.target is placed.buffer for each in builder.passes)
