"""Recognising activations that exporters spell out: hard-swish, SiLU, GELU and Mish.

Each is `x * gate(x)`, with constant factors and terms that may stand almost anywhere. The search
tries every way to peel those off, and compares what is left with the known gates.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from pyconv.core.activations import LINEAR, Activation
from pyconv.core.graph import Value, apply
from pyconv.core.operations import Elementwise
from pyconv.planner.fusion.rewriting import Uses, joined_name

_DEEPEST = 3  # constant steps in a row


def recognise_gate(value: Value, uses: Uses) -> Value | None:
    """The rule that replaces a spelled-out activation with its name."""
    for product, outer, outer_shift in _affine_forms(value):
        for left, right in [] if outer_shift else _operand_pairs(product, "multiply"):
            for x, inner, inner_shift in _affine_forms(left):
                for gate, scale, shift in [] if inner_shift else _affine_forms(right):
                    name = _name_gate(x, gate, outer * inner * scale, outer * inner * shift)
                    if name is not None and x.shape == value.shape:
                        label = joined_name(*_between(x, value))
                        return apply(Elementwise(activation=Activation(name)), x, name=label)
    return None


def _name_gate(x: Value, gate: Value, scale: float, shift: float) -> str | None:
    """The activation that equals `x * (scale * gate + shift)`."""
    if not isinstance(gate.operation, Elementwise) or gate.operation.function != "identity":
        return None
    activation, (argument,) = gate.operation.activation, gate.operands
    for source, slope, offset in _affine_forms(argument):
        found = scale, shift, slope, offset
        if source is x:
            match activation.name, activation.parameters:
                case "sigmoid", _ if _close(found, (1, 0, 1, 0)):
                    return "silu"
                case "erf", _ if _close(found, (0.5, 0.5, math.sqrt(0.5), 0)):
                    return "gelu"
                case "clip", (0, 6) if _close(found, (1 / 6, 0, 1, 3)):
                    return "hard_swish"
                case "hard_sigmoid", (alpha, beta):
                    line = alpha * slope, alpha * offset + beta
                    if _close((scale, shift, *line), (1, 0, 1 / 6, 0.5)):
                        return "hard_swish"
        elif activation.name == "tanh":
            softplus = Elementwise(activation=Activation("softplus"))
            if (source.operation, source.operands) == (softplus, (x,)):
                return "mish" if _close(found, (1, 0, 1, 0)) else None
            if _close(found, (0.5, 0.5, math.sqrt(2 / math.pi), 0)) and _is_gelu_cubic(x, source):
                return "gelu_tanh"
    return None


def _is_gelu_cubic(x: Value, value: Value) -> bool:
    """Whether `value` is `x + 0.044715 * x * x * x`."""
    return any(
        first is x and last is x and (x, x) in _operand_pairs(square, "multiply")
        for first, term in _operand_pairs(value, "add")
        for cube, *line in _affine_forms(term)
        if _close(tuple(line), (0.044715, 0))
        for square, last in _operand_pairs(cube, "multiply")
    )


def _close(found: tuple[float, ...], known: tuple[float, ...]) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip(found, known, strict=True))


def _operand_pairs(value: Value, function: str) -> list[tuple[Value, ...]]:
    """The operands of a plain function that commutes, both ways round."""
    plain = value.operation == Elementwise(function)
    return [value.operands, value.operands[::-1]] if plain else []


def _affine_forms(value: Value) -> Iterator[tuple[Value, float, float]]:
    """Each `(source, scale, shift)` for which `value` is `scale * source + shift`."""
    scale, shift = 1.0, 0.0
    for _ in range(_DEEPEST + 1):
        yield value, scale, shift
        operation = value.operation
        if not isinstance(operation, Elementwise) or len(value.operands) != 2:
            return
        source, other = value.operands
        if source.data is not None and operation.function in ("add", "multiply"):
            source, other = other, source
        if other.data is None or other.size != 1 or operation.activation != LINEAR:
            return
        number = other.data.item()
        if operation.function in ("add", "subtract"):
            shift += scale * (number if operation.function == "add" else -number)
        elif operation.function in ("multiply", "divide") and number:
            scale *= number if operation.function == "multiply" else 1 / number
        else:
            return
        value = source


def _between(x: Value, value: Value) -> list[Value]:
    """The values on the way from `x` to `value`, which depends on nothing else but constants."""
    if value is x or value.operation is None:
        return []
    return [*(step for operand in value.operands for step in _between(x, operand)), value]
