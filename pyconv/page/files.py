"""Reads the files that people give: numpy arrays, decoded images and class labels."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NPY_START = b"\x93NUMPY"
ZIP_START = b"PK"
PICKLE_START = b"\x80"


@dataclass(frozen=True, eq=False)
class File:
    """A file's bytes. For an image they are RGBA pixels, and `size` is (height, width)."""

    name: str
    data: bytes
    size: tuple[int, int] | None = None


class FileError(ValueError):
    """A file cannot be used at all; the page goes back to the one that it had before."""

    def __init__(self, file: File, problem: str) -> None:
        super().__init__(f"“{file.name}” {problem}")
        self.file = file


def read_image(file: File) -> np.ndarray:
    """Return an image's pixels as uint8 of shape (height, width, 4)."""
    if file.size is None:
        raise FileError(file, "is not an image")
    return np.frombuffer(file.data, np.uint8).reshape(*file.size, 4)


def read_arrays(file: File) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file by name, or that of an .npy file under the name ""."""
    if not file.data:
        raise FileError(file, "is empty")
    if file.data.startswith(PICKLE_START):
        raise FileError(file, "is a pickle, which could run code; save it with numpy.save")
    if not file.data.startswith((NPY_START, ZIP_START)):
        raise FileError(file, "is not a .npy or .npz file; save the array with numpy.save")
    try:
        loaded = np.load(io.BytesIO(file.data), allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except MemoryError as error:
        raise FileError(file, f"declares more data than fits in memory: {error}") from error
    except Exception as error:  # numpy, zipfile, zlib and the tokenizer each raise their own
        if "allow_pickle" in str(error):
            problem = "holds pickled Python objects, which could run code; save plain numbers"
            raise FileError(file, problem) from error
        raise FileError(file, f"is damaged or cut short: {error}") from error
    if not arrays:
        raise FileError(file, "holds no arrays")
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise FileError(file, f"is a zip file but not an .npz: {name!r} is not an array")
        if array.dtype.kind not in "biuf":
            raise FileError(file, f"holds {array.dtype} values, but real numbers are needed")
    return arrays


def write_arrays(target: Path | io.BytesIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Write an .npz file. Unlike `numpy.savez`, this takes any name for an array or the file."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_labels(file: File, count: int) -> list[str]:
    """Return one label for each of `count` classes, from a text file with one on each line.

    >>> read_labels(File("pets.txt", b"\\xef\\xbb\\xbfcat\\r\\ndog\\r\\n\\r\\n"), 2)
    ['cat', 'dog']
    """
    try:
        text = file.data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileError(file, "is not UTF-8 text; save it again as UTF-8") from error
    lines = [" ".join(line.split()) for line in io.StringIO(text, newline=None)]
    labels = [line for line in lines if line]
    if len(labels) != count:
        raise FileError(
            file, f"has {len(labels)} labels, but the output has {count} classes; give one a line"
        )
    return labels
