"""Helper functions that activations are built from, as numpy and as GLSL.

GLSL's `max` may drop a NaN, and compilers turn a comparison and a select into `max`, so NaNs are
found by their bits. `exp(x) - 1`, `log(1 + x)` and `tanh` are right only to an absolute error, so
they take a series near zero.
"""

from __future__ import annotations

import numpy as np

# A Chebyshev fit of erfc with a relative error under 1.2e-7, highest power first.
_ERFC = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def erfc(x: np.ndarray) -> np.ndarray:
    """The complementary error function."""
    t = 1 / (1 + 0.5 * np.abs(x))
    fit = np.zeros_like(t)
    for coefficient in _ERFC:
        fit = fit * t + coefficient
    tail = t * np.exp(fit - x * x)
    return np.asarray(np.where(x < 0, 2 - tail, tail))


def sigmoid(x: np.ndarray) -> np.ndarray:
    """1 / (1 + exp(-x)), without overflow."""
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)  # type: ignore[no-any-return]


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + exp(x)), without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))  # type: ignore[no-any-return]


_ERFC_STEPS = "\n".join(f"    fit = fit * t + {coefficient};" for coefficient in _ERFC[1:])

# By name; a function comes after those that it calls.
GLSL = {
    "below": """\
vec4 below(vec4 x, float edge, vec4 then, vec4 otherwise) {
    return mix(otherwise, then, lessThan(x, vec4(edge)));
}""",
    "keep_nan": """\
vec4 keep_nan(vec4 x, vec4 y) {
    return mix(y, x, greaterThan(floatBitsToUint(x) & 0x7fffffffu, uvec4(0x7f800000u)));
}""",
    "at_least": """\
vec4 at_least(vec4 x, float low) { return keep_nan(x, max(x, low)); }""",
    "at_most": """\
vec4 at_most(vec4 x, float high) { return keep_nan(x, min(x, high)); }""",
    "clip": """\
vec4 clip(vec4 x, float low, float high) { return keep_nan(x, min(max(x, low), high)); }""",
    "larger": """\
vec4 larger(vec4 a, vec4 b) { return keep_nan(a, keep_nan(b, max(a, b))); }""",
    "smaller": """\
vec4 smaller(vec4 a, vec4 b) { return keep_nan(a, keep_nan(b, min(a, b))); }""",
    "nearest_half": """\
vec4 nearest_half(vec4 x) {
    uvec4 exponent = max(floatBitsToUint(x) & 0x7f800000u, 0x38800000u);
    vec4 spacing = uintBitsToFloat(exponent - 0x05000000u);
    return mix(roundEven(x / spacing) * spacing, x * 1e35, greaterThanEqual(abs(x), vec4(65520.0)));
}""",
    "exponential": """\
vec4 exponential(vec4 x) { return keep_nan(x, exp(max(x, -104.0))); }""",
    "logarithm": """\
vec4 logarithm(vec4 x) {
    vec4 y = mix(log(x), vec4(uintBitsToFloat(0xff800000u)), equal(x, vec4(0.0)));
    y = mix(y, x, greaterThan(x, vec4(3.4028234e38)));
    return below(x, 0.0, vec4(uintBitsToFloat(0x7fc00000u)), keep_nan(x, y));
}""",
    "expm1": """\
vec4 expm1(vec4 x) {
    vec4 series = x + x * x * (1.0 / 2.0 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0)));
    return below(abs(x), 0.1, series, exponential(x) - 1.0);
}""",
    "log1p": """\
vec4 log1p(vec4 x) {
    vec4 s = x / (2.0 + x), q = s * s;
    vec4 series = 2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (1.0 / 5.0 + q / 7.0)));
    return below(x, 0.4, series, log(1.0 + x));
}""",
    "sigmoid": """\
vec4 sigmoid(vec4 x) {
    vec4 small = exponential(-abs(x));
    return below(x, 0.0, small, vec4(1.0)) / (1.0 + small);
}""",
    "softplus": """\
vec4 softplus(vec4 x) { return at_least(x, 0.0) + log1p(exponential(-abs(x))); }""",
    "safe_tanh": """\
vec4 safe_tanh(vec4 x) {
    vec4 e = expm1(-2.0 * abs(x)), y = -e / (2.0 + e);
    return below(x, 0.0, -y, y);
}""",
    "erfc": f"""\
vec4 erfc(vec4 x) {{
    vec4 t = 1.0 / (1.0 + 0.5 * abs(x)), fit = vec4({_ERFC[0]});
{_ERFC_STEPS}
    vec4 tail = t * exponential(fit - x * x);
    return below(x, 0.0, 2.0 - tail, tail);
}}""",
}
