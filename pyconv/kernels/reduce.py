"""One pass of a reduction. Several short passes keep draws parallel and sums accurate."""

from __future__ import annotations

from pyconv.core.layout import frame_of
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, lines

TERMS_AT_ONCE = 4  # a pass has few cells, so it is bound by its waits for fetches
_STEPS = {
    "sum": "value + {}",
    "mean": "value + {}",
    "max": "larger(value, {})",
    "min": "smaller(value, {})",
}


def reduce(shader: Shader, kind: str, x: View, divisor: int) -> Kernel:
    """Reduce the last axis of `(N, C, length)` to the target's width. A mean takes `divisor`."""
    length, parts = x.shape[2], shader.target.frame[4]
    declare_reader(shader, "x", x, frame_of(x.shape))
    step = shader.size("parts", parts)
    scale = f" / float({shader.size('divisor', divisor)})" if kind == "mean" else ""
    count = shader.size("count", length)
    places = ["i", *(f"i + {term} * {step}" for term in range(1, TERMS_AT_ONCE))]
    reads = [f"vec4 next{term} = x_read(n, c, 0, 0, {i});" for term, i in enumerate(places)]
    joins = [
        f"value = {i} < {count} ? {_STEPS[kind].format(f'next{term}')} : value;"
        for term, i in enumerate(places)
    ]
    body = f"""\
vec4 value = x_read(n, c, 0, 0, x);
for (int i = x + {step}; i < {count}; i += {TERMS_AT_ONCE} * {step}) {{
    {lines([*reads, *joins], 1)}
}}
return value{scale};"""
    return finish_per_texel(shader, body, Epilogue(), 8 * (length // parts + 1))
