"""ONNX's element types, by their number in a file.

float16 is only stored: such tensors are widened to float32 as they enter a model and narrowed as
they leave it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

_NAMES = (
    *("undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string"),
    *("bool", "float16", "double", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4"),
)
DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype("float32" if _NAMES[number] == "float" else _NAMES[number])
    for number in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)
}
FLOAT16 = 10


def element_name(number: int) -> str:
    """The name that onnxruntime gives an element type."""
    return _NAMES[number] if 0 <= number < len(_NAMES) else f"type {number}"


def working_dtype(number: int) -> np.dtype[Any]:
    """The dtype in which tensors of an element type are computed."""
    return np.dtype(np.float32) if number == FLOAT16 else DTYPES[number]
