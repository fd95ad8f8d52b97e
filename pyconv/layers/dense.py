"""Conv1D, Conv2D and Conv3D: every filter sees all the input channels of its group."""

from __future__ import annotations

from typing import Any

from pyconv.core.geometry import PerAxis, Shape, whole_number
from pyconv.core.graph import Value
from pyconv.layers.base import Layer


class _Conv(Layer):
    filters: int
    groups: int

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        groups: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        **options: Any,
    ) -> None:
        filters, groups = whole_number("filters", filters, 1), whole_number("groups", groups, 1)
        if filters % groups:
            raise ValueError(f"groups={groups} must divide filters={filters}")
        super().__init__(
            {"filters": filters, "groups": groups},
            kernel_size,
            strides,
            padding,
            data_format,
            dilation_rate,
            activation,
            use_bias,
            options,
        )

    def _kernel_shapes(self, channels: int | None) -> dict[str, tuple[int | str, ...]]:
        if channels is None:
            return {"kernel": (*self.kernel_size, "channels / groups", self.filters)}
        if channels % self.groups:
            raise ValueError(f"groups={self.groups} must divide the {channels} input channels")
        return {"kernel": (*self.kernel_size, channels // self.groups, self.filters)}

    def _input_channels(self, first_kernel: Shape) -> int:
        return first_kernel[-2] * self.groups

    def _filters(self, channels: int | None) -> int:
        return self.filters

    def _convolve(self, x: Value, *weights: Value) -> Value:
        return self._conv(self._window(x.shape[2:]), self.groups, x, *weights)


class Conv1D(_Conv):
    """A 1-D convolution. Weights: `(width, channels / groups, filters)` and `(filters,)`.

    >>> Conv1D(8, 3, padding="causal").compute_output_shape((None, 100, 2))
    (None, 100, 8)
    """

    rank = 1


class Conv2D(_Conv):
    """A 2-D convolution. Weights: `(height, width, channels / groups, filters)` and `(filters,)`.

    >>> import numpy as np
    >>> layer = Conv2D(8, 3, strides=2, padding="same", activation="relu")
    >>> layer.set_weights([np.ones((3, 3, 3, 8)), np.zeros(8)])
    >>> layer(np.ones((1, 10, 10, 3))).shape
    (1, 5, 5, 8)
    """

    rank = 2


class Conv3D(_Conv):
    """A 3-D convolution. Weights: `(*kernel_size, channels / groups, filters)` and `(filters,)`.

    >>> Conv3D(8, 3, dilation_rate=2).compute_output_shape((1, 16, 16, 16, 1))
    (1, 12, 12, 12, 8)
    """

    rank = 3
