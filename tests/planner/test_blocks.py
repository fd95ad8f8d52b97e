"""Every block that the rule can pick, in every kernel that takes one, on the real context.

Small shapes get small blocks, and a software renderer never gets uniform weights or sums in
parts, so these tests replace the rule's estimate with one that favours the block under test. They
also drop the software renderer's ways of reading and packing, so that the shaders are those of a
graphics card.
"""

import numpy as np
import pytest

from pyconv.core.activations import make_activation
from pyconv.core.geometry import make_window
from pyconv.core.graph import Graph, apply, placeholder
from pyconv.core.operations import Conv, MatMul, Pool
from pyconv.planner.blocking import Block
from pyconv.reference import evaluate
from tests.cases.convolutions import Case, check_results, make_case, random_case
from tests.cases.oracle import TOLERANCE, assert_close, noise

BLOCKS = [(pixels, slices) for slices in (1, 2, 4, 8) for pixels in range(1, 8 // slices + 1)]


def with_blocks(jobs, precision="float32"):
    """For each (block, case or (graph, inputs)): the result, and the blocks of its passes."""
    from pyconv import functions
    from pyconv.planner import blocking
    from pyconv.runtime import Program
    from tests.cases.cards import card_limits
    from tests.cases.convolutions import compute_twice

    estimate, results, chosen = blocking.estimate, [], []

    def favour(work, block, limits):
        chosen[-1] |= block == wanted
        return block != wanted

    blocking.estimate = favour
    try:
        with card_limits():
            for wanted, job in jobs:  # noqa: B007
                blocking.choose_block.cache_clear()
                functions._programs.clear()
                chosen.append(False)
                if isinstance(job, tuple):
                    results += Program(job[0], "webgl", precision).run(job[1])
                else:
                    results += compute_twice([job], backend="webgl", precision=precision)
    finally:
        blocking.estimate = estimate
        blocking.choose_block.cache_clear()
        functions._programs.clear()
    return results, chosen


def check_convolutions(browser, jobs, precision="float32"):
    results, chosen = browser.call(with_blocks, jobs, precision)
    assert all(chosen), "the rule was never offered a block"
    cases = [case for _, case in jobs]
    tolerance = 1e-2 if precision == "float16" else TOLERANCE
    check_results(cases, results, map(Case.expected, cases), tolerance)


@pytest.mark.parametrize("uniform", [False, True])
def test_dense(browser, uniform):
    jobs = []
    for seed, block in enumerate(BLOCKS):
        geometry = {"stride": 1 + seed % 2, "dilation": 1 + (seed % 3 == 0), "padding": 1}
        case = make_case((2, 9, 4, 29), (37, 9, 2, 2), seed=seed, **geometry)
        jobs.append((Block(*block, uniform), case))
    check_convolutions(browser, jobs)


def test_sums_in_parts(browser):
    image = {"x_shape": (2, 64, 3, 29), "weight_shape": (9, 64, 2, 3), "padding": 1}
    jobs = [
        (Block(pixels, parts=2 << pixels % 3), make_case(**image, relu=pixels % 2))
        for pixels in range(1, 9)
    ]
    jobs += [
        (Block(1, parts=8), make_case((1, 128, 1, 1), (12, 128, 1, 1))),
        (Block(1, parts=2), make_case((1, 16, 3), (1, 16, 3))),
        (Block(7, parts=2), make_case((3, 24, 40), (1, 24, 11), stride=2)),
        (Block(3, parts=4), make_case((1, 48, 3, 4, 5), (4, 48, 2, 2, 2), channels_last=True)),
        (Block(4, parts=4), make_case((2, 32, 3, 5), (32, 6, 3, 3), transposed=True, stride=2)),
    ]
    check_convolutions(browser, jobs)


@pytest.mark.parametrize("activation", [None, "relu", ("clip", -0.5, 0.25), "silu"])
def test_the_residual_and_the_activation_follow_the_last_part(browser, activation):
    shapes = [(2, 32, 4, 13), (10, 32, 3, 3), (10,), (2, 10, 4, 13)]
    operation = Conv(make_window((4, 13), (3, 3), 1, 1), activation=make_activation(activation))
    inputs = tuple(map(placeholder, shapes))
    arrays = [noise(seed, *shape) for seed, shape in enumerate(shapes)]
    arrays[0][0, 30, 0, 0] = np.nan
    job = Graph(inputs, (apply(operation, *inputs),)), arrays
    results, chosen = browser.call(with_blocks, [(Block(7, parts=parts), job) for parts in (1, 4)])
    expected = evaluate(operation, *map(np.float64, arrays))
    assert all(chosen) and np.isnan(expected).sum() == 40
    for result in results:
        np.testing.assert_allclose(result, expected, 1e-4, 1e-4)


def test_float16_weights_in_pairs(browser):
    subnormal = make_case((1, 8, 4, 29), (6, 8, 3, 3))
    subnormal.x, subnormal.weight, subnormal.bias = subnormal.x * 4e3, subnormal.weight * 2e-5, None
    jobs = [
        (Block(8), subnormal),
        (Block(7), make_case((1, 9, 4, 29), (6, 9, 3, 3), padding=1)),
        (Block(4, 2), make_case((1, 3, 4, 29), (9, 3, 2, 3))),
        (Block(8), make_case((2, 1, 4, 29), (5, 1, 3, 3))),  # an odd number of vectors to a step
        (Block(5), make_case((2, 7, 4, 29), (7, 1, 3, 3), groups=7)),
        (Block(6, parts=4), make_case((1, 32, 4, 29), (6, 32, 1, 1), relu=True)),
        (Block(8, 1, True), make_case((1, 9, 4, 29), (6, 9, 3, 3))),
    ]
    check_convolutions(browser, jobs, "float16")


def test_transposed(browser):
    case = make_case((2, 4, 3, 15), (4, 37, 3, 3), transposed=True, stride=2, padding=1)
    check_convolutions(browser, [(Block(*b), case) for b in BLOCKS if b[0] == 1 or b[0] % 2 == 0])


def test_a_single_column_runs_as_a_row(browser):
    case = make_case((2, 5, 3, 29, 1), (6, 5, 2, 3, 1), padding=(1, 1, 0))
    check_convolutions(browser, [(Block(8), case)])


def as_on_a_card(cases):
    """The results of convolutions with a graphics card's plans, and the kernels that each took."""
    import pyconv
    from tests.cases.cards import card_limits
    from tests.cases.convolutions import compute_twice

    with card_limits():
        steps = [pyconv.explain(case.x, case.weight, **case.arguments) for case in cases]
        kernels = [" ".join(step.kernel for step in each) for each in steps]
        return compute_twice(cases, backend="webgl"), kernels


def test_many_weights_on_few_positions_run_as_a_product(browser):
    cases = [
        make_case((1, 1024, 1, 1), (513, 1024, 1, 1), relu=True),
        make_case((7, 1021, 1), (514, 1021, 1), channels_last=True),
        make_case((2, 256, 3, 4), (230, 256, 3, 3), stride=2, padding=1),
    ]
    results, kernels = browser.call(as_on_a_card, cases)
    assert all("matmul" in each for each in kernels)
    check_results(cases, results, map(Case.expected, cases))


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
        (MatMul(), [(2, 19, 6), (2, 6, 37)], BLOCKS[:8]),
        (MatMul(), [(2, 7, 6), (2, 6, 37)], BLOCKS[8:]),
        (
            MatMul(0.5, 2.0, make_activation("silu")),
            [(2, 19, 64), (1, 64, 37), (19, 1)],
            [(pixels, 1, False, 2 << pixels % 3) for pixels in range(1, 9)],
        ),
        (MatMul(), [(1, 1, 64), (1, 64, 10), (10,)], [(1, 1, False, 8)]),
        (MatMul(), [(3, 5, 16), (3, 16, 1)], [(5, 1, False, 2)]),
        (Pool(make_window((4, 29), (2, 3), 2, 1), "max"), [(2, 5, 4, 29)], BLOCKS[:8]),
    ],
    ids=["matmul", "matmul of few rows", "matmul in parts", "one row", "one column", "pool"],
)
def test_other_kernels(browser, operation, shapes, blocks):
    inputs = tuple(map(placeholder, shapes))
    arrays = [noise(seed, *shape) for seed, shape in enumerate(shapes)]
    job = Graph(inputs, (apply(operation, *inputs),)), arrays
    results, chosen = browser.call(with_blocks, [(Block(*block), job) for block in blocks])
    assert all(chosen)
    for block, result in zip(blocks, results, strict=True):
        assert_close(result, evaluate(operation, *map(np.float64, arrays)), label=block)
