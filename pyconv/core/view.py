"""Reshapes, transposes, slices and broadcasts of a texture that move no data.

Counting through a view's elements in row-major order is counting through its *factors* like the
digits of a number. Each digit moves the source position by `step` along one axis of the layout's
frame. The shape only says how digits group into axes, so any reshape is free; the other movements
need the shape's axes to fall on factor boundaries, and give None where they do not.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pyconv.core import operations as ops
from pyconv.core.geometry import Shape
from pyconv.core.layout import Layout, frame_of

CHANNEL_AXIS = 1


class Factor(NamedTuple):
    size: int
    axis: int
    step: int  # 0 in a broadcast


class View(NamedTuple):
    """A tensor of `shape` read from a texture, starting at frame position `origin`."""

    layout: Layout
    shape: Shape
    factors: tuple[Factor, ...]
    origin: tuple[int, ...] = (0, 0, 0, 0, 0)

    @property
    def whole(self) -> bool:
        """Whether this is every element of the layout, in the layout's own order."""
        return self == view_of(self.layout, self.shape)

    @property
    def native(self) -> bool:
        """Whether the layout is this very tensor's, so that a window can slide over it."""
        return self.layout.frame == frame_of(self.shape) and self.whole

    def split(self, shape: Shape) -> list[list[Factor]] | None:
        """The factors of each axis of `shape`, which has as many elements as the view."""
        pending = list(reversed(self.factors))
        axes = []
        for size in shape:
            taken = []
            while size > 1:
                factor = pending.pop()
                if factor.size % size == 0 and factor.size > size:
                    rest = factor.size // size
                    pending.append(factor._replace(size=rest))
                    factor = Factor(size, factor.axis, factor.step * rest)
                elif size % factor.size:
                    return None
                taken.append(factor)
                size //= factor.size
            axes.append(taken)
        return axes

    def lane_axis(self) -> int | None:
        """The axis of the shape that runs along a texel's four lanes, if one does."""
        for index, factors in enumerate(self.split(self.shape) or ()):
            if factors and factors[-1][1:] == (CHANNEL_AXIS, 1):
                return index
        return None

    def move(self, movement: ops.Movement) -> View | None:
        """This view after a movement, or None if the data must be copied first."""
        shape = movement.shape(self.shape)
        if isinstance(movement, ops.Reshape):
            return self._replace(shape=shape)
        axes = self.split(self.shape)
        if axes is None:
            return None
        origin = list(self.origin)
        if isinstance(movement, ops.Transpose):
            axes = [axes[index] for index in movement.order]
        elif isinstance(movement, ops.Expand):
            axes = [[] for _ in range(len(shape) - len(axes))] + axes
            axes = [old or [Factor(size, 0, 0)] for old, size in zip(axes, shape, strict=True)]
        else:
            for index, kept in enumerate(movement.ranges):
                if kept == range(self.shape[index]):
                    continue
                if len(axes[index]) > 1:
                    return None
                _, axis, step = axes[index][0]
                origin[axis] += kept.start * step
                axes[index] = [Factor(len(kept), axis, step * kept.step)]
        factors = _merge(factor for group in axes for factor in group)
        return View(self.layout, shape, factors, tuple(origin))


def view_of(layout: Layout, shape: Shape) -> View:
    """All of a layout, as a tensor of `shape`."""
    factors = (Factor(size, axis, 1) for axis, size in enumerate(layout.frame) if size > 1)
    return View(layout, shape, tuple(factors))


def _merge(factors: Iterable[Factor]) -> tuple[Factor, ...]:
    """Drop factors of one, and join neighbours that count as a single digit."""
    merged: list[Factor] = []
    for factor in factors:
        if factor.size == 1:
            continue
        if merged and merged[-1][1:] == (factor.axis, factor.step * factor.size):
            factor = factor._replace(size=factor.size * merged.pop().size)
        merged.append(factor)
    return tuple(merged)
