"""Forward convolution of any rank as im2col and a matrix product, one block at a time.

The groups have an axis of their own here: x is `(N, groups, channels, *spatial)`, the weight
`(groups, filters, channels, *kernel)` and the output `(N, groups, filters, *spatial)`. A block's
patch matrix has a row for each channel and tap, and a column for each item and output.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from pyconv.core.geometry import Axis, Shape, Window
from pyconv.reference.blocks import Extent, Piece, choose_block, cut, cut_axis
from pyconv.reference.primitives import HAS_BLAS, matrix_product

# With so few filters per group, as in a depthwise layer, the copy costs more than the product.
_FEW_FILTERS = 4
# Copying one element of a patch takes as long as about this many multiply-adds in BLAS.
_COPY_COST = 6


def correlate(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, window: Window, output: np.ndarray
) -> None:
    """Fill `output`, which may be a strided view, with the convolution plus the bias."""
    block = choose_block(weight.shape, len(x), window)
    x, output = np.moveaxis(x, 0, 2), np.moveaxis(output, 0, 2)  # items next to the outputs
    bias = bias[..., None]
    input_parts = list(
        itertools.product(*map(cut, x.shape, (block.groups, block.channels, block.items)))
    )
    filter_parts = cut(weight.shape[1], block.filters)
    scratch = _Scratch(output.dtype)
    stacked = _suits_stacking(block, window[0])
    for pieces in itertools.product(*map(cut_axis, window, block.outputs, block.taps)):
        tile = _Tile(pieces, scratch, block.filters <= _FEW_FILTERS, stacked)
        first_taps = not any(taps.start for taps in tile.taps)
        for groups, channels, items in input_parts:
            patches = tile.gather(x[groups, channels, items, *tile.inputs])
            for filters in filter_parts:
                target = output[groups, filters, items, *tile.outputs]
                product = tile.multiply(weight[groups, filters, channels, *tile.taps], patches)
                addend = bias[groups, filters] if first_taps and not channels.start else target
                np.add(product, addend, out=target)


def _suits_stacking(block: Extent, axis: Axis) -> bool:
    """Whether the first axis's taps cost less as more filters than as more rows of the patches."""
    taps, halo = block.taps[0], (block.taps[0] - 1) * axis.dilation
    smaller = _FEW_FILTERS < block.filters <= block.depth // taps // 2
    thin_halo = halo * max(block.filters, _COPY_COST) < _COPY_COST * block.outputs[0]
    return HAS_BLAS and axis.stride == 1 and taps > 1 and smaller and thin_halo


class _Scratch:
    """Named buffers that all blocks reuse: fresh ones would cost a page fault for every 4 KB."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._buffers: dict[str, np.ndarray] = {}

    def take(self, name: str, shape: Shape) -> np.ndarray:
        size = math.prod(shape)
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = np.empty(size, self._dtype)
        return self._buffers[name][:size].reshape(shape)


class _Tile:
    """Some outputs and taps along every spatial axis, and the columns that stand for them.

    Usually the columns are the outputs. Where the copy is the cost, they are one unbroken run over
    the padded input instead, which copies faster; the columns between the rows are then dropped.

    When `stacked`, the patches leave out the first axis's taps. Each of those multiplies all the
    input rows, as filters of its own, and the products are added with a shift.
    """

    def __init__(
        self, pieces: Sequence[Piece], scratch: _Scratch, few_filters: bool, stacked: bool
    ) -> None:
        fields = zip(*pieces, strict=True)
        self.outputs, self.taps, self.inputs, self._inside, self._padded, *counts = fields
        self._size, self._kernel, strides, dilations = counts
        self._scratch = scratch
        self._shifted = [slice(None)]
        if stacked:
            starts = (tap * dilations[0] for tap in range(self._kernel[0]))
            self._shifted = [slice(start, start + self._size[0]) for start in starts]
            self._size, self._kernel = (self._padded[0], *self._size[1:]), (1, *self._kernel[1:])
            strides = (1, *strides[1:])
        self._pointwise = self._padded == self._size and math.prod(self._kernel) == 1
        steps = _steps(self._padded)
        self._tap_steps = tuple(map(operator.mul, steps, dilations))
        self._columns, self._column_steps = self._size, tuple(map(operator.mul, steps, strides))
        self._result_steps = _steps(self._size)
        run = sum(map(operator.mul, self._size, self._column_steps)) - sum(self._column_steps) + 1
        if few_filters and run <= 2 * math.prod(self._size):
            self._result_steps = self._column_steps
            self._columns, self._column_steps = (run,), (1,)

    def gather(self, x: np.ndarray) -> np.ndarray:
        """The patch matrices `(groups, rows, columns)` of x, `(groups, channels, items, ...)`."""
        groups, channels, items = lead = x.shape[:3]
        if self._pointwise and x.shape[3:] == self._padded:
            return x.reshape(groups, channels, -1)
        padded = self._scratch.take("padded", (*lead, *self._padded))
        if x.shape != padded.shape:
            padded.fill(0)
        padded[..., *self._inside] = x
        group_step, channel_step, item_step = _steps(padded.shape)[:3]
        shape = (groups, channels, *self._kernel, items, *self._columns)
        steps = (group_step, channel_step, *self._tap_steps, item_step, *self._column_steps)
        patches = self._scratch.take("patches", shape)
        patches[...] = _view(padded, shape, steps)
        return patches.reshape(groups, -1, items * math.prod(self._columns))

    def multiply(self, weight: np.ndarray, patches: np.ndarray) -> np.ndarray:
        """The block's result, `(groups, filters, items, *outputs)`."""
        if len(self._shifted) > 1:
            weight = np.moveaxis(weight, 3, 1).reshape(len(weight), -1, patches.shape[1])
        groups, filters = weight.shape[:2]
        columns, per_item = patches.shape[2], math.prod(self._columns)
        product = self._scratch.take("product", (groups, filters, columns))
        matrix_product(weight.reshape(groups, filters, -1), patches, product)
        shape = (groups, filters, columns // per_item, *self._size)
        stack = _view(product, shape, (filters * columns, columns, per_item, *self._result_steps))
        each = filters // len(self._shifted)
        result = stack[:, :each, :, self._shifted[0]]
        for tap, rows in enumerate(self._shifted[1:], 1):
            result += stack[:, tap * each : (tap + 1) * each, :, rows]
        return result


def _steps(shape: Shape) -> Shape:
    """The strides of a contiguous array, in elements."""
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=1))[::-1]


def _view(array: np.ndarray, shape: Shape, steps: Shape) -> np.ndarray:
    """Like `as_strided`, but quicker, and checked against the bounds of the array."""
    return np.ndarray(shape, array.dtype, array, 0, [step * array.itemsize for step in steps])
