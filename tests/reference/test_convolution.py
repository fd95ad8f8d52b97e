"""The numpy convolution against two independent ones, cut into any blocks, in bounded memory."""

import tracemalloc

import numpy as np
import onnx.helper
import onnxruntime
import pytest

import pyconv
from pyconv.core.geometry import make_window
from pyconv.core.operations import Conv
from pyconv.reference import blocks, evaluate, im2col
from tests.cases.convolutions import make_case, random_case
from tests.cases.oracle import assert_close


def window_of(case):
    arguments = {key: value for key, value in case.arguments.items() if key != "groups"}
    size, kernel = case.x.shape[2:], case.weight.shape[2:]
    return make_window(size, kernel, transposed=case.transposed, **arguments)


def in_float64(case):
    operation = Conv(window_of(case), case.arguments["groups"])
    bias = np.zeros(operation.filters(case.weight.shape)) if case.bias is None else case.bias
    y = evaluate(operation, *(array.astype(float) for array in (case.x, case.weight, bias)))
    return np.maximum(y, 0) if case.relu else y


def in_onnxruntime(case):
    """Padding goes in as numbers, since onnxruntime refuses named padding with dilation."""
    window = window_of(case)
    node = onnx.helper.make_node(
        "ConvTranspose" if case.transposed else "Conv",
        ["x", "weight"],
        ["y"],
        strides=[axis.stride for axis in window],
        dilations=[axis.dilation for axis in window],
        group=case.arguments["groups"],
        pads=[axis.before for axis in window] + [max(axis.after, 0) for axis in window],
        output_padding=[max(-axis.after, 0) for axis in window] if case.transposed else None,
    )
    *inputs, output = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in ("x", "weight", "y")
    )
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "one node", inputs, [output]),
        opset_imports=[onnx.helper.make_opsetid("", 17)],
        ir_version=9,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"x": case.x, "weight": case.weight})[0]


@pytest.mark.parametrize("transposed", [False, True])
def test_float64_agrees_with_the_definition(transposed):
    for seed in range(150):
        case = random_case(seed, transposed)
        assert_close(in_float64(case), case.expected(), 1e-13, case)


@pytest.mark.parametrize("transposed", [False, True])
def test_agrees_with_onnxruntime(transposed):
    compared = 0
    for seed in range(150):
        case = random_case(seed, transposed)
        case.bias, case.relu = None, False
        if not transposed or all(-axis.after < axis.stride for axis in window_of(case)):
            assert_close(in_onnxruntime(case), in_float64(case), label=case)
            compared += 1
    assert compared > 100


@pytest.fixture
def tiny_blocks(monkeypatch):
    for name, value in {"CACHED": 24, "LARGEST": 60, "FEWEST_COLUMNS": 4}.items():
        monkeypatch.setattr(blocks, name, value)
    blocks.choose_block.cache_clear()
    yield
    blocks.choose_block.cache_clear()


@pytest.mark.parametrize("transposed", [False, True])
def test_any_cut_into_blocks_gives_the_same_values(tiny_blocks, transposed):
    cases = [random_case(seed, transposed) for seed in range(200)]
    small = [case for case in cases if case.x.size * case.weight.size < 300_000]
    assert len(small) > 40
    for case in small:
        assert_close(in_float64(case), case.expected(), 1e-13, case)


@pytest.mark.parametrize("tiny", [False, True])
def test_taps_stacked_as_filters_give_the_same_values(request, monkeypatch, tiny):
    if tiny:
        request.getfixturevalue("tiny_blocks")
    monkeypatch.setattr(im2col, "_suits_stacking", lambda _, axis: axis.stride == 1)
    cases = [random_case(seed, transposed=seed % 4 == 0) for seed in range(200)]
    for case in cases:
        if not tiny or case.x.size * case.weight.size < 300_000:
            assert_close(in_float64(case), case.expected(), 1e-13, case)


@pytest.mark.parametrize(
    ("x", "weight", "arguments"),
    [
        pytest.param((1, 1, 4_000_000), (1, 1, 31), {}, id="one long row"),
        pytest.param((1, 1, 5_000_020), (1, 1, 5_000_000), {}, id="huge kernel"),
        pytest.param((1, 1, 200, 200), (1, 1, 101, 101), {}, id="huge patch matrix"),
        pytest.param((1, 2, 3, 3), (2, 2, 3, 3), {"padding": 1500}, id="huge padding"),
        pytest.param((1, 1, 5, 5), (1, 1, 3, 3), {"padding": 10**6, "dilation": 10**6}, id="gaps"),
        pytest.param((1, 1, 5, 5), (1, 1, 3, 3), {"padding": 10**9, "stride": 10**8}, id="leaps"),
        pytest.param((20_000, 8, 8, 8), (2, 8, 3, 3), {"padding": 1}, id="huge batch"),
        pytest.param((1, 1, 900, 900), (1, 1, 9, 9), {"stride": 3, "transposed": True}, id="up"),
    ],
)
def test_scratch_memory_stays_under_256_megabytes(x, weight, arguments):
    case = make_case(x, weight, **arguments)
    tracemalloc.start()
    try:
        y = case.compute(backend="numpy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(y).all()
    assert peak - y.nbytes < 256e6


def test_dilation_far_past_the_input_leaves_the_centre_tap():
    x = np.arange(25.0).reshape(1, 1, 5, 5)
    weight = np.arange(9.0).reshape(1, 1, 3, 3)
    y = pyconv.conv(x, weight, padding=10**12, dilation=10**12, backend="numpy")
    np.testing.assert_array_equal(y, 4 * x)


def test_the_same_module_runs_in_pyodide(browser):
    def compute(cases):
        return [case.compute(backend="numpy") for case in cases]

    cases = [random_case(seed, transposed=seed % 4 == 0) for seed in range(60)]
    for case, y in zip(cases, browser.call(compute, cases), strict=True):
        assert_close(y, case.expected(), label=case)
