"""The Markdown report, and the line of progress that is printed after each case."""

from pathlib import Path

from benchmarks import contenders
from benchmarks.chart import render_chart
from benchmarks.contenders import (
    ENGINE_TITLES,
    FUNCTION,
    ORT_WASM,
    ORT_WEBGL,
    ORT_WEBGPU,
    PYCONV,
    SESSION,
    TFJS,
    WEBGL_PEERS,
)
from benchmarks.formats import MISSING, figure, megabytes, milliseconds, ratio, table
from benchmarks.results import Results, combine_rounds, speedup
from benchmarks.targets import call_bytes, judge_all, ours

SHORT_TITLES = {
    TFJS: "TF.js",
    ORT_WEBGL: "ORT WebGL",
    ORT_WASM: "ORT wasm",
    ORT_WEBGPU: "ORT WebGPU",
}
DESKTOP_PEER = contenders.DESKTOP_ORT.engine
OUTCOMES = {True: "met", False: "**missed**", None: MISSING}
METHOD = """\
- Each engine and setting has its own process of one Chromium build, and is timed while the others
  are idle. A time is a median, in milliseconds, with two inputs taken in turn. A ratio is the best
  WebGL peer's time over pyconv's.
- A time counts only if the first and the last output agree with desktop onnxruntime to 1e-4 of the
  largest value (1e-2 for float16). Every engine keeps its weights on the GPU between calls.
- Layers have "same" padding, a bias and a ReLU. ResNet-18 and MobileNetV2 have seeded random
  weights, with batch norm folded.
- TF.js is TensorFlow.js on WebGL: production mode, channels last, fused operators, the better of
  `WEBGL_EXP_CONV` on and off, and the faster of its two reads. Its first result is also tried with
  `WEBGL_USE_SHAPES_UNIFORMS` and a compile-only pass.
- ORT is onnxruntime-web: on WebGL the better of `pack` on and off, on wasm the better of four
  threads and all cores, and on WebGPU its JSPI build, where the adapter is real.
- A resident time is what one more call adds to a queue of calls that ends in a wait for the GPU.
  ORT WebGL has no resident mode, so its queue is a model that holds the layer several times, and a
  model that holds it once is subtracted; both read back only one row.
- A first result starts from the model's bytes in a fresh browser, with the driver's shader cache
  off, after the engine has loaded and run one tiny layer.
- The desktop rows run outside the browser, on one input, with both libraries on all cores."""


def write_reports(results: Results, folder: Path) -> None:
    """Write results.json, report.md and, once a network has been timed, chart.svg."""
    results.save(folder / "results.json")
    (folder / "report.md").write_text(render_report(results), encoding="utf-8")
    if chart := render_chart(results):
        (folder / "chart.svg").write_text(chart, encoding="utf-8")


def render_report(results: Results) -> str:
    """The whole report. A section with no measurements is left out."""
    sections = {
        "Machine": _machine(results),
        "Targets": render_targets(results),
        "Networks, host to host": _networks(results),
        "Model bytes to first result": _first_results(results),
        "Layers, resident": _resident_layers(results, "layer"),
        "Rarer layers, resident": _resident_layers(results, "rare"),
        "Layers, host to host": _host_layers(results),
        "Algorithms, resident": _algorithms(results),
        "GPU memory and error": _memory(results),
        "Ten times the work": _growth(results),
        "numpy back end on a desktop": _desktop(results),
        "Wrong answers and failures": _failures(results),
        "Method": METHOD,
    }
    for name, profile in results.profiles.items():
        sections[f"Profile of {name}"] = f"```\n{profile}\n```"
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in sections.items() if body)


def render_targets(results: Results, measured_only: bool = False) -> str:
    rows = [
        [verdict.what, verdict.target, verdict.measured or "not measured", OUTCOMES[verdict.met]]
        for verdict in judge_all(results)
        if verdict.measured or not measured_only
    ]
    return _table(["What", "Target", "Measured", "Result"], rows, text_columns=4)


def summarise_case(results: Results, case: str) -> str:
    """One line per measure: each of pyconv's settings, each peer at its best, and the ratio."""
    records = [record for record in results.records if record.case == case]
    lines = []
    for measure in dict.fromkeys(record.measure for record in records):
        own = dict.fromkeys(
            r.setting for r in records if (r.engine, r.measure) == (PYCONV, measure)
        )
        best = {setting: results.best(case, measure, [PYCONV], setting) for setting in own}
        best |= {
            name: results.best(case, measure, [name]) for name in (*SHORT_TITLES, DESKTOP_PEER)
        }
        times = ", ".join(f"{name} {milliseconds(found)}" for name, found in best.items() if found)
        gain = speedup(best.get(next(iter(own), "")), results.best(case, measure, WEBGL_PEERS))
        lines.append(f"{case} {measure}: {times}" + (f" = {ratio(gain)}" if gain else ""))
    faults = (r for r in records if r.engine == PYCONV and r.status != "ok")
    lines += dict.fromkeys(f"  pyconv:{record.setting}: {record.note}" for record in faults)
    return "\n        ".join(lines)


def _machine(results: Results) -> str:
    machine = results.machine
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    lines = [
        f"Renderer: {machine['renderer']}",
        f"Host: {machine['system']}, {machine['cores']} cores, {machine['browser']}",
        f"Versions: {versions}",
        f"Measured on {machine['date']}; random layers from seed {machine['seed']}",
    ]
    if results.peak_gflops:
        lines.append(
            f"Multiply-add peak of a fragment shader: {figure(results.peak_gflops)} GFLOP/s"
        )
    if results.round_trip_ms:
        lines.append(f"Upload, draw and readback of 256 bytes: {figure(results.round_trip_ms)} ms")
    return "\n".join(f"- {line}" for line in lines)


