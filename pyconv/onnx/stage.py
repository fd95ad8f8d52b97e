"""A stage: one graph on the back end, then the nodes that run on the host. It is only replayed."""

from __future__ import annotations

import time
from collections import ChainMap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyconv.onnx.model import Node
from pyconv.runtime import Job, Program, Step, as_operand
from pyconv.runtime.jobs import within


class Work(NamedTuple):
    """Nodes in order, the constants that they read, and the names that are wanted at the end."""

    nodes: list[Node]
    constants: dict[str, Any]
    outputs: tuple[str, ...]


class Export(NamedTuple):
    """A variable that outlives the graph: its output by position, or an earlier one by name."""

    name: str
    source: int | str
    dtype: np.dtype[Any]


def signature(variables: Mapping[str, Any]) -> Hashable:
    """All that a trace depends on."""
    return tuple(
        name if isinstance(x, list) else (name, x.shape, x.dtype, isinstance(x, np.ndarray))
        for name, x in variables.items()
    )


@dataclass(eq=False)
class Stage:
    """What runs for variables of one signature. `following` is the stage that last came next."""

    signature: Hashable
    program: Program | None
    arguments: list[str]  # the variables that the program takes
    resident: tuple[bool, ...]
    exports: list[Export]
    host: list[Node]
    rest: Work  # its constants serve the host nodes too
    places: dict[Node, str]  # "folded", "graph", "host" or "later"
    following: Stage | None = None

    def operands(self, variables: Mapping[str, Any]) -> list[Any]:
        """The program's inputs."""
        return [as_operand(name, variables[name]) for name in self.arguments]

    def job(
        self, variables: Mapping[str, Any], steps: list[Step] | None = None
    ) -> Job[dict[str, Any]]:
        """The variables that the rest of the work needs. With `steps`, also profile into that."""
        results: list[Any] = []
        share = 0.0 if self.program is None else 0.9 if self.host else 1.0
        if self.program is not None and steps is None:
            job = self.program.job(self.operands(variables), self.resident)
            results = yield from within(job, 0.0, share)
        elif self.program is not None and steps is not None:
            results, timed = self.program.profile(self.operands(variables), self.resident)
            steps += timed
        scope = {}
        for name, source, dtype in self.exports:
            x = results[source] if isinstance(source, int) else variables[source]
            scope[name] = x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else x
        for index, node in enumerate(self.host):
            start = time.perf_counter()
            outputs = node.evaluate(ChainMap(scope, self.rest.constants))
            if steps is not None:
                shape = getattr(next(iter(outputs.values())), "shape", ())
                spent = 1e3 * (time.perf_counter() - start)
                steps.append(Step("numpy", node.operator.name, node.label, shape, ms=spent))
            scope.update(outputs)
            for name in self._expiry[node]:
                scope.pop(name, None)
            yield share + (1 - share) * (index + 1) / len(self.host)
        return scope

    @cached_property
    def _expiry(self) -> dict[Node, list[str]]:
        """For each host node, the names that nothing reads after it."""
        read = {*self.rest.outputs, *(name for node in self.rest.nodes for name in node.needs)}
        expiry = {}
        for node in reversed(self.host):
            expiry[node] = [name for name in (*node.needs, *node.outputs) if name not in read]
            read.update(node.needs)
        return expiry
