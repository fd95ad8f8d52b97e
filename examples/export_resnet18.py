"""Write ResNet-18, with the published weights timm/resnet18.a1_in1k, as an ONNX file.

    pip install onnx huggingface_hub safetensors
    python examples/export_resnet18.py resnet18.onnx

The weights are Ross Wightman's (Apache-2.0). The names of ImageNet's classes come from the
configuration of microsoft/resnet-50, and are written beside the model, one to a line.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


def build_resnet18(weights: dict[str, Any]) -> onnx.ModelProto:
    """The network for normalised `(N, 3, 224, 224)` images, which gives `(N, 1000)` logits."""
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def convolve(x: str, conv: str, norm: str, stride: int = 1) -> str:
        margin = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=[margin] * 4)
        statistics = [
            f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")
        ]
        return add("BatchNormalization", norm, x, *statistics)

    x = add("Relu", "act1", convolve("image", "conv1", "bn1", stride=2))
    x = add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = add("Relu", f"{block}.act1", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = add("Relu", f"{block}.act2", add("Add", f"{block}.sum", y, x))
    x = add("Flatten", "features", add("GlobalAveragePool", "pool", x))
    add("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    read = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["N", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["N", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in read],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def main(destination: str) -> None:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    configuration = Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes()
    names = json.loads(configuration)["id2label"]
    labels = "".join(f"{names[str(index)]}\n" for index in range(len(names)))
    Path(destination).with_suffix(".txt").write_text(labels, encoding="utf-8")
    onnx.save(build_resnet18(weights), destination)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
