"""A transposed convolution as a forward one, with filters for each *phase* of its stride.

Outputs that are a stride apart take the same taps, and they make up a phase. A cell of the
transposed kernel spans all the phases along x, so at a long stride few of its pixels share a
weight, and in a window too long to unroll none do. In the forward form they all do, and a view
interleaves the phases afterwards.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.activations import LINEAR
from pyconv.core.compose import expand, narrow, reshape, transpose
from pyconv.core.geometry import Axis, Window
from pyconv.core.graph import Value, apply
from pyconv.kernels.window import unrolls

# On an H200 the two forms are level at stride 2, and at stride 8 the forward one is up to 10x as
# fast. With 32 terms to an output, the copy that interleaves costs more than the form saves.
SHORTEST_STRIDE = 3
FEWEST_TERMS = 64


def by_phases(value: Value) -> Value | None:
    """The forward form of a transposed convolution, if it has one and that is quicker."""
    conv = value.operation
    if not isinstance(conv, ops.Conv) or not _suits_phases(conv, value.operands[0].shape[1]):
        return None
    x, weight, bias, *residual = value.operands
    strides = tuple(axis.stride for axis in conv.window)
    filters = (conv.groups, *strides, weight.shape[1])  # the new ones, in their order
    bias = expand(reshape(bias, (conv.groups, *[1] * len(strides), filters[-1])), filters)
    forward = replace(
        conv,
        window=tuple(map(_forward_axis, conv.window)),
        activation=LINEAR if residual else conv.activation,
    )
    weight = _phase_weight(weight, conv.groups, conv.window)
    y = apply(forward, x, weight, reshape(bias, (bias.size,)), name=value.name)
    y = _interleave(reshape(y, (y.shape[0], *filters, *y.shape[2:])), conv.window, value.name)
    if residual:
        return apply(ops.Elementwise("add", conv.activation), y, *residual, name=value.name)
    return y


def _suits_phases(conv: ops.Conv, channels: int) -> bool:
    window = conv.window
    if not conv.transposed or conv.algorithm != "auto":
        return False
    if window[-1].stride < SHORTEST_STRIDE and unrolls(window[-1], window[-1].stride):
        return False
    # Phases of unequal taps would need zero weights, and those would spread a NaN.
    if any(axis.dilation > 1 or axis.kernel % axis.stride for axis in window):
        return False
    taps = math.prod(axis.kernel // axis.stride for axis in window)
    return taps * channels // conv.groups >= FEWEST_TERMS


def _forward_axis(axis: Axis) -> Axis:
    """The window that gives one output of each phase, for every stride that the outputs touch."""
    taps = axis.kernel // axis.stride
    first, last = axis.before // axis.stride, (axis.before + axis.output - 1) // axis.stride
    return Axis(axis.size, taps, before=taps - 1 - first, after=last + 1 - axis.size)


def _phase_weight(weight: Value, groups: int, window: Window) -> Value:
    """`(C, M / groups, *kernel)` as `(phases * M, C / groups, *taps)`, with the taps reversed."""
    channels, filters = weight.shape[0] // groups, weight.shape[1]
    taps = [axis.kernel // axis.stride for axis in window]
    split = [size for axis, n in zip(window, taps, strict=True) for size in (n, axis.stride)]
    weight = reshape(weight, (groups, channels, filters, *split))
    tap_axes = range(3, len(weight.shape), 2)
    for axis, count in zip(tap_axes, taps, strict=True):
        weight = narrow(weight, axis, range(count)[::-1])
    weight = transpose(weight, (0, *(axis + 1 for axis in tap_axes), 2, 1, *tap_axes))
    return reshape(weight, (weight.size // (channels * math.prod(taps)), channels, *taps))


def _interleave(y: Value, window: Window, name: str) -> Value:
    """`(N, groups, *phases, M / groups, *positions)` as the transposed window's output."""
    rank = len(window)
    pairs = [axis for phase in range(2, 2 + rank) for axis in (phase + rank + 1, phase)]
    y = transpose(y, (0, 1, 2 + rank, *pairs))
    sizes = (math.prod(y.shape[axis : axis + 2]) for axis in range(1, len(y.shape), 2))
    y = reshape(y, (y.shape[0], *sizes))
    crops = tuple(
        ops.Taps(index, np.arange(axis.output)[:, None] + axis.before % axis.stride)
        for index, axis in enumerate(window, 2)
        if axis.output < y.shape[index]
    )
    return apply(ops.Resample(crops), y, name=name)  # a slice would take one more copy
