"""Operators that reduce, scan or sort along axes."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from pyconv.core import compose
from pyconv.core.operations import Reduce
from pyconv.onnx.operators.registry import Either, Flag, operator
from pyconv.onnx.symbols import (
    Operand,
    activate,
    along,
    checked,
    common_dtype,
    composed,
    compute,
    elementwise,
    flatten,
    positive_axes,
    positive_axis,
    scalar,
)

Axes = tuple[int, ...]


def reduce(kind: Literal["sum", "mean", "max", "min"], x: Operand, axes: Axes) -> Operand:
    """A reduction that keeps its axes, and gives the neutral element where they are empty."""
    if not axes:
        return x
    if x.size:
        return compute(Reduce(kind, axes), x)
    if x.dtype.kind in "iu":
        lowest, highest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    else:
        lowest, highest = (False, True) if x.dtype == np.bool_ else (-np.inf, np.inf)  # type: ignore
    neutral = {"max": lowest, "min": highest}.get(kind, 0)
    return np.full(Reduce(kind, axes).shape(x.shape), neutral, x.dtype)


def _log_sum_exp(x: Operand, axes: Axes) -> Operand:
    largest = activate(reduce("max", x, axes), "clip", -3e38, 3e38)
    return activate(reduce("sum", activate(x - largest, "exp"), axes), "log") + largest


def _enter_reduction(name: str, over: Callable[[Operand, Axes], Operand], gpu: bool = True) -> None:
    @operator(name, gpu=gpu)
    def function(
        x: Operand, axes: Either = None, *, keepdims: Flag = 1, noop_with_empty_axes: Flag = 0
    ) -> Operand:
        chosen = positive_axes(axes, x.ndim) or range(0 if noop_with_empty_axes else x.ndim)
        result = over(x, tuple(sorted(chosen)))
        kept = [size for axis, size in enumerate(result.shape) if keepdims or axis not in chosen]
        return result.astype(x.dtype, copy=False).reshape(kept)


def _real(x: Operand) -> Operand:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


_enter_reduction("ReduceSum", lambda x, axes: reduce("sum", x, axes))
_enter_reduction("ReduceMean", lambda x, axes: reduce("mean", x, axes))
_enter_reduction("ReduceMax", lambda x, axes: reduce("max", x, axes))
_enter_reduction("ReduceMin", lambda x, axes: reduce("min", x, axes))
_enter_reduction("ReduceL1", lambda x, axes: reduce("sum", activate(x, "abs"), axes))
_enter_reduction("ReduceL2", lambda x, axes: np.sqrt(reduce("sum", _real(x) * _real(x), axes)))
_enter_reduction("ReduceSumSquare", lambda x, axes: reduce("sum", x * x, axes))
_enter_reduction("ReduceLogSum", lambda x, axes: np.log(reduce("sum", _real(x), axes)))
_enter_reduction("ReduceLogSumExp", lambda x, axes: _log_sum_exp(_real(x), axes))
_enter_reduction("ReduceProd", lambda x, axes: x.prod(axes, keepdims=True), gpu=False)


def _enter_softmax(name: str, over: Callable[[Operand, int], Operand], gpu: bool = True) -> None:
    @operator(name, gpu=gpu)
    def function(x: Operand, *, opset: int, axis: int | None = None) -> Operand:
        axis = positive_axis((-1 if opset >= 13 else 1) if axis is None else axis, x.ndim)
        if not x.size:
            return x
        if opset >= 13 or axis == x.ndim - 1:
            return over(x, axis)
        return over(flatten(x, axis), 1).reshape(x.shape)


def _hardmax(x: Operand, axis: int) -> Operand:
    positions = along(np.arange(x.shape[axis]), axis, x.ndim)
    return (x.argmax(axis, keepdims=True) == positions).astype(x.dtype)


def _log_softmax(x: Operand, axis: int) -> Operand:
    """The largest term, 1, is kept out of the sum, so that results near zero keep their digits."""
    shifted = x - reduce("max", x, (axis,))
    is_largest = elementwise("equal", shifted, 0)
    others = reduce("sum", activate(shifted, "exp") - is_largest, (axis,))
    return shifted - np.log1p(reduce("sum", is_largest, (axis,)) - 1 + others)


_enter_softmax("Softmax", lambda x, axis: composed(compose.softmax, x, axes=(axis,)))
_enter_softmax("LogSoftmax", _log_softmax)
_enter_softmax("Hardmax", _hardmax, gpu=False)


def _enter_search(name: str, search: Callable[..., Any]) -> None:
    @operator(name)
    def function(
        x: Operand, *, axis: int = 0, keepdims: Flag = 1, select_last_index: Flag = 0
    ) -> Operand:
        found = search(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return np.asarray(x.shape[axis] - 1 - found if select_last_index else found, np.int64)


_enter_search("ArgMax", np.argmax)
_enter_search("ArgMin", np.argmin)


def _enter_scan(name: str, ufunc: np.ufunc) -> None:
    @operator(name)
    def function(x: Operand, axis: Operand, *, exclusive: Flag = 0, reverse: Flag = 0) -> Operand:
        order = slice(None, None, -1 if reverse else 1)
        result = ufunc.accumulate(np.swapaxes(x, 0, scalar(axis))[order], dtype=x.dtype)
        if exclusive:
            result = np.concatenate([np.full_like(result[:1], ufunc.identity), result[:-1]])
        return np.swapaxes(result[order], 0, scalar(axis))


_enter_scan("CumSum", np.add)
_enter_scan("CumProd", np.multiply)


@operator("TopK", outputs=2)
def top_k(x: Operand, k: Either, *, axis: int = -1, largest: Flag = 1, sorted: Flag = 1) -> Operand:
    k, axis = scalar(k), positive_axis(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k={k} does not fit axis {axis}")
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    indices = np.take(np.argsort(keys, axis, kind="stable"), np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices.astype(np.int64)


@operator("Einsum", gpu=True)
def einsum(first: Operand, *others: Operand, equation: str) -> Operand:
    operands, dtype = (first, *others), common_dtype(first, *others)
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if "." not in equation and arrow:
        pairs = zip(terms, operands, strict=True)
        sizes = sorted(pair for term, x in pairs for pair in zip(term, x.shape, strict=True))
        checked([dict(sizes)[letter] for letter in result])
        plain = len(set(sizes)) == len(dict(sizes))  # nothing broadcasts
        if plain and len(terms) == 2 and all(len(set(t)) == len(t) for t in (*terms, result)):
            return _contract(first, others[0], terms[0], terms[1], result, dict(sizes))
    return np.einsum(equation, *map(np.asarray, operands), optimize=True).astype(dtype)


def _contract(
    a: Operand, b: Operand, left: str, right: str, result: str, sizes: dict[str, int]
) -> Operand:
    """A sum of products of two tensors, as a stack of matrix products."""

    def arrange(x: Operand, term: str, *groups: list[str]) -> Operand:
        order = [term.index(letter) for group in groups for letter in group]
        summed = tuple(axis for axis in range(x.ndim) if axis not in order)
        x = reduce("sum", x, summed).transpose([*order, *summed])
        return x.reshape([int(np.prod([sizes[letter] for letter in group])) for group in groups])

    stack = [letter for letter in result if letter in left and letter in right]
    rows = [letter for letter in result if letter not in right]
    columns = [letter for letter in result if letter not in left]
    inner = [letter for letter in left if letter in right and letter not in result]
    a, b = arrange(a, left, stack, rows, inner), arrange(b, right, stack, inner, columns)
    letters = stack + rows + columns
    product = composed(compose.matmul, a, b).reshape([sizes[letter] for letter in letters])
    return product.transpose([letters.index(letter) for letter in result])
