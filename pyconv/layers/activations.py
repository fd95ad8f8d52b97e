"""Keras's activations in terms of pyconv's: one fused into the convolution, or steps after it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyconv.core.activations import LINEAR, Activation, make_activation
from pyconv.core.compose import narrow, softmax
from pyconv.core.graph import Value, apply
from pyconv.core.operations import Elementwise


@dataclass(frozen=True)
class LayerActivation:
    """`fused` goes into the convolution; `after` takes its result with the channels first."""

    fused: Activation = LINEAR
    after: Callable[[Value], Value] | None = None


def _gate(x: Value) -> Value:
    """The first half of the channels times the sigmoid of the second half."""
    half, odd = divmod(x.shape[1], 2)
    if odd:
        raise ValueError(f"activation='glu' needs an even number of channels, not {x.shape[1]}")
    gate = apply(Elementwise(activation=Activation("sigmoid")), narrow(x, 1, range(half, 2 * half)))
    return apply(Elementwise("multiply"), narrow(x, 1, range(half)), gate)


_SAME_IN_KERAS = (
    *("celu", "elu", "gelu", "hard_sigmoid", "hard_swish", "linear", "log_sigmoid", "mish"),
    *("relu", "relu6", "selu", "sigmoid", "silu", "softplus", "softsign", "sparse_plus"),
    *("squareplus", "tanh", "tanh_shrink"),
)
_RENAMED: dict[str, str | tuple[Any, ...]] = {
    "exponential": "exp",
    "hard_shrink": ("shrink", 0.5, 0.0),
    "hard_silu": "hard_swish",
    "hard_tanh": ("clip", -1.0, 1.0),
    "leaky_relu": ("leaky_relu", 0.2),
    "soft_shrink": ("shrink", 0.5, 0.5),
    "sparse_sigmoid": ("hard_sigmoid", 0.5, 0.5),
    "swish": "silu",
}
BY_NAME = {
    **{name: LayerActivation(make_activation(name)) for name in _SAME_IN_KERAS},
    **{name: LayerActivation(make_activation(ours)) for name, ours in _RENAMED.items()},
    "glu": LayerActivation(after=_gate),
    "log_softmax": LayerActivation(after=partial(softmax, axes=(1,), log=True)),
    "softmax": LayerActivation(after=partial(softmax, axes=(1,))),
}


def layer_activation(value: Any, channel_axes: tuple[int, int]) -> LayerActivation:
    """Check a layer's `activation`: a Keras name, a serialised Keras layer, or pyconv's tuple.

    `channel_axes` are the two numbers, one of them negative, that name the layer's channel axis.
    """
    if isinstance(value, Mapping):
        value = _from_keras_layer(value, channel_axes)
    if not isinstance(value, str):
        return LayerActivation(make_activation(value))
    if value not in BY_NAME:
        raise ValueError(
            f"activation={value!r} is unknown; choose from {', '.join(sorted(BY_NAME))}"
        )
    return BY_NAME[value]


def _from_keras_layer(value: Mapping[str, Any], channel_axes: tuple[int, int]) -> Any:
    """What Keras writes for `activation=keras.layers.LeakyReLU(0.1)` and its like."""
    match value.get("class_name"), value.get("config"):
        case "LeakyReLU", {"negative_slope": slope} | {"alpha": slope}:
            return ("leaky_relu", slope)
        case "ELU", {"alpha": alpha}:
            return ("elu", alpha)
        case "ReLU", {"negative_slope": 0, "threshold": 0, "max_value": top}:
            return ("clip", 0.0, math.inf if top is None else top)
        case "ReLU", {"negative_slope": slope, "threshold": 0, "max_value": None}:
            return ("leaky_relu", slope)
        case "ReLU", {"negative_slope": 0, "threshold": edge, "max_value": None}:
            return ("thresholded_relu", edge)
        case "Softmax", {"axis": axis} if axis in channel_axes:
            return "softmax"
        case "Activation", {"activation": str(name)}:
            return name
    raise ValueError(
        f"activation={value!r} is not supported; of Keras's layers, choose from Activation, ELU, "
        "LeakyReLU, ReLU with one of its options, and Softmax over the channels"
    )
