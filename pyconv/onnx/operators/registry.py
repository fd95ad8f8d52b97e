"""The table of operators, and the checks that follow from each one's signature.

Positional parameters are a node's inputs, and keyword-only ones its attributes, whose annotations
say which values are supported. The keywords `opset` and `outputs` receive the model's opset and
the node's number of outputs. Several results are returned as a tuple; a list is an ONNX sequence.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from pyconv.onnx.elements import DTYPES, element_name

CONTEXT = ("opset", "outputs")
ANY_NUMBER = 1 << 30


class Rule(NamedTuple):
    """The values that an attribute may take."""

    description: str
    allows: Callable[[Any], bool]


def _each(kind: Any, least: int | None = None) -> Callable[[Any], bool]:
    def allows(value: Any) -> bool:
        return isinstance(value, tuple) and all(
            isinstance(item, kind) and (least is None or item >= least) for item in value
        )

    return allows


def per_axis(least: int, most: int = 3) -> Rule:
    """The rule for an attribute of a window, which has at most three axes."""
    return Rule(
        f"at most {most} integers of at least {least}",
        lambda value: _each(int, least)(value) and len(value) <= most,
    )


Flag: TypeAlias = Literal[0, 1]
Count: TypeAlias = Annotated[int, Rule("a positive integer", lambda n: type(n) is int and n > 0)]
Integers: TypeAlias = Annotated[tuple[int, ...], Rule("a list of integers", _each(int))]
Reals: TypeAlias = Annotated[tuple[float, ...], Rule("a list of floats", _each(float))]
Array: TypeAlias = Annotated[Any, Rule("a tensor", lambda value: isinstance(value, np.ndarray))]
Subgraph: TypeAlias = Annotated[
    Callable[..., tuple[Any, ...]], Rule("a graph", lambda value: hasattr(value, "captured"))
]
Element: TypeAlias = Annotated[
    int,
    Rule(
        "one of " + ", ".join(f"{number} ({element_name(number)})" for number in DTYPES),
        lambda value: isinstance(value, int) and value in DTYPES,
    ),
]
# An input that older opsets give as an attribute.
Either: TypeAlias = Annotated[
    Any, Rule("numbers", lambda value: isinstance(value, int | float | tuple))
]

_PLAIN = {
    int: Rule("an integer", lambda value: isinstance(value, int)),
    int | None: Rule("an integer", lambda value: isinstance(value, int)),
    float: Rule("a float", lambda value: isinstance(value, int | float)),
    float | None: Rule("a float", lambda value: isinstance(value, int | float)),
    str: Rule("a string", lambda value: isinstance(value, str)),
}


def _rule(annotation: Any) -> Rule:
    if get_origin(annotation) is Literal:
        choices = get_args(annotation)
        return Rule(
            " or ".join(map(repr, choices)),
            lambda value: isinstance(value, int | str) and value in choices,
        )
    return _PLAIN.get(annotation) or get_args(annotation)[1]


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator's function, with what the tracer must know about it."""

    name: str
    function: Callable[..., Any]
    gpu: bool = False  # it takes symbols as well as arrays
    heavy: bool = False  # it is worth an upload
    random: bool = False  # it must not be folded
    outputs: int = 1  # the most that it gives
    since: int = 0  # the first opset whose form of it is supported

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """The attributes that it takes."""
        return {
            name: _rule(parameter.annotation)
            for name, parameter in self.parameters.items()
            if name not in CONTEXT
            and (parameter.kind is parameter.KEYWORD_ONLY or parameter.annotation is Either)
        }

    def objections(
        self, opset: int, inputs: Sequence[str], outputs: int, attributes: Mapping[str, Any]
    ) -> Iterator[str]:
        """Whatever keeps a node of this operator from running."""
        if opset < self.since:
            yield f"its form before opset {self.since} is not supported"
        for name, value in attributes.items():
            if name not in self.rules:
                yield f"the attribute {name} is not supported"
            elif not self.rules[name].allows(value):
                yield f"{name}={value!r:.60} is not supported, only {self.rules[name].description}"
        left = list(inputs)
        for name, parameter in self.parameters.items():
            given = name in attributes or name in CONTEXT
            if parameter.kind is parameter.VAR_POSITIONAL:
                left = []
                continue
            if parameter.kind is not parameter.KEYWORD_ONLY and left:
                given = bool(left.pop(0))
            if not given and parameter.default is parameter.empty:
                yield f"{name} is missing"
        if left:
            yield f"{len(inputs)} inputs are {len(left)} too many"
        if outputs > self.outputs:
            yield f"{outputs} outputs are not supported, only {self.outputs}"


OPERATORS: dict[str, Operator] = {}
Function = TypeVar("Function", bound=Callable[..., Any])


def operator(*names: str, **traits: Any) -> Callable[[Function], Function]:
    """Enter the decorated function in the table; `traits` are fields of `Operator`."""

    def enter(function: Function) -> Function:
        OPERATORS.update({name: Operator(name, function, **traits) for name in names})
        return function

    return enter
