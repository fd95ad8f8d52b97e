"""Packing on the host, which software renderers use for large tensors."""

import numpy as np

from pyconv.core import operations as ops
from pyconv.core.layout import Limits, flat_layout, frame_of, make_layout
from pyconv.core.view import view_of
from pyconv.planner.host import FEWEST_READ, FEWEST_UPLOADED, from_texels, to_texels
from pyconv.reference import evaluate
from tests.cases.convolutions import check_cases, make_case
from tests.cases.oracle import noise


def test_any_view_of_any_layout_comes_back():
    random = np.random.default_rng(0)
    for seed in range(200):
        shape = tuple(random.integers(2, 12, random.integers(3, 6)).tolist())
        x = noise(seed, *shape)
        block = int(random.integers(1, 5)), int(random.choice([1, 2]))
        layout = make_layout(frame_of(shape), Limits(), "float32", *block, whole_rows=seed % 2)
        texels = to_texels(view_of(flat_layout(x.size, Limits()), shape), layout, x)
        view = view_of(layout, shape)
        backwards = ops.Slice(tuple(range(size - 1, -1, -2) for size in shape))
        for movement in backwards, ops.Transpose(tuple(random.permutation(len(shape)).tolist())):
            view, x = view.move(movement), evaluate(movement, x)
        np.testing.assert_array_equal(from_texels(view, texels), x)


def test_kernels_read_and_write_the_same_layout(run):
    cases = [
        make_case((2, 7, 41, 53), (33, 7, 3, 3), padding=1),
        make_case((1, 6, 70, 61), (34, 3, 2, 2), groups=2, channels_last=True),
        make_case((3, 5, 9, 11, 19), (30, 1, 1, 2, 3), groups=5),
    ]
    assert all(case.x.size >= FEWEST_UPLOADED for case in cases)
    assert all(case.expected().size >= FEWEST_READ for case in cases)
    check_cases(run, cases)
    check_cases(run, cases, resident=True)
