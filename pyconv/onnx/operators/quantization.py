"""Operators on quantised tensors. On the GPU an 8-bit integer travels as an exact float."""

from typing import Any, Literal

import numpy as np

from pyconv.onnx.elements import working_dtype
from pyconv.onnx.operators.registry import Count, Flag, operator
from pyconv.onnx.operators.windows import AutoPad, Pads, Sizes, conv, matmul
from pyconv.onnx.symbols import Operand, activate, along, is_symbolic, positive_axis


def _spread(parameter: Operand, x: Operand, axis: int, block_size: int = 0) -> Operand:
    """A scale or zero point, for the whole tensor, an axis or blocks, shaped to broadcast."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = positive_axis(axis, x.ndim)
    if block_size:
        return np.take(np.asarray(parameter), np.arange(x.shape[axis]) // block_size, axis)
    return along(parameter, axis, x.ndim)


def centre(x: Operand, zero: Operand, dtype: Any, axis: int = 1, block_size: int = 0) -> Operand:
    """`x - zero` as floats."""
    if zero is None or not (is_symbolic(zero) or zero.any()):
        return x.astype(dtype)
    return x.astype(dtype) - _spread(zero, x, axis, block_size).astype(dtype)


def round_into(x: Operand, zero: Operand, dtype: Any) -> Operand:
    """`round(x) + zero` within an integer type."""
    limits = np.iinfo(dtype)
    shifted = np.rint(x) if zero is None else np.rint(x) + zero.astype(x.dtype)
    return activate(shifted, "clip", float(limits.min), float(limits.max)).astype(dtype)


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear", gpu=True)
def quantize(
    x: Operand,
    scale: Operand,
    zero: Operand = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Literal[0, 2, 3, 4, 5] = 0,
    precision: Literal[0, 1] = 0,
    saturate: Flag = 1,
) -> Operand:
    dtype = working_dtype(output_dtype or 2) if zero is None else zero.dtype
    zero = None if zero is None else _spread(zero, x, axis, block_size)
    return round_into(x.astype(scale.dtype) / _spread(scale, x, axis, block_size), zero, dtype)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear", gpu=True)
def dequantize(
    x: Operand,
    scale: Operand,
    zero: Operand = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Literal[0, 1, 10] = 0,
) -> Operand:
    return centre(x, zero, scale.dtype, axis, block_size) * _spread(scale, x, axis, block_size)


@operator("DynamicQuantizeLinear", outputs=3)
def quantize_dynamically(x: Operand) -> Operand:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / np.float32(255) if high > low else 1, np.float32)
    zero = round_into(np.asarray(-low / scale), None, np.uint8)
    return round_into(x / scale, zero, np.uint8), scale, zero


@operator("ConvInteger")
def conv_integer(
    x: Operand,
    weight: Operand,
    x_zero: Operand = None,
    weight_zero: Operand = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = (),
    group: Count = 1,
    kernel_shape: Sizes = (),
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    return conv(
        centre(x, x_zero, np.float64),
        centre(weight, weight_zero, np.float64, axis=0),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    ).astype(np.int32)


@operator("QLinearConv", gpu=True, heavy=True)
def quantized_conv(
    x: Operand,
    x_scale: Operand,
    x_zero: Operand,
    weight: Operand,
    weight_scale: Operand,
    weight_zero: Operand,
    y_scale: Operand,
    y_zero: Operand,
    bias: Operand = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = (),
    group: Count = 1,
    kernel_shape: Sizes = (),
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    sums = conv(
        centre(x, x_zero, np.float32),
        centre(weight, weight_zero, np.float32, axis=0),
        None if bias is None else bias.astype(np.float32),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    scale = _spread(x_scale * weight_scale / y_scale, sums, 1)
    return round_into(sums * scale, y_zero.reshape(()), y_zero.dtype)


def _per_row(parameter: Operand) -> Operand:
    return parameter.reshape((-1, 1)) if parameter.ndim == 1 and parameter.size > 1 else parameter


@operator("MatMulInteger")
def matmul_integer(
    a: Operand, b: Operand, a_zero: Operand = None, b_zero: Operand = None
) -> Operand:
    left = a.astype(np.float64) - (0 if a_zero is None else _per_row(a_zero))
    return matmul(left, b.astype(np.float64) - (0 if b_zero is None else b_zero)).astype(np.int32)


@operator("QLinearMatMul")
def quantized_matmul(
    a: Operand,
    a_scale: Operand,
    a_zero: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero: Operand,
    y_scale: Operand,
    y_zero: Operand,
) -> Operand:
    sums = matmul_integer(a, b, a_zero, b_zero).astype(np.float32)
    return round_into(sums * (_per_row(a_scale) * b_scale / y_scale), y_zero, y_zero.dtype)
