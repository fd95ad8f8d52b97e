"""`Program`: a graph that runs on either back end, whatever its size and through lost contexts."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.compose import to_channels_first, to_channels_last
from pyconv.core.geometry import Shape
from pyconv.core.graph import Graph, Value, apply, placeholder
from pyconv.core.layout import Limits
from pyconv.core.view import View
from pyconv.errors import ContextLostError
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
    resolve_backend,
)
from pyconv.runtime.jobs import Job, finish, finish_async, within
from pyconv.runtime.tensor import Tensor
from pyconv.webgl import device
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
        self._plans: dict[object, tuple[Limits, Plan | None, int, set[int]]] = {}

    def run(self, inputs: Sequence[Operand], resident: Resides = False) -> list[Any]:
        """The outputs."""
        return finish(self.job(inputs, resident))

    async def run_async(
        self,
        inputs: Sequence[Operand],
        resident: Resides = False,
        progress: Callable[[float], object] | None = None,
    ) -> list[Any]:
        """`run`, leaving the event loop free."""
        return await finish_async(self.job(inputs, resident), progress)

    def job(
        self, inputs: Sequence[Operand], resident: Resides = False, ceiling: int | None = None
    ) -> Job[list[Any]]:
        """`run` as a job. `ceiling` lowers the memory budget, after a failed allocation."""
        refusals = losses = 0
        while resolve_backend(self.backend) == "webgl" and not self._empty:
            gpu = device.opened()
            assert gpu is not None
            residents = [each.resident() if isinstance(each, Tensor) else None for each in inputs]
            plan, size, from_host = self._plan(gpu.limits, residents, resident)
            room = max(Settings.budget - gpu.bytes_in_tensors, SMALLEST_BUDGET)
            if plan is None or size > min(room, ceiling or room):
                return (yield from self._stepwise(inputs, resident, ceiling, on_gpu=True))
            try:
                run = Run(gpu, plan, Settings.budget)
                run.load(_host_arrays(inputs, from_host), residents)
                results = yield from run.finish()
            except ContextLostError:
                gpu.close()
                losses += 1
                if losses == MOST_LOSSES:
                    raise
                if losses > 1:  # browsers also answer a lack of memory by taking the context
                    ceiling = max(size // 2, SMALLEST_BUDGET)
            except MemoryError as error:
                run = None
                gpu.shrink(0)
                refusals += 1
                if refusals > 1 and size <= SMALLEST_BUDGET:
                    raise MemoryError(f"{error}, even for a piece of {size:,} bytes") from None
                if refusals > 1:
                    ceiling = max(size // 2, SMALLEST_BUDGET)
            else:
                return [Tensor(each) if isinstance(each, Resident) else each for each in results]
        return (yield from self._stepwise(inputs, resident, None, on_gpu=False))

    def explain(self, inputs: Sequence[Operand | Shape], resident: Resides = False) -> list[Step]:
        """The steps of a run, with their shaders. An array may be given as just its shape."""
        plan = self._whole_plan(inputs, resident)
        if plan is not None:
            return plan.steps()
        on_gpu = resolve_backend(self.backend) == "webgl" and not self._empty
        steps = []
        for value in self.graph.values:
            if value.operation is not None:
                kernel = type(value.operation).__name__
                if on_gpu and not isinstance(value.operation, ops.Movement):
                    steps.append(Step("draw", f"{kernel} in pieces", value.name, value.shape))
                else:
                    steps.append(Step("numpy", kernel, value.name, value.shape))
        return steps

    def profile(
        self, inputs: Sequence[Operand], resident: Resides = False
    ) -> tuple[list[Any], list[Step]]:
        """The outputs, and the steps with their times once everything is compiled and cached."""
        steps = self.explain(inputs, resident)
        plan = self._whole_plan(inputs, resident)
        times: list[float] = []
        if plan is None:
            on_gpu = any(step.kind == "draw" for step in steps)
            outputs = finish(self._stepwise(inputs, resident, None, on_gpu=on_gpu, times=times))
        else:
            outputs, gpu = self.run(inputs, resident), device.current()
            residents = [each.resident() if isinstance(each, Tensor) else None for each in inputs]
            hosts = _host_arrays(inputs, self._plan(gpu.limits, residents, resident)[2])
            times = time_steps(Run(gpu, plan, Settings.budget), hosts, residents)
        return outputs, [replace(step, ms=ms) for step, ms in zip(steps, times, strict=True)]

    def _whole_plan(self, inputs: Sequence[Operand | Shape], resident: Resides) -> Plan | None:
        if resolve_backend(self.backend) == "numpy" or self._empty:
            return None
        gpu = device.current()
        residents = [each.resident() if isinstance(each, Tensor) else None for each in inputs]
        plan, size, _ = self._plan(gpu.limits, residents, resident)
        return (
            plan if size <= max(Settings.budget - gpu.bytes_in_tensors, SMALLEST_BUDGET) else None
        )

    def _plan(
        self, limits: Limits, residents: Sequence[Resident | None], resident: Resides
    ) -> tuple[Plan | None, int, set[int]]:
        """The plan, or None if no textures hold it; its bytes; and the inputs it reads as arrays."""
        views: list[View | None] = [each and each.view for each in residents]
        key = resident, *views
        entry = self._plans.get(key)
        if entry is None or entry[0] is not limits:
            try:
                plan = make_plan(self.graph, views, self._each(resident), limits, self.precision)
            except MemoryError:
                entry = limits, None, 0, set()
            else:
                origins = [s.origin for each in plan.parameters for s in each.sources]
                from_host = {end.position for end in plan.inputs if not end.resident}
                from_host |= {origin for origin in origins if isinstance(origin, int)}
                entry = limits, plan, plan.bytes, from_host
            if len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = entry
        return entry[1:]

    def _each(self, resident: Resides) -> tuple[bool, ...]:
        return resident if isinstance(resident, tuple) else (resident,) * len(self.graph.outputs)

    def _stepwise(
        self,
        inputs: Sequence[Operand],
        resident: Resides,
        ceiling: int | None,
        *,
        on_gpu: bool,
        times: list[float] | None = None,
    ) -> Job[list[Any]]:
        """Compute one operation at a time, with the values on the host in between."""
        graph = self.graph
        arrays: dict[Value, np.ndarray] = {}
        for value, operand in zip(graph.inputs, inputs, strict=True):
            arrays[value] = operand if isinstance(operand, np.ndarray) else operand.numpy()
        given = [*arrays.values(), *(v.data for v in graph.values if v.data is not None)]
        total = sum(value.operation is not None for value in graph.values)
        done = 0
        for value in graph.values:
            if value.data is not None:
                arrays[value] = value.data
            if (operation := value.operation) is None:
                continue
            start = time.perf_counter()
            operands = [arrays[operand] for operand in value.operands]
            if on_gpu and not isinstance(operation, ops.Movement):
                piece = self._piece(value, operands, ceiling)
                arrays[value] = yield from within(piece, done / total, (done + 1) / total)
            else:
                arrays[value] = evaluate(operation, *operands)
            if times is not None:
                times.append(1e3 * (time.perf_counter() - start))
            del operands
            for expired in graph.expiry[value]:
                del arrays[expired]
            done += 1
            yield done / total
        outputs: list[Any] = []
        for value, stays in zip(graph.outputs, self._each(resident), strict=True):
            array = arrays[value]
            shared = any(np.may_share_memory(array, other) for other in given)
            given.append(array)
            if stays:
                outputs.append(Tensor(array))
            else:
                outputs.append(
                    np.array(array, order="C", copy=shared or not array.flags.writeable or None)
                )
        return outputs

    def _piece(
        self, value: Value, operands: list[np.ndarray], ceiling: int | None
    ) -> Job[np.ndarray]:
        """One operation of a graph that is too large: alone, or else in halves, or else on numpy."""
        assert value.operation is not None
        inputs = tuple(placeholder(operand.shape) for operand in value.operands)
        alone = apply(value.operation, *inputs, name=value.name)
        if [v for v in self.graph.values if v.operation] == [
            value
        ] and self.graph.inputs == value.operands:
            halves = halve(alone)
            if halves is None:
                return evaluate(value.operation, *operands)
            alone = halves
        program = Program(Graph(inputs, (alone,)), self.backend, self.precision)
        (array,) = yield from program.job(operands, False, ceiling)
        return np.asarray(array)


def _host_arrays(inputs: Sequence[Operand], needed: set[int]) -> list[HostArray | None]:
    arrays: list[HostArray | None] = [None] * len(inputs)
    for position in needed:
        each = inputs[position]
        arrays[position] = (
            HostArray(each.frozen(), True) if isinstance(each, Tensor) else HostArray(each, False)
        )
    return arrays


@lru_cache(maxsize=64)
def identity(shape: Shape, channels_last: bool = False) -> Program:
    """The program that moves a tensor to or from the GPU."""
    x = y = placeholder(shape)
    if channels_last:
        y = to_channels_last(apply(ops.Elementwise(), to_channels_first(x)))
    return Program(Graph((x,), (y,)))
