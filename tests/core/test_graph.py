"""Operations refuse operands that do not fit, and graphs know the order and life of values."""

import numpy as np
import pytest

from pyconv.core import compose
from pyconv.core import operations as ops
from pyconv.core.geometry import Axis
from pyconv.core.graph import Graph, apply, constant, placeholder
from pyconv.runtime import Program
from tests.cases.graphs import random_graph
from tests.cases.oracle import assert_close, noise

WINDOW = (Axis(5, 3),)


@pytest.mark.parametrize(
    ("operation", "shapes", "message"),
    [
        (ops.Conv(WINDOW), [(1, 2, 6), (4, 2, 3), (4,)], "window does not match"),
        (ops.Conv(WINDOW), [(1, 2, 5), (4, 2, 2), (4,)], "kernel"),
        (ops.Conv(WINDOW), [(1, 2, 5), (4, 2, 3), (4,), (1, 4, 5)], "residual"),
        (ops.MatMul(), [(2, 3, 4), (3, 4, 5)], "cannot multiply"),
        (ops.MatMul(), [(1, 3, 4), (1, 4, 5), (3,)], "cannot broadcast"),
        (ops.Pool((Axis(2, 3),), "max"), [(1, 1, 2)], "larger than"),
        (ops.Elementwise("add"), [(2, 3), (2,)], "broadcast"),
        (ops.Reduce("sum", (2,)), [(2, 3)], "axes"),
        (ops.Concat(0), [(2, 3), (2, 4)], "cannot join"),
        (ops.Resample((ops.Taps(0, np.array([[2]])),)), [(2,)], "outside"),
        (ops.Reshape((4,)), [(2, 3)], "cannot reshape"),
        (ops.Transpose((0, 0)), [(2, 3)], "not an order"),
        (ops.Slice((range(3),)), [(2,)], "outside"),
        (ops.Expand((3,)), [(1, 3)], "cannot broadcast"),
    ],
)
def test_operands_that_do_not_fit(operation, shapes, message):
    with pytest.raises(ValueError, match=message):
        apply(operation, *map(placeholder, shapes))


def test_values_come_after_their_operands_and_expire_after_their_last_use():
    for seed in range(40):
        graph = random_graph(seed).graph
        live = set()
        for value in graph.values:
            assert value not in live and live.issuperset(value.operands)
            live = (live | {value}) - set(graph.expiry[value])
        assert live == set(graph.outputs)


def test_a_chain_deeper_than_the_recursion_limit():
    x = y = placeholder((1,))
    for _ in range(5000):
        y = apply(ops.Elementwise(), y)
    assert len(Graph((x,), (y,)).values) == 5001


def compute(value):
    return Program(Graph((), (value,)), "numpy").run([])[0]


@pytest.mark.parametrize(
    ("a", "b"), [((3, 4), (4, 5)), ((2, 1, 3, 4), (6, 4, 5)), ((3, 4), (2, 4, 5))]
)
def test_stacks_of_matrices_broadcast(a, b):
    a, b, c = noise(0, *a), noise(1, *b), noise(2, 3, 1)
    product = compose.matmul(constant(a), constant(b), constant(c), alpha=2, beta=3)
    assert_close(compute(product), 2 * a @ b + 3 * c)


def test_softmax_of_large_numbers():
    x = constant(np.array([1000, 1001, -np.inf]))
    expected = np.array([1, np.e, 0]) / (1 + np.e)
    assert_close(compute(compose.softmax(x, (0,))), expected)
    logarithm = compute(compose.softmax(x, (0,), log=True))
    assert_close(logarithm, np.append(np.log(expected[:2]), -np.inf))
