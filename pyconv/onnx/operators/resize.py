"""Resize and Upsample, as a table of taps along each axis.

Coordinates are worked out in float32, as onnxruntime does, so that ties go to the same neighbour.
"""

import math
from typing import Any, Literal

import numpy as np

from pyconv.core.operations import Resample, Taps
from pyconv.onnx.operators.registry import Either, Flag, Integers, operator
from pyconv.onnx.symbols import Operand, checked, compute, integers, positive_axes

_TIE = 1e-6  # a coordinate this near to a half is a tie, as in onnxruntime
_ROUNDING: dict[str, Any] = {
    "round_prefer_floor": lambda x: np.ceil(x.astype(np.float64) - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x.astype(np.float64) + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}
_MOST_TAPS = 16  # in one pass; past this, the axes are resampled one after another


def _coordinates(mode: str, size: int, length: int, scale: Any, start: Any, end: Any) -> Any:
    """Where each of `length` outputs lies among `size` inputs."""
    x, last = np.arange(length, dtype=np.float32), np.float32(size - 1)
    match mode:
        case "asymmetric":
            return x / scale
        case "tf_half_pixel_for_nn":
            return (x + 0.5) / scale
        case "align_corners":
            return x * last / max(length - 1, 1)
        case "pytorch_half_pixel" if length == 1:
            return x
        case "tf_crop_and_resize" if length == 1:
            return x + 0.5 * (start + end) * last
        case "tf_crop_and_resize":
            return start * last + x * (end - start) * last / (length - 1)
        case "half_pixel_symmetric":
            offset = np.float32(size / 2) * (1 - np.float32(length) / (scale * np.float32(size)))
            return (offset + (x.astype(np.float64) + 0.5) / scale - 0.5).astype(np.float32)
    return (x + 0.5) / scale - 0.5


def cubic_weight(distance: Any, a: float) -> Any:
    """Keys's cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _filter_taps(
    x: Any, size: int, cubic: float | None, shrink: float, exclude_outside: bool
) -> tuple[Any, Any]:
    """The indices and weights of a linear or cubic filter, widened by `1 / shrink`."""
    reach = math.ceil((1 if cubic is None else 2) / shrink)
    checked((len(x), 2 * reach))
    indices = np.floor(x).astype(np.int64)[:, None] + np.arange(1 - reach, 1 + reach)
    distance = np.abs(indices - x[:, None]) * shrink
    weights = np.maximum(1 - distance, 0) if cubic is None else cubic_weight(distance, cubic)
    if exclude_outside:
        weights[(indices < 0) | (indices >= size)] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    # Taps of no weight go last and are skipped, so that a NaN does not spread through them.
    order = np.argsort(weights == 0, axis=1, kind="stable")
    indices = np.where(weights == 0, -1, indices.clip(0, size - 1))
    return np.take_along_axis(indices, order, 1), np.take_along_axis(weights, order, 1)


@operator("Resize", gpu=True)
def resize(
    x: Operand,
    roi: Operand = None,
    scales: Operand = None,
    sizes: Operand = None,
    *,
    opset: int,
    antialias: Flag = 0,
    axes: Integers = (),
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ] = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    ] = "round_prefer_floor",
) -> Operand:
    transformation = coordinate_transformation_mode
    if opset < 11:
        scales, transformation = roi, "asymmetric"
    chosen = positive_axes(axes, x.ndim) or range(x.ndim)
    old = np.array([x.shape[axis] for axis in chosen], np.float32)
    lengths, scales = _lengths_and_scales(old, scales, integers(sizes), keep_aspect_ratio_policy)
    crops = transformation == "tf_crop_and_resize"
    if not crops and lengths == tuple(old):
        return x
    region = np.asarray(roi, np.float32).reshape(2, -1) if crops else np.zeros((2, len(old)))
    taps = []
    for axis, length, scale, start, end in zip(chosen, lengths, scales, *region, strict=True):
        size, weights = x.shape[axis], None
        if length == size and scale == 1 and (not crops or (start, end) == (0, 1)):
            continue
        places = _coordinates(transformation, size, length, scale, start, end)
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
            indices = _ROUNDING[rounding](places).clip(0, size - 1).astype(np.int64)[:, None]
        else:
            cubic = cubic_coeff_a if mode == "cubic" else None
            shrink = min(float(scale), 1) if antialias else 1
            near = places.clip(0, size - 1) if cubic is None and shrink == 1 else places
            indices, weights = _filter_taps(near, size, cubic, shrink, bool(exclude_outside))
            weights = weights.astype(np.float64 if x.dtype == np.float64 else np.float32)
        if crops:
            indices[(places < 0) | (places > size - 1)] = -1
        taps.append(Taps(axis, indices, weights))
    return _resample(x, taps, extrapolation_value, exact=mode == "nearest")


def _lengths_and_scales(old: Any, scales: Operand, sizes: list[int], policy: str) -> Any:
    scales = np.asarray(() if scales is None else scales, np.float32).reshape(-1)
    if sorted((len(scales), len(sizes))) != [0, len(old)]:
        raise ValueError(f"either scales or sizes must be given, with {len(old)} values")
    if not sizes:
        if not (scales > 0).all():
            raise ValueError(f"the scales {scales} must be positive")
        return checked(old * scales), scales
    scales = np.where(old > 0, np.array(sizes, np.float32) / old, np.float32(1))
    if policy == "stretch":
        return checked(sizes), scales
    scales = np.full_like(scales, scales.min() if policy == "not_larger" else scales.max())
    return checked(old * scales + 0.5), scales


def _resample(x: Operand, taps: list[Taps], fill: float, *, exact: bool) -> Operand:
    result = x if exact or x.dtype.kind == "f" else np.asarray(x, np.float32)
    together = math.prod(item.indices.shape[1] for item in taps) <= _MOST_TAPS
    for group in [tuple(taps)] if together else [(item,) for item in taps]:
        result = compute(Resample(group, fill), result) if group else result
    if result.dtype != x.dtype:  # integers are truncated, once clear of rounding errors
        result = result.round(3).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return result.astype(x.dtype, copy=False)


@operator("Upsample", gpu=True)
def upsample(
    x: Operand, scales: Either, *, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> Operand:
    return resize(x, scales, opset=10, mode="nearest" if mode == "nearest" else "linear")
