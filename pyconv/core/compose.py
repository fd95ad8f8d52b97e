"""Computations that the front ends share, composed from the operations."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyconv.core.activations import LINEAR, Activation
from pyconv.core.geometry import Shape
from pyconv.core.graph import Value, apply
from pyconv.core.operations import (
    Elementwise,
    Expand,
    MatMul,
    Reduce,
    Reshape,
    Slice,
    Transpose,
)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """`x` under another shape."""
    return x if x.shape == tuple(shape) else apply(Reshape(tuple(shape)), x)


def transpose(x: Value, order: Sequence[int]) -> Value:
    """`x` with its axes in another order."""
    return x if list(order) == list(range(len(x.shape))) else apply(Transpose(tuple(order)), x)


def expand(x: Value, shape: Shape) -> Value:
    """`x` broadcast to `shape`."""
    return x if x.shape == shape else apply(Expand(shape), x)


def narrow(x: Value, axis: int, kept: range) -> Value:
    """The positions `kept` along one axis of `x`."""
    ranges = [range(size) for size in x.shape]
    if ranges[axis] == kept:
        return x
    ranges[axis] = kept
    return apply(Slice(tuple(ranges)), x)


def to_channels_first(x: Value) -> Value:
    """`(N, *spatial, C)` as `(N, C, *spatial)`."""
    last = len(x.shape) - 1
    return transpose(x, (0, last, *range(1, last)))


def to_channels_last(x: Value) -> Value:
    """`(N, C, *spatial)` as `(N, *spatial, C)`."""
    return transpose(x, (0, *range(2, len(x.shape)), 1))


def softmax(x: Value, axes: tuple[int, ...], *, log: bool = False, name: str = "") -> Value:
    """The softmax of `x` over `axes`, or its logarithm."""
    largest = apply(Reduce("max", axes), x, name=name)
    powers = apply(Elementwise("subtract", Activation("exp")), x, largest, name=name)
    total = apply(Reduce("sum", axes), powers, name=name)
    if not log:
        return apply(Elementwise("divide"), powers, total, name=name)
    shifted = apply(Elementwise("subtract"), x, largest, name=name)
    log_total = apply(Elementwise(activation=Activation("log")), total, name=name)
    return apply(Elementwise("subtract"), shifted, log_total, name=name)


def matmul(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    activation: Activation = LINEAR,
    name: str = "",
) -> Value:
    """`activation(alpha * a @ b + beta * c)` for stacks of matrices, which broadcast."""
    if len(a.shape) < 2 or len(b.shape) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply a of shape {a.shape} by b of shape {b.shape}")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    count, (rows, inner), columns = math.prod(stack), a.shape[-2:], b.shape[-1]
    shape = (*stack, rows, columns)
    operands = [reshape(expand(a, (*stack, rows, inner)), (count, rows, inner))]
    if math.prod(b.shape[:-2]) == 1:
        operands.append(reshape(b, (1, inner, columns)))
    else:
        operands.append(reshape(expand(b, (*stack, inner, columns)), (count, inner, columns)))
    if c is not None:
        Expand(shape).shape(c.shape)
        if beta != 0:  # as in BLAS, beta = 0 ignores c, NaNs included
            stacked = len(c.shape) > 2
            operands.append(reshape(expand(c, shape), (count, rows, columns)) if stacked else c)
    return reshape(apply(MatMul(alpha, beta, activation), *operands, name=name), shape)
