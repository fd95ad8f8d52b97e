"""Operators that rearrange elements, and those that read only a shape."""

import math
from typing import Literal, TypeAlias

import numpy as np

from pyconv.core.operations import Concat, Expand, Resample, Slice, Taps
from pyconv.onnx.operators.registry import ANY_NUMBER, Count, Either, Flag, Integers, operator
from pyconv.onnx.symbols import (
    Operand,
    checked,
    compute,
    flatten,
    integers,
    is_symbolic,
    positive_axes,
    positive_axis,
    scalar,
)

BlockOrder: TypeAlias = Literal["DCR", "CRD"]


def narrow(x: Operand, kept: dict[int, range]) -> Operand:
    """The positions `kept` along some axes of `x`."""
    whole = tuple(map(range, x.shape))
    ranges = tuple(kept.get(axis, positions) for axis, positions in enumerate(whole))
    return x if ranges == whole else compute(Slice(ranges), x)


@operator("Shape", gpu=True)
def shape_of(x: Operand, *, start: int = 0, end: int | None = None) -> Operand:
    return np.array(x.shape[start:end], np.int64)


@operator("Size", gpu=True)
def size_of(x: Operand) -> Operand:
    return np.array(x.size, np.int64)


@operator("Reshape", gpu=True)
def reshape(x: Operand, shape: Operand, *, allowzero: Flag = 0) -> Operand:
    given = integers(shape)
    sizes = [size if size or allowzero else x.shape[axis] for axis, size in enumerate(given)]
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    elif sizes.count(-1) == 1 and not allowzero:  # an empty batch: the other axes tell the size
        others = math.prod(size for size in sizes if size > 0)
        sizes[sizes.index(-1)] = math.prod(filter(None, x.shape)) // others
    if min(sizes, default=0) < 0 or math.prod(sizes) != x.size:
        raise ValueError(f"cannot reshape {x.shape} to {given}")
    return x.reshape(checked(sizes))


@operator("Flatten", gpu=True)
def flatten_at(x: Operand, *, axis: int = 1) -> Operand:
    return flatten(x, axis if axis == x.ndim else positive_axis(axis, x.ndim))


