"""Inputs of the kinds that other browser convolution libraries got wrong."""

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import ALGORITHMS, Case, check_cases, compute_twice, make_case
from tests.cases.oracle import assert_close, convolve, noise

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


@each_algorithm
def test_reported_geometries(run, algorithm):
    cases = [
        make_case((1, 8, 12, 12), (64, 1, 3, 3), groups=8, stride=2, padding=1),
        make_case((1, 1, 1024), (16, 1, 5), stride=2, padding=2),
        make_case((1, 3, 50), (5, 3, 4), padding="causal", dilation=3),
    ]
    check_cases(run, cases, algorithm=algorithm)


@pytest.mark.parametrize(
    "algorithm", ["auto", *(pytest.param(name, marks=pytest.mark.slow) for name in ALGORITHMS[1:])]
)
def test_wide_dilated_depthwise(run, algorithm):
    case = make_case((1, 960, 65, 65), (960, 1, 3, 3), groups=960, dilation=4, padding="same")
    check_cases(run, [case], algorithm=algorithm)


@each_algorithm
def test_each_item_of_a_batch_is_as_if_alone(run, algorithm):
    whole = make_case((3, 5, 7, 9), (6, 5, 3, 3), padding=1)
    alone = [Case(item[None], whole.weight, whole.bias, whole.arguments) for item in whole.x]
    together, *items = run(compute_twice, [whole, *alone], algorithm=algorithm)
    assert_close(together, np.concatenate(items), 1e-6)
    assert_close(together, whole.expected())


@each_algorithm
def test_same_puts_the_odd_padding_at_the_end(run, algorithm):
    case = make_case((1, 3, 10, 10), (4, 3, 3, 3), stride=2, padding="same")
    (y,) = run(compute_twice, [case], algorithm=algorithm)
    assert y.shape == (1, 4, 5, 5)
    assert_close(y, convolve(case.x, case.weight, case.bias, 2, [(0, 1), (0, 1)]))


@each_algorithm
def test_recycled_textures_leave_no_trace(run, algorithm):
    first = make_case((1, 1, 3, 3), (1, 1, 1, 1))
    others = [make_case((1, 4, 3, 3), (4, 4, 1, 1)), make_case((1, 2, 3, 3), (3, 2, 1, 1))]
    for case in others:
        case.x[...] = np.nan
    check_cases(run, [first, others[0], first, others[1], first], algorithm=algorithm)


def test_transposed(run):
    shapes = [
        ((1, 10, 4, 5), (10, 3, 3, 3), {"groups": 2, "stride": 2}),
        ((2, 21, 4, 5), (21, 2, 2, 3), {"groups": 3, "padding": 1}),
        ((1, 3, 8), (3, 2, 3), {"stride": 3, "padding": 1, "output_padding": 2}),
        ((1, 2, 3, 4, 5), (2, 3, 3, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
    ]
    cases = [make_case(x, weight, transposed=True, **rest) for x, weight, rest in shapes]
    assert [case.expected().shape for case in cases[2:]] == [(1, 2, 24), (1, 3, 6, 8, 10)]
    check_cases(run, cases)


@each_algorithm
def test_neighbour_counts_are_exact(run, algorithm):
    ring = np.array([[[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]])
    boards = [noise(side, 1, 1, side, side) > 0 for side in (200, 300)]
    cases = [Case(board, ring, None, {"padding": 1}) for board in boards]
    check_cases(run, cases, tolerance=0, algorithm=algorithm)


def test_grouped_layer_takes_the_kernel_of_one_group(run):
    def apply(x, kernel, backend):
        layer = pyconv.layers.Conv2D(256, 5, groups=2, use_bias=False, backend=backend)
        layer.set_weights([kernel])
        return layer(x)

    x, kernel = noise(0, 1, 9, 9, 96), noise(1, 5, 5, 48, 256)
    expected = convolve(x.transpose(0, 3, 1, 2), kernel.transpose(3, 2, 0, 1), groups=2)
    assert_close(run(apply, x, kernel), expected.transpose(0, 2, 3, 1))


def poisoned(case):
    """The case with a NaN or an Inf at a corner, at the end of a row, or inside."""
    cases = []
    for place, value in [(0, np.nan), (-1, np.inf), (case.x.size // 2 - 1, np.nan), (47, -np.inf)]:
        x = case.x.copy()
        x.flat[place] = value
        cases.append(Case(x, case.weight, case.bias, case.arguments, case.transposed))
    return cases


@each_algorithm
def test_a_nan_or_inf_touches_only_its_window_and_group(run, algorithm):
    cases = [
        make_case((2, 3, 6, 7), (5, 3, 3, 3), padding=1),
        make_case((2, 1, 9, 9), (1, 1, 3, 3), padding=2, dilation=2),
        make_case((2, 6, 5, 9), (6, 3, 2, 2), groups=2, stride=3),
        make_case((2, 5, 30), (10, 1, 3), groups=5, padding="causal"),
        make_case((2, 6, 3, 4, 5), (6, 1, 2, 2, 2), groups=6, padding="same"),
    ]
    check_cases(run, [each for case in cases for each in poisoned(case)], algorithm=algorithm)


def test_a_nan_or_inf_touches_only_what_it_is_scattered_to(run):
    cases = [
        make_case((2, 3, 4, 5), (3, 5, 3, 3), stride=2, padding=1, transposed=True),
        make_case((2, 6, 9), (6, 1, 2), stride=3, groups=3, transposed=True),
    ]
    check_cases(run, [each for case in cases for each in poisoned(case)])


@each_algorithm
def test_a_nan_in_one_filter_stays_in_its_channel(run, algorithm):
    case = make_case((1, 3, 5, 5), (6, 3, 2, 2))
    case.weight[1, 2, 1, 0], case.bias[4] = np.nan, np.inf
    check_cases(run, [case], algorithm=algorithm)


@each_algorithm
def test_windows_that_see_little_or_nothing(run, algorithm):
    cases = [
        make_case((1, 2, 1, 1), (3, 2, 3, 3), padding=9),
        make_case((1, 2, 4), (3, 2, 2), padding=[(40, 0)], stride=50),
        make_case((1, 2, 3), (3, 2, 3), padding=100_000, dilation=100_000),
        make_case((1, 2, 31, 33), (3, 2, 31, 33)),
        make_case((1, 1, 2000), (2, 1, 1025), padding="same"),
    ]
    check_cases(run, cases, algorithm=algorithm)
