"""Turning the tensors of a file into arrays: raw, typed, or in a file beside the model."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from pyconv.errors import ModelError
from pyconv.onnx.elements import DTYPES, FLOAT16, working_dtype
from pyconv.onnx.messages import entries, parse, text
from pyconv.runtime import check_size

_EXTERNAL = 1
_MOST_AXES = 32


def read_tensor(message: Any, model_path: Path | None) -> np.ndarray:
    """The array of a tensor whose element type is in `DTYPES`."""
    what = f"the tensor {text(message.name)!r}"
    shape, dtype = tuple(message.shape), DTYPES[message.element]
    if min(shape, default=0) < 0 or len(shape) > _MOST_AXES:
        raise ModelError(f"{what} has the impossible shape {shape}")
    check_size(tuple(size or 1 for size in shape), what)
    length = math.prod(shape) * dtype.itemsize
    if message.location == _EXTERNAL:
        data = _read_external(what, entries(message.external), length, model_path)
    else:
        data = message.raw or _read_typed(message, dtype)
    if len(data) != length:
        raise ModelError(f"{what} holds {len(data)} bytes, but {dtype} {shape} needs {length}")
    array = np.frombuffer(data, dtype).reshape(shape)
    return array.astype(working_dtype(message.element), copy=False)


def _read_typed(message: Any, dtype: np.dtype[Any]) -> bytes:
    if dtype.name in ("float32", "float64"):
        if chunks := getattr(message, dtype.name):
            return b"".join(chunks)
        # Floats written one by one were kept as unknown fields.
        message = parse("UnpackedTensor", message.SerializeToString())
        return np.array(getattr(message, dtype.name)[:], dtype).tobytes()
    field = {"int64": "int64", "uint32": "uint64", "uint64": "uint64"}.get(dtype.name, "int32")
    numbers = np.array(getattr(message, field)[:], field)
    return numbers.astype(np.uint16 if message.element == FLOAT16 else dtype).tobytes()


def _read_external(what: str, place: dict[str, str], length: int, model_path: Path | None) -> bytes:
    location = place.get("location", "")
    what = f"{what} keeps its data in {location!r}"
    if model_path is None:
        raise ModelError(f"{what}: give the model's path instead of its bytes, with that beside it")
    try:
        offset, declared = int(place.get("offset", 0)), int(place.get("length", length))
        path = _locate(what, location, model_path)
        size = path.stat().st_size
        if declared != length or not 0 <= offset <= size - length:
            raise ModelError(
                f"{what}, which is truncated or not the model's: it has {size} bytes, and the "
                f"tensor needs {length} from offset {offset} (the model says {declared})"
            )
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except ModelError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"{what}, which cannot be read: {error}") from None


def _locate(what: str, location: str, model_path: Path) -> Path:
    relative = Path(location.replace("\\", "/"))
    path = (model_path.parent / relative).resolve()
    # A download cache makes both files links into one store, so the model's real folder counts.
    folders = (model_path.parent.resolve(), model_path.resolve().parent)
    if relative.anchor or ".." in relative.parts or not any(map(path.is_relative_to, folders)):
        raise ModelError(f"{what}, which is outside the model's folder")
    if not path.is_file():
        raise ModelError(f"{what}, which is missing from {folders[0]}")
    return path
