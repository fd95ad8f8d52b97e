"""Writes the table in docs/operators.md: `python -m tests.onnx_models.operator_table`."""

from collections import Counter

from pyconv.onnx.operators import all_operators
from tests.harness import ROOT
from tests.onnx_models import node_cases

HEADING = "## The table\n\n"


def table():
    """Each operator with where it runs and its node tests, as Markdown."""
    accepted, refused = node_cases.collect()
    totals = Counter(case.operator for case in [*accepted, *(case for case, _ in refused)])
    operators = all_operators()
    passed = {name: len(node_cases.passing(name)) for name in operators}
    on_gpu = sum(operator.gpu for operator in operators.values())
    cases = totals.total() - totals[""]
    lines = [
        f"{len(operators)} operators, {on_gpu} of them on the GPU. {sum(passed.values()):,} of "
        f"their {cases:,} node tests in onnx 1.24 pass on both back ends; the rest are "
        "explained above.",
        "",
        "| Operator | Runs on | Node tests passed |",
        "|---|---|---|",
    ]
    for name, operator in operators.items():
        count = f"{passed[name]} of {totals[name]}" if totals[name] else "none exist"
        lines.append(f"| {name} | {'GPU' if operator.gpu else 'numpy'} | {count} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    path = ROOT / "docs" / "operators.md"
    introduction = path.read_text(encoding="utf-8").partition(HEADING)[0]
    path.write_text(introduction + HEADING + table(), encoding="utf-8")
