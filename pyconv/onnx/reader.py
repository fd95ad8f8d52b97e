"""Reading an ONNX file into a `Model`, with functions inlined and every node checked."""

from __future__ import annotations

import graphlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from pyconv.errors import ModelError
from pyconv.onnx.elements import DTYPES, element_name
from pyconv.onnx.messages import entries, parse, text
from pyconv.onnx.model import Body, Model, ModelMetadata, Node, NodeArg, needed_nodes
from pyconv.onnx.operators import find_operator
from pyconv.onnx.operators.registry import CONTEXT, Operator
from pyconv.onnx.tensors import read_tensor
from pyconv.runtime import check_size

OPSETS = range(7, 30)
MOST_NODES = 200_000  # with functions inlined, which could otherwise multiply without end
DEEPEST = 32

_UNSUPPORTED = Operator("", tuple)
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer; fetch the real file with `git annex get`",
    b"<": "an HTML or XML page; download the raw file, not the page about it",
    b"{": "JSON text, perhaps a server's error message or a TensorFlow.js model",
    b"PK\x03\x04": "a zip archive or a PyTorch or Keras checkpoint; unpack it, or export to ONNX",
    b"\x1f\x8b": "a gzip archive; unpack it",
    b"\x89HDF": "an HDF5 file, such as a Keras model; export it to ONNX",
}


