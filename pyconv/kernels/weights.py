"""A convolution's weights as a table of *steps*, in the order in which a fragment uses them.

Each slice group of the output has its own stretch of the table: one step for its bias, then one
step for each chunk of taps and slice of input channels. A step holds a `vec4` of four filters for
each (input lane, tap, output slice). The table is a texture, or a uniform block per group.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyconv.core.layout import Grid, ceil_div
from pyconv.kernels.access import declare_grid
from pyconv.kernels.shader import Shader, plus

PAIRED = "int32"  # the format of a table with two float16 vectors to a texel, for half the fetches
UNIFORM_ALIGNMENT = 256  # bytes; the most that a device may ask between uniform blocks
PACKED_AT_ONCE = 1 << 17  # elements; the strided copies that fill them then hit the cache


def filters_first(weight: np.ndarray, groups: int, transposed: bool) -> np.ndarray:
    """A weight of either direction as `(M, C / groups, *kernel)`."""
    if not transposed:
        return weight
    grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    return grouped.reshape(-1, *grouped.shape[2:])


def pad_axes(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The array grown to `shape` with zeros."""
    if array.shape == shape:
        return array
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


class WeightOrder(NamedTuple):
    """The arrangement of one table."""

    shape: tuple[int, ...]  # (M, C / groups, *kernel)
    taps: int  # in a chunk
    slices: int  # of the output, in a cell
    lanes: int  # input channels in a step

    @property
    def run(self) -> int:
        """Texels in a step."""
        return self.taps * self.lanes * self.slices

    @property
    def inputs(self) -> int:
        """Steps for one chunk."""
        return ceil_div(self.shape[1], self.lanes)

    @property
    def steps(self) -> int:
        """Steps for one slice group."""
        return 1 + math.prod(self.shape[2:-1]) * ceil_div(self.shape[-1], self.taps) * self.inputs

    @property
    def groups(self) -> int:
        return ceil_div(self.shape[0], 4 * self.slices)

    @property
    def block_bytes(self) -> int:
        """The distance between two slice groups in a uniform buffer."""
        return ceil_div(self.steps * self.run * 16, UNIFORM_ALIGNMENT) * UNIFORM_ALIGNMENT

    def place(self, tap: int, lane: int, slice_: int) -> int:
        """A texel's place in its step."""
        return (lane * self.taps + tap) * self.slices + slice_

    def pack(self, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """The table, as `(groups, steps, run * 4)`."""
        filters, chunks = 4 * self.slices, ceil_div(self.shape[-1], self.taps)
        weight = weight.reshape(*self.shape[:2], -1, self.shape[-1])
        rows = weight.shape[2]
        padded = (self.groups * filters, self.inputs * self.lanes, rows, chunks * self.taps)
        weight = pad_axes(weight, padded).reshape(self.groups, filters, padded[1], -1, self.taps)
        table = np.empty((self.groups, self.steps, self.run * 4), np.float32)
        table[:, 0] = 0
        table[:, 0, :filters] = pad_axes(bias, padded[:1]).reshape(-1, filters)
        steps = table[:, 1:].reshape(self.groups, -1, padded[1], self.taps, filters)
        weight, some = weight.transpose(0, 3, 2, 4, 1), ceil_div(PACKED_AT_ONCE, steps[0].size)
        for first in range(0, self.groups, some):
            source, target = weight[first : first + some], steps[first : first + some]
            for place in np.ndindex(self.taps, filters):  # numpy needs a long innermost axis
                target[..., *place] = source[..., *place]
        return table


class Weights:
    """A shader's access to its table: a texture's `grid`, or else one uniform block."""

    def __init__(self, shader: Shader, order: WeightOrder, grid: Grid | None) -> None:
        self.order = order
        self.uniform = grid is None
        self.paired = grid is not None and grid.format == PAIRED
        if grid is None:
            shader.define(f"""\
struct Step {{ vec4 texels[{order.run}]; }};
layout(std140) uniform Weights {{ Step steps[{order.steps}]; }};""")
            self._start = ""
        else:
            declare_grid(shader, "weights", grid)
            if self.paired:
                shader.define("""\
vec4 unpack_halves(ivec2 bits) {
    return vec4(unpackHalf2x16(uint(bits.x)), unpackHalf2x16(uint(bits.y)));
}""")
            self._start = f"int first_step = at.group * {shader.size('group_steps', order.steps)};"

    def seek(self, name: str, step: str) -> str:
        """Point the variable `name` at a step of this slice group."""
        if self.uniform:
            return f"int {name} = {step};"
        return f"ivec3 {name} = weights_place(first_step + {step});"

    def seek_chunk(self, chunk: str, slice_: str, inputs: str) -> str:
        """Point `here` at the step for a chunk and one of its `inputs` slices."""
        return self.seek("here", f"{plus(f'{chunk} * {inputs}', 1)} + {slice_}")

    def texel(self, name: str, index: int) -> str:
        """One `vec4` of the step that `name` points at."""
        if self.uniform:
            return f"steps[{name}].texels[{index}]"
        if self.paired:
            pair = f"weights_load({name} + ivec3({index // 2}, 0, 0))"
            return f"unpack_halves({pair}.{'zw' if index % 2 else 'xy'})"
        return f"weights_load({name} + ivec3({index}, 0, 0))"

    def open(self) -> str:
        """The statements that find this slice group's stretch, and point `bias` at its start."""
        return f"{self._start}\n{self.seek('bias', '0')}".lstrip()

    def bias(self, slice_: int) -> str:
        """The bias of one output slice."""
        return self.texel("bias", slice_)
