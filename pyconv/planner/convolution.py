"""Lowering of convolutions, by each of the four algorithms."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.activations import LINEAR
from pyconv.core.compose import reshape
from pyconv.core.geometry import Shape
from pyconv.core.graph import Value, apply
from pyconv.core.layout import Layout, ceil_div, flat_layout, frame_of
from pyconv.core.view import view_of
from pyconv.kernels.channels import gathers, plain_order
from pyconv.kernels.dense import dense
from pyconv.kernels.depthwise import depthwise
from pyconv.kernels.direct import direct
from pyconv.kernels.epilogue import Epilogue
from pyconv.kernels.im2col import im2col, tap_lanes
from pyconv.kernels.indexmap import index_count, index_table, indexmap
from pyconv.kernels.weights import WeightOrder, filters_first, pad_axes
from pyconv.kernels.window import make_chunk
from pyconv.planner.blocking import Block, Work
from pyconv.planner.builder import Builder
from pyconv.planner.generic import combine, join
from pyconv.planner.plan import Placed
from pyconv.planner.product import multiply
from pyconv.planner.sums import draw_sums
from pyconv.planner.tables import weight_table

PATCH_BYTES = 64 << 20  # of one fragment of im2col's patch matrix
# On an H200, layers of so many weights and so few positions ran 1.2x to 1.8x faster as a product.
MANY_WEIGHTS = 1 << 19
FEW_POSITIONS = 16


def lower_conv(builder: Builder, value: Value, conv: ops.Conv) -> Placed:
    """Convolve by the algorithm that the operation names."""
    x = builder.get(value.operands[0], 1)
    residual = builder.get(value.operands[3], 1) if len(value.operands) > 3 else None
    channels, filters = _group_size(value, conv)
    if conv.algorithm == "auto" and _suits_product(builder, value, conv):
        conv = replace(conv, algorithm="im2col")
    if conv.algorithm in ("direct", "indexmap"):
        return _plain(builder, value, conv, builder.native(x), residual)
    if conv.algorithm == "auto" and conv.groups > 1 and channels == 1:
        return _depthwise(builder, value, conv, x, residual)
    if conv.algorithm == "auto" and (conv.groups == 1 or filters % 4 == 0):
        return _dense(builder, value, conv, x, residual)
    # The rest write their result in another order than the residual's.
    bare = replace(conv, activation=LINEAR) if residual else conv
    if conv.algorithm == "auto":
        result = _dense(builder, value, bare, x, None)
    else:
        result = _im2col(builder, value, bare, x)
    add = ops.Elementwise("add", conv.activation)
    return combine(builder, add, [result, residual], value.shape) if residual else result


def without_unit_width(value: Value) -> Value | None:
    """A convolution over `(..., H, 1)` as one over `(..., H)`, where a cell can span pixels."""
    conv = value.operation
    if not isinstance(conv, ops.Conv) or max(value.shape[2:]) == 1:
        return None
    if conv.window[-1].size > 1 or not conv.window[-1].pointwise:
        return None
    x, weight, bias, *residual = value.operands
    x, weight, *residual = (reshape(each, each.shape[:-1]) for each in (x, weight, *residual))
    lower = replace(conv, window=conv.window[:-1])
    return reshape(apply(lower, x, weight, bias, *residual, name=value.name), value.shape)


def _suits_product(builder: Builder, value: Value, conv: ops.Conv) -> bool:
    """Whether the image is too narrow for a cell to share its weights, as in a classifier's head.

    A matrix product shares them between rows and items too.
    """
    small = value.shape[-1] <= 2 and value.size <= FEW_POSITIONS * value.shape[1]
    plain = conv.groups == 1 and not conv.transposed and not builder.limits.software
    return small and plain and value.operands[1].size >= MANY_WEIGHTS


def _group_size(value: Value, conv: ops.Conv) -> tuple[int, int]:
    """The input channels and the filters of one group."""
    return value.operands[0].shape[1] // conv.groups, value.shape[1] // conv.groups


def _kernel_size(conv: ops.Conv) -> Shape:
    return tuple(axis.kernel for axis in conv.window)


def _dense(
    builder: Builder, value: Value, conv: ops.Conv, x: Placed, residual: Placed | None
) -> Placed:
    """The tuned kernel. Groups that are not whole slices are padded until they are."""
    groups, (channels, filters) = conv.groups, _group_size(value, conv)
    batch, _, *size = value.shape
    padded = filters if groups == 1 else 4 * ceil_div(filters, 4)
    if groups > 1 and channels % 4:
        x = _pad_groups(builder, x, groups)
    shape = (batch, groups * padded, *size)
    work = Work(
        frame_of(shape),
        conv.window,
        lanes=min(channels, 4),
        inputs=ceil_div(channels, 4),
        deepest=8 if groups == 1 else padded // 4,
        may_use_uniforms=not conv.transposed,
        may_use_parts=groups == 1 and channels % 4 == 0,
    )
    block = builder.block(work, x)
    x = builder.native(x, block)
    taps = len(make_chunk(conv.window[-1], block.pixels).reads)
    title = f"dense {block.pixels}x{block.slices}" + " uniform" * block.uniform

    def draw(target: Layout, shape: Shape, epilogue: Epilogue) -> Placed:
        weight = (shape[1], channels // block.parts, *_kernel_size(conv))
        order = WeightOrder(weight, taps, block.slices, min(channels, 4))
        shader = builder.shader(title, target)
        weights, table = weight_table(builder, shader, value, conv, order, block)
        # Each part is a group that has all the filters.
        kernel = dense(shader, conv.window, groups * block.parts, x.view.layout, weights, epilogue)
        return builder.draw(kernel, shape, x=x, weights=table, extra=residual)

    epilogue = Epilogue(conv.activation, residual and residual.view, adjustable=not block.uniform)
    result = draw_sums(builder, shape, block, epilogue, residual, draw)
    if padded == filters:
        return result
    real = ops.Slice(tuple(map(range, (batch, groups, filters, *size))))
    by_group = ops.Reshape((batch, groups, padded, *size))
    return builder.move(result, by_group, real, ops.Reshape(value.shape))


def _pad_groups(builder: Builder, x: Placed, groups: int) -> Placed:
    """Start each group on a slice. The added lanes overrun the group, and are never used."""
    x = x if x.view.layout.flat and x.view.whole else builder.native(x)
    batch, channels, *size = x.view.shape
    axes = x.view.split((batch, groups, channels // groups, *size))
    assert axes is not None
    padded = 4 * ceil_div(channels // groups, 4)
    axes[2] = [axes[2][0]._replace(size=padded)]
    factors = tuple(factor for axis in axes for factor in axis)
    return Placed(x.buffer, x.view._replace(shape=(batch, groups * padded, *size), factors=factors))


def _depthwise(
    builder: Builder, value: Value, conv: ops.Conv, x: Placed, residual: Placed | None
) -> Placed:
    batch, channels, *size = x.view.shape
    filters, axis = value.shape[1], conv.window[-1]
    if filters > channels:  # repeat each channel, once for each of its filters
        x = builder.move(
            x,
            ops.Reshape((batch, channels, 1, *size)),
            ops.Expand((batch, channels, filters // channels, *size)),
            ops.Reshape((batch, filters, *size)),
        )
    block = builder.block(Work(frame_of(value.shape), conv.window), x)
    x = builder.native(x, block)
    taps = len(make_chunk(axis, block.pixels).reads)
    order = WeightOrder((filters, 1, *_kernel_size(conv)), taps, 1, 1)
    shader = builder.shader(f"depthwise {block.pixels}x1", builder.layout(value.shape, block))
    weights, table = weight_table(builder, shader, value, conv, order, block)
    epilogue = Epilogue(conv.activation, residual and residual.view)
    kernel = depthwise(shader, conv.window, x.view.layout, weights, epilogue)
    return builder.draw(kernel, value.shape, x=x, weights=table, extra=residual)


def _plain(
    builder: Builder, value: Value, conv: ops.Conv, x: Placed, residual: Placed | None
) -> Placed:
    """`direct` and `indexmap`, whose pixels share their weights and nothing else."""
    channels, _ = _group_size(value, conv)
    order = plain_order((value.shape[1], channels, *_kernel_size(conv)), conv.groups)
    # Divisions and single-channel fetches, unrolled for each pixel, take seconds to compile.
    intricate = conv.transposed or gathers(order, conv.groups)
    target = builder.layout(value.shape, Block(1) if intricate else None)
    shader = builder.shader(conv.algorithm, target)
    weights, table = weight_table(builder, shader, value, conv, order, Block(target.pixels))
    epilogue = Epilogue(conv.activation, residual and residual.view)
    layout, offsets = x.view.layout, None
    if conv.algorithm == "direct":
        kernel = direct(shader, conv.window, conv.groups, layout, weights, epilogue)
    else:
        grid = flat_layout(index_count(conv.window), builder.limits, "int32").grid
        geometry = conv.window, layout.columns * layout.pixels
        offsets = builder.parameter([], geometry, partial(index_table, *geometry), grid.texture)
        kernel = indexmap(shader, conv.groups, layout, weights, grid, epilogue)
    return builder.draw(kernel, value.shape, x=x, weights=table, table=offsets, extra=residual)


def _im2col(builder: Builder, value: Value, conv: ops.Conv, x: Placed) -> Placed:
    """Each group is a product of its (position, patch) and (patch, filter) matrices."""
    groups, (channels, filters) = conv.groups, _group_size(value, conv)
    batch, _, *size = value.shape
    positions, taps = batch * math.prod(size), math.prod(_kernel_size(conv))
    pointwise = all(axis.pointwise for axis in conv.window)
    patch = channels if pointwise else taps * tap_lanes(channels)

    stored = (groups, patch, 4 * ceil_div(filters, 4))
    layout = flat_layout(math.prod(stored), builder.limits, builder.precision)
    recipe = groups, conv.transposed, stored
    pack = partial(_pack_matrix, *recipe)
    table = builder.parameter(value.operands[1:2], recipe, pack, layout.grid.texture)
    kernel_matrix = builder.move(
        Placed(table, view_of(layout, stored)),
        ops.Slice((range(groups), range(patch), range(filters))),
        ops.Transpose((0, 2, 1)),
    )
    layout = flat_layout(value.shape[1], builder.limits)
    table = builder.parameter(value.operands[2:3], "bias", np.asarray, layout.grid.texture)
    bias = Placed(table, view_of(layout, (groups, filters, 1)))

    def product(patches: Placed) -> Placed:
        biases = builder.move(bias, ops.Expand((groups, filters, patches.view.shape[2])))
        return multiply(builder, patches, kernel_matrix, biases, conv.activation)

    if pointwise:
        by_group = ops.Reshape((batch, groups, channels, positions // batch))
        as_matrix = ops.Transpose((1, 2, 0, 3)), ops.Reshape((groups, channels, positions))
        parts = [product(builder.move(x, by_group, *as_matrix))]
    else:
        x = builder.move(x, ops.Reshape((batch * groups, channels, *x.view.shape[2:])))
        count = max(PATCH_BYTES // (4 * groups * patch) & ~7, 8)
        parts = []
        for first in range(0, positions, count):
            shape = (groups, patch, min(count, positions - first))
            shader = builder.shader("im2col", builder.layout(shape))
            kernel = im2col(shader, conv.window, groups, x.view, first)
            parts.append(product(builder.draw(kernel, shape, x=x)))
    by_item = ops.Reshape((groups * filters, batch, *size))
    batch_first = ops.Transpose((1, 0, *range(2, len(value.shape))))
    return builder.move(join(builder, parts, 2), by_item, batch_first)


def _pack_matrix(groups: int, transposed: bool, stored: Shape, weight: np.ndarray) -> np.ndarray:
    weight = filters_first(weight, groups, transposed)
    by_tap = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).transpose(
        0, 3, 2, 1
    )
    taps = by_tap.shape[1]
    return pad_axes(by_tap, (groups, taps, stored[1] // taps, stored[2]))
