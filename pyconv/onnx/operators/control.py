"""Branches, loops and sequences. A graph attribute arrives as a function of the graph's inputs."""

import itertools

import numpy as np

from pyconv.onnx.operators.movement import concatenate, cut
from pyconv.onnx.operators.registry import (
    ANY_NUMBER,
    Count,
    Element,
    Flag,
    Integers,
    Subgraph,
    operator,
)
from pyconv.onnx.symbols import Operand, integers, positive_axis, scalar


@operator("If", gpu=True, outputs=ANY_NUMBER)
def branch(condition: Operand, *, then_branch: Subgraph, else_branch: Subgraph) -> Operand:
    return then_branch() if scalar(condition) else else_branch()


def _stack(items: list[Operand], axis: int = 0) -> Operand:
    return np.stack(items, axis) if items else np.zeros(0, np.float32)


@operator("Loop", outputs=ANY_NUMBER)
def loop(
    count: Operand = None, condition: Operand = None, *state: Operand, outputs: int, body: Subgraph
) -> Operand:
    if count is None and condition is None:
        raise ValueError("it has neither a count nor a condition, so it would never end")
    going, history = np.array(True) if condition is None else condition, []
    for index in itertools.count():
        if (count is not None and index >= scalar(count)) or not scalar(going):
            break
        proceed, *results = body(np.array(index, np.int64), going, *state)
        going = going if condition is None else proceed
        history.append(results[len(state) :])
        state = tuple(results[: len(state)])
    scans = (_stack([step[index] for step in history]) for index in range(outputs - len(state)))
    return *state, *scans


@operator("Scan", outputs=ANY_NUMBER, since=9)
def scan(
    *operands: Operand,
    outputs: int,
    body: Subgraph,
    num_scan_inputs: Count,
    scan_input_axes: Integers = (),
    scan_input_directions: Integers = (),
    scan_output_axes: Integers = (),
    scan_output_directions: Integers = (),
) -> Operand:
    def nth(values: tuple[int, ...], index: int) -> int:
        return values[index] if values else 0

    state, history = operands[:-num_scan_inputs], []
    series = [
        np.moveaxis(x, nth(scan_input_axes, index), 0)[:: 1 - 2 * nth(scan_input_directions, index)]
        for index, x in enumerate(operands[-num_scan_inputs:])
    ]
    for items in zip(*series, strict=True):
        results = body(*state, *map(np.asarray, items))
        history.append(results[len(state) :])
        state = results[: len(state)]
    scans = []
    for index in range(outputs - len(state)):
        steps = history[:: 1 - 2 * nth(scan_output_directions, index)]
        scans.append(_stack([step[index] for step in steps], nth(scan_output_axes, index)))
    return *state, *scans


@operator("SequenceEmpty")
def empty_sequence(*, dtype: Element = 1) -> Operand:
    return []


@operator("SequenceConstruct")
def construct_sequence(first: Operand, *others: Operand) -> Operand:
    return [first, *others]


@operator("SequenceLength")
def sequence_length(sequence: Operand) -> Operand:
    return np.array(len(sequence), np.int64)


@operator("SequenceAt")
def sequence_item(sequence: Operand, position: Operand) -> Operand:
    return sequence[scalar(position)]


@operator("SequenceInsert")
def insert_item(sequence: Operand, x: Operand, position: Operand = None) -> Operand:
    index = len(sequence) if position is None else scalar(position)
    return [*sequence[:index], x, *sequence[index:]]


@operator("SequenceErase")
def erase_item(sequence: Operand, position: Operand = None) -> Operand:
    result = list(sequence)
    del result[-1 if position is None else scalar(position)]
    return result


@operator("SplitToSequence")
def split_to_sequence(
    x: Operand, split: Operand = None, *, axis: int = 0, keepdims: Flag = 1
) -> Operand:
    axis = positive_axis(axis, x.ndim)
    sizes, total = [1] if split is None else integers(split), x.shape[axis]
    if split is None or not split.ndim:
        sizes = [min(sizes[0], total - start) for start in range(0, total, sizes[0])]
    parts = cut(x, sizes, axis)
    return [part.squeeze(axis) if split is None and not keepdims else part for part in parts]


@operator("ConcatFromSequence")
def concatenate_sequence(sequence: Operand, *, axis: int, new_axis: Flag = 0) -> Operand:
    return np.stack(sequence, axis) if new_axis else concatenate(*sequence, axis=axis)
