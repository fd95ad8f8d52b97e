"""`compare` and `explain`."""

import time
from dataclasses import replace

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import ALGORITHMS, make_case
from tests.cases.oracle import assert_close, noise


def test_a_row_for_each_method(run):
    def compare(case, backend):
        seen = []
        arrays = case.x, case.weight, case.bias
        table = pyconv.compare(*arrays, **case.arguments, backend=backend, progress=seen.append)
        return table, seen

    case = make_case((1, 8, 40, 40), (8, 8, 3, 3), padding=1)
    table, seen = run(compare, case)
    methods = [*ALGORITHMS, "numpy"] if run.backend == "webgl" else ["numpy"]
    assert [row.method for row in table.rows] == methods
    assert seen == sorted(seen) and seen[-1] == 1
    assert_close(table.output, case.expected())
    assert table.rows[0].error == pytest.approx(np.abs(table.output - case.expected()).max())
    for row in table.rows:
        assert 0 < row.error < 1e-4
        assert row.gflops * row.compute_ms * 1e6 == pytest.approx(2 * 8 * 8 * 9 * 40 * 40)
        assert ("#version 300 es" in row.glsl) == (row.method != "numpy")
        assert f"<td>{row.method}</td>" in table._repr_html_()
    assert len({row.glsl for row in table.rows}) == len(methods)
    assert [line.split()[0] for line in str(table).splitlines()[2:]] == methods


def test_an_expected_nan_is_no_error():
    x = noise(0, 1, 1, 9)
    x[..., 2], x[..., 7] = np.nan, np.inf
    assert pyconv.compare(x, np.ones((1, 1, 2))).rows[-1].error < 1e-6


def test_the_name_of_the_renderer_stays_text():
    table = replace(pyconv.compare(np.ones((1, 1, 3)), np.ones((1, 1, 2))), renderer="<b>GPU")
    assert "&lt;b&gt;GPU" in table._repr_html_()


def test_im2col_skips_the_patch_matrix_of_a_pointwise_kernel(browser):
    def name_kernels(kernel):
        x, weight = np.ones((1, 8, 6, 6)), np.ones((8, 8, kernel, kernel))
        steps = pyconv.explain(x, weight, algorithm="im2col", backend="webgl")
        return " ".join(step.kernel for step in steps)

    pointwise, wider = browser.call(name_kernels, 1), browser.call(name_kernels, 3)
    assert "im2col" in wider and "im2col" not in pointwise
    assert "matmul" in wider and "matmul" in pointwise


def test_a_call_shorter_than_a_tick_of_the_clock_has_a_time(monkeypatch):
    clock = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: round(clock(), 2))
    (row,) = pyconv.compare(np.ones((1, 1, 4)), np.ones((1, 1, 2)), backend="numpy").rows
    assert row.total_ms > 0 and row.gflops > 0
