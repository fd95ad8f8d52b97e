"""Operators that make a tensor from a few numbers."""

import math
from typing import Any

import numpy as np

from pyconv.onnx.elements import working_dtype
from pyconv.onnx.operators.registry import Array, Element, Flag, Integers, operator
from pyconv.onnx.symbols import Operand, checked, integers, positive_axis, scalar


@operator("ConstantOfShape")
def constant_of_shape(shape: Operand, *, value: Array = None) -> Operand:
    fill = np.float32(0) if value is None else value.reshape(())
    return np.broadcast_to(fill, checked(integers(shape)))


@operator("Range")
def range_of(start: Operand, limit: Operand, delta: Operand, *, stash_type: int = 1) -> Operand:
    first, last, step = map(scalar, (start, limit, delta))
    count = (
        math.ceil((last - first) / step) if start.dtype.kind == "f" else -((first - last) // step)
    )
    steps = np.arange(*checked([max(count, 0)])).astype(start.dtype)
    return start.reshape(()) + steps * delta.reshape(())


@operator("EyeLike")
def eye_like(x: Operand, *, dtype: Element = 0, k: int = 0) -> Operand:
    rows, columns = x.shape
    return np.eye(rows, columns, k, working_dtype(dtype) if dtype else x.dtype)


@operator("OneHot")
def one_hot(indices: Operand, depth: Operand, values: Operand, *, axis: int = -1) -> Operand:
    count, indices = int(scalar(depth)), indices.astype(np.int64)
    checked((*indices.shape, count))
    hot = np.where(indices < 0, indices + count, indices)[..., None] == np.arange(count)
    return np.moveaxis(np.where(hot, values[1], values[0]), -1, positive_axis(axis, hot.ndim))


@operator("AffineGrid")
def affine_grid(theta: Operand, size: Operand, *, align_corners: Flag = 0) -> Operand:
    lengths = integers(size)[2:]
    checked((len(theta), *lengths, len(lengths) + 1))
    edges = [1 if align_corners else 1 - 1 / length for length in lengths]
    lines = [np.linspace(-edge, edge, length) for edge, length in zip(edges, lengths, strict=True)]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(lengths)], axis=-1)
    return np.einsum("...k,njk->n...j", points, theta).astype(theta.dtype)


def _draw(kind: str, a: float, b: float, shape: Any, dtype: Any, seed: float | None) -> Operand:
    generator = np.random.default_rng(None if seed is None else abs(hash(seed)))
    return np.asarray(getattr(generator, kind)(a, b, checked(shape)), dtype)


@operator("RandomNormal", random=True)
def random_normal(
    *,
    shape: Integers,
    dtype: Element = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Operand:
    return _draw("normal", mean, scale, shape, working_dtype(dtype), seed)


@operator("RandomNormalLike", random=True)
def random_normal_like(
    x: Operand,
    *,
    dtype: Element = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Operand:
    return _draw("normal", mean, scale, x.shape, working_dtype(dtype) if dtype else x.dtype, seed)


@operator("RandomUniform", random=True)
def random_uniform(
    *,
    shape: Integers,
    dtype: Element = 1,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Operand:
    return _draw("uniform", low, high, shape, working_dtype(dtype), seed)


@operator("RandomUniformLike", random=True)
def random_uniform_like(
    x: Operand,
    *,
    dtype: Element = 0,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Operand:
    return _draw("uniform", low, high, x.shape, working_dtype(dtype) if dtype else x.dtype, seed)
