"""`compare`: one convolution by every method, with each one's times, error and shaders."""

from __future__ import annotations

import functools
import html
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyconv.core.activations import ActivationLike
from pyconv.core.geometry import Padding, PerAxis
from pyconv.core.graph import Graph
from pyconv.core.operations import ALGORITHMS, Conv
from pyconv.functions import conv_graph
from pyconv.reference import evaluate
from pyconv.runtime import Program, as_operand, resolve_backend
from pyconv.runtime.backend import device_info
from pyconv.webgl.timing import LONG_ENOUGH_MS

# A method is timed this often, or until the time is spent.
_REPEATS = 5
_PATIENCE_MS = 500
_COLUMNS = {
    "first_ms": "first ms",
    "upload_ms": "upload ms",
    "compute_ms": "compute ms",
    "readback_ms": "readback ms",
    "total_ms": "total ms",
    "gflops": "GFLOP/s",
}


@dataclass(frozen=True)
class Row:
    """One method: an `algorithm` of `conv`, or "numpy".

    `first_ms` includes planning and compiling. `total_ms` is a later call, host array to host
    array; its three parts are timed apart, so they need not add up to it. `gflops` is for the
    compute part. `error` is the largest absolute difference from a float64 result.
    """

    method: str
    first_ms: float
    upload_ms: float
    compute_ms: float
    readback_ms: float
    total_ms: float
    gflops: float
    error: float
    glsl: str = field(repr=False)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The table that `compare` returns. `output` is the result of its first row."""

    rows: tuple[Row, ...]
    output: np.ndarray
    renderer: str

    def __repr__(self) -> str:
        table = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([method.ljust(first), *map(str.rjust, cells, widths)])
            for method, *cells in table
        ]
        return "\n".join([self._caption(), *lines])

    def _repr_html_(self) -> str:
        lines = [f"<caption>{html.escape(self._caption())}</caption>"]
        for number, cells in enumerate(self._cells()):
            tag = "td" if number else "th"
            line = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
            lines.append(f"<tr>{line}</tr>")
        return "\n".join(["<table>", *lines, "</table>"])

    def _caption(self) -> str:
        return f"Output {self.output.shape} on {self.renderer}"

    def _cells(self) -> list[list[str]]:
        table = [["method", *_COLUMNS.values(), "error"]]
        for row in self.rows:
            numbers = [f"{getattr(row, name):.2f}" for name in _COLUMNS]
            table.append([row.method, *numbers, f"{row.error:.1e}"])
        return table


def compare(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike = None,
    channels_last: bool = False,
    backend: str = "auto",
    precision: str = "float32",
    progress: Callable[[float], object] | None = None,
) -> Comparison:
    """Run `conv` with each GPU algorithm and with numpy, and return a table of the results.

    The arguments are those of `conv`. Without WebGL there is only the numpy row. `progress` is
    called with the fraction done after each method.

    >>> table = compare(np.ones((1, 2, 8, 8)), np.ones((4, 2, 3, 3)))
    >>> table.output.shape, table.rows[-1].method, table.rows[-1].error
    ((1, 4, 6, 6), 'numpy', 0.0)
    """
    given = {"x": x, "weight": weight} | ({} if bias is None else {"bias": bias})
    arrays = [np.asarray(as_operand(name, value)) for name, value in given.items()]
    describe = functools.partial(
        conv_graph,
        x=arrays[0].shape,
        weight=arrays[1].shape,
        bias=None if bias is None else arrays[2].shape,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        activation=activation,
        channels_last=channels_last,
    )
    plain = describe()
    programs = {"numpy": Program(plain, "numpy", precision)}
    renderer = "numpy"
    if resolve_backend(backend) == "webgl":
        renderer = device_info()["renderer"]
        graphs = {name: describe(algorithm=name) for name in ALGORITHMS}
        programs = {name: Program(graphs[name], "webgl", precision) for name in graphs} | programs
    expected = _in_float64(plain, arrays)
    rows: list[Row] = []
    outputs: list[np.ndarray] = []
    for method, program in programs.items():
        row, output = _measure(method, program, arrays, expected)
        rows.append(row)
        outputs = outputs or [output]
        if progress:
            progress(len(rows) / len(programs))
    return Comparison(tuple(rows), outputs[0], renderer)


def _in_float64(graph: Graph, arrays: Sequence[np.ndarray]) -> np.ndarray:
    known = dict(zip(graph.inputs, arrays, strict=True))
    for value in graph.values:
        if value.operation is None:
            known[value] = np.asarray(known.get(value, value.data), np.float64)
        else:
            known[value] = evaluate(value.operation, *(known[each] for each in value.operands))
    return known[graph.outputs[0]]


def _measure(
    method: str, program: Program, arrays: Sequence[np.ndarray], expected: np.ndarray
) -> tuple[Row, np.ndarray]:
    """A method's row and its result."""
    output, first = _timed(program, arrays)
    totals = [_timed(program, arrays, LONG_ENOUGH_MS)[1]]
    while len(totals) < _REPEATS and sum(totals) < _PATIENCE_MS:
        totals.append(_timed(program, arrays, LONG_ENOUGH_MS)[1])
    total = statistics.median(totals)
    upload, compute, readback, glsl = 0.0, total, 0.0, ""
    if method != "numpy":
        steps = program.profile(arrays)[1]
        upload, compute, readback = (
            math.fsum(step.ms or 0 for step in steps if step.kind in kinds)
            for kinds in (("upload",), ("draw", "numpy"), ("readback",))
        )
        shaders = {step.glsl: step.kernel for step in steps if step.glsl}
        glsl = "\n\n".join(f"// Kernel: {kernel}\n{text}" for text, kernel in shaders.items())
    gflops = _count_operations(program.graph) / (compute * 1e6) if compute else 0.0
    error = _largest_error(output, expected)
    return Row(method, first, upload, compute, readback, total, gflops, error, glsl), output


def _timed(
    program: Program, arrays: Sequence[np.ndarray], least_ms: float = 0
) -> tuple[np.ndarray, float]:
    """The result, and the mean time of as many runs as fill `least_ms`."""
    start, runs = time.perf_counter(), 0
    while True:
        (output,) = program.run(arrays)
        spent, runs = 1e3 * (time.perf_counter() - start), runs + 1
        if spent >= least_ms:
            return output, spent / runs


def _count_operations(graph: Graph) -> int:
    """Two for each multiply-add of the graph's convolution."""
    (conv,) = (value for value in graph.values if isinstance(value.operation, Conv))
    return 2 * conv.size * math.prod(conv.operands[1].shape[1:])


def _largest_error(output: np.ndarray, expected: np.ndarray) -> float:
    """A NaN or Inf counts as no error where it is expected, and as an infinite one elsewhere."""
    differs = (output != expected) & ~(np.isnan(output) & np.isnan(expected))
    largest = np.abs(output[differs] - expected[differs]).max(initial=0)
    return math.inf if np.isnan(largest) else float(largest)
