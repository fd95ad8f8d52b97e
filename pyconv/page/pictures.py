"""Draws arrays as pictures for the page: images, feature maps and line plots.

A *picture* is a dictionary of `width`, `height` and RGBA `pixels`, which the page puts on a canvas.
"""

from typing import Any, TypeAlias

import numpy as np

Picture: TypeAlias = dict[str, Any]

MAPS_PER_PAGE = 16
LARGEST_MAP = 512
LARGEST_IMAGE = 8192
PLOT_WIDTH, PLOT_HEIGHT = 480, 120
PLOT_COLOUR = (91, 108, 240, 255)
NOT_FINITE_COLOUR = (255, 0, 255)
SIGNED_COLOURS = np.array([(64, 196, 255), (16, 18, 32), (255, 176, 59)])
GREY_COLOURS = np.array([(0, 0, 0), (255, 255, 255)])


def make_picture(pixels: np.ndarray) -> Picture:
    """Wrap uint8 pixels of shape (height, width, 4)."""
    height, width, _ = pixels.shape
    return {"width": width, "height": height, "pixels": pixels.tobytes()}


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Round values from 0 to 1 into uint8; others are clipped, and NaN becomes 0."""
    levels: np.ndarray = np.fmin(np.fmax(values, 0), 1) * 255 + 0.5
    return levels.astype(np.uint8)


def find_range(array: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest finite value, or zeros if there is none."""
    finite = np.isfinite(array)
    values = array if finite.all() else array[finite]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)


def draw_image(image: np.ndarray) -> Picture:
    """Draw (height, width, 1, 3 or 4) values, with a `caption` that says what is black and white.

    Values near 0 to 1 or 0 to 255 are taken as pixels; any others are stretched to fit.
    """
    image = _thin(image, LARGEST_IMAGE)
    low, high = _choose_levels(image)
    pixels = np.full((*image.shape[:2], 4), 255, np.uint8)
    channels = max(image.shape[2], 3)
    pixels[..., :channels] = to_bytes((image.astype(np.float32) - low) / (high - low or 1))
    pixels[~np.isfinite(image).all(axis=2), :3] = NOT_FINITE_COLOUR
    return make_picture(pixels) | {"caption": f"black is {low:.3g}, white is {high:.3g}"}


def draw_maps(maps: np.ndarray, first: int = 0) -> dict[str, Any]:
    """Draw one page of (channels, length) or (channels, height, width) values, on one scale."""
    low, high = find_range(maps)
    draw = _draw_plot if maps.ndim == 2 else _draw_map
    channels = range(first, min(first + MAPS_PER_PAGE, len(maps)))
    return {
        "maps": [draw(maps[index], low, high) | {"caption": str(index)} for index in channels],
        "plots": maps.ndim == 2,
        "caption": f"values from {low:.3g} to {high:.3g}",
    }


def draw_array(array: np.ndarray) -> dict[str, Any]:
    """Draw any real array: as an `image` if it is shaped like one, else as `maps`."""
    array = np.atleast_1d(array.squeeze())
    if array.ndim == 2:
        return {"image": draw_image(array[..., None])}
    if array.ndim == 3 and array.shape[2] in (3, 4):
        return {"image": draw_image(array)}
    if array.ndim == 3 and array.shape[0] == 3:
        return {"image": draw_image(array.transpose(1, 2, 0))}
    return draw_maps(array[None] if array.ndim == 1 else array.reshape(-1, *array.shape[-2:]))


def _choose_levels(image: np.ndarray) -> tuple[float, float]:
    """Return the values of black and white, allowing for a few pixels that overshoot."""
    if image.dtype == np.uint8:
        return 0, 255
    low, high = find_range(image)
    sample = _thin(image, LARGEST_MAP).astype(np.float32)
    for white in (1, 255):
        outside = np.mean(np.abs(sample / white - 0.5) > 0.6)
        if outside < 0.02 and low >= -white and white / 4 < high <= 2 * white:
            return 0, white
    return low, high


def _thin(array: np.ndarray, longest: int) -> np.ndarray:
    step = -(-max(array.shape[:2]) // longest)
    return array[::step, ::step]


def _draw_map(values: np.ndarray, low: float, high: float) -> Picture:
    values = _thin(values, LARGEST_MAP).astype(np.float64)
    colours = SIGNED_COLOURS if low < 0 else GREY_COLOURS
    reach = max(-low, high) or 1
    stops = np.linspace(-reach if low < 0 else 0, reach, len(colours))
    pixels = np.full((*values.shape, 4), 255, np.uint8)
    finite = np.isfinite(values)
    for channel in range(3):
        shade = np.interp(values, stops, colours[:, channel]).round()
        pixels[..., channel] = np.where(finite, shade, NOT_FINITE_COLOUR[channel])
    return make_picture(pixels)


def _draw_plot(values: np.ndarray, low: float, high: float) -> Picture:
    """Fill each column between the least and the greatest value that falls in it."""
    values = values.astype(np.float64)
    starts = np.arange(PLOT_WIDTH) * len(values) // PLOT_WIDTH
    following = values[np.append(starts[1:], starts[-1])]
    least = np.fmin(np.fmin.reduceat(values, starts), following)
    greatest = np.fmax(np.fmax.reduceat(values, starts), following)
    step = (high - low or 1) / (PLOT_HEIGHT - 4)
    levels = high - (np.arange(PLOT_HEIGHT)[:, None] - 1.5) * step
    pixels = np.zeros((PLOT_HEIGHT, PLOT_WIDTH, 4), np.uint8)
    pixels[(levels >= least - step) & (levels <= greatest + step)] = PLOT_COLOUR
    return make_picture(pixels)
