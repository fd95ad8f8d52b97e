"""ONNX's operators. Each is one decorated function in one of these modules; see `registry`."""

from __future__ import annotations

from importlib import import_module

from pyconv.onnx.operators.registry import OPERATORS, Operator

# Imported in this order, and only as far as a model needs: a browser compiles what it imports.
_MODULES = (
    *("windows", "arithmetic", "movement", "reduction", "normalization", "resize", "creation"),
    *("indexing", "quantization", "detection", "control", "recurrent", "signal", "microsoft"),
)


def find_operator(name: str) -> Operator | None:
    """The operator of that name, if pyconv has it."""
    for module in _MODULES:
        if name in OPERATORS:
            break
        import_module(f"{__name__}.{module}")
    return OPERATORS.get(name)


def all_operators() -> dict[str, Operator]:
    """Every operator, by name."""
    find_operator("")
    return dict(sorted(OPERATORS.items()))
