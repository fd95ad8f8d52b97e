"""Transposed convolutions of long strides or windows, which run as forward ones."""

import math

import numpy as np
import pytest

from pyconv.core.activations import make_activation
from pyconv.core.geometry import Axis
from pyconv.core.graph import Graph, apply, placeholder
from pyconv.core.operations import Conv
from pyconv.planner.phases import by_phases
from pyconv.reference import evaluate
from pyconv.runtime import Program
from tests.cases.convolutions import Case, check_results, compute_twice, make_case
from tests.cases.oracle import assert_close, noise


def random_axis(random, stride, taps):
    """Its padding may lengthen the output, or crop more than a window."""
    while True:
        before, after = random.integers(-stride - 1, stride * taps + 2, 2).tolist()
        axis = Axis(int(random.integers(1, 5)), stride * taps, stride, 1, before, after, True)
        if axis.output > 0:
            return axis


def random_layer(seed):
    """A convolution with a residual or none, as a graph, and its inputs."""
    random = np.random.default_rng(seed)
    rank, groups = 1 + seed % 3, int(random.choice([1, 1, 2, 3]))
    strides = [*random.integers(1, 4, rank - 1).tolist(), int(random.integers(1, 10))]
    taps = random.integers(1, 4, rank).tolist()
    taps[-1] += 9 * (strides[-1] < 3)
    window = tuple(random_axis(random, *each) for each in zip(strides, taps, strict=True))
    size, kernel = [axis.size for axis in window], [axis.kernel for axis in window]
    conv = Conv(window, groups, make_activation("relu" if seed % 2 else None))
    channels, filters = groups * int(random.integers(64, 68)), int(random.integers(1, 9))
    shapes = [(1 + seed % 2, channels, *size), (channels, filters, *kernel), (groups * filters,)]
    if seed % 4 < 2:
        shapes.append(conv.shape(*shapes))
    inputs = tuple(map(placeholder, shapes))
    arrays = [noise([seed, index], *shape) for index, shape in enumerate(shapes)]
    arrays[0].flat[random.integers(arrays[0].size)] = np.nan
    return Graph(inputs, (apply(conv, *inputs),)), arrays


def check_layer(result, graph, arrays):
    expected = evaluate(graph.outputs[0].operation, *map(np.float64, arrays))
    np.testing.assert_array_equal(np.isnan(result), np.isnan(expected))
    assert_close(np.nan_to_num(result), np.nan_to_num(expected))


@pytest.mark.parametrize("seed", range(40))
def test_the_forward_form_gives_the_same_values_and_the_same_nans(seed):
    graph, arrays = random_layer(seed)
    forward = Graph(graph.inputs, (by_phases(graph.outputs[0]),))
    assert not any(getattr(value.operation, "transposed", False) for value in forward.values)
    check_layer(Program(forward, "numpy").run(arrays)[0], graph, arrays)


def run_layers(layers):
    from pyconv.runtime import Program

    programs = [(Program(graph, "webgl"), arrays) for graph, arrays in layers]
    return [(program.run(arrays)[0], program.explain(arrays)) for program, arrays in programs]


def test_random_layers_on_the_gpu(browser):
    layers = [random_layer(seed) for seed in range(12)]
    for (result, steps), layer in zip(browser.call(run_layers, layers), layers, strict=True):
        check_layer(result, *layer)
        (sums,) = (step for step in steps if step.kernel.startswith("dense"))
        phases = math.prod(axis.stride for axis in layer[0].outputs[0].operation.window)
        assert sums.shape[1] >= phases * result.shape[1]


def test_through_the_function(browser):
    cases = [
        make_case((1, 32, 40), (32, 16, 16), transposed=True, stride=8, padding=4, relu=True),
        make_case((2, 8, 5, 6), (8, 1, 9, 9), transposed=True, stride=3, padding="same"),
        make_case((1, 64, 3, 4), (64, 5, 4, 4), transposed=True, stride=4, channels_last=True),
    ]
    results = browser.call(compute_twice, cases, backend="webgl")
    check_results(cases, results, map(Case.expected, cases))
