"""The Python examples in the README and the docs run, and their links lead somewhere.

A page's examples run in order and share their names, as a reader would type them. They run in a
folder that holds `model.onnx`. Lines that install the wheel are tested in `tests/packaging`.
"""

import re

import pytest

import pyconv
from tests.harness import ROOT

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def find_examples(page):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [block for block in blocks if "micropip" not in block]


async def run_examples(examples, model, backend):
    import ast
    import contextlib
    import inspect
    import pathlib
    import tempfile

    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pathlib.Path("model.onnx").write_bytes(model)
        for number, example in enumerate(examples, 1):
            code = compile(example, f"example {number}", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := eval(code, names)):
                await result
    return pyconv.device_info()["backend"]


@pytest.mark.parametrize("page", list(filter(find_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, run, shared):
    model = (shared / "models" / "mnist.onnx").read_bytes()
    assert run(run_examples, find_examples(page), model, expect_draws=False) == run.backend


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
