"""The suites: which contenders meet on which cases, and for how long."""

import datetime
import fnmatch
import platform
import re
import time
from collections.abc import Iterable
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path

from benchmarks import contenders, desktop, layers, models
from benchmarks.arena import Arena, Plan, count_cores
from benchmarks.cases import Material
from benchmarks.contenders import DESKTOP_ORT, FUNCTION, NUMPY, ORT_WASM, SESSION, Contender
from benchmarks.peers import PACKAGES
from benchmarks.pool import EngineError, Tab
from benchmarks.report import summarise_case, write_reports
from benchmarks.results import Case, Record, Results
from benchmarks.workload import Layer, TimeBox
from pyconv.site.downloads import PYODIDE_VERSION
from tests.harness import SHARED

SUITES = {
    "limits": "the multiply-add peak and the bare round trip",
    "layers": "single layers, with the data resident on the GPU",
    "rare": "the same on rarer shapes, beside the WebGL peers (real GPU only)",
    "host": "single layers, host to host, through function, Keras layer and session",
    "algorithms": "pyconv's four algorithms beside onnxruntime-web's WebGL Conv",
    "overhead": "Python's own time in a cached call",
    "growth": "time and memory at ten times the pixels, batch or channels",
    "networks": "whole networks, host to host, with their GPU memory",
    "cold": "model bytes to first result, in fresh browsers",
    "volume": "MeshNet at its full 256³ (real GPU only)",
    "desktop": "the numpy back end beside onnxruntime, outside the browser",
    "profile": "pyconv's time per step in each network (only when named)",
}
SOFTWARE_RENDERERS = re.compile("swiftshader|llvmpipe|basic render", re.IGNORECASE)
MOST_THREADS = 16
OVERHEAD_LAYER = Layer("overhead", (1, 8, 8, 8), 8, 3)
VOLUME = "MeshNet-256"


@dataclass(frozen=True)
class Pace:
    """How long things may take. `timeout` is the seconds after which a task counts as hung."""

    layer: TimeBox
    network: TimeBox
    timeout: float
    peak_side: int


HARDWARE = Pace(TimeBox(0.06, 5, 0.25), TimeBox(0.3, 7, 1.0), timeout=25, peak_side=512)
SOFTWARE = Pace(TimeBox(0.1, 4, 0.4), TimeBox(0.5, 4, 1.5), timeout=150, peak_side=128)


@dataclass(frozen=True)
class Selection:
    """What to run. `engines` and `cases` are shell patterns; none means all."""

    suites: list[str]
    engines: list[str]
    cases: list[str]
    seed: int
    effort: float
    rounds: int

    def wants_case(self, name: str) -> bool:
        return _matches([name], self.cases)

    def wants_contender(self, contender: Contender) -> bool:
        return _matches([contender.engine, contender.label], self.engines)


