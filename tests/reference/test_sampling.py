"""Pooling and resampling against their definitions, one output at a time."""

import itertools

import numpy as np
import pytest

from pyconv.core.geometry import Axis
from pyconv.core.operations import Pool, Resample, Taps
from pyconv.reference import evaluate
from tests.cases.oracle import assert_close


@pytest.mark.parametrize("kind", ["max", "sum"])
def test_pool(kind):
    random = np.random.default_rng(0)
    for _ in range(150):
        numbers = random.integers([3, 1, 1, 1, -1, -1], [12, 6, 4, 3, 5, 5], (2, 6)).tolist()
        rows, columns = window = tuple(Axis(*six) for six in numbers)
        if min(rows.output, columns.output) < 1:
            continue
        x = random.normal(size=(1, 1, rows.size, columns.size))
        x.flat[random.integers(x.size)] = np.nan
        expected = np.empty((rows.output, columns.output))
        for (i, down), (j, across) in itertools.product(*(enumerate(a.sources()) for a in window)):
            seen = x[0, 0][np.ix_(down[down >= 0], across[across >= 0])]
            expected[i, j] = seen.max(initial=-np.inf) if kind == "max" else seen.sum()
        assert_close(evaluate(Pool(window, kind), x, np.array(2.0))[0, 0], 2 * expected, 1e-13)


def test_resample_skips_missing_taps_and_fills_missing_outputs():
    x = np.array([[1.0, 2.0, np.nan], [10.0, 20.0, np.nan]])
    rows = Taps(0, np.array([[1], [-1], [0]]))
    columns = Taps(1, np.array([[0, 1], [1, -1], [-1, 0], [2, 0]]), np.full((4, 2), 0.5))
    expected = [[15, 10, 7, np.nan], [7, 7, 7, 7], [1.5, 1, 7, np.nan]]
    np.testing.assert_array_equal(evaluate(Resample((rows, columns), fill=7), x), expected)
