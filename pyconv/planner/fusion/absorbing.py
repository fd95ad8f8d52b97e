"""Letting an operation do the work of its neighbours: scales, biases, sums, activations, padding.

A value is only absorbed if nothing else reads it, and a constant is only folded into weights if
it is finite, so that a NaN or an Inf reaches the same outputs as before.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from pyconv.core.activations import LINEAR
from pyconv.core.geometry import Axis
from pyconv.core.graph import Value, apply, constant
from pyconv.core.operations import (
    Conv,
    Elementwise,
    MatMul,
    Pool,
    Resample,
    Reshape,
    Taps,
    Transpose,
)
from pyconv.planner.fusion.rewriting import Uses, joined_name
from pyconv.planner.fusion.sharing import shared

_LARGEST_FACTOR = 1e12  # leaves the scaled weights far from the end of float32's range


def absorb(value: Value, uses: Uses) -> Value | None:
    """The rule that merges a value with the one before it."""
    if isinstance(value.operation, Elementwise):
        return _absorb_elementwise(value, value.operation, uses)
    if isinstance(value.operation, Conv | Pool):
        value = _absorb_padding(value, value.operation) or value
    if isinstance(value.operation, Conv):
        value = _absorb_input_scale(value, value.operation, uses) or value
    return value


def _absorb_elementwise(value: Value, operation: Elementwise, uses: Uses) -> Value | None:
    operands = value.operands
    orders = [operands]
    if operation.function in ("add", "multiply", "multiply_add"):
        orders.append((operands[1], operands[0], *operands[2:]))
    for x, *others in orders:
        views = []  # the reshapes and transposes between the producer and this value
        while isinstance(x.operation, Reshape | Transpose) and uses[x] == 1:
            views.append(x)
            x = x.operands[0]
        producer = x.operation
        if not isinstance(producer, Conv | MatMul | Elementwise) or producer.activation != LINEAR:
            continue
        if uses[x] != 1 or (views[0] if views else x).shape != value.shape:
            continue
        merged = _merge(x, views[::-1], operation.function, others)
        if merged is not None and isinstance(merged.operation, Conv | MatMul | Elementwise):
            finished = replace(merged.operation, activation=operation.activation)
            result = replace(merged, operation=finished, name=joined_name(x, value))
            for view in reversed(views):
                uses[result] = 1
                result = replace(view, operands=(result,))
            return result
    return None


def _merge(x: Value, views: list[Value], function: str, others: list[Value]) -> Value | None:
    """`function(x, *others)` as one operation, with the others shaped for `x`'s `views`."""
    if function == "identity":
        return x
    if isinstance(x.operation, Conv | MatMul):
        axis = 1 if isinstance(x.operation, Conv) else 2
        line = _as_line(function, [_per_channel(other, x, axis, views) for other in others])
        if line is not None and (folded := _fold_line(x, *line)) is not None:
            return folded
    if function != "add" or views:
        return None
    if isinstance(x.operation, Conv) and len(x.operands) == 3 and others[0].shape == x.shape:
        return apply(x.operation, *x.operands, *others)
    if x.operation == Elementwise("multiply"):
        return apply(Elementwise("multiply_add"), *x.operands, *others)
    return None


def _per_channel(other: Value, x: Value, axis: int | None, views: list[Value]) -> np.ndarray | None:
    """A finite constant as a vector along an axis of `x`, if it varies along no other."""
    if other.data is None or not (np.abs(other.data) < _LARGEST_FACTOR).all():
        return None
    shape = x.shape
    for view in views:
        if axis is not None and isinstance(view.operation, Transpose):
            axis = view.operation.order.index(axis)
        elif axis is not None:
            axis = _same_axis(shape, axis, view.shape)
        shape = view.shape
    sizes = (1,) * (len(shape) - len(other.shape)) + other.shape
    fits = other.size == 1 or (axis is not None and sizes[axis] == other.size == shape[axis])
    return other.data.reshape(-1) if fits else None


def _same_axis(shape: tuple[int, ...], axis: int, reshaped: tuple[int, ...]) -> int | None:
    """Where a reshape puts an axis, if it leaves it whole."""
    step = math.prod(shape[axis + 1 :])
    for index, size in enumerate(reshaped):
        if size == shape[axis] and math.prod(reshaped[index + 1 :]) == step:
            return index
    return None


def _as_line(
    function: str, vectors: list[np.ndarray | None]
) -> tuple[np.ndarray | None, np.ndarray | None] | None:
    """The scale and the shift that a function of constants amounts to."""
    match function, *vectors:
        case "add", np.ndarray() as shift:
            return None, shift
        case "subtract", np.ndarray() as shift:
            return None, -shift
        case "multiply", np.ndarray() as scale:
            return scale, None
        case "divide", np.ndarray() as divisor if (np.abs(divisor) > 1 / _LARGEST_FACTOR).all():
            return 1 / divisor, None
        case "multiply_add", np.ndarray() as scale, np.ndarray() as shift:
            return scale, shift
    return None


