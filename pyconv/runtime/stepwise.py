"""A graph computed one operation at a time, with its values on the host in between.

This is the whole numpy back end, and the way a graph runs that is too large for the GPU.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from pyconv.core.graph import Graph, Value
from pyconv.core.operations import Conv, MatMul
from pyconv.reference import evaluate
from pyconv.runtime.jobs import Job, within

Offload: TypeAlias = Callable[[Value, list[np.ndarray]], Job[np.ndarray]]

OFFLOADED = (Conv, MatMul)  # numpy does the others in less time than the transfers take


def run_stepwise(
    graph: Graph,
    inputs: Sequence[np.ndarray],
    offload: Offload | None = None,
    times: list[float] | None = None,
) -> Job[list[np.ndarray]]:
    """The outputs, as arrays that share memory with nothing.

    `offload` computes the `OFFLOADED` operations in place of numpy. Each operation's
    milliseconds are added to `times`.
    """
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    arrays |= {value: value.data for value in graph.values if value.data is not None}
    taken = list(arrays.values())
    steps = [(value, value.operation) for value in graph.values if value.operation is not None]
    for done, (value, operation) in enumerate(steps):
        start = time.perf_counter()
        operands = [arrays[operand] for operand in value.operands]
        if offload is None or not isinstance(operation, OFFLOADED):
            arrays[value] = evaluate(operation, *operands)
        else:
            share = done / len(steps), (done + 1) / len(steps)
            arrays[value] = yield from within(offload(value, operands), *share)
        del operands
        for expired in graph.expiry[value]:
            del arrays[expired]
        if times is not None:
            times.append(1e3 * (time.perf_counter() - start))
        yield (done + 1) / len(steps)

    outputs = []
    for value in graph.outputs:
        array = arrays[value]
        if not array.flags.carray or any(np.may_share_memory(array, other) for other in taken):
            array = array.copy()
        taken.append(array)
        outputs.append(array)
    return outputs
