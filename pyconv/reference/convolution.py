"""The Conv operation, forward or transposed, in terms of plain forward convolutions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pyconv.core.geometry import Axis, output_size
from pyconv.core.operations import Conv
from pyconv.reference.im2col import correlate
from pyconv.reference.primitives import activate_in_place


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
            correlate(grouped_x, flipped, grouped_bias, forward, output[..., *outputs])
    else:
        correlate(grouped_x, grouped_weight, grouped_bias, window, output)
    if residual is not None:
        result += residual
    activate_in_place(result, operation.activation)
    return result


def _split(array: np.ndarray, axis: int, groups: int) -> np.ndarray:
    """A view with one axis split into `(groups, rest)`."""
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _phases(axis: Axis) -> Iterator[tuple[slice, slice, Axis]]:
    """A transposed axis as forward ones: every stride-th output, its taps reversed, their window.

    No zeros are put between the inputs, so no work is spent on them.
    """
    period, dilation = axis.period, axis.dilation // math.gcd(axis.stride, axis.dilation)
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
