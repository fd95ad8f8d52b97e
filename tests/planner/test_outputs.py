"""Small outputs come back together, and each is still an array of its own."""

import numpy as np
import pytest

from pyconv.core import operations as ops
from pyconv.core.activations import Activation
from pyconv.core.graph import Graph, apply, constant, placeholder
from pyconv.core.layout import Limits
from pyconv.runtime import Program
from tests.cases.oracle import noise
from tests.planner.test_plans import plan_of

SHAPES = [(1,), (2, 3, 5, 7), (), (1, 1025), (3, 1, 40, 41), (1, 5, 500, 500), (4,)]


def rectified(shapes):
    inputs = tuple(map(placeholder, shapes))
    return inputs, [apply(ops.Elementwise(activation=Activation("relu")), x) for x in inputs]


def run_thrice(graph, arrays, resident):
    from pyconv.runtime import Program

    program = Program(graph, "webgl")
    for scale in (3, 2, 1):
        results = program.run([np.asarray(array * scale) for array in arrays], resident)
    results = [np.asarray(result) for result in results]
    pairs = [(a, b) for index, a in enumerate(results) for b in results[:index]]
    return results, any(np.shares_memory(a, b) for a, b in pairs)


@pytest.mark.parametrize("resident", [False, (False, True) + (False,) * 9])
def test_outputs_of_every_kind_and_size(browser, resident):
    inputs, outputs = rectified(SHAPES)
    turned = apply(ops.Transpose((3, 1, 0, 2)), outputs[1])
    graph = Graph(inputs, (*outputs, outputs[3], turned, inputs[4], constant(np.arange(6))))
    arrays = [np.asarray(noise(seed, *shape)) for seed, shape in enumerate(SHAPES)]
    results, shared = browser.call(run_thrice, graph, arrays, resident)
    assert not shared
    for result, expected in zip(results, Program(graph, "numpy").run(arrays), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("shapes", "groups"),
    [(SHAPES, [6, 1]), (SHAPES[:1], [1]), ([(1025,)] * 1030, [1023, *[1] * 7])],
)
def test_a_tray_takes_what_fits_the_weakest_device(shapes, groups):
    inputs, outputs = rectified(shapes)
    plan = plan_of(Graph(inputs, tuple(outputs)), Limits())
    assert [len(ends) for ends in plan.readbacks] == groups
    assert plan.readbacks[0][0].placed.view.layout.grid.pages == 1
