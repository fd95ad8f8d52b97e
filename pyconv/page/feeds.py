"""Turns people's arrays and photos into the inputs that a model declares."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)

# The mean to subtract from 0-255 pixels, and the deviation to divide by.
SCALINGS: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "unit": ((0,), (255,)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "signed": ((127.5,), (127.5,)),
    "bytes": ((0,), (1,)),
}


class ImageInput(NamedTuple):
    """How a model takes an image; a size of None is free."""

    batch: int
    channels: int
    height: int | None
    width: int | None
    channels_last: bool


def match_inputs(
    inputs: Sequence[Any], files: Sequence[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Pair the arrays of some files with a session's inputs, by name or else in order."""
    names = [declared.name for declared in inputs]
    given = [pair for arrays in files for pair in arrays.items()]
    by_name = dict(given)
    if all(name in by_name for name in names):
        arrays = [by_name[name] for name in names]
    elif len(given) == len(names) and (len(names) == 1 or all(map(is_unnamed, by_name))):
        arrays = [array for _, array in given]
    else:
        found = ", ".join(repr(name) if name else "an unnamed array" for name, _ in given)
        raise ValueError(
            f"the model's inputs are {names}, but it was given {found}; "
            "give an .npz with those names, or one .npy for each, in order"
        )
    return dict(zip(names, arrays, strict=True))


def is_unnamed(name: str) -> bool:
    """Whether an array came from an .npy file, or was a positional argument of `numpy.savez`."""
    return name == "" or (name.startswith("arr_") and name[4:].isdigit())


def find_image_input(shape: Sequence[int | str | None] | None) -> ImageInput | None:
    """Read a declared shape as (N, C, H, W) or (N, H, W, C) with 1 or 3 channels, if it is one."""
    sizes = [size if isinstance(size, int) and size > 0 else None for size in shape or ()]
    if len(sizes) != 4:
        return None
    batch, first, middle, last = sizes
    if first in (1, 3):
        return ImageInput(batch or 1, first, middle, last, channels_last=False)
    if last in (1, 3):
        return ImageInput(batch or 1, last, first, middle, channels_last=True)
    if first is None and last is None:
        return ImageInput(batch or 1, 3, middle, last, channels_last=False)
    return None


def prepare_image(
    pixels: np.ndarray,
    wanted: ImageInput,
    *,
    scaling: str = "unit",
    crop: bool = False,
    bgr: bool = False,
    invert: bool = False,
    longest: int = 1024,
) -> np.ndarray:
    """Turn (height, width, 4) pixels into a float32 input. Transparent parts become white.

    Free sizes keep the photo's proportions, and are at most `longest` where both are free.
    """
    height, width = _choose_size(pixels.shape[0], pixels.shape[1], wanted, longest)
    if crop:
        pixels = _crop_centre(pixels, height / width)
    opaque = bool(pixels[..., 3].min() == 255)
    planes = []
    for channel in range(3):
        plane = pixels[..., channel]
        if not opaque:
            plane = 255 - (255 - plane) * (pixels[..., 3] / np.float32(255))
        planes.append(_resize_rows(_resize_rows(plane, height).T, width).T)
    image = np.stack(planes, axis=-1)
    if invert:
        image = 255 - image
    mean, deviation = (np.array(numbers, np.float32) for numbers in SCALINGS[scaling])
    if wanted.channels == 1:
        image = ((image @ LUMA)[..., None] - mean.mean()) / deviation.mean()
    else:
        image = (image - mean) / deviation
    if bgr:
        image = image[..., ::-1]
    if not wanted.channels_last:
        image = image.transpose(2, 0, 1)
    return np.repeat(image[None], wanted.batch, axis=0)


def _choose_size(height: int, width: int, wanted: ImageInput, longest: int) -> tuple[int, int]:
    if wanted.height:
        scale = wanted.height / height
    elif wanted.width:
        scale = wanted.width / width
    else:
        scale = min(1, longest / max(height, width))
    scaled_height, scaled_width = max(1, round(height * scale)), max(1, round(width * scale))
    return wanted.height or scaled_height, wanted.width or scaled_width


def _crop_centre(pixels: np.ndarray, proportion: float) -> np.ndarray:
    height, width = pixels.shape[:2]
    kept_height = max(1, min(height, round(width * proportion)))
    kept_width = max(1, min(width, round(height / proportion)))
    top, left = (height - kept_height) // 2, (width - kept_width) // 2
    return pixels[top : top + kept_height, left : left + kept_width]


def _resize_rows(plane: np.ndarray, rows: int) -> np.ndarray:
    """Resample with a triangle filter that widens when shrinking, as Pillow's bilinear does."""
    scale = len(plane) / rows
    radius = max(scale, 1)
    centres = (np.arange(rows)[:, None] + 0.5) * scale - 0.5
    sources = np.ceil(centres - radius).astype(int) + np.arange(int(2 * radius) + 1)
    weights = np.maximum(1 - np.abs(sources - centres) / radius, 0).astype(np.float32)
    weights[(sources < 0) | (sources >= len(plane))] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    result = np.zeros((rows, plane.shape[1]), np.float32)
    for tap in range(sources.shape[1]):
        result += weights[:, tap, None] * plane.take(sources[:, tap], axis=0, mode="clip")
    return result