def _networks(results: Results) -> str:
    columns = {
        "pyconv": SESSION.setting,
        "pyconv, float16": contenders.FLOAT16.setting,
        "pyconv, 4 targets": contenders.FOUR_TARGETS.setting,
    }
    return _comparison(results, "network", "host", columns)


def _first_results(results: Results) -> str:
    return _comparison(results, "network", "first", {"pyconv": SESSION.setting})


def _host_layers(results: Results) -> str:
    columns = {"Function": "function", "Keras layer": "keras", "Session": "session"}
    return _comparison(results, "layer", "host", columns)


def _comparison(results: Results, kind: str, measure: str, columns: dict[str, str]) -> str:
    """pyconv's settings, each with its ratio, and then each peer at its best."""
    peers = _peers_tried(results, kind, measure)
    rows = []
    for name in results.names(kind, measure):
        rival = results.best(name, measure, WEBGL_PEERS)
        row = [name]
        for setting in columns.values():
            own = results.best(name, measure, [PYCONV], setting)
            gain = speedup(own, rival)
            row.append(milliseconds(own) + (f" ({ratio(gain)})" if gain else ""))
        rows.append(row + [milliseconds(results.best(name, measure, [peer])) for peer in peers])
    return _table([kind.title(), *columns, *(SHORT_TITLES[peer] for peer in peers)], rows)


def _resident_layers(results: Results, kind: str) -> str:
    peers = _peers_tried(results, kind, "resident")
    rows = []
    for name in results.names(kind, "resident"):
        case, own = results.cases[name], ours(results, name, "resident", FUNCTION)
        rate = case.flops / own.ms / 1e6 if own and own.status == "ok" else None
        rows.append(
            [
                name,
                case.description,
                milliseconds(own),
                *(milliseconds(results.best(name, "resident", [peer])) for peer in peers),
                ratio(speedup(own, results.best(name, "resident", WEBGL_PEERS))),
                figure(rate) if rate else MISSING,
                f"{rate / results.peak_gflops:.0%}" if rate and results.peak_gflops else MISSING,
            ]
        )
    titles = [SHORT_TITLES[peer] for peer in peers]
    return _table(["Layer", "Shape", "pyconv", *titles, "Ratio", "GFLOP/s", "Of peak"], rows, 2)


def _algorithms(results: Results) -> str:
    methods = (FUNCTION, *contenders.ALGORITHMS)
    rows = []
    for name in results.names("layer", "resident"):
        records = [ours(results, name, "resident", method) for method in methods]
        if any(records[1:]):
            records.append(results.best(name, "resident", [ORT_WEBGL]))
            rows.append([results.cases[name].description, *map(milliseconds, records)])
    titles = [f"`{method.options['algorithm']}`" for method in methods]
    return _table(["Layer", *titles, SHORT_TITLES[ORT_WEBGL]], rows)


def _memory(results: Results) -> str:
    rows = []
    for name in results.names("network", "host") + results.names("volume", "host"):
        records = [ours(results, name, "host", mode) for mode in (SESSION, contenders.FLOAT16)]
        if any(records):
            peaks = [megabytes(record.peak_bytes if record else None) for record in records]
            errors = [f"{r.error:.1e}" if r and r.error is not None else MISSING for r in records]
            rows.append(
                [name, megabytes(results.cases[name].allowed_bytes or None), *peaks, *errors]
            )
    return _table(["Network", "Allowed", "Peak", "Peak, float16", "Error", "Error, float16"], rows)


def _growth(results: Results) -> str:
    rows = []
    for name in results.names("growth", "resident"):
        if record := ours(results, name, "resident", FUNCTION):
            description = results.cases[name].description
            rows.append([description, milliseconds(record), megabytes(call_bytes(results, name))])
    return _table(["Layer", "Resident", "Peak GPU memory"], rows)


def _desktop(results: Results) -> str:
    rows = []
    for name in results.names("desktop", "host"):
        own, peer = (results.best(name, "host", [engine]) for engine in (PYCONV, DESKTOP_PEER))
        times = [milliseconds(own), milliseconds(peer), ratio(speedup(own, peer))]
        rows.append([results.cases[name].description, *times])
    return _table(["Layer", "pyconv", DESKTOP_PEER, "Ratio"], rows)


def _failures(results: Results) -> str:
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for record in combine_rounds(r for r in results.records if r.status != "ok"):
        engine = f"{ENGINE_TITLES.get(record.engine, record.engine)}, {record.setting}"
        reason = record.note
        if record.status == "wrong":
            reason = f"a wrong answer, {reason}, after {figure(record.ms)} ms"
        cases.setdefault((engine, reason), {})[record.case] = None
    rows = [[engine, ", ".join(names), reason] for (engine, reason), names in sorted(cases.items())]
    rows += [["The benchmark", MISSING, problem] for problem in results.problems]
    return _table(["Engine", "Cases", "What happened"], rows, text_columns=3)


def _peers_tried(results: Results, kind: str, measure: str) -> list[str]:
    records = (record for record in results.records if record.measure == measure)
    tried = {record.engine for record in records if results.cases[record.case].kind == kind}
    return [peer for peer in SHORT_TITLES if peer in tried]


def _table(head: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    return table(head, rows, text_columns) if rows else ""
