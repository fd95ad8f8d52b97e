"""What holds for every plan, checked without a browser."""

from dataclasses import replace

import numpy as np
import pytest

from pyconv.core.activations import make_activation
from pyconv.core.geometry import make_window
from pyconv.core.graph import Graph, apply, constant, placeholder
from pyconv.core.layout import Limits
from pyconv.core.operations import Conv
from pyconv.functions import conv_graph
from pyconv.planner import splitting
from pyconv.planner.draws import LONGEST_DRAW, cut_into_draws
from pyconv.planner.lowering import make_plan
from pyconv.planner.plan import Buffer
from pyconv.runtime import Program
from tests.cases.graphs import random_graph
from tests.cases.oracle import assert_close, noise

STRONG = Limits(side=8192, layers=2048, targets=8, uniform_bytes=65536, zero_outside=True)
WEAK = Limits(targets=2)
LARGE = [
    ((1, 1, 10_000_000), (4, 1, 9)),
    ((1, 3, 40, 20_000), (16, 3, 3, 3)),
    ((5000, 4, 8, 8), (8, 4, 3, 3)),
    ((1, 4096, 7, 7), (512, 4096, 3, 3)),
    ((1, 5, 256, 256, 256), (5, 5, 3, 3, 3)),
    ((1, 64, 700, 700), (64, 64, 5, 5)),
]


def plan_of(graph, limits):
    inputs, outputs = len(graph.inputs), len(graph.outputs)
    return make_plan(graph, [None] * inputs, [False] * outputs, limits, "float32")


@pytest.mark.parametrize("limits", [STRONG, WEAK], ids=["strong", "weak"])
@pytest.mark.parametrize(("x", "weight"), LARGE)
def test_large_plans_keep_to_the_limits_in_short_draws_that_cover_each_cell_once(x, weight, limits):
    plan = plan_of(conv_graph(x, weight, padding="same"), limits)
    for spec in plan.slots:
        assert max(spec.width, spec.height) <= limits.side and spec.layers <= limits.layers
    for each in plan.passes:
        grid = each.kernel.target.grid
        assert grid.depth <= limits.targets
        drawn = np.zeros((grid.pages, grid.height, grid.width), np.uint8)
        for page, (left, top, width, height), _, cost in cut_into_draws(each):
            assert cost <= LONGEST_DRAW
            drawn[page, top : top + height, left : left + width] += 1
        assert (drawn.ravel()[: grid.cells] == 1).all()


def test_no_texture_is_overwritten_before_its_last_reader():
    for seed in range(200):
        plan = plan_of(random_graph(seed).graph, STRONG)
        holds = {plan.homes[end.placed.buffer]: end.placed.buffer for end in plan.inputs}
        for each in plan.passes:
            slot = plan.slots[plan.homes[each.target]]
            assert all(have >= need for have, need in zip(slot[:3], each.target.spec, strict=False))
            holds[plan.homes[each.target]] = each.target
            for source in each.sources:
                assert not isinstance(source, Buffer) or holds[plan.homes[source]] is source
        assert all(holds[plan.homes[e.placed.buffer]] is e.placed.buffer for e in plan.outputs)


def test_a_long_chain_takes_turns_in_a_few_textures():
    graph = conv_graph((1, 16, 64, 64), (16, 16, 3, 3), padding=1)
    (y,) = graph.outputs
    for _ in range(30):
        y = apply(y.operation, y, *y.operands[1:])
    plan = plan_of(Graph(graph.inputs, (y,)), STRONG)
    assert sum(spec.bytes for spec in plan.slots) <= 4 * 4 * y.size


def test_one_program_serves_many_sizes():
    plans = [
        plan_of(conv_graph((1, channels, rows, 56), (256, channels, 3, 3), padding=1), WEAK)
        for channels, rows in [(128, 9), (256, 12), (192, 7)]
    ]
    assert len({tuple(each.kernel.glsl for each in plan.passes) for plan in plans}) == 1


