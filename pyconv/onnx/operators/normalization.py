"""Operators that normalise, composed from reductions and arithmetic."""

from typing import Literal, TypeAlias

import numpy as np

from pyconv.core.geometry import Axis
from pyconv.core.operations import Pool
from pyconv.onnx.operators.arithmetic import raise_to
from pyconv.onnx.operators.reduction import Axes, reduce
from pyconv.onnx.operators.registry import Count, Flag, Integers, operator
from pyconv.onnx.symbols import (
    Operand,
    activate,
    along,
    checked,
    compute,
    elementwise,
    positive_axes,
    positive_axis,
)

# Statistics are taken in float32, or in float64 if the input is.
Stash: TypeAlias = Literal[1, 10, 11, 16]


def _moments(x: Operand, axes: Axes) -> tuple[Operand, Operand, Operand]:
    """The mean, the input less the mean, and the variance."""
    mean = reduce("mean", x, axes)
    return mean, x - mean, reduce("mean", elementwise("squared_difference", x, mean), axes)


def _trailing(axis: int, x: Operand) -> Axes:
    return tuple(range(positive_axis(axis, x.ndim), x.ndim))


@operator("BatchNormalization", gpu=True)
def batch_normalization(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Flag = 1,
    training_mode: Literal[0] = 0,
) -> Operand:
    scale, bias, mean, variance = (
        item.astype(x.dtype, copy=False) for item in (scale, bias, mean, variance)
    )
    factor = scale / np.sqrt(variance + epsilon)
    shift = bias - mean * factor
    if spatial and x.ndim > 1:
        if factor.shape != x.shape[1:2]:
            raise ValueError(
                f"the statistics must have one value for each of {x.shape[1]} channels"
            )
        factor, shift = along(factor, 1, x.ndim), along(shift, 1, x.ndim)
    return elementwise("multiply_add", x, factor, shift)


@operator("InstanceNormalization", gpu=True)
def instance_normalization(
    x: Operand, scale: Operand, bias: Operand, *, epsilon: float = 1e-5
) -> Operand:
    _, centred, variance = _moments(x, _trailing(2, x))
    factor = along(scale, 1, x.ndim) / np.sqrt(variance + epsilon)
    return elementwise("multiply_add", centred, factor, along(bias, 1, x.ndim))


@operator("GroupNormalization", gpu=True)
def group_normalization(
    x: Operand,
    scale: Operand,
    bias: Operand,
    *,
    num_groups: Count,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
) -> Operand:
    groups = x.reshape((x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    _, centred, variance = _moments(groups, _trailing(2, groups))
    # Before opset 21 there is one scale for each group, and since then one for each channel.
    shape = (num_groups, scale.size // num_groups, *[1] * (x.ndim - 2))
    factor = scale.reshape(shape) / np.sqrt(variance + epsilon)
    return elementwise("multiply_add", centred, factor, bias.reshape(shape)).reshape(x.shape)


@operator("LayerNormalization", gpu=True, outputs=3)
def layer_normalization(
    x: Operand,
    scale: Operand,
    bias: Operand = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
) -> Operand:
    mean, centred, variance = _moments(x, _trailing(axis, x))
    deviation = np.sqrt(variance + epsilon)
    scaled = centred / deviation * scale
    return scaled if bias is None else scaled + bias, mean, 1 / deviation


@operator("RMSNormalization", gpu=True)
def rms_normalization(
    x: Operand, scale: Operand, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Stash = 1
) -> Operand:
    return x / np.sqrt(reduce("mean", x * x, _trailing(axis, x)) + epsilon) * scale


@operator("MeanVarianceNormalization", gpu=True)
def mean_variance_normalization(
    x: Operand, *, axes: Integers = (0, 2, 3), epsilon: float = 1e-9
) -> Operand:
    _, centred, variance = _moments(x, tuple(sorted(positive_axes(axes, x.ndim) or range(x.ndim))))
    return centred / (np.sqrt(variance) + epsilon)


@operator("LpNormalization", gpu=True)
def lp_normalization(x: Operand, *, axis: int = -1, p: Literal[1, 2] = 2) -> Operand:
    powers = activate(x, "abs") if p == 1 else x * x
    norm = raise_to(reduce("sum", powers, (positive_axis(axis, x.ndim),)), 1 / p)
    return x / elementwise("select", norm, norm, 1)


@operator("LRN", gpu=True)
def local_response_normalization(
    x: Operand, *, size: Count, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Operand:
    batch, channels, *spatial = x.shape
    pixels = int(np.prod(spatial))
    checked((channels, size))
    window = (Axis(channels, size, before=(size - 1) // 2, after=size // 2), Axis(pixels))
    sums = compute(Pool(window, "sum"), (x * x).reshape((batch, 1, channels, pixels)))
    return x / raise_to(sums.reshape(x.shape) * (alpha / size) + bias, beta)
