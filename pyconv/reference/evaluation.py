"""The numpy form of each operation."""

from __future__ import annotations

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.activations import FUNCTIONS
from pyconv.reference.convolution import convolve
from pyconv.reference.primitives import activate_in_place, matrix_product
from pyconv.reference.sampling import pool, resample


def evaluate(operation: ops.Operation, *operands: np.ndarray) -> np.ndarray:
    """Compute one operation in the operands' dtype. The result may be a view of an operand."""
    x = operands[0]
    with np.errstate(all="ignore"):
        match operation:
            case ops.Conv():
                return convolve(operation, *operands)
            case ops.MatMul():
                return _multiply(operation, *operands)
            case ops.Pool():
                return pool(operation, *operands)
            case ops.Resample():
                return resample(operation, x)
            case ops.Elementwise(function, activation):
                return activation(np.asarray(FUNCTIONS[function].numpy(*operands)))
            case ops.Reduce(kind, axes):
                return np.asarray(getattr(np, kind)(x, axis=axes, keepdims=True))
            case ops.Concat(axis):
                return np.concatenate(operands, axis)
            case ops.Reshape(shape):
                return x.reshape(shape)
            case ops.Transpose(order):
                return x.transpose(order)
            case ops.Slice(ranges):
                return np.asarray(x[tuple(map(_as_slice, ranges))])
            case ops.Expand(shape):
                return np.broadcast_to(x, shape)
    raise NotImplementedError(type(operation).__name__)


def _multiply(
    operation: ops.MatMul, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None
) -> np.ndarray:
    result = matrix_product(a, b)
    if operation.alpha != 1:
        result *= operation.alpha
    if c is not None:
        result += operation.beta * c
    activate_in_place(result, operation.activation)
    return result


def _as_slice(kept: range) -> slice:
    if not kept:
        return slice(0, 0)
    return slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step)
