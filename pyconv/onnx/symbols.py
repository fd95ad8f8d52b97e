"""Stand-ins for tensors, which let one definition of an operator serve every case.

An *operand* is a numpy array or a `Symbol`. Given arrays, an operator computes its result at once:
that folds constants and runs nodes on the host. Given a symbol, the same code adds operations to a
graph. An operator that asks a symbol for what a graph cannot give raises `NeedsHost`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pyconv.core.activations import ACTIVATIONS, FUNCTIONS, Activation, make_activation
from pyconv.core.geometry import Shape
from pyconv.core.graph import Graph, Value, apply, constant, placeholder
from pyconv.core.operations import (
    Concat,
    Elementwise,
    Movement,
    Operation,
    Resample,
    Reshape,
    Transpose,
)
from pyconv.reference import evaluate
from pyconv.runtime import check_size

Operand: TypeAlias = Any

# The label of the node being evaluated, which names the values that it adds to a graph.
current_label: ContextVar[str] = ContextVar("current_label", default="")

# Graphs hold these as floats, exactly in either precision.
CARRIED = frozenset(map(np.dtype, ("float32", "bool", "int8", "uint8")))


class NeedsHost(Exception):
    """The node has no GPU form for these operands."""


class NeedsNextStage(Exception):
    """The node needs an operand that is computed, where a graph takes only inputs or constants."""


class Symbol(NDArrayOperatorsMixin):
    """A value of a graph, with the dtype that the model gives it and the methods of an array."""

    def __init__(self, value: Value, dtype: Any = np.float32) -> None:
        self.value = value
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.shape = value.shape
        self.ndim = len(value.shape)
        self.size = value.size

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise NeedsHost

    def __bool__(self) -> NoReturn:
        raise NeedsHost

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options:
            raise NeedsHost
        if name in FUNCTIONS and FUNCTIONS[name].numpy is ufunc:
            return elementwise(name, *operands)
        if name in ACTIVATIONS:
            return activate(self, name)
        raise NeedsHost

    def astype(self, dtype: Any, copy: bool = False) -> Symbol:
        """The same numbers under another dtype, which must hold them as they are."""
        if self.dtype != dtype and not CARRIED.issuperset((self.dtype, np.dtype(dtype))):
            raise NeedsHost
        return Symbol(self.value, dtype)

    def reshape(self, shape: Sequence[int]) -> Operand:
        return self if self.shape == tuple(shape) else compute(Reshape(tuple(shape)), self)

    def transpose(self, order: Sequence[int]) -> Operand:
        unchanged = list(order) == list(range(self.ndim))
        return self if unchanged else compute(Transpose(tuple(order)), self)


def lift(operand: Operand) -> Value:
    """An operand as a value of a graph."""
    if operand.dtype not in CARRIED:
        raise NeedsHost
    if isinstance(operand, Symbol):
        return operand.value
    return constant(operand)


def is_symbolic(*operands: Operand) -> bool:
    return any(isinstance(operand, Symbol) for operand in operands)


def common_dtype(*operands: Operand) -> np.dtype[Any]:
    """The dtype of operands that must all have the same."""
    dtype: np.dtype[Any] = operands[0].dtype
    if any(operand.dtype != dtype for operand in operands):
        raise TypeError(f"the types {', '.join(str(x.dtype) for x in operands)} must be the same")
    return dtype


def checked(shape: Sequence[int]) -> Shape:
    """A shape that is about to be allocated, if it is within the limit."""
    shape = tuple(map(int, shape))
    if min(shape, default=0) < 0:
        raise ValueError(f"the result would have the shape {shape}")
    # An empty tensor counts by its other axes, since tables are built along them.
    check_size(tuple(size or 1 for size in shape), f"a result of {current_label.get()}")
    return shape


def compute(operation: Operation, *operands: Operand) -> Operand:
    """The result of an operation: a symbol if any operand is one, else an array."""
    dtype = common_dtype(*operands)
    if not is_symbolic(*operands):
        checked(operation.shape(*(operand.shape for operand in operands)))
        return evaluate(operation, *map(np.asarray, operands)).astype(dtype, copy=False)
    if dtype != np.float32 and not isinstance(operation, Movement | Concat | Resample):
        raise NeedsHost  # integers wrap around, and floats would not
    value = apply(operation, *map(lift, operands), name=current_label.get())
    checked(value.shape)
    return Symbol(value, dtype)


def composed(function: Callable[..., Value], *operands: Operand, **options: Any) -> Operand:
    """The result of one of the functions in `core.compose`."""
    dtype, name = common_dtype(*operands), current_label.get()
    if is_symbolic(*operands):
        if dtype != np.float32:
            raise NeedsHost
        value = function(*map(lift, operands), name=name, **options)
        checked(value.shape)
        return Symbol(value)
    arrays = {placeholder(operand.shape): operand for operand in operands}
    graph = Graph(tuple(arrays), (function(*arrays, **options),))
    for value in graph.values:
        if value.operation is not None:
            arrays[value] = compute(value.operation, *map(arrays.__getitem__, value.operands))
    return arrays[graph.outputs[0]]


def elementwise(function: str, *operands: Operand | float) -> Operand:
    """An entry of `FUNCTIONS`. Python numbers take the dtype of the other operands."""
    dtype = next(x.dtype for x in operands if not isinstance(x, int | float))
    arrays = [np.array(x, dtype) if isinstance(x, int | float) else x for x in operands]
    return compute(Elementwise(function), *arrays)


def activate(x: Operand, name: str, *parameters: float) -> Operand:
    """An entry of `ACTIVATIONS`."""
    activation = Activation(name, parameters) if parameters else make_activation(name)
    return compute(Elementwise(activation=activation), x)


def integers(x: Operand | Sequence[int] | int | None) -> list[int]:
    """An attribute or a small integer tensor as a list, which is empty if it is left out."""
    array = np.asarray(() if x is None else x)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"expected integers, not {array.dtype}")
    return list(map(int, array.flat))


def scalar(x: Operand | float) -> Any:
    """An attribute or a tensor of one element as a Python number."""
    return np.asarray(x).item()


def positive_axis(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of {rank} axes")
    return axis % rank


def positive_axes(axes: Operand | Sequence[int] | None, rank: int) -> list[int]:
    """Distinct axes that may count from the end, in their order."""
    result = [positive_axis(axis, rank) for axis in integers(axes)]
    if len(set(result)) < len(result):
        raise ValueError(f"the axes {result} repeat")
    return result


def along(x: Operand, axis: int, rank: int) -> Operand:
    """A vector shaped to broadcast along one of `rank` axes."""
    return x.reshape((x.size, *[1] * (rank - 1 - axis)))


def flatten(x: Operand, axis: int) -> Operand:
    """A matrix whose rows are the axes before `axis`."""
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
