"""The public conformance cases, with their publishers' expected values."""

import json

import numpy as np
import pytest

from tests.cases.convolutions import ALGORITHMS, Case, compute_twice

ACTIVATIONS = {
    "Relu": "relu",
    "Clip": "clip",
    "LeakyRelu": "leaky_relu",
    "HardSigmoid": "hard_sigmoid",
    "Tanh": "tanh",
}


def as_array(entry):
    if entry.keys() == {"shape", "data"}:
        return np.array(entry["data"], np.float32).reshape(entry["shape"])
    return entry


def load(shared, *names):
    files = [shared / "conformance" / f"{name}.jsonl" for name in names]
    lines = [line for file in files for line in file.read_text().splitlines()]
    return [json.loads(line, object_hook=as_array) for line in lines]


def as_case(entry):
    """An ONNX node as a call of `conv` or `conv_transpose`."""
    attributes, rank = entry["attrs"], entry["x"].ndim - 2
    arguments = {
        "stride": attributes["strides"],
        "dilation": attributes["dilations"],
        "groups": attributes["group"],
        "padding": "same" if attributes.get("auto_pad") == "SAME_UPPER" else "valid",
    }
    if "pads" in attributes:
        arguments["padding"] = np.reshape(attributes["pads"], (2, rank)).T.tolist()
    if "output_padding" in attributes:
        arguments["output_padding"] = attributes["output_padding"]
    if "output_shape" in attributes:
        reach = (np.array(entry["x"].shape[2:]) - 1) * attributes["strides"]
        reach += (np.array(entry["w"].shape[2:]) - 1) * attributes["dilations"] + 1
        arguments["output_padding"] = (attributes["output_shape"] - reach).tolist()
    if activation := entry["activation"]:
        arguments["activation"] = (ACTIVATIONS[activation["name"]], *activation["params"])
    return Case(entry["x"], entry["w"], entry["b"], arguments, entry["op"] == "conv_transpose")


def check(entries, results):
    for entry, result in zip(entries, results, strict=True):
        assert not isinstance(result, str), f"{entry['name']}\n{result}"
        assert result.shape == entry["y"].shape, entry["name"]
        np.testing.assert_allclose(result, entry["y"], 1e-5, 1e-5, err_msg=entry["name"])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_conv(run, shared, algorithm):
    entries = [entry for entry in load(shared, "wpt", "ort") if entry["op"] == "conv"]
    assert len(entries) == 65
    check(entries, run(compute_twice, [*map(as_case, entries)], algorithm=algorithm))


def test_conv_transpose(run, shared):
    entries = [entry for entry in load(shared, "wpt", "ort") if entry["op"] == "conv_transpose"]
    assert len(entries) == 45
    check(entries, run(compute_twice, [*map(as_case, entries)]))


def test_keras_layers(run, shared):
    def compute(entries, backend):
        from pyconv import layers

        results = []
        for entry in entries:
            layer = getattr(layers, entry["layer"]).from_config(entry["config"], backend=backend)
            layer.set_weights(entry["weights"])
            results.append(layer(entry["x"]))
        return results

    entries = load(shared, "kerasjs_layers")
    assert len(entries) == 37
    check(entries, run(compute, entries))
