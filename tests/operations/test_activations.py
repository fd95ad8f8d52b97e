"""Every activation against its textbook formula, on ordinary, tiny, huge and non-finite inputs."""

import math

import numpy as np
import pytest

import pyconv
from pyconv.core.activations import ACTIVATIONS


def sigmoid(x):
    return math.exp(min(x, 0)) / (1 + math.exp(-abs(x)))


def softplus(x):
    return x if x > 40 else math.log1p(math.exp(x))


def clip(x, low, high):
    return min(max(x, low), high)


FORMULAS = {
    "linear": lambda x: x,
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: clip(x, 0, 6),
    ("clip", -1.5, 2): lambda x: clip(x, -1.5, 2),
    ("clip", -math.inf, 1): lambda x: min(x, 1),
    ("clip", 0, math.inf): lambda x: max(x, 0),
    "leaky_relu": lambda x: x if x > 0 else 0.01 * x,
    ("leaky_relu", -0.25): lambda x: x if x > 0 else -0.25 * x,
    "thresholded_relu": lambda x: x if x > 1 else 0,
    "elu": lambda x: x if x > 0 else math.expm1(x),
    ("celu", 2): lambda x: x if x > 0 else 2 * math.expm1(x / 2),
    "selu": lambda x: 1.05070098 * (x if x > 0 else 1.67326324 * math.expm1(x)),
    "sigmoid": sigmoid,
    "log_sigmoid": lambda x: -softplus(-x),
    "hard_sigmoid": lambda x: clip(x / 6 + 0.5, 0, 1),
    ("hard_sigmoid", 0.2, 0.4): lambda x: clip(0.2 * x + 0.4, 0, 1),
    "hard_swish": lambda x: x * clip(x + 3, 0, 6) / 6,
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "mish": lambda x: x * math.tanh(softplus(x)),
    "tanh": math.tanh,
    "softplus": softplus,
    "softsign": lambda x: x / (1 + abs(x)),
    "sparse_plus": lambda x: 0 if x <= -1 else x if x >= 1 else (x + 1) ** 2 / 4,
    "squareplus": lambda x: (x + math.sqrt(x * x + 4)) / 2,
    "tanh_shrink": lambda x: x - math.tanh(x),
    ("shrink", 0.5, 0.25): lambda x: 0 if abs(x) <= 0.5 else x - math.copysign(0.25, x),
    "exp": lambda x: math.exp(x) if x < 89 else math.inf,
    "log": lambda x: math.log(x) if x > 0 else -math.inf if x == 0 else math.nan,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "abs": abs,
    "erf": math.erf,
}
POSITIVE = [*np.logspace(-8, -1, 15), *np.arange(1, 100) / 8, 20, 50, 87, 90, 200, 1e4, 1e13, 3e38]
FINITE = np.array([0, *POSITIVE, *np.negative(POSITIVE)], np.float32)


def activate(x, activation, backend, algorithm="auto"):
    options = {"activation": activation, "backend": backend, "algorithm": algorithm}
    return pyconv.conv1d(np.reshape(x, (1, -1)), [[[1]]], **options).ravel()


def test_every_activation_has_a_formula_here():
    assert {key if isinstance(key, str) else key[0] for key in FORMULAS} == set(ACTIVATIONS)


@pytest.mark.parametrize("activation", FORMULAS, ids=str)
def test_values(run, activation):
    formula = FORMULAS[activation]
    *y, of_nan, of_inf, of_minus_inf = run(activate, [*FINITE, np.nan, np.inf, -np.inf], activation)
    np.testing.assert_allclose(y, [formula(float(x)) for x in FINITE], rtol=1e-5, atol=1e-6)
    assert np.isnan(of_nan)
    limits = np.array([formula(1e60), formula(-1e60)], float)
    limits[np.abs(limits) > 100] *= np.inf
    np.testing.assert_allclose([of_inf, of_minus_inf], limits, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("activation", ["tanh", "elu", "silu", "gelu", "softsign", "mish"])
def test_small_inputs_keep_their_digits(run, activation):
    x = FINITE[np.abs(FINITE) < 0.2]
    expected = [FORMULAS[activation](float(value)) for value in x]
    np.testing.assert_allclose(run(activate, x, activation), expected, rtol=1e-5)


@pytest.mark.parametrize("algorithm", ["direct", "indexmap", "im2col"])
def test_each_algorithm_applies_the_activation(run, algorithm):
    y = run(activate, FINITE, "gelu", algorithm=algorithm)
    np.testing.assert_allclose(y, [FORMULAS["gelu"](float(x)) for x in FINITE], 1e-5, 1e-6)