@operator("Squeeze", gpu=True)
def squeeze(x: Operand, axes: Either = None) -> Operand:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = positive_axes(axes, x.ndim) or ones
    if not set(dropped) <= set(ones):
        raise ValueError(f"the axes {dropped} must have size 1")
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze", gpu=True)
def unsqueeze(x: Operand, axes: Either) -> Operand:
    shape = list(x.shape)
    for axis in sorted(positive_axes(axes, x.ndim + len(integers(axes)))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@operator("Transpose", gpu=True)
def transpose(x: Operand, *, perm: Integers = ()) -> Operand:
    return x.transpose(positive_axes(perm, x.ndim) or range(x.ndim)[::-1])


@operator("Expand", gpu=True)
def expand(x: Operand, shape: Operand) -> Operand:
    return compute(Expand(np.broadcast_shapes(x.shape, checked(integers(shape)))), x)


@operator("Tile", gpu=True)
def tile(x: Operand, repeats: Operand) -> Operand:
    pairs = list(zip(integers(repeats), x.shape, strict=True))
    spaced = x.reshape([size for _, own in pairs for size in (1, own)])
    copies = compute(Expand(checked([size for pair in pairs for size in pair])), spaced)
    return copies.reshape([count * size for count, size in pairs])


@operator("Concat", gpu=True)
def concatenate(first: Operand, *others: Operand, axis: int) -> Operand:
    parts = [part for part in (first, *others) if part.size] or [first, *others]
    axis = positive_axis(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 else compute(Concat(axis), *parts)


def cut(x: Operand, sizes: list[int], axis: int) -> tuple[Operand, ...]:
    """`x` in consecutive parts along an axis."""
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"cannot split axis {axis} into parts of sizes {sizes}")
    ends = zip(np.cumsum(sizes).tolist(), sizes, strict=True)
    return tuple(narrow(x, {axis: range(end - size, end)}) for end, size in ends)


@operator("Split", gpu=True, outputs=ANY_NUMBER)
def split_evenly_or_by_sizes(
    x: Operand, split: Either = None, *, outputs: int, axis: int = 0, num_outputs: Count = 0
) -> Operand:
    axis, sizes = positive_axis(axis, x.ndim), integers(split)
    if num_outputs not in (0, outputs):
        raise ValueError(f"num_outputs is {num_outputs}, but the node has {outputs}")
    if not sizes:
        total, part = x.shape[axis], -(-x.shape[axis] // outputs)
        sizes = [max(min(part, total - index * part), 0) for index in range(outputs)]
    return cut(x, sizes, axis)


@operator("Slice", gpu=True)
def slice_axes(
    x: Operand, starts: Either, ends: Either, axes: Either = None, steps: Operand = None
) -> Operand:
    starts, ends, kept = integers(starts), integers(ends), {}
    axes = positive_axes(integers(axes) or range(len(starts)), x.ndim)
    steps = integers(steps) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        positions = range(size)[max(start, -size) : end : step]
        kept[axis] = positions if len(positions) > 1 else _as_range(list(positions))
    return narrow(x, kept)


def _as_range(positions: list[int]) -> range:
    """The range that starts as `positions` does and is as long."""
    if not positions:
        return range(0)
    step = (positions[1] - positions[0] if len(positions) > 1 else 0) or 1
    return range(positions[0], positions[0] + step * len(positions), step)


@operator("Gather", gpu=True)
def gather(x: Operand, indices: Operand, *, axis: int = 0) -> Operand:
    axis, indices = positive_axis(axis, x.ndim), np.asarray(indices)
    size = x.shape[axis]
    shape = checked((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if indices.dtype.kind != "i" or ((indices < -size) | (indices >= size)).any():
        raise ValueError(f"the indices must be integers from {-size} to {size - 1}")
    if not is_symbolic(x):
        return np.take(x, indices.astype(np.intp), axis)
    flat = indices.reshape(-1) % max(size, 1)
    positions = flat.tolist()
    if list(_as_range(positions)) == positions:
        return narrow(x, {axis: _as_range(positions)}).reshape(shape)
    return compute(Resample((Taps(axis, flat[:, None]),)), x).reshape(shape)


@operator("Pad", gpu=True)
def pad(
    x: Operand,
    pads: Either,
    value: Either = None,
    axes: Operand = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Operand:
    axes, pads = positive_axes(axes, x.ndim) or range(x.ndim), integers(pads)
    margins = list(zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True))
    kept, taps = {}, []
    for axis, before, after in margins:  # negative padding crops
        size = x.shape[axis]
        (length,) = checked([before + size + after])
        inner = range(max(-before, 0), size + min(after, 0))
        if max(before, after) <= 0:
            kept[axis] = inner
        elif mode == "constant":
            sources = np.arange(length)[:, None] - before
            taps.append(Taps(axis, np.where((sources >= 0) & (sources < size), sources, -1)))
        else:
            widths = max(before, 0), max(after, 0)
            taps.append(
                Taps(axis, np.pad(np.arange(inner.start, inner.stop), widths, mode)[:, None])
            )
    x = narrow(x, kept)
    fill = 0 if value is None or not np.asarray(value).size else scalar(value)
    return compute(Resample(tuple(taps), fill), x) if taps else x


@operator("CenterCropPad", gpu=True)
def center_crop_pad(x: Operand, shape: Operand, *, axes: Integers = ()) -> Operand:
    chosen = positive_axes(axes, x.ndim) or range(x.ndim)
    growth = [size - x.shape[axis] for axis, size in zip(chosen, integers(shape), strict=True)]
    before = [int(total / 2) for total in growth]
    return pad(x, [*before, *np.subtract(growth, before)], axes=chosen)


@operator("DepthToSpace", gpu=True)
def depth_to_space(x: Operand, *, blocksize: Count, mode: BlockOrder = "DCR") -> Operand:
    batch, depth, height, width = x.shape
    channels, block = depth // blocksize**2, (blocksize, blocksize)
    if mode == "DCR":
        x = x.reshape((batch, *block, channels, height, width)).transpose((0, 3, 4, 1, 5, 2))
    else:
        x = x.reshape((batch, channels, *block, height, width)).transpose((0, 1, 4, 2, 5, 3))
    return x.reshape((batch, channels, height * blocksize, width * blocksize))


@operator("SpaceToDepth", gpu=True)
def space_to_depth(x: Operand, *, blocksize: Count, mode: BlockOrder = "DCR") -> Operand:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    x = x.reshape((batch, channels, rows, blocksize, columns, blocksize))
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape((batch, channels * blocksize**2, rows, columns))
