"""The session as a script meets it: onnxruntime's API, feeds, reports, caches and async runs."""

import numpy as np
import onnx
import onnxruntime
import pytest

import pyconv
from pyconv.onnx.session import PLANS_KEPT
from tests.onnx_models import small_networks
from tests.onnx_models.building import assert_agree, build, chain, normal, oracle

CLASSIFIER, IMAGES = small_networks.classifier()
READER, SIGNAL = small_networks.text_reader()


def ordinary_script(ort, path):
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert "CPUExecutionProvider" in ort.get_available_providers()
    providers = [("CPUExecutionProvider", {})]
    session = ort.InferenceSession(str(path), sess_options=options, providers=providers)
    ports = [(p.name, p.type, p.shape) for p in (*session.get_inputs(), *session.get_outputs())]
    meta = session.get_modelmeta()
    about = [getattr(meta, name) for name in dir(onnxruntime.ModelMetadata) if name[0] != "_"]
    names = [port.name for port in session.get_outputs()][::-1]
    outputs = session.run(output_names=names, input_feed=SIGNAL, run_options=ort.RunOptions())
    return outputs, (ports, about, session.get_providers(), ort.get_device())


def test_an_onnxruntime_script_runs_unchanged(tmp_path):
    model = onnx.load_from_string(READER)
    model.producer_name, model.model_version, model.doc_string = "tests", 3, "Reads text."
    onnx.helper.set_model_props(model, {"alphabet": "aébcd"})
    onnx.save(model, tmp_path / "net.onnx")
    ours, theirs = (ordinary_script(ort, tmp_path / "net.onnx") for ort in (pyconv, onnxruntime))
    assert_agree(ours[0], theirs[0])
    assert ours[1] == theirs[1]


def providers(model, backend):
    lists = None, ["CUDAExecutionProvider", "CPUExecutionProvider"], ["CPUExecutionProvider"]
    found = [pyconv.InferenceSession(model, None, each).get_providers() for each in lists]
    found += [pyconv.InferenceSession(model, backend=backend).get_providers()]
    return found, pyconv.InferenceSession(model, backend="numpy").get_providers()


