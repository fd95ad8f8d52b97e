"""Convolution of any rank as im2col and a matrix product, one block at a time.

Inside this file the groups have an axis of their own: x is `(N, groups, channels, *spatial)`, the
weight `(groups, filters, channels, *kernel)` and the output `(N, groups, filters, *spatial)`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pyconv.core.activations import LINEAR, Activation
from pyconv.core.geometry import Axis, Window, output_size
from pyconv.core.operations import Conv
from pyconv.reference.blocks import choose_block, cut

_EPILOGUE_CHUNK = 1 << 16


def convolve(
    operation: Conv,
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray | None = None,
) -> np.ndarray:
    """`activation(conv(x, weight) + bias + residual)`, forward or transposed."""
    window, groups = operation.window, operation.groups
    shape = (len(x), len(bias), *output_size(window))
    dtype = np.result_type(x, weight, bias)
    result = np.empty(shape, dtype)
    output, grouped_x = _split(result, 1, groups), _split(x, 1, groups)
    grouped_weight = _split(weight, 0, groups)
    grouped_bias = bias.reshape(groups, len(bias) // groups, *[1] * len(window))
    if x.size == 0 or weight.size == 0:
        output[...] = grouped_bias
    elif operation.transposed:
        output[...] = grouped_bias  # for the outputs that no tap lands on
        for phase in itertools.product(*map(_phases, window)):
            outputs, taps, forward = zip(*phase, strict=True)
            flipped = grouped_weight.swapaxes(1, 2)[..., *taps]
            _correlate(grouped_x, flipped, grouped_bias, forward, output[..., *outputs])
    else:
        _correlate(grouped_x, grouped_weight, grouped_bias, window, output)
    if residual is not None:
        result += residual
    activate_in_place(result, operation.activation)
    return result


def activate_in_place(result: np.ndarray, activation: Activation) -> None:
    """Apply an activation to a contiguous array, with temporaries that stay in the cache."""
    if activation == LINEAR:
        return
    flat = result.reshape(-1)
    for start in range(0, flat.size, _EPILOGUE_CHUNK):
        chunk = flat[start : start + _EPILOGUE_CHUNK]
        chunk[...] = activation(chunk)


def _split(array: np.ndarray, axis: int, groups: int) -> np.ndarray:
    """A view with one axis split into `(groups, rest)`."""
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _phases(axis: Axis) -> Iterator[tuple[slice, slice, Axis]]:
    """A transposed axis as forward ones: every stride-th output, its taps reversed, their window.

    No zeros are put between the inputs, so no work is spent on them.
    """
    common = math.gcd(axis.stride, axis.dilation)
    period, dilation = axis.stride // common, axis.dilation // common
    for first_tap in range(min(period, axis.kernel)):
        taps = range(first_tap, axis.kernel, period)
        shift, first_output = divmod(first_tap * axis.dilation - axis.before, axis.stride)
        count = len(range(first_output, axis.output, axis.stride))
        if count:
            before = shift + (len(taps) - 1) * dilation
            forward = Axis(axis.size, len(taps), 1, dilation, before)
            yield (
                slice(first_output, None, axis.stride),
                slice(taps[-1], None, -period),
                replace(forward, after=count - forward.output),
            )


def _correlate(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, window: Window, output: np.ndarray
) -> None:
    """Fill `output`, which may be a strided view, with a forward convolution plus the bias."""
    block = choose_block(weight.shape, len(x), window)
    sums = list(cut(weight.shape[2:], (block.channels, *block.taps)))
    for items, groups, filters, *outputs in cut(
        output.shape, (block.items, block.groups, block.filters, *block.outputs)
    ):
        target = output[items, groups, filters, *outputs]
        addend = bias[groups, filters]
        for channels, *taps in sums:
            patches = _patches(x[items, groups, channels], window, outputs, taps)
            matrix = weight[groups, filters, channels, *taps]
            product = matrix.reshape(*matrix.shape[:2], -1) @ patches
            addend = np.add(product.reshape(target.shape), addend, out=target)


def _patches(
    x: np.ndarray, window: Window, outputs: Sequence[slice], taps: Sequence[slice]
) -> np.ndarray:
    """The patch matrices `(N, groups, channels * taps, outputs)` of one block."""
    crops = [
        axis.crop(range(kept.start, kept.stop), range(used.start, used.stop))
        for axis, kept, used in zip(window, outputs, taps, strict=True)
    ]
    inputs, axes = zip(*crops, strict=True)
    padded = _pad(x[..., *inputs], axes)
    steps = list(zip(axes, padded.strides[3:], strict=True))
    view = as_strided(
        padded,
        (*x.shape[:3], *(axis.kernel for axis in axes), *output_size(axes)),
        (
            *padded.strides[:3],
            *(step * axis.dilation * (axis.kernel > 1) for axis, step in steps),
            *(step * axis.stride * (axis.output > 1) for axis, step in steps),
        ),
    )
    return view.reshape(*x.shape[:2], -1, math.prod(output_size(axes)))


def _pad(x: np.ndarray, window: Window) -> np.ndarray:
    """x with the window's padding, which may be negative, as zeros."""
    if all(axis.before == axis.after == 0 for axis in window):
        return x
    sizes = [axis.before + axis.size + axis.after for axis in window]
    padded = np.zeros((*x.shape[:3], *sizes), x.dtype)
    if all(-axis.size < min(axis.before, axis.after) for axis in window):
        inside = [slice(axis.before, axis.before + axis.size) for axis in window]
        padded[..., *inside] = x
    return padded
