"""The numpy back end beside onnxruntime, on this machine's processor and outside any browser.

    python -m benchmarks.desktop               # both on all cores, by the clock
    OPENBLAS_NUM_THREADS=1 python -m benchmarks.desktop --one-thread

With one thread the times are processor times, which other load on the machine hardly changes.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import pyconv
from benchmarks.layers import FIXED
from benchmarks.workload import Layer

ROUNDS = 5  # the libraries take turns, so that a change in the machine's speed reaches both
REPEATS = 5
# Both libraries keep their threads spinning after a call, which would slow the other one.
SETTLING_SECONDS = 0.15


class Timing(NamedTuple):
    """One layer's median times, host array to host array."""

    name: str
    dense: bool
    pyconv_ms: float
    onnxruntime_ms: float


def measure(layers: Iterable[Layer] = FIXED, *, one_thread: bool = False) -> Iterator[Timing]:
    """Time each layer in both libraries, once their outputs are seen to agree."""
    for layer in layers:
        ours, theirs = _prepare(layer, one_thread)
        expected = theirs()
        if not np.abs(ours() - expected).max() <= 1e-4 * np.abs(expected).max():
            raise RuntimeError(f"pyconv and onnxruntime disagree on {layer.name}")
        clock = time.process_time if one_thread else time.perf_counter
        dense = layer.groups == 1 and not layer.transposed
        pause = 0 if one_thread else SETTLING_SECONDS
        rounds = [
            [_median_ms(call, clock, pause) for call in (ours, theirs)] for _ in range(ROUNDS)
        ]
        yield Timing(layer.name, dense, *np.median(rounds, axis=0).tolist())


def _prepare(layer: Layer, one_thread: bool) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """The layer as a call of pyconv and as a call of onnxruntime, on the same data."""
    import onnxruntime
    from onnx.numpy_helper import to_array

    from benchmarks.models import build_layer

    model = build_layer(layer)
    weight, bias = map(to_array, model.graph.initializer)
    x = np.random.default_rng(0).standard_normal(layer.shape, np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if one_thread else 0
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    arguments: dict[str, Any] = {
        "stride": layer.stride,
        "padding": layer.padding,
        "dilation": layer.dilation,
        "groups": layer.groups,
    }
    function: Callable[..., Any] = pyconv.conv_transpose if layer.transposed else pyconv.conv
    return (
        lambda: function(x, weight, bias, **arguments, activation="relu", backend="numpy"),
        lambda: session.run(None, {"input": x})[0],
    )


def _median_ms(call: Callable[[], object], clock: Callable[[], float], pause: float) -> float:
    time.sleep(pause)
    call()
    times = []
    for _ in range(REPEATS):
        start = clock()
        call()
        times.append(1e3 * (clock() - start))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the numpy back end beside onnxruntime.")
    parser.add_argument("--one-thread", action="store_true", help="set OPENBLAS_NUM_THREADS=1 too")
    print(f"{'layer':22}{'pyconv ms':>12}{'onnxruntime ms':>16}{'times as long':>15}")
    for name, _, ours, theirs in measure(one_thread=parser.parse_args().one_thread):
        print(f"{name:22}{ours:12.2f}{theirs:16.2f}{ours / theirs:15.2f}")


if __name__ == "__main__":
    main()
