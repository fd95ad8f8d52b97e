"""The passes: what they merge, what they must leave, and that no result changes."""

import gc
import random
import weakref

import numpy as np
import pytest

import pyconv
from pyconv.core.activations import Activation
from pyconv.core.geometry import make_window
from pyconv.core.graph import Graph, apply, constant, placeholder
from pyconv.core.operations import Conv, Elementwise, Resample, Reshape, Taps, Transpose
from pyconv.planner.fusion import fuse
from pyconv.runtime import Program
from tests.onnx_models.building import assert_agree, build, chain, infer, normal, oracle

CONSTANTS = {
    "w": normal(4, 4, 3, 3) / 4,
    "grouped": normal(4, 2, 3, 3),
    "b": normal(4),
    "positive": np.abs(normal(4, seed=1)) + 0.5,
    "channel": normal(4, 1, 1),
    "row": normal(4),
    "matrix": normal(4, 4),
    "pads": [0, 0, 1, 2, 0, 0, 0, 1],
    "deep_pads": [0, 0, 2, 2, 0, 0, 2, 2],
    "poison": [[[1.0]], [[np.inf]], [[0.0]], [[np.nan]]],
    **{"zero": 0.0, "half": 0.5, "one": 1.0, "three": 3.0, "six": 6.0, "sixth": 1 / 6},
    **{"root": 2**0.5, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5},
}
CONV = "a = Conv<pads=[1,1,1,1]>(x, w, b)"
GATE = f"{CONV} c = Add(a, three) d = Clip(c, zero, six)"

