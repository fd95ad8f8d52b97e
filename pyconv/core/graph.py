"""Graphs of operations with fixed shapes.

A `Value` is an input, a constant, or an operation applied to other values. A `Graph` names the
inputs and outputs; whatever no output needs is not part of it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pyconv.core.geometry import Shape
from pyconv.core.operations import Operation


@dataclass(frozen=True, eq=False)
class Value:
    """A float32 tensor in a graph. `name` labels its steps in explanations and profiles."""

    shape: Shape
    operation: Operation | None = None
    operands: tuple[Value, ...] = field(default=(), repr=False)
    data: np.ndarray | None = field(default=None, repr=False)
    name: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def placeholder(shape: Shape, name: str = "") -> Value:
    """An input of a graph."""
    return Value(shape, name=name)


def constant(data: np.ndarray | float, name: str = "") -> Value:
    """A constant. The array is not copied, and must not change afterwards."""
    array = np.asarray(data, np.float32)
    return Value(array.shape, data=array, name=name)


def apply(operation: Operation, *operands: Value, name: str = "") -> Value:
    """The result of an operation; ValueError if the operands do not fit it."""
    shape = operation.shape(*(operand.shape for operand in operands))
    return Value(tuple(map(int, shape)), operation, operands, name=name)


def ancestry(outputs: Iterable[Value]) -> list[Value]:
    """The outputs and all that they depend on, each after its operands."""
    ordered: dict[Value, None] = {}
    stack = [(value, False) for value in reversed(list(outputs))]
    while stack:
        value, ready = stack.pop()
        if ready:
            ordered[value] = None
        elif value not in ordered:
            stack.append((value, True))
            stack.extend((operand, False) for operand in reversed(value.operands))
    return list(ordered)


@dataclass(frozen=True, eq=False)
class Graph:
    """A computation from `inputs`, which are placeholders, to `outputs`."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    @cached_property
    def values(self) -> list[Value]:
        """Every value that the outputs need, each after its operands."""
        return ancestry(self.outputs)

    @cached_property
    def expiry(self) -> dict[Value, list[Value]]:
        """For each value, the operands that nothing needs once it is computed."""
        last_user = {operand: value for value in self.values for operand in value.operands}
        expiring: dict[Value, list[Value]] = {value: [] for value in self.values}
        for operand, user in last_user.items():
            if operand not in self.outputs:
                expiring[user].append(operand)
        return expiring
