"""What the layers compute, on both back ends."""

import numpy as np
import pytest

import pyconv
from pyconv import layers
from pyconv.layers.activations import BY_NAME
from tests.cases.oracle import assert_close, convolve, convolve_transposed, noise
from tests.operations.test_activations import FORMULAS, sigmoid

NAMES = [name for name in layers.__all__ if name != "Layer"]


def apply_all(calls, backend):
    from pyconv import layers

    results = []
    for name, config, weights, x in calls:
        layer = getattr(layers, name)(**config, backend=backend)
        layer.set_weights(weights)
        results.append(layer(x))
        assert layer.compute_output_shape(x.shape) == results[-1].shape
        for given, kept in zip(weights, layer.get_weights(), strict=True):
            np.testing.assert_array_equal(kept, given)
    return results


def as_weight(kernel):
    return np.moveaxis(kernel, (-1, -2), (0, 1))


def random_call(name, seed):
    """The arguments of `apply_all` for one layer with 4 input channels, and the result."""
    random = np.random.default_rng([seed, *name.encode()])
    rank = int(next(filter(str.isdigit, name)))
    kernel, strides, dilation = random.integers(1, [[5], [4], [3]], (3, rank)).tolist()
    causal = rank == 1 and "Transpose" not in name
    padding = ["valid", "same", "causal" if causal else "same"][seed % 3]
    config = {"kernel_size": kernel, "strides": strides, "dilation_rate": dilation}
    config |= {"padding": padding, "use_bias": seed % 4 > 0}
    x, bias = noise(seed, 2, 4, *[8] * rank), noise(1, 8)
    geometry = {"stride": strides, "padding": padding, "dilation": dilation}
    if "Transpose" in name:
        weights = [noise(2, *kernel, 8, 4)]
        if padding == "valid":  # Keras gives each input at least a stride of outputs
            spans = (np.array(kernel) - 1) * dilation + 1
            geometry["output_padding"] = np.maximum(strides - spans, 0)
        y = convolve_transposed(x, as_weight(weights[0]), **geometry)
    elif name.startswith("Conv"):
        config["groups"] = groups = 1 + seed % 2
        weights = [noise(2, *kernel, 4 // groups, 8)]
        y = convolve(x, as_weight(weights[0]), groups=groups, **geometry)
    else:
        config["depth_multiplier"] = 2
        weights = [noise(2, *kernel, 4, 2)]
        each = [as_weight(weights[0][..., [channel], :]) for channel in range(4)]
        y = convolve(x, np.concatenate(each), groups=4, **geometry)
    if "Separable" in name:
        weights.append(noise(3, *[1] * rank, 8, 8))
        y = convolve(y, as_weight(weights[1]))
    if "Depthwise" not in name:
        config["filters"] = 8
    if config["use_bias"]:
        weights.append(bias)
        y += bias.reshape(-1, *[1] * rank)
    if random.random() < 0.5:
        config["data_format"] = "channels_first"
    else:
        x, y = np.moveaxis(x, 1, -1), np.moveaxis(y, 1, -1)
    return (name, config | {"activation": "relu"}, weights, x), np.maximum(y, 0)


@pytest.mark.parametrize("name", NAMES)
def test_random_settings(run, name):
    seeds = range(3 if run.backend == "webgl" else 12)
    calls, expected = zip(*(random_call(name, seed) for seed in seeds), strict=True)
    for call, y, wanted in zip(calls, run(apply_all, calls), expected, strict=True):
        assert_close(y, wanted, label=call[1])


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "output_padding", "expected"),
    [
        ([1, 2, 3], 2, "valid", None, [1, 2, 13, 20, 30]),
        ([1, 2, 3], 2, "valid", 1, [1, 2, 13, 20, 30, 0]),
        ([1, 2], 3, "valid", None, [1, 2, 0, 10, 20, 0]),
        ([1, 2], 3, "valid", 0, [1, 2, 0, 10, 20]),
        ([1, 2, 3], 2, "same", None, [1, 2, 13, 20]),
        ([1, 2, 3], 2, "same", 0, [2, 13, 20]),
        ([1, 2, 3], 2, "same", 1, [1, 2, 13, 20]),
        ([1, 2, 3, 4], 2, "same", None, [2, 13, 24, 30]),
        ([1, 2, 3, 4], 2, "same", 1, [2, 13, 24]),
        ([1], 3, "same", None, [1, 0, 0, 10, 0, 0]),
    ],
)
def test_keras_rules_for_transposed_padding(kernel, stride, padding, output_padding, expected):
    layer = layers.Conv1DTranspose(1, len(kernel), stride, padding, output_padding, use_bias=False)
    layer.set_weights([np.reshape(kernel, (-1, 1, 1))])
    assert layer([[[1], [10]]]).ravel().tolist() == expected


def keras_layer(name, **config):
    return {"module": "keras.layers", "class_name": name, "config": config}


def relu_layer(top=None, slope=0.0, edge=0.0):
    return keras_layer("ReLU", max_value=top, negative_slope=slope, threshold=edge)


