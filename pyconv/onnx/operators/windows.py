"""Operators that slide a window, and matrix products."""

import math
from dataclasses import replace
from functools import reduce
from typing import Annotated, Literal, TypeAlias

import numpy as np

from pyconv.core import compose
from pyconv.core.geometry import Axis, Shape, Window, make_window, output_size
from pyconv.core.operations import Conv, Pool, Reduce
from pyconv.onnx.operators.arithmetic import raise_to
from pyconv.onnx.operators.registry import Count, Flag, Integers, operator, per_axis
from pyconv.onnx.symbols import (
    NeedsNextStage,
    Operand,
    Symbol,
    activate,
    checked,
    composed,
    compute,
    flatten,
    integers,
)

Sizes: TypeAlias = Annotated[tuple[int, ...], per_axis(least=1)]
Margins: TypeAlias = Annotated[tuple[int, ...], per_axis(least=0)]
Pads: TypeAlias = Annotated[tuple[int, ...], per_axis(least=0, most=6)]
AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]

_SAME = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def build_window(
    shape: Shape,
    kernel: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    auto_pad: str = "NOTSET",
    *,
    transposed: bool = False,
) -> Window:
    """The window that a node's attributes describe over an input of `shape`."""
    size, rank = shape[2:], len(shape) - 2
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    pads = pads if pads and auto_pad != "VALID" else (0, 0) * rank
    if not 1 <= rank <= 3 or {len(kernel), len(strides), len(dilations), len(pads) / 2} != {rank}:
        raise ValueError(
            f"the kernel {kernel}, strides {strides}, dilations {dilations} and pads {pads} "
            f"must match the input's spatial size {size}, of 1 to 3 axes"
        )
    if min(*size, *kernel) < 1:
        raise ValueError(f"the kernel {kernel} and the input size {size} must be positive")
    if auto_pad in _SAME and not transposed:
        return make_window(size, kernel, strides, _SAME[auto_pad], dilations)
    columns = zip(size, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    return tuple(replace(Axis(*numbers), transposed=transposed) for numbers in columns)


def _convolve(operation: Conv, x: Operand, weight: Operand, bias: Operand) -> Operand:
    if any(isinstance(item, Symbol) and item.value.operation for item in (weight, bias)):
        raise NeedsNextStage
    if bias is None:
        bias = np.zeros(checked([operation.filters(weight.shape)]), x.dtype)
    return compute(operation, x, weight, bias)


@operator("Conv", gpu=True, heavy=True)
def conv(
    x: Operand,
    weight: Operand,
    bias: Operand = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = (),
    group: Count = 1,
    kernel_shape: Sizes = (),
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    kernel = kernel_shape or weight.shape[2:]
    window = build_window(x.shape, kernel, strides, dilations, pads, auto_pad)
    return _convolve(Conv(window, group), x, weight, bias)


@operator("ConvTranspose", gpu=True, heavy=True)
def conv_transpose(
    x: Operand,
    weight: Operand,
    bias: Operand = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = (),
    group: Count = 1,
    kernel_shape: Sizes = (),
    output_padding: Margins = (),
    output_shape: Integers = (),
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    kernel = kernel_shape or weight.shape[2:]
    bare = build_window(x.shape, kernel, strides, dilations, pads, auto_pad, transposed=True)
    extras = output_padding or (0,) * len(bare)
    window = []
    for index, (axis, extra) in enumerate(zip(bare, extras, strict=True)):
        before, after = axis.before, axis.after
        if output_shape or auto_pad in _SAME:
            goal = output_shape[index - len(bare)] if output_shape else axis.size * axis.stride
            total = axis.output + before + after + extra - goal
            before = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
            after = total - before
        window.append(replace(axis, before=before, after=after - extra))
    return _convolve(Conv(tuple(window), group), x, weight, bias)


@operator("MatMul", gpu=True, heavy=True)
def matmul(a: Operand, b: Operand) -> Operand:
    left = a.reshape((1, *a.shape)) if a.ndim == 1 else a
    right = b.reshape((*b.shape, 1)) if b.ndim == 1 else b
    result = composed(compose.matmul, left, right)
    *stack, rows, columns = result.shape
    return result.reshape((*stack, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)))


@operator("Gemm", gpu=True, heavy=True)
def gemm(
    a: Operand,
    b: Operand,
    c: Operand = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Operand:
    if transA and a.ndim > 1:
        a = a.transpose((*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))
    if transB:
        b = b.transpose((1, 0))
    operands = [a.reshape((1, *a.shape)) if a.ndim == 1 else a, b, *[c] * (c is not None)]
    if a.dtype.kind != "f":  # whole factors keep integers exact
        alpha, beta = (int(factor) if factor % 1 == 0 else factor for factor in (alpha, beta))
    result = composed(compose.matmul, *operands, alpha=alpha, beta=beta)
    return result.reshape((*a.shape[:-1], b.shape[1]))


def _round_up(window: Window, ceil_mode: int) -> Window:
    """Pad for one more, partial window, unless that would start in the padding."""

    def lengthen(axis: Axis) -> Axis:
        longer = replace(axis, after=axis.after + axis.stride - 1)
        outputs = longer.output - ((longer.output - 1) * axis.stride >= axis.size + axis.before)
        covered = (outputs - 1) * axis.stride + axis.span
        return replace(axis, after=covered - axis.size - axis.before)

    return tuple(map(lengthen, window)) if ceil_mode else window


def _pool(x: Operand, window: Window, kind: Literal["max", "sum"], *scale: Operand) -> Operand:
    whole = all(axis == Axis(axis.size, axis.size, axis.stride) for axis in window)
    if whole and not scale:
        return compute(Reduce(kind, tuple(range(2, x.ndim))), x)
    checked([axis.kernel for axis in window])
    return compute(Pool(window, kind), x, *scale)


@operator("MaxPool", gpu=True, outputs=2)
def max_pool(
    x: Operand,
    *,
    outputs: int,
    kernel_shape: Sizes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Sizes = (),
    pads: Pads = (),
    storage_order: Flag = 0,
    strides: Sizes = (),
) -> Operand:
    window = build_window(x.shape, kernel_shape, strides, dilations, pads, auto_pad)
    window = _round_up(window, ceil_mode)
    real = x if x.dtype.kind == "f" else x.astype(np.float32)
    largest = _pool(real, window, "max").astype(x.dtype, copy=False)
    if outputs == 1:
        return largest
    return largest, _positions_of_largest(np.asarray(real), window, storage_order)


def _positions_of_largest(x: np.ndarray, window: Window, column_major: int) -> Operand:
    rank, size = len(window), x.shape[2:]
    shape = (*x.shape[:2], *output_size(window))
    checked((*shape, *(axis.kernel for axis in window)))
    offsets, inside = np.zeros((), np.int64), np.ones((), np.bool_)
    for index, axis in enumerate(window):
        others = [other for other in range(2 * rank) if other % rank != index]
        sources = np.expand_dims(axis.sources(), others)
        offsets, inside = offsets * axis.size + sources, inside & (sources >= 0)
    table = flatten(np.where(inside, offsets, -1), rank)
    planes = flatten(x, 2)
    taps = np.where(table < 0, -np.inf, planes[:, table]).argmax(axis=-1)
    chosen = table[np.arange(len(table)), taps].clip(0)
    if column_major:
        chosen = np.ravel_multi_index(np.unravel_index(chosen, size), size, order="F")
    starts = np.arange(len(planes), dtype=np.int64)[:, None] * math.prod(size)
    return (starts + chosen).reshape(shape)


@operator("MaxUnpool")
def max_unpool(
    x: Operand,
    positions: Operand,
    output_shape: Operand = None,
    *,
    kernel_shape: Sizes,
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    window = build_window(x.shape, kernel_shape, strides, (), pads, transposed=True)
    shape = integers(output_shape) or (*x.shape[:2], *output_size(window))
    result = np.zeros(checked(shape), x.dtype)
    result.reshape(-1)[positions] = x
    return result


@operator("AveragePool", gpu=True)
def average_pool(
    x: Operand,
    *,
    kernel_shape: Sizes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    count_include_pad: Flag = 0,
    dilations: Sizes = (),
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    padded = build_window(x.shape, kernel_shape, strides, dilations, pads, auto_pad)
    window = _round_up(padded, ceil_mode)
    checked(Pool(window, "sum").shape((1, 1, *x.shape[2:])))
    if all(axis == Axis(axis.size, axis.size, axis.stride) for axis in window):
        return global_average_pool(x)
    counts = []
    for given, axis in zip(padded, window, strict=True):
        if count_include_pad:
            size = given.before + given.size + given.after
            axis = replace(axis, size=size, before=0, after=axis.after - given.after)
        checked((axis.output, axis.kernel))
        count = (axis.sources() >= 0).sum(axis=1)
        counts.append(count[:1] if count.min() == count.max() else count)
    scale = 1 / np.maximum(reduce(np.multiply.outer, counts), 1)
    return _pool(x, window, "sum", scale.astype(x.dtype))


@operator("LpPool", gpu=True)
def lp_pool(
    x: Operand,
    *,
    kernel_shape: Sizes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Sizes = (),
    p: Count = 2,
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    window = build_window(x.shape, kernel_shape, strides, dilations, pads, auto_pad)
    total = _pool(raise_to(activate(x, "abs"), p), _round_up(window, ceil_mode), "sum")
    return raise_to(total, 1 / p)


@operator("GlobalAveragePool", gpu=True)
def global_average_pool(x: Operand) -> Operand:
    return compute(Reduce("mean", tuple(range(2, x.ndim))), x)


@operator("GlobalMaxPool", gpu=True)
def global_max_pool(x: Operand) -> Operand:
    return compute(Reduce("max", tuple(range(2, x.ndim))), x)


@operator("GlobalLpPool", gpu=True)
def global_lp_pool(x: Operand, *, p: Count = 2) -> Operand:
    powers = raise_to(activate(x, "abs"), p)
    return raise_to(compute(Reduce("sum", tuple(range(2, x.ndim))), powers), 1 / p)
