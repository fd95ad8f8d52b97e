"""Transposed convolution layers, with Keras's rules for the size of the output."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyconv.core.geometry import Axis, PerAxis, Shape, Window, output_size, per_axis, whole_number
from pyconv.core.graph import Value
from pyconv.layers.base import Layer


class _ConvTranspose(Layer):
    filters: int
    output_padding: Shape | None

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        output_padding: PerAxis | None = None,
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        activation: Any = None,
        use_bias: bool = True,
        **options: Any,
    ) -> None:
        if output_padding is not None:
            output_padding = per_axis("output_padding", output_padding, self.rank, least=0)
        super().__init__(
            {"filters": whole_number("filters", filters, 1), "output_padding": output_padding},
            kernel_size,
            strides,
            padding,
            data_format,
            dilation_rate,
            activation,
            use_bias,
            options,
        )

    def _paddings(self) -> tuple[str, ...]:
        return ("valid", "same")

    def _window(self, size: Shape) -> Window:
        numbers = zip(size, self.kernel_size, self.strides, self.dilation_rate, strict=True)
        axes = [Axis(*four, transposed=True) for four in numbers]
        window = tuple(map(self._crop, axes, self.output_padding or [None] * self.rank))
        if min(*size, *output_size(window)) < 1:
            raise ValueError(f"{self!r} gives no output for the input size {size}")
        return window

    def _crop(self, axis: Axis, output_padding: int | None) -> Axis:
        """The axis with the padding that Keras takes off the ends of the full output."""
        if self.padding == "valid":
            default = max(axis.stride - axis.span, 0)
            return replace(axis, after=-(default if output_padding is None else output_padding))
        if output_padding is None:
            total = axis.span - axis.stride
        else:
            total = axis.span // 2 * 2 - output_padding
        before = max(total // 2, 0)
        return replace(axis, before=before, after=total - before)

    def _kernel_shapes(self, channels: int | None) -> dict[str, tuple[int | str, ...]]:
        return {"kernel": (*self.kernel_size, self.filters, channels or "channels")}

    def _input_channels(self, first_kernel: Shape) -> int:
        return first_kernel[-1]

    def _filters(self, channels: int | None) -> int:
        return self.filters

    def _convolve(self, x: Value, *weights: Value) -> Value:
        return self._conv(self._window(x.shape[2:]), 1, x, *weights)


class Conv1DTranspose(_ConvTranspose):
    """A 1-D transposed convolution. Weights: `(width, filters, channels)` and `(filters,)`.

    >>> Conv1DTranspose(4, 3, strides=2).compute_output_shape((1, 10, 8))
    (1, 21, 4)
    """

    rank = 1


class Conv2DTranspose(_ConvTranspose):
    """A 2-D transposed convolution. Weights: `(height, width, filters, channels)` and `(filters,)`.

    >>> Conv2DTranspose(4, 3, strides=2, padding="same").compute_output_shape((1, 10, 10, 8))
    (1, 20, 20, 4)
    """

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """A 3-D transposed convolution. Weights: `(*kernel_size, filters, channels)` and `(filters,)`.

    As in Keras, `data_format` comes before `output_padding` in this layer alone.

    >>> Conv3DTranspose(4, 2, strides=2).compute_output_shape((1, 5, 5, 5, 8))
    (1, 10, 10, 10, 4)
    """

    rank = 3

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str | None = None,
        output_padding: PerAxis | None = None,
        dilation_rate: PerAxis = 1,
        activation: Any = None,
        use_bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            filters,
            kernel_size,
            strides,
            padding,
            output_padding,
            data_format,
            dilation_rate,
            activation,
            use_bias,
            **options,
        )
