"""One interface to every engine: run a workload once, say how long it took, and show the output.

pyconv is timed here, through its public API. The peers time themselves in JavaScript, so no time
of theirs includes a call from Python.
"""

import functools
import json
import time
from collections.abc import Callable
from typing import Any, Protocol

import js
import numpy as np
from pyodide.code import run_js
from pyodide.ffi import to_js

import pyconv
from benchmarks.contenders import ORT_WEBGL, TFJS, Contender
from benchmarks.workload import Shape, Workload


class Runner(Protocol):
    """Methods that run return milliseconds. `index` picks one of the workload's two inputs."""

    reads: tuple[str, ...]  # The ways in which the engine can read a result back.
    fixed_count: int | None  # The only count above 1 that `resident` takes, if there is one.

    async def first(self) -> float:
        """Go from the model's bytes to the first input's result on the host."""

    async def host(self, index: int, read: str) -> float:
        """Go from a host array to a host array."""

    async def resident(self, index: int, count: int) -> float:
        """Run `count` times on the GPU, changing inputs to end at `index`, and wait for it."""

    async def output(self, shape: Shape) -> np.ndarray:
        """The last result, channels first. A peer's flat result is given `shape`."""

    async def close(self) -> None:
        """Free what the workload holds."""


class PyconvRunner:
    """pyconv's function, Keras layer or session. Weights stay on the GPU, as the peers' do."""

    reads: tuple[str, ...] = ("sync",)
    fixed_count: int | None = None

    def __init__(self, contender: Contender, workload: Workload) -> None:
        self.options = contender.options
        self.workload = workload
        self.channels_last = self.options["front_end"] == "keras"
        self.inputs = [channels_last(x) if self.channels_last else x for x in workload.inputs]
        self.result: Any = None

    @functools.cached_property
    def tensors(self) -> list[Any]:
        return [pyconv.to_gpu(x) for x in self.inputs]

    async def first(self) -> float:
        start = time.perf_counter()
        openers = {"function": self.function, "keras": self.keras, "session": self.session}
        self.apply = openers[self.options["front_end"]]()
        await self.host(0, "sync")
        return milliseconds_since(start)

    async def host(self, index: int, read: str) -> float:
        start = time.perf_counter()
        self.result = np.asarray(self.apply(self.inputs[index]))
        return milliseconds_since(start)

    async def resident(self, index: int, count: int) -> float:
        tensors = self.tensors
        start = time.perf_counter()
        for left in reversed(range(count)):
            self.result = None
            self.result = self.apply(tensors[(index + left) % 2])
        pyconv.synchronize()
        return milliseconds_since(start)

    async def output(self, shape: Shape) -> np.ndarray:
        result = np.asarray(self.result)
        return np.moveaxis(result, -1, 1) if self.channels_last else result

    async def close(self) -> None:
        vars(self).clear()

    def function(self) -> Callable[[Any], Any]:
        layer, (weight, bias) = self.workload.layer, self.workload.parameters
        assert layer is not None
        return functools.partial(
            pyconv.conv_transpose if layer.transposed else pyconv.conv,
            weight=pyconv.to_gpu(weight),
            bias=bias,
            stride=layer.stride,
            padding=tuple(layer.padding),
            dilation=layer.dilation,
            groups=layer.groups,
            activation="relu",
            backend="webgl",
            **({} if layer.transposed else {"algorithm": self.options["algorithm"]}),
        )

    def keras(self) -> Callable[[Any], Any]:
        layer, (weight, bias) = self.workload.layer, self.workload.parameters
        assert layer is not None
        name = f"Conv{layer.rank}D{'Transpose' if layer.transposed else ''}"
        keras_layer = getattr(pyconv.layers, name)(
            layer.filters,
            layer.kernel,
            strides=layer.stride,
            padding="same",
            dilation_rate=layer.dilation,
            activation="relu",
            backend="webgl",
            **({} if layer.transposed else {"groups": layer.groups}),
        )
        keras_layer.set_weights([weight.transpose(*range(2, weight.ndim), 1, 0), bias])
        return keras_layer  # type: ignore[no-any-return]

    def session(self) -> Callable[[Any], Any]:
        precision = self.options["precision"]
        session = pyconv.InferenceSession(self.workload.model, backend="webgl", precision=precision)
        name = session.get_inputs()[0].name
        return lambda x: session.run(None, {name: x})[0]


class PeerRunner:
    """A peer's JavaScript runner, given its data in the layout that the peer prefers."""

    def __init__(self, module: Any, contender: Contender, workload: Workload) -> None:
        self.channels_last = contender.engine == TFJS
        self.reads: tuple[str, ...] = ("sync", "async") if self.channels_last else ("async",)
        self.fixed_count = workload.repeats if contender.engine == ORT_WEBGL else None
        inputs = [channels_last(x) if self.channels_last else x for x in workload.inputs]
        data = to_object({"shape": inputs[0].shape, "steps": workload.steps})
        data.inputs = to_js([x.ravel() for x in inputs])
        data.model = to_js(workload.model)
        data.queueModels = to_js(workload.queue_models)
        data.weights = to_js(workload.weights)
        self.runner = module.Runner.new(to_object(contender.options), data)

    async def first(self) -> float:
        return float(await self.runner.first())

    async def host(self, index: int, read: str) -> float:
        return float(await self.runner.host(index, read))

    async def resident(self, index: int, count: int) -> float:
        return float(await self.runner.resident(index, count))

    async def output(self, shape: Shape) -> np.ndarray:
        values = np.frombuffer((await self.runner.output()).to_bytes(), np.float32)
        if not self.channels_last:
            return values.reshape(shape)
        batch, channels, *sizes = shape
        return np.moveaxis(values.reshape(batch, *sizes, channels), -1, 1)

    async def close(self) -> None:
        await self.runner.close()


async def load_peer(contender: Contender) -> Any:
    """Import a peer's driver, load the peer with its settings, and return the driver's module."""
    name = "tfjs" if contender.engine == TFJS else "ort"
    module = await run_js(f"import(location.origin + '/drivers/{name}.js')")
    await module.load(to_object(contender.options))
    return module


def to_object(value: dict[str, Any]) -> Any:
    return js.JSON.parse(json.dumps(value))


def channels_last(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
