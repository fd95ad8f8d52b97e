"""Reads the page's text fields into `conv`'s arguments. Nothing is evaluated."""

import re
from collections.abc import Mapping
from typing import Any

from pyconv.core.geometry import PADDING_NAMES

_PAIR = r"[(\[]\s*(\d+)\s*,\s*(\d+)\s*[)\]]"


def parse_integers(name: str, text: str, least: int = 1) -> tuple[int, ...]:
    """Read whole numbers parted by commas, spaces or ×.

    >>> parse_integers("shape", "(1, 3, 8×8)")
    (1, 3, 8, 8)
    """
    parts = re.split(r"[\s,x×]+", text.strip("()[], \t"))
    if not all(re.fullmatch(r"[0-9]{1,9}", part) and int(part) >= least for part in parts):
        raise ValueError(f"{name} is “{text}”, but takes whole numbers of {least} or more")
    return tuple(map(int, parts))


def parse_integer(name: str, text: str) -> int:
    """Read one positive whole number."""
    first, *others = parse_integers(name, text)
    if others:
        raise ValueError(f"{name} is “{text}”, but takes one number")
    return first


def parse_per_axis(name: str, text: str, least: int = 1) -> int | tuple[int, ...]:
    """Read one number for all axes, or one for each."""
    numbers = parse_integers(name, text, least)
    return numbers[0] if len(numbers) == 1 else numbers


def parse_padding(text: str) -> Any:
    """Read a name, numbers, or a list of (before, after) pairs.

    >>> parse_padding("Same"), parse_padding("1, 2"), parse_padding("(0, 1), (2, 3)")
    ('same', (1, 2), ((0, 1), (2, 3)))
    """
    name = text.strip(" '\"").lower()
    if name in PADDING_NAMES:
        return name
    pairs = re.findall(_PAIR, text)
    if len(pairs) > 1 and not re.sub(_PAIR, "", text).strip("()[], "):
        return tuple((int(before), int(after)) for before, after in pairs)
    if len(pairs) == 1 and re.fullmatch(rf"[(\[]\s*{_PAIR}[\s,]*[)\]]", text.strip()):
        return ((int(pairs[0][0]), int(pairs[0][1])),)
    try:
        return parse_per_axis("padding", text, least=0)
    except ValueError:
        names = ", ".join(PADDING_NAMES)
        message = f"padding is “{text}”, but takes {names}, numbers, or (before, after) pairs"
        raise ValueError(message) from None


def parse_window(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Read the stride, padding and dilation fields."""
    return {
        "stride": parse_per_axis("stride", settings["stride"]),
        "padding": parse_padding(settings["padding"]),
        "dilation": parse_per_axis("dilation", settings["dilation"]),
    }
