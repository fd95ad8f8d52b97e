"""Cutting a model into stages, for one set of input shapes.

A *variable* is a tensor that changes from run to run. Tracing evaluates the nodes with symbols for
the variables, so that constants and shape arithmetic fold and the rest builds one graph. A node
with no GPU form runs on the host after that graph, and what it feeds back to the GPU waits for the
next stage, which is traced when its variables, and so their shapes, are known.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pyconv.core.graph import Graph, Value, ancestry, placeholder
from pyconv.onnx.model import Node
from pyconv.onnx.stage import Export, Stage, Work, signature
from pyconv.onnx.symbols import NeedsHost, NeedsNextStage, Operand, Symbol, is_symbolic
from pyconv.planner.fusion import fuse
from pyconv.runtime import Program, Tensor


def fold_constants(work: Work) -> Work:
    """The same work without the nodes that depend on no variable."""
    scope: dict[str, Operand] = dict(work.constants)
    left = []
    for node in work.nodes:
        if not node.random and all(name in scope for name in node.needs):
            scope.update(node.evaluate(scope))
        else:
            left.append(node)
    needed = _read_by(left) | dict.fromkeys(work.outputs)
    return Work(left, {name: scope[name] for name in needed if name in scope}, work.outputs)


def trace(work: Work, variables: Mapping[str, Any], backend: str, precision: str) -> Stage:
    """The first stage of some work. Only the shapes and types of the variables are read."""
    inputs = {name: _stand_in(name, variable) for name, variable in variables.items()}
    scope: dict[str, Operand] = work.constants | inputs
    places, host, later = _place_nodes(work.nodes, scope)
    on_host = _read_by(host) | dict.fromkeys(work.outputs)
    needed = [name for name in on_host | _read_by(later) if name in scope]
    constants = {name: scope[name] for name in needed if not isinstance(scope[name], Symbol)}

    origins = {symbol.value: name for name, symbol in inputs.items()}
    results: dict[Value, bool] = {}  # whether each stays on the GPU
    exports = []
    for name in needed:
        if name in constants:
            continue
        value, dtype = scope[name].value, scope[name].dtype
        origin = origins.get(value)
        if origin is None or (isinstance(variables[origin], Tensor) and name in on_host):
            results[value] = results.get(value, True) and name not in on_host and dtype == "f4"
            exports.append(Export(name, list(results).index(value), dtype))
        else:
            exports.append(Export(name, origin, dtype))

    arguments = [value for value in ancestry(results) if value in origins]
    graph = fuse(Graph(tuple(arguments), tuple(results)))
    return Stage(
        signature=signature(variables),
        program=Program(graph, backend, precision) if results else None,
        arguments=[origins[value] for value in arguments],
        resident=tuple(results.values()),
        exports=exports,
        host=host,
        rest=Work(later, constants, work.outputs),
        places=places,
    )


def _stand_in(name: str, variable: Any) -> Symbol:
    if isinstance(variable, list):
        return Symbol(placeholder((), name), object)
    return Symbol(placeholder(variable.shape, name), variable.dtype)


def _read_by(nodes: Iterable[Node]) -> dict[str, None]:
    return dict.fromkeys(name for node in nodes for name in node.needs)


def _place_nodes(
    nodes: list[Node], scope: dict[str, Operand]
) -> tuple[dict[Node, str], list[Node], list[Node]]:
    """Trace into `scope` what can be; also list the nodes for the host and for later stages."""
    worth_upload = _worth_upload(nodes)
    places: dict[Node, str] = {}
    waiting: dict[str, str] = {}  # where each name that is not in the scope will be computed
    for node in nodes:
        sources = {waiting[name] for name in node.needs if name in waiting}
        if "later" in sources or (sources and node in worth_upload):
            places[node] = "later"
        else:
            places[node] = "host" if sources or node.random else _trace_node(node, scope)
        if places[node] in ("host", "later"):
            waiting.update(dict.fromkeys(node.outputs, places[node]))
    host = [node for node in nodes if places[node] == "host"]
    later = [node for node in nodes if places[node] == "later"]
    return places, host, later


def _trace_node(node: Node, scope: dict[str, Operand]) -> str:
    try:
        results = node.evaluate(scope)
    except NeedsHost:
        return "host"
    except NeedsNextStage:
        operands = [scope[name] for name in node.needs]
        computed = any(isinstance(x, Symbol) and x.value.operation for x in operands)
        return "later" if computed else "host"
    scope.update(results)
    return "graph" if is_symbolic(*results.values()) else "folded"


def _worth_upload(nodes: list[Node]) -> set[Node]:
    """The nodes that lead to a heavy operator with no stop on the host.

    The others stay on the host once their data is there, as a detector's last steps do: a shader
    for each number of detections would cost far more than it saves.
    """
    chosen, feeding = set(), set[str]()
    for node in reversed(nodes):
        if node.operator.heavy or (node.operator.gpu and not feeding.isdisjoint(node.outputs)):
            chosen.add(node)
            feeding.update(node.needs)
    return chosen
