"""Lowering of matrix products."""

from __future__ import annotations

from pyconv.core import operations as ops
from pyconv.core.activations import Activation
from pyconv.core.geometry import Axis, Shape
from pyconv.core.graph import Value
from pyconv.core.layout import Layout, ceil_div, frame_of
from pyconv.kernels.access import reads_whole_texels
from pyconv.kernels.epilogue import Epilogue
from pyconv.kernels.matmul import matmul
from pyconv.kernels.shader import literal
from pyconv.planner.blocking import Work, choose_block
from pyconv.planner.builder import Builder
from pyconv.planner.plan import Placed
from pyconv.planner.sums import draw_sums

SWAP = ops.Transpose((0, 2, 1))


def lower_matmul(builder: Builder, value: Value, operation: ops.MatMul) -> Placed:
    """`(B, M, K)` times `(B, K, N)`, plus a broadcast addend."""
    a, b, *addend = value.operands
    left = builder.move(builder.get(a, 2, builder.precision), SWAP)
    right = builder.move(builder.get(b, 2, builder.precision), SWAP)
    extra = None
    if addend:
        lanes = len(addend[0].shape) - 1 if addend[0].shape else None
        extra = builder.move(builder.get(addend[0], lanes), ops.Expand(value.shape), SWAP)
    scales = operation.alpha, operation.beta
    return builder.move(multiply(builder, left, right, extra, operation.activation, *scales), SWAP)


def multiply(
    builder: Builder,
    a: Placed,
    b: Placed,
    extra: Placed | None,
    activation: Activation,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Placed:
    """The product of matrices that are transposed as `kernels.matmul` takes them."""
    a, b = _readable(builder, a), _readable(builder, b)
    batch, inner, rows = a.view.shape
    shape = (batch, b.view.shape[1], rows)
    # Deep cells only for few rows: on an H200, 4x2 took up to 1.8x as long as 8x1 on tall products.
    deepest = 8 if shape[2] < builder.limits.targets else 1
    work = Work(
        frame_of(shape),
        (Axis(shape[2]),),
        lanes=4,
        inputs=ceil_div(inner, 4),
        deepest=deepest,
        may_use_parts=inner % 4 == 0,
    )
    block = choose_block(work, builder.limits)
    join = "x" if alpha == 1 else f"{literal(alpha)} * x"
    if extra:
        join += " + {0}" if beta == 1 else f" + {literal(beta)} * {{0}}"

    def draw(target: Layout, shape: Shape, epilogue: Epilogue) -> Placed:
        shader = builder.shader(f"matmul {block.pixels}x{block.slices}", target)
        kernel = matmul(shader, a.view, b.view, block.parts, epilogue)
        return builder.draw(kernel, shape, a=a, b=b, extra=extra)

    epilogue = Epilogue(activation, extra and extra.view, join)
    return draw_sums(builder, shape, block, epilogue, extra, draw)


def _readable(builder: Builder, matrix: Placed) -> Placed:
    """A matrix that the inner loop can read a texel at a time, with no division."""
    view = matrix.view
    axes = view.split(view.shape)
    simple = axes is not None and all(len(factors) <= 1 for factors in axes)
    if simple and reads_whole_texels(view, frame_of(view.shape)):
        return matrix
    return builder.native(matrix)
