"""Small models written in ONNX's text form, and their results from onnxruntime and pyconv."""

import zlib

import numpy as np
import onnxruntime
from onnx import numpy_helper, parser


def normal(*shape, seed=0):
    """Seeded float32 noise, which differs from shape to shape."""
    generator = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())])
    return generator.standard_normal(shape).astype(np.float32)


def as_constant(value):
    """Python floats as float32 and Python integers as int64; arrays as they are."""
    array = np.asarray(value)
    plain = not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if plain and array.dtype.kind == "f" else array


def build_proto(text, opset=21, **constants):
    """The model of `(inputs) => (outputs) { nodes }`, perhaps followed by functions."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    model = parser.parse_model(f"{header} small {text}")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(as_constant(value), name))
    return model


def build(text, opset=21, **constants):
    """`build_proto`, as bytes."""
    return build_proto(text, opset, **constants).SerializeToString()


def chain(nodes, opset=21, **constants):
    """The model of some nodes that lead from a float `x` of any shape to a float `y`."""
    return build(f"(float[] x) => (float[] y) {{ {nodes} }}", opset, **constants)


def oracle(model, feed):
    """The outputs of onnxruntime, with its own rewriting of the graph turned off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(None, feed)


def infer(model, feed, backend):
    """pyconv's outputs, the steps that it explains, and what a second run moved and compiled."""
    import pyconv

    session = pyconv.InferenceSession(model, backend=backend)
    outputs = session.run(None, feed)
    before = pyconv.device_info()
    again = session.run(None, feed)
    after = pyconv.device_info()
    assert all(a.tobytes() == b.tobytes() for a, b in zip(outputs, again, strict=True))
    counts = {name: after[name] - before[name] for name in ("uploads", "readbacks", "compiles")}
    return outputs, [(row.kind, row.kernel, row.name) for row in session.explain(feed)], counts


def infer_each(models, feeds, backend):
    """pyconv's outputs for several models."""
    import pyconv

    pairs = zip(models, feeds, strict=True)
    return [pyconv.InferenceSession(m, backend=backend).run(None, feed) for m, feed in pairs]


def assert_agree(outputs, expected, tolerance=1e-4, note=""):
    """Equal shapes, types, integers and NaNs, and floats within `tolerance` of the largest."""
    for got, wanted in zip(outputs, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), note
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, err_msg=note)
            continue
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        np.testing.assert_allclose(got, wanted, 0, tolerance * largest, err_msg=note)
