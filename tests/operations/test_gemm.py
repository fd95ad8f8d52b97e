"""`gemm` in all four transpose forms, with every way to broadcast C."""

import numpy as np
import pytest

import pyconv
from tests.cases.oracle import assert_close, noise

SIZES = [(1, 1, 1), (1, 300, 10), (7, 5, 3), (33, 17, 1), (64, 32, 48), (130, 67, 41)]


def multiply_all(calls, backend):
    return [pyconv.gemm(*arrays, **options, backend=backend) for arrays, options in calls]


@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize("trans_a", [False, True])
def test_transpose_forms(run, trans_a, trans_b):
    calls, expected = [], []
    for seed, (rows, inner, columns) in enumerate(SIZES, start=2 * trans_a + trans_b):
        a, b = noise([seed, 0], rows, inner), noise([seed, 1], inner, columns)
        shape = [None, (), (columns,), (rows, 1), (1, columns), (rows, columns)][seed % 6]
        c = None if shape is None else noise([seed, 2], *shape)
        options = {"alpha": -0.5, "beta": 3, "trans_a": trans_a, "trans_b": trans_b}
        calls.append(((a.T.copy() if trans_a else a, b.T.copy() if trans_b else b, c), options))
        expected.append(-0.5 * a.astype(float) @ b + (0 if c is None else 3 * c))
    for call, y, wanted in zip(calls, run(multiply_all, calls), expected, strict=True):
        assert_close(y, wanted, label=call[0][0].shape)


def test_a_nan_touches_only_its_row_or_column(run):
    a, b = noise(0, 6, 7), noise(1, 7, 5)
    a[2, 6], b[0, 4] = np.nan, np.inf
    (y,) = run(multiply_all, [((a, b), {})])
    assert_close(y, np.einsum("mk,kn->mn", a, b, dtype=float))


def test_beta_of_zero_ignores_c(run):
    a, b = noise(0, 3, 4), noise(1, 4, 2)
    (y,) = run(multiply_all, [((a, b, np.full((3, 2), np.nan)), {"beta": 0})])
    assert_close(y, a @ b)


def test_empty_matrices(run):
    calls = [((np.ones((2, 0)), np.ones((0, 3)), [1, 2, 3]), {})]
    calls.append(((np.ones((0, 2)), np.ones((2, 3))), {}))
    no_products, no_rows = run(multiply_all, calls, expect_draws=False)
    np.testing.assert_array_equal(no_products, [[1, 2, 3]] * 2)
    assert no_rows.shape == (0, 3)


def test_tensors_as_every_operand(run):
    def multiply(a, b, c, backend):
        a, b, c = (pyconv.to_gpu(array) for array in (a, b, c))
        product = pyconv.gemm(a, b, c, backend=backend)
        return pyconv.gemm(product, product, trans_b=True, backend=backend).numpy()

    a, b, c = noise(0, 9, 6), noise(1, 6, 5), noise(2, 5)
    product = a.astype(float) @ b + c
    assert_close(run(multiply, a, b, c), product @ product.T)
