"""Operators that work element by element: activations, arithmetic, comparisons and casts."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import numpy as np

from pyconv.core.activations import ACTIVATIONS
from pyconv.onnx.elements import FLOAT16, working_dtype
from pyconv.onnx.operators.registry import Array, Either, Element, Flag, Integers, Reals, operator
from pyconv.onnx.symbols import (
    NeedsHost,
    Operand,
    Symbol,
    activate,
    checked,
    common_dtype,
    elementwise,
    is_symbolic,
    scalar,
)


def _activation(name: str) -> Callable[..., Operand]:
    return lambda x: activate(x, name)


def _unary(ufunc: np.ufunc) -> Callable[..., Operand]:
    return lambda x: ufunc(x)


def _binary(ufunc: np.ufunc) -> Callable[..., Operand]:
    def function(a: Operand, b: Operand) -> Operand:
        common_dtype(a, b)
        checked(np.broadcast_shapes(a.shape, b.shape))
        return ufunc(a, b)

    return function


def _variadic(ufunc: np.ufunc) -> Callable[..., Operand]:
    return lambda first, *others: reduce(_binary(ufunc), others, first)


def _comparison(name: str) -> Callable[..., Operand]:
    return lambda a, b: elementwise(name, a, b).astype(np.bool_)


def _reversed_comparison(name: str) -> Callable[..., Operand]:
    return lambda a, b: _comparison(name)(b, a)


def _enter(maker: Callable[[Any], Callable[..., Operand]], gpu: bool, **table: Any) -> None:
    for name, entry in table.items():
        operator(name, gpu=gpu)(maker(entry))


_enter(_activation, True, Relu="relu", Sigmoid="sigmoid", Tanh="tanh", HardSwish="hard_swish")
_enter(_activation, True, Softplus="softplus", Softsign="softsign", Mish="mish", Erf="erf")
_enter(_activation, True, Exp="exp", Log="log", Sqrt="sqrt", Abs="abs")
_enter(_unary, True, Floor=np.floor, Ceil=np.ceil, Round=np.rint)
_enter(_unary, False, Sin=np.sin, Cos=np.cos, Tan=np.tan, Sinh=np.sinh, Cosh=np.cosh)
_enter(_unary, False, Asin=np.arcsin, Acos=np.arccos, Atan=np.arctan, Sign=np.sign)
_enter(_unary, False, Asinh=np.arcsinh, Acosh=np.arccosh, Atanh=np.arctanh, IsNaN=np.isnan)
_enter(_unary, False, Expm1=np.expm1, Log1p=np.log1p, Not=np.logical_not, BitwiseNot=np.invert)
_enter(_binary, True, Add=np.add, Sub=np.subtract, Mul=np.multiply)
_enter(_binary, False, And=np.logical_and, Or=np.logical_or, Xor=np.logical_xor)
_enter(_binary, False, BitwiseAnd=np.bitwise_and, BitwiseOr=np.bitwise_or)
_enter(_binary, False, BitwiseXor=np.bitwise_xor)
_enter(_variadic, True, Sum=np.add, Max=np.maximum, Min=np.minimum)
_enter(_comparison, True, Equal="equal", Less="less", LessOrEqual="less_equal")
_enter(_reversed_comparison, True, Greater="less", GreaterOrEqual="less_equal")


@operator("Constant")
def constant(
    *,
    value: Array = None,
    value_float: float | None = None,
    value_int: int | None = None,
    value_floats: Reals = (),
    value_ints: Integers = (),
) -> Operand:
    if value is not None:
        return value
    if value_float is not None or value_floats:
        return np.array(value_floats or value_float, np.float32)
    return np.array(value_ints if value_int is None else value_int, np.int64)


@operator("Identity", gpu=True)
def identity(x: Operand) -> Operand:
    return x


@operator("Dropout", gpu=True, outputs=2)
def dropout(
    x: Operand, ratio: Either = None, training_mode: Operand = None, *, opset: int, seed: int = 0
) -> Operand:
    if training_mode is not None and training_mode and (ratio is None or scalar(ratio)):
        raise ValueError("training_mode is not supported; export the model for inference")
    return x, np.broadcast_to(np.ones((), np.bool_ if opset >= 10 else x.dtype), x.shape)


@operator("Cast", gpu=True)
def cast(
    x: Operand,
    *,
    to: Element,
    saturate: Flag = 1,  # this and round_mode concern only 8-bit floats
    round_mode: Literal["up", "down", "nearest"] = "up",
) -> Operand:
    if to == FLOAT16 and isinstance(x, Symbol):
        return elementwise("half", x.astype(np.float32))
    if to == FLOAT16:
        return x.astype(np.float16).astype(np.float32)
    return _convert(x, working_dtype(to))


@operator("CastLike", gpu=True)
def cast_like(
    x: Operand,
    like: Operand,
    *,
    saturate: Flag = 1,
    round_mode: Literal["up", "down", "nearest"] = "up",
) -> Operand:
    return _convert(x, like.dtype)


def _convert(x: Operand, dtype: np.dtype[Any]) -> Operand:
    if not isinstance(x, Symbol):
        return x.astype(dtype, copy=False)
    if dtype not in (np.float32, x.dtype) or x.dtype == np.object_:
        raise NeedsHost
    return Symbol(x.value, dtype)  # an input of any dtype is uploaded as float32


@operator("LeakyRelu", gpu=True)
def leaky_relu(x: Operand, *, alpha: float = 0.01) -> Operand:
    return activate(x, "leaky_relu", alpha)


@operator("ThresholdedRelu", gpu=True)
def thresholded_relu(x: Operand, *, alpha: float = 1.0) -> Operand:
    return activate(x, "thresholded_relu", alpha)


@operator("Elu", gpu=True)
def elu(x: Operand, *, alpha: float = 1.0) -> Operand:
    return activate(x, "elu", alpha)


@operator("Celu", gpu=True)
def celu(x: Operand, *, alpha: float = 1.0) -> Operand:
    return activate(x, "celu", alpha)


@operator("Selu", gpu=True)
def selu(x: Operand, *, alpha: float | None = None, gamma: float | None = None) -> Operand:
    usual: Any = ACTIVATIONS["selu"].defaults
    alpha, gamma = usual[0] if alpha is None else alpha, usual[1] if gamma is None else gamma
    return activate(x, "selu", alpha, gamma)


@operator("HardSigmoid", gpu=True)
def hard_sigmoid(x: Operand, *, alpha: float = 0.2, beta: float = 0.5) -> Operand:
    return activate(x, "hard_sigmoid", alpha, beta)


@operator("Shrink", gpu=True)
def shrink(x: Operand, *, bias: float = 0.0, lambd: float = 0.5) -> Operand:
    return activate(x, "shrink", lambd, bias)


@operator("Gelu", gpu=True)
def gelu(x: Operand, *, approximate: Literal["none", "tanh"] = "none") -> Operand:
    return activate(x, "gelu" if approximate == "none" else "gelu_tanh")


@operator("Swish", gpu=True)
def swish(x: Operand, *, alpha: float = 1.0) -> Operand:
    return activate(x, "silu") if alpha == 1 else x * activate(x * alpha, "sigmoid")


@operator("PRelu", gpu=True)
def prelu(x: Operand, slope: Operand) -> Operand:
    single = slope.size == 1 and slope.ndim <= x.ndim and slope.dtype == np.float32
    if single and not is_symbolic(slope):
        return activate(x, "leaky_relu", scalar(slope))
    return elementwise("prelu", x, slope)


@operator("Clip", gpu=True)
def clip(x: Operand, min: Either = None, max: Either = None) -> Operand:
    if x.dtype != np.float32 or is_symbolic(min, max):
        x = x if min is None else elementwise("maximum", x, min)
        return x if max is None else elementwise("minimum", x, max)
    low, high = -np.inf if min is None else scalar(min), np.inf if max is None else scalar(max)
    return activate(x, "clip", float(low), float(high))


@operator("Neg", gpu=True)
def negate(x: Operand) -> Operand:
    return x * -1


@operator("Reciprocal", gpu=True)
def reciprocal(x: Operand) -> Operand:
    return 1 / x


@operator("Mean", gpu=True)
def mean(first: Operand, *others: Operand) -> Operand:
    return _variadic(np.add)(first, *others) / (1 + len(others))


@operator("Div", gpu=True)
def divide(a: Operand, b: Operand) -> Operand:
    if a.dtype.kind == "f":
        return elementwise("divide", a, b)
    return (a - _binary(np.fmod)(a, b)) // b  # integers round towards zero


@operator("Mod")
def modulo(a: Operand, b: Operand, *, fmod: Flag = 0) -> Operand:
    return _binary(np.fmod if fmod else np.mod)(a, b)


@operator("BitShift")
def shift_bits(a: Operand, b: Operand, *, direction: Literal["LEFT", "RIGHT"]) -> Operand:
    return _binary(np.left_shift if direction == "LEFT" else np.right_shift)(a, b)


@operator("IsInf")
def is_infinite(x: Operand, *, detect_negative: Flag = 1, detect_positive: Flag = 1) -> Operand:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


def raise_to(x: Operand, exponent: float) -> Operand:
    """`x ** exponent`. GLSL's own power is undefined for negative numbers, so it is not used."""
    if not is_symbolic(x):
        return np.power(x, exponent).astype(x.dtype)
    if exponent < 0:
        return 1 / raise_to(x, -exponent)
    if exponent in range(1, 9):
        return x if exponent == 1 else raise_to(x, exponent - 1) * x
    if exponent == 0.5:
        return activate(x, "sqrt")
    if not exponent % 1 > 0:
        raise NeedsHost
    return activate(activate(x, "log") * exponent, "exp")


@operator("Pow", gpu=True)
def power(x: Operand, exponent: Operand) -> Operand:
    if is_symbolic(x) and x.dtype == np.float32 and exponent.size == 1 and exponent.ndim <= x.ndim:
        return raise_to(x, scalar(exponent))
    checked(np.broadcast_shapes(x.shape, exponent.shape))
    if exponent.dtype.kind == "i" and (np.asarray(exponent) < 0).any():
        exponent = exponent.astype(np.float64)
    return np.power(x, exponent).astype(x.dtype)


@operator("Where", gpu=True)
def where(condition: Operand, a: Operand, b: Operand) -> Operand:
    return elementwise("select", condition.astype(a.dtype), a, b)
