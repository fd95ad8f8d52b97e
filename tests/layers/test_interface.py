"""The layers' configs, shapes, text and errors."""

import copy
import json

import numpy as np
import pytest

from pyconv import layers
from pyconv.layers import Conv1D, Conv2D, Conv2DTranspose, DepthwiseConv2D, SeparableConv2D

# As Keras 3.16 writes it.
KERAS_CONFIG = """{
  "name": "conv1d", "trainable": true,
  "dtype": {"module": "keras", "class_name": "DTypePolicy", "config": {"name": "float32"},
            "registered_name": null},
  "filters": 2, "kernel_size": [3], "strides": [1], "padding": "valid",
  "data_format": "channels_last", "dilation_rate": [1], "groups": 1, "activation": "linear",
  "use_bias": true,
  "kernel_initializer": {"module": "keras.initializers", "class_name": "GlorotUniform",
                         "config": {"seed": null, "input_axes": null, "output_axes": null},
                         "registered_name": null},
  "bias_initializer": {"module": "keras.initializers", "class_name": "Zeros", "config": {},
                       "registered_name": null},
  "kernel_regularizer": null, "bias_regularizer": null, "activity_regularizer": null,
  "kernel_constraint": null, "bias_constraint": null
}"""


def ready():
    layer = Conv2D(4, 3)
    layer.set_weights([np.ones((3, 3, 2, 4)), np.ones(4)])
    return layer


def test_a_keras_config_with_its_training_keys():
    config = json.loads(KERAS_CONFIG)
    assert Conv1D.from_config(config).get_config() == Conv1D(2, 3).get_config()
    wrapped = {"module": "keras.layers", "class_name": "Conv1D", "config": config}
    assert Conv1D.from_config(wrapped, backend="numpy").backend == "numpy"
    with pytest.raises(ValueError, match="Conv1D, not a Conv2D"):
        Conv2D.from_config(wrapped)
    assert Conv1D(2, 3).get_config().keys() <= config.keys()


@pytest.mark.parametrize("name", [name for name in layers.__all__ if name != "Layer"])
def test_a_config_survives_json(name):
    kind, arguments = getattr(layers, name), [3] if "Depthwise" in name else [4, 3]
    layer = kind(*arguments, 2, "SAME", activation="swish", name="mine", precision="float16")
    again = kind.from_config(json.loads(json.dumps(layer.get_config())))
    assert again.get_config() == layer.get_config()
    assert (again.strides, again.padding, again.name) == ((2,) * kind.rank, "same", "mine")


def test_repr():
    assert repr(Conv2D(8, 3, 2, "same", activation="relu")) == (
        "Conv2D(filters=8, kernel_size=(3, 3), strides=(2, 2), padding='same', "
        "dilation_rate=(1, 1), activation='relu')"
    )


def test_output_shapes_keep_unknown_sizes():
    assert Conv2D(8, 5, 2).compute_output_shape((None, None, 11, 3)) == (None, None, 4, 8)
    first = DepthwiseConv2D(3, depth_multiplier=2, data_format="channels_first")
    assert first.compute_output_shape((1, 3, 5, None)) == (1, 6, 3, None)
    assert first.compute_output_shape((1, None, 5, 5)) == (1, None, 3, 3)


def test_an_empty_batch():
    assert ready()(np.ones((0, 5, 5, 2))).shape == (0, 3, 3, 4)


def test_build_fixes_the_channels():
    layer = SeparableConv2D(4, 3, depth_multiplier=2)
    layer.build((None, 8, 8, 5))
    assert layer.count_params() == 90 + 40 + 4 and layer.get_weights() == []
    with pytest.raises(ValueError, match=r"needs \(3, 3, 5, 2\)"):
        layer.set_weights([np.ones((3, 3, 6, 2)), np.ones((1, 1, 12, 4)), np.ones(4)])


def test_refused_weights_leave_the_old_ones_and_a_copy_has_its_own():
    layer, x = ready(), np.ones((1, 3, 3, 2))
    assert layer(x).max() == 19
    with pytest.raises(ValueError, match="bias"):
        layer.set_weights([np.zeros((3, 3, 2, 4)), np.ones(5)])
    copy.deepcopy(layer).set_weights([np.zeros((3, 3, 2, 4)), np.ones(4)])
    assert layer(x).max() == 19


def test_settings_are_fixed():
    with pytest.raises(AttributeError, match="strides is fixed"):
        ready().strides = (2, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"padding": "full"}, "padding='full'.*valid, same"),
        ({"padding": "causal"}, "padding='causal'.*valid, same"),
        ({"padding": 1}, "padding=1.*valid, same"),
        ({"data_format": "NHWC"}, "data_format='NHWC'.*channels_last, channels_first"),
        ({"activation": "swoosh"}, "activation='swoosh'.*relu.*softmax"),
        ({"activation": {"class_name": "PReLU", "config": {}}}, "PReLU.*LeakyReLU"),
        ({"activation": {"class_name": "Softmax", "config": {"axis": 1}}}, "over the channels"),
        ({"activation": np.tanh}, "activation.*tanh"),
        ({"algorithm": "fft"}, "algorithm='fft'.*im2col"),
        ({"backend": "cuda"}, "backend='cuda'.*webgl"),
        ({"filters": 0}, "filters.* 0"),
        ({"kernel_size": (3, 3, 3)}, r"kernel_size=\(3, 3, 3\)"),
        ({"strides": 1.5}, r"strides.*1\.5"),
        ({"dilation_rate": 0}, "dilation_rate.* 0"),
        ({"groups": 3}, "groups=3.*filters=4"),
        ({"use_bias": "no"}, "use_bias.*'no'"),
        ({"stride": 2}, "no argument named stride"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Conv2D(**{"filters": 4, "kernel_size": 3} | arguments)


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (Conv2D(4, 3), [(4, 2, 3, 3), (4,)], r"\(4, 2, 3, 3\).*needs \(3, 3, 3, 4\)"),
        (Conv2D(4, 3), [(3, 3), (4,)], r"needs \(3, 3, channels / groups, 4\)"),
        (Conv2D(4, 3), [(3, 3, 2, 4), (2,)], r"bias .*needs \(4,\)"),
        (Conv2D(4, 3), [(3, 3, 2, 4)], "takes 2 weights.*not 1"),
        (Conv2DTranspose(4, 3), [(3, 3, 2, 4), (4,)], r"needs \(3, 3, 4, 4\)"),
        (DepthwiseConv2D(3, depth_multiplier=2), [(3, 3, 5, 2), (5,)], r"needs \(10,\)"),
        (SeparableConv2D(4, 3), [(3, 3, 5, 1), (5, 4), (4,)], r"pointwise.*needs \(1, 1, 5, 4\)"),
    ],
)
def test_weights_of_the_wrong_shape(layer, shapes, message):
    with pytest.raises(ValueError, match=message):
        layer.set_weights([np.ones(shape) for shape in shapes])


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (Conv2D(4, 3), (1, 5, 5, 2), "no weights"),
        (ready(), (5, 5, 2), r"\(5, 5, 2\).*\(batch, height, width, channels\)"),
        (ready(), (1, 2, 5, 5), "5 channels.*channels_last.*takes 2"),
        (ready(), (1, 2, 2, 2), r"window \(3, 3\).*\(2, 2\)"),
    ],
)
def test_bad_calls(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(np.ones(shape))
