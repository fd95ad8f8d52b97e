"""The maximum or the sum over a sliding window."""

from __future__ import annotations

import math

from pyconv.core.layout import Layout
from pyconv.core.operations import Pool
from pyconv.kernels.epilogue import Epilogue, start_sums, store, sum_name
from pyconv.kernels.shader import FETCH_COST, Kernel, Shader, lines, literal
from pyconv.kernels.window import Walk


def pool(shader: Shader, operation: Pool, x: Layout, epilogue: Epilogue) -> Kernel:
    """Pool `x`. Cells are one slice deep."""
    walk = Walk(shader, operation.window, x)
    empty = f"vec4({literal(-math.inf if operation.kind == 'max' else 0)})"

    def use(tap: int, pairs: list[tuple[int, str]]) -> list[str]:
        if operation.kind == "sum":
            return [f"{sum_name(pixel)} += {texel};" for pixel, texel in pairs]
        return [
            f"if ({walk.present(texel)}) {sum_name(pixel)} = larger({sum_name(pixel)}, {texel});"
            for pixel, texel in pairs
        ]

    main = f"""\
void main() {{
    Cell at = locate();
    {lines([start_sums(shader, lambda _: empty)], 1)}

    {lines([walk.loops(walk.taps("at.group", use))], 1)}

    {lines(store(shader, epilogue), 1)}
}}"""
    return shader.finish(main, 2 * walk.chunks * len(walk.chunk.inputs) * FETCH_COST)
