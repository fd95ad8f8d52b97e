"""The planner's entry: lowers each value of a graph in turn, then places the outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyconv.core import operations as ops
from pyconv.core.graph import Graph, Value, ancestry
from pyconv.core.layout import Limits, frame_of
from pyconv.core.view import View
from pyconv.kernels.epilogue import Epilogue
from pyconv.kernels.pool import pool
from pyconv.kernels.shader import Kernel
from pyconv.planner import generic
from pyconv.planner.blocking import Work
from pyconv.planner.builder import Builder
from pyconv.planner.convolution import lower_conv, without_unit_width
from pyconv.planner.outputs import place_outputs
from pyconv.planner.phases import by_phases
from pyconv.planner.plan import Placed, Plan
from pyconv.planner.product import lower_matmul
from pyconv.planner.slots import assign_slots
from pyconv.planner.splitting import shorten

LARGEST_REACH = 1 << 27  # of a stride, a span or a padding: shaders count in 32 bits


def make_plan(
    graph: Graph,
    views: Sequence[View | None],
    resident: Sequence[bool],
    limits: Limits,
    precision: str,
    announce: Callable[[Kernel], object] | None = None,
) -> Plan:
    """Plan a graph without empty tensors; MemoryError if some tensor fits no texture.

    `views` tells how each input lies on the GPU, or None for an array. `resident` tells which
    outputs stay there. `announce` is given each kernel as soon as it is written.
    """
    builder = Builder(graph, views, limits, precision, announce)
    _lower_all(builder, graph.values)
    outputs = place_outputs(builder, graph.outputs, resident)
    used = {end.placed.buffer for end in outputs}.union(*(each.sources for each in builder.passes))
    inputs = tuple(end for end in builder.inputs if end.placed.buffer in used)
    slots, homes = assign_slots(inputs, builder.passes, outputs)
    steps = inputs, tuple(builder.passes), tuple(outputs)
    return Plan(*steps, tuple(builder.parameters), slots, homes)


def _lower_all(builder: Builder, values: list[Value]) -> None:
    for value in values:
        operation = value.operation
        if operation is None or isinstance(operation, ops.Movement) or value in builder.placed:
            continue  # these are placed when something reads them
        builder.name = value.name
        if rewritten := without_unit_width(value) or by_phases(value) or shorten(value):
            _lower_all(builder, ancestry([rewritten]))
            builder.placed[value] = builder.get(rewritten)
            continue
        for axis in operation.window if isinstance(operation, ops.Conv | ops.Pool) else ():
            reach = axis.stride, axis.dilation, axis.span, abs(axis.before), abs(axis.after)
            if max(reach) > LARGEST_REACH:
                raise MemoryError(f"{axis} reaches further than {LARGEST_REACH:,} positions")
        match operation:
            case ops.Conv():
                placed = lower_conv(builder, value, operation)
            case ops.MatMul():
                placed = lower_matmul(builder, value, operation)
            case ops.Pool():
                placed = _lower_pool(builder, value, operation)
            case ops.Elementwise():
                placed = generic.lower_elementwise(builder, value, operation)
            case ops.Reduce():
                placed = generic.lower_reduce(builder, value, operation)
            case ops.Concat():
                placed = generic.lower_concat(builder, value, operation)
            case ops.Resample():
                placed = generic.lower_resample(builder, value, operation)
        builder.placed[value] = placed


def _lower_pool(builder: Builder, value: Value, operation: ops.Pool) -> Placed:
    x = builder.get(value.operands[0], 1)
    block = builder.block(Work(frame_of(value.shape), operation.window, lanes=0), x)
    x = builder.native(x, block)
    scale = None
    if len(value.operands) > 1:
        scale = builder.move(builder.get(value.operands[1]), ops.Expand(value.shape))
    shader = builder.shader(f"{operation.kind} pool", builder.layout(value.shape, block))
    epilogue = Epilogue(operand=scale and scale.view, join="x * {0}")
    kernel = pool(shader, operation, x.view.layout, epilogue)
    return builder.draw(kernel, value.shape, x=x, extra=scale)
