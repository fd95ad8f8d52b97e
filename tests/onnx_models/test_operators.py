"""Seeded random attributes against onnxruntime, past what the node tests cover."""

import itertools
import random

import numpy as np
import onnxruntime
import pytest

import pyconv
from tests.onnx_models.building import assert_agree, build, chain, infer, infer_each, normal, oracle

COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners")
COORDINATES += ("asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")


def numbers(draw, count, low, high):
    return [draw.randint(low, high) for _ in range(count)]


def image(draw, rank, low=5, high=9):
    return [draw.randint(1, 2), draw.randint(1, 6), *numbers(draw, rank, low, high)]


def padding(draw, kernel):
    if draw.random() < 0.6:
        return f"pads={[draw.randrange(size) for size in kernel * 2]}"
    return f'auto_pad="{draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"'


def conv(draw, rank):
    transposed, groups = draw.random() < 0.6, draw.randint(1, 3)
    shape, kernel, strides = image(draw, rank), numbers(draw, rank, 2, 3), numbers(draw, rank, 1, 2)
    inner, outer = numbers(draw, 2, 1, 3)
    shape[1] = groups * inner
    pads = padding(draw, kernel)
    attributes = f"group={groups}, strides={strides}, {pads}"
    if "SAME" not in pads:
        attributes += f", dilations={numbers(draw, rank, 1, 2)}"
    if transposed and draw.random() < 0.5:
        attributes += f", output_padding={[draw.randrange(stride) for stride in strides]}"
    elif transposed and "pads" in pads:
        sizes = [size * stride for size, stride in zip(shape[2:], strides, strict=True)]
        attributes += f", output_shape={sizes}"
    channels = (groups * inner, outer) if transposed else (groups * outer, inner)
    node = f"y = Conv{'Transpose' * transposed}<{attributes}>(x, w, b)"
    return node, shape, 21, {"w": normal(*channels, *kernel), "b": normal(groups * outer)}


