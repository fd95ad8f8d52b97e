"""Fourier transforms and windows, which audio models put before their convolutions."""

from typing import Any

import numpy as np

from pyconv.onnx.elements import working_dtype
from pyconv.onnx.operators.registry import Either, Element, Flag, operator
from pyconv.onnx.symbols import Operand, checked, positive_axis, scalar


def _numbers(x: Operand) -> Operand:
    """The real or complex numbers that lie along the last axis."""
    if x.shape[-1] not in (1, 2):
        raise ValueError("the last axis must hold a real number, or a real and an imaginary part")
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def _parts(numbers: Any, dtype: Any) -> Operand:
    parts = [numbers.real, numbers.imag] if np.iscomplexobj(numbers) else [numbers]
    return np.stack(parts, axis=-1).astype(dtype)


@operator("DFT")
def fourier_transform(
    x: Operand,
    length: Operand = None,
    axis: Either = None,
    *,
    opset: int,
    inverse: Flag = 0,
    onesided: Flag = 0,
) -> Operand:
    axis = positive_axis((-2 if opset >= 20 else 1) if axis is None else scalar(axis), x.ndim)
    if length is not None:
        length = scalar(length)
        checked((*x.shape[:axis], length, *x.shape[axis + 1 : -1], 2))
    transform = getattr(np.fft, "i" * inverse + "r" * onesided + "fft")
    return _parts(transform(_numbers(x), length, axis), x.dtype)


@operator("STFT")
def short_time_fourier_transform(
    x: Operand, step: Operand, window: Operand = None, length: Operand = None, *, onesided: Flag = 1
) -> Operand:
    size = scalar(length) if length is not None else x.shape[1] if window is None else len(window)
    signal = _numbers(x) if x.ndim == 3 else x
    frames = np.lib.stride_tricks.sliding_window_view(signal, size, 1)[:, :: scalar(step)]
    checked((*frames.shape, 2))
    spectrum = np.fft.fft(frames if window is None else frames * window)
    return _parts(spectrum[..., : size // 2 + 1] if onesided else spectrum, x.dtype)


def _cosine_window(size: Operand, periodic: int, element: int, *terms: float) -> Operand:
    (count,) = checked([scalar(size)])
    angles = 2 * np.pi * np.arange(count) / (count - 1 + periodic)
    window: Any = sum(term * np.cos(index * angles) for index, term in enumerate(terms))
    return window.astype(working_dtype(element))


@operator("HannWindow")
def hann_window(size: Operand, *, output_datatype: Element = 1, periodic: Flag = 1) -> Operand:
    return _cosine_window(size, periodic, output_datatype, 0.5, -0.5)


@operator("HammingWindow")
def hamming_window(
    size: Operand,
    *,
    opset: int,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: Element = 1,
    periodic: Flag = 1,
) -> Operand:
    if opset < 29:
        alpha, beta = 25 / 46, 21 / 46
    return _cosine_window(size, periodic, output_datatype, alpha, -beta)


@operator("BlackmanWindow")
def blackman_window(size: Operand, *, output_datatype: Element = 1, periodic: Flag = 1) -> Operand:
    return _cosine_window(size, periodic, output_datatype, 0.42, -0.5, 0.08)
