"""The time of each step of a run."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence

from pyconv.webgl.commands import write_stretches
from pyconv.webgl.parameters import HostArray
from pyconv.webgl.replay import Resident, Run

LONG_ENOUGH_MS = 4.0  # browsers round their clocks to 0.1 ms or worse
MOST_REPEATS = 64


def time_steps(
    run: Run, inputs: Sequence[HostArray | None], residents: Sequence[Resident | None]
) -> list[float]:
    """Milliseconds for each of `run.plan.steps()`.

    WebGL's timer queries answer only after a return to the event loop. So a step is repeated
    until it outlasts the wait for the GPU, and the time of a bare wait is taken off.
    """
    device = run.device

    def clock(action: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            action()
        device.synchronize()
        return 1e3 * (time.perf_counter() - start)

    def measure(action: Callable[[], object]) -> float:
        once = clock(action, 1) - bare
        if once >= LONG_ENOUGH_MS:
            return once
        repeats = min(round(LONG_ENOUGH_MS / max(once, 1e-3)) + 1, MOST_REPEATS)
        return max(clock(action, repeats) - bare, 0) / repeats

    bare = sorted(clock(int, 0) for _ in range(7))[3]
    sizes = [end.placed.buffer.spec.bytes for end in run.plan.inputs if not end.resident]
    loading = measure(lambda: run.load(inputs, residents))
    times = [loading * size / sum(sizes) for size in sizes]
    for each in run.binding.passes:
        script = list(write_stretches(device.gl, [each], run.resources, device.gl.all_at_once))
        times.append(measure(lambda: deque(run.draw(script), 0)))  # noqa: B023
    shares: dict[int, float] = {}
    for ends in run.plan.readbacks:
        spent = measure(lambda: deque(run.read(ends), 0))  # noqa: B023
        shares |= {end.position: spent / len(ends) for end in ends}
    return times + [shares[position] for position in sorted(shares)]
