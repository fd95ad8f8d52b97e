"""One pass of a reduction. Several short passes keep draws parallel and sums accurate."""

from __future__ import annotations

from pyconv.core.layout import frame_of
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader, reads_whole_texels
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, lines

FETCHES_AT_ONCE = 4  # a pass has few cells, so it waits for them; on an H200, 8 gained no more
_STEPS = {
    "sum": "value + {}",
    "mean": "value + {}",
    "max": "larger(value, {})",
    "min": "smaller(value, {})",
}


def reduce(shader: Shader, kind: str, x: View, divisor: int) -> Kernel:
    """Reduce the last axis of `(N, C, length)` to the target's width. A mean takes `divisor`."""
    frame, length, parts = frame_of(x.shape), x.shape[2], shader.target.frame[4]
    declare_reader(shader, "x", x, frame)
    step = shader.size("parts", parts)
    scale = f" / float({shader.size('divisor', divisor)})" if kind == "mean" else ""
    count = shader.size("count", length)
    terms = FETCHES_AT_ONCE if reads_whole_texels(x, frame) else 1  # else a term is four fetches
    places = ["i", *(f"i + {term} * {step}" for term in range(1, terms))]
    reads = [f"vec4 next{term} = x_read(n, c, 0, 0, {i});" for term, i in enumerate(places)]
    joins = [
        f"value = {i} < {count} ? {_STEPS[kind].format(f'next{term}')} : value;"
        for term, i in enumerate(places)
    ]
    body = f"""\
vec4 value = x_read(n, c, 0, 0, x);
for (int i = x + {step}; i < {count}; i += {terms} * {step}) {{
    {lines([*reads, *joins], 1)}
}}
return value{scale};"""
    return finish_per_texel(shader, body, Epilogue(), 8 * (length // parts + 1))
