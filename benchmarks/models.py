"""The ONNX models that are timed: single layers, two generated networks and two published ones.

ResNet-18 and MobileNetV2 have seeded random weights and their batch norm folded into the
convolutions, as PyTorch exports them. Timing does not depend on the weights' values.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from benchmarks.workload import Layer, Shape

ACTIVATIONS = ("Relu", "Clip")
MOBILENET_STAGES = (  # expansion, filters, blocks, stride of the first block
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class Builder:
    """Collects nodes and seeded weights. Methods take and return the names of tensors."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.generator = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def parameters(self, shape: Shape, filters: int, gain: float = 2.0) -> tuple[str, str]:
        """A weight scaled so that activations keep their size, and a bias."""
        weight = self.generator.standard_normal(shape, np.float32)
        weight *= math.sqrt(gain * filters / weight.size)
        return self.constant(weight), self.constant(self.generator.normal(0, 0.1, filters))

    def conv(
        self,
        x: str,
        channels: int,
        filters: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
        gain: float = 2.0,
    ) -> str:
        return self.node(
            "Conv",
            x,
            *self.parameters((filters, channels // groups, kernel, kernel), filters, gain),
            kernel_shape=[kernel] * 2,
            pads=[kernel // 2] * 4,
            strides=[stride] * 2,
            dilations=[1, 1],
            group=groups,
        )

    def relu6(self, x: str) -> str:
        return self.node("Clip", x, self.constant(0), self.constant(6))

    def classify(self, x: str, channels: int) -> onnx.ModelProto:
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x))
        self.node("Gemm", pooled, *self.parameters((1000, channels), 1000), transB=1)
        return self.finish((1, 3, 224, 224), (1, 1000))

    def finish(self, shape: Shape, output_shape: Shape) -> onnx.ModelProto:
        """The model from the tensor "input" to the last node."""
        source = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, shape)
        last = self.nodes[-1].output[0]
        result = helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, output_shape)
        graph = helper.make_graph(self.nodes, "benchmark", [source], [result], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def build_layer(layer: Layer) -> onnx.ModelProto:
    return _repeat_layer(layer, 1).finish(layer.shape, layer.output_shape)


def build_queue(layer: Layer, repeats: int) -> onnx.ModelProto:
    """The layer, applied `repeats` times to one input, with next to nothing to read back.

    The output is the first row of the last result's first item.
    """
    builder = _repeat_layer(layer, repeats)
    starts, ends, axes = (builder.constant(pair, np.int64) for pair in ([0, 0], [1, 1], [0, 2]))
    builder.node("Slice", builder.nodes[-1].output[0], starts, ends, axes)
    return builder.finish(layer.shape, (1, layer.filters, 1, *layer.output_shape[3:]))


def _repeat_layer(layer: Layer, repeats: int) -> Builder:
    builder = Builder()
    parameters = builder.parameters(layer.weight_shape, layer.filters)
    before, after = zip(*layer.padding, strict=True)
    for _ in range(repeats):
        result = builder.node(
            "ConvTranspose" if layer.transposed else "Conv",
            "input",
            *parameters,
            kernel_shape=[layer.kernel] * layer.rank,
            pads=[*before, *after],
            strides=[layer.stride] * layer.rank,
            dilations=[layer.dilation] * layer.rank,
            group=layer.groups,
        )
        builder.node("Relu", result)
    return builder


def build_resnet18() -> onnx.ModelProto:
    builder = Builder()
    x = builder.node("Relu", builder.conv("input", 3, 64, 7, 2))
    x = builder.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    channels = 64
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // channels
        branch = builder.node("Relu", builder.conv(x, channels, filters, 3, stride))
        branch = builder.conv(branch, filters, filters, 3, gain=0.5)
        if stride > 1:
            x = builder.conv(x, channels, filters, 1, stride, gain=1)
        x = builder.node("Relu", builder.node("Add", branch, x))
        channels = filters
    return builder.classify(x, channels)


def build_mobilenet_v2() -> onnx.ModelProto:
    builder = Builder()
    x = builder.relu6(builder.conv("input", 3, 32, 3, 2))
    channels = 32
    for expansion, filters, blocks, stride in MOBILENET_STAGES:
        for block in range(blocks):
            hidden, branch = channels * expansion, x
            if expansion > 1:
                branch = builder.relu6(builder.conv(branch, channels, hidden, 1))
            branch = builder.conv(branch, hidden, hidden, 3, 1 if block else stride, hidden)
            branch = builder.conv(builder.relu6(branch), hidden, filters, 1, gain=1)
            x = builder.node("Add", x, branch) if block else branch
            channels = filters
    return builder.classify(builder.relu6(builder.conv(x, channels, 1280, 1)), 1280)


def load_published(path: Path, shape: Shape, output_shape: Shape) -> onnx.ModelProto:
    """A published, fully convolutional model, with its declared sizes replaced."""
    model = onnx.load(path)
    for value, sizes in ((model.graph.input[0], shape), (model.graph.output[0], output_shape)):
        for dimension, size in zip(value.type.tensor_type.shape.dim, sizes, strict=True):
            dimension.dim_value = size
    return model


def load_meshnet(shared: Path, side: int) -> onnx.ModelProto:
    volume = (side,) * 3
    path = shared / "models" / "meshnet_brainchop.onnx"
    return load_published(path, (1, 1, *volume), (1, 3, *volume))


def load_espcn(shared: Path) -> onnx.ModelProto:
    return load_published(shared / "models" / "espcn_x3.onnx", (1, 1, 224, 224), (1, 1, 672, 672))


NETWORKS: dict[str, Callable[[Path], onnx.ModelProto]] = {
    "ResNet-18": lambda shared: build_resnet18(),
    "MobileNetV2": lambda shared: build_mobilenet_v2(),
    "ESPCN": load_espcn,
    "MeshNet-96": lambda shared: load_meshnet(shared, 96),
}
VOLUMETRIC = ("MeshNet-96",)


def infer_shapes(model: onnx.ModelProto) -> dict[str, Shape]:
    """The shape of every tensor that is not a constant."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    return {
        value.name: tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def memory_allowance(model: onnx.ModelProto) -> int:
    """The bytes of the packed weights plus twice the largest set of live float32 tensors.

    Packing rounds channel counts up to four. Live tensors are not padded, and an activation works
    in place.
    """
    weights = sum(map(_packed_size, model.graph.initializer))
    sizes = {name: math.prod(shape) for name, shape in infer_shapes(model).items()}
    nodes = model.graph.node
    last_user = {name: index for index, node in enumerate(nodes) for name in node.input}
    live, largest = {model.graph.input[0].name}, 0
    for index, node in enumerate(nodes):
        live.update(node.output)
        if node.op_type not in ACTIVATIONS:
            largest = max(largest, sum(sizes[name] for name in live))
        live -= {name for name in node.input if last_user[name] == index}
    return 4 * (weights + 2 * largest)


def _packed_size(tensor: onnx.TensorProto) -> int:
    channels = [size if size == 1 else -(-size // 4) * 4 for size in tensor.dims[:2]]
    return math.prod(channels) * math.prod(tensor.dims[2:])
