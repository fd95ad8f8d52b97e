"""How every engine is sampled: time-boxed medians, with the input changed at each sample."""

import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchmarks.workload import TimeBox

MOST_CALLS = 257


@dataclass(frozen=True)
class Timing:
    """A median in milliseconds, the number of samples behind it, and the last input's index."""

    ms: float
    samples: int
    last_index: int


async def sample_median(sample: Callable[[int], Awaitable[float]], box: TimeBox) -> Timing:
    """The median of `sample(1)`, `sample(0)`, ... in a time box. The first third is a warm-up."""
    times: list[float] = []
    start = time.perf_counter()
    while True:
        index = (len(times) + 1) % 2
        times.append(await sample(index))
        spent = time.perf_counter() - start
        if spent >= box.limit or (spent >= box.seconds and len(times) >= box.samples):
            kept = times[len(times) // 3 :]
            return Timing(statistics.median(kept), len(kept), index)


async def sample_resident(
    run: Callable[[int, int], Awaitable[float]], box: TimeBox, count: int | None = None
) -> Timing:
    """The time that one more call adds to a queue of calls that ends in a wait for the GPU.

    `run(index, count)` makes `count` calls and waits. Each sample is the difference between a long
    queue and a queue of one, per call, so whatever an engine pays for its wait cancels.
    """
    calls = count or await _choose_count(run, 1000 * box.seconds / box.samples)

    async def sample(index: int) -> float:
        single = await run(1 - index, 1)
        return (await run(index, calls) - single) / (calls - 1)

    return await sample_median(sample, box)


async def _choose_count(run: Callable[[int, int], Awaitable[float]], goal_ms: float) -> int:
    """The length of a queue that takes about `goal_ms` longer than a queue of one."""
    single, count = await run(0, 1), 3
    while count < MOST_CALLS:
        extra = await run(0, count) - single
        if extra > goal_ms / 3:
            return max(3, min(MOST_CALLS, 1 + round((count - 1) * goal_ms / extra)))
        count = min(MOST_CALLS, 4 * count - 3)
    return count
