"""Seeded random geometries and graphs against float64. The slow tests draw more of the same."""

import pytest

from tests.cases.convolutions import check_cases, random_case
from tests.cases.graphs import check_graphs


def batches(quick, total, size=50):
    """Ranges of seeds; those past the first `quick` seeds are slow."""
    return [
        pytest.param(
            range(start, start + size),
            id=f"from {start}",
            marks=[pytest.mark.slow] if start >= quick else [],
        )
        for start in range(0, total, size)
    ]


@pytest.mark.parametrize("seeds", batches(300, 600))
def test_tuned_convolutions(run, seeds):
    check_cases(run, [random_case(seed) for seed in seeds])


@pytest.mark.parametrize("seeds", batches(50, 300))
@pytest.mark.parametrize("algorithm", ["direct", "indexmap", "im2col"])
@pytest.mark.parametrize("run", ["webgl"], indirect=True)  # numpy has one method
def test_named_algorithms(run, algorithm, seeds):
    check_cases(run, [random_case(seed) for seed in seeds], algorithm=algorithm)


@pytest.mark.parametrize("seeds", batches(100, 300))
def test_transposed_convolutions(run, seeds):
    check_cases(run, [random_case(seed, transposed=True) for seed in seeds])


@pytest.mark.parametrize("seeds", batches(25, 100, size=25))
def test_tensors_in_and_out(run, seeds):
    check_cases(run, [random_case(1000 + seed, seed % 5 == 0) for seed in seeds], resident=True)


@pytest.mark.parametrize("seeds", batches(25, 100, size=25))
def test_float16_storage(run, seeds):
    cases = [random_case(2000 + seed, seed % 5 == 0) for seed in seeds]
    check_cases(run, cases, tolerance=1e-2, precision="float16")


@pytest.mark.parametrize("seeds", batches(70, 560, size=35))
def test_graphs(run, seeds):
    check_graphs(run, seeds)
