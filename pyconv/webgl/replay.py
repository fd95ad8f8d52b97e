"""Running a plan on a device: its GL calls are worked out once, then replayed."""

from __future__ import annotations

import math
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyconv.core.layout import ceil_div
from pyconv.core.view import CHANNEL_AXIS, View
from pyconv.planner.draws import LONGEST_DRAW
from pyconv.planner.plan import Buffer, Parameter, Plan, Transfer
from pyconv.webgl.bridge import GL, lost
from pyconv.webgl.commands import FLUSH_COST, PASS_COST, BoundPass, Stretch, write_stretches
from pyconv.webgl.device import Device, totals
from pyconv.webgl.parameters import HostArray, recipe_of
from pyconv.webgl.resources import Texture, bands

SCRIPTS_KEPT = 64  # per plan, one for each set of textures and weights that it has run on
DRAWN = 0.96  # the fraction of a run that is done when only reading back is left


class Storage:
    """A texture that results hold. It returns to the pool when the last of them goes."""

    def __init__(self, device: Device, texture: Texture) -> None:
        self.device, self.texture = device, texture
        device.bytes_in_tensors += texture.bytes

    def __del__(self) -> None:
        self.device.bytes_in_tensors -= self.texture.bytes
        self.device.recycle(self.texture)


@dataclass(slots=True)
class Resident:
    """A tensor on the GPU."""

    storage: Storage
    view: View


class Binding:
    """A plan's programs, weights and draws on one device.

    A run's *resources* are one list: the scratch slots, the resident inputs, then the parameters.
    """

    def __init__(self, device: Device, plan: Plan) -> None:
        programs = [device.program(each.kernel) for each in plan.passes]
        self.index: dict[Buffer | Parameter, int] = dict(plan.homes.items())
        self.resources: list[Any] = [None] * len(plan.slots)
        for end in plan.inputs:
            if end.resident:
                self._add(end.placed.buffer, None)
        self.arguments: list[tuple[int, Parameter, Hashable]] = []
        for parameter in plan.parameters:
            origins = [source.origin for source in parameter.sources]
            arrays = [origin for origin in origins if not isinstance(origin, int)]
            if len(arrays) == len(origins):
                self._add(parameter, device.parameters.of_constants(parameter, arrays))
            else:
                recipe = repr(recipe_of(parameter))  # a string remembers its hash
                self.arguments.append((self._add(parameter, None), parameter, recipe))
        pairs = zip(plan.passes, programs, strict=True)
        self.passes = [BoundPass(each, program, self.index) for each, program in pairs]
        self._scripts: dict[Hashable, list[Stretch] | None] = {}
        self.cost = sum(draw.cost for each in self.passes for draw in each.draws)

    def _add(self, buffer: Buffer | Parameter, resource: Any) -> int:
        self.index[buffer] = len(self.resources)
        self.resources.append(resource)
        return self.index[buffer]

    def script(self, gl: GL, resources: list[Any]) -> Iterable[Stretch]:
        """The calls of all the passes. Those that recur are kept, bound."""
        key = tuple([resource.serial for resource in resources])
        if script := self._scripts.get(key):
            return script
        if key in self._scripts:
            script = list(write_stretches(gl, self.passes, resources, gl.all_at_once))
            self._scripts[key] = script
            return script
        if len(self._scripts) == SCRIPTS_KEPT:
            del self._scripts[next(iter(self._scripts))]
        self._scripts[key] = None
        return write_stretches(gl, self.passes, resources, gl.one_by_one)


