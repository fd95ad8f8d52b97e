"""The onnx package's own node tests, sorted into those that pyconv runs and those it refuses."""

import re
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

import pyconv
from pyconv.onnx.operators import all_operators

# Inputs that real models hold as constants, and that must be constant for a GPU form.
PARAMETERS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Slice", "Split"), 1),
    **dict.fromkeys(("Gather", "Pad", "CenterCropPad", "Resize", "Upsample", "Dropout", "Pow"), 1),
    **{name: 1 for name in all_operators() if name.startswith("Reduce")},
    "If": 0,
}

# Cases whose expected values pyconv does not give, by a pattern of their name, with the reason.
DIFFERENT = {
    "test_training_dropout(_default)?(_mask)?": "Dropout in training mode is refused",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts taps past the padding in a partial window; onnxruntime and pyconv do not"
    ),
    "test_logsoftmax_small_log_probability.*_expanded.*": "its own graph loses those digits",
    "test_attention_.*fp16.*_expanded": "it rounds to float16 after each node",
}


class Case(NamedTuple):
    name: str
    operator: str  # empty if the model has several nodes, as an expanded function has
    model: bytes
    feed: dict
    expected: list
    rtol: float
    atol: float


def _array(value):
    if isinstance(value, list):
        return [_array(item) for item in value]
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def _operators(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".lstrip(".")
        for attribute in node.attribute:
            yield from _operators(attribute.g)


@cache
def collect():
    """The cases that use only operators in the table: those that load, and the others' errors."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    known, accepted, refused = all_operators(), [], []
    for test in found:
        graph = test.model.graph
        if not all(name in known and not known[name].random for name in _operators(graph)):
            continue
        for opset in test.model.opset_import:  # Not, which has never changed, comes at opset 1
            opset.version = max(opset.version, 7)
        inputs, outputs = test.data_sets[0]
        single = len(graph.node) == 1 and "_expanded" not in test.name
        operator = graph.node[0].op_type if single else ""
        case = Case(
            test.name, operator, test.model.SerializeToString(), {}, [], test.rtol, test.atol
        )
        try:
            pyconv.InferenceSession(case.model, backend="numpy")
        except pyconv.ModelError as error:
            refused.append((case, str(error)))
            continue
        feed = {port.name: _array(x) for port, x in zip(graph.input, inputs, strict=True)}
        accepted.append(case._replace(feed=feed, expected=_array(list(outputs))))
    return accepted, refused


def with_constant_parameters(case):
    """The same case with its `PARAMETERS` as initializers."""
    if case.operator not in PARAMETERS:
        return case
    model, feed = onnx.load_from_string(case.model), dict(case.feed)
    for name in model.graph.node[0].input[PARAMETERS[case.operator] :]:
        if name in feed:
            model.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))
    return case._replace(model=model.SerializeToString(), feed=feed)


def run_models(models, feeds, backend):
    """For each model, its outputs or its error, and the number of draws that it made."""
    import pyconv

    results = []
    for model, feed in zip(models, feeds, strict=True):
        before = pyconv.device_info()["draws"]
        try:
            outputs = pyconv.InferenceSession(model, backend=backend).run(None, feed)
        except Exception as error:
            outputs = repr(error)
        results.append((outputs, pyconv.device_info()["draws"] - before))
    return results


def fault(case, outputs):
    """What is wrong with a case's outputs, or None."""
    if isinstance(outputs, str):
        return outputs
    try:
        _compare(case, outputs, case.expected)
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return None


def _compare(case, got, expected):
    if isinstance(expected, list):
        assert len(got) == len(expected), "the lengths differ"
        for pair in zip(got, expected, strict=True):
            _compare(case, *pair)
        return
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (got.shape, got.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected)
    else:
        np.testing.assert_allclose(got, expected, case.rtol, case.atol)


def passing(operator):
    """The cases of an operator that pyconv must pass; with "", those of several nodes."""
    cases = (case for case in collect()[0] if case.operator == operator)
    return [case for case in cases if not re.fullmatch("|".join(DIFFERENT), case.name)]


def distance_from_gpu(case):
    """A key that sorts the cases likeliest to draw first: float32, not empty, one exponent."""
    arrays = [*case.feed.values(), *case.expected]
    if any(isinstance(x, list) or not x.size for x in arrays):
        return 3
    if all(x.dtype != np.float32 for x in arrays):
        return 2
    return int(case.operator == "Pow" and arrays[1].size > 1)
