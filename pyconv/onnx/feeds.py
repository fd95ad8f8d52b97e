"""Checking what a caller feeds a model, and handing back what it gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyconv.onnx.elements import DTYPES, working_dtype
from pyconv.onnx.model import Model, NodeArg
from pyconv.runtime import as_operand, check_size


def check_names(model: Model, output_names: Iterable[str] | None) -> tuple[str, ...]:
    """The outputs that are asked for; all of them if none is named."""
    known = model.body.outputs
    if isinstance(output_names, str | Mapping):
        raise TypeError(f"output_names takes None or a list from {list(known)}, before the feed")
    names = () if output_names is None else tuple(output_names)
    for name in names:
        if name not in known:
            raise ValueError(f"the model has no output {name!r}; its outputs are {list(known)}")
    return names or known


def check_feed(model: Model, feed: Mapping[str, Any]) -> dict[str, Any]:
    """The feed as arrays of the model's types, or Tensors, in the model's order."""
    if not isinstance(feed, Mapping):
        raise TypeError(
            f"input_feed takes a dictionary of arrays by name, not {type(feed).__name__}; "
            f"the model expects {_list(model.inputs)}"
        )
    ports = [port for port in (*model.inputs, *model.overridable) if port.name in feed]
    if len(ports) < len(feed) or any(port.name not in feed for port in model.inputs):
        raise ValueError(
            f"input_feed has the names {list(feed)}, but the model expects {_list(model.inputs)}"
        )
    return {port.name: _check_input(port, feed[port.name]) for port in ports}


def _list(ports: list[NodeArg]) -> str:
    return ", ".join(f"{port.name!r} ({port.type}, {port.shape})" for port in ports) or "no inputs"


def _check_input(port: NodeArg, value: Any) -> Any:
    if port.sequence:
        item_port = replace(port, sequence=False, ranked=False)
        return [np.asarray(_check_input(item_port, item)) for item in value]
    what, dtype = f"the input {port.name!r}", working_dtype(port.element)
    if dtype == np.float32:
        x = as_operand(what, value)
    else:
        x = np.asarray(value)
        if x.dtype != dtype:
            x = _convert(what, x, dtype)
    fits = len(x.shape) == len(port.shape) and all(
        size == fixed for size, fixed in zip(x.shape, port.shape, strict=True) if type(fixed) is int
    )
    if port.ranked and not fits:
        raise ValueError(f"{what} has shape {x.shape}, but the model expects {port.shape}")
    return x


def _convert(what: str, x: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    if x.dtype.kind in "biuf":
        check_size(x.shape, what)
        with np.errstate(invalid="ignore"):
            converted = x.astype(dtype)
        if dtype.kind == "f" or np.array_equal(converted, x):
            return converted
    raise TypeError(
        f"{what} holds {x.dtype} values that do not fit {dtype}, which the model expects"
    )


def blank_feed(model: Model, shapes: Mapping[str, Any] | None) -> dict[str, Any]:
    """A feed with zeros where `shapes` has a tuple, or for every input if it is None."""
    if shapes is None:
        shapes = {port.name: [] if port.sequence else _usual_shape(port) for port in model.inputs}
    if not isinstance(shapes, Mapping):
        return shapes  # for check_feed to refuse
    dtypes = {
        port.name: working_dtype(port.element) for port in (*model.inputs, *model.overridable)
    }
    return {
        name: np.broadcast_to(np.zeros((), dtypes.get(name)), x) if isinstance(x, tuple) else x
        for name, x in shapes.items()
    }


def _usual_shape(port: NodeArg) -> tuple[int, ...]:
    side = 256 if len(port.shape) < 5 else 32
    sizes = enumerate(port.shape)
    return tuple(size if isinstance(size, int) else side if axis else 1 for axis, size in sizes)


def hand_over(port: NodeArg, x: Any, *, owned: bool) -> Any:
    """An output in its declared type. Unless it is `owned`, others may hold it, so it is copied."""
    if isinstance(x, list):
        return [hand_over(port, item, owned=False) for item in x]
    dtype = DTYPES[port.element] if port.element and x.dtype.kind == "f" else x.dtype
    with np.errstate(over="ignore"):
        return x.astype(dtype if dtype.kind == "f" else x.dtype, order="C", copy=not owned)
