"""Seeded random graphs of every core operation, and how a batch of them is run and checked.

A graph is grown backwards from the shape of its output, so that any operation can feed any other.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

import pyconv
from pyconv.core import operations as ops
from pyconv.core.activations import make_activation
from pyconv.core.geometry import Axis
from pyconv.core.graph import Graph, ancestry, apply, constant, placeholder
from pyconv.reference import evaluate
from tests.cases.convolutions import ALGORITHMS, check_results

LARGEST_VALUE = 6000
# Continuous and of gentle slope, so that rounding errors do not grow from one step to the next.
ACTIVATIONS = (None, None, None, "relu", "tanh", "sigmoid", "hard_swish", ("leaky_relu", 0.3))
ARITIES = {
    **{"identity": 1, "add": 2, "subtract": 2, "multiply": 2, "divide": 2, "maximum": 2},
    **{"minimum": 2, "prelu": 2, "squared_difference": 2, "multiply_add": 3},
}


@dataclass
class GraphCase:
    seed: int
    graph: Graph
    inputs: list

    def __repr__(self):
        values = self.graph.values
        lines = [
            f"  {index}: {value.shape} {describe(value)} {[*map(values.index, value.operands)]}"
            for index, value in enumerate(values)
        ]
        return "\n".join([f"random_graph({self.seed})", *lines])

    def poisoned(self):
        """The same graph with one NaN in each input, apart from the weights of convolutions."""
        convs = [value for value in self.graph.values if isinstance(value.operation, ops.Conv)]
        weights = {value.operands[1] for value in convs}
        random, inputs = np.random.default_rng(self.seed), [x.copy() for x in self.inputs]
        for value, x in zip(self.graph.inputs, inputs, strict=True):
            if value not in weights and x.size > 8:
                x.flat[random.integers(x.size)] = np.nan
        return replace(self, inputs=inputs)

    def expected(self):
        """All outputs in float64, joined into one vector."""
        known = dict(zip(self.graph.inputs, self.inputs, strict=True))
        for value in self.graph.values:
            if value.operation is None:
                known[value] = np.asarray(known.get(value, value.data), float)
            else:
                known[value] = evaluate(value.operation, *map(known.get, value.operands))
            assert known[value].shape == value.shape
        return np.concatenate([known[value].ravel() for value in self.graph.outputs])


def describe(value):
    if value.operation is None:
        return "input" if value.data is None else "constant"
    return " ".join(repr(value.operation).split())[:330]


class Grower:
    """Each `grow_*` method returns a value of the given shape, made by one kind of operation."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs = {}
        self.made = {}

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, choices):
        return choices[self.number(0, len(choices) - 1)]

    def activation(self):
        return make_activation(self.pick(ACTIVATIONS))

    def leaf(self, shape, scale=1.0):
        data = np.asarray(self.random.uniform(-scale, scale, shape), np.float32)
        if self.inputs and self.random.random() < 0.3:
            return constant(data)
        value = placeholder(shape)
        self.inputs[value] = data
        return value

    def operand(self, shape, depth, moves=3):
        """A leaf or a computed value, seen through a chain of movements."""
        shape = tuple(shape)
        if shape in self.made and self.random.random() < 0.3:
            return self.made[shape]
        small = math.prod(shape) <= LARGEST_VALUE
        if small and moves and self.random.random() < 0.6:
            move = self.pick([self.reshape, self.transpose, self.slice, self.expand])
            operation, source = move(shape)
            value = apply(operation, self.operand(source, depth, moves - 1))
        elif small and depth and self.random.random() < 0.5:
            value = self.pick(COMPUTATIONS)(self, shape, depth - 1)
        else:
            value = self.leaf(shape)
        assert value.shape == shape
        self.made[shape] = value
        return value

    def regroup(self, shape, rank):
        """Another shape of the same size."""
        sizes, left = [1] * rank, math.prod(shape)
        factor = 2
        while left > 1:
            if left % factor:
                factor += 1
            else:
                sizes[self.number(0, rank - 1)] *= factor
                left //= factor
        return tuple(sizes)

    def smaller(self, shape):
        """A shape that broadcasts to this one."""
        sizes = [1 if self.random.random() < 0.35 else size for size in shape]
        return tuple(sizes[self.pick([0, 0, self.number(0, len(shape))]) :])

    def reshape(self, shape):
        return ops.Reshape(shape), self.regroup(shape, self.number(1, 6))

    def transpose(self, shape):
        order = tuple(self.random.permutation(len(shape)).tolist())
        return ops.Transpose(order), [shape[order.index(axis)] for axis in range(len(shape))]

    def slice(self, shape):
        ranges, source = [], []
        for size in shape:
            start, step, spare = 0, 1, 0
            if self.random.random() < 0.4:
                start, step, spare = (
                    self.pick([0, 1, 3, 4]),
                    self.pick([1, 1, 2, 3]),
                    self.number(0, 2),
                )
            kept = range(start, start + size * step, step)
            ranges.append(kept[::-1] if self.random.random() < 0.15 else kept)
            source.append(kept[-1] + 1 + spare)
        return ops.Slice(tuple(ranges)), source

    def expand(self, shape):
        return ops.Expand(shape), self.smaller(shape)

    def with_rank(self, shape, ranks):
        return shape if len(shape) in ranks else self.regroup(shape, self.pick(ranks))

    def finish(self, shape, operation, *operands):
        value = apply(operation, *operands)
        return value if value.shape == shape else apply(ops.Reshape(shape), value)

    def axis(self, outputs, transposed=False):
        """A window with so many outputs; its padding may be negative."""
        kernel, stride, dilation = self.number(1, 3), self.number(1, 2), self.pick([1, 1, 2])
        size = outputs // stride if transposed else outputs * stride
        axis = Axis(max(size + self.number(-1, 1), 1), kernel, stride, dilation, self.number(-1, 2))
        if transposed:
            axis = replace(axis, transposed=True)
            return replace(axis, after=axis.output - outputs)
        return replace(axis, after=(outputs - axis.output) * stride)

    def grow_conv(self, shape, depth):
        batch, filters, *outputs = result = self.with_rank(shape, (3, 4, 5))
        transposed = self.random.random() < 0.25
        window = tuple(self.axis(size, transposed) for size in outputs)
        groups = self.pick([count for count in (1, 1, 2, 3, filters) if filters % count == 0])
        each, kernel = self.pick([1, 1, 3, 4, 6]), [axis.kernel for axis in window]
        lead = (groups * each, filters // groups) if transposed else (filters, each)
        operands = [
            self.operand((batch, groups * each, *(axis.size for axis in window)), depth),
            self.leaf((*lead, *kernel), (each * math.prod(kernel)) ** -0.5),
            self.leaf((filters,)),
        ]
        if self.random.random() < 0.4:
            operands.append(self.operand(result, depth))
        algorithm = "auto" if transposed else self.pick(("auto", *ALGORITHMS))
        return self.finish(shape, ops.Conv(window, groups, self.activation(), algorithm), *operands)

    def grow_pool(self, shape, depth):
        result = self.with_rank(shape, (3, 4, 5))
        window = []
        for outputs in result[2:]:
            axis = self.axis(outputs)
            while (axis.sources() < 0).all(axis=1).any():  # a maximum of nothing is -Inf
                axis = self.axis(outputs)
            window.append(axis)
        operands = [self.operand((*result[:2], *(axis.size for axis in window)), depth)]
        if self.random.random() < 0.5:
            operands.append(self.operand(self.smaller(result), 0))
        return self.finish(shape, ops.Pool(tuple(window), self.pick(["max", "sum"])), *operands)

    def grow_matmul(self, shape, depth):
        count, rows, columns = result = self.with_rank(shape, (3,))
        inner = self.number(1, 13)
        operands = [
            self.operand((count, rows, inner), depth),
            self.operand((self.pick([1, count]), inner, columns), depth),
        ]
        if self.random.random() < 0.5:
            operands.append(self.operand(self.smaller(result), 0))
        operation = ops.MatMul(self.pick([1.0, -0.5]), self.pick([1.0, 2.0]), self.activation())
        return self.finish(shape, operation, *operands)

    def grow_elementwise(self, shape, depth):
        function = self.pick(list(ARITIES))
        shapes = [self.smaller(shape) for _ in range(ARITIES[function])]
        shapes[self.number(0, len(shapes) - 1)] = shape
        operands = [self.operand(each, depth) for each in shapes]
        if function == "divide":
            away_from_zero = ops.Elementwise(activation=make_activation(("clip", 0.5, 2)))
            operands[1] = apply(away_from_zero, operands[1])
        return apply(ops.Elementwise(function, self.activation()), *operands)

    def grow_reduce(self, shape, depth):
        source = [(size, False) for size in shape]
        for _ in range(self.number(1, 2)):
            source.insert(self.number(0, len(source)), (self.pick([1, 2, 3, 5, 8, 17]), True))
        axes = tuple(axis for axis, (_, reduced) in enumerate(source) if reduced)
        operation = ops.Reduce(self.pick(["sum", "mean", "max", "min"]), axes)
        return self.finish(shape, operation, self.operand([size for size, _ in source], depth))

    def grow_concat(self, shape, depth):
        result = shape or (1,)
        axis = self.number(0, len(result) - 1)
        cuts = {self.number(0, result[axis]) for _ in range(self.pick([1, 2, 3, 30]))}
        lengths = np.diff(sorted({0, result[axis], *cuts})).tolist()
        depth = depth if len(lengths) < 4 else 0
        parts = [self.operand((*result[:axis], n, *result[axis + 1 :]), depth) for n in lengths]
        return self.finish(shape, ops.Concat(axis), *parts)

    def grow_resample(self, shape, depth):
        source, tables = list(shape or (1,)), []
        for axis in sorted({self.number(0, len(source) - 1) for _ in range(self.number(1, 3))}):
            outputs, source[axis], count = source[axis], self.number(1, 9), self.pick([1, 1, 2, 4])
            indices = self.random.integers(self.pick([-1, 0]), source[axis], (outputs, count))
            weights = self.random.uniform(-1, 1, indices.shape).astype(np.float32)
            tables.append(ops.Taps(axis, indices, None if count == 1 else weights))
        operation = ops.Resample(tuple(tables), self.pick([0.0, 1.5]))
        return self.finish(shape, operation, self.operand(source, depth))


COMPUTATIONS = [method for name, method in vars(Grower).items() if name.startswith("grow_")]


def random_graph(seed):
    """A graph that ends in each kind of operation in turn, with an output of rank 0 to 6."""
    grower = Grower(seed)
    rank = grower.pick([0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6])
    longest = (1, 70, 24, 12, 9, 5, 4)[rank]
    shape = tuple(grower.number(1, longest) for _ in range(rank))
    last = COMPUTATIONS[seed % len(COMPUTATIONS)](grower, shape, depth=1)
    moved = apply(ops.Transpose(tuple(grower.random.permutation(rank).tolist())), last)
    outputs = (grower.pick([last, moved]), grower.pick(ancestry([last])))[: grower.number(1, 2)]
    return GraphCase(seed, Graph(tuple(grower.inputs), outputs), list(grower.inputs.values()))


def run_graphs(cases, backend):
    """Each graph's outputs as one vector, or its error as text.

    A second run, which for some graphs takes and gives Tensors, must give the same values.
    """
    import traceback

    from pyconv.runtime import Program
    from tests.cases.oracle import assert_close

    results = []
    for case in cases:
        try:
            program = Program(case.graph, backend)
            outputs = program.run(case.inputs)
            assert [y.shape for y in outputs] == [value.shape for value in case.graph.outputs]
            joined = np.concatenate([y.ravel() for y in outputs])
            if case.seed % 3 == 0:
                tensors = [pyconv.to_gpu(x) for x in case.inputs]
                outputs = [y.numpy() for y in program.run(tensors, resident=True)]
            else:
                outputs = program.run(case.inputs)
            again = np.concatenate([y.ravel() for y in outputs])
            assert_close(again, joined, label="the second run")
            results.append(joined)
        except Exception:
            results.append(traceback.format_exc(limit=-4))
    return results


def check_graphs(run, seeds):
    """Check each graph on finite inputs, and then that a NaN goes just where it should."""
    cases = [each for case in map(random_graph, seeds) for each in (case, case.poisoned())]
    check_results(cases, run(run_graphs, cases), map(GraphCase.expected, cases))
