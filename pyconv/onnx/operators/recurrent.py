"""The recurrent layers that follow the convolutions in text and speech models."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from pyconv.core.activations import Activation
from pyconv.onnx.operators.registry import Count, Flag, Reals, Rule, operator
from pyconv.onnx.symbols import Operand

# Each with its name in pyconv, and the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    **{name: (name, ()) for name in ("relu", "tanh", "sigmoid", "softsign", "softplus")},
    "leakyrelu": ("leaky_relu", (0.01,)),
    "thresholdedrelu": ("thresholded_relu", (1.0,)),
    "hardsigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "elu": ("elu", (1.0,)),
}
Names: TypeAlias = Annotated[
    tuple[str, ...],
    Rule(
        ", ".join(_ACTIVATIONS),
        lambda names: type(names) is tuple and all(str(n).lower() in _ACTIVATIONS for n in names),
    ),
]
Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]


def _activations(
    names: tuple[str, ...], alphas: tuple[float, ...], betas: tuple[float, ...], clip: float | None
) -> list[Callable[[Any], Any]]:
    def clipped(activation: Activation, x: Any) -> Any:
        return activation(x if clip is None else x.clip(-clip, clip))

    supplies, functions = (iter(alphas), iter(betas)), []
    for name, defaults in (_ACTIVATIONS[name.lower()] for name in names):
        parameters = tuple(map(next, supplies, defaults))
        functions.append(partial(clipped, Activation(name, parameters)))
    return list(functions)


def _unroll(
    cell: Callable[..., tuple[Any, ...]],
    operands: tuple[Operand, ...],
    initial: tuple[Operand, ...],
    direction: str,
    hidden_size: int,
    layout: int,
) -> tuple[Any, ...]:
    """Run `cell(way, projected input, R transposed, R's bias, *state)` along time, each way."""
    x, weight, recurrence, bias, lengths = operands
    if layout:
        x, *swapped = (None if item is None else item.swapaxes(0, 1) for item in (x, *initial))
        initial = tuple(swapped)
    ways, gates, hidden = recurrence.shape
    if ways != 1 + (direction == "bidirectional") or hidden_size not in (0, hidden):
        raise ValueError(f"R does not fit direction={direction!r} and hidden_size={hidden_size}")
    steps, batch, _ = x.shape
    bias = np.zeros((ways, 2 * gates), x.dtype) if bias is None else bias
    series = np.zeros((steps, ways, batch, hidden), x.dtype)
    finals = np.zeros((len(initial), ways, batch, hidden), x.dtype)
    for way in range(ways):
        projected = x @ weight[way].T + bias[way, :gates]
        matrix = np.ascontiguousarray(recurrence[way].T)
        state = [finals[0, way] if item is None else item[way] for item in initial]
        for step in range(steps)[:: -1 if way or direction == "reverse" else 1]:
            new = cell(way, projected[step], matrix, bias[way, gates:], *state)
            running = True if lengths is None else (step < lengths)[:, None]
            state = [np.where(running, *pair) for pair in zip(new, state, strict=True)]
            series[step, way] = np.where(running, new[0], 0)
        finals[:, way] = state if lengths is None else np.where(lengths[:, None] > 0, state, 0)
    if layout:
        return series.transpose(2, 0, 1, 3), *finals.swapaxes(1, 2)
    return series, *finals


@operator("RNN", outputs=2)
def rnn(
    x: Operand,
    weight: Operand,
    recurrence: Operand,
    bias: Operand = None,
    lengths: Operand = None,
    initial: Operand = None,
    *,
    activation_alpha: Reals = (),
    activation_beta: Reals = (),
    activations: Names = ("tanh",) * 2,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: Count = 0,
    layout: Flag = 0,
) -> Operand:
    functions = _activations(activations, activation_alpha, activation_beta, clip)

    def cell(way: int, projected: Any, matrix: Any, shift: Any, hidden: Any) -> tuple[Any, ...]:
        return (functions[way](projected + hidden @ matrix + shift),)

    operands = x, weight, recurrence, bias, lengths
    return _unroll(cell, operands, (initial,), direction, hidden_size, layout)


@operator("GRU", outputs=2)
def gru(
    x: Operand,
    weight: Operand,
    recurrence: Operand,
    bias: Operand = None,
    lengths: Operand = None,
    initial: Operand = None,
    *,
    activation_alpha: Reals = (),
    activation_beta: Reals = (),
    activations: Names = ("sigmoid", "tanh") * 2,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: Count = 0,
    layout: Flag = 0,
    linear_before_reset: int = 0,
) -> Operand:
    functions = _activations(activations, activation_alpha, activation_beta, clip)

    def cell(way: int, projected: Any, matrix: Any, shift: Any, hidden: Any) -> tuple[Any, ...]:
        (gate, squash), cut = functions[2 * way : 2 * way + 2], 2 * len(matrix)
        gates = gate(projected[:, :cut] + hidden @ matrix[:, :cut] + shift[:cut])
        update, reset = np.split(gates, 2, axis=1)
        if linear_before_reset:
            carried = reset * (hidden @ matrix[:, cut:] + shift[cut:])
        else:
            carried = (reset * hidden) @ matrix[:, cut:] + shift[cut:]
        return ((1 - update) * squash(projected[:, cut:] + carried) + update * hidden,)

    operands = x, weight, recurrence, bias, lengths
    return _unroll(cell, operands, (initial,), direction, hidden_size, layout)


@operator("LSTM", outputs=3)
def lstm(
    x: Operand,
    weight: Operand,
    recurrence: Operand,
    bias: Operand = None,
    lengths: Operand = None,
    initial_hidden: Operand = None,
    initial_memory: Operand = None,
    peepholes: Operand = None,
    *,
    activation_alpha: Reals = (),
    activation_beta: Reals = (),
    activations: Names = ("sigmoid", "tanh", "tanh") * 2,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: Count = 0,
    input_forget: Flag = 0,
    layout: Flag = 0,
) -> Operand:
    functions = _activations(activations, activation_alpha, activation_beta, clip)
    unclipped = _activations(activations, activation_alpha, activation_beta, None)

    def cell(
        way: int, projected: Any, matrix: Any, shift: Any, hidden: Any, memory: Any
    ) -> tuple[Any, ...]:
        gate, squash, squash_output = *functions[3 * way : 3 * way + 2], unclipped[3 * way + 2]
        write, read, forget, candidate = np.split(projected + hidden @ matrix + shift, 4, axis=1)
        peep = (0, 0, 0) if peepholes is None else np.split(peepholes[way], 3)
        write = gate(write + peep[0] * memory)
        forget = 1 - write if input_forget else gate(forget + peep[2] * memory)
        memory = forget * memory + write * squash(candidate)
        return gate(read + peep[1] * memory) * squash_output(memory), memory

    operands, initial = (x, weight, recurrence, bias, lengths), (initial_hidden, initial_memory)
    return _unroll(cell, operands, initial, direction, hidden_size, layout)