def inverted_residuals(side=56):
    """Layers as in MobileNetV2, on images that are halved twice."""
    x = y = placeholder((1, 24, side, side))
    for stride in (1, 2, 1, 2, 1):
        for filters, groups, activation in [(144, 1, "relu6"), (144, 144, "relu6"), (24, 1, None)]:
            kernel, step = ((3, 3), stride) if groups > 1 else ((1, 1), 1)
            window = make_window(y.shape[2:], kernel, step, "same")
            weight = constant(np.ones((filters, y.shape[1] // groups, *kernel)))
            conv = Conv(window, groups, make_activation(activation))
            y = apply(conv, y, weight, constant(np.ones(filters)))
    return Graph((x,), (y,))


@pytest.mark.parametrize("side", [56, 80])
def test_the_layers_of_a_network_share_their_programs_and_their_rows(side):
    layers = plan_of(inverted_residuals(side), STRONG).passes[1:-1]
    assert len(layers) >= 15 and len({each.kernel.glsl for each in layers}) <= 4
    assert len({(each.shape[2:], each.kernel.target.grid.width) for each in layers}) == 3


def test_a_small_image_of_many_channels_is_no_taller_than_the_largest_tensor():
    x = y = placeholder((1, 16, 128, 256))
    for filters, stride in [(8, 1), (16, 1), (192, 4), (192, 1), (4, 1)]:
        conv = Conv(make_window(y.shape[2:], (1, 1), stride))
        parameters = np.ones((filters, y.shape[1], 1, 1)), np.ones(filters)
        y = apply(conv, y, *map(constant, parameters))
    specs = [each.target.spec for each in plan_of(Graph((x,), (y,)), STRONG).passes]
    largest = max(specs, key=lambda spec: spec.bytes)
    assert all(spec.height <= largest.height for spec in specs)


def test_layers_on_single_pixels_do_not_narrow_the_usual_block():
    graph = inverted_residuals(64)
    point = placeholder((1, 8, 1, 1))
    conv, parameters = Conv(make_window((1, 1), (1, 1))), (np.ones((8, 8, 1, 1)), np.ones(8))
    gates = [apply(conv, point, *map(constant, parameters)) for _ in range(20)]
    plan = plan_of(Graph((*graph.inputs, point), (*graph.outputs, *gates)), STRONG)
    wide = [each for each in plan.passes if "depthwise" in each.kernel.title]
    assert {each.kernel.target.pixels for each in wide} == {8}


def test_each_kernel_is_announced_in_order():
    announced = []
    plan = make_plan(inverted_residuals(), [None], [False], STRONG, "float32", announced.append)
    assert announced == [each.kernel for each in plan.passes]


def test_only_long_sums_over_few_outputs_are_cut_into_parts():
    def in_parts(side, channels, limits):
        plan = plan_of(conv_graph((1, channels, side, side), (160, channels, 1, 1)), limits)
        return any(each.kernel.title == "add parts" for each in plan.passes)

    assert in_parts(7, 960, STRONG)
    assert not in_parts(112, 960, STRONG) and not in_parts(7, 16, STRONG)
    assert not in_parts(7, 960, replace(STRONG, software=True))


def test_a_pointwise_im2col_gathers_no_patches():
    def titles(kernel):
        graph = conv_graph((2, 8, 9, 9), (8, 8, kernel, kernel), algorithm="im2col")
        return [each.kernel.title for each in plan_of(graph, STRONG).passes]

    assert "im2col" in titles(3) and "im2col" not in titles(1)


def test_splitting_keeps_the_values(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_STEPS", 1)
    splits = 0
    for seed in range(300):
        for value in random_graph(seed).graph.values:
            operation = value.operation
            if operation is None:
                continue
            inputs = tuple(placeholder(operand.shape) for operand in value.operands)
            whole = apply(operation, *inputs)
            arrays = [noise([seed, i], *each.shape) for i, each in enumerate(inputs)]
            for parts in filter(None, (splitting.shorten(whole), splitting.halve(whole))):
                expected, actual = Program(Graph(inputs, (whole, parts)), "numpy").run(arrays)
                assert_close(actual, expected, label=operation)
                splits += 1
    assert splits > 100
