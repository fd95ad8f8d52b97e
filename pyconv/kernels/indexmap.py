"""Convolution through a table that gives the input offset of each output position and tap."""

from __future__ import annotations

import math

import numpy as np

from pyconv.core.geometry import Window, output_size
from pyconv.core.layout import Grid, Layout
from pyconv.kernels.access import OUTSIDE, declare_cells, declare_grid
from pyconv.kernels.channels import channel_cost, sum_channels
from pyconv.kernels.epilogue import Epilogue, start_sums, store
from pyconv.kernels.shader import Kernel, Shader, divide, lines, plus
from pyconv.kernels.weights import Weights
from pyconv.kernels.window import three_axes


def index_count(window: Window) -> int:
    """The number of entries in a window's table."""
    return math.prod(output_size(window)) * math.prod(axis.kernel for axis in window)


def index_table(window: Window, pitch: int) -> np.ndarray:
    """Each (tap, position)'s offset in one channel of one image, or -1 in the padding.

    Rows of the input lie `pitch` pixels apart.
    """
    axes = three_axes(window)
    z, y, x = (axis.sources().T.astype(np.int32) for axis in axes)
    z, y, x = z[:, None, None, :, None, None], y[:, None, None, :, None], x[:, None, None, :]
    table: np.ndarray = (z * axes[1].size + y) * pitch + x
    table[(z < 0) | (y < 0) | (x < 0)] = -1
    return table


def indexmap(
    shader: Shader, groups: int, x: Layout, weights: Weights, table: Grid, epilogue: Epilogue
) -> Kernel:
    """Convolve `x` by walking the table, which holds four entries to a texel."""
    _, _, depth, height, width = shader.target.frame
    declare_cells(shader, "x", x, padded=True)
    declare_grid(shader, "table", table)
    first_channel, channels = sum_channels(shader, groups, weights)
    taps = shader.size("taps", math.prod(weights.order.shape[2:]))
    column, pixel = divide("offset", x.pixels)
    shader.define(OUTSIDE)
    shader.define(f"""\
ivec2 look_up(int image, int position, int tap) {{
    int entry = tap * {shader.size("positions", depth * height * width)} + position;
    int offset = table_load(table_place(entry >> 2))[entry & 3];
    return offset < 0 ? ivec2(OUTSIDE, 0) : ivec2(image + {column}, {pixel});
}}""")
    sources = [
        f"ivec2 source{pixel} = look_up(image, {plus('position', pixel)}, tap);"
        for pixel in range(shader.target.pixels)
    ]

    main = f"""\
void main() {{
    Cell at = locate();
    {lines([first_channel, weights.open(), start_sums(shader, weights.bias)], 1)}

    int image = x_row(at.n, 0, 0);
    int position = (at.z * {shader.size("out_height", height)} + at.y) \
* {shader.size("out_width", width)} + at.x;
    for (int tap = 0; tap < {taps}; tap++) {{
        {lines([*sources, channels], 2)}
    }}

    {lines(store(shader, epilogue), 1)}
}}"""
    return shader.finish(main, channel_cost(shader, weights.order))