# Nodes, and the number of computing steps that are left of them.
CASES = {
    "batch norm": (f"{CONV} c = BatchNormalization(a, b, b, b, positive) y = Relu(c)", 1),
    "scales": (f"{CONV} c = Mul(channel, a) d = Sub(c, three) e = Div(d, channel) y = Neg(e)", 1),
    "transposed": ("a = ConvTranspose<group=2>(x, grouped) c = Mul(a, channel) y = Elu(c)", 1),
    "scale before": ("a = Mul(x, channel) y = Conv<group=2, pads=[1,1,1,1]>(a, grouped)", 1),
    "scale before transposed": ("a = Div(x, channel) y = ConvTranspose<group=2>(a, grouped)", 1),
    "residual": (f"{CONV} c = Add(x, a) d = Add(c, channel) y = Relu(d)", 1),
    "silu": (f"{CONV} c = Sigmoid(a) y = Mul(c, a)", 1),
    "hard swish": (f"{CONV} c = HardSigmoid<alpha=0.16666667>(a) y = Mul(a, c)", 1),
    "hard swish, divided last": (f"{GATE} e = Mul(a, d) y = Div(e, six)", 1),
    "hard swish, scaled first": (f"{GATE} e = Mul(d, sixth) y = Mul(e, a)", 1),
    "gelu": (
        f"{CONV} c = Div(a, root) d = Erf(c) e = Add(d, one) f = Mul(a, e) y = Mul(f, half)",
        1,
    ),
    "gelu by tanh": (
        f"""{CONV} c = Pow(a, three) d = Mul(c, cubic) e = Add(a, d) f = Mul(e, slope) g = Tanh(f)
        h = Add(one, g) i = Mul(half, a) y = Mul(i, h)""",
        1,
    ),
    "mish": (f"{CONV} c = Softplus(a) d = Tanh(c) y = Mul(a, d)", 1),
    "zero padding": ("a = Pad(x, pads) y = Conv<strides=[2,2], pads=[1,0,0,1]>(a, w)", 1),
    "padded average": (
        "a = Pad(x, pads) y = AveragePool<kernel_shape=[3,3], pads=[1,1,0,0]>(a)",
        1,
    ),
    "padded maximum": (
        f"{CONV} c = Relu(a) d = Pad(c, pads) y = MaxPool<kernel_shape=[3,3]>(d)",
        2,
    ),
    "product": ("a = MatMul(x, matrix) c = Add(row, a) d = Mul(c, row) y = Tanh(d)", 1),
    "through a transpose": (
        f"{CONV} c = Transpose<perm=[0,2,3,1]>(a) d = Mul(c, row) y = Relu(d)",
        1,
    ),
    "dead nodes": (f"{CONV} unused = Sin(a) y = Relu(a)", 1),
    # What must not be merged.
    "a scale along the width": (f"{CONV} y = Mul(a, row)", 2),
    "a scale after an activation": (f"{CONV} c = Relu(a) y = Mul(c, channel)", 2),
    "a scale after a residual": (f"{CONV} c = Add(a, x) y = Mul(c, channel)", 2),
    "a scale that is not finite": (f"{CONV} y = Mul(a, poison)", 2),
    "a shift before padding": ("a = Add(x, channel) y = Conv<pads=[1,1,1,1]>(a, w)", 2),
    "a constant less the result": (f"{CONV} y = Sub(channel, a)", 2),
    "two readers": (f"{CONV} c = Relu(a) y = Sub(c, a)", 3),
    "a sum with itself": (f"{CONV} y = Add(a, a)", 2),
    "another hard sigmoid": (f"{CONV} c = HardSigmoid(a) y = Mul(a, c)", 3),
    "a gate of another value": (f"{CONV} c = Sigmoid(x) y = Mul(a, c)", 3),
    "padding with ones": ("a = Pad(x, pads, one) y = Conv(a, w)", 2),
    "reflected padding": ('a = Pad<mode="reflect">(x, pads) y = Conv(a, w)', 2),
    "zeros that can win": ("a = Pad(x, pads) y = MaxPool<kernel_shape=[3,3]>(a)", 2),
    "a window of zeros": (
        "a = Relu(x) c = Pad(a, deep_pads) y = MaxPool<kernel_shape=[2,2]>(c)",
        3,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_steps_and_values(run, name):
    nodes, count = CASES[name]
    model, feed = chain(nodes, **CONSTANTS), {"x": 2 * normal(2, 4, 4, 4)}
    outputs, steps, _ = run(infer, model, feed)
    assert_agree(outputs, oracle(model, feed), 2e-5)
    if run.backend == "numpy":
        assert sum(kernel not in ("Reshape", "Transpose") for _, kernel, _ in steps) == count


def test_explain_names_the_fused_nodes(run):
    _, steps, _ = run(infer, chain(CASES["batch norm"][0], **CONSTANTS), {"x": normal(1, 4, 4, 4)})
    assert "Conv 'a' + BatchNormalization 'c' + Relu 'y'" in [name for _, _, name in steps]


def test_a_value_that_is_also_an_output_keeps_its_own_values(run):
    nodes = f"{CONV} c = Mul(a, channel) y = Relu(c)"
    model = build(f"(float[] x) => (float[] a, float[] c, float[] y) {{ {nodes} }}", **CONSTANTS)
    feed = {"x": normal(1, 4, 4, 4)}
    assert_agree(run(infer, model, feed)[0], oracle(model, feed), 2e-5)


def test_a_nan_reaches_only_its_own_windows(run):
    nodes = "a = Pad(x, pads) c = Conv<group=2>(a, grouped) d = Mul(c, channel) y = Tanh(d)"
    x = normal(2, 4, 8, 8)
    x[1, 0, 0, 3] = np.nan
    model = chain(nodes, **CONSTANTS)
    (y,), _, _ = run(infer, model, {"x": x})
    assert np.isnan(y).sum() == 2 * 2 * 3
    assert_agree([y], oracle(model, {"x": x}), 2e-5)


def test_shapes_share_one_folded_weight_which_dies_with_the_session():
    model = chain(
        "a = Conv(x, w) y = Mul(a, scale)", w=normal(32, 32, 3, 3), scale=normal(32, 1, 1)
    )
    session = pyconv.InferenceSession(model)
    for side in (4, 5, 6):
        session.run(None, {"x": normal(1, 32, side, side)})
    weights = [stage.program.graph.outputs[0].operands[1].data for stage in session._plans.values()]
    assert len(weights) == 3
    assert len(set(map(id, weights))) == 1
    watcher = weakref.ref(weights[0])
    del session, weights
    gc.collect()
    assert watcher() is None


def random_graph(draw):
    """Values of one shape, each made from earlier ones by something that the passes look for."""
    shape = (2, 4, 4, 4)

    def number():
        layout = draw.choice([(), (1,), (4, 1, 1), (1, 4, 1, 1), (4,), (4, 1), (2, 1, 1, 1), shape])
        data = np.array(normal(*layout, seed=draw.randrange(99)))
        data += np.sign(data) * np.float32(0.3)
        if draw.random() < 0.05:
            data.flat[0] = draw.choice([np.inf, np.nan, 0])
        return constant(data)

    def step(x):
        match draw.randrange(9):
            case 0 | 1:
                groups, transposed = draw.choice([1, 2, 4]), draw.random() < 0.3
                weight = constant(normal(4, 4 // groups, 3, 3, seed=draw.randrange(99)) / 4)
                padded = draw.random() < 0.4
                if padded:
                    table = np.array([[-1], [0], [1], [2], [3], [-1]])
                    taps = Taps(2, table), Taps(3, table)
                    x = apply(Resample(taps, draw.choice([0.0, 0.0, 1.0])), x)
                margin = 1 + padded * (1 if transposed else -1)
                window = make_window(x.shape[2:], (3, 3), padding=margin, transposed=transposed)
                return apply(Conv(window, groups), x, weight, constant(normal(4)))
            case 2:
                name = draw.choice(["relu", "sigmoid", "tanh"])
                return apply(Elementwise(activation=Activation(name)), x)
            case 3:
                return apply(Elementwise(draw.choice(["add", "multiply"])), x, draw.choice(values))
            case 4:
                return apply(Transpose((0, *draw.sample([1, 2, 3], 3))), x)
            case 5:
                turned = apply(Transpose((1, 0, 2)), apply(Reshape((4, 8, 4)), x))
                return apply(Reshape(shape), turned)
            case 6:
                return apply(Elementwise("multiply_add"), x, number(), number())
        function = draw.choice(["add", "subtract", "multiply", "divide"])
        operands = (x, number()) if function == "divide" else draw.sample([x, number()], 2)
        return apply(Elementwise(function), *operands)

    values = [placeholder(shape)]
    for _ in range(draw.randint(2, 9)):
        values.append(step(values[-1] if draw.random() < 0.8 else draw.choice(values)))
    return Graph((values[0],), (values[-1], *draw.sample(values, draw.randrange(2))))


def test_random_graphs_give_the_same_results_in_fewer_steps():
    saved = 0
    for seed in range(1500):
        graph, x = random_graph(random.Random(seed)), normal(2, 4, 4, 4)
        x[0, 1, 0, 0] = np.nan if seed % 4 == 0 else 1
        fused = fuse(graph)
        saved += len(graph.values) - len(fused.values)
        results = (Program(each, "numpy").run([x]) for each in (fused, graph))
        assert_agree(*results, note=f"seed {seed}")
    assert saved > 1000
