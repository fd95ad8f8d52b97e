"""The least that WebGL2 promises, fewer float targets than it reports, and faulty drivers."""

import warnings

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import ALGORITHMS, check_cases, make_case, random_case
from tests.cases.graphs import check_graphs
from tests.cases.oracle import assert_close, noise

LEAST = {
    "MAX_TEXTURE_SIZE": 2048,
    "MAX_ARRAY_TEXTURE_LAYERS": 256,
    "MAX_DRAW_BUFFERS": 4,
    "MAX_COLOR_ATTACHMENTS": 4,
    "MAX_TEXTURE_IMAGE_UNITS": 16,
    "MAX_UNIFORM_BLOCK_SIZE": 16384,
    "MAX_FRAGMENT_UNIFORM_VECTORS": 224,
}
# pyconv picks other kernels for hardware than for a software renderer, so the name matters.
DEVICES = {
    "weakest": {"limits": LEAST, "renderer": "a phone"},
    "two targets": {
        "limits": LEAST | {"MAX_DRAW_BUFFERS": 8, "MAX_COLOR_ATTACHMENTS": 8},
        "floatTargets": 2,
    },
    "clamped fetches": {"fault": "clamped fetches"},
    "hardware": {"renderer": "a graphics card"},
}
slow = pytest.mark.slow


def device_info():
    return pyconv.device_info()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("weakest", {"side": 2048, "layers": 256, "targets": 4, "uniform_bytes": 16384}),
        ("two targets", {"targets": 2}),
        ("clamped fetches", {"zero_outside": False}),
    ],
)
def test_the_probe_finds_the_limits(device, name, expected):
    device.reset(**DEVICES[name])
    assert device(device_info)["limits"].items() >= expected.items()


def test_the_monitor_sees_a_call_past_the_limits(device):
    def lower_the_limit_after_the_probe():
        import js

        pyconv.device_info()
        js.monitor.settings.limits.MAX_TEXTURE_SIZE = 16
        pyconv.to_gpu(np.ones(100_000))

    with pytest.raises(AssertionError, match="past MAX_TEXTURE_SIZE"):
        device(lower_the_limit_after_the_probe)


@pytest.mark.parametrize("count", [4, pytest.param(40, marks=slow)])
@pytest.mark.parametrize("name", DEVICES)
def test_every_algorithm_and_operation(device, name, count):
    device.reset(**DEVICES[name])
    first = 3000 + 100 * list(DEVICES).index(name)
    cases = [random_case(seed) for seed in range(first, first + 3 * count)]
    check_cases(device.run, cases + [random_case(first + seed, True) for seed in range(count)])
    for algorithm in ALGORITHMS[1:]:
        check_cases(device.run, cases[:count], algorithm=algorithm)
    check_graphs(device.run, range(first, first + max(7, count)))


@pytest.mark.parametrize("name", ["weakest", "hardware"])
def test_layers_that_fill_a_gpu(device, name):
    """Only outputs of some size get the widest blocks, and weights in uniform buffers."""
    device.reset(**DEVICES[name])
    cases = [
        make_case((1, 16, 90, 131), (12, 16, 3, 3), padding=1, relu=True),
        make_case((2, 3, 130, 190), (8, 3, 3, 3), stride=2, padding=1),
        make_case((1, 30, 100, 120), (22, 30, 1, 1)),
        make_case((1, 5, 20, 30, 41), (5, 5, 3, 3, 3), padding=2, dilation=2),
        make_case((1, 12, 150, 170), (12, 1, 5, 5), groups=12, padding=2),
        make_case((1, 1, 500, 611), (1, 1, 3, 3), padding=1),
        make_case((1, 8, 70, 90), (8, 6, 4, 4), stride=2, padding=1, transposed=True),
    ]
    check_cases(device.run, cases)


