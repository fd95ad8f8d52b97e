"""The tuned depthwise convolution: four channels at a time, each with its own filter."""

from __future__ import annotations

from pyconv.core.geometry import Window
from pyconv.core.layout import Layout
from pyconv.kernels.epilogue import Epilogue, start_sums, store, sum_name
from pyconv.kernels.shader import FETCH_COST, Kernel, Shader, lines
from pyconv.kernels.weights import Weights
from pyconv.kernels.window import Walk


def depthwise(
    shader: Shader, window: Window, x: Layout, weights: Weights, epilogue: Epilogue
) -> Kernel:
    """Convolve each channel of `x` with one filter. Cells are one slice deep."""
    walk = Walk(shader, window, x)

    def use(tap: int, pairs: list[tuple[int, str]]) -> list[str]:
        products = [f"{sum_name(pixel)} += w{tap} * {texel};" for pixel, texel in pairs]
        return [f"vec4 w{tap} = {weights.texel('here', tap)};", *products]

    main = f"""\
void main() {{
    Cell at = locate();
    {lines([weights.open(), start_sums(shader, weights.bias)], 1)}

    {lines([walk.loops(weights.seek("here", "chunk + 1"), walk.taps("at.group", use))], 1)}

    {lines(store(shader, epilogue), 1)}
}}"""
    fetches = walk.chunks * (len(walk.chunk.inputs) + weights.order.run)
    return shader.finish(main, 2 * fetches * FETCH_COST)
