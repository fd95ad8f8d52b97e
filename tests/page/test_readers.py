"""Kernels, labels and arrays as people really write and save them."""

import io
import pickle
import zipfile

import numpy as np
import pytest

from pyconv.page.fields import parse_integers, parse_padding
from pyconv.page.files import File, FileError, read_arrays, read_labels, write_arrays
from pyconv.page.kernel_text import format_number, parse_kernel

KERNEL = np.array([[1, -2, 0.5], [0.25, 4, 6]])


@pytest.mark.parametrize(
    "text",
    [
        repr(KERNEL),
        repr(KERNEL.astype(np.float32)),
        str(KERNEL),
        str(KERNEL.tolist()),
        str(KERNEL[None, None]),
        "kernel = np.array([[4, -8, 2],  # top\n  [1, 16, 24],\n], dtype=np.float32) / 4.0",
        "(1 / 4) * np.array([[4, -8, 2], [1, 16, 24]])",
        "torch.tensor([[1., -2., .5], [1/4, 4., 6.]])",
        "[1 -2 1/2; 1/4 4 6]",
        "h = 1/4*[4, -8, 2\n1, 16, 24]; % a comment",
        "[4 -8 ...\n 2; 1 16 24] ./ 4;",
        "ans =\n\n    1.0000   -2.0000    0.5000\n    0.2500    4.0000    6.0000\n\n",
        "ans =\n\n   1.0e+03 *\n\n    0.0010   -0.0020    0.0005\n    0.00025  0.0040    0.0060",
        "1 -2 1/2; 1/4 4 6",
        "1\t-2\t0.5\r\n0.25\t4\t6\r\n",
        "\t1\t−2\t0,5\t\n\t0,25\t4\t6\t\n\t\t\t\t\n",
        "\ufeff1;-2;0,5\r\n0,25;4;6",
        "1; -2; 0,5\n0,25; 4; 6",
        '"1","-2","0,5"\n"0,25","4","6"',
        "1,-2,0.5\n\n0.25,4,6\n,,\n",
        "1, -2, 1/2\n1/4, 4, 6",
        "```\n1 -2 0.5\n0.25 4 6\n```",
        "1 -2 0,5\n0,25 4 6",
        "1.0e+00 -2.0e+00 5.0e-01\n2.5E-01 +4 6",
    ],
)
def test_kernel_spellings(text):
    np.testing.assert_allclose(parse_kernel(text), KERNEL, rtol=1e-12)


def test_kernels_printed_by_numpy_survive_line_wrapping():
    kernel = np.random.default_rng(0).normal(size=(15, 15))
    for text in (repr(kernel), str(kernel)):
        np.testing.assert_allclose(parse_kernel(text), kernel, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("text", "shape"),
    [("1 2 1", (1, 3)), ("[1 2 1]", (1, 3)), ("[1; 2; 1]", (3, 1)), ("1\n2\n1", (3, 1))],
)
def test_kernel_of_one_row_or_column(text, shape):
    np.testing.assert_array_equal(parse_kernel(text), np.reshape([1, 2, 1], shape))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("1 2 3\n4 5", "row 2 of the kernel has 2 numbers, but row 1 has 3"),
        ("1\t\t3\n4\t5\t6", "row 1, column 2 of the kernel is empty"),
        ("1 2\n3 four", "row 2, column 2 of the kernel is “four”"),
        ("1\t#DIV/0!\n3\t#N/A", "row 1, column 2 of the kernel is “#DIV/0!”"),
        ("1 1/0", "divides by zero"),
        ("[nan 1]", "“nan”"),
        ("1e99 1", "too large for float32"),
        ("1,000\t2", "decimals or thousands"),
        ("1.200\t0,5", "could mark thousands"),
        ("1;2;1", "rows or columns"),
        ("0,25\n0,5\n0,25", "one number or two"),
        ("[[1, 2], [3, 4]", "brackets"),
        ("[1 2; 3 4]'", "cannot work out “'”"),
        ("np.array([[1, 2], [3, 4]]).T", "cannot work out"),
        (str(np.ones((2, 2, 2))), "one 2-D table"),
        (str(np.ones((40, 40))), "“...”"),
        ("1 " * 32, "at most 31"),
    ],
)
def test_kernel_faults_are_named(text, cause):
    with pytest.raises(ValueError) as caught:
        parse_kernel(text)
    assert cause in str(caught.value)


def test_grid_cells_keep_float32_precision():
    values = np.random.default_rng(1).normal(size=200) * np.logspace(-12, 12, 200)
    for value in values.tolist():
        assert parse_kernel(format_number(value)).item() == pytest.approx(value, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    "data",
    [
        "cat\ncafé, au lait\ndog".encode(),
        "\ufeffcat\r\ncafé, au lait\r\ndog\r\n\r\n".encode(),
        "cat \r\rcafé, au lait\r dog\r".encode(),
    ],
)
def test_labels(data):
    assert read_labels(File("labels.txt", data), 3) == ["cat", "café, au lait", "dog"]


def test_label_faults_are_named():
    with pytest.raises(FileError, match="3 labels, but the output has 2 classes"):
        read_labels(File("labels.txt", b"background\ncat\ndog"), 2)
    with pytest.raises(FileError, match="not UTF-8"):
        read_labels(File("labels.txt", "café\nthé".encode("latin-1")), 2)


def save(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def zip_one(name, data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "<i8", "<f2", ">f4", ">f8"])
def test_arrays_in_any_real_dtype_and_order(dtype):
    array = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(dtype))
    np.testing.assert_array_equal(read_arrays(File("x.npy", save(array)))[""], array)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"1,2,3", "not a .npy or .npz"),
        (pickle.dumps(np.ones(3)), "pickle"),
        (save(np.array([{}], object)), "pickled"),
        (zip_one("x.npy", save(np.array([{}], object))), "pickled"),
        (save(np.ones(100))[:-8], "cut short"),
        (zip_one("x.npy", save(np.ones(100)))[:-30], "cut short"),
        (zip_one("notes.txt", b"hello"), "not an .npz"),
        (save(np.ones(3, complex)), "complex128"),
        (save(np.array(["a"])), "real numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_array_faults_are_named(data, cause):
    with pytest.raises(FileError, match=cause) as caught:
        read_arrays(File("mine.npy", data))
    assert "mine.npy" in str(caught.value)


def test_arrays_are_written_under_any_name():
    arrays = {"file": np.ones(2), "allow_pickle": np.zeros(1), "/head/out:0": np.arange(3)}
    buffer = io.BytesIO()
    write_arrays(buffer, arrays)
    np.testing.assert_equal(read_arrays(File("out.npz", buffer.getvalue())), arrays)


def test_fields():
    assert parse_integers("shape", "[1, 3, 8x8]") == (1, 3, 8, 8)
    assert parse_padding("[(0, 2)]") == ((0, 2),)
    for text in ("", "0", "-1", "1.5", "1e3"):
        with pytest.raises(ValueError, match="stride"):
            parse_integers("stride", text)
    with pytest.raises(ValueError, match="valid, same"):
        parse_padding("full")
    with pytest.raises(ValueError, match="pairs"):
        parse_padding("(0, 2), 1")
