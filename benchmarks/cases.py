"""Turns a model into workloads: seeded inputs, onnxruntime's outputs, and each engine's form."""

import functools
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from benchmarks import models, tfjs_graph
from benchmarks.contenders import ORT_WEBGL, TFJS, Contender
from benchmarks.workload import Layer, Workload


class Material:
    """Everything that the engines need for one model. Only `checked` inputs get a reference."""

    def __init__(
        self,
        model: onnx.ModelProto,
        cores: int,
        layer: Layer | None = None,
        repeats: int = 0,
        checked: int = 2,
    ) -> None:
        self.model, self.layer, self.repeats = model, layer, repeats
        self.model_bytes = model.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores
        session = onnxruntime.InferenceSession(self.model_bytes, options, ["CPUExecutionProvider"])
        (source,) = session.get_inputs()
        generator = np.random.default_rng(1)
        # A classifier says nearly the same of all noise, so the second input is also darker.
        inputs = [generator.random(source.shape, np.float32) * scale for scale in (1, 0.5)]
        if layer is not None:
            # Inputs of both signs keep the ReLU from hiding a whole channel.
            inputs = [x - x.mean() for x in inputs]
        expected = [session.run(None, {source.name: x})[0] for x in inputs[:checked]]
        self.data = Workload(inputs, expected, layer=layer)

    @functools.cached_property
    def tfjs(self) -> Workload:
        steps, weights = tfjs_graph.translate(self.model)
        return replace(self.data, steps=steps, weights=weights)

    def workload(self, contender: Contender) -> Workload:
        """The data, with the model in the one form that a contender reads."""
        if contender.engine == TFJS:
            return self.tfjs
        if contender.options.get("front_end") in ("function", "keras"):
            parameters = tuple(map(numpy_helper.to_array, self.model.graph.initializer))
            return replace(self.data, parameters=parameters)
        workload = replace(self.data, model=self.model_bytes)
        if contender.engine == ORT_WEBGL and self.layer and self.repeats:
            queues = [models.build_queue(self.layer, count) for count in (1, self.repeats)]
            queue_models = tuple(queue.SerializeToString() for queue in queues)
            return replace(workload, queue_models=queue_models, repeats=self.repeats)
        return workload
