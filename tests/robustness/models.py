"""ONNX models that repeat a convolution case."""

from itertools import pairwise

from onnx import TensorProto, helper, numpy_helper


def as_model(case, depth=1):
    """The bytes of a model that applies a 2-D case's weights `depth` times, with "same" padding."""
    names = ["x", *(f"hidden{index}" for index in range(1, depth)), "y"]
    nodes = [
        helper.make_node("Conv", [source, "weight", "bias"], [target], auto_pad="SAME_UPPER")
        for source, target in pairwise(names)
    ]
    graph = helper.make_graph(
        nodes,
        "convolutions",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", case.x.shape[1], "h", "w"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(case.weight, "weight"),
            numpy_helper.from_array(case.bias, "bias"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return model.SerializeToString()
