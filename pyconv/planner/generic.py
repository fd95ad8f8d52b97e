"""Lowering of the operations that read any view: elementwise, joins, reductions and lookups.

Their kernels take four channels at a time. A tensor may have its texels' lanes along any of its
axes, as after a transpose, so each turns its operands until that axis is the channel axis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from pyconv.core import operations as ops
from pyconv.core.geometry import Shape
from pyconv.core.graph import Value
from pyconv.core.layout import ceil_div, flat_layout
from pyconv.kernels.concat import MOST_PARTS, concat
from pyconv.kernels.elementwise import elementwise
from pyconv.kernels.reduce import reduce
from pyconv.kernels.resample import resample, tap_table
from pyconv.planner.blocking import Block
from pyconv.planner.builder import Builder, undo
from pyconv.planner.plan import Placed

LONGEST_REDUCTION = 64  # terms in one pass
MOST_TAPS = 1024  # of a lookup; times a cell's 32 numbers, that is within llvmpipe's loop limit


def lane_axis(shape: Shape, operands: Sequence[Placed]) -> int:
    """The axis of `shape` to put along the lanes: the one that the largest operand has there."""
    for operand in sorted(operands, key=lambda operand: -math.prod(operand.view.shape)):
        view = operand.view
        if not view.layout.flat and (axis := view.lane_axis()) is not None:
            return axis + len(shape) - len(view.shape)
    return max(min(1, len(shape) - 1), 0)


def turning(rank: int, lanes: int) -> tuple[int, ...]:
    """The order of axes that makes `lanes` the channel axis."""
    order = [axis for axis in range(rank) if axis != lanes]
    return (*order[:1], lanes, *order[1:])[:rank]


def _frame_axis(axis: int, rank: int) -> int:
    return 1 if rank == 1 else axis if axis < 2 else axis + 5 - rank


def _operands(builder: Builder, value: Value) -> list[Placed]:
    """A value's operands, with the constants packed to match the others."""
    computed = [builder.get(each) for each in value.operands if not builder.is_constant(each)]
    from_end = len(value.shape) - lane_axis(value.shape, computed)
    return [
        builder.get(each, len(each.shape) - from_end if 0 < from_end <= len(each.shape) else None)
        for each in value.operands
    ]


def lower_elementwise(builder: Builder, value: Value, operation: ops.Elementwise) -> Placed:
    """A function of broadcast operands."""
    return combine(builder, operation, _operands(builder, value), value.shape)


def combine(
    builder: Builder, operation: ops.Elementwise, operands: list[Placed], shape: Shape
) -> Placed:
    """`lower_elementwise` for operands that are placed."""
    turn = ops.Transpose(turning(len(shape), lane_axis(shape, operands)))
    turned = [builder.move(operand, ops.Expand(shape), turn) for operand in operands]
    format = "float32" if operation.function == "squared_difference" else None  # may pass 65,504
    target = builder.layout(turn.shape(shape), format=format)
    title = operation.activation.name if operation.function == "identity" else operation.function
    kernel = elementwise(builder.shader(title, target), operation, [each.view for each in turned])
    result = builder.draw(kernel, turn.shape(shape), **dict(zip("abc", turned, strict=False)))
    return builder.move(result, undo(turn.order))


def lower_concat(builder: Builder, value: Value, operation: ops.Concat) -> Placed:
    """Operands joined along an axis."""
    return join(builder, _operands(builder, value), operation.axis)


def join(builder: Builder, parts: list[Placed], axis: int) -> Placed:
    """`lower_concat` for operands that are placed."""
    while len(parts) > MOST_PARTS:
        starts = range(0, len(parts), MOST_PARTS)
        parts = [join(builder, parts[start : start + MOST_PARTS], axis) for start in starts]
    if len(parts) == 1:
        return parts[0]
    shape = ops.Concat(axis).shape(*(part.view.shape for part in parts))
    if len(shape) > 5:
        rows = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        parts = [
            builder.move(p, ops.Reshape((rows[0], p.view.shape[axis], rows[1]))) for p in parts
        ]
        return builder.move(join(builder, parts, 1), ops.Reshape(shape))
    turn = ops.Transpose(turning(len(shape), lane_axis(shape, parts)))
    parts = [builder.move(part, turn) for part in parts]
    shader = builder.shader("concat", builder.layout(turn.shape(shape)))
    along = _frame_axis(turn.order.index(axis), len(shape))
    kernel = concat(shader, along, [part.view for part in parts])
    sources = {f"part{index}": part for index, part in enumerate(parts)}
    return builder.move(builder.draw(kernel, turn.shape(shape), **sources), undo(turn.order))


def lower_reduce(builder: Builder, value: Value, operation: ops.Reduce) -> Placed:
    """A reduction, in as many passes as keep each one short."""
    x = builder.get(value.operands[0])
    shape = x.view.shape
    kept = [axis for axis in range(len(shape)) if axis not in operation.axes]
    lanes = lane_axis(shape, [x])
    if lanes in kept:
        kept.append(kept.pop(kept.index(lanes)))
    order = (*kept, *operation.axes)
    total = length = math.prod(shape[axis] for axis in operation.axes)
    channels = shape[kept[-1]] if kept else 1
    rows = (value.size // channels, channels)
    x = builder.move(x, ops.Transpose(order), ops.Reshape((*rows, length)))
    while True:
        length = ceil_div(length, LONGEST_REDUCTION)
        kind = "sum" if operation.kind == "mean" and length > 1 else operation.kind
        target = builder.layout((*rows, length), Block(1), "float32")
        kernel = reduce(builder.shader(operation.kind, target), kind, x.view, total)
        x = builder.draw(kernel, (*rows, length), x=x)
        if length == 1:
            return builder.move(
                x, ops.Reshape(ops.Transpose(order).shape(value.shape)), undo(order)
            )


def lower_resample(builder: Builder, value: Value, operation: ops.Resample) -> Placed:
    """A table lookup along some axes."""
    x = builder.get(value.operands[0])
    if not operation.taps:
        return x
    if math.prod(taps.indices.shape[1] for taps in operation.taps) > MOST_TAPS:
        raise MemoryError(f"a lookup of more than {MOST_TAPS} taps does not fit in one draw")
    if len(value.shape) <= 5:
        return _resample(builder, x, operation)
    for taps in operation.taps:
        shape, axis = x.view.shape, taps.axis
        rows = ops.Reshape((math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))
        one_axis = ops.Resample((ops.Taps(1, taps.indices, taps.weights),), operation.fill)
        result = _resample(builder, builder.move(x, rows), one_axis)
        x = builder.move(result, ops.Reshape(ops.Resample((taps,)).shape(shape)))
    return x


def _resample(builder: Builder, x: Placed, operation: ops.Resample) -> Placed:
    shape = operation.shape(x.view.shape)
    turn = ops.Transpose(turning(len(shape), lane_axis(shape, [x])))
    x = builder.move(x, turn)
    axes = {_frame_axis(turn.order.index(t.axis), len(shape)): t for t in operation.taps}
    entries = sum(taps.indices.size for taps in operation.taps)
    grid = flat_layout(4 * entries, builder.limits, "int32").grid
    table = builder.parameter([], operation.taps, partial(tap_table, operation.taps), grid.texture)
    shader = builder.shader("resample", builder.layout(turn.shape(shape)))
    kernel = resample(shader, axes, operation.fill, x.view, grid)
    return builder.move(builder.draw(kernel, turn.shape(shape), x=x, table=table), undo(turn.order))
