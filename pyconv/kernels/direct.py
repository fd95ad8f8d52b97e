"""The plain grouped convolution: one texel per fragment, loops and bounds checks, no scratch."""

from __future__ import annotations

from pyconv.core.geometry import Window
from pyconv.core.layout import Layout
from pyconv.kernels.access import declare_cells
from pyconv.kernels.channels import channel_cost, sum_channels
from pyconv.kernels.epilogue import Epilogue, start_sums, store
from pyconv.kernels.shader import Kernel, Shader, block, divide, lines
from pyconv.kernels.weights import Weights
from pyconv.kernels.window import inside, tap_loop, three_axes


def direct(
    shader: Shader, window: Window, groups: int, x: Layout, weights: Weights, epilogue: Epilogue
) -> Kernel:
    """Convolve `x`, visiting each tap and each input channel of the filter's group."""
    axes = dict(zip("zyx", three_axes(window), strict=True))
    declare_cells(shader, "x", x, padded=True)
    first_channel, channels = sum_channels(shader, groups, weights)
    column, pixel = divide("ix", x.pixels)
    rows, columns = (shader.size(f"taps_{name}", axes[name].kernel) for name in "yx")
    loops = block(
        f"if ({' && '.join(inside(shader, name, axis) for name, axis in axes.items())})",
        f"int tap = (kz * {rows} + ky) * {columns} + kx;",
        f"int cell = x_row(at.n, iz, iy) + {column}, pixel = {pixel};",
        channels,
    )
    for name in "xyz":
        loops = tap_loop(shader, name, axes[name], loops)

    main = f"""\
void main() {{
    Cell at = locate();
    {lines([first_channel, weights.open(), start_sums(shader, weights.bias)], 1)}

    {lines([loops], 1)}

    {lines(store(shader, epilogue), 1)}
}}"""
    return shader.finish(main, channel_cost(weights.order))
