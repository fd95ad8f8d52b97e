"""An operation rewritten as two smaller ones, when it is too large or its loops are too long."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.activations import LINEAR
from pyconv.core.compose import expand, narrow
from pyconv.core.graph import Value, apply, constant

# Mesa's llvmpipe silently ends a shader's loops after 65,535 turns in all. Nested loops spend up
# to three turns on a step, and shorter sums also round less.
MOST_STEPS = 8192


def shorten(value: Value) -> Value | None:
    """An equal value with shorter sums, or None if this one's are short enough."""
    operation = value.operation
    if isinstance(operation, ops.MatMul):
        return (
            _split_product(value, operation)
            if value.operands[0].shape[2] > 4 * MOST_STEPS
            else None
        )
    if not isinstance(operation, ops.Conv | ops.Pool):
        return None
    taps = math.prod(axis.kernel for axis in operation.window)
    if isinstance(operation, ops.Pool):
        return _split_taps(value, operation) if taps > MOST_STEPS else None
    channels = value.operands[0].shape[1] // operation.groups
    steps = taps * (channels if operation.groups > 1 else math.ceil(channels / 4))
    if steps <= MOST_STEPS:
        return None
    return _split_sum(value, operation)


def halve(value: Value) -> Value | None:
    """An equal convolution or product in two parts that need less memory; None if it is minimal."""
    operation = value.operation
    if isinstance(operation, ops.MatMul):
        return _halve_product(value, operation)
    if not isinstance(operation, ops.Conv):
        return None
    x, weight = value.operands[:2]
    spatial = max(range(2, len(x.shape)), key=lambda axis: value.shape[axis])
    if weight.size < max(x.size, value.size):
        if x.shape[0] > 1:
            return _split_outputs(value, operation, 0)
        if (
            value.shape[spatial] > 1
            and value.shape[spatial] * 8 > operation.window[spatial - 2].span
        ):
            return _split_outputs(value, operation, spatial)
    if operation.groups > 1 or value.shape[1] > max(x.shape[1], 4):
        return _split_outputs(value, operation, 1)
    if weight.size > value.shape[1]:
        return _split_sum(value, operation)
    return _split_outputs(value, operation, spatial) if value.shape[spatial] > 1 else None


def _halves(size: int) -> tuple[range, range]:
    middle = size // 2 if size < 16 else size // 16 * 8  # whole cells, where there is the choice
    return range(middle), range(middle, size)


def _scaled(kept: range, factor: int) -> range:
    return range(kept.start * factor, kept.stop * factor)


def _split_outputs(value: Value, conv: ops.Conv, axis: int) -> Value:
    """Tiles along one axis of the output, each with its halo."""
    grouped = axis == 1 and conv.groups > 1
    parts = []
    for kept in _halves(conv.groups if grouped else value.shape[axis]):
        x, weight, bias, *residual = value.operands
        part = conv
        if axis == 0:
            x = narrow(x, 0, kept)
        elif grouped:
            part = replace(conv, groups=len(kept))
            x = narrow(x, 1, _scaled(kept, x.shape[1] // conv.groups))
            weight = narrow(weight, 0, _scaled(kept, weight.shape[0] // conv.groups))
            kept = _scaled(kept, value.shape[1] // conv.groups)
            bias = narrow(bias, 0, kept)
        elif axis == 1:
            weight, bias = narrow(weight, int(conv.transposed), kept), narrow(bias, 0, kept)
        else:
            x, part = _crop(x, conv, axis, kept, None)
        extra = [narrow(operand, axis, kept) for operand in residual]
        parts.append(apply(part, x, weight, bias, *extra, name=value.name))
    return apply(ops.Concat(axis), *parts, name=value.name)


def _split_sum(value: Value, conv: ops.Conv) -> Value:
    """Half the channels or the taps first; the other half takes that as its residual."""
    x, weight, bias, *residual = value.operands
    axis = max(range(2, len(x.shape)), key=lambda axis: weight.shape[axis])
    by_channels = x.shape[1] // conv.groups > weight.shape[axis]
    if by_channels and conv.groups > 1:
        return _split_outputs(value, conv, 1)
    biases = constant(np.zeros(bias.shape, np.float32)), bias
    halves = _halves(x.shape[1] if by_channels else weight.shape[axis])
    for kept, shift, activation in zip(halves, biases, (LINEAR, conv.activation), strict=True):
        if by_channels:
            some, part = narrow(x, 1, kept), conv
            filters = narrow(weight, int(not conv.transposed), kept)
        else:
            some, part = _crop(x, conv, axis, range(value.shape[axis]), kept)
            filters = narrow(weight, axis, kept)
        part = replace(part, activation=activation)
        residual = [apply(part, some, filters, shift, *residual, name=value.name)]
    return residual[0]


def _split_taps(value: Value, pool: ops.Pool) -> Value:
    x, *scale = value.operands
    axis = max(range(2, len(x.shape)), key=lambda axis: pool.window[axis - 2].kernel)
    parts = []
    for kept in _halves(pool.window[axis - 2].kernel):
        some, part = _crop(x, pool, axis, range(value.shape[axis]), kept)
        parts.append(apply(part, some, name=value.name))
    joined = apply(ops.Elementwise("add" if pool.kind == "sum" else "maximum"), *parts)
    return apply(ops.Elementwise("multiply"), joined, *scale) if scale else joined


def _halve_product(value: Value, product: ops.MatMul) -> Value | None:
    a, b, *c = value.operands
    axis = 0 if value.shape[0] > 1 else 1 if value.shape[1] > value.shape[2] else 2
    if axis and a.shape[2] > value.shape[axis]:
        return _split_product(value, product)
    if value.shape[axis] == 1:
        return None
    parts = []
    for kept in _halves(value.shape[axis]):
        left = a if axis == 2 else narrow(a, axis, kept)
        right = b if axis == 1 or b.shape[axis] == 1 else narrow(b, axis, kept)
        addend = [narrow(expand(each, value.shape), axis, kept) for each in c]
        parts.append(apply(product, left, right, *addend, name=value.name))
    return apply(ops.Concat(axis), *parts, name=value.name)


def _split_product(value: Value, product: ops.MatMul) -> Value:
    a, b, *c = value.operands
    low, high = _halves(a.shape[2])
    first = replace(product, activation=LINEAR)
    partial = apply(first, narrow(a, 2, low), narrow(b, 1, low), *c, name=value.name)
    operands = narrow(a, 2, high), narrow(b, 1, high), expand(partial, value.shape)
    return apply(replace(product, beta=1.0), *operands, name=value.name)


_Windowed = TypeVar("_Windowed", ops.Conv, ops.Pool)


def _crop(
    x: Value, operation: _Windowed, axis: int, outputs: range, taps: range | None
) -> tuple[Value, _Windowed]:
    window = list(operation.window)
    inputs, window[axis - 2] = window[axis - 2].crop(outputs, taps)
    return narrow(x, axis, range(inputs.start, inputs.stop)), replace(
        operation, window=tuple(window)
    )
