"""Cuts a convolution into blocks, so that its scratch memory is small whatever the input.

A block is a part of the work along every dimension: items of the batch, groups, filters and input
channels within a group, outputs and taps.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from pyconv.core.geometry import Axis, Shape, Window, output_size

# In elements. A patch matrix of the first size stays in the processor's cache between the copy
# that fills it and the product that reads it; in benchmarks/desktop.py smaller ones lost more to
# Python's time per block than they gained. No scratch array passes twice the second.
CACHED = 1 << 21
LARGEST = 1 << 22
# A product with fewer columns than this spends its time on reading the weights.
FEWEST_COLUMNS = 1024


@dataclass(frozen=True)
class Extent:
    """The size of a convolution, or of one block of it, along each dimension."""

    items: int
    groups: int
    filters: int
    channels: int
    outputs: Shape
    taps: Shape

    @property
    def columns(self) -> int:
        return self.items * math.prod(self.outputs)

    @property
    def depth(self) -> int:
        """The number of products summed into one output."""
        return self.channels * math.prod(self.taps)

    def scratch(self, window: Window) -> int:
        """The size of the largest among the padded input, the patch matrix and the result."""
        padded = self.items * math.prod(
            (outputs - 1) * axis.stride + (taps - 1) * axis.dilation + 1
            for axis, outputs, taps in zip(window, self.outputs, self.taps, strict=True)
        )
        per_group = max(self.channels * padded, max(self.depth, self.filters) * self.columns)
        return self.groups * per_group

    def halve(self, dimension: str) -> Extent:
        """Half as much of one dimension; of outputs or taps, the outermost axis longer than 1."""
        size = getattr(self, dimension)
        if isinstance(size, int):
            half: int | Shape = (size + 1) // 2
        else:
            axis = next((axis for axis, length in enumerate(size) if length > 1), 0)
            half = (*size[:axis], (size[axis] + 1) // 2, *size[axis + 1 :])
        return replace(self, **{dimension: half})  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def choose_block(weight: Shape, items: int, window: Window) -> Extent:
    """The block for a weight of shape `(groups, filters, channels, *kernel)`."""
    groups, filters, channels, *kernel = weight
    block = Extent(items, groups, filters, channels, output_size(window), tuple(kernel))
    while block.scratch(window) > CACHED and block.groups > 1:
        block = block.halve("groups")
    while block.scratch(window) > CACHED and block.columns >= 2 * FEWEST_COLUMNS:
        block = block.halve("items" if block.items > 1 else "outputs")
    while block.scratch(window) > LARGEST:
        choices = map(block.halve, ("channels", "taps", "items", "outputs", "filters"))
        smaller = [choice for choice in choices if choice != block]
        block = min(smaller, key=lambda choice: choice.scratch(window))
    for dimension in ("groups", "filters"):  # a strided weight is copied, block by block
        while (
            block.groups * block.filters * block.depth > LARGEST and getattr(block, dimension) > 1
        ):
            block = block.halve(dimension)
    return block


def cut(size: int, step: int) -> list[slice]:
    """The slices that cover `size` in pieces no longer than `step`."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


class Piece(NamedTuple):
    """A block along one spatial axis."""

    outputs: slice
    taps: slice
    inputs: slice  # those that it reads
    inside: slice  # where they lie in the padded input
    padded: int  # the length of the padded input
    output_count: int
    tap_count: int
    stride: int  # 0 with one output, so that an enormous one cannot overflow a numpy stride
    dilation: int  # likewise, 0 with one tap


def cut_axis(axis: Axis, outputs: int, taps: int) -> list[Piece]:
    """An axis in pieces of at most so many outputs and taps."""
    pieces = []
    for kept, used in itertools.product(cut(axis.output, outputs), cut(axis.kernel, taps)):
        output_count, tap_count = kept.stop - kept.start, used.stop - used.start
        stride, dilation = axis.stride * (output_count > 1), axis.dilation * (tap_count > 1)
        padded = (output_count - 1) * stride + (tap_count - 1) * dilation + 1
        first = kept.start * axis.stride + used.start * axis.dilation - axis.before
        start, stop = max(first, 0), min(first + padded, axis.size)
        if start < stop:
            inputs, inside = slice(start, stop), slice(start - first, stop - first)
        else:
            inputs = inside = slice(0, 0)
        pieces.append(
            Piece(kept, used, inputs, inside, padded, output_count, tap_count, stride, dilation)
        )
    return pieces
