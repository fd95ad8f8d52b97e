"""Depthwise layers, which filter each channel alone, and separable ones, which then mix them."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyconv.core.geometry import Axis, PerAxis, Shape, whole_number
from pyconv.core.graph import Value, constant
from pyconv.layers.base import Layer


class _PerChannel(Layer):
    """A layer whose first kernel is depthwise."""

    depth_multiplier: int

    def _kernel_shapes(self, channels: int | None) -> dict[str, tuple[int | str, ...]]:
        shape = (*self.kernel_size, channels or "channels", self.depth_multiplier)
        return {"depthwise kernel": shape}

    def _input_channels(self, first_kernel: Shape) -> int:
        return first_kernel[-2]

    def _multiplied(self, channels: int | None) -> int | str:
        return channels * self.depth_multiplier if channels else "channels * depth_multiplier"

    def _matrix_shape(self, name: str, shape: Shape) -> Shape:
        return (*shape[:-2], 1, shape[-2] * shape[-1]) if name == "depthwise kernel" else shape


class _DepthwiseConv(_PerChannel):
    def __init__(
        self,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        activation: Any = None,
        use_bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            {"depth_multiplier": whole_number("depth_multiplier", depth_multiplier, 1)},
            kernel_size,
            strides,
            padding,
            data_format,
            dilation_rate,
            activation,
            use_bias,
            options,
        )

    def _filters(self, channels: int | None) -> int | str:
        return self._multiplied(channels)

    def _convolve(self, x: Value, *weights: Value) -> Value:
        return self._conv(self._window(x.shape[2:]), x.shape[1], x, *weights)


class _SeparableConv(_PerChannel):
    filters: int

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            {
                "filters": whole_number("filters", filters, 1),
                "depth_multiplier": whole_number("depth_multiplier", depth_multiplier, 1),
            },
            kernel_size,
            strides,
            padding,
            data_format,
            dilation_rate,
            activation,
            use_bias,
            options,
        )
        self._no_bias = constant(np.zeros(0))

    def _kernel_shapes(self, channels: int | None) -> dict[str, tuple[int | str, ...]]:
        pointwise = (*[1] * self.rank, self._multiplied(channels), self.filters)
        return super()._kernel_shapes(channels) | {"pointwise kernel": pointwise}

    def _filters(self, channels: int | None) -> int:
        return self.filters

    def _convolve(self, x: Value, *weights: Value) -> Value:
        depthwise, pointwise, bias = weights
        if self._no_bias.shape != depthwise.shape[:1]:  # kept, so that programs share its texture
            self._no_bias = constant(np.zeros(depthwise.shape[0]))
        window = self._window(x.shape[2:])
        x = self._conv(window, x.shape[1], x, depthwise, self._no_bias, last=False)
        return self._conv(tuple(map(Axis, x.shape[2:])), 1, x, pointwise, bias)


class DepthwiseConv1D(_DepthwiseConv):
    """A 1-D depthwise convolution.

    Weights: `(width, channels, depth_multiplier)` and `(channels * depth_multiplier,)`.

    >>> DepthwiseConv1D(5, depth_multiplier=2).compute_output_shape((1, 100, 3))
    (1, 96, 6)
    """

    rank = 1


class DepthwiseConv2D(_DepthwiseConv):
    """A 2-D depthwise convolution.

    Weights: `(height, width, channels, depth_multiplier)` and `(channels * depth_multiplier,)`.

    >>> DepthwiseConv2D(3, strides=2, padding="same").compute_output_shape((1, 9, 9, 16))
    (1, 5, 5, 16)
    """

    rank = 2


class SeparableConv1D(_SeparableConv):
    """A 1-D depthwise convolution, then a pointwise one.

    Weights: `(width, channels, depth_multiplier)`, `(1, channels * depth_multiplier, filters)` and
    `(filters,)`.

    >>> SeparableConv1D(8, 5).compute_output_shape((1, 100, 3))
    (1, 96, 8)
    """

    rank = 1


class SeparableConv2D(_SeparableConv):
    """A 2-D depthwise convolution, then a pointwise one.

    Weights: `(height, width, channels, depth_multiplier)`,
    `(1, 1, channels * depth_multiplier, filters)` and `(filters,)`.

    >>> SeparableConv2D(8, 3, padding="same").compute_output_shape((1, None, None, 3))
    (1, None, None, 8)
    """

    rank = 2
