"""A convolution's weights as a table of *steps*, in the order in which a fragment uses them.

Each slice group of the output has its own stretch of the table: one step for its bias, then one
step for each chunk of taps and slice of input channels. A step holds a `vec4` of four filters for
each (tap, input lane, output slice). The table is a texture, or a series of uniform blocks.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyconv.core.layout import Grid, ceil_div
from pyconv.kernels.access import declare_grid
from pyconv.kernels.shader import Shader, plus

UNIFORM_ALIGNMENT = 256  # bytes; the most that a device may ask between uniform blocks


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

    def index(self, tap: int, lane: int, slice_: int) -> int:
        """A texel's place in its step."""
        return (tap * self.lanes + lane) * self.slices + slice_

    def pack(self, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """The table, as `(groups, steps, run * 4)`."""
        filters, chunks = 4 * self.slices, ceil_div(self.shape[-1], self.taps)
        weight = weight.reshape(*self.shape[:2], -1, self.shape[-1])
        rows = weight.shape[2]
        padded = (self.groups * filters, self.inputs * self.lanes, rows, chunks * self.taps)
        weight = pad_axes(weight, padded).reshape(
            self.groups, filters, self.inputs, self.lanes, rows * chunks, self.taps
        )
        table = np.empty((self.groups, self.steps, self.run * 4), np.float32)
        table[:, 0] = 0
        table[:, 0, :filters] = pad_axes(bias, padded[:1]).reshape(-1, filters)
        steps = table[:, 1:].reshape(self.groups, -1, self.inputs, self.taps, self.lanes, filters)
        for filter_ in range(filters):  # numpy copies fastest with a long innermost axis
            steps[..., filter_] = weight[:, filter_].transpose(0, 3, 1, 4, 2)
        return table


class UniformBlocks(NamedTuple):
    """A table cut into blocks of `groups` slice groups; each block is one draw."""

    groups: int
    steps: int  # in a block, as the shader declares it
    stride: int  # bytes between blocks
    count: int

    @property
    def bytes(self) -> int:
        return self.stride * self.count

    def pack(self, table: np.ndarray) -> np.ndarray:
        """The uniform buffer's contents."""
        blocks = pad_axes(table, (self.count * self.groups, *table.shape[1:]))
        return pad_axes(blocks.reshape(self.count, -1), (self.count, self.stride // 4))


def make_blocks(order: WeightOrder, groups: int) -> UniformBlocks:
    """Cut a table into blocks of `groups` slice groups."""
    steps = groups * order.steps
    stride = ceil_div(steps * order.run * 16, UNIFORM_ALIGNMENT) * UNIFORM_ALIGNMENT
    return UniformBlocks(groups, steps, stride, ceil_div(order.groups, groups))


class Weights:
    """A shader's access to its table."""

    def __init__(self, shader: Shader, order: WeightOrder, home: Grid | UniformBlocks) -> None:
        self.order = order
        self.uniform = isinstance(home, UniformBlocks)
        group = "at.group"
        if isinstance(home, UniformBlocks):
            shader.define(f"""\
struct Step {{ vec4 texels[{order.run}]; }};
layout(std140) uniform Weights {{ Step steps[{home.steps}]; }};""")
            if home.count > 1:
                group = f"at.group % {home.groups}"
            if home.groups == 1:
                group = "0"
        else:
            declare_grid(shader, "weights", home)
        self.start = f"int first_step = {group} * {shader.size('group_steps', order.steps)};"

    def seek(self, name: str, step: str) -> str:
        """Point the variable `name` at a step of this slice group."""
        if self.uniform:
            return f"int {name} = first_step + {step};"
        return f"ivec3 {name} = weights_place(first_step + {step});"

    def seek_chunk(self, chunk: str, slice_: str, inputs: str) -> str:
        """Point `here` at the step for a chunk and one of its `inputs` slices."""
        return self.seek("here", f"{plus(f'{chunk} * {inputs}', 1)} + {slice_}")

    def texel(self, name: str, index: int) -> str:
        """One `vec4` of the step that `name` points at."""
        if self.uniform:
            return f"steps[{name}].texels[{index}]"
        return f"texelFetch(weights_texture, {name} + ivec3({index}, 0, 0), 0)"

    def open(self) -> str:
        """The statements that find this slice group's stretch, and point `bias` at its start."""
        return f"{self.start}\n{self.seek('bias', '0')}"

    def bias(self, slice_: int) -> str:
        """The bias of one output slice."""
        return self.texel("bias", slice_)
