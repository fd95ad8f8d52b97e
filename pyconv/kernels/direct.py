"""The plain grouped convolution: loops and bounds checks for each output, and no scratch."""

from __future__ import annotations

from pyconv.core.geometry import Window
from pyconv.core.layout import Layout
from pyconv.kernels.access import OUTSIDE, declare_cells
from pyconv.kernels.channels import channel_cost, sum_channels
from pyconv.kernels.epilogue import Epilogue, start_sums, store
from pyconv.kernels.shader import Kernel, Shader, block, divide, lines, plus
from pyconv.kernels.weights import Weights
from pyconv.kernels.window import input_of, inside, tap_loop, three_axes


def direct(
    shader: Shader, window: Window, groups: int, x: Layout, weights: Weights, epilogue: Epilogue
) -> Kernel:
    """Convolve `x`, visiting each tap and each input channel of the filter's group."""
    depth, height, width = three_axes(window)
    shader.define(OUTSIDE)
    declare_cells(shader, "x", x, padded=True)
    first_channel, channels = sum_channels(shader, groups, weights)
    column, pixel = divide("ix", x.pixels)
    shader.define(f"""\
ivec2 find_input(int row, int x, int kx) {{
    {lines([input_of(shader, "x", width, "x", "kx")], 1)}
    return {inside(shader, "x", width)} ? ivec2(row + {column}, {pixel}) : ivec2(OUTSIDE, 0);
}}""")
    taps = shader.size("taps_x", width.kernel)
    along_x = block(
        f"for (int kx = 0; kx < {taps}; kx++)",
        f"int tap = (kz * {shader.size('taps_y', height.kernel)} + ky) * {taps} + kx;",
        *(
            f"ivec2 source{pixel} = find_input(x_row(at.n, iz, iy), {plus('at.x', pixel)}, kx);"
            for pixel in range(shader.target.pixels)
        ),
        channels,
    )
    row = block(f"if ({inside(shader, 'z', depth)} && {inside(shader, 'y', height)})", along_x)
    loops = tap_loop(shader, "z", depth, tap_loop(shader, "y", height, row))

    main = f"""\
void main() {{
    Cell at = locate();
    {lines([first_channel, weights.open(), start_sums(shader, weights.bias)], 1)}

    {lines([loops], 1)}

    {lines(store(shader, epilogue), 1)}
}}"""
    return shader.finish(main, channel_cost(shader, weights.order))
