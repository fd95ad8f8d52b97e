"""What all layers share: checked settings, weights, configs and a program per input shape."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from pyconv.core.activations import LINEAR
from pyconv.core.compose import to_channels_first, to_channels_last
from pyconv.core.geometry import PerAxis, Shape, Window, make_window, per_axis
from pyconv.core.graph import Graph, Value, apply, constant, placeholder
from pyconv.core.operations import ALGORITHMS, Conv
from pyconv.layers.activations import layer_activation
from pyconv.runtime import Program, Tensor, as_operand
from pyconv.runtime.backend import BACKENDS, PRECISIONS, check_choice

# Programs kept per layer. They share one packed copy of the weights.
_KEPT_SHAPES = 16
_OPTIONS = {"algorithm": ALGORITHMS, "backend": BACKENDS, "precision": PRECISIONS}
# Settings that `repr` leaves out.
_USUAL = {
    "groups": 1,
    "depth_multiplier": 1,
    "output_padding": None,
    "data_format": "channels_last",
    "use_bias": True,
}
# Keras arguments that do not change what a trained layer computes.
_IGNORED = {
    *("trainable", "dtype", "autocast", "input_shape", "batch_input_shape", "lora_rank"),
    *("lora_alpha", "activity_regularizer"),
    *(
        f"{weight}_{role}"
        for weight in ("kernel", "depthwise", "pointwise", "bias")
        for role in ("initializer", "regularizer", "constraint")
    ),
}


class Layer(ABC):
    """A convolution layer. Its settings are fixed once it is made; its weights can be replaced.

    Beside Keras's arguments, every layer takes `algorithm`, `backend` and `precision` as in
    `pyconv.conv`.
    """

    rank: ClassVar[int]
    kernel_size: Shape
    strides: Shape
    padding: str
    data_format: str
    dilation_rate: Shape
    activation: Any
    use_bias: bool
    name: str
    algorithm: str
    backend: str
    precision: str

    def __init__(
        self,
        own: dict[str, Any],
        kernel_size: PerAxis,
        strides: PerAxis,
        padding: str,
        data_format: str | None,
        dilation_rate: PerAxis,
        activation: Any,
        use_bias: bool,
        options: dict[str, Any],
    ) -> None:
        """`own` holds the checked settings that only this kind of layer has."""
        if unknown := sorted(options.keys() - _IGNORED - {"name", *_OPTIONS}):
            raise TypeError(f"{type(self).__name__} has no argument named {', '.join(unknown)}")
        if use_bias not in (True, False):
            raise TypeError(f"use_bias takes True or False, not {use_bias!r}")
        data_format = "channels_last" if data_format is None else data_format
        settings = {
            "name": str(options.get("name") or type(self).__name__.lower()),
            **own,
            "kernel_size": per_axis("kernel_size", kernel_size, self.rank, least=1),
            "strides": per_axis("strides", strides, self.rank, least=1),
            "padding": _choose("padding", padding, self._paddings()),
            "data_format": _choose("data_format", data_format, ("channels_last", "channels_first")),
            "dilation_rate": per_axis("dilation_rate", dilation_rate, self.rank, least=1),
            "activation": "linear" if activation is None else copy.deepcopy(activation),
            "use_bias": bool(use_bias),
            **{
                key: _choose(key, options.get(key, choices[0]), choices)
                for key, choices in _OPTIONS.items()
            },
        }
        vars(self).update(settings, _settings=settings)
        self._settings: dict[str, Any]
        self._channels_last = self.data_format == "channels_last"
        self._channel_axis = self.rank + 1 if self._channels_last else 1
        self._activation = layer_activation(
            activation, (self._channel_axis, self._channel_axis - self.rank - 2)
        )
        self._channels: int | None = None  # of the input; known from `build` or the weights
        self._built = False
        self._constants: list[Value] = []
        self._programs: dict[Shape, Program] = {}

    @abstractmethod
    def _kernel_shapes(self, channels: int | None) -> dict[str, tuple[int | str, ...]]:
        """The name and Keras shape of each kernel, with words for sizes that are not known."""

    @abstractmethod
    def _input_channels(self, first_kernel: Shape) -> int:
        """The number of input channels that a kernel of this shape takes."""

    @abstractmethod
    def _filters(self, channels: int | None) -> int | str:
        """The length of the bias."""

    @abstractmethod
    def _convolve(self, x: Value, *weights: Value) -> Value:
        """The layer on channels-first x, from the kernels in `pyconv.conv`'s layout and a bias."""

    def _paddings(self) -> tuple[str, ...]:
        return ("valid", "same", "causal") if self.rank == 1 else ("valid", "same")

    def _window(self, size: Shape) -> Window:
        return make_window(size, self.kernel_size, self.strides, self.padding, self.dilation_rate)

    def _matrix_shape(self, name: str, shape: Shape) -> Shape:
        """A kernel's Keras shape, regrouped so that its last two axes are those of a weight."""
        return shape

    def _conv(self, window: Window, groups: int, *operands: Value, last: bool = True) -> Value:
        """One convolution of the layer; the last one applies the activation."""
        activation = self._activation.fused if last else LINEAR
        return apply(Conv(window, groups, activation, self.algorithm), *operands, name=self.name)

    def build(self, input_shape: Sequence[int | None]) -> None:
        """Fix the number of input channels, so that `set_weights` checks it. This is optional."""
        channels = self._check_input(tuple(input_shape))
        if channels is None:
            raise ValueError(f"the channel axis of input_shape={input_shape!r} must be known")
        self._kernel_shapes(channels)  # checks that the groups divide them
        self._channels, self._built = channels, True

    def set_weights(self, weights: Sequence[ArrayLike]) -> None:
        """Copy the kernels and then the bias, if the layer has one, in Keras's layouts."""
        names = list(self._weight_shapes(None))
        if not isinstance(weights, list | tuple):
            raise TypeError(f"weights must be a list of {names}, not {type(weights).__name__}")
        if len(weights) != len(names):
            raise ValueError(f"{self!r} takes {len(names)} weights, {names}, not {len(weights)}")
        arrays = [np.asarray(as_operand(*pair)) for pair in zip(names, weights, strict=True)]
        channels = self._channels if self._built else None
        if channels is None and arrays[0].ndim == self.rank + 2:
            channels = self._input_channels(arrays[0].shape) or None
        for array, (name, shape) in zip(arrays, self._weight_shapes(channels).items(), strict=True):
            if array.shape != shape:
                expected = str(shape).replace("'", "")
                raise ValueError(f"the {name} has shape {array.shape}; {self!r} needs {expected}")
        bias = arrays.pop().copy() if self.use_bias else np.zeros(int(self._filters(channels)))
        kernels = [
            np.moveaxis(array.reshape(self._matrix_shape(name, array.shape)), (-1, -2), (0, 1))
            for name, array in zip(names, arrays, strict=False)
        ]
        self._constants = [*(constant(kernel.copy()) for kernel in kernels), constant(bias)]
        self._channels, self._programs = channels, {}

    def get_weights(self) -> list[np.ndarray]:
        """Copies of the weights in Keras's layouts; an empty list before `set_weights`."""
        shapes = self._weight_shapes(self._channels).values()
        arrays = [np.asarray(value.data) for value in self._constants]
        arrays[:-1] = [np.moveaxis(kernel, (0, 1), (-1, -2)) for kernel in arrays[:-1]]
        return [array.copy().reshape(shape) for array, shape in zip(arrays, shapes, strict=False)]

    def count_params(self) -> int:
        """The number of values in the weights."""
        if self._channels is None:
            raise ValueError(f"{self!r} has no weights yet; call set_weights or build first")
        return sum(map(math.prod, self._weight_shapes(self._channels).values()))

    @overload
    def __call__(self, inputs: Tensor, *, training: bool = False) -> Tensor: ...
    @overload
    def __call__(self, inputs: ArrayLike, *, training: bool = False) -> np.ndarray: ...
    def __call__(self, inputs: Any, *, training: bool = False) -> Any:
        """Apply the layer to `(N, *spatial, C)`, or `(N, C, *spatial)` with channels first.

        A Tensor gives a Tensor, which stays on the GPU. `training` changes nothing, as in Keras.
        """
        x = as_operand("inputs", inputs)
        program = self._programs.pop(x.shape, None) or self._make_program(x.shape)
        self._programs[x.shape] = program  # the most recently used is last
        if len(self._programs) > _KEPT_SHAPES:
            del self._programs[next(iter(self._programs))]
        return program.run([x], resident=isinstance(x, Tensor))[0]

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        """The shape of the result; a size of None stays None. No weights are needed."""
        shape = tuple(input_shape)
        channels = self._check_input(shape)
        channels = self._channels if channels is None else channels
        spatial = shape[1:-1] if self._channels_last else shape[2:]
        fitting = max(self.kernel_size) * max(self.dilation_rate) + 1  # stands in for None
        window = self._window(tuple(fitting if size is None else size for size in spatial))
        sizes = [size and axis.output for size, axis in zip(spatial, window, strict=True)]
        self._kernel_shapes(channels)  # checks that the groups divide them
        count = self._filters(channels)
        filters = count if isinstance(count, int) else None
        if filters and self._activation.after:
            filters = self._activation.after(placeholder((1, filters))).shape[1]
        return (shape[0], *sizes, filters) if self._channels_last else (shape[0], filters, *sizes)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments. pyconv's own options appear only if they were changed."""
        return {
            key: copy.deepcopy(value)
            for key, value in self._settings.items()
            if key not in _OPTIONS or value != _OPTIONS[key][0]
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any], **overrides: Any) -> Self:
        """A layer from a Keras or pyconv config, or from a model's `{"class_name", "config"}`."""
        if "class_name" in config:
            if config["class_name"] != cls.__name__:
                raise ValueError(f"config is of a {config['class_name']}, not a {cls.__name__}")
            config = config["config"]
        arguments = {**config, **overrides}
        if arguments.get("groups") == 1:  # Keras 2 wrote it for layers that have no groups
            del arguments["groups"]
        return cls(**arguments)

    def __repr__(self) -> str:
        shown = [
            f"{key}={value!r}"
            for key, value in self.get_config().items()
            if key != "name" and (key, value) not in _USUAL.items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._settings:
            raise AttributeError(
                f"{name} is fixed; use from_config(layer.get_config(), {name}=...)"
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_programs": {}}  # a copy makes its own

    def _weight_shapes(self, channels: int | None) -> dict[str, tuple[Any, ...]]:
        bias = {"bias": (self._filters(channels),)} if self.use_bias else {}
        return self._kernel_shapes(channels) | bias

    def _check_input(self, shape: tuple[int | None, ...]) -> int | None:
        """The number of channels in an input's shape, once the shape is seen to fit."""
        if len(shape) != self.rank + 2:
            axes = ["batch", *("depth", "height", "width")[-self.rank :]]
            axes.insert(self._channel_axis, "channels")
            raise ValueError(
                f"inputs has shape {shape}; {type(self).__name__} takes ({', '.join(axes)})"
            )
        channels = shape[self._channel_axis]
        if None not in (channels, self._channels) and channels != self._channels:
            raise ValueError(
                f"inputs of shape {shape} has {channels} channels with "
                f"data_format={self.data_format!r}; {self!r} takes {self._channels}"
            )
        return channels

    def _make_program(self, shape: Shape) -> Program:
        if not self._constants:
            raise ValueError(f"{self!r} has no weights yet; call set_weights first")
        self._check_input(shape)
        x = placeholder(shape, "inputs")
        y = self._convolve(to_channels_first(x) if self._channels_last else x, *self._constants)
        if self._activation.after:
            y = self._activation.after(y)
        graph = Graph((x,), (to_channels_last(y) if self._channels_last else y,))
        return Program(graph, self.backend, self.precision)


def _choose(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Check a named choice. Keras ignores its case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    return check_choice(name, value, choices)
