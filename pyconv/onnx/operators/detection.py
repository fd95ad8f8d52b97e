"""Operators that detectors and warping networks add: boxes, regions and sampling at points."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from pyconv.core.geometry import output_size
from pyconv.onnx.operators.registry import Count, Flag, operator
from pyconv.onnx.operators.resize import cubic_weight
from pyconv.onnx.operators.windows import Pads, Sizes, build_window
from pyconv.onnx.symbols import Operand, along, checked, integers, scalar


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Operand,
    scores: Operand,
    most: Operand = None,
    iou_threshold: Operand = None,
    score_threshold: Operand = None,
    *,
    center_point_box: Flag = 0,
) -> Operand:
    def given(x: Operand, otherwise: float) -> Any:
        return scalar(x) if x is not None and x.size else otherwise

    if boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ValueError("the boxes must be (batch, n, 4) and the scores (batch, classes, n)")
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    chosen = []
    for item, label in np.ndindex(scores.shape[:2]):
        score = scores[item, label]
        candidates = np.flatnonzero(score > given(score_threshold, -np.inf))
        order = candidates[np.argsort(-score[candidates], kind="stable")]
        kept = _suppress(lows[item], highs[item], order, given(iou_threshold, 0))
        count = min(max(given(most, 0), 0), len(order))
        chosen += [(item, label, box) for box in itertools.islice(kept, count)]
    return np.array(chosen, np.int64).reshape(-1, 3)


def _suppress(lows: Any, highs: Any, order: Any, threshold: float) -> Any:
    """Yield the boxes in `order` that no earlier one overlaps by more than `threshold`."""
    while len(order):
        best, order = order[0], order[1:]
        yield best
        low, high = lows[order], highs[order]
        overlap = (np.minimum(highs[best], high) - np.maximum(lows[best], low)).clip(0).prod(axis=1)
        union = (highs[best] - lows[best]).prod() + (high - low).prod(axis=1) - overlap
        order = order[~(overlap / union > threshold)]


def _reflect(x: Any, low: float, high: float) -> Any:
    span = high - low
    return high - np.abs((x - low) % (2 * span) - span) if span else np.zeros_like(x)


def _corners(image: Any, points: list[Any], mode: str, fold: Any = None) -> Any:
    """Yield the weighted neighbours, each `(C, *points)`, of points in a `(C, *spatial)` image.

    Positions outside the image are zero, unless `fold(positions, size)` brings them inside.
    """
    offsets = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}[mode]
    axes = []
    for x, size in zip(points, image.shape[1:], strict=True):
        taps = []
        for offset in offsets:
            index = np.rint(x) if mode == "nearest" else np.floor(x) + offset
            distance = np.abs(x - index) * (mode != "nearest")
            weight = cubic_weight(distance, -0.75) if mode == "cubic" else 1 - distance
            index = np.rint(fold(index, size)) if fold else index
            inside = (index >= 0) & (index < size)
            taps.append((np.where(inside, index, 0).astype(np.intp), weight, inside))
        axes.append(taps)
    for corner in itertools.product(*axes):
        indices, weights, insides = zip(*corner, strict=True)
        yield np.where(math.prod(insides), image[:, *indices] * math.prod(weights), 0)


@operator("GridSample")
def grid_sample(
    x: Operand,
    grid: Operand,
    *,
    align_corners: Flag = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Operand:
    margin, kind = 0 if align_corners else 0.5, mode.removeprefix("bi")

    def fold(positions: Any, size: int) -> Any:
        if padding_mode == "reflection":
            positions = _reflect(positions, -margin, size - 1 + margin)
        return positions.clip(0, size - 1)

    result = np.empty(checked((*x.shape[:2], *grid.shape[1:-1])), x.dtype)
    for image, places, target in zip(x, grid, result, strict=True):
        pairs = zip(np.moveaxis(places, -1, 0)[::-1], x.shape[2:], strict=True)
        points = [(place + 1) / 2 * (size - 1 + 2 * margin) - margin for place, size in pairs]
        if padding_mode != "zeros" and kind == "nearest":
            points = list(map(fold, points, x.shape[2:]))
        target[...] = sum(_corners(image, points, kind, None if padding_mode == "zeros" else fold))
    return result


@operator("RoiAlign")
def roi_align(
    x: Operand,
    regions: Operand,
    batch_indices: Operand,
    *,
    opset: int,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel", ""] = "",
    mode: Literal["avg", "max"] = "avg",
    output_height: Count = 1,
    output_width: Count = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Operand:
    usual = "half_pixel" if opset >= 16 else "output_half_pixel"
    shift = 0.5 * ((coordinate_transformation_mode or usual) == "half_pixel")
    bins = output_height, output_width
    result = np.empty(checked((len(regions), x.shape[1], *bins)), x.dtype)
    for region, item, target in zip(regions, integers(batch_indices), result, strict=True):
        starts, ends = region.reshape(2, 2)[:, ::-1] * spatial_scale - shift
        lines = []
        for start, end, count, size in zip(starts, ends, bins, x.shape[2:], strict=True):
            step = (end - start if shift else max(end - start, 1)) / count
            samples = sampling_ratio if sampling_ratio > 0 else max(math.ceil(step), 1)
            line = start + (np.arange(*checked([count * samples])) + 0.5) * step / samples
            inside = (line >= -1) & (line <= size)
            lines.append(np.where(inside, line.clip(0, size - 1), -2).astype(x.dtype))
        checked((4, x.shape[1], *map(len, lines)))
        corners = np.array([*_corners(x[item], [lines[0][:, None], lines[1][None]], "linear")])
        cells = corners.reshape(4, x.shape[1], bins[0], -1, bins[1], len(lines[1]) // bins[1])
        target[...] = cells.max((0, 3, 5)) if mode == "max" else cells.sum(0).mean((2, 4))
    return result


@operator("DeformConv")
def deformable_conv(
    x: Operand,
    weight: Operand,
    offset: Operand,
    bias: Operand = None,
    mask: Operand = None,
    *,
    dilations: Sizes = (),
    group: Count = 1,
    kernel_shape: Sizes = (),
    offset_group: Count = 1,
    pads: Pads = (),
    strides: Sizes = (),
) -> Operand:
    kernel = kernel_shape or weight.shape[2:]
    window = build_window(x.shape, kernel, strides, dilations, pads)
    size, rank, taps = output_size(window), len(window), math.prod(kernel)
    patches = np.empty(checked((*x.shape[:2], taps, *size)), x.dtype)
    parts = patches.reshape(len(x), offset_group, -1, taps, *size)
    offset = offset.reshape(len(x), offset_group, taps, rank, *size)
    starts = [
        along(tap.reshape(-1) * axis.dilation, 0, rank + 1) + output * axis.stride - axis.before
        for axis, tap, output in zip(window, np.indices(kernel), np.indices(size), strict=True)
    ]
    for item, part in np.ndindex(len(x), offset_group):
        points = [start + offset[item, part, :, index] for index, start in enumerate(starts)]
        parts[item, part] = sum(_corners(np.split(x[item], offset_group)[part], points, "linear"))
    if mask is not None:
        parts *= mask.reshape(len(x), offset_group, 1, taps, *size)
    filters = weight.reshape(group, len(weight) // group, -1)
    result = filters @ patches.reshape(len(x), group, -1, math.prod(size))
    result = result.reshape(len(x), -1, *size)
    return result if bias is None else result + along(bias, 1, x.ndim)