class Run:
    """One run of a plan. It holds its own textures, so runs can overlap."""

    def __init__(self, device: Device, plan: Plan, budget: int) -> None:
        self.device, self.plan = device, plan
        textures = [device.reuse(spec) for spec in plan.slots]
        binding: Binding | None = device.bindings.get(plan)
        if binding is None or None in textures:
            needed = sum(s.bytes for s, t in zip(plan.slots, textures, strict=True) if t is None)
            needed += 0 if binding else sum(each.spec.bytes for each in plan.parameters)
            device.shrink(budget - needed)
            binding = device.bindings[plan] = binding or Binding(device, plan)
            textures = [
                texture or Texture(device.gl, device.ledger, spec)
                for texture, spec in zip(textures, plan.slots, strict=True)
            ]
        self.binding = binding
        self.resources: list[Any] = textures + binding.resources[len(textures) :]

    def load(
        self, inputs: Sequence[HostArray | None], residents: Sequence[Resident | None]
    ) -> None:
        """Put the inputs and the weights in place. The arrays may change afterwards."""
        for index, parameter, recipe in self.binding.arguments:
            sources: list[Any] = [
                inputs[origin] if isinstance(origin, int) else (origin, True)
                for origin, _, _ in parameter.sources
            ]
            self.resources[index] = self.device.parameters.of_arguments(parameter, recipe, sources)
        for position, (buffer, view), _, _, convert in self.plan.inputs:
            index = self.binding.index[buffer]
            if (resident := residents[position]) is not None:
                self.resources[index] = resident.storage.texture
            elif (host := inputs[position]) is not None:
                array = convert(host[0]) if convert else host[0]
                self.resources[index].write(array, view.layout.grid.texture)
                totals["uploads"] += 1
                self.device.gl.flush()
        if self.device.ledger.unchecked:  # now, before another run can use what failed
            self.device.check()

    def draw(self, script: Iterable[Stretch]) -> Generator[int, None, None]:
        """Issue the draws, pausing with the work done so far after each long stretch."""
        device = self.device
        done = paused = 0
        for play, cost, draws, passes in script:
            if done or device.queued > FLUSH_COST:
                device.flush()
            if done + cost - paused > LONGEST_DRAW and done > paused:
                paused = done
                yield done
            play()
            done += cost
            totals["draws"] += draws
            device.queued += cost + passes * PASS_COST

    def finish(self) -> Generator[float, None, list[np.ndarray | Resident]]:
        """Draw, and give the outputs. A fraction that repeats asks for a wait for the GPU."""
        device, total = self.device, self.binding.cost * 1.05
        for done in self.draw(self.binding.script(device.gl, self.resources)):
            yield done / total
        if self.plan.readbacks:
            device.queued = 0  # reading flushes
            yield DRAWN
            yield DRAWN
        elif device.queued > FLUSH_COST:
            device.flush()
        if device.ledger.unchecked:
            device.check()
        arrays: dict[int, np.ndarray] = {}
        for ends in self.plan.readbacks:
            arrays |= yield from self.read(ends)
        kept: dict[int, Storage] = {}
        outputs: list[np.ndarray | Resident] = []
        for end in self.plan.outputs:
            if not end.resident:
                outputs.append(arrays[end.position])
                continue
            index = self.binding.index[end.placed.buffer]
            if index not in kept:
                kept[index] = Storage(device, self.resources[index])
            outputs.append(Resident(kept[index], end.placed.view))
        if kept and device.gl.isContextLost():
            raise lost()
        for index in reversed(range(len(self.plan.slots))):  # the next run gets them in order
            if index not in kept:
                device.recycle(self.resources[index])
        return outputs

    def read(self, ends: list[Transfer]) -> Generator[float, None, dict[int, np.ndarray]]:
        """The outputs in one buffer, by position. A lone flat one lands straight in its array."""
        buffer, view = ends[0].placed
        texture, grid = self.resources[self.binding.index[buffer]], view.layout.grid
        row, rows = 4 * grid.width, grid.depth * ceil_div(grid.cells, grid.width)
        elements = np.empty(rows * row, np.float32)
        for start, layer, top, count in bands(grid.texture, 0, rows):
            if start:
                yield DRAWN + (1 - DRAWN) * start / rows
            texture.read(elements[start * row :][: count * row], grid.width, layer, top)
        totals["readbacks"] += len(ends)
        arrays = {}
        for position, (_, view), _, _, convert in ends:
            if convert:
                arrays[position] = convert(elements)
            else:
                first = view.origin[CHANNEL_AXIS]
                array = elements[first : first + math.prod(view.shape)].reshape(view.shape)
                arrays[position] = array.copy() if len(ends) > 1 else array
        return arrays
