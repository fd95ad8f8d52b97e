"""The operators that onnxruntime's own optimiser and quantiser write into convolutional models."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from pyconv.onnx.operators import arithmetic, windows
from pyconv.onnx.operators.movement import concatenate
from pyconv.onnx.operators.quantization import dequantize, quantize
from pyconv.onnx.operators.registry import Count, Flag, Reals, operator
from pyconv.onnx.operators.windows import AutoPad, Pads, Sizes
from pyconv.onnx.symbols import Operand, activate, elementwise

_FUSED = {
    "": "linear",
    "Relu": "relu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "LeakyRelu": "leaky_relu",
    "Clip": "clip",
    "HardSigmoid": "hard_sigmoid",
}
Fused: TypeAlias = Literal["", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid"]


@operator("com.microsoft.FusedConv", gpu=True, heavy=True)
def fused_conv(
    x: Operand,
    weight: Operand,
    bias: Operand = None,
    residual: Operand = None,
    *,
    activation: Fused = "",
    activation_params: Reals = (),
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = (),
    group: Count = 1,
    kernel_shape: Sizes = (),
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    y = windows.conv(
        *(x, weight, bias),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    y = y if residual is None else elementwise("add", y, residual)
    return activate(y, _FUSED[activation], *activation_params)


@operator("com.microsoft.FusedGemm", gpu=True, heavy=True)
def fused_gemm(
    a: Operand,
    b: Operand,
    c: Operand = None,
    *,
    activation: Literal["", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid"] = "",
    activation_alpha: float | None = None,
    activation_beta: float = 0.5,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Operand:
    y = windows.gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    slope = {} if activation_alpha is None else {"alpha": activation_alpha}
    if activation == "HardSigmoid":
        return arithmetic.hard_sigmoid(y, **slope, beta=activation_beta)
    return activate(y, _FUSED[activation], *slope.values())


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu", gpu=True)
def gelu(x: Operand, bias: Operand = None) -> Operand:
    return activate(x if bias is None else elementwise("add", x, bias), "gelu")


@operator("com.microsoft.QuickGelu", gpu=True)
def quick_gelu(x: Operand, *, alpha: float = 1.702) -> Operand:
    return arithmetic.swish(x, alpha=alpha)


def _requantize(x: Operand, scale: Operand, zero: Operand, like: Operand) -> Operand:
    return quantize(x, scale, np.zeros((), like.dtype) if zero is None else zero)


def _enter_binary(name: str, function: str) -> None:
    @operator(f"com.microsoft.{name}", gpu=True)
    def quantized(
        a: Operand,
        a_scale: Operand,
        a_zero: Operand = None,
        b: Operand = None,
        b_scale: Operand = None,
        b_zero: Operand = None,
        scale: Operand = None,
        zero: Operand = None,
    ) -> Operand:
        y = elementwise(function, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
        return _requantize(y, scale, zero, a)


_enter_binary("QLinearAdd", "add")
_enter_binary("QLinearMul", "multiply")


def _through_floats(
    function: Callable[[Operand], Operand], x: Operand, quantization: tuple[Operand, ...]
) -> Operand:
    """`function` between an input's scale and zero point and an output's."""
    x_scale, x_zero, scale, zero = (*quantization, None)[:4]
    return _requantize(function(dequantize(x, x_scale, x_zero)), scale, zero, x)


@operator("com.microsoft.QLinearSigmoid", gpu=True)
def quantized_sigmoid(x: Operand, *quantization: Operand) -> Operand:
    return _through_floats(lambda x: activate(x, "sigmoid"), x, quantization)


@operator("com.microsoft.QLinearLeakyRelu", gpu=True)
def quantized_leaky_relu(x: Operand, *quantization: Operand, alpha: float = 0.01) -> Operand:
    return _through_floats(lambda x: activate(x, "leaky_relu", alpha), x, quantization)


@operator("com.microsoft.QLinearGlobalAveragePool", gpu=True)
def quantized_global_average(
    x: Operand, *quantization: Operand, channels_last: Literal[0] = 0
) -> Operand:
    return _through_floats(windows.global_average_pool, x, quantization)


@operator("com.microsoft.QLinearAveragePool", gpu=True)
def quantized_average(
    x: Operand,
    *quantization: Operand,
    kernel_shape: Sizes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    channels_last: Literal[0] = 0,
    count_include_pad: Flag = 0,
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    pool = partial(
        windows.average_pool,
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _through_floats(pool, x, quantization)


@operator("com.microsoft.QLinearConcat", gpu=True)
def quantized_concat(scale: Operand, zero: Operand, *triples: Operand, axis: int) -> Operand:
    parts = [dequantize(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return quantize(concatenate(*parts, axis=axis), scale, zero)


@operator("com.microsoft.QGemm", gpu=True, heavy=True)
def quantized_gemm(
    a: Operand,
    a_scale: Operand,
    a_zero: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero: Operand,
    c: Operand = None,
    scale: Operand = None,
    zero: Operand = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Operand:
    left, right = dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero, axis=1 - transB)
    c = None if c is None else c.astype(np.float32) * (a_scale * b_scale)
    y = windows.gemm(left, right, c, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return y if scale is None else _requantize(y, scale, zero, a)
