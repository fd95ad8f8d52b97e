"""Translates the benchmark's ONNX models for TensorFlow.js, as its own converter would.

The result is a list of steps for `page/tfjs.js` and one buffer of channels-last weights. Bias and
activation are folded into the step before them, and a 1-D layer becomes a 2-D layer of one row.
"""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.models import infer_shapes
from benchmarks.workload import Shape, same_padding

Step = dict[str, Any]
ACTIVATION_NAMES = {"Relu": "relu", "Clip": "relu6"}  # The only Clip here is from 0 to 6.


def translate(model: onnx.ModelProto) -> tuple[list[Step], bytes]:
    """The steps, whose `inputs` index the results so far (0 is the input), and their weights."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    shapes = infer_shapes(model)
    positions = {model.graph.input[0].name: 0}
    steps: list[Step] = []
    for node in model.graph.node:
        if node.op_type in ACTIVATION_NAMES:
            steps[-1]["activation"] = ACTIVATION_NAMES[node.op_type]
        else:
            arrays = [constants[name] for name in node.input if name in constants]
            step = _translate_node(node, arrays, shapes[node.input[0]], shapes[node.output[0]])
            step["inputs"] = [positions[name] for name in node.input if name not in constants]
            if node.op_type == "DepthToSpace":
                _order_filters_by_position(steps[-1], step["block"])
            steps.append({"activation": "linear", "weights": [], **step})
        positions[node.output[0]] = len(steps)
    buffer = bytearray()
    for step in steps:
        arrays, step["weights"] = step["weights"], []
        for array in arrays:
            step["weights"].append({"offset": len(buffer), "shape": list(array.shape)})
            buffer += array.tobytes()
    return steps, bytes(buffer)


def _translate_node(node: onnx.NodeProto, arrays: list[np.ndarray], x: Shape, y: Shape) -> Step:
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    match node.op_type:
        case "Conv":
            return _translate_conv(attributes, arrays[0], arrays[1], x)
        case "ConvTranspose":
            weights = [arrays[0].transpose(2, 3, 1, 0), arrays[1]]
            window = _window(attributes, y)
            return {"kind": "transposed", "weights": weights, "shape": _last(y), **window}
        case "MaxPool":
            return {"kind": "maxPool", **_window(attributes, x)}
        case "GlobalAveragePool":
            return {"kind": "averagePool", "kernel": list(x[2:])}
        case "Flatten":
            return {"kind": "reshape", "shape": list(y)}
        case "Gemm":
            return {"kind": "dense", "weights": [arrays[0].T, arrays[1]]}
        case "Add":
            return {"kind": "add"}
        case "DepthToSpace" if attributes["mode"] == b"CRD":
            return {"kind": "depthToSpace", "block": attributes["blocksize"]}
    raise ValueError(f"no TensorFlow.js form for {node.op_type} with {attributes}")


def _translate_conv(attributes: Step, weight: np.ndarray, bias: np.ndarray, x: Shape) -> Step:
    window, groups = _window(attributes, x), attributes["group"]
    kernel = weight.transpose(*range(2, weight.ndim), 1, 0)
    if len(x) == 3:
        kernel = kernel[np.newaxis]
    if len(x) == 5:
        return {"kind": "conv3d", "weights": [kernel, bias], **window}
    if groups == 1:
        return {"kind": "conv", "weights": [kernel, bias], **window}
    if groups == x[1]:
        kernel = kernel.reshape(*kernel.shape[:2], groups, -1)
        return {"kind": "depthwise", "weights": [kernel, bias], **window}
    weights = [*np.split(kernel, groups, axis=-1), *np.split(bias, groups)]
    return {"kind": "grouped", "weights": weights, "groups": groups, **window}


def _window(attributes: Step, x: Shape) -> Step:
    """The window's arguments, with padding by name where a name fits: that picks faster kernels."""
    rank = len(x) - 2
    kernel, strides, pads = attributes["kernel_shape"], attributes["strides"], attributes["pads"]
    dilations = attributes.get("dilations", [1] * rank)
    pairs = list(zip(pads[:rank], pads[rank:], strict=True))
    pad: str | list[list[int]] = [[0, 0], *map(list, pairs), [0, 0]]
    if pairs == list(map(same_padding, x[2:], kernel, strides, dilations)):
        pad = "same"
    row = [1] if rank == 1 else []
    return {
        "kernel": row + kernel,
        "strides": row + strides,
        "dilations": row + dilations,
        "pad": pad,
    }


def _order_filters_by_position(conv: Step, block: int) -> None:
    """Reorder a convolution's filters from ONNX's CRD order to TensorFlow's DCR."""
    order = np.arange(len(conv["weights"][1])).reshape(-1, block * block).T.ravel()
    conv["weights"] = [array[..., order] for array in conv["weights"]]


def _last(shape: Shape) -> list[int]:
    return [shape[0], *shape[2:], shape[1]]