def _fold_line(x: Value, scale: np.ndarray | None, shift: np.ndarray | None) -> Value | None:
    """`scale * x + shift` for a convolution or a matrix product, in its weight and bias."""
    operation, (source, weight, *rest) = x.operation, x.operands
    assert isinstance(operation, Conv | MatMul)
    bias = rest[0].data if rest else np.zeros(1, np.float32)
    if bias is None or (scale is not None and len(rest) > 1):
        return None
    if scale is not None:
        scaled = _scale_filters(operation, weight, scale)
        if scaled is None:
            return None
        weight = scaled
    with np.errstate(all="ignore"):
        if isinstance(operation, MatMul):
            operation, bias = replace(operation, beta=1.0), bias * np.float32(operation.beta)
        bias = bias if scale is None else bias * scale
        bias = bias if shift is None else bias + shift
    return apply(operation, source, weight, constant(bias), *rest[1:])


def _scale_filters(operation: Conv | MatMul, weight: Value, scale: np.ndarray) -> Value | None:
    data = weight.data
    if isinstance(weight.operation, Reshape) and (inner := weight.operands[0].data) is not None:
        data = inner.reshape(weight.shape)
    if data is None:
        return None
    if isinstance(operation, MatMul) or scale.size == 1:
        factor = scale
    elif operation.transposed:
        by_group = scale.reshape(operation.groups, -1)
        factor = by_group.repeat(len(data) // operation.groups, axis=0)
        factor = factor.reshape(*factor.shape, *[1] * len(operation.window))
    else:
        factor = scale.reshape(-1, *[1] * (data.ndim - 1))
    return constant(shared(data, factor))


def _absorb_input_scale(value: Value, operation: Conv, uses: Uses) -> Value | None:
    """Fold a scale before a convolution. A shift stays, since it would reach the padding."""
    x, weight, *rest = value.operands
    if not isinstance(x.operation, Elementwise) or x.operation.activation != LINEAR:
        return None
    source, *others = x.operands
    if source.data is not None and x.operation.function == "multiply":
        source, others = others[0], [source]
    scale, shift = _as_line(
        x.operation.function, [_per_channel(other, x, 1, []) for other in others]
    ) or (None, None)
    if scale is None or shift is not None or weight.data is None or not value.size * x.size:
        return None
    if uses[x] != 1 or source.shape != x.shape:
        return None
    if scale.size > 1 and operation.transposed:
        scale = scale[:, None]
    elif scale.size > 1:
        scale = scale.reshape(operation.groups, -1).repeat(weight.shape[0] // operation.groups, 0)
    factor = scale.reshape(*scale.shape, *[1] * len(operation.window))
    scaled = constant(shared(weight.data, factor))
    return apply(operation, source, scaled, *rest, name=joined_name(x, value))


def _absorb_padding(value: Value, operation: Conv | Pool) -> Value | None:
    """Move constant padding, where it is the window's own kind, into the window."""
    x, *rest = value.operands
    turn = x.operation if isinstance(x.operation, Transpose) else None
    pad = x.operands[0] if turn else x
    if not isinstance(pad.operation, Resample) or operation.window[0].transposed:
        return None
    source, window = pad.operands[0], list(operation.window)
    for taps in pad.operation.taps:
        index = (turn.order.index(taps.axis) if turn else taps.axis) - 2
        padded = _with_padding(window[index], taps, source.shape[taps.axis]) if index >= 0 else None
        if padded is None:
            return None
        window[index] = padded
    if isinstance(operation, Pool) and operation.kind == "max":
        # A zero cannot win after a ReLU, provided that every window also holds an input.
        rectified = getattr(source.operation, "activation", LINEAR).name == "relu"
        neutral = pad.operation.fill == -math.inf or (pad.operation.fill == 0 and rectified)
        neutral &= all(max(a.before, a.after) < a.kernel and a.dilation == 1 for a in window)
    else:
        neutral = pad.operation.fill == 0
    if not neutral:
        return None
    source = apply(turn, source, name=x.name) if turn else source
    widened = replace(operation, window=tuple(window))
    return apply(widened, source, *rest, name=joined_name(pad, value))


def _with_padding(axis: Axis, taps: Taps, size: int) -> Axis | None:
    """The window over the `size` inputs that `taps` pads, if padding is all that they do."""
    sources = taps.indices[:, 0]
    inside = np.flatnonzero(sources >= 0)
    if taps.weights is not None or not size or min(axis.before, axis.after) < 0:
        return None
    if len(inside) != size or not np.array_equal(sources[inside[0] :][:size], np.arange(size)):
        return None
    before = int(inside[0])
    after = len(sources) - size - before
    return replace(axis, size=size, before=axis.before + before, after=axis.after + after)
