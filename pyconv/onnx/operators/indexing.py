"""Operators that read or write at positions which the data gives. They run on the host."""

from typing import Any, Literal, TypeAlias

import numpy as np

from pyconv.onnx.operators.registry import Flag, operator
from pyconv.onnx.symbols import Operand, checked, integers, positive_axis, scalar

Combination: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _positions(indices: Operand) -> Operand:
    """Indices in the platform's own type, which in a browser has 32 bits."""
    limit = np.iinfo(np.intp).max
    if indices.dtype.kind != "i":
        raise TypeError(f"the indices must be integers, not {indices.dtype}")
    return indices.astype(np.int64).clip(-limit, limit).astype(np.intp)


def _along_axis(indices: Operand, axis: int, rank: int) -> tuple[Any, ...]:
    if indices.ndim != rank:
        raise ValueError(f"the indices must have {rank} axes, as the data has")
    places = list(np.indices(indices.shape, sparse=True))
    places[positive_axis(axis, rank)] = _positions(indices)
    return tuple(places)


def _scatter(x: Operand, places: tuple[Any, ...], updates: Operand, reduction: str) -> Operand:
    result = x.copy()
    if reduction == "none":
        result[places] = updates
    else:
        _COMBINE[reduction].at(result, places, updates)
    if reduction == "mean":
        counts = np.ones(x.shape, np.int64)
        np.add.at(counts, places, 1)
        return (result / counts if x.dtype.kind == "f" else result // counts).astype(x.dtype)
    return result


@operator("GatherElements")
def gather_elements(x: Operand, indices: Operand, *, axis: int = 0) -> Operand:
    return x[_along_axis(indices, axis, x.ndim)]


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Operand,
    indices: Operand,
    updates: Operand,
    *,
    axis: int = 0,
    reduction: Combination = "none",
) -> Operand:
    return _scatter(x, _along_axis(indices, axis, x.ndim), updates, reduction)


@operator("GatherND")
def gather_nd(x: Operand, indices: Operand, *, batch_dims: int = 0) -> Operand:
    stack, rest = indices.shape[:-1], x.shape[batch_dims + indices.shape[-1] :]
    checked((*stack, *rest))
    batch = np.indices(stack, sparse=True)[:batch_dims]
    return x[(*batch, *np.moveaxis(_positions(indices), -1, 0))].reshape((*stack, *rest))


@operator("ScatterND")
def scatter_nd(
    x: Operand, indices: Operand, updates: Operand, *, reduction: Combination = "none"
) -> Operand:
    return _scatter(x, tuple(np.moveaxis(_positions(indices), -1, 0)), updates, reduction)


@operator("NonZero")
def nonzero(x: Operand) -> Operand:
    return np.argwhere(x).T.astype(np.int64)


@operator("Compress")
def compress(x: Operand, condition: Operand, *, axis: int | None = None) -> Operand:
    return np.compress(condition, x, axis)


@operator("Unique", outputs=4)
def unique(x: Operand, *, axis: int | None = None, sorted: Flag = 1) -> Operand:
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    numbers = first[order], np.argsort(order)[inverse.reshape(-1)], counts[order]
    return np.take(values, order, axis), *(item.astype(np.int64) for item in numbers)


@operator("Trilu")
def triangle(x: Operand, k: Operand = None, *, upper: Flag = 1) -> Operand:
    return (np.triu if upper else np.tril)(x, 0 if k is None else scalar(k))


@operator("ReverseSequence")
def reverse_sequence(
    x: Operand, lengths: Operand, *, batch_axis: Flag = 1, time_axis: Flag = 0
) -> Operand:
    result = x.copy()
    items = np.moveaxis(result, (batch_axis, time_axis), (0, 1))
    for item, length in zip(items, integers(lengths), strict=True):
        item[:length] = item[:length][::-1]
    return result
