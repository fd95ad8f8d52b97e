"""Work written once, as a generator, and driven either straight through or from an event loop.

A job yields the fraction that is done. It yields the same fraction twice to say that its next
step would block until the GPU has caught up.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

from pyconv.webgl import device

T = TypeVar("T")
Job: TypeAlias = Generator[float, None, T]

PAUSE_SECONDS = 0.03  # the work that is queued between two pauses, and so the delay of a cancel


def finish(job: Job[T]) -> T:
    """Run a job to its end."""
    try:
        while True:
            next(job)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


async def finish_async(job: Job[T], progress: Callable[[float], object] | None = None) -> T:
    """Run a job, leaving the event loop free. `progress` gets rising fractions that end with 1."""
    previous, reported = -1.0, 0.0
    stride = countdown = 1  # a wait costs a few milliseconds, so a fast GPU gets longer stretches
    paused = time.monotonic()
    try:
        while True:
            try:
                fraction = next(job)
            except StopIteration as end:
                result: T = end.value
                break
            countdown -= 1
            if countdown < 1 or fraction == previous or time.monotonic() - paused > PAUSE_SECONDS:
                gpu = device.opened()
                await (gpu.drain() if gpu else asyncio.sleep(0))
                quick = time.monotonic() - paused < PAUSE_SECONDS
                stride = countdown = min(2 * stride, 16) if quick else max(stride // 2, 1)
                paused = time.monotonic()
                if progress and reported < fraction < 1:
                    progress(reported := fraction)
            previous = fraction
    finally:
        job.close()
    if progress:
        progress(1.0)
    return result


def within(job: Job[T], start: float, stop: float) -> Job[T]:
    """A job whose fractions run from `start` to `stop`, as part of a larger one."""
    try:
        while True:
            yield start + (stop - start) * next(job)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    finally:
        job.close()