def pool(draw, rank):
    kernel = numbers(draw, rank, 2, 3)
    pads = padding(draw, kernel)
    attributes = f"kernel_shape={kernel}, strides={numbers(draw, rank, 1, 2)}, {pads}"
    if "pads" in pads:
        attributes += f", ceil_mode={draw.randint(0, 1)}, dilations={numbers(draw, rank, 1, 2)}"
    kind = draw.choice(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "])
    return f"y = {kind}{attributes}>(x)", image(draw, rank), 21, {}


def resize(draw, rank):
    mode = draw.choice(["nearest", "nearest", "linear", "linear", "cubic"])
    rank = 2 if mode == "cubic" else max(rank, 2) if mode == "linear" else rank
    shape, coordinates = image(draw, rank, 3, 14), draw.choice(COORDINATES)
    rounding = draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    attributes = f'mode="{mode}", nearest_mode="{rounding}", extrapolation_value=3.0, '
    attributes += f'coordinate_transformation_mode="{coordinates}"'
    constants = {"roi": [0.0, 0.0, *[-0.13] * rank, 1.0, 1.0, *[0.83] * rank]}
    if draw.random() < 0.5 or coordinates == "tf_crop_and_resize":
        sizes = [draw.choice([n for n in range(1, 20) if n != size]) for size in shape[2:]]
        constants |= {"sizes": [*shape[:2], *sizes], "none": np.zeros(0, np.float32)}
        inputs = "none, sizes"
    else:
        scales = [draw.choice([0.5, 0.6, 1.5, 1.7, 2.0, 3.0]) for _ in range(rank)]
        constants["scales"], inputs = [1.0, 1.0, *scales], "scales"
    opset = 11 if coordinates == "tf_half_pixel_for_nn" else 21
    return f"y = Resize<{attributes}>(x, roi, {inputs})", shape, opset, constants


def upsample(draw, rank):
    opset, mode = draw.choice([9, 10]), draw.choice(["nearest", "linear"])
    scales = [draw.choice([1.5, 2.0, 3.0, *[0.5, 0.7] * (opset == 10)]) for _ in range(2)]
    node = f'y = {"Resize" if opset == 10 else "Upsample"}<mode="{mode}">(x, scales)'
    return node, image(draw, 2), opset, {"scales": [1.0, 1.0, *scales]}


def pad(draw, rank):
    mode = draw.choice(["constant", "reflect", "edge", "wrap"])
    least = 0 if mode == "wrap" else -1
    channels = numbers(draw, 2, 0, 2 * (mode == "constant"))
    pads = [number for side in channels for number in (0, side, *numbers(draw, rank, least, 2))]
    node = f'y = Pad<mode="{mode}">(x, pads, value)'
    return node, image(draw, rank), 21, {"pads": pads, "value": 1.5}


def slicing(draw, rank):
    axes = draw.sample(range(-rank - 2, 0), 2)
    steps = [draw.choice([1, 2, 3, -1, -2]) for _ in axes]
    starts = [
        draw.choice([0, 0, 1, -3, -20]) if step > 0 else draw.choice([-1, 3, 50, -20])
        for step in steps
    ]
    ends = [draw.choice([2**63 - 1, 4, -1] if step > 0 else [-(2**63), -20, 0]) for step in steps]
    constants = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return "a = Slice(x, starts, ends, axes, steps) y = Abs(a)", image(draw, rank), 21, constants


def gather(draw, rank):
    shape, axis = image(draw, rank), draw.randrange(-rank - 2, rank + 2)
    layout = draw.choice([(), (1,), (2,), (5,), (2, 3)])
    indices = numbers(draw, int(np.prod(layout)), -shape[axis], shape[axis] - 1)
    constants = {"indices": np.array(indices, np.int64).reshape(layout)}
    return f"a = Abs(x) y = Gather<axis={axis}>(a, indices)", shape, 21, constants


def reduction(draw, rank):
    kind = draw.choice(["Mean", "Sum", "Max", "Min", "L2", "LogSumExp"])
    axes = draw.sample(range(-rank - 2, 0), draw.randint(1, 2))
    node = f"y = Reduce{kind}<keepdims={draw.randint(0, 1)}, axes={axes}>(x)"
    return node, image(draw, rank), 11, {}


def broadcast(draw, rank):
    shape = image(draw, rank)
    other = [draw.choice([1, size]) for size in shape][draw.randrange(rank + 3) :]
    operands = draw.choice(["x, c", "c, x"])
    node = f"y = {draw.choice(['Add', 'Sub', 'Mul', 'Div', 'Max'])}({operands})"
    return node, shape, 21, {"c": normal(*other)}


def product(draw, rank):
    inner, stack = draw.randint(1, 9), draw.randint(2, 3)
    left = draw.choice([[inner], [5, inner], [stack, 3, inner], [2, 1, 3, inner]])
    right = draw.choice([[inner], [inner, 6], [stack, inner, 2], [1, inner, 7]])
    if draw.random() < 0.5:
        return "y = MatMul(x, c)", left, 21, {"c": normal(*right)}
    return "y = MatMul(c, x)", right, 21, {"c": normal(*left)}


KINDS = (conv, pool, resize, upsample, pad, slicing, gather, reduction, broadcast, product)


def check_random(run, kind, seeds):
    drawn = [kind(random.Random(seed), 1 + seed % 3) for seed in seeds]
    models = [chain(node, opset, **constants) for node, _, opset, constants in drawn]
    feeds = [{"x": normal(*shape)} for _, shape, _, _ in drawn]
    results = run(infer_each, models, feeds)
    for case, model, feed, outputs in zip(drawn, models, feeds, results, strict=True):
        assert_agree(outputs, oracle(model, feed), 2e-5, f"{case}"[:400])


@pytest.mark.parametrize("kind", KINDS)
def test_random_attributes(run, kind):
    check_random(run, kind, range(150 if run.backend == "numpy" else 9))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_many_random_attributes(run, kind):
    check_random(run, kind, range(150, 1500 if run.backend == "numpy" else 200))


HARD_CASES = {
    "nearest resize and an empty optional input": chain(
        'y = Resize<mode="nearest">(x, "", "", sizes)', 13, sizes=[2, 4, 9, 4]
    ),
    "empty tensors for inputs that are left out": chain(
        "y = Resize(x, none, none, sizes)", 11, none=np.zeros(0, "f4"), sizes=[2, 4, 3, 12]
    ),
    "an empty lower bound": chain('y = Clip(x, "", high)', high=0.5),
    "split at opset 17": chain("a, b = Split<axis=1>(x, parts) y = Mul(a, b)", 17, parts=[1, 3]),
    "equal split at opset 17": chain("a, b = Split<axis=-1>(x) y = Sub(a, b)", 17),
    "int64 shape arithmetic": chain(
        """s = Shape(x) a = Add(s, huge) b = Mul(a, two) c = Div(b, two) d = Sub(c, huge)
        e = Gather(d, order) f = Reshape(x, e) y = Relu(f)""",
        huge=2**61 + 1,
        two=2,
        order=[3, 0, 2, 1],
    ),
    "a free batch axis": build(
        "(float[N, 4, 5, 6] x) => (float[N, 120] y) { a = Relu(x) y = Flatten(a) }"
    ),
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case(run, name):
    feed = {"x": normal(2, 4, 5, 6)}
    outputs, steps, _ = run(infer, HARD_CASES[name], feed)
    assert_agree(outputs, oracle(HARD_CASES[name], feed), 1e-6)
    assert run.backend == "numpy" or all(kind != "numpy" for kind, _, _ in steps)


def test_integers_stay_exact_beside_floats(run):
    model = build(
        """(int64[4] n, float[4] x) => (int64[4] a, int64[4] b, int64[] c, int64[6] d, bool[4] e,
                                       float[4] y) {
        a = Div(n, three) b = Max(n, a) c = ReduceMax<keepdims=0>(n) d = Pad(n, pads, big)
        e = Equal(n, big) f = Abs(x) y = Where(e, f, x) }""",
        three=-3,
        big=2**53 + 1,
        pads=[1, 1],
    )
    feed = {"n": np.array([2**53 + 1, 2**53, -(2**62) - 1, 7]), "x": -np.abs(normal(4))}
    assert_agree(run(infer, model, feed)[0], oracle(model, feed), 0)


def test_cast_to_float16_rounds_as_numpy_does(run):
    model = chain("a = Cast<to=10>(x) y = Cast<to=1>(a)")
    edges = [0, 2049, 2051, 65519, 65520, -1e9, 3e-8, 1e-7, 6e-5, np.inf, np.nan]
    x = np.concatenate([edges, normal(50) * 10.0 ** np.linspace(-8, 4, 50)]).astype(np.float32)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run(infer, model, {"x": x})[0][0], x.astype(np.float16))


@pytest.mark.parametrize(
    "equation", ["bchw,bkc->bkhw", "abcd,aeb->ec", "bchw,bkc", "...hw,bkc->...k"]
)
def test_einsum(run, equation):
    model = chain(f'a = Abs(x) y = Einsum<equation="{equation}">(a, w)', w=normal(2, 5, 3))
    x = normal(2, 3, 4, 6)
    assert_agree(run(infer, model, {"x": x})[0], [np.einsum(equation, abs(x), normal(2, 5, 3))])


@pytest.mark.parametrize(
    ("kind", "gates", "extra"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip=0.7, input_forget=1"),
    ],
)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers_with_uneven_lengths(kind, gates, extra, direction):
    ways = 1 + (direction == "bidirectional")
    model = build(
        f"""(float[5, 3, 2] x) => (float[] y, float[] last) {{ y, last =
        {kind}<hidden_size=4, direction="{direction}"{extra}>(x, w, r, b, lengths, first) }}""",
        w=normal(ways, 4 * gates, 2),
        r=normal(ways, 4 * gates, 4),
        b=normal(ways, 8 * gates),
        lengths=np.array([5, 2, 3], np.int32),
        first=normal(ways, 3, 4),
    )
    feed = {"x": normal(5, 3, 2)}
    assert_agree(pyconv.InferenceSession(model).run(None, feed), oracle(model, feed))


def test_grid_sample_far_outside_the_image():
    modes = ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    for mode, outside, corners in itertools.product(*modes):
        attributes = f'mode="{mode}", padding_mode="{outside}", align_corners={corners}'
        model = chain(f"y = GridSample<{attributes}>(x, grid)", grid=2 * normal(2, 6, 7, 2))
        feed = {"x": normal(2, 3, 5, 4)}
        outputs = pyconv.InferenceSession(model).run(None, feed)
        assert_agree(outputs, oracle(model, feed), note=attributes)


FLOATS = {
    "FusedConv": '<activation="Clip", activation_params=[-1.0, 2.0], pads=[1,1,1,1]>(x, w, b, x)',
    "FusedGemm": '<activation="LeakyRelu", activation_alpha=0.3, transB=1>(rows, matrix, b)',
    "Gelu": "(x)",
    "BiasGelu": "(x, b)",
    "QuickGelu": "(x)",
    "DequantizeLinear": "(q, s, z)",
}
BYTES = {
    "QuantizeLinear": "(x, t, z)",
    "QLinearAdd": "(q, s, z, q, t, z, s, z)",
    "QLinearMul": "(q, s, z, q, t, z, s, z)",
    "QLinearSigmoid": '(q, s, z, fine, "")',
    "QLinearLeakyRelu": "<alpha=0.3>(q, s, z, t, z)",
    "QLinearGlobalAveragePool": "(q, s, z, fine, z)",
    "QLinearAveragePool": "<kernel_shape=[3,3], pads=[1,1,1,1]>(q, s, z, t, z)",
    "QLinearConcat": "<axis=1>(t, z, q, s, z, q, t, z)",
    "QGemm": "<transB=1, alpha=0.7>(q_rows, s, z, q_matrix, steps, zeros, q_bias, s, z)",
}


@pytest.mark.parametrize("name", FLOATS | BYTES)
def test_onnxruntimes_own_operators(run, name):
    model = build(
        f"""(float[] x) => ({"uint8" if name in BYTES else "float"}[] y) {{
        q = QuantizeLinear(x, s, z) rows = Flatten<axis=3>(x) q_rows = Flatten<axis=3>(q)
        y = com.microsoft.{name}{(FLOATS | BYTES)[name]} }}""",
        **{"w": normal(4, 4, 3, 3), "b": normal(4), "matrix": normal(4, 4)},
        **{"s": 0.0473, "t": 0.031913, "fine": 0.00713, "z": np.uint8(120)},
        **{"q_matrix": (20 * normal(4, 4)).astype("i1"), "q_bias": (500 * normal(4)).astype("i4")},
        **{"steps": [0.011, 0.017, 0.023, 0.029], "zeros": np.zeros(4, "i1")},
    )
    feed = {"x": normal(1, 4, 4, 4)}
    assert_agree(run(infer, model, feed)[0], oracle(model, feed))


def test_nearest_ties_go_where_onnxruntime_sends_them():
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        node = f'y = Resize<nearest_mode="{rounding}">(x, "", "", sizes)'
        model = build(f"(float[] x, int64[1] sizes) => (float[] y) {{ {node} }}")
        ours, theirs = pyconv.InferenceSession(model), onnxruntime.InferenceSession(model)
        for size, length in itertools.product(range(2, 40, 2), range(1, 60, 3)):
            feed = {"x": np.arange(size, dtype=np.float32), "sizes": np.array([length])}
            assert ours.run(None, feed)[0].tolist() == theirs.run(None, feed)[0].tolist()


def test_sequences(run):
    model = build(
        """(float[] x) => (float[] y, float[] z, int64 count) {
        a = Tanh(x)
        parts = SplitToSequence<axis=1, keepdims=0>(a)
        fewer = SequenceErase(parts, one)
        last = SequenceAt(fewer, back)
        none = SequenceEmpty()
        single = SequenceInsert(none, last)
        pair = SequenceConstruct(last, last)
        z = ConcatFromSequence<axis=-1>(pair)
        count = SequenceLength(single)
        stacked = ConcatFromSequence<axis=1, new_axis=1>(fewer)
        y = Conv(stacked, w) }""",
        one=1,
        back=-1,
        w=normal(2, 3, 2),
    )
    feed = {"x": normal(2, 4, 5)}
    assert_agree(run(infer, model, feed)[0], oracle(model, feed))
