"""Shape arithmetic of a sliding window, written once for any rank.

An `Axis` describes the window along one spatial axis, and a `Window` is one `Axis` per spatial
axis. A *tap* is one position of the kernel.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = (
    int | Sequence[int | Sequence[int]] | Literal["valid", "same", "same_lower", "causal"] | str
)

PADDING_NAMES = ("valid", "same", "same_lower", "causal")


@dataclass(frozen=True)
class Axis:
    """A window along one axis of `size` inputs.

    Tap `k` joins output `o` to input `o * stride + k * dilation - before`; when `transposed`, it
    joins input `i` to output `i * stride + k * dilation - before`. Negative padding is allowed: it
    crops the input, or lengthens a transposed output.
    """

    size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    transposed: bool = False

    @property
    def span(self) -> int:
        """The distance covered by the dilated kernel."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def output(self) -> int:
        """The number of outputs; under 1 if the window does not fit."""
        if self.transposed:
            return (self.size - 1) * self.stride + self.span - self.before - self.after
        return (self.size + self.before + self.after - self.span) // self.stride + 1

    @property
    def period(self) -> int:
        """The distance between the taps that reach one output."""
        return self.stride // math.gcd(self.stride, self.dilation) if self.transposed else 1

    @property
    def pointwise(self) -> bool:
        """Whether each output reads just the input at its own position."""
        return self.kernel == self.stride == 1 and self.before == self.after == 0

    @property
    def padded(self) -> bool:
        """Whether some tap may fall outside the input, or between two inputs."""
        return self.transposed or self.before > 0 or self.after > 0

    def sources(self) -> np.ndarray:
        """The input that each (output, tap) reads, or -1 where there is none."""
        outputs = np.arange(self.output, dtype=np.int64)[:, None]
        offsets = np.arange(self.kernel, dtype=np.int64) * self.dilation - self.before
        if self.transposed:
            sources, remainder = np.divmod(outputs - offsets, self.stride)
            sources[remainder != 0] = -1
        else:
            sources = outputs * self.stride + offsets
        return np.where((sources >= 0) & (sources < self.size), sources, -1)

    def crop(self, outputs: range, taps: range | None = None) -> tuple[slice, Axis]:
        """The inputs, halo included, and the window over them that give only `outputs`.

        With `taps`, the window sums only those taps. The slice is never empty: where the outputs
        see nothing but padding, it holds one input that they do not read.
        """
        taps = range(self.kernel) if taps is None else taps
        span = (len(taps) - 1) * self.dilation + 1
        shift = taps.start * self.dilation - self.before
        if self.transposed:
            first = -((span - 1 + shift - outputs.start) // self.stride)
            last = (outputs[-1] - shift) // self.stride
        else:
            first = outputs.start * self.stride + shift
            last = outputs[-1] * self.stride + shift + span - 1
        start = min(max(first, 0), self.size - 1)
        stop = min(max(last, start), self.size - 1) + 1
        if self.transposed:
            before = outputs.start - shift - start * self.stride
            after = (stop - start - 1) * self.stride + span - before - len(outputs)
        else:
            before, after = start - first, last + 1 - stop
        axis = replace(self, size=stop - start, kernel=len(taps), before=before, after=after)
        return slice(start, stop), axis


Window: TypeAlias = tuple[Axis, ...]


def output_size(window: Window) -> Shape:
    """The spatial shape of a window's result."""
    return tuple(axis.output for axis in window)


def make_window(
    size: Shape,
    kernel: Shape,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Window:
    """Check a user's arguments and turn them into a window.

    >>> [axis.output for axis in make_window((10, 10), (3, 3), stride=2, padding="same")]
    [5, 5]
    """
    rank = len(size)
    strides = per_axis("stride", stride, rank, least=1)
    dilations = per_axis("dilation", dilation, rank, least=1)
    extras = per_axis("output_padding", output_padding, rank, least=0)
    if min(kernel) < 1 or min(size) < 1:
        raise ValueError(f"the kernel size {kernel} and the input size {size} must be positive")
    if any(extra >= max(s, d) for extra, s, d in zip(extras, strides, dilations, strict=True)):
        raise ValueError(
            f"output_padding={output_padding!r} must be smaller than stride={stride!r} "
            f"or dilation={dilation!r}"
        )
    bare = [
        Axis(*numbers, transposed=transposed)
        for numbers in zip(size, kernel, strides, dilations, strict=True)
    ]
    if isinstance(padding, str):
        pairs = [_named_padding(padding, *pair) for pair in zip(bare, extras, strict=True)]
    else:
        pairs = _explicit_padding(padding, rank)
    window = tuple(
        replace(axis, before=before, after=after - extra)
        for axis, (before, after), extra in zip(bare, pairs, extras, strict=True)
    )
    if min(output_size(window)) >= 1:
        return window
    if transposed:
        raise ValueError(f"padding={padding!r} crops away the whole output of input size {size}")
    raise ValueError(
        f"the window {tuple(axis.span for axis in window)} (kernel {kernel}, "
        f"dilation={dilation!r}) is larger than the input size {size} with padding={padding!r}"
    )


def whole_number(name: str, value: Any, least: int, given: Any = None) -> int:
    """Check one integer argument; `given` is the sequence that it came from, if any."""
    shown = value if given is None else given
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} takes whole numbers, not {shown!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {shown!r}")
    return operator.index(value)


def per_axis(name: str, value: Any, rank: int, least: int) -> Shape:
    """Check an argument that is one integer, or one integer per axis."""
    return tuple(whole_number(name, item, least, value) for item in _spread(name, value, rank))


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _spread(name: str, value: Any, rank: int) -> list[Any]:
    items = list(value) if _is_sequence(value) else [value]
    if len(items) not in (1, rank):
        raise ValueError(f"{name}={value!r} must be one value, or one for each of {rank} axes")
    return items * (rank // len(items))


def _explicit_padding(padding: Any, rank: int) -> list[tuple[int, int]]:
    pairs = []
    for item in _spread("padding", padding, rank):
        pair = list(item) if _is_sequence(item) else [item, item]
        if len(pair) != 2:
            raise ValueError(f"padding={padding!r} must hold integers or (before, after) pairs")
        before, after = (whole_number("padding", side, 0, padding) for side in pair)
        pairs.append((before, after))
    return pairs


def _named_padding(name: str, axis: Axis, output_padding: int) -> tuple[int, int]:
    if name not in PADDING_NAMES:
        raise ValueError(f"padding={name!r} is unknown; give integers or one of {PADDING_NAMES}")
    if name == "valid":
        return 0, 0
    if axis.transposed:
        total = axis.span + output_padding - axis.stride  # so that output = size * stride
    elif name == "causal":
        return axis.span - 1, 0
    else:
        total = max(axis.span - 1 - (axis.size - 1) % axis.stride, 0)
    before = {"same": total // 2, "same_lower": total - total // 2, "causal": 0}[name]
    return max(before, 0), total - max(before, 0)
