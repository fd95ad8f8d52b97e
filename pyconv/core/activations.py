"""The table of activations and elementwise functions, with numpy and GLSL side by side.

Every form passes a NaN through, and none turns a large input into a NaN. The GLSL forms work on
a `vec4 x` and may call the helpers in `special`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyconv.core.special import erfc, sigmoid, softplus

ActivationLike: TypeAlias = "str | Sequence[str | float] | Activation | None"


class Formula(NamedTuple):
    """One function. In `glsl`, `{0}` and `{1}` stand for its parameters."""

    numpy: Callable[..., Any]
    glsl: str
    defaults: tuple[float | None, ...] = ()  # None: the parameter must be given


def _floor(x: np.ndarray) -> Any:
    """Keep -Inf out of a product whose other factor has reached zero."""
    return np.maximum(x, -1e4)


def _elu(x: np.ndarray, alpha: float) -> Any:
    return np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x)


def _gelu_tanh(x: np.ndarray) -> Any:
    near = np.clip(x, -20, 20)
    return _floor(x) * sigmoid(1.5957691216057308 * (near + 0.044715 * near**3))


ACTIVATIONS = {
    "linear": Formula(lambda x: x, "x"),
    "relu": Formula(lambda x: np.maximum(x, 0), "at_least(x, 0.0)"),
    "relu6": Formula(lambda x: np.clip(x, 0, 6), "clip(x, 0.0, 6.0)"),
    "clip": Formula(np.clip, "clip(x, {0}, {1})", (None, None)),
    "leaky_relu": Formula(
        lambda x, alpha: np.where(x < 0, alpha * x, x), "below(x, 0.0, {0} * x, x)", (0.01,)
    ),
    "thresholded_relu": Formula(
        lambda x, edge: np.where(x <= edge, 0, x),
        "mix(x, vec4(0.0), lessThanEqual(x, vec4({0})))",
        (1.0,),
    ),
    "elu": Formula(_elu, "below(x, 0.0, {0} * expm1(x), x)", (1.0,)),
    "celu": Formula(
        lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0) / alpha), x),
        "below(x, 0.0, {0} * expm1(x / {0}), x)",
        (1.0,),
    ),
    "selu": Formula(
        lambda x, alpha, scale: scale * _elu(x, alpha),
        "{1} * below(x, 0.0, {0} * expm1(x), x)",
        (1.6732632423543772, 1.0507009873554805),
    ),
    "sigmoid": Formula(sigmoid, "sigmoid(x)"),
    "log_sigmoid": Formula(lambda x: -softplus(-x), "-softplus(-x)"),
    "hard_sigmoid": Formula(
        lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        "clip({0} * x + {1}, 0.0, 1.0)",
        (1 / 6, 0.5),
    ),
    "hard_swish": Formula(
        lambda x: _floor(x) * np.clip(x / 6 + 0.5, 0, 1),
        "at_least(x, -3.0) * clip((x + 3.0) / 6.0, 0.0, 1.0)",
    ),
    "silu": Formula(lambda x: _floor(x) * sigmoid(x), "at_least(x, -1e4) * sigmoid(x)"),
    "gelu": Formula(
        lambda x: 0.5 * _floor(x) * erfc(np.clip(x, -20, 20) * -math.sqrt(0.5)),
        "0.5 * at_least(x, -1e4) * erfc(clip(x, -20.0, 20.0) * -0.70710678)",
    ),
    "gelu_tanh": Formula(
        _gelu_tanh, "at_least(x, -1e4) * sigmoid(1.59576912 * x * (1.0 + 0.044715 * x * x))"
    ),
    "mish": Formula(
        lambda x: _floor(x) * np.tanh(softplus(x)), "at_least(x, -1e4) * safe_tanh(softplus(x))"
    ),
    "tanh": Formula(np.tanh, "safe_tanh(x)"),
    "softplus": Formula(softplus, "softplus(x)"),
    "softsign": Formula(
        lambda x: np.clip(x, -1e30, 1e30) / (1 + np.minimum(np.abs(x), 1e30)),
        "clip(x, -1e30, 1e30) / (1.0 + at_most(abs(x), 1e30))",
    ),
    "sparse_plus": Formula(
        lambda x: np.where(x < 1, np.square(np.clip(x, -1, 1) + 1) / 4, x),
        "below(x, 1.0, 0.25 * at_least(x + 1.0, 0.0) * at_least(x + 1.0, 0.0), x)",
    ),
    "squareplus": Formula(  # (x + sqrt(x * x + 4)) / 2, in a form that does not cancel
        lambda x: np.maximum(x, 0) + 2 / (np.abs(x) + np.hypot(x, 2)),
        "at_least(x, 0.0) + 2.0 / (abs(x) + below(abs(x), 1e9, sqrt(x * x + 4.0), abs(x)))",
    ),
    "tanh_shrink": Formula(lambda x: x - np.tanh(x), "x - safe_tanh(x)"),
    "shrink": Formula(
        lambda x, edge, bias: np.where(np.abs(x) <= edge, 0, x - np.sign(x) * bias),
        "mix(x - sign(x) * {1}, vec4(0.0), lessThanEqual(abs(x), vec4({0})))",
        (0.5, 0.0),
    ),
    "exp": Formula(np.exp, "exponential(x)"),
    "log": Formula(np.log, "logarithm(x)"),
    "sqrt": Formula(np.sqrt, "sqrt(x)"),
    "abs": Formula(np.abs, "abs(x)"),
    "erf": Formula(lambda x: 1 - erfc(np.clip(x, -9, 9)), "1.0 - erfc(clip(x, -9.0, 9.0))"),
}

_BOUNDS = {"linear": (-math.inf, math.inf), "relu": (0.0, math.inf), "relu6": (0.0, 6.0)}

# Functions of several tensors, which GLSL knows as `a`, `b` and `c`.
FUNCTIONS = {
    "identity": Formula(lambda a: a, "a"),
    "add": Formula(np.add, "a + b"),
    "subtract": Formula(np.subtract, "a - b"),
    "multiply": Formula(np.multiply, "a * b"),
    "divide": Formula(np.divide, "a / b"),
    "maximum": Formula(np.maximum, "larger(a, b)"),
    "minimum": Formula(np.minimum, "smaller(a, b)"),
    "prelu": Formula(lambda a, b: np.where(a < 0, a * b, a), "below(a, 0.0, a * b, a)"),
    "squared_difference": Formula(lambda a, b: np.square(a - b), "(a - b) * (a - b)"),
    "multiply_add": Formula(lambda a, b, c: a * b + c, "a * b + c"),
    "log1p": Formula(np.log1p, "log1p(a)"),  # in GLSL, for `a` of at least 0
    "floor": Formula(np.floor, "floor(a)"),
    "ceil": Formula(np.ceil, "ceil(a)"),
    "rint": Formula(np.rint, "roundEven(a)"),
    # The nearest float16, found through the spacing of float16 numbers at the exponent of `a`.
    "half": Formula(lambda a: a.astype(np.float16).astype(a.dtype), "nearest_half(a)"),
    # A truth value is 0 or 1.
    "equal": Formula(lambda a, b: (a == b).astype(a.dtype), "vec4(equal(a, b))"),
    "less": Formula(lambda a, b: (a < b).astype(a.dtype), "vec4(lessThan(a, b))"),
    "less_equal": Formula(lambda a, b: (a <= b).astype(a.dtype), "vec4(lessThanEqual(a, b))"),
    "select": Formula(np.where, "mix(b, c, equal(a, vec4(0.0)))"),
}


@dataclass(frozen=True)
class Activation:
    """An entry of `ACTIVATIONS` with all its parameters. Build one with `make_activation`."""

    name: str = "linear"
    parameters: tuple[float, ...] = ()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Apply the numpy form, keeping the dtype."""
        with np.errstate(all="ignore"):
            return np.asarray(ACTIVATIONS[self.name].numpy(x, *self.parameters), x.dtype)

    @property
    def bounds(self) -> tuple[float, ...] | None:
        """The low and the high bound, if it does nothing but clip."""
        return self.parameters if self.name == "clip" else _BOUNDS.get(self.name)


LINEAR = Activation()


def make_activation(value: ActivationLike) -> Activation:
    """Check a user's `activation` argument.

    >>> make_activation(("leaky_relu", 0.2))
    Activation(name='leaky_relu', parameters=(0.2,))
    """
    if value is None or isinstance(value, Activation):
        return value or LINEAR
    parts: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not parts or not isinstance(parts[0], str):
        raise TypeError(f"activation takes a name, or a tuple of name and numbers, not {value!r}")
    name, *given = parts
    if name not in ACTIVATIONS:
        raise ValueError(f"activation={name!r} is unknown; choose from {', '.join(ACTIVATIONS)}")
    defaults = ACTIVATIONS[name].defaults
    parameters: list[Any] = [*given, *defaults[len(given) :]]
    if len(parameters) != len(defaults) or None in parameters[len(given) :]:
        raise ValueError(f"activation={value!r}: {name} takes {len(defaults)} numbers")
    if not all(isinstance(number, Real) and not math.isnan(number) for number in parameters):
        raise TypeError(f"activation={value!r}: the parameters must be real numbers")
    if name == "clip" and parameters[0] > parameters[1]:
        raise ValueError(f"activation={value!r}: the low bound is above the high bound")
    return Activation(name, tuple(map(float, parameters)))
