"""What the functions take and give: array-likes, Tensors, and arrays that change between calls."""

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import ALGORITHMS, check_cases, make_case
from tests.cases.oracle import assert_close, convolve, convolve_transposed, noise

X, WEIGHT, BIAS = noise(0, 2, 3, 8, 9), noise(1, 5, 3, 3, 3), noise(2, 5)


def test_any_real_array_like_with_any_strides(run):
    def convolve_forms(x, weight, backend):
        def forms(array):
            single = array.astype(np.float32)
            read_only = single.copy()
            read_only.flags.writeable = False
            misaligned = np.frombuffer(b"." + single.tobytes(), np.float32, offset=1)
            return [
                *(array.astype(dtype) for dtype in ("u1", "i8", "f2", "f8", ">f4", ">i2")),
                *(array.tolist(), memoryview(single), read_only, np.asfortranarray(single)),
                np.flip(np.flip(single).copy()),
                np.repeat(single, 2, axis=-1)[..., ::2],
                misaligned.reshape(array.shape),
            ]

        pairs = zip(forms(x), forms(weight), strict=True)
        return [pyconv.conv(*pair, padding=1, backend=backend) for pair in pairs]

    x, weight = np.round(100 * np.abs(X)), np.round(9 * np.abs(WEIGHT))
    for y in run(convolve_forms, x, weight):
        assert y.dtype == np.float32
        np.testing.assert_array_equal(y, convolve(x, weight, padding=1))


def test_broadcast_views(run):
    def convolve_views(row, backend):
        x, weight = np.broadcast_to(row, (2, 3, 8, 9)), np.broadcast_to(row[:3], (5, 3, 3, 3))
        return pyconv.conv(x, weight, backend=backend), x, weight

    y, x, weight = run(convolve_views, noise(0, 9))
    assert_close(y, convolve(x, weight))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_functions_of_fixed_rank_take_an_unbatched_x(run, rank):
    def convolve_both(x, weight, backend):
        rank = x.ndim - 1
        forward = getattr(pyconv, f"conv{rank}d")
        transposed = getattr(pyconv, f"conv_transpose{rank}d")
        last = forward(np.moveaxis(x, 0, -1), weight, None, 2, channels_last=True, backend=backend)
        return (
            forward(x, weight, None, 2, backend=backend),
            np.moveaxis(last, -1, 0),
            transposed(x, weight, None, 2, 1, 1, backend=backend),
        )

    x, weight = noise(0, 3, *[6] * rank), noise(1, 3, 3, *[2] * rank)
    first, last, transposed = run(convolve_both, x, weight)
    assert_close(first, convolve(x[None], weight, stride=2)[0])
    assert_close(last, first)
    assert_close(transposed, convolve_transposed(x[None], weight, None, 2, 1, 1)[0])


def test_an_empty_batch_gives_an_empty_result(run):
    def convolve_nothing(x, weight, backend):
        return [
            pyconv.conv(x, weight, backend=backend),
            pyconv.conv(pyconv.to_gpu(x), weight, backend=backend).numpy(),
            pyconv.conv_transpose(x, weight.swapaxes(0, 1), backend=backend),
        ]

    results = run(convolve_nothing, X[:0], WEIGHT, expect_draws=False)
    assert [y.shape for y in results] == [(0, 5, 6, 7), (0, 5, 6, 7), (0, 5, 10, 11)]
    assert all(y.dtype == np.float32 for y in results)


