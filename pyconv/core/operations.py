"""The operations that both back ends compute: frozen records that know their result's shape.

Every operation takes float32 tensors and gives one. `shape` raises ValueError on operands that do
not fit. Adding an operation takes a record here, its numpy form in `reference` and its lowering
in `planner`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from pyconv.core.activations import LINEAR, Activation
from pyconv.core.geometry import Shape, Window, output_size

ALGORITHMS = ("auto", "direct", "indexmap", "im2col")


@dataclass(frozen=True)
class Conv:
    """`activation(conv(x, weight) + bias + residual)`; the residual is optional.

    x is `(N, C, *spatial)` and the weight `(M, C / groups, *kernel)`, or `(C, M / groups, *kernel)`
    when the window is transposed. The weight and the `(M,)` bias are packed on the host, so each
    is a constant or an input of the graph.
    """

    window: Window
    groups: int = 1
    activation: Activation = LINEAR
    algorithm: str = "auto"

    @property
    def transposed(self) -> bool:
        return self.window[0].transposed

    def filters(self, weight: Shape) -> int:
        """The number of output channels."""
        return weight[1] * self.groups if self.transposed else weight[0]

    def shape(self, x: Shape, weight: Shape, bias: Shape, residual: Shape | None = None) -> Shape:
        groups, filters = self.groups, self.filters(weight)
        if x[1] % groups or weight[0] % groups:
            raise ValueError(
                f"groups={groups} must divide the {x[1]} channels of x "
                f"and the first axis of the weight {weight}"
            )
        fitting = (x[1], weight[1]) if self.transposed else (weight[0], x[1] // groups)
        if weight[:2] != fitting:
            raise ValueError(
                f"the weight {weight} does not match the {x[1]} channels of x: "
                f"with groups={groups} its shape would be {fitting + weight[2:]}"
            )
        if bias != (filters,):
            raise ValueError(f"bias has shape {bias}; the weight {weight} needs {(filters,)}")
        if weight[2:] != tuple(axis.kernel for axis in self.window):
            raise ValueError(f"the weight {weight} does not match the window's kernel")
        result = _windowed(x, self.window, filters)
        if residual not in (None, result):
            raise ValueError(f"the residual {residual} does not match the output {result}")
        return result


@dataclass(frozen=True)
class MatMul:
    """`activation(alpha * a @ b + beta * c)`; `c` is optional and broadcasts.

    a is `(B, M, K)`, and b is `(B, K, N)` or `(1, K, N)`.
    """

    alpha: float = 1.0
    beta: float = 1.0
    activation: Activation = LINEAR

    def shape(self, a: Shape, b: Shape, c: Shape = ()) -> Shape:
        if len(a) != 3 or len(b) != 3 or a[2] != b[1] or b[0] not in (1, a[0]):
            raise ValueError(f"cannot multiply matrices of shapes {a} and {b}")
        return Expand((a[0], a[1], b[2])).shape(c)


@dataclass(frozen=True)
class Pool:
    """The maximum or the sum over each window of x, times an optional broadcast `scale`.

    Padding takes no part. An average is a sum scaled by the reciprocal of each window's count.
    """

    window: Window
    kind: Literal["max", "sum"]

    def shape(self, x: Shape, scale: Shape = ()) -> Shape:
        return Expand(_windowed(x, self.window, x[1])).shape(scale)


@dataclass(frozen=True)
class Elementwise:
    """`activation(function(*operands))` with broadcasting; see `activations.FUNCTIONS`."""

    function: str = "identity"
    activation: Activation = LINEAR

    def shape(self, *operands: Shape) -> Shape:
        return np.broadcast_shapes(*operands)


@dataclass(frozen=True)
class Reduce:
    """A reduction over `axes` (ascending, not negative), which keep a size of 1."""

    kind: Literal["sum", "mean", "max", "min"]
    axes: tuple[int, ...]

    def shape(self, x: Shape) -> Shape:
        _check_axes(self.axes, x)
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(x))


@dataclass(frozen=True)
class Concat:
    """The operands joined along `axis` (not negative)."""

    axis: int

    def shape(self, *operands: Shape) -> Shape:
        axis, first = self.axis, operands[0]
        _check_axes((axis,), first)
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in operands}) > 1:
            raise ValueError(f"cannot join shapes {operands} along axis {axis}")
        return (*first[:axis], sum(shape[axis] for shape in operands), *first[axis + 1 :])


@dataclass(frozen=True, eq=False)
class Taps:
    """How one axis is resampled: `output[i] = sum(weights[i, k] * input[indices[i, k]])`.

    Both arrays are `(outputs, taps)`. With no weights there is one tap, which is copied. An index
    of -1 is skipped, and an output whose first index is -1 on any axis takes the fill value.
    """

    axis: int
    indices: np.ndarray
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Resample:
    """A table lookup along some axes: gathering, padding in any mode, and resizing."""

    taps: tuple[Taps, ...]
    fill: float = 0.0

    def shape(self, x: Shape) -> Shape:
        _check_axes(tuple(taps.axis for taps in self.taps), x)
        result = list(x)
        for taps in self.taps:
            if ((taps.indices < -1) | (taps.indices >= x[taps.axis])).any():
                raise ValueError(f"an index is outside axis {taps.axis} of shape {x}")
            result[taps.axis] = len(taps.indices)
        return tuple(result)


@dataclass(frozen=True)
class Reshape:
    """The same elements, in row-major order, under another shape."""

    to: Shape

    def shape(self, x: Shape) -> Shape:
        if math.prod(x) != math.prod(self.to) or min(self.to, default=0) < 0:
            raise ValueError(f"cannot reshape {x} to {self.to}")
        return self.to


@dataclass(frozen=True)
class Transpose:
    """The axes in another order."""

    order: tuple[int, ...]

    def shape(self, x: Shape) -> Shape:
        if sorted(self.order) != list(range(len(x))):
            raise ValueError(f"{self.order} is not an order of the axes of shape {x}")
        return tuple(x[axis] for axis in self.order)


@dataclass(frozen=True)
class Slice:
    """One `range` of positions per axis; steps may be negative."""

    ranges: tuple[range, ...]

    def shape(self, x: Shape) -> Shape:
        for kept, size in zip(self.ranges, x, strict=True):
            if kept and not (0 <= kept[0] < size and 0 <= kept[-1] < size):
                raise ValueError(f"{kept} is outside an axis of shape {x}")
        return tuple(map(len, self.ranges))


@dataclass(frozen=True)
class Expand:
    """The operand broadcast to a shape."""

    to: Shape

    def shape(self, x: Shape) -> Shape:
        pairs = zip(reversed(x), reversed(self.to), strict=False)
        if len(x) > len(self.to) or any(size not in (1, goal) for size, goal in pairs):
            raise ValueError(f"cannot broadcast shape {x} to {self.to}")
        return self.to


# These move no data on the GPU: they change how the next kernel reads its operand.
Movement: TypeAlias = Reshape | Transpose | Slice | Expand
Operation: TypeAlias = Conv | MatMul | Pool | Elementwise | Reduce | Concat | Resample | Movement


def _windowed(x: Shape, window: Window, channels: int) -> Shape:
    if not 1 <= len(window) <= 3 or x[2:] != tuple(axis.size for axis in window):
        raise ValueError(f"the window does not match the 1 to 3 spatial axes of shape {x}")
    if min(output_size(window)) < 1:
        spans = tuple(axis.span for axis in window)
        raise ValueError(f"the window {spans} is larger than the padded input size {x[2:]}")
    return (x[0], channels, *output_size(window))


def _check_axes(axes: tuple[int, ...], x: Shape) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < len(x) for axis in axes):
        raise ValueError(f"axes {axes} do not fit shape {x}")
