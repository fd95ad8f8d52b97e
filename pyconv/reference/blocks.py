"""Cuts a convolution into blocks, so that its scratch memory is small whatever the input.

A block is a part of the work along every dimension: items of the batch, groups, filters and input
channels within a group, outputs and taps.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pyconv.core.geometry import Shape, Window, output_size

# In elements. A patch matrix of the first size stays in the processor's cache between the copy
# that fills it and the product that reads it. No scratch array passes the second.
CACHED = 1 << 18
LARGEST = 1 << 22
# A product with fewer columns than this spends its time on reading the weights.
FEWEST_COLUMNS = 512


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
        return math.prod(self.outputs)

    @property
    def depth(self) -> int:
        """The number of products summed into one output."""
        return self.channels * math.prod(self.taps)

    def scratch(self, window: Window) -> int:
        """The size of the largest among the padded input, the patch matrix and the result."""
        padded = math.prod(
            (outputs - 1) * axis.stride + (taps - 1) * axis.dilation + 1
            for axis, outputs, taps in zip(window, self.outputs, self.taps, strict=True)
        )
        per_group = max(self.channels * padded, max(self.depth, self.filters) * self.columns)
        return self.items * self.groups * per_group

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
    for dimension in ("items", "groups"):
        while block.scratch(window) > CACHED and getattr(block, dimension) > 1:
            block = block.halve(dimension)
    while block.scratch(window) > CACHED and block.columns >= 2 * FEWEST_COLUMNS:
        block = block.halve("outputs")
    while block.scratch(window) > LARGEST:
        choices = [block.halve(name) for name in ("channels", "taps", "outputs", "filters")]
        smaller = [choice for choice in choices if choice != block]
        block = min(smaller, key=lambda choice: choice.scratch(window))
    for dimension in ("groups", "filters"):  # a strided weight is copied, block by block
        while (
            block.groups * block.filters * block.depth > LARGEST and getattr(block, dimension) > 1
        ):
            block = block.halve(dimension)
    return block


def cut(whole: Shape, block: Shape) -> Iterator[tuple[slice, ...]]:
    """The slices that cover an array of shape `whole` in pieces no larger than `block`."""
    pieces = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(whole, block, strict=True)
    ]
    return itertools.product(*pieces)
