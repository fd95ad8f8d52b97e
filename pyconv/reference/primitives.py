"""The two inner loops that convolution and matrix products share, in their fastest numpy form."""

from __future__ import annotations

import sys

import numpy as np

from pyconv.core.activations import LINEAR, Activation

HAS_BLAS = sys.platform != "emscripten"
_CHUNK = 1 << 15


def matrix_product(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`a @ b` for stacks of matrices, as a contiguous array unless `out` is given."""
    if HAS_BLAS:
        return np.asarray(np.matmul(a, b, out=out, order="C"))
    # Pyodide's numpy has no BLAS, and there einsum's loop is the faster one.
    if out is None:
        out = np.empty((*a.shape[:-1], b.shape[-1]), np.result_type(a, b))
    return np.asarray(np.einsum("...mk,...kn->...mn", a, b, out=out))


def activate_in_place(result: np.ndarray, activation: Activation) -> None:
    """Apply an activation to a contiguous array, with temporaries that stay in the cache."""
    if activation == LINEAR:
        return
    if bounds := activation.bounds:
        result.clip(bounds[0], bounds[1], out=result)
    else:
        flat = result.reshape(-1)
        for start in range(0, flat.size, _CHUNK):
            chunk = flat[start : start + _CHUNK]
            chunk[...] = activation(chunk)