@pytest.mark.parametrize("algorithm", ["auto", "im2col"])
def test_arrays_changed_in_place_give_the_new_result(run, algorithm):
    def change_each(arrays, algorithm, backend):
        arrays = [array.copy() for array in arrays]
        results = []
        for changed in [*arrays, *arrays]:
            y = pyconv.conv(*arrays, algorithm=algorithm, backend=backend)
            results.append((y, [array.copy() for array in arrays]))
            changed.flat[changed.size // 2 + 1] += 1
        return results

    for y, arrays in run(change_each, [X, WEIGHT, BIAS], algorithm):
        assert_close(y, convolve(*arrays))


def test_weights_of_one_shape_are_not_confused(run):
    def convolve_with_each(x, weight, scales, backend):
        return [
            pyconv.conv(x, make(weight * scale), backend=backend)  # freed, so addresses repeat
            for make in (np.asarray, pyconv.to_gpu)
            for scale in scales
        ]

    scales = [1, 2, 1, 3, 4, 5, 2]
    for y, scale in zip(run(convolve_with_each, X, WEIGHT, scales), scales * 2, strict=True):
        assert_close(y, scale * convolve(X, WEIGHT))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_same_weights_under_another_shape_are_not_confused(run, algorithm):
    shapes = [(2, 3, 3, 3), (3, 2, 3, 3), (3, 2, 1, 9), (3, 2, 9, 1)]
    cases = [make_case((1, shape[1], 9, 9), shape) for shape in shapes]
    assert len({case.weight.tobytes() for case in cases}) == 1
    check_cases(run, cases, algorithm=algorithm)


def test_results_and_tensors_share_no_memory_with_anything(run):
    def overwrite(x, backend):
        x, identity = x.copy(), np.eye(3).reshape(3, 3, 1, 1)
        tensor = pyconv.to_gpu(x)
        first = pyconv.conv(x, identity, backend=backend)
        pyconv.conv(-x, identity, backend=backend)[...] = 0
        x[...] = 0
        tensor.numpy()[...] = 0
        return first, np.asarray(tensor)

    for array in run(overwrite, X):
        np.testing.assert_array_equal(array, X)


def test_a_tensor_gives_a_tensor(run):
    async def chain(x, weight, bias, backend):
        weight, bias = pyconv.to_gpu(weight), pyconv.to_gpu(bias)
        hidden = pyconv.conv(pyconv.to_gpu(x), weight, bias, activation="relu", backend=backend)
        y = pyconv.conv_transpose(hidden, weight, backend=backend)
        as_weight = pyconv.conv(hidden, hidden, backend=backend)
        on_numpy = pyconv.conv_transpose(hidden, weight, backend="numpy")
        assert isinstance(y, pyconv.Tensor) and y.shape == x.shape
        assert isinstance(pyconv.conv(x, weight, backend=backend), np.ndarray)
        return as_weight.numpy(), y.numpy(), np.asarray(y), await y.numpy_async(), on_numpy.numpy()

    hidden = np.maximum(convolve(X, WEIGHT, BIAS), 0)
    as_weight, *results = run(chain, X, WEIGHT, BIAS)
    assert_close(as_weight, convolve(hidden, hidden))
    for y in results:
        assert_close(y, convolve_transposed(hidden, WEIGHT))


def test_tensors_of_any_rank_come_back_unchanged(run):
    def round_trip(arrays, backend):
        return [pyconv.to_gpu(array).numpy() for array in arrays]

    shapes = [(), (7,), (3, 5), (2, 5, 3), (1, 9, 4, 3), (2, 1, 3, 2, 5), (2, 3, 1, 2, 3, 2)]
    arrays = [np.asarray(noise(0, *shape)) for shape in shapes]
    arrays.append(np.array([np.nan, np.inf, -np.inf, 3.4e38, 1.2e-38], np.float32))
    for array, back in zip(arrays, run(round_trip, arrays, expect_draws=False), strict=True):
        np.testing.assert_array_equal(back, array, strict=True)


def test_resident_calls_move_no_data_and_free_their_memory(browser):
    def count(x, weight):
        def used():
            info = pyconv.device_info()
            return info["bytes_held"] - info["bytes_pooled"]

        x, weight = pyconv.to_gpu(x), pyconv.to_gpu(weight)
        pyconv.conv(x, weight, backend="webgl")
        before, idle = pyconv.device_info(), used()
        results = [pyconv.conv(x, weight, backend="webgl") for _ in range(5)]
        after, busy = pyconv.device_info(), used()
        del results
        work = {key: after[key] - before[key] for key in ("uploads", "readbacks", "compiles")}
        return work, after["draws"] - before["draws"], busy - idle, used() - idle

    work, draws, with_results, without = browser.call(count, X, WEIGHT)
    assert work == {"uploads": 0, "readbacks": 0, "compiles": 0}
    assert draws >= 5
    assert with_results >= 5 * convolve(X, WEIGHT).size * 4
    assert without == 0


def test_repeated_calls_follow_their_weights_and_inputs(browser):
    """Calls that recur are replayed from a kept list, which must be the list of these textures."""

    def take_turns(x, weight, scales):
        inputs = {scale: pyconv.to_gpu(x * scale) for scale in (1, 2, 3)}
        results = []
        for of_x, of_weight in scales:
            y = pyconv.conv(inputs[of_x], weight * of_weight, backend="webgl")
            results.append(y.numpy() / (of_x * of_weight))
        return results

    few = np.random.default_rng(0).integers(1, 4, (60, 2)).tolist()
    many = [(1, scale) for scale in range(1, 80) for _ in range(3)]  # more than are kept
    expected = convolve(X, WEIGHT)
    for result in browser.call(take_turns, X, WEIGHT, few + many + few):
        assert_close(result, expected)


def test_float16_is_used_only_when_asked_for_and_sums_in_float32(browser):
    def convolve_in(precision, x, weight):
        return pyconv.conv(x, weight, precision=precision, backend="webgl")

    full, half = (browser.call(convolve_in, name, X, WEIGHT) for name in ("float32", "float16"))
    assert_close(full, convolve(X, WEIGHT))
    assert_close(half, convolve(X, WEIGHT), 1e-2)
    assert half.dtype == np.float32 and not np.array_equal(half, full)
    ones = np.ones((1, 1024, 3, 3))  # a float16 sum of ones would stop at 2048
    assert browser.call(convolve_in, "float16", ones, ones).item() == 9216


def test_device_info(browser):
    def describe():
        return pyconv.device_info()

    info = browser.call(describe)
    assert info["backend"] == "webgl" and info["renderer"] and info["limits"]
    assert info["software"] == any(name in info["renderer"] for name in ("SwiftShader", "llvmpipe"))
    assert describe()["backend"] == "numpy"
