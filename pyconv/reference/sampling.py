"""Pooling and resampling. Both are separable, so they work along one axis at a time."""

from __future__ import annotations

import numpy as np

from pyconv.core.geometry import Axis
from pyconv.core.operations import Pool, Resample, Taps


def pool(operation: Pool, x: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
    """The maximum or the sum over each window; -Inf or 0 where it covers only padding."""
    combine, empty = (np.maximum, -np.inf) if operation.kind == "max" else (np.add, 0.0)
    axes = enumerate(operation.window, start=2)
    for position, axis in sorted(axes, key=lambda pair: pair[1].output / max(pair[1].size, 1)):
        x = _pool_axis(x, position, axis, combine, empty)
    return x if scale is None else x * scale


def _pool_axis(
    x: np.ndarray, position: int, axis: Axis, combine: np.ufunc, empty: float
) -> np.ndarray:
    """Loop in Python over the taps or the outputs, whichever are fewer."""
    result = np.full((*x.shape[:position], axis.output, *x.shape[position + 1 :]), empty, x.dtype)
    source, target = np.moveaxis(x, position, -1), np.moveaxis(result, position, -1)
    if axis.kernel <= axis.output:
        for tap in range(axis.kernel):
            first = tap * axis.dilation - axis.before
            outputs, inputs = _inside(first, axis.stride, axis.output, axis.size)
            combine(target[..., outputs], source[..., inputs], out=target[..., outputs])
    else:
        for output in range(axis.output):
            first = output * axis.stride - axis.before
            _, inputs = _inside(first, axis.dilation, axis.kernel, axis.size)
            target[..., output] = combine.reduce(source[..., inputs], axis=-1, initial=empty)
    return result


def _inside(first: int, step: int, count: int, size: int) -> tuple[slice, slice]:
    """Of `count` positions `first + i * step`, the i that fall inside `size`, and where."""
    start = max(-(first // step), 0)
    stop = max(min((size - 1 - first) // step + 1, count), start)
    return slice(start, stop), slice(first + start * step, first + stop * step, step)


def resample(operation: Resample, x: np.ndarray) -> np.ndarray:
    """Look up each listed axis in its table, then put the fill value where one has no entry."""
    for taps in sorted(operation.taps, key=lambda t: len(t.indices) / max(x.shape[t.axis], 1)):
        x = _resample_axis(x, taps)
    for taps in operation.taps:
        np.moveaxis(x, taps.axis, 0)[taps.indices[:, 0] < 0] = operation.fill
    return x


def _resample_axis(x: np.ndarray, taps: Taps) -> np.ndarray:
    axis = taps.axis
    shape = (*x.shape[:axis], len(taps.indices), *x.shape[axis + 1 :])
    if x.shape[axis] == 0:
        return np.zeros(shape, x.dtype)
    if taps.weights is None:
        return np.take(x, taps.indices[:, 0], axis)
    result = np.zeros(shape, x.dtype)
    along = (-1, *[1] * (x.ndim - axis - 1))
    for indices, weights in zip(taps.indices.T, taps.weights.T, strict=True):
        term = np.take(x, indices, axis)
        term *= weights.astype(x.dtype).reshape(along)
        np.add(result, term, out=result, where=(indices >= 0).reshape(along))
    return result
