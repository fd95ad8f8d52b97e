"""The second pass of a convolution or a matrix product that is summed in parts."""

from __future__ import annotations

from pyconv.core.layout import Layout
from pyconv.kernels.access import declare_cells
from pyconv.kernels.epilogue import Epilogue, start_sums, store, sum_name
from pyconv.kernels.shader import FETCH_COST, Kernel, Shader, lines


def add_parts(shader: Shader, x: Layout, epilogue: Epilogue) -> Kernel:
    """Add up `x`, which has the target's cells and holds its slices once for each part."""
    target = shader.target
    declare_cells(shader, "x", x)
    step, end = shader.size("part_slices", target.groups), shader.size("all_slices", x.groups)
    sums = [f"{sum_name(pixel)} += x_fetch(cell, {pixel}, slice);" for pixel in range(x.pixels)]
    main = f"""\
void main() {{
    Cell at = locate();
    {lines([start_sums(shader, lambda _: "vec4(0.0)")], 1)}

    int cell = x_row(at.n, at.z, at.y) + at.column;
    for (int slice = at.group; slice < {end}; slice += {step}) {{
        {lines(sums, 2)}
    }}

    {lines(store(shader, epilogue), 1)}
}}"""
    return shader.finish(main, x.groups // target.groups * x.pixels * FETCH_COST)