ELEMENTWISE = [
    *((name, FORMULAS[name]) for name in BY_NAME if name in FORMULAS and name != "leaky_relu"),
    ("celu", FORMULAS["elu"]),
    ("exponential", FORMULAS["exp"]),
    ("hard_shrink", lambda x: x * (abs(x) > 0.5)),
    ("hard_silu", FORMULAS["hard_swish"]),
    ("hard_tanh", lambda x: np.clip(x, -1, 1)),
    ("leaky_relu", lambda x: max(x, 0.2 * x)),
    ("soft_shrink", lambda x: x - np.clip(x, -0.5, 0.5)),
    ("sparse_sigmoid", lambda x: np.clip((x + 1) / 2, 0, 1)),
    ("swish", FORMULAS["silu"]),
    (("clip", -1.5, 2), FORMULAS["clip", -1.5, 2]),
    (keras_layer("LeakyReLU", negative_slope=0.3), lambda x: max(x, 0.3 * x)),
    (keras_layer("ELU", alpha=0.5), lambda x: x if x > 0 else 0.5 * np.expm1(x)),
    (keras_layer("Activation", activation="tanh"), np.tanh),
    (relu_layer(), lambda x: max(x, 0)),
    (relu_layer(top=2.0), lambda x: np.clip(x, 0, 2)),
    (relu_layer(slope=0.1), lambda x: max(x, 0.1 * x)),
    (relu_layer(edge=1.0), lambda x: x * (x > 1)),
]


def activation_call(activation, x, **config):
    config |= {"filters": 6, "kernel_size": 1, "use_bias": False, "activation": activation}
    return "Conv1D", config, [np.eye(6)[None]], x


def test_elementwise_activations_follow_keras():
    x = 7 * noise(0, 1, 9, 6).astype(float)
    results = apply_all([activation_call(name, x) for name, _ in ELEMENTWISE], "numpy")
    for (name, formula), y in zip(ELEMENTWISE, results, strict=True):
        assert_close(y, np.vectorize(formula, otypes=[float])(x), label=name)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_activations_over_the_channels(run, data_format):
    x = 4 * noise(0, 2, 5, 6).astype(float)
    x[0, 0] += 1000
    x = x.astype(np.float32).astype(float)
    powers = np.exp(x - x.max(-1, keepdims=True))
    softmax = powers / powers.sum(-1, keepdims=True)
    glu = x[..., :3] * np.vectorize(sigmoid)(x[..., 3:])
    expected = {"softmax": softmax, "log_softmax": np.log(softmax), "glu": glu}
    axis = -1 if data_format == "channels_last" else 1
    x = np.moveaxis(x, -1, axis)
    calls = [activation_call(name, x, data_format=data_format) for name in expected]
    for y, wanted in zip(run(apply_all, calls), expected.values(), strict=True):
        np.testing.assert_allclose(np.moveaxis(y, axis, -1), wanted, 1e-5, 1e-6)


def test_new_shapes_and_new_weights_at_any_call(run):
    def vary(inputs, kernel, backend):
        from pyconv.layers import Conv1D

        layer, kernel = Conv1D(5, 3, use_bias=False, backend=backend), kernel.copy()
        layer.set_weights([kernel])
        kernel *= 2  # the layer has its own copy
        layer.get_weights()[0][...] = 0
        before = [layer(x) for x in inputs]
        layer.set_weights([kernel])
        return before, layer(inputs[0])

    inputs = [noise(0, batch, size, 2) for batch, size in [(1, 9), (2, 4), (1, 9), (3, 30)]]
    kernel = noise(1, 3, 2, 5)
    before, after = run(vary, inputs, kernel)
    for x, y in zip(inputs, before, strict=True):
        assert_close(y, convolve(x.swapaxes(1, 2), as_weight(kernel)).swapaxes(1, 2))
    assert_close(after, 2 * before[0])


def test_three_stacked_layers_upload_once_and_read_back_once(browser):
    def stack(x, kernels):
        model = []
        for kernel in kernels:
            options = {"padding": "same", "activation": "relu", "backend": "webgl"}
            model.append(pyconv.layers.Conv3D(kernel.shape[-1], 3, **options))
            model[-1].set_weights([kernel, np.ones(kernel.shape[-1])])
        for _ in range(2):
            before = pyconv.device_info()
            y = pyconv.to_gpu(x)
            for layer in model:
                y = layer(y)
            y = y.numpy()
        after = pyconv.device_info()
        return y, {key: after[key] - before[key] for key in ("uploads", "readbacks", "compiles")}

    x = noise(0, 1, 6, 7, 8, 2)
    kernels = [noise(1, 3, 3, 3, *channels) for channels in [(2, 8), (8, 5), (5, 3)]]
    y, work = browser.call(stack, x, kernels)
    expected = np.moveaxis(x, -1, 1)
    for kernel in kernels:
        expected = np.maximum(convolve(expected, as_weight(kernel), padding=1) + 1, 0)
    assert_close(y, np.moveaxis(expected, 1, -1))
    assert work == {"uploads": 1, "readbacks": 1, "compiles": 0}


def test_weights_are_uploaded_once_for_all_input_shapes(browser):
    def count_uploads():
        layer = pyconv.layers.SeparableConv2D(8, 3, backend="webgl")
        layer.set_weights([np.ones((3, 3, 8, 1)), np.ones((1, 1, 8, 8)), np.ones(8)])
        layer(np.ones((1, 18, 18, 8)))
        before = pyconv.device_info()["uploads"]
        layer(np.ones((1, 19, 18, 8)))
        return pyconv.device_info()["uploads"] - before

    assert browser.call(count_uploads) == 1
