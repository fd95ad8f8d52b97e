"""The benchmark's reasoning, on made-up times: which figure counts, and which target is met."""

import asyncio
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import layers, models, tfjs_graph
from benchmarks.cases import Material
from benchmarks.chart import render_chart
from benchmarks.page.timing import sample_resident
from benchmarks.report import render_report, write_reports
from benchmarks.results import Case, Record, Results
from benchmarks.targets import find_faults, judge_all
from benchmarks.workload import Layer, TimeBox

MACHINE = {
    "renderer": "A <made-up> GPU & driver",
    "browser": "Chromium 1",
    "software": False,
    "system": "Linux x86_64",
    "cores": 2,
    "date": "2000-01-01",
    "seed": 0,
    "versions": {"pyodide": "1"},
}
NETWORKS = "Networks, against the best WebGL peer"


def make_results(kind, measure, rows, **machine):
    """Results from (case, "engine:setting", ms) rows, which may end in a status."""
    results = Results({**MACHINE, **machine})
    for case, label, ms, *status in rows:
        results.cases[case] = Case(kind)
        results.records.append(Record(case, measure, *label.split(":"), *status or ["ok"], ms))
    return results


def networks_at(*gains):
    rows = []
    for index, gain in enumerate(gains):
        rows += [(f"net{index}", "pyconv:session", 10), (f"net{index}", "tfjs:default", 10 * gain)]
    return make_results("network", "host", rows)


def verdict(results, start):
    return next(found for found in judge_all(results) if found.what.startswith(start))


def test_the_rival_is_the_fastest_webgl_setting_that_is_right():
    rows = [
        ("net", "pyconv:session", 10),
        ("net", "pyconv:float16", 2),
        ("net", "tfjs:default", 90),
        ("net", "tfjs:exp-conv", 40),
        ("net", "ort-webgl:packed", 5, "wrong"),
        ("net", "ort-webgl:unpacked", 0, "failed"),
        ("net", "ort-webgpu:default", 1),
    ]
    results = make_results("network", "host", rows)
    assert verdict(results, NETWORKS).measured == "geometric mean 4.00×, net 4.00×"
    assert "| net | 10.0 (4.00×) | 2.00 (20.00×) | – | 40.0 | fails | 1.00 |" in render_report(
        results
    )


@pytest.mark.parametrize(
    ("gains", "met"), [((2.5, 4), True), ((1.9, 50), False), ((2, 4.2), False), ((), None)]
)
def test_a_target_needs_both_its_geometric_mean_and_its_floor(gains, met):
    assert verdict(networks_at(*gains), NETWORKS).met is met


@pytest.mark.parametrize("status", ["wrong", "failed"])
def test_a_case_that_pyconv_gets_wrong_misses_the_target(status):
    results = networks_at(9, 9)
    results.records.append(Record("net1", "host", "pyconv", "session", status, 1))
    found = verdict(results, NETWORKS)
    assert found.met is False
    assert found.measured.endswith("no right answer for net1")
    assert find_faults(results) == results.records[-1:]


def test_rounds_count_by_their_median():
    rows = [("net", "tfjs:default", ms) for ms in (10, 90, 30)]
    assert make_results("network", "first", rows).best("net", "first", ["tfjs"]).ms == 30


def test_a_wrong_answer_is_reported_once_for_all_its_rounds():
    rows = [("net", "ort-webgl:packed", ms, "wrong") for ms in (10, 90, 30)]
    assert render_report(make_results("network", "host", rows)).count("a wrong answer") == 1


@pytest.mark.parametrize(("software", "met"), [(False, True), (True, False)])
def test_the_host_target_depends_on_the_renderer(software, met):
    rows = [("layer", "pyconv:keras", 2), ("layer", "tfjs:default", 3)]
    results = make_results("layer", "host", rows, software=software)
    assert verdict(results, "One layer host to host, Keras").met is met


def test_the_share_of_the_peak_takes_the_best_shader_and_only_wide_layers():
    rows = [("wide", "pyconv:function", 2), ("thin", "pyconv:function", 2)]
    results = make_results("layer", "resident", rows)
    results.peaks = {"slow": 100.0, "fast": 1000.0}
    results.cases = {"wide": Case("layer", "", 1_300_000_000, True), "thin": Case("layer", "", 1)}
    found = verdict(results, "Dense 3×3")
    assert (found.measured, found.met) == ("wide 65%", False)


def test_reports_are_rebuilt_from_the_saved_results(tmp_path):
    results = networks_at(3, 5)
    write_reports(results, tmp_path)
    loaded = Results.load(tmp_path / "results.json")
    assert loaded == results
    assert render_report(loaded) == (tmp_path / "report.md").read_text(encoding="utf-8")
    assert render_chart(loaded) == (tmp_path / "chart.svg").read_text(encoding="utf-8")


def test_the_chart_is_well_formed_and_its_bars_are_to_scale():
    chart = ElementTree.fromstring(render_chart(networks_at(4)))
    ours, theirs = (float(bar.get("width")) for bar in chart.findall(".//{*}rect"))
    assert theirs / ours == pytest.approx(4, rel=0.01)
    assert MACHINE["renderer"] in "".join(chart.itertext())


@pytest.mark.parametrize("count", [None, 5])
def test_a_resident_time_leaves_out_the_wait(count):
    indices = []

    async def run(index, calls):
        indices.append(index)
        return 7 + 0.25 * calls

    timing = asyncio.run(sample_resident(run, TimeBox(0, 6, 60), count))
    assert timing.ms == pytest.approx(0.25)
    assert timing.last_index == indices[-1]
    assert set(indices) == {0, 1}


def test_random_layers_follow_their_seed_and_have_the_shapes_they_claim():
    assert layers.draw_layers(1) == layers.draw_layers(1) != layers.draw_layers(2)
    for layer in (*layers.draw_layers(1), *layers.FIXED):
        shapes = models.infer_shapes(models.build_layer(layer))
        convolved = next(shape for name, shape in shapes.items() if name.startswith("conv"))
        assert convolved == layer.output_shape


def test_the_memory_allowance_counts_padded_weights_and_unpadded_tensors():
    model = models.build_layer(Layer("small", (1, 5, 10, 10), 6, 3))
    assert models.memory_allowance(model) == 4 * (8 * 8 * 9 + 8 + 2 * (500 + 600))


@pytest.mark.parametrize(
    ("build", "published"), [(models.build_resnet18, 11.68e6), (models.build_mobilenet_v2, 3.49e6)]
)
def test_generated_networks_have_their_published_size_and_depend_on_the_input(build, published):
    model = build()
    _, weights = tfjs_graph.translate(model)
    assert len(weights) / 4 == pytest.approx(published, rel=0.002)
    first, second = Material(model, cores=1).data.expected
    assert np.abs(first - second).max() > 0.05 * np.abs(first).max()
