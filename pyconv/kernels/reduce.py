"""One pass of a reduction. Several short passes keep draws parallel and sums accurate."""

from __future__ import annotations

from pyconv.core.layout import frame_of
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader

_STEPS = {
    "sum": "value + next",
    "mean": "value + next",
    "max": "larger(value, next)",
    "min": "smaller(value, next)",
}


def reduce(shader: Shader, kind: str, x: View, divisor: int) -> Kernel:
    """Reduce the last axis of `(N, C, length)` to the target's width. A mean takes `divisor`."""
    length, parts = x.shape[2], shader.target.frame[4]
    declare_reader(shader, "x", x, frame_of(x.shape))
    step = shader.size("parts", parts)
    scale = f" / float({shader.size('divisor', divisor)})" if kind == "mean" else ""
    body = f"""\
vec4 value = x_read(n, c, 0, 0, x);
for (int i = x + {step}; i < {shader.size("count", length)}; i += {step}) {{
    vec4 next = x_read(n, c, 0, 0, i);
    value = {_STEPS[kind]};
}}
return value{scale};"""
    return finish_per_texel(shader, body, Epilogue(), 8 * (length // parts + 1))
