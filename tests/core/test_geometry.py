"""Windows: their sizes, their named paddings, and cropping them to some outputs."""

import numpy as np
import pytest

from pyconv.core.geometry import Axis, make_window, output_size


def random_axes(count):
    random = np.random.default_rng(0)
    for index in range(count):
        numbers = random.integers([1, 1, 1, 1, -3, -3], [20, 6, 5, 4, 9, 9]).tolist()
        axis = Axis(*numbers, transposed=bool(index % 2))
        if axis.output >= 1:
            yield axis, random


def random_part(random, size):
    start = int(random.integers(size))
    return range(start, int(random.integers(start, size)) + 1)


def test_sources_follow_the_definition():
    for axis, _ in random_axes(200):
        expected = np.full((axis.output, axis.kernel), -1)
        for output, tap, source in np.ndindex(axis.output, axis.kernel, axis.size):
            near, far = (source, output) if axis.transposed else (output, source)
            if near * axis.stride + tap * axis.dilation - axis.before == far:
                expected[output, tap] = source
        np.testing.assert_array_equal(axis.sources(), expected, str(axis))


def test_a_cropped_axis_reads_the_same_inputs():
    for axis, random in random_axes(3000):
        outputs, taps = random_part(random, axis.output), random_part(random, axis.kernel)
        inputs, cropped = axis.crop(outputs, taps)
        assert 0 <= inputs.start < inputs.stop <= axis.size
        assert cropped.size == inputs.stop - inputs.start
        sources = np.where(cropped.sources() < 0, -1, cropped.sources() + inputs.start)
        assert np.array_equal(sources, axis.sources()[np.ix_(outputs, taps)]), (axis, outputs, taps)


@pytest.mark.parametrize(
    ("padding", "stride", "pair", "output"),
    [
        ("valid", 1, (0, 0), 7),
        ("same", 1, (1, 2), 10),
        ("same_lower", 1, (2, 1), 10),
        ("same", 3, (1, 2), 4),
        ("same", 5, (0, 0), 2),
        ("causal", 1, (3, 0), 10),
        (2, 2, (2, 2), 6),
        ([(0, 3)], 1, (0, 3), 10),
        (np.array([[1, 0]]), np.int64(2), (1, 0), 4),
    ],
)
def test_padding_forms(padding, stride, pair, output):
    (axis,) = make_window((10,), (4,), stride, padding)
    assert ((axis.before, axis.after), axis.output) == (pair, output)


@pytest.mark.parametrize("padding", ["same", "same_lower", "causal"])
def test_named_padding_of_a_transposed_window_multiplies_the_size_by_the_stride(padding):
    for kernel, stride, dilation in np.ndindex(4, 4, 3):
        window = make_window(
            (5,), (kernel + 1,), stride + 1, padding, dilation + 1, transposed=True
        )
        assert output_size(window) == (5 * (stride + 1),)


def test_two_integers_pad_two_axes_on_both_sides():
    window = make_window((5, 5), (3, 3), padding=(1, 2))
    assert [(axis.before, axis.after) for axis in window] == [(1, 1), (2, 2)]
