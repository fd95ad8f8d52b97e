"""Files as people save them, and files that are wrong."""

import gzip
import os
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pyconv
from pyconv import InferenceSession, ModelError
from tests.harness import ROOT
from tests.onnx_models import small_networks
from tests.onnx_models.building import (
    assert_agree,
    build,
    build_proto,
    chain,
    infer,
    normal,
)

X = {"x": normal(1, 2, 4, 4)}
WEIGHT = normal(3, 2, 3, 3)


def convolution(opset=21):
    return build_proto("(float[1, 2, 4, 4] x) => (float[] y) { y = Conv(x, w) }", opset, w=WEIGHT)


def assert_convolves(source):
    assert_agree(InferenceSession(source).run(None, X), [pyconv.conv(X["x"], WEIGHT)], 1e-6)


def test_paths_and_bytes(tmp_path):
    data, path = convolution().SerializeToString(), tmp_path / "modèle 1.onnx"
    path.write_bytes(data)
    for source in (path, str(path), data, bytearray(data), memoryview(data)):
        assert_convolves(source)
    with pytest.raises(FileNotFoundError, match="absent"):
        InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="path or bytes, not ModelProto"):
        InferenceSession(convolution())


def test_every_opset():
    for opset in range(7, onnx.defs.onnx_opset_version() + 1):
        assert_convolves(convolution(opset).SerializeToString())
    for opset in (6, 99):
        with pytest.raises(ModelError, match=f"opset {opset} is not supported, only 7 to"):
            InferenceSession(convolution(opset).SerializeToString())


@pytest.mark.parametrize("raw", [False, True])
def test_raw_and_typed_data_of_every_type(run, raw):
    names = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
    tensors, expected = [], []
    for dtype in map(np.dtype, names):
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [-0.1, 0]
        expected.append(np.array([ends, [1, 2]], dtype))
        data = expected[-1].tobytes() if raw else expected[-1].ravel()
        element = helper.np_dtype_to_tensor_dtype(dtype)
        tensors.append(helper.make_tensor(dtype.name, element, (2, 2), data, raw))
    outputs = [helper.make_tensor_value_info(each.name, each.data_type, None) for each in tensors]
    model = helper.make_model(helper.make_graph([], "constants", [], outputs, tensors))
    assert_agree(run(infer, model.SerializeToString(), {}, expect_draws=False)[0], expected, 0)


def test_floats_that_are_not_packed(run):
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    tensor = TensorProto(name="w", dims=[3], data_type=1).SerializeToString()
    tensor += b"".join(b"\x25" + struct.pack("<f", value) for value in (1, 2, 3))
    model = chain("y = Mul(x, w)") + field(7, field(5, tensor))
    assert run(infer, model, {"x": np.full(3, 2, np.float32)})[0][0].tolist() == [2, 4, 6]


@pytest.mark.parametrize(("name", "tolerance"), [("float16", 1e-3), ("double", 1e-12)])
def test_float16_and_float64_models_keep_their_types(run, name, tolerance):
    text = f"({name}[] x) => ({name}[] y) {{ a = Conv(x, w) y = Relu(a) }}"
    x, weight = X["x"].astype(name), WEIGHT.astype(name)
    outputs, _, _ = run(infer, build(text, w=weight), {"x": x}, expect_draws=name == "float16")
    patches = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), (2, 3))
    expected = np.einsum("nchwij,mcij->nmhw", patches, weight).clip(0).astype(name)
    assert_agree(outputs, [expected], tolerance)


def test_constant_nodes_in_any_order_and_names_in_any_encoding():
    model = convolution()
    weight = model.graph.initializer.pop()
    model.graph.node.append(helper.make_node("Constant", [], ["w"], "NAME", value=weight))
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert_convolves(model.SerializeToString().replace(b"NAME", "卷积".encode("gbk")))


