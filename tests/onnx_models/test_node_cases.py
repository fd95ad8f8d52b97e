"""The onnx package's node tests, for every operator in the table and on both back ends."""

import re

import onnx
import pytest

from pyconv.onnx.operators import all_operators
from tests.harness import ROOT
from tests.onnx_models import node_cases, operator_table

OPERATORS = [name for name, each in all_operators().items() if not each.random and "." not in name]

# These need no draw, or have no case that could draw: theirs are float64, integers or branches.
NO_DRAWS = {
    "CastLike",
    "Dropout",
    "Einsum",
    "Equal",
    "Identity",
    "If",
    "QLinearConv",
    "Shape",
    "Size",
}


def faults(run, cases):
    """What went wrong by case, and the number of draws."""
    models, feeds = [case.model for case in cases], [case.feed for case in cases]
    results = run(node_cases.run_models, models, feeds, expect_draws=False)
    found = {c.name: node_cases.fault(c, y) for c, (y, _) in zip(cases, results, strict=True)}
    return {name: fault for name, fault in found.items() if fault}, sum(n for _, n in results)


def check_operators(run, names, most=None):
    for name in names:
        cases = node_cases.passing(name)
        gpu = all_operators()[name].gpu
        if run.backend == "webgl" and gpu and most:
            cases = sorted(cases, key=node_cases.distance_from_gpu)[:most]
        wrong, draws = faults(run, [node_cases.with_constant_parameters(case) for case in cases])
        assert wrong == {}
        # Earlier releases of onnx have no case for some operators.
        if run.backend == "webgl" and gpu and cases and name not in NO_DRAWS:
            assert draws > 0, f"{name} drew nothing"


def test_each_operator(run):
    """All the cases on numpy, and in the browser two of each GPU operator."""
    check_operators(run, OPERATORS, most=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATORS)
def test_every_case(run, name):
    check_operators(run, [name])


@pytest.mark.parametrize(
    "run", ["numpy", pytest.param("webgl", marks=pytest.mark.slow)], indirect=True
)
def test_parameters_that_arrive_as_inputs(run):
    cases = [case for name in node_cases.PARAMETERS for case in node_cases.passing(name)]
    assert len(cases) > 200
    assert faults(run, cases)[0] == {}


@pytest.mark.parametrize("run", ["numpy"], indirect=True)
def test_functions_spelled_out_in_other_operators(run):
    cases = node_cases.passing("")
    assert len(cases) > 400
    assert faults(run, cases)[0] == {}


def test_only_what_the_manual_lists_is_refused():
    listed = r"tensors are not|optional types|training_mode|opset|at most 3 integers"
    _, refused = node_cases.collect()
    assert [case.name for case, error in refused if not re.search(listed, error)] == []


@pytest.mark.skipif(not onnx.__version__.startswith("1.24."), reason="it counts onnx 1.24's tests")
def test_the_manual_has_the_current_table():
    manual = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    assert operator_table.table() in manual, "run python -m tests.onnx_models.operator_table"
