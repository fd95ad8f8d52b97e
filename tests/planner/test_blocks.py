"""Every block that the rule can pick, in every kernel that takes one, on the real context.

Small shapes get small blocks, and a software renderer never gets uniform weights, so these tests
replace the rule's estimate with one that favours the block under test. They also drop the software
renderer's ways of reading and packing, so that the shaders are those of a graphics card.
"""

import numpy as np
import pytest

from pyconv.core.geometry import make_window
from pyconv.core.graph import Graph, apply, placeholder
from pyconv.core.operations import MatMul, Pool
from pyconv.planner.blocking import Block
from pyconv.reference import evaluate
from tests.cases.convolutions import Case, check_results, make_case, random_case
from tests.cases.oracle import assert_close, noise

BLOCKS = [(pixels, slices) for slices in (1, 2, 4, 8) for pixels in range(1, 8 // slices + 1)]


def with_blocks(jobs):
    """For each (block, case or (graph, inputs)): the result, and the blocks of its passes."""
    from dataclasses import replace

    from pyconv import functions
    from pyconv.planner import blocking
    from pyconv.runtime import Program
    from pyconv.webgl import device
    from tests.cases.convolutions import compute_twice

    estimate, results, chosen = blocking.estimate, [], []

    def favour(work, block, limits):
        chosen[-1] |= block == wanted
        return block != wanted

    gpu = device.current()
    limits, gpu.limits = gpu.limits, replace(gpu.limits, software=False, samples=False)
    blocking.estimate = favour
    try:
        for wanted, job in jobs:  # noqa: B007
            blocking.choose_block.cache_clear()
            functions._programs.clear()
            chosen.append(False)
            if isinstance(job, tuple):
                results += Program(job[0], "webgl").run(job[1])
            else:
                results += compute_twice([job], backend="webgl")
    finally:
        blocking.estimate, gpu.limits = estimate, limits
        blocking.choose_block.cache_clear()
        functions._programs.clear()
    return results, chosen


def check_convolutions(browser, jobs):
    results, chosen = browser.call(with_blocks, jobs)
    assert all(chosen), "the rule was never offered a block"
    cases = [case for _, case in jobs]
    check_results(cases, results, map(Case.expected, cases))


@pytest.mark.parametrize("uniform", [False, True])
def test_dense(browser, uniform):
    jobs = []
    for seed, block in enumerate(BLOCKS):
        geometry = {"stride": 1 + seed % 2, "dilation": 1 + (seed % 3 == 0), "padding": 1}
        case = make_case((2, 9, 4, 29), (37, 9, 2, 2), seed=seed, **geometry)
        jobs.append((Block(*block, uniform), case))
    check_convolutions(browser, jobs)


def test_transposed(browser):
    case = make_case((2, 4, 3, 15), (4, 37, 3, 3), transposed=True, stride=2, padding=1)
    check_convolutions(browser, [(Block(*b), case) for b in BLOCKS if b[0] == 1 or b[0] % 2 == 0])


def test_a_single_column_runs_as_a_row(browser):
    case = make_case((2, 5, 3, 29, 1), (6, 5, 2, 3, 1), padding=(1, 1, 0))
    check_convolutions(browser, [(Block(8), case)])


def test_depthwise(browser):
    case = make_case((2, 7, 4, 29), (7, 1, 3, 3), groups=7, padding=1)
    check_convolutions(browser, [(Block(pixels), case) for pixels in range(1, 9)])


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 330), marks=pytest.mark.slow)])
def test_random_geometries_in_wide_blocks(browser, seeds):
    wide = [Block(8, 1, True), Block(4, 2, True), Block(7), Block(2, 4, True), Block(4, 2)]
    jobs = [(wide[seed % len(wide)], random_case(5000 + seed)) for seed in seeds]
    jobs = [(block, case) for block, case in jobs if case.weight[0].size * block.slices < 700]
    results, chosen = browser.call(with_blocks, jobs)
    assert sum(chosen) > len(seeds) / 6
    cases = [case for _, case in jobs]
    check_results(cases, results, map(Case.expected, cases))


@pytest.mark.parametrize(
    ("operation", "shapes", "blocks"),
    [
        (MatMul(), [(2, 19, 6), (2, 6, 37)], BLOCKS),
        (Pool(make_window((4, 29), (2, 3), 2, 1), "max"), [(2, 5, 4, 29)], BLOCKS[:8]),
    ],
    ids=["matmul", "pool"],
)
def test_other_kernels(browser, operation, shapes, blocks):
    inputs = tuple(map(placeholder, shapes))
    arrays = [noise(seed, *shape) for seed, shape in enumerate(shapes)]
    job = Graph(inputs, (apply(operation, *inputs),)), arrays
    results, chosen = browser.call(with_blocks, [(Block(*block), job) for block in blocks])
    assert all(chosen)
    for block, result in zip(blocks, results, strict=True):
        assert_close(result, evaluate(operation, *map(np.float64, arrays)), label=block)
