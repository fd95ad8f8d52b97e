"""The benchmark's command line."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import layers, models
from benchmarks.contenders import ENGINE_TITLES
from benchmarks.peers import PACKAGES, fetch_package, unpack_peers
from benchmarks.report import render_targets, write_reports
from benchmarks.results import Results
from benchmarks.suites import SUITES, VOLUME, Benchmark, Selection
from benchmarks.targets import find_faults
from tests.harness import CACHE, ROOT

ENVIRONMENT = """\
environment:
  CHROMIUM       the browser to use
  GPU_FLAGS      Chromium's flags for a real GPU, such as "--enable-gpu --use-angle=vulkan";
                 without it the benchmark runs on SwiftShader and leaves out the largest cases
  PYCONV_CACHE   the folder of downloads; once filled, nothing needs a network
  PYCONV_SHARED  the folder that holds models/espcn_x3.onnx and models/meshnet_brainchop.onnx
"""
COLD_DRIVER = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}


def build_parser() -> argparse.ArgumentParser:
    suites = "".join(f"  {name:<11}{purpose}\n" for name, purpose in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time pyconv beside TensorFlow.js and onnxruntime-web in one Chromium.",
        epilog=f"suites:\n{suites}\n{ENVIRONMENT}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, metavar="NAME", help="run only these suites")
    add(
        "--engine",
        nargs="+",
        default=[],
        metavar="PATTERN",
        help=f"run only these of {', '.join(ENGINE_TITLES)}, or settings such as pyconv:session",
    )
    add("--case", nargs="+", default=[], metavar="PATTERN", help="such as 'dense-*' or ResNet-18")
    add("--out", type=Path, default=ROOT / "dist" / "benchmark", metavar="DIR")
    add("--effort", type=float, default=1.0, help="multiplies the time spent on each measurement")
    add("--rounds", type=int, default=1, help="fresh browsers per network; the median counts")
    add("--seed", type=int, default=0, help="the seed of the random layers")
    add("--list", action="store_true", help="list the cases, and run nothing")
    add("--fetch", action="store_true", help="download the peers into the cache, and run nothing")
    add("--report", type=Path, metavar="JSON", help="rebuild the reports from a results.json")
    return parser


def list_cases(seed: int) -> None:
    drawn = layers.draw_layers(seed)
    for layer in (*layers.FIXED, *drawn, *layers.RARE, layers.GROWTH_BASE, *layers.GROWN):
        print(f"{layer.name:<21}{layer.describe()}")
    print(*models.NETWORKS, VOLUME, "desktop-NAME, for each dense layer above", sep="\n")


def measure(arguments: argparse.Namespace) -> Results:
    suites = arguments.suite or [name for name in SUITES if name != "profile"]
    selection = Selection(
        suites, arguments.engine, arguments.case, arguments.seed, arguments.effort, arguments.rounds
    )
    if "cold" in suites:
        os.environ.update(COLD_DRIVER)
    with tempfile.TemporaryDirectory() as peers:
        unpack_peers(CACHE, Path(peers))
        return Benchmark(selection, Path(peers), arguments.out).run()


def main() -> int:
    """Return 1 if pyconv gave a wrong answer or none, or if a suite broke. A missed target is 0."""
    parser = build_parser()
    arguments = parser.parse_args()
    if arguments.effort < 0 or arguments.rounds < 1:
        parser.error("--effort must be 0 or more, and --rounds 1 or more")
    if arguments.list:
        list_cases(arguments.seed)
        return 0
    if arguments.fetch:
        for package in PACKAGES:
            print(fetch_package(package, CACHE))
        return 0
    arguments.out.mkdir(parents=True, exist_ok=True)
    results = Results.load(arguments.report) if arguments.report else measure(arguments)
    if not (results.records or results.peaks or results.profiles or results.problems):
        parser.error("nothing matches the selection; --list shows the cases")
    write_reports(results, arguments.out)
    print(f"\n{render_targets(results, measured_only=True)}\n\nThe report is in {arguments.out}")
    return 1 if find_faults(results) or results.problems else 0


if __name__ == "__main__":
    sys.exit(main())
