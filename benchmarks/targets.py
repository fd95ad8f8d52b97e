"""The project's speed and memory targets, each judged from the results of one run.

A case in which pyconv gives a wrong answer or none misses its target. A case that no peer can run
has no ratio and is left out.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from benchmarks import contenders, layers
from benchmarks.contenders import (
    FLOAT16,
    FUNCTION,
    ORT_WASM,
    ORT_WEBGL,
    ORT_WEBGPU,
    PYCONV,
    SESSION,
    WEBGL_PEERS,
    Contender,
)
from benchmarks.formats import figure, megabytes, ratio
from benchmarks.results import Record, Results, speedup

FLOAT16_NETWORKS = ("ResNet-18", "ESPCN")
TIME_NOISE = 1.1  # A layer that fills the GPU grows exactly as its work does, give or take this.

# A figure for each case; None where pyconv gave a wrong answer or none.
Figures = dict[str, float | None]


@dataclass(frozen=True)
class Verdict:
    """`met` is None for a figure that was not measured, or is reported with no target."""

    what: str
    target: str
    measured: str = ""
    met: bool | None = None


def ours(results: Results, case: str, measure: str, contender: Contender) -> Record | None:
    return results.best(case, measure, [PYCONV], contender.setting)


def find_faults(results: Results) -> list[Record]:
    """pyconv's failures and wrong answers, but for float16's error where no bound is promised."""
    faults = []
    for record in results.records:
        unbounded = record.setting == FLOAT16.setting and record.case not in FLOAT16_NETWORKS
        allowed = ("ok", "wrong") if unbounded else ("ok",)
        if record.engine == PYCONV and record.status not in allowed:
            faults.append(record)
    return faults


def speedups(
    results: Results,
    cases: Iterable[str],
    measure: str,
    setting: str,
    peers: Iterable[str] = WEBGL_PEERS,
    peer_setting: str | None = None,
) -> Figures:
    """How many times faster pyconv is than the best of some peers, case by case."""
    found: Figures = {}
    for case in cases:
        own = results.best(case, measure, [PYCONV], setting)
        gain = speedup(own, results.best(case, measure, peers, peer_setting))
        if gain is not None or (own is not None and own.status != "ok"):
            found[case] = gain
    return found


def judge(
    what: str,
    target: str,
    figures: Figures,
    mean: float = 0,
    least: float = 0,
    show: Callable[[float], str] = ratio,
) -> Verdict:
    """Hold figures to a geometric mean and a floor. With neither, only report them."""
    values = {case: value for case, value in figures.items() if value is not None}
    broken = [case for case in figures if case not in values]
    parts = [f"{case} {show(value)}" for case, value in values.items()]
    met = not broken
    if values:
        average = statistics.geometric_mean(values.values())
        worst = min(values, key=values.__getitem__)
        met = met and average >= mean and values[worst] >= least
        if len(values) > 4:
            parts = [f"geometric mean {show(average)} over {len(values)}"]
            parts.append(f"least {show(values[worst])} ({worst})")
            if under := sum(value < least for value in values.values()):
                parts.append(f"{under} under {show(least)}")
        elif mean:
            parts.insert(0, f"geometric mean {show(average)}")
    if broken:
        parts.append(f"no right answer for {', '.join(broken)}")
    return Verdict(what, target, ", ".join(parts), met if figures and (mean or least) else None)


def judge_all(results: Results) -> list[Verdict]:
    """Every target that applies to the kind of device that was used."""
    parts = (_networks, _layers, _host, _algorithms, _overhead, _memory, _growth, _volume, _desktop)
    return [verdict for part in parts for verdict in part(results)]


def _networks(results: Results) -> Iterator[Verdict]:
    names = results.names("network", "host")
    yield judge(
        "Networks, against the best WebGL peer",
        "geometric mean 3×, none under 2×",
        speedups(results, names, "host", SESSION.setting),
        mean=3,
        least=2,
    )
    four = speedups(results, names, "host", contenders.FOUR_TARGETS.setting)
    yield judge("The same with 4 render targets (the peers use 1)", "reported", four)
    if not results.software:
        wasm = speedups(results, names, "host", SESSION.setting, [ORT_WASM])
        yield judge("Networks, against onnxruntime-web's wasm", "5× on each", wasm, least=5)
    half = speedups(results, FLOAT16_NETWORKS, "host", FLOAT16.setting, [PYCONV], SESSION.setting)
    yield judge("float16, against float32", "1.5×, within 1e-2", half, least=1.5)
    if not results.software:
        webgpu = speedups(results, FLOAT16_NETWORKS, "host", FLOAT16.setting, [ORT_WEBGPU])
        yield judge("float16, against onnxruntime-web's WebGPU", "reported; the aim is 1×", webgpu)
    cold = speedups(results, ("ResNet-18", "MobileNetV2"), "first", SESSION.setting)
    yield judge("Model bytes to first result, against the best WebGL peer", "2×", cold, least=2)


def _layers(results: Results) -> Iterator[Verdict]:
    if results.software:
        return
    names = results.names("layer", "resident")
    yield judge(
        "Resident layers, against the best WebGL peer",
        "geometric mean 3×, none under 1.5×",
        speedups(results, names, "resident", FUNCTION.setting),
        mean=3,
        least=1.5,
    )
    rare = speedups(results, results.names("rare", "resident"), "resident", FUNCTION.setting)
    yield judge("Rarer layers, the same", "the same", rare, mean=3, least=1.5)
    three = speedups(results, layers.REFERENCE_3X3, "resident", FUNCTION.setting, [contenders.TFJS])
    yield judge("Three 3×3 layers, against TensorFlow.js", "2.5×", three, least=2.5)
    shares: Figures = {}
    for name in names:
        record, case = ours(results, name, "resident", FUNCTION), results.cases[name]
        if case.is_wide_3x3 and record and results.peak_gflops:
            right = record.status == "ok"
            shares[name] = case.flops / record.ms / 1e6 / results.peak_gflops if right else None
    what = "Dense 3×3 with 32 or more channels"
    yield judge(what, "70% of the measured peak", shares, least=0.7, show="{:.0%}".format)


def _host(results: Results) -> Iterator[Verdict]:
    least = 2 if results.software else 1.2
    names = results.names("layer", "host")
    for contender, title in zip(
        contenders.FRONT_ENDS, ("function", "Keras layer", "session"), strict=True
    ):
        gains = speedups(results, names, "host", contender.setting)
        what = f"One layer host to host, {title}, against the best WebGL peer"
        yield judge(what, f"{least}× on each", gains, least=least)


def _algorithms(results: Results) -> Iterator[Verdict]:
    for contender in contenders.ALGORITHMS:
        gains = speedups(
            results, layers.ALGORITHM_CASES, "resident", contender.setting, [ORT_WEBGL]
        )
        what = f"`{contender.setting}`, against onnxruntime-web's WebGL Conv"
        yield judge(what, "1× on each", gains, least=1)


def _overhead(results: Results) -> Iterator[Verdict]:
    what, target = "Python's own time in a cached `conv` call", "under 0.2 ms"
    record = ours(results, "overhead", "overhead", FUNCTION)
    if record is None or record.status != "ok":
        yield _unanswered(what, target, record)
    else:
        yield Verdict(what, target, f"{figure(record.ms)} ms", record.ms < 0.2)


def _memory(results: Results) -> Iterator[Verdict]:
    shares: Figures = {}
    for name in results.names("network", "host"):
        if record := ours(results, name, "host", SESSION):
            allowed = results.cases[name].allowed_bytes
            shares[name] = record.peak_bytes / allowed if record.peak_bytes else None
    target = "at most its packed weights and twice its largest set of live tensors"
    yield _judge_ceiling("GPU memory of a network", target, shares, 1, "{:.0%} of that".format)


def call_bytes(results: Results, name: str) -> int | None:
    """The peak GPU memory of a layer's host-to-host calls, in a context of their own."""
    record = ours(results, name, "host", FUNCTION)
    return record.peak_bytes if record else None


