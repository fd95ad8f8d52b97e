"""Rebuilding a graph value by value, under a rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from pyconv.core.graph import Graph, Value

# How many times each value is read. Being an output of the graph counts as once.
Uses: TypeAlias = Counter[Value]
Rule: TypeAlias = Callable[[Value, Uses], Value | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Offer each value to `rule`, after its operands. The rule gives an equal value, or None."""
    uses = Counter(operand for value in graph.values for operand in value.operands)
    uses.update(graph.outputs)
    rebuilt: dict[Value, Value] = {}
    for value in graph.values:
        operands = tuple(rebuilt[operand] for operand in value.operands)
        result = value if operands == value.operands else replace(value, operands=operands)
        result = rebuilt[value] = rule(result, uses) or result
        if result is not value:
            uses[result] += uses[value]
    return Graph(graph.inputs, tuple(rebuilt[value] for value in graph.outputs))


def joined_name(*values: Value) -> str:
    """The name of a value that does the work of several."""
    parts = (part for value in values for part in value.name.split(" + ") if part)
    return " + ".join(dict.fromkeys(parts))
