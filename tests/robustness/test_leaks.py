"""Long use leaves GL objects, proxies and the heap level; a growing heap changes no result."""

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import make_case
from tests.cases.oracle import assert_close
from tests.robustness.models import as_model

CASE = make_case((1, 5, 6, 7), (5, 5, 3, 3), padding="same")


def assert_level(before, after):
    grown = {key: (before[key], after[key]) for key in before if after[key] > before[key]}
    if after["python_objects"] - before["python_objects"] < 100:  # the census itself makes a few
        grown.pop("python_objects", None)
    assert not grown


def churn(shapes, rounds):
    """The census after a first and a last round of calls over many shapes, with new weights."""
    from tests.robustness.remote import census

    random, counts = np.random.default_rng(0), []
    for round_ in range(rounds):
        for index in range(shapes):
            x = np.ones((1, 4, 3 + index // 20, 8 + index % 20), np.float32)
            weight = random.random((4, 4, 3, 3), np.float32)
            y = pyconv.conv(pyconv.to_gpu(x) if index % 2 else x, weight, backend="webgl")
            assert abs(np.asarray(y)[0, 0, -1, -1] - weight[0].sum()) < 1e-3
        if round_ in (rounds // 2, rounds - 1):
            counts.append(census())
    return counts


@pytest.mark.parametrize(
    ("shapes", "rounds"), [(4, 160), pytest.param(500, 20, marks=pytest.mark.slow)]
)
def test_many_calls_over_many_shapes(device, shapes, rounds):
    assert_level(*device(churn, shapes, rounds))


@pytest.mark.parametrize("name", ["layer", "session"])
def test_a_hundred_made_and_dropped(device, name):
    def make_and_drop(name, case, model):
        import gc

        from tests.robustness.remote import census, front_end, report

        counts = []
        for count in (10, 100):
            gc.disable()  # GPU memory must not wait for a collection
            try:
                for _ in range(count):
                    front_end(name, case, model)(case.x)
                held = report()["live"]["bytes"]
            finally:
                gc.enable()
            counts.append(census() | {"before_collecting": held})
        return counts

    assert_level(*device(make_and_drop, name, CASE, as_model(CASE, depth=2)))


def test_a_layer_forgets_old_shapes(device):
    def call_with_many_shapes(case):
        import gc

        from pyconv.runtime import Program
        from tests.robustness.remote import front_end

        layer, counts = front_end("layer", case, None), []
        for height in range(1, 61):
            layer(np.ones((1, 5, height, 8)))
            if height % 30 == 0:
                counts.append(sum(isinstance(each, Program) for each in gc.get_objects()))
        return counts

    first, second = device(call_with_many_shapes, CASE)
    assert second <= first


def test_the_census_sees_a_leak(device):
    def leak():
        import js
        from pyodide.ffi import create_proxy

        from tests.robustness.remote import census

        pyconv.device_info()
        before = census()
        kept = pyconv.to_gpu(np.ones(5)), create_proxy([]), js.Array.new()
        after = census()
        kept[1].destroy()
        return {key for key in before if after[key] > before[key]}

    assert device(leak) >= {"Texture", "bytes", "python_proxies", "javascript_proxies"}


def test_device_info_counts_what_the_context_holds_and_release_frees_it(device):
    def count(case):
        from tests.robustness.remote import report

        case.compute(backend="webgl")
        info, live = pyconv.device_info(), report()["live"]
        for _ in range(20):  # more than the contexts that a page may have
            pyconv.release()
            pyconv.device_info()
        pyconv.release()
        return info, live, report()["live"]

    info, live, released = device(count, CASE)
    names = {"textures": "Texture", "framebuffers": "Framebuffer", "programs": "Program"}
    for ours, theirs in (names | {"bytes_held": "bytes"}).items():
        assert info[ours] == live[theirs] > 0
    assert released["contexts"] == 0


def test_the_heap_grows_in_mid_call(device):
    def grow_at_each(case, calls):
        from pyodide.ffi import create_once_callable

        from tests.robustness.remote import heap_bytes, monitor, report

        ballast, results = [], []

        def grow():
            size = heap_bytes()
            while heap_bytes() == size:
                ballast.append(np.empty(4 << 20, np.uint8))

        case.compute(backend="webgl")
        for call, skip in calls:
            monitor().before(call, skip, create_once_callable(grow))
            results.append(case.compute(backend="webgl"))
            assert not report()["armed"]
        return results

    calls = [("bindTexture", 0), ("drawArrays", 0), ("bindFramebuffer", 1), ("isContextLost", 1)]
    for y in device(grow_at_each, CASE, calls):
        assert_close(y, CASE.expected())


def test_arrays_that_lie_past_two_gigabytes_of_heap(device):
    """Their addresses are negative as signed integers."""

    def compute(case):
        ballast = [np.empty(1 << 17, np.uint8)]
        for size in (1 << 26, 1 << 16):  # the small ones fill the gaps below
            ballast.append(np.empty(size, np.uint8))
            while ballast[-1].ctypes.data < 1 << 31:
                ballast.append(np.empty(size, np.uint8))
        case.x, case.weight = case.x.copy(), case.weight.copy()
        results = [case.compute(step % 2, backend="webgl") for step in range(12)]
        inputs = min(case.x.ctypes.data, case.weight.ctypes.data)
        return results, [inputs, max(y.ctypes.data for y in results)]

    case = make_case((1, 96, 24, 24), (64, 96, 3, 3), padding=1)
    results, addresses = device(compute, case)
    assert min(addresses) >= 1 << 31
    for y in results:
        assert_close(y, case.expected())


@pytest.mark.parametrize("fault", ["no float targets", "half precision", "refused shaders"])
def test_a_rejected_context_is_given_back(device, fault):
    def open_and_count():
        from tests.robustness.remote import report

        return pyconv.device_info()["backend"], report()["live"]["contexts"]

    device.reset(fault=fault)
    assert device(open_and_count) == ("numpy", 0)
