"""What the desktop sends to a page: a layer's geometry, a workload's data, and a time box.

Both sides import this module, so it needs numpy alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Shape = tuple[int, ...]
FIRST_ROW = np.s_[:1, :, :1]


@dataclass(frozen=True)
class Layer:
    """A convolution with "same" padding, a bias and a ReLU, on an input `(N, C, *spatial)`."""

    name: str
    shape: Shape
    filters: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    transposed: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    @property
    def channels(self) -> int:
        return self.shape[1]

    @property
    def weight_shape(self) -> Shape:
        window = (self.kernel,) * self.rank
        if self.transposed:
            return (self.channels, self.filters // self.groups, *window)
        return (self.filters, self.channels // self.groups, *window)

    @property
    def output_shape(self) -> Shape:
        if self.transposed:
            sizes = [size * self.stride for size in self.shape[2:]]
        else:
            sizes = [-(-size // self.stride) for size in self.shape[2:]]
        return (self.shape[0], self.filters, *sizes)

    @property
    def padding(self) -> list[tuple[int, int]]:
        """One `(before, after)` pair per axis."""
        sizes = self.output_shape[2:] if self.transposed else self.shape[2:]
        return [same_padding(size, self.kernel, self.stride, self.dilation) for size in sizes]

    @property
    def flops(self) -> int:
        """Two for each multiply-add, taps in the padding included."""
        positions = self.shape if self.transposed else self.output_shape
        return 2 * positions[0] * math.prod(positions[2:]) * math.prod(self.weight_shape)

    @property
    def elements(self) -> int:
        """The size of the input and the output together."""
        return math.prod(self.shape) + math.prod(self.output_shape)

    @property
    def is_wide_3x3(self) -> bool:
        """Whether this is a dense 3×3 with 32 or more channels on both sides."""
        plain = (self.rank, self.kernel, self.groups, self.transposed) == (2, 3, 1, False)
        return plain and min(self.channels, self.filters) >= 32

    def describe(self) -> str:
        """The geometry in words, such as "3×3, 64→64, 56×56"."""
        window = "×".join([str(self.kernel)] * self.rank) if self.rank > 1 else f"{self.kernel}-tap"
        parts = [window, f"{self.channels}→{self.filters}", "×".join(map(str, self.shape[2:]))]
        options = {
            "stride": self.stride,
            "dilation": self.dilation,
            "groups": self.groups,
            "batch": self.shape[0],
        }
        parts += [f"{name} {value}" for name, value in options.items() if value > 1]
        return ", ".join(parts)


@dataclass(frozen=True)
class Workload:
    """One case in the form that one engine needs, with two inputs and onnxruntime's outputs.

    Arrays are channels-first. `expected` may stop after the first input. `queue_models` hold
    the layer once and `repeats` times, and give only `FIRST_ROW` of the output. `steps` and
    `weights` are the model in TensorFlow.js's terms.
    """

    inputs: list[np.ndarray]
    expected: list[np.ndarray]
    model: bytes = b""
    layer: Layer | None = None
    parameters: tuple[np.ndarray, ...] = ()
    queue_models: tuple[bytes, ...] = ()
    repeats: int = 0
    steps: list[dict[str, Any]] = field(default_factory=list)
    weights: bytes = b""


@dataclass(frozen=True)
class TimeBox:
    """Sample for `seconds` and at least `samples` times, but start no sample after `limit`."""

    seconds: float
    samples: int
    limit: float

    def scaled(self, factor: float) -> TimeBox:
        return TimeBox(self.seconds * factor, self.samples, self.limit * factor)


def same_padding(size: int, kernel: int, stride: int, dilation: int) -> tuple[int, int]:
    """TensorFlow's "same" padding of one axis: the odd element goes at the end."""
    reach = (-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1
    total = max(reach - size, 0)
    return total // 2, total - total // 2