LARGE = {
    "an image 20,000 wide": ((1, 3, 4, 20_000), (2, 3, 3, 3), {"padding": 1}),
    "an image 20,000 high": ((1, 1, 20_000, 3), (2, 1, 3, 3), {"padding": 1}),
    "4,096 channels": ((1, 4096, 3, 3), (5, 4096, 2, 2), {}),
    "4,096 filters": ((1, 3, 4, 4), (4096, 3, 2, 2), {}),
    "4,096 groups": ((1, 4096, 4, 4), (4096, 1, 3, 3), {"groups": 4096, "padding": 1}),
    "a batch of 5,000": ((5000, 2, 4, 4), (3, 2, 3, 3), {"padding": 1}),
    "a side of 4,345": ((1, 2, 2, 4345), (2, 2, 1, 3), {"padding": "same"}),
}
HUGE = {
    "10 million samples": ((1, 1, 10_000_000), (1, 1, 5), {"padding": "causal"}),
    "over 2^24 elements": ((1, 1, 4345, 4345), (1, 1, 2, 2), {}),
    "4,096 by 4,096 channels": ((1, 4096, 2, 2), (4096, 4096, 1, 1), {}),
    "a patch matrix past one texture": ((1, 8, 600, 600), (2, 8, 11, 11), {"padding": 5}),
}


def large_case(name):
    x, weight, arguments = (LARGE | HUGE)[name]
    return make_case(x, weight, **arguments)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["weakest", pytest.param("two targets", marks=slow)])
def test_large_along_one_axis(device, name, algorithm):
    device.reset(**DEVICES[name])
    check_cases(device.run, [*map(large_case, LARGE)], algorithm=algorithm)


@slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("size", HUGE)
def test_huge(device, size, algorithm):
    device.reset(**DEVICES["two targets" if algorithm == "auto" else "weakest"])
    check_cases(device.run, [large_case(size)], algorithm=algorithm)


@slow
def test_huge_transposed_and_resident(device):
    device.reset(**DEVICES["weakest"])
    cases = [
        make_case((1, 1, 5_000_000), (1, 1, 4), stride=2, transposed=True),
        make_case((1, 4096, 2, 2), (4096, 3, 2, 2), stride=2, transposed=True),
        large_case("over 2^24 elements"),
    ]
    check_cases(device.run, cases, resident=True)


def test_matrices_longer_than_a_texture(device):
    def multiply(pairs, backend):
        return [pyconv.gemm(a, b, backend=backend) for a, b in pairs]

    device.reset(**DEVICES["weakest"])
    sizes = [(20_000, 3, 5), (3, 20_000, 5), (3, 5, 20_000)]
    pairs = [(noise(0, rows, inner), noise(1, inner, columns)) for rows, inner, columns in sizes]
    for (a, b), y in zip(pairs, device.run(multiply, pairs), strict=True):
        assert_close(y, a.astype(float) @ b)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no context", "no WebGL2 context"),
        ("no float targets", "EXT_color_buffer_float"),
        ("half precision", "float32"),
        ("refused shaders", "driver"),
    ],
)
def test_an_unusable_driver_gives_numpy_under_auto_and_an_error_under_webgl(device, fault, reason):
    def compute(case, backend):
        import warnings

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = [case.compute(backend=backend), case.compute(True, backend=backend)]
        return results, [str(each.message) for each in caught], pyconv.device_info()["backend"]

    device.reset(fault=fault)
    case = random_case(0)
    results, (warning,), backend = device(compute, case, "auto")
    for y in results:
        assert_close(y, case.expected())
    assert reason in warning and backend == "numpy"
    with pytest.raises(pyconv.WebGLUnavailableError, match=reason):
        device(compute, case, "webgl")


def test_a_refused_shader_is_shown_with_its_log(device):
    def compute(case):
        import js

        pyconv.device_info()
        js.monitor.settings.fault = "refused shaders"
        return case.compute(backend="webgl")

    with pytest.raises(pyconv.ShaderError, match=r"(?s)refused.*1 #version 300 es"):
        device(compute, random_case(0))


def test_a_desktop_runs_on_numpy_without_a_warning():
    with warnings.catch_warnings(action="error"):
        assert pyconv.conv([[[2]]], [[[3]]]).item() == 6
