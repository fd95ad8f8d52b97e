"""Convolution in float64, straight from its definition, and the check of a result against it.

Nothing here uses pyconv, so a fault in its shape arithmetic cannot hide in both sides of a test.
"""

import numpy as np

TOLERANCE = 2e-5


def assert_close(actual, expected, tolerance=TOLERANCE, label=""):
    """Equal to a fraction of the largest finite output, with NaNs and Infs in the same places."""
    assert actual.shape == expected.shape, label
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        if np.abs(actual - expected).max(initial=0) <= tolerance * largest:
            return  # much quicker than numpy's check, which explains a failure
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest, err_msg=str(label))


def noise(seed, *shape):
    """Seeded float32 values between -1 and 1."""
    return np.random.default_rng(seed).random(shape, np.float32) * 2 - 1


def convolve(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """The arguments of `pyconv.conv`, channels first."""
    x, weight = np.asarray(x, float), np.asarray(weight, float)
    rank, kernel = x.ndim - 2, np.array(weight.shape[2:])
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    span, size = (kernel - 1) * dilation + 1, np.array(x.shape[2:])
    if padding == "causal":
        padding = [(length - 1, 0) for length in span]
    same_total = np.maximum((-(-size // stride) - 1) * stride + span - size, 0)
    padded = np.pad(x, [(0, 0), (0, 0), *_pairs(padding, same_total)])
    outputs = (np.array(padded.shape[2:]) - span) // stride + 1
    result = np.zeros((len(x), len(weight), *outputs))
    for tap in np.ndindex(*kernel):
        start = tap * dilation
        seen = padded[..., *map(slice, start, start + (outputs - 1) * stride + 1, stride)]
        result += _mix(weight[..., *tap].reshape(groups, -1, weight.shape[1]), seen)
    return _add_bias(result, bias)


def convolve_transposed(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    """The arguments of `pyconv.conv_transpose`: each input is scattered over its outputs."""
    x, weight = np.asarray(x, float), np.asarray(weight, float)
    rank, kernel = x.ndim - 2, np.array(weight.shape[2:])
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    size = np.array(x.shape[2:])
    reach = (size - 1) * stride + 1
    full = reach + (kernel - 1) * dilation + output_padding
    result = np.zeros((len(x), weight.shape[1] * groups, *np.maximum(full, size * stride)))
    for tap in np.ndindex(*kernel):
        start = tap * dilation
        matrices = weight[..., *tap].reshape(groups, -1, weight.shape[1]).swapaxes(1, 2)
        result[..., *map(slice, start, start + reach, stride)] += _mix(matrices, x)
    before, after = np.transpose(_pairs(padding, full - size * stride))
    return _add_bias(result[..., *map(slice, before, full - after)], bias)


def _pairs(padding, same_total):
    """(before, after) for each axis; `same_total` is what "same" has to share out."""
    if padding in ("same", "same_lower"):
        before = np.maximum((same_total + (padding == "same_lower")) // 2, 0)
        return list(zip(before, same_total - before, strict=True))
    if padding == "valid" or isinstance(padding, int):
        padding = [0 if padding == "valid" else padding] * len(same_total)
    return [tuple(np.broadcast_to(item, 2)) for item in padding]


def _mix(matrices, x):
    """Multiply the channels of each group by that group's matrix."""
    grouped = x.reshape(len(x), len(matrices), matrices.shape[2], -1)
    with np.errstate(invalid="ignore"):
        return (matrices.copy() @ grouped).reshape(len(x), -1, *x.shape[2:])


def _add_bias(result, bias):
    return result if bias is None else result + np.reshape(bias, (-1, *[1] * (result.ndim - 2)))