def test_providers_name_the_back_end(run):
    best = ["WebGLExecutionProvider"] * (run.backend == "webgl") + ["CPUExecutionProvider"]
    assert run(providers, CLASSIFIER, expect_draws=False) == ([best] * 4, ["CPUExecutionProvider"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "cuda"}, ValueError, "backend='cuda'.*numpy"),
        ({"precision": "int8"}, ValueError, "precision='int8'.*float16"),
        ({"providers": ["gpu"]}, ValueError, "providers=.*WebGLExecutionProvider"),
        ({"sess_options": ["CPUExecutionProvider"]}, TypeError, "providers="),
        ({"backend": "webgl"}, pyconv.WebGLUnavailableError, "WebGL"),
        ({"providers": ["WebGLExecutionProvider"]}, pyconv.WebGLUnavailableError, "WebGL"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        pyconv.InferenceSession(CLASSIFIER, **options)


@pytest.mark.parametrize(
    ("names", "feed", "error", "message"),
    [
        (None, {"input": IMAGES["x"]}, ValueError, r"\['input'\].*expects 'x' \(tensor\(float\)"),
        (None, {}, ValueError, "expects 'x'"),
        (None, IMAGES | {"more": 1}, ValueError, "'more'.*expects 'x'"),
        (None, IMAGES["x"], TypeError, "dictionary.*expects 'x'"),
        (None, {"x": normal(3, 12, 12)}, ValueError, r"\(3, 12, 12\).*\['N', 3, 12, 12\]"),
        (None, {"x": normal(1, 12, 12, 3)}, ValueError, r"expects \['N', 3, 12, 12\]"),
        (None, {"x": IMAGES["x"] * 1j}, TypeError, "'x' must hold real numbers"),
        (None, {"x": "cat.png"}, TypeError, "'x' must hold real numbers"),
        (["z"], IMAGES, ValueError, r"no output 'z'.*\['y'\]"),
        ("y", IMAGES, TypeError, "a list"),
    ],
)
def test_bad_feeds_name_what_is_expected_and_harm_nothing(names, feed, error, message):
    session = pyconv.InferenceSession(CLASSIFIER)
    with pytest.raises(error, match=message):
        session.run(names, feed)
    assert_agree(session.run([], IMAGES), oracle(CLASSIFIER, IMAGES))


def test_a_free_size_that_is_too_small_names_the_node():
    session = pyconv.InferenceSession(chain("y = Conv(x, w)", w=normal(1, 1, 5, 5)))
    with pytest.raises(ValueError, match=r"Conv 'y'.*window \(5, 5\) is larger .* \(3, 3\)"):
        session.run(None, {"x": normal(1, 1, 3, 3)})


def test_integer_inputs_are_converted_only_if_nothing_is_lost():
    session = pyconv.InferenceSession(build("(uint8[2] x) => (uint8[2] y) { y = Add(x, x) }"))
    assert session.run(None, {"x": [1, 200]})[0].tolist() == [2, 144]
    for wrong in ([0.5, 1], [1, 256], [-1, 0], ["a", "b"]):
        with pytest.raises(TypeError, match=r"'x'.*do not fit uint8"):
            session.run(None, {"x": wrong})


def run_feeds(model, feeds, backend, tensors=False, precision="float32"):
    session = pyconv.InferenceSession(model, backend=backend, precision=precision)
    wrap = pyconv.to_gpu if tensors else lambda x: x
    return [session.run(None, {name: wrap(x) for name, x in feed.items()}) for feed in feeds]


def test_feeds_of_any_layout_and_batch(run):
    x = IMAGES["x"]
    forms = [x.astype(">f8"), np.asfortranarray(x), x.tolist(), x[::-1].copy()[::-1], x[:1], x[:0]]
    (expected,) = oracle(CLASSIFIER, IMAGES)
    results = run(run_feeds, CLASSIFIER, [{"x": form} for form in forms])
    for form, outputs in zip(forms, results, strict=True):
        assert_agree(outputs, [expected[: len(form)]])


@pytest.mark.parametrize("network", [small_networks.classifier, small_networks.modulated])
def test_tensors_as_feeds(run, network):
    model, feed = network()
    assert_agree(run(run_feeds, model, [feed], tensors=True)[0], oracle(model, feed))


def test_float16_precision(run):
    (outputs,) = run(run_feeds, CLASSIFIER, [IMAGES], precision="float16")
    assert_agree(outputs, oracle(CLASSIFIER, IMAGES), 1e-2)


def test_a_size_that_the_data_decides_may_feed_a_later_stage(run):
    model = chain(
        """sums = ReduceSum<keepdims=0>(x, inner) keep = Greater(sums, zero)
        a = Compress<axis=0>(x, keep) y = Conv(a, w)""",
        inner=[1, 2],
        zero=0.0,
        w=normal(2, 1, 2),
    )
    signs = [(1, 1, 1), (1, -1, 1), (-1, -1, -1), (-1, 1, 1), (1, 1, 1)]
    feeds = [{"x": np.abs(normal(3, 1, 4)) * np.float32(each)[:, None, None]} for each in signs]
    for feed, outputs in zip(feeds, run(run_feeds, model, feeds), strict=True):
        assert_agree(outputs, oracle(model, feed))


def spoil_outputs(model, backend):
    session = pyconv.InferenceSession(model, backend=backend)
    x, seen = np.array([-1, 2], np.float32), []
    for _ in range(2):
        for y in session.run(["same", "w", "a", "b", "a", "view"], {"x": x}):
            seen.append(y.tolist())
            y += 100
    return seen, x.tolist()


def test_outputs_share_memory_with_nothing(run):
    text = """(float[2] x) => (float[] same, float[] w, float[] a, float[] b, float[] view) {
        same = Identity(x) a = Relu(x) b = Identity(a) view = Flatten(a) }"""
    once = [[-1, 2], [3, 4], [0, 2], [0, 2], [0, 2], [[0], [2]]]
    assert run(spoil_outputs, build(text, w=[3.0, 4.0])) == (once * 2, [-1, 2])


def test_only_the_outputs_asked_for_are_computed():
    text = "(float[] x) => (float[] y, float[] z) { y = Relu(x) z = Reshape(x, seven) }"
    session = pyconv.InferenceSession(build(text, seven=[7]))
    assert session.run(["y"], {"x": [-1, 1]})[0].tolist() == [0, 1]
    with pytest.raises(pyconv.ModelError, match="Reshape 'z'"):
        session.run(None, {"x": [-1, 1]})


def test_random_operators_are_not_folded():
    nodes = (
        "a = RandomUniform<shape=[999], low=2.0, high=3.0>() b = RandomNormalLike(x) y = Add(a, b)"
    )
    session = pyconv.InferenceSession(chain(nodes))
    first, second = (session.run(None, {"x": np.zeros(999)})[0] for _ in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.3
    assert abs(first.mean() - 2.5) < 0.3


def test_a_shape_is_traced_once_and_the_cache_is_bounded(monkeypatch):
    traces, trace = [], pyconv.onnx.session.trace
    monkeypatch.setattr(
        pyconv.onnx.session, "trace", lambda *given: traces.append(1) or trace(*given)
    )
    session = pyconv.InferenceSession(chain("y = Relu(x)"))
    for size in range(2, 3 * PLANS_KEPT):
        session.run(None, {"x": np.ones(size)})
        session.run(None, {"x": np.ones(1)})
    assert len(traces) == 3 * PLANS_KEPT - 1
    assert len(session._plans) == PLANS_KEPT


def reports(model, feed, backend):
    session = pyconv.InferenceSession(model, backend=backend)
    shapes = {name: x.shape for name, x in feed.items()}
    unfed, by_shape, profiled = session.explain(), session.explain(shapes), session.profile(feed)
    session.run(None, feed)
    return unfed, by_shape, session.explain(), profiled


def test_explain_and_profile(run):
    unfed, by_shape, after_run, profiled = run(reports, READER, SIGNAL)
    assert by_shape == after_run
    assert [row.name for row in by_shape] == [row.name for row in profiled]
    assert all(row.ms is None for row in by_shape)
    assert all(row.ms >= 0 for row in profiled)
    places = dict(unfed.nodes)
    expected = [run.backend, "numpy", "folded", run.backend]
    assert [places[n] for n in ("Conv 'a'", "LSTM 'c'", "Shape 'size'", "MatMul 'g'")] == expected
    lines = str(profiled).splitlines()
    assert lines[0].split() == ["step", "kernel", "shape", "ms", "nodes"]
    assert len(lines) == len(profiled) + 2
    assert any("LSTM" in line and "7×2×2×3" in line for line in lines)


def test_names_stay_text_in_reports_and_out_of_shaders(run):
    model, name = onnx.load_from_string(chain("y = Relu(x)")), "<b>*/\n#error"
    model.graph.node[0].name = name
    report = run(reports, model.SerializeToString(), {"x": normal(3)})[3]
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_() + "".join(row.glsl for row in report)


async def overlap_and_cancel(model, feeds, backend):
    import asyncio

    session = pyconv.InferenceSession(model, backend=backend)
    fractions = []
    doomed = asyncio.ensure_future(session.run_async(None, feeds[0], lambda _: doomed.cancel()))
    runs = [session.run_async(None, feeds[0], fractions.append)]
    runs += [session.run_async(None, feed) for feed in feeds[1:]]
    results = await asyncio.gather(*runs)
    await asyncio.wait([doomed])
    return results, fractions, doomed.cancelled()


def test_async_runs_overlap_report_progress_and_can_be_cancelled(run):
    feeds = [{"x": normal(2, 2, 7, seed=seed)} for seed in range(3)]
    results, fractions, cancelled = run(overlap_and_cancel, READER, feeds)
    for feed, outputs in zip(feeds, results, strict=True):
        assert_agree(outputs, oracle(READER, feed))
    assert cancelled
    assert len(fractions) > 1
    assert fractions == sorted(set(fractions))
    assert fractions[-1] == 1


def lose_the_context_in_a_host_node(model, feed):
    from pyconv.onnx.operators import recurrent
    from pyconv.webgl import device

    session, unroll, losses = pyconv.InferenceSession(model, backend="webgl"), recurrent._unroll, []

    def losing(*arguments):
        if not losses:
            losses.append(device.current().gl.getExtension("WEBGL_lose_context").loseContext())
        return unroll(*arguments)

    session.run(None, feed)
    recurrent._unroll = losing
    try:
        return session.run(None, feed), len(losses)
    finally:
        recurrent._unroll = unroll


def test_a_context_lost_between_stages_restarts_the_run(browser):
    outputs, losses = browser.call(lose_the_context_in_a_host_node, READER, SIGNAL)
    assert losses == 1
    assert_agree(outputs, oracle(READER, SIGNAL))