def test_initializers_listed_as_inputs_are_optional():
    model = build(
        "(float[2] x, float[2] w) => (float[2] y) { a = Neg(w) y = Add(x, a) }", w=[1.0, 2.0]
    )
    session = InferenceSession(model)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]
    assert session.run(None, {"x": [0, 0], "w": [5, 6]})[0].tolist() == [-5, -6]
    assert session.run(None, {"x": [0, 0]})[0].tolist() == [-1, -2]


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, whose weight is in weights.bin."""
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(convolution(), path, **options)
    return path


def edit_external(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(entries.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())


def test_external_data(external, monkeypatch):
    assert_convolves(external)
    (external.parent / "data").mkdir()
    (external.parent / "data" / "all").write_bytes(b"odd" + WEIGHT.tobytes() + b"more")
    edit_external(external, location="data\\all", offset=3)
    monkeypatch.chdir(external.parent)
    assert_convolves("model.onnx")


def test_external_data_in_a_cache_of_links(external, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name in ("model.onnx", "weights.bin"):
        (snapshot / name).symlink_to(external.parent / name)
    assert_convolves(snapshot / "model.onnx")


def test_external_data_that_is_missing_or_short(external):
    with pytest.raises(ModelError, match=r"weights\.bin.*give the model's path"):
        InferenceSession(external.read_bytes())
    (external.parent / "weights.bin").write_bytes(WEIGHT.tobytes()[:-4])
    with pytest.raises(ModelError, match=r"weights\.bin', which is truncated"):
        InferenceSession(external)
    (external.parent / "weights.bin").unlink()
    with pytest.raises(ModelError, match=r"'w' keeps its data in 'weights\.bin', which is missing"):
        InferenceSession(external)
    edit_external(external, offset="start")
    with pytest.raises(ModelError, match="cannot be read"):
        InferenceSession(external)


def test_external_data_outside_the_folder_is_refused(external, tmp_path):
    outside = tmp_path / "folder2.bin"
    outside.write_bytes(WEIGHT.tobytes())
    (external.parent / "link").symlink_to(outside)
    for location in ("../folder2.bin", "..\\folder2.bin", outside, "link"):
        edit_external(external, location=location)
        with pytest.raises(ModelError, match="outside the model's folder"):
            InferenceSession(external)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html><title>404</title></html>", "an HTML"),
        (b'{"error": "Not found"}', "JSON"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (gzip.compress(convolution().SerializeToString(), mtime=0), "gzip"),
        (b"404: Not Found", "not an ONNX file"),
        (numpy_helper.from_array(WEIGHT, "w").SerializeToString(), "not an ONNX file"),
    ],
    ids=range(8),
)
def test_files_that_are_not_models(tmp_path, content, message):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=rf"cannot load .*net\.onnx: .*{message}"):
        InferenceSession(tmp_path / "net.onnx")


def test_every_truncation():
    model = convolution()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(ModelError, match="truncated"):
            InferenceSession(data[:length])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, b) b = Relu(a) y = Relu(b)", "cycle: .*Add 'a'"),
        ("y = Add(x, y)", "cycle"),
        ("y = Add(x, ghost)", "nothing in it defines 'ghost'"),
        ("a = Relu(x)", "nothing in it defines 'y'"),
        ("y = Relu(x) y = Tanh(x)", "defines 'y' twice"),
        ('y = Conv(x, "")', "Conv: weight is missing"),
        ("y = Relu(x, x)", "Relu: 2 inputs are 1 too many"),
        ("y, z = Relu(x)", "2 outputs are not supported"),
        ("y = MaxPool(x)", "kernel_shape is missing"),
    ],
)
def test_broken_graphs(nodes, message):
    with pytest.raises(ModelError, match=message):
        InferenceSession(chain(nodes))


def test_a_function_that_calls_itself():
    text = """(float[] x) => (float[] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["": 21]> Again (x) => (y) { y = local.Again(x) }"""
    with pytest.raises(ModelError, match="cycle"):
        InferenceSession(build(text))


def test_shapes_that_cannot_fit_are_found_at_load_if_they_are_fixed():
    model = build("(float[1, 5, 4, 4] x) => (float[] y) { y = Conv(x, w) }", w=WEIGHT)
    with pytest.raises(ModelError, match=r"Conv 'y', on inputs of shape \(1, 5, 4, 4\), \(3, 2"):
        InferenceSession(model)


def test_everything_unsupported_is_listed_at_once():
    model = build_proto(
        """(float[] x, string[] words) => (float[] y) {
        a = Det(x) b = com.example.Magic(a) c = Resize<mode="lanczos">(b, "", w)
        d = Conv<strides=[0, 1], colour=3>(c, w) e = Cast<to=17>(d)
        f = BatchNormalization<training_mode=1>(e, w, w, w, w)
        y = If(f) <then_branch = a () => (float[] t) { t = Bernoulli(f) },
                   else_branch = b () => (float[] u) { u = Det(f) }> }""",
        w=WEIGHT,
    )
    model.graph.initializer.append(helper.make_tensor("small", TensorProto.INT4, [2], [1, 2]))
    with pytest.raises(ModelError) as raised:
        InferenceSession(model.SerializeToString())
    for part in (
        *("Det is not supported (at 'a', 'u')", "com.example.Magic", "Bernoulli", "to=17"),
        *("mode='lanczos' is not supported, only 'nearest' or", "strides=(0, 1)", "colour"),
        *("training_mode=1", "string tensors", "int4 tensors"),
    ):
        assert part in str(raised.value)


HUGE = [1, 1 << 14, 1 << 14, 1 << 14]


@pytest.mark.parametrize(
    "nodes",
    [
        "a = ConstantOfShape(huge) y = Add(x, a)",
        "y = Expand(x, huge)",
        "y = Tile(x, huge)",
        'y = Resize(x, "", "", huge)',
        "y = Pad(x, pads)",
        "y = Conv<pads=[0, 0, 9999999, 9999999]>(x, one)",
        "y = AveragePool<kernel_shape=[1, 1], pads=[0, 0, 9999999, 9999999]>(x)",
        "y = Range(zero, many, step)",
    ],
)
def test_sizes_past_the_limit_are_refused(nodes):
    constants = {"huge": HUGE, "pads": [0] * 7 + [1 << 40], "one": normal(1, 1, 1, 1)}
    text = f"(float[1, 1, 1, 1] x) => (float[] y) {{ {nodes} }}"
    with pytest.raises(MemoryError, match=r"would take .* the limit"):
        InferenceSession(build(text, zero=0.0, many=1e13, step=1.0, **constants))


def test_declared_sizes_past_the_limit_are_refused():
    model = convolution()
    model.graph.initializer[0].dims[:] = HUGE
    with pytest.raises(MemoryError, match="the tensor 'w'"):
        InferenceSession(model.SerializeToString())
    model.graph.initializer[0].dims[:] = [3, 2, 3, 4]
    with pytest.raises(ModelError, match=r"'w' holds 216 bytes, but float32 .* needs 288"):
        InferenceSession(model.SerializeToString())
    with pytest.raises(MemoryError, match="the input 'x'"):
        InferenceSession(build(f"(float{HUGE} x) => (float[] y) {{ y = Relu(x) }}"))


def test_imports_wait_for_a_model_and_pure_python_protobuf_is_enough(tmp_path):
    (tmp_path / "net.onnx").write_bytes(small_networks.classifier()[0])
    script = """
import sys, numpy, pyconv
assert "pyconv.onnx" not in sys.modules
pyconv.SessionOptions()
assert "google.protobuf" not in sys.modules
(y,) = pyconv.InferenceSession(sys.argv[1]).run(None, {"x": numpy.ones((1, 3, 12, 12))})
assert not {"onnx", "pyconv.onnx.operators.recurrent"} & set(sys.modules)
print(y.sum().round(4))
"""
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    command = [sys.executable, "-c", script, tmp_path / "net.onnx"]
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True) == "1.0\n"