def read_model(source: object) -> Model:
    """Read a model from its path or its bytes. ModelError lists all that is unsupported."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None:
        data = path.read_bytes()
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    else:
        raise TypeError(f"path_or_bytes takes a path or bytes, not {type(source).__name__}")
    try:
        return _Reader(_parse_model(data), path).read()
    except ModelError as error:
        raise ModelError(f"cannot load {path or 'the model'}: {error}") from None


def _parse_model(data: bytes) -> Any:
    try:
        message = parse("Model", data)
        if not message.HasField("graph"):
            raise ModelError("it holds no graph, so it is truncated or not an ONNX file")
        if not _opset(message.opsets, 0):
            raise ModelError("it names no standard opset, so it is truncated or very old")
        return message
    except ModelError:
        start = data[:200].removeprefix(b"\xef\xbb\xbf").lstrip()
        for prefix, description in _LOOKALIKES.items():
            if start.startswith(prefix):
                raise ModelError(f"it is not an ONNX file but {description}") from None
        if not data:
            raise ModelError("it is empty") from None
        raise


def _domain(name: bytes) -> str:
    return "" if name == b"ai.onnx" else text(name)


def _opset(opsets: Iterable[Any], otherwise: int) -> int:
    return next((int(opset.version) for opset in opsets if not _domain(opset.domain)), otherwise)


@dataclass(frozen=True)
class _Context:
    """Where nodes are being read: in the model itself, or in one call of a function."""

    opset: int
    depth: int = 0
    rename: Callable[[bytes], str] = text
    arguments: dict[bytes, Any] = field(default_factory=dict)  # the call's attributes


class _Reader:
    def __init__(self, message: Any, path: Path | None) -> None:
        self.message = message
        self.path = path
        self.problems: dict[str, list[str]] = {}  # each with the places where it occurs
        self.node_count = 0
        self.parse_attribute = cache(partial(parse, "Attribute"))
        self.functions = {(f.domain, f.name, f.overload): f for f in message.functions}

    def read(self) -> Model:
        message, graph = self.message, self.message.graph
        opset = _opset(message.opsets, 0)
        if opset not in OPSETS:
            self.object(f"opset {opset} is not supported, only {OPSETS[0]} to {OPSETS[-1]}")
        ports = [self.read_port(port, is_input=True) for port in graph.inputs]
        outputs = [self.read_port(port, is_input=False) for port in graph.outputs]
        body = self.read_body(graph, _Context(opset))
        if self.problems:
            lines = (_describe(*problem) for problem in self.problems.items())
            raise ModelError("it has parts that pyconv cannot run:" + "".join(lines))
        if body.captured:
            raise ModelError(f"nothing in it defines {', '.join(map(repr, body.captured[:5]))}")
        if not outputs:
            raise ModelError("its graph has no outputs")
        texts = (message.producer, graph.name, message.domain, message.description)
        producer, name, domain, description = map(text, texts)
        metadata = ModelMetadata(
            *(producer, name, domain, description, text(graph.description)),
            version=message.version,
            custom_metadata_map=entries(message.metadata),
        )
        inputs = [port for port in ports if port.name not in body.constants]
        overridable = [port for port in ports if port.name in body.constants]
        return Model(body, inputs, overridable, outputs, metadata)

    def object(self, problem: str, *places: str) -> None:
        self.problems.setdefault(problem, []).extend(places)

    def read_port(self, port: Any, *, is_input: bool) -> NodeArg:
        name, kind = text(port.name), port.type
        place = f"the {'input' if is_input else 'output'} {name!r}"
        for other in ("map", "sparse", "optional"):
            if kind.HasField(other):
                self.object(f"{other} types are not supported", place)
                return NodeArg(name, [], 0)
        sequence = kind.HasField("sequence")
        tensor = kind.sequence.element.tensor if sequence else kind.tensor
        if tensor.element not in DTYPES and (is_input or tensor.element):
            self.object(f"{element_name(tensor.element)} tensors are not supported", place)
        shape = [
            size.fixed if size.HasField("fixed") and size.fixed >= 0 else text(size.name) or None
            for size in tensor.shape.sizes
        ]
        check_size(tuple(size if isinstance(size, int) else 1 for size in shape), place)
        return NodeArg(name, shape, tensor.element, tensor.HasField("shape"), sequence)

    def read_tensor(self, tensor: Any) -> np.ndarray:
        if tensor.element in DTYPES:
            return read_tensor(tensor, self.path)
        problem = f"{element_name(tensor.element)} tensors are not supported"
        self.object(problem, f"the tensor {text(tensor.name)!r}")
        return np.zeros(())

    def read_body(self, graph: Any, context: _Context) -> Body:
        rename = context.rename
        if graph.sparse_initializers:
            self.object("sparse initializers are not supported")
        constants = {rename(tensor.name): self.read_tensor(tensor) for tensor in graph.initializers}
        inputs = tuple(rename(port.name) for port in graph.inputs)
        outputs = tuple(rename(port.name) for port in graph.outputs)
        nodes = self.read_nodes(graph.nodes, context)
        defined = {*constants, *inputs}
        for name in (name for node in nodes for name in node.outputs if name):
            if name in defined:
                raise ModelError(f"it defines {name!r} twice")
            defined.add(name)
        nodes = needed_nodes(_in_order(nodes), outputs)
        read = dict.fromkeys([*(name for node in nodes for name in node.needs), *outputs])
        captured = tuple(name for name in read if name not in defined)
        return Body(inputs, outputs, nodes, constants, captured)

    def read_nodes(self, messages: Any, context: _Context) -> list[Node]:
        self.node_count += len(messages)
        if context.depth > DEEPEST:
            raise ModelError(f"its functions or graphs form a cycle, or nest over {DEEPEST} deep")
        if self.node_count > MOST_NODES:
            raise ModelError(f"it has more than {MOST_NODES} nodes")
        context = replace(context, depth=context.depth + 1)
        return [node for message in messages for node in self.read_node(message, context)]

    def read_node(self, message: Any, context: _Context) -> list[Node]:
        inputs = _trimmed(map(context.rename, message.inputs))
        outputs = _trimmed(map(context.rename, message.outputs))
        values = {
            attribute.name: context.arguments[attribute.reference]
            if attribute.reference
            else self.read_attribute(attribute, context)
            for attribute in map(self.parse_attribute, message.attributes)
            if not attribute.reference or attribute.reference in context.arguments
        }
        kind = ".".join(filter(None, (_domain(message.domain), text(message.operator))))
        name = text(message.name) or next(filter(None, outputs), "")
        label = f"{kind} {name!r}"
        function = self.functions.get((message.domain, message.operator, message.overload))
        if function is not None:
            return self.inline(function, label, inputs, outputs, values, context)
        attributes = {text(key): value for key, value in values.items()}
        operator = find_operator(kind)
        if operator is None:
            self.object(f"the operator {kind} is not supported", repr(name))
            return [Node(label, _UNSUPPORTED, inputs, outputs, attributes)]
        for objection in operator.objections(context.opset, inputs, len(outputs), attributes):
            self.object(f"{kind}: {objection}", repr(name))
        for key, value in zip(CONTEXT, (context.opset, len(outputs)), strict=True):
            if key in operator.parameters:
                attributes[key] = value
        return [Node(label, operator, inputs, outputs, attributes)]

    def inline(
        self,
        function: Any,
        label: str,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        arguments: dict[bytes, Any],
        context: _Context,
    ) -> list[Node]:
        if len(inputs) > len(function.inputs) or len(outputs) > len(function.outputs):
            raise ModelError(f"{label} has more inputs or outputs than its function")
        prefix = f"{text(function.name)}#{self.node_count}/"
        names = dict.fromkeys([b"", *function.inputs], "")
        names.update(zip(function.inputs, inputs, strict=False))

        def rename(name: bytes) -> str:
            return names.get(name, prefix + text(name))

        defaults = {item.name: self.read_attribute(item, context) for item in function.defaults}
        opset = _opset(function.opsets, context.opset)
        inside = _Context(opset, context.depth, rename, defaults | arguments)
        identity = find_operator("Identity") or _UNSUPPORTED
        results = zip(map(rename, function.outputs), outputs, strict=False)
        returns = [Node(label, identity, (inner,), (outer,), {}) for inner, outer in results]
        return self.read_nodes(function.nodes, inside) + returns

    def read_attribute(self, attribute: Any, context: _Context) -> Any:
        match attribute.kind:
            case 1:
                return attribute.real
            case 2:
                return attribute.integer
            case 3:
                return text(attribute.text)
            case 4:
                return self.read_tensor(attribute.tensor)
            case 5:
                return self.read_body(attribute.graph, context)
            case 6:
                return tuple(attribute.reals)
            case 7:
                return tuple(attribute.integers)
            case 8:
                return tuple(map(text, attribute.texts))
        return None  # which no operator accepts


def _trimmed(names: Iterable[str]) -> tuple[str, ...]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def _describe(problem: str, places: list[str]) -> str:
    more = f" and {len(places) - 3} more" if len(places) > 3 else ""
    return f"\n- {problem}" + (f" (at {', '.join(places[:3])}{more})" if places else "")


def _in_order(nodes: list[Node]) -> list[Node]:
    """The nodes with each after those that it reads; the file's own order if that will do."""
    maker = {name: index for index, node in enumerate(nodes) for name in node.outputs}
    earlier = {
        index: [maker[name] for name in node.needs if name in maker]
        for index, node in enumerate(nodes)
    }
    if all(other < index for index, others in earlier.items() for other in others):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(earlier).static_order()]
    except graphlib.CycleError as error:
        cycle = " -> ".join(nodes[index].label for index in error.args[1][:8])
        raise ModelError(f"its nodes form a cycle: {cycle}") from None