class Benchmark:
    """One run, which rewrites the results and the reports in `folder` as it goes."""

    def __init__(self, selection: Selection, peers: Path, folder: Path) -> None:
        self.selection, self.folder = selection, folder
        self.results = Results()
        self.started = time.monotonic()
        self.cores = min(count_cores(), MOST_THREADS)
        self.bare_page = Tab(None, peers, SOFTWARE.timeout)
        try:
            self.describe_machine()
        except BaseException:
            self.bare_page.stop().result()
            raise
        self.pace = SOFTWARE if self.results.software else HARDWARE
        self.layer_box = self.pace.layer.scaled(selection.effort)
        self.network_box = self.pace.network.scaled(selection.effort)
        self.arena = Arena(peers, self.pace.timeout * max(1, selection.effort), self.add_record)
        self.peers = [*contenders.TFJS_SETTINGS, *contenders.ORT_WEBGL_SETTINGS]
        self.peers += contenders.wasm_settings(self.cores)
        if not self.results.software:
            self.peers.append(contenders.WEBGPU)

    def run(self) -> Results:
        """Run the selected suites. One that breaks is noted, and the rest still run."""
        stages = (
            (self.run_limits, {"limits"}),
            (self.run_layers, {"layers", "host", "algorithms"}),
            (self.run_rare, {"rare"}),
            (self.run_overhead, {"overhead"}),
            (self.run_growth, {"growth"}),
            (self.run_networks, {"networks", "cold"}),
            (self.run_volume, {"volume"}),
            (self.run_profile, {"profile"}),
            (self.run_desktop, {"desktop"}),
        )
        try:
            for stage, suites in stages:
                if suites.intersection(self.selection.suites):
                    try:
                        stage()
                    except Exception as error:
                        self.add_problem(f"{stage.__name__}: {type(error).__name__}: {error}")
        finally:
            write_reports(self.results, self.folder)
            wait([self.bare_page.stop(), *self.arena.stop()])
        return self.results

    def describe_machine(self) -> None:
        device = self.bare_page.call("benchmarks.page.limits:describe_device").result()
        self.results.machine = {
            **device,
            "software": bool(SOFTWARE_RENDERERS.search(device["renderer"])),
            "system": f"{platform.system()} {platform.machine()}",
            "cores": self.cores,
            "date": datetime.date.today().isoformat(),
            "seed": self.selection.seed,
            "versions": {"pyodide": PYODIDE_VERSION} | {p.name: p.version for p in PACKAGES},
        }
        self.log(f"{device['browser']} on {device['renderer']}")

    def run_limits(self) -> None:
        call, box = self.bare_page.call, self.layer_box.scaled(2)
        peaks = call("benchmarks.page.limits:measure_peak", self.pace.peak_side, box)
        self.results.peaks = peaks.result()
        trip = call("benchmarks.page.limits:measure_round_trip", box)
        self.results.round_trip_ms = trip.result()
        self.log(f"peak {self.results.peak_gflops:.1f} GFLOP/s, round trip {trip.result():.3f} ms")

    def run_layers(self) -> None:
        for layer in (*layers.FIXED, *layers.draw_layers(self.selection.seed)):
            if layers.fits_software(layer) or not self.results.software or self.selection.cases:
                self.run_layer(layer, "layer", self.plan_layer(layer))

    def plan_layer(self, layer: Layer) -> Plan:
        suites = self.selection.suites
        resident: list[Contender] = []
        host: list[Contender] = []
        if "layers" in suites:
            resident += [FUNCTION, *(peer for peer in self.peers if peer.engine != ORT_WASM)]
        if "algorithms" in suites and layer.name in layers.ALGORITHM_CASES:
            resident += [FUNCTION, *contenders.ALGORITHMS, *contenders.ORT_WEBGL_SETTINGS]
        if "host" in suites:
            host += [*contenders.FRONT_ENDS, *self.peers]
        plan = {contender: ["host"] for contender in host}
        for contender in dict.fromkeys(resident):
            plan.setdefault(contender, []).append("resident")
        return plan

    def run_rare(self) -> None:
        peers = [peer for peer in self.peers if peer.engine in contenders.WEBGL_PEERS]
        for layer in () if self.results.software else layers.RARE:
            self.run_layer(layer, "rare", {each: ["resident"] for each in (FUNCTION, *peers)})

    def run_overhead(self) -> None:
        self.run_layer(OVERHEAD_LAYER, "overhead", {FUNCTION: ["overhead"]})

    def run_growth(self) -> None:
        # Memory is that of the host calls, before the pool also holds the resident calls' textures.
        for layer in (layers.GROWTH_BASE, *layers.GROWN):
            self.run_layer(layer, "growth", {FUNCTION: ["host", "resident"]})

    def run_layer(self, layer: Layer, kind: str, plan: Plan) -> None:
        plan = self.select(layer.name, plan)
        if not plan:
            return
        self.arena.start(plan)
        repeats = 3 if self.results.software else _queue_length(layer)
        if not any("resident" in measures for measures in plan.values()):
            repeats = 0
        material = Material(models.build_layer(layer), self.cores, layer, repeats)
        case = Case(kind, layer.describe(), layer.flops, layer.is_wide_3x3)
        if kind in ("layer", "rare"):
            self.compete(layer.name, case, material, plan, self.layer_box)
        else:
            self.compete(layer.name, case, material, plan, self.network_box, fresh=True)

    def run_networks(self) -> None:
        for name, build in models.NETWORKS.items():
            plan = self.select(name, self.plan_network())
            if name in models.VOLUMETRIC:
                plan.pop(contenders.TFJS_EXP_CONV, None)  # The flag changes only 2-D kernels.
            if not plan:
                continue
            material = None
            for _ in range(self.selection.rounds):
                warm = [
                    contender for contender, measures in plan.items() if "first" not in measures
                ]
                self.arena.stop(keep=warm)
                self.arena.start(plan)
                material = material or Material(build(SHARED), self.cores)
                case = Case("network", allowed_bytes=models.memory_allowance(material.model))
                self.compete(name, case, material, plan, self.network_box, fresh=True)

    def plan_network(self) -> Plan:
        plan: Plan = {}
        if "cold" in self.selection.suites:
            for contender in (SESSION, *self.peers, contenders.TFJS_QUICK_START):
                plan[contender] = ["first"]
        if "networks" in self.selection.suites:
            for contender in (SESSION, contenders.FLOAT16, contenders.FOUR_TARGETS, *self.peers):
                plan.setdefault(contender, []).append("host")
        return plan

    def run_volume(self) -> None:
        plan = self.select(VOLUME, {SESSION: ["host"]})
        if not plan or self.results.software:
            return
        self.arena.stop(keep=plan)
        self.arena.start(plan)
        # onnxruntime takes seconds on this volume, so only the first of the two inputs is checked.
        material = Material(models.load_meshnet(SHARED, 256), self.cores, checked=1)
        box = TimeBox(0, 4, 4 * self.selection.effort)
        self.compete(VOLUME, Case("volume"), material, plan, box, fresh=True)

    def run_profile(self) -> None:
        for name, build in models.NETWORKS.items():
            if self.select(name, {SESSION: []}):
                self.arena.start([SESSION])
                tab = self.arena.tabs[SESSION]
                tab.task("receive", Material(build(SHARED), self.cores).workload(SESSION), True)
                try:
                    self.results.profiles[name] = tab.task("profile").result()
                    self.log(f"{name}\n{self.results.profiles[name]}")
                except EngineError as error:
                    self.add_problem(f"the profile of {name}: {error}")
                self.arena.free([SESSION])

    def run_desktop(self) -> None:
        if not self.selection.wants_contender(NUMPY):
            return
        wait(self.arena.stop())
        for layer in layers.FIXED:
            name = f"desktop-{layer.name}"
            if layer.groups > 1 or layer.transposed or not self.selection.wants_case(name):
                continue
            (timing,) = desktop.measure([layer])
            self.results.cases[name] = Case("desktop", layer.describe(), layer.flops)
            for contender, ms in ((NUMPY, timing.pyconv_ms), (DESKTOP_ORT, timing.onnxruntime_ms)):
                engine, setting = contender.engine, contender.setting
                self.add_record(Record(name, "host", engine, setting, "ok", ms, desktop.REPEATS))
            self.log(summarise_case(self.results, name))

    def select(self, name: str, plan: Plan) -> Plan:
        if not self.selection.wants_case(name):
            return {}
        return {key: value for key, value in plan.items() if self.selection.wants_contender(key)}

    def compete(
        self, name: str, case: Case, data: Material, plan: Plan, box: TimeBox, fresh: bool = False
    ) -> None:
        self.results.cases[name] = case
        self.arena.compete(name, data, plan, box, fresh)
        self.log(summarise_case(self.results, name))
        write_reports(self.results, self.folder)

    def add_record(self, record: Record) -> None:
        self.results.records.append(record)
        self.results.save(self.folder / "results.json")

    def add_problem(self, text: str) -> None:
        self.results.problems.append(text)
        self.log(text)

    def log(self, text: str) -> None:
        print(f"[{time.monotonic() - self.started:3.0f} s] {text}", flush=True)


def _queue_length(layer: Layer) -> int:
    """Copies of a layer that busy onnxruntime-web for tens of milliseconds. Each holds memory."""
    return 1 + max(4, min(48, 2_500_000_000 // layer.flops, 40_000_000 // layer.elements))


def _matches(names: Iterable[str], patterns: list[str]) -> bool:
    pairs = ((name.lower(), pattern.lower()) for name in names for pattern in patterns)
    return not patterns or any(fnmatch.fnmatchcase(name, pattern) for name, pattern in pairs)