def _growth(results: Results) -> Iterator[Verdict]:
    base = ours(results, layers.GROWTH_BASE.name, "resident", FUNCTION)
    times: Figures = {}
    sizes: Figures = {}
    for layer in layers.GROWN:
        record = ours(results, layer.name, "resident", FUNCTION)
        if base and record:
            name = layer.name.removeprefix("growth-")
            times[name] = speedup(base, record)
            small, large = (call_bytes(results, each.name) for each in (layers.GROWTH_BASE, layer))
            sizes[name] = large / small if small and large else None
    what = "Ten times the pixels, batch or channels"
    ceiling = layers.GROWTH * TIME_NOISE
    yield _judge_ceiling(f"{what}: time", "at most 10×, plus a tenth for noise", times, ceiling)
    yield _judge_ceiling(f"{what}: GPU memory", "at most 10×", sizes, layers.GROWTH)


def _volume(results: Results) -> Iterator[Verdict]:
    if results.software:
        return
    what, target = "MeshNet at 256³", "under 1.5 s and 1.5 GB, agreeing with onnxruntime"
    record = ours(results, "MeshNet-256", "host", SESSION)
    if record is None or record.status != "ok" or record.peak_bytes is None:
        yield _unanswered(what, target, record)
        return
    measured = f"{figure(record.ms / 1000)} s, {megabytes(record.peak_bytes)}"
    met = record.ms < 1500 and record.peak_bytes < 1.5e9
    yield Verdict(what, target, f"{measured}, off by {record.error:.1e}", met)


def _desktop(results: Results) -> Iterator[Verdict]:
    names = results.names("desktop", "host")
    gains = speedups(
        results, names, "host", contenders.NUMPY.setting, [contenders.DESKTOP_ORT.engine]
    )
    what = "numpy back end on a desktop, dense layers, against onnxruntime"
    yield judge(what, "0.5× on each", gains, least=0.5)


def _judge_ceiling(
    what: str, target: str, figures: Figures, most: float, show: Callable[[float], str] = ratio
) -> Verdict:
    parts = [
        f"{case} {'has no right answer' if value is None else show(value)}"
        for case, value in figures.items()
    ]
    met = all(value is not None and value <= most for value in figures.values())
    return Verdict(what, target, ", ".join(parts), met if figures else None)


def _unanswered(what: str, target: str, record: Record | None) -> Verdict:
    return Verdict(what, target, "no right answer", False) if record else Verdict(what, target)
