"""A model once read: plain records, with every node checked and tied to its operator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyconv.errors import ModelError
from pyconv.onnx.elements import element_name
from pyconv.onnx.operators.registry import Operator
from pyconv.onnx.symbols import NeedsHost, Operand, Symbol, current_label, is_symbolic


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A free size in `shape` is its name, or None if it has none."""

    name: str
    shape: list[int | str | None]
    element: int = field(repr=False)
    ranked: bool = field(default=True, repr=False)  # whether the model declares a shape at all
    sequence: bool = field(default=False, repr=False)

    @property
    def type(self) -> str:
        """The type as onnxruntime spells it, such as "tensor(float)"."""
        tensor = f"tensor({element_name(self.element)})"
        return f"seq({tensor})" if self.sequence else tensor

    @property
    def fixed(self) -> bool:
        """Whether every size is declared."""
        return (
            self.ranked and not self.sequence and all(isinstance(size, int) for size in self.shape)
        )

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an operator. An empty name marks an input or output that is left out."""

    label: str
    operator: Operator
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]

    @cached_property
    def bodies(self) -> dict[str, Body]:
        """The attributes that are graphs."""
        return {name: item for name, item in self.attributes.items() if isinstance(item, Body)}

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """Every name that the node reads, also from inside its graphs."""
        captured = [name for body in self.bodies.values() for name in body.captured]
        return tuple(dict.fromkeys(name for name in (*self.inputs, *captured) if name))

    @cached_property
    def random(self) -> bool:
        """Whether its outputs change from run to run."""
        inner = (node for body in self.bodies.values() for node in body.nodes)
        return self.operator.random or any(node.random for node in inner)

    def evaluate(self, scope: Mapping[str, Operand]) -> dict[str, Operand]:
        """The outputs by name, from the arrays or symbols in `scope`."""
        if not self.operator.gpu and is_symbolic(*(scope[name] for name in self.needs)):
            raise NeedsHost
        operands = [scope[name] if name else None for name in self.inputs]
        bodies = {name: partial(body.evaluate, scope) for name, body in self.bodies.items()}
        token = current_label.set(self.label)
        try:
            with np.errstate(all="ignore"):
                results = self.operator.function(*operands, **(self.attributes | bodies))
            results = results if isinstance(results, tuple) else (results,)
            if len(results) < len(self.outputs):
                raise ValueError(f"it gives {len(results)} outputs, not {len(self.outputs)}")
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            shapes = ", ".join(str(getattr(operand, "shape", "-")) for operand in operands)
            raise ModelError(f"{self.label}, on inputs of shape {shapes}: {error}") from error
        finally:
            current_label.reset(token)
        return {
            name: result if isinstance(result, Symbol | list) else np.asarray(result)
            for name, result in zip(self.outputs, results, strict=False)
            if name
        }


@dataclass(frozen=True, eq=False)
class Body:
    """A graph: the model's own, or a branch or loop inside a node. Its nodes are in order."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[Node]
    constants: dict[str, np.ndarray]
    captured: tuple[str, ...]  # the names that it reads from the graphs around it

    def evaluate(self, outer: Mapping[str, Operand], *operands: Operand) -> tuple[Operand, ...]:
        """The outputs, node by node."""
        scope = {name: outer[name] for name in self.captured} | self.constants
        scope.update(zip(self.inputs, operands, strict=True))
        for node in self.nodes:
            scope.update(node.evaluate(scope))
        return tuple(scope[name] for name in self.outputs)


@dataclass(frozen=True, eq=False)
class Model:
    """A checked model. `overridable` are the initializers that are also listed as inputs."""

    body: Body
    inputs: list[NodeArg]
    overridable: list[NodeArg]
    outputs: list[NodeArg]
    metadata: ModelMetadata


def needed_nodes(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    """The nodes that the outputs depend on, in their order."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.needs)
            kept.append(node)
    return kept[::-1]
