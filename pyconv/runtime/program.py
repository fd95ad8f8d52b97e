"""`Program`: a graph that runs on either back end, whatever its size and through lost contexts."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.compose import to_channels_first, to_channels_last
from pyconv.core.geometry import Shape
from pyconv.core.graph import Graph, Value, apply, placeholder
from pyconv.core.layout import Limits
from pyconv.errors import ContextLostError
from pyconv.kernels.shader import Kernel
from pyconv.planner.lowering import make_plan
from pyconv.planner.plan import Plan, Step
from pyconv.planner.splitting import halve
from pyconv.reference import evaluate
from pyconv.runtime.backend import (
    BACKENDS,
    PRECISIONS,
    SMALLEST_BUDGET,
    Settings,
    check_choice,
    check_size,
    choose_device,
)
from pyconv.runtime.jobs import Job, finish, within
from pyconv.runtime.stepwise import OFFLOADED, run_stepwise
from pyconv.runtime.tensor import Tensor
from pyconv.webgl import device
from pyconv.webgl.device import Device
from pyconv.webgl.parameters import HostArray
from pyconv.webgl.replay import Resident, Run
from pyconv.webgl.timing import time_steps

Operand: TypeAlias = np.ndarray | Tensor
Resides: TypeAlias = bool | tuple[bool, ...]

PLANS_KEPT = 8  # per program: its inputs can lie on the GPU in more than one way
MOST_LOSSES = 4  # of the context, in one run


class Program:
    """A graph, planned at its first run and replayed after that.

    Inputs are float32 arrays or Tensors, in the order of the graph's. `resident` tells, for all the
    outputs or for each, whether it is given as a Tensor.
    """

    def __init__(self, graph: Graph, backend: str = "auto", precision: str = "float32") -> None:
        self.graph = graph
        self.backend = check_choice("backend", backend, BACKENDS)
        self.precision = check_choice("precision", precision, PRECISIONS)
        for value in graph.values:
            if not isinstance(value.operation, ops.Movement) or value in graph.outputs:
                check_size(value.shape, value.name or "a result")
        self._empty = any(value.size == 0 for value in graph.values)
        self._plans: dict[object, tuple[Limits, Plan | None]] = {}

    def run(self, inputs: Sequence[Operand], resident: Resides = False) -> list[Any]:
        """The outputs."""
        return finish(self.job(inputs, resident))

    def job(
        self, inputs: Sequence[Operand], resident: Resides = False, ceiling: int | None = None
    ) -> Job[list[Any]]:
        """`run` as a job. `ceiling` lowers the memory budget, after a failed allocation."""
        refusals = losses = 0
        run: Run | None
        while (gpu := self._device()) is not None:
            residents = _residents(inputs)
            compiling: list[object] = []
            plan = self._plan(gpu, residents, resident, ceiling, compiling)
            if plan is None:
                return (yield from self._in_steps(inputs, resident, gpu, ceiling))
            try:
                run = Run(gpu, plan, Settings.budget)
                run.load(_host_arrays(plan, inputs), residents)
                results = yield from run.finish()
                return [Tensor(each) if isinstance(each, Resident) else each for each in results]
            except ContextLostError:
                gpu.close()
                losses += 1
                if losses == MOST_LOSSES:
                    raise
            except MemoryError as error:
                gpu.shrink(0)
                refusals += 1
                if refusals > 1 and plan.bytes <= SMALLEST_BUDGET:
                    piece = f"{plan.bytes:,} bytes"
                    raise MemoryError(f"{error}, even for a piece of {piece}") from None
            run = None  # free its textures
            if max(refusals, losses) > 1:  # a lack of memory may also cost the context
                ceiling = max(plan.bytes // 2, SMALLEST_BUDGET)
        return (yield from self._in_steps(inputs, resident))

    def explain(self, inputs: Sequence[Operand | Shape], resident: Resides = False) -> list[Step]:
        """The steps of a run, with their shaders. An array may be given as just its shape."""
        gpu = self._device()
        if gpu and (plan := self._plan(gpu, _residents(inputs), resident)):
            return plan.steps()
        steps = []
        for value in self.graph.values:
            kernel = type(value.operation).__name__
            if gpu and isinstance(value.operation, OFFLOADED):
                steps.append(Step("draw", f"{kernel} in pieces", value.name, value.shape))
            elif value.operation:
                steps.append(Step("numpy", kernel, value.name, value.shape))
        return steps

    def profile(
        self, inputs: Sequence[Operand], resident: Resides = False
    ) -> tuple[list[Any], list[Step]]:
        """The outputs, and the steps with their times once everything is compiled and cached."""
        steps, gpu = self.explain(inputs, resident), self._device()
        times: list[float] = []
        if gpu and (plan := self._plan(gpu, _residents(inputs), resident)):
            outputs = self.run(inputs, resident)
            run = Run(device.current(), plan, Settings.budget)
            times = time_steps(run, _host_arrays(plan, inputs), _residents(inputs))
        else:
            outputs = finish(self._in_steps(inputs, resident, gpu, times=times))
        return outputs, [replace(step, ms=ms) for step, ms in zip(steps, times, strict=True)]

    def _device(self) -> Device | None:
        gpu = choose_device(self.backend)
        return None if self._empty else gpu

    def _plan(
        self,
        gpu: Device,
        residents: Sequence[Resident | None],
        resident: Resides,
        ceiling: int | None = None,
        compiling: list[object] | None = None,
    ) -> Plan | None:
        """The plan, or None if it fits no textures, or not the memory that is left.

        Given a list to keep them in, a new plan's programs compile while the rest is planned.
        """
        views = [each.view if each else None for each in residents]
        key = resident, *views
        limits, plan = self._plans.get(key, (None, None))
        if limits is not gpu.limits:
            try:
                stays = self._each(resident)
                announce = None if compiling is None else partial(_compile, gpu, compiling)
                plan = make_plan(self.graph, views, stays, gpu.limits, self.precision, announce)
            except MemoryError:
                plan = None
            if len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = gpu.limits, plan
        return plan if plan and plan.bytes <= _room(gpu, ceiling) else None

    def _each(self, resident: Resides) -> tuple[bool, ...]:
        return resident if isinstance(resident, tuple) else (resident,) * len(self.graph.outputs)

    def _in_steps(
        self,
        inputs: Sequence[Operand],
        resident: Resides,
        gpu: Device | None = None,
        ceiling: int | None = None,
        times: list[float] | None = None,
    ) -> Job[list[Any]]:
        arrays = []
        for each in inputs:
            if not isinstance(each, Tensor):
                arrays.append(np.asarray(each))
            elif gpu and (on_gpu := each.resident()):
                sizes = tuple(factor.size for factor in on_gpu.view.factors)
                parts = _read_in_parts(each, sizes, tuple(map(range, sizes)), _room(gpu, ceiling))
                arrays.append((yield from within(parts, 0, 0)).reshape(each.shape))
            else:
                arrays.append((yield from within(each.read(copy=False), 0, 0)))
        offload = partial(self._piece, ceiling) if gpu else None
        results = yield from run_stepwise(self.graph, arrays, offload, times)
        pairs = zip(results, self._each(resident), strict=True)
        return [Tensor(array) if stays else array for array, stays in pairs]

    def _piece(
        self, ceiling: int | None, value: Value, operands: list[np.ndarray]
    ) -> Job[np.ndarray]:
        """One operation of a graph that is too large: alone, else in halves, else on numpy."""
        assert value.operation is not None
        inputs = tuple(placeholder(operand.shape) for operand in value.operands)
        alone = apply(value.operation, *inputs, name=value.name)
        was_alone = (self.graph.inputs, self.graph.outputs) == (value.operands, (value,))
        result = halve(alone) if was_alone else alone
        if result is None:
            return evaluate(value.operation, *operands)
        program = Program(Graph(inputs, (result,)), self.backend, self.precision)
        (array,) = yield from program.job(operands, False, ceiling)
        return np.asarray(array)


def _compile(gpu: Device, programs: list[object], kernel: Kernel) -> None:
    with contextlib.suppress(ContextLostError):  # the run finds that out too, and starts again
        programs.append(gpu.program(kernel))


def _room(gpu: Device, ceiling: int | None) -> int:
    """The bytes that a run may take."""
    room = max(Settings.budget - gpu.bytes_in_tensors, SMALLEST_BUDGET)
    return room if ceiling is None else min(room, ceiling)


def _residents(inputs: Sequence[Operand | Shape]) -> list[Resident | None]:
    return [each.resident() if type(each) is Tensor else None for each in inputs]


def _host_arrays(plan: Plan, inputs: Sequence[Operand]) -> list[HostArray | None]:
    arrays: list[HostArray | None] = [None] * len(inputs)
    for position in plan.host_inputs:
        each = inputs[position]
        arrays[position] = (each.frozen(), True) if isinstance(each, Tensor) else (each, False)
    return arrays


def _read_in_parts(
    tensor: Tensor, sizes: Shape, part: tuple[range, ...], room: int
) -> Job[np.ndarray]:
    """Read back part of a tensor, seen with one axis per factor so that no slice is copied."""
    if 8 * math.prod(map(len, part)) > room:
        axis = next(axis for axis, kept in enumerate(part) if len(kept) > 1)
        middle, halves = len(part[axis]) // 2, []
        for kept in (part[axis][:middle], part[axis][middle:]):
            half = (*part[:axis], kept, *part[axis + 1 :])
            halves.append((yield from _read_in_parts(tensor, sizes, half, room)))
        return np.concatenate(halves, axis)
    x = placeholder(tensor.shape)
    y = apply(ops.Slice(part), apply(ops.Reshape(sizes), x))
    (array,) = yield from Program(Graph((x,), (y,)), "webgl").job([tensor])
    return np.asarray(array)


@lru_cache(maxsize=64)
def identity(shape: Shape, channels_last: bool = False) -> Program:
    """The program that moves a tensor to or from the GPU."""
    x = y = placeholder(shape)
    if channels_last:
        y = to_channels_last(apply(ops.Elementwise(), to_channels_first(x)))
    return Program(Graph((x,), (y,)))
