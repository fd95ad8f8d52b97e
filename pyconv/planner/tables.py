"""A convolution's weights and biases as a parameter: where the table lives, and its packing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.graph import Value
from pyconv.core.layout import ceil_div, make_grid
from pyconv.kernels.shader import Shader
from pyconv.kernels.weights import PAIRED, WeightOrder, Weights, filters_first, pad_axes
from pyconv.planner.blocking import Block
from pyconv.planner.builder import Builder
from pyconv.planner.plan import Parameter, UniformSpec


class _Recipe(NamedTuple):
    groups: int
    transposed: bool
    parts: int  # each becomes a group, and the first takes the bias
    order: WeightOrder
    format: str | None  # of the texture; None for uniform blocks

    def pack(self, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        order, weight = self.order, filters_first(weight, self.groups, self.transposed)
        if self.parts > 1:
            weight = weight.reshape(len(weight), self.parts, *order.shape[1:]).swapaxes(0, 1)
        else:
            weight = weight.reshape(self.groups, -1, *order.shape[1:])
        padded = len(weight), order.shape[0] // len(weight)
        table = order.pack(
            pad_axes(weight, (*padded, *order.shape[1:])).reshape(order.shape),
            pad_axes(bias.reshape(self.groups, -1), padded).ravel(),
        )
        if self.format is None:
            return pad_axes(table.reshape(order.groups, -1), (order.groups, order.block_bytes // 4))
        if self.format == PAIRED:
            with np.errstate(over="ignore"):
                halves = table.astype(np.float16)
            return pad_axes(halves, (*table.shape[:2], 8 * ceil_div(order.run, 2))).view(np.int32)
        return table


def weight_table(
    builder: Builder, shader: Shader, value: Value, conv: ops.Conv, order: WeightOrder, block: Block
) -> tuple[Weights, Parameter]:
    """The shader's access to the table, and the table."""
    grid = None
    if not block.uniform:
        format, run = builder.precision, order.run
        if format == "float16" and not builder.limits.software:
            format, run = PAIRED, ceil_div(run, 2)
        grid = make_grid(order.groups * order.steps, builder.limits, format, run=run)
    spec = grid.texture if grid else UniformSpec(order.groups, order.block_bytes)
    recipe = _Recipe(conv.groups, conv.transposed, block.parts, order, grid and grid.format)
    table = builder.parameter(value.operands[1:3], recipe, recipe.pack, spec)
    return Weights(shader, order, grid), table
