"""Whole networks against onnxruntime: small ones of each kind, public ones, PyTorch's exports."""

import numpy as np
import onnx
import pytest

from tests.harness import CACHE
from tests.onnx_models import exports, small_networks
from tests.onnx_models.building import assert_agree, infer, oracle

PUBLIC = {
    "mnist": (1, 1, 28, 28),
    "espcn_x3": (2, 1, 37, 50),
    "meshnet_brainchop": (1, 1, 20, 24, 28),
    "yunet_n_320": (1, 3, 320, 320),
    "ultraface_rfb_320": (1, 3, 240, 320),
    "ppocr_cls": (2, 3, 48, 192),
}


def assert_stays_on_gpu(steps, counts, outputs):
    kinds = [kind for kind, _, _ in steps]
    assert (kinds.count("upload"), kinds.count("readback"), kinds.count("numpy")) == (1, outputs, 0)
    assert counts == {"uploads": 1, "readbacks": outputs, "compiles": 0}


@pytest.mark.parametrize("network", small_networks.NETWORKS)
def test_small_network(run, network):
    model, feed = network()
    outputs, steps, counts = run(infer, model, feed)
    assert_agree(outputs, oracle(model, feed))
    assert counts["compiles"] == 0
    if run.backend == "webgl" and network in small_networks.WHOLLY_ON_GPU:
        assert_stays_on_gpu(steps, counts, 1)


def test_values_that_only_a_later_stage_reads_stay_on_the_gpu(browser):
    _, steps, counts = browser.call(infer, *small_networks.text_reader(), "webgl")
    outline = [kernel if kind == "numpy" else kind for kind, kernel, _ in steps if kind != "draw"]
    assert outline == ["upload", "readback", "LSTM", "upload", "readback", "ArgMax"]
    assert (counts["uploads"], counts["readbacks"]) == (2, 2)


def test_the_steps_after_suppression_stay_on_the_host(browser):
    _, steps, counts = browser.call(infer, *small_networks.detector(), "webgl")
    kinds = [kind for kind, _, _ in steps]
    assert set(kinds[kinds.index("numpy") :]) == {"numpy"}
    assert counts["uploads"] == 1


@pytest.mark.parametrize("name", PUBLIC)
def test_public_network(run, shared, name):
    proto = onnx.load(shared / "models" / f"{name}.onnx")
    if name in ("espcn_x3", "meshnet_brainchop"):  # fully convolutional: free the sizes
        for port in (*proto.graph.input, *proto.graph.output):
            for index, size in enumerate(port.type.tensor_type.shape.dim[2:]):
                size.dim_param = f"{port.name}{index}"
    model = proto.SerializeToString()
    feed = {proto.graph.input[0].name: np.random.default_rng(0).random(PUBLIC[name], np.float32)}
    outputs, steps, counts = run(infer, model, feed)
    expected = oracle(model, feed)
    if name == "yunet_n_320":  # onnxruntime's sigmoid is good to 1e-7, and noise scores below that
        assert [y.shape for y in outputs] == [y.shape for y in expected]
        assert_agree([np.concatenate(outputs[:6], 1)], [np.concatenate(expected[:6], 1)])
        assert_agree(outputs[6:], expected[6:])
    else:
        assert_agree(outputs, expected)
    if run.backend == "webgl":
        assert_stays_on_gpu(steps, counts, len(outputs))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "exporter"), exports.combinations())
def test_pytorch_export(run, name, exporter):
    path = exports.exported(CACHE / "exports", name, exporter)
    model = path if run.backend == "numpy" else onnx.load(path).SerializeToString()
    feed = {"x": np.random.default_rng(0).random(exports.SHAPES[name], np.float32)}
    outputs, steps, counts = run(infer, model, feed)
    expected = oracle(str(path), feed)
    assert np.ptp(expected[0]) > 1e-3
    assert_agree(outputs, expected)
    if run.backend == "webgl" and name in exports.WHOLLY_ON_GPU:
        assert_stays_on_gpu(steps, counts, len(outputs))
