"""The state of a plan under construction: where each value lies, and the passes so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.geometry import Shape
from pyconv.core.graph import Graph, Value
from pyconv.core.layout import (
    Layout,
    Limits,
    TextureSpec,
    ceil_div,
    flat_layout,
    frame_of,
    make_layout,
)
from pyconv.core.view import View, view_of
from pyconv.kernels.elementwise import elementwise
from pyconv.kernels.shader import Kernel, Shader
from pyconv.kernels.weights import pad_axes
from pyconv.planner.agreement import Agreement
from pyconv.planner.blocking import Block, Work, choose_block, copy_pixels
from pyconv.planner.host import FEWEST_UPLOADED, suits_host, to_texels
from pyconv.planner.plan import Buffer, Parameter, Pass, Placed, Source, Transfer, UniformSpec


class Builder:
    """Collects a graph's passes. The arguments are those of `make_plan`."""

    def __init__(
        self,
        graph: Graph,
        views: Sequence[View | None],
        limits: Limits,
        precision: str,
        announce: Callable[[Kernel], object] | None,
    ) -> None:
        self.limits = limits
        self.precision = precision
        self.name = ""  # of the value being lowered
        self.passes: list[Pass] = []
        self.inputs: list[Transfer] = []
        self.parameters: list[Parameter] = []
        self.placed: dict[Value, Placed] = {}
        self._positions = {value: position for position, value in enumerate(graph.inputs)}
        self._announce = announce
        self._agreed = Agreement(graph, views, limits)
        self._views = views
        self._copies: dict[tuple[Placed, Layout], Placed] = {}

    def source(self, value: Value) -> Source | None:
        """The value as movements of a constant or of an input, if it is just that."""
        movements: list[ops.Movement] = []
        while isinstance(value.operation, ops.Movement):
            movements.insert(0, value.operation)
            value = value.operands[0]
        if value.operation is not None:
            return None
        origin = self._positions[value] if value.data is None else value.data
        return Source(origin, value.shape, tuple(movements))

    def is_constant(self, value: Value) -> bool:
        source = self.source(value)
        return source is not None and not isinstance(source.origin, int)

    def get(self, value: Value, lane_axis: int | None = None, format: str = "float32") -> Placed:
        """Where a value lies. A constant is packed with `lane_axis` along its texels' lanes."""
        if self.is_constant(value):
            return self._constant(value, lane_axis, format)
        moves = []
        while value not in self.placed and isinstance(value.operation, ops.Movement):
            moves.append((value, value.operation))
            value = value.operands[0]
        placed = self.placed.get(value) or self.placed.setdefault(value, self._input(value))
        for moved, movement in reversed(moves):
            placed = self.placed[moved] = self.move(placed, movement)
        return placed

    def move(self, placed: Placed, *movements: ops.Movement) -> Placed:
        """Apply movements, copying first where one cannot be a view."""
        for movement in movements:
            view = placed.view.move(movement)
            if view is None:
                placed = self.native(placed)
                view = placed.view.move(movement)
            if view is None:  # a frame merges some axes of a shape that has more than five
                placed = self.copy(placed, flat_layout(math.prod(placed.view.shape), self.limits))
                placed = self.move(placed, movement)
            else:
                placed = Placed(placed.buffer, view)
        return placed

    def native(self, placed: Placed, block: Block | None = None) -> Placed:
        """The value in a layout of its own frame; if it must be copied, then to suit `block`."""
        view = placed.view
        if view.native:
            return placed
        return self.copy(placed, self.layout(view.shape, block and Block(block.pixels)))

    def block(self, work: Work, x: Placed) -> Block:
        """The block for a kernel that slides over `x`."""
        pixels = x.view.layout.pixels if x.view.native else None
        work = work._replace(source_pixels=pixels, usual_pixels=self._agreed.usual_pixels)
        return choose_block(work, self.limits)

    def copy(self, placed: Placed, layout: Layout, title: str = "pack") -> Placed:
        """The value copied into a layout."""
        if (placed, layout) in self._copies:
            return self._copies[placed, layout]
        view = placed.view
        upload = next((end for end in self.inputs if end.placed.buffer is placed.buffer), None)
        flat = upload is not None and not upload.resident and upload.convert is None
        if upload and flat and suits_host(view, layout, self.limits, FEWEST_UPLOADED):
            copy = Placed(Buffer(layout.grid.texture), view_of(layout, view.shape))
            convert = partial(to_texels, view, layout)
            self.inputs.append(upload._replace(placed=copy, convert=convert))
        else:
            kernel = elementwise(self.shader(title, layout), ops.Elementwise(), [view])
            copy = self.draw(kernel, view.shape, a=placed)
        self._copies[placed, layout] = copy
        return copy

    def layout(self, shape: Shape, block: Block | None = None, format: str | None = None) -> Layout:
        """A layout for a new tensor."""
        frame = frame_of(shape)
        pixels, slices, uniform, _ = block or Block(copy_pixels(frame[4], self.limits))
        whole_rows = uniform and frame[1] > 4 * slices
        format = format or self.precision
        row = self._agreed.row(frame)
        return make_layout(
            frame, self.limits, format, pixels, slices, whole_rows=whole_rows, row=row
        )

    def shader(self, title: str, target: Layout) -> Shader:
        return Shader(title, target, self.limits, self._agreed.ragged)

    def draw(self, kernel: Kernel, shape: Shape, **sources: Placed | Parameter | None) -> Placed:
        """Add a pass. `sources` are named as the kernel's samplers; `weights` may be uniforms."""
        target = Buffer(kernel.target.grid.texture)
        self.draw_into(target, 0, kernel, shape, sources)
        return Placed(target, view_of(kernel.target, shape))

    def draw_into(
        self,
        target: Buffer,
        top: int,
        kernel: Kernel,
        shape: Shape,
        sources: Mapping[str, Placed | Parameter | None],
    ) -> None:
        """Add a pass that fills a buffer's rows from `top` on."""
        buffers = {
            name: source.buffer if isinstance(source, Placed) else source
            for name, source in sources.items()
            if source is not None
        }
        unsampled = None if "weights" in kernel.samplers else buffers.get("weights")
        uniforms = unsampled if isinstance(unsampled, Parameter) else None
        sampled = tuple(buffers[name] for name in kernel.samplers)
        self.passes.append(Pass(kernel, sampled, target, uniforms, self.name, shape, top))
        if self._announce:
            self._announce(kernel)

    def parameter(
        self,
        values: Sequence[Value],
        recipe: Hashable,
        pack: Callable[..., np.ndarray],
        spec: TextureSpec | UniformSpec,
    ) -> Parameter:
        """Data that `pack` makes on the host from the values' arrays."""
        sources = tuple(filter(None, map(self.source, values)))
        if len(sources) < len(values):
            raise ValueError("a convolution's weight and bias must be constants or inputs")
        self.parameters.append(Parameter(sources, recipe, pack, spec))
        return self.parameters[-1]

    def _input(self, value: Value) -> Placed:
        position = self._positions[value]
        resident = self._views[position]
        view = resident or view_of(flat_layout(value.size, self.limits), value.shape)
        placed = Placed(Buffer(view.layout.grid.texture), view)
        self.inputs.append(Transfer(position, placed, resident is not None, value.name))
        return placed

    def _constant(self, value: Value, lane_axis: int | None, format: str) -> Placed:
        shape = value.shape
        order = list(range(len(shape)))
        if lane_axis is not None and shape[lane_axis] > 1:
            order.append(order.pop(lane_axis))
        stored = padded = tuple(shape[axis] for axis in order)
        if lane_axis is not None and shape[lane_axis] > 1:
            padded = (*stored[:-1], 4 * ceil_div(stored[-1], 4))
        layout = flat_layout(math.prod(padded), self.limits, format)
        pack = partial(_pack_constant, tuple(order), padded)
        parameter = self.parameter([value], (tuple(order), padded), pack, layout.grid.texture)
        return self.move(
            Placed(parameter, view_of(layout, padded)),
            ops.Slice(tuple(map(range, stored))),
            undo(order),
        )


def undo(order: Sequence[int]) -> ops.Transpose:
    """The transposition that reverses another."""
    return ops.Transpose(tuple(order.index(axis) for axis in range(len(order))))


def _pack_constant(order: Shape, padded: Shape, array: np.ndarray) -> np.ndarray:
    return pad_axes(array.transpose(order), padded)
