"""Damaged models give a result or one of pyconv's errors, within a cap on time and memory."""

import json
import os
import subprocess
import sys

import pytest

from pyconv.runtime import backend
from tests.harness import ROOT
from tests.onnx_models import fuzzing
from tests.onnx_models.building import assert_agree


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux's resource limits")
@pytest.mark.parametrize(
    ("protobuf", "first", "count"),
    [
        ("upb", 0, 2500),
        ("python", 2500, 500),
        pytest.param("upb", 3000, 40_000, marks=pytest.mark.slow),
    ],
)
def test_mutations(protobuf, first, count):
    command = [sys.executable, "-m", "tests.onnx_models.fuzzing", str(first), str(count)]
    settings = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": protobuf, "OPENBLAS_NUM_THREADS": "1"}
    summary = json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | settings))
    assert summary["failures"] == {}
    assert summary["counts"]["result"] > count / 10
    assert summary["counts"]["ModelError"] > count / 10


@pytest.mark.slow
@pytest.mark.parametrize("run", ["webgl"], indirect=True)
@pytest.mark.parametrize("first", range(0, 600, 100))
def test_mutants_that_run_on_numpy_give_the_same_on_webgl(run, first, monkeypatch):
    monkeypatch.setattr(backend, "LARGEST_TENSOR_BYTES", 1 << 20)
    for seed in range(first, first + 100):
        model, feed = fuzzing.mutant(seed)
        expected = fuzzing.outcome(model, feed)
        if not isinstance(expected, str) and b"Random" not in model:
            outputs = run(fuzzing.outcome, model, feed, expect_draws=False)
            assert_agree(outputs, expected, 1e-3, f"seed {seed}")
