"""The numpy form of each operation."""

from __future__ import annotations

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.activations import FUNCTIONS


def evaluate(operation: ops.Operation, *operands: np.ndarray) -> np.ndarray:
    """Compute one operation in the operands' dtype. The result may be a view of an operand."""
    x = operands[0]
    with np.errstate(all="ignore"):
        match operation:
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


def _as_slice(kept: range) -> slice:
    if not kept:
        return slice(0, 0)
    return slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step)
