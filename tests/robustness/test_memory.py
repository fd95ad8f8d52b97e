"""Work larger than the budget, allocations that fail, and sizes that are refused."""

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import ALGORITHMS, check_cases, make_case
from tests.cases.oracle import assert_close, noise
from tests.robustness.models import as_model
from tests.robustness.remote import FRONT_ENDS

MEGABYTE = 1 << 20
TILED = {
    "image": ((1, 3, 230, 250), (4, 3, 5, 3), {"padding": "same", "dilation": 2, "relu": True}),
    "signal": ((1, 1, 400_000), (2, 1, 9), {"padding": "causal", "stride": 3}),
    "volume": ((1, 2, 40, 50, 45), (2, 2, 3, 3, 3), {"padding": 1, "channels_last": True}),
    "batch": ((900, 4, 9, 9), (4, 4, 3, 3), {}),
    "weights": ((1, 256, 3, 3), (256, 256, 3, 3), {"padding": 1, "relu": True}),
    "groups": ((1, 600, 20, 20), (600, 2, 3, 3), {"groups": 300}),
    "transposed": ((1, 3, 130, 140), (3, 4, 3, 4), {"stride": 2, "padding": 1, "transposed": True}),
}


def tiled_case(name):
    x, weight, arguments = TILED[name]
    return make_case(x, weight, **arguments)


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        *((name, "auto") for name in TILED),
        *(
            pytest.param(name, algorithm, marks=pytest.mark.slow)
            for name in TILED
            for algorithm in ALGORITHMS[1:]
        ),
    ],
)
def test_tiles_give_the_same_values_within_the_budget(device, name, algorithm):
    device.reset(budget=MEGABYTE)
    case = tiled_case(name)
    assert case.x.nbytes + case.weight.nbytes + 4 * case.expected().size > MEGABYTE
    check_cases(device.run, [case], algorithm=algorithm)
    assert device.report()["peakBytes"] <= MEGABYTE


@pytest.mark.parametrize("name", FRONT_ENDS[1:])
def test_layers_and_sessions_run_in_tiles(device, name):
    def compute(name, case, model):
        from tests.robustness.remote import front_end

        return front_end(name, case, model)(case.x)

    device.reset(budget=MEGABYTE)
    case = make_case((1, 4, 200, 210), (4, 4, 3, 3), padding="same")
    assert_close(device(compute, name, case, as_model(case)), case.expected())
    assert MEGABYTE // 8 < device.report()["peakBytes"] <= MEGABYTE


def test_a_tensor_past_the_budget_still_works(device):
    device.reset(budget=MEGABYTE)
    check_cases(device.run, [tiled_case("signal")], resident=True)
    assert device.report()["peakBytes"] <= MEGABYTE


def test_a_product_past_the_budget_stays_on_the_gpu(device):
    def multiply(a, b, backend):
        pyconv.device_info()  # the probe's draws do not count
        draws = pyconv.device_info()["draws"]
        return pyconv.gemm(a, b, backend=backend), pyconv.device_info()["draws"] - draws

    device.reset(budget=MEGABYTE)
    a, b = noise(0, 700, 20), noise(1, 20, 600)
    y, draws = device.run(multiply, a, b)
    assert_close(y, a.astype(float) @ b)
    assert draws > 0, 'backend="webgl" fell back to numpy'
    assert device.report()["peakBytes"] <= MEGABYTE


def test_the_budget_is_stated_checked_and_applied_at_once(device):
    def lower(case, budget):
        case.compute(backend="webgl")
        before = pyconv.device_info()
        pyconv.set_memory_budget(budget)
        return before, pyconv.device_info()

    before, after = device(lower, tiled_case("image"), MEGABYTE)
    assert before["memory_budget"] > before["bytes_held"] > MEGABYTE
    assert after["memory_budget"] == MEGABYTE >= after["bytes_held"]
    assert after["bytes_held"] == device.report()["live"]["bytes"]
    for budget in (0, -1, 1e9, "1 GB"):
        with pytest.raises((ValueError, TypeError), match="budget"):
            pyconv.set_memory_budget(budget)


def test_a_gpu_with_less_memory_than_the_budget_gets_smaller_pieces(device):
    device.reset(memory=3 * MEGABYTE // 2)
    check_cases(device.run, [tiled_case("image"), tiled_case("weights")])
    assert device.report()["refusals"] > 0


@pytest.mark.parametrize("resident", [False, True])
def test_any_one_allocation_may_fail(device, resident):
    def fail_each(case, resident):
        from pyodide.ffi import create_once_callable

        from tests.robustness.remote import monitor, report

        results = []
        while not report()["armed"]:
            pyconv.release()
            pyconv.device_info()
            fail = create_once_callable(lambda: setattr(monitor(), "failNext", 1))
            monitor().before("texStorage3D", len(results), fail)
            results.append(case.compute(resident, backend="webgl"))
        return results

    case = make_case((1, 5, 8, 8), (6, 5, 3, 3))
    results = device(fail_each, case, resident)
    assert device.report()["refusals"] == len(results) - 1 >= 3
    for y in results:
        assert_close(y, case.expected())


def test_a_full_gpu_raises_memory_error_and_recovers(device):
    def compute(case, memory):
        from tests.robustness.remote import monitor

        pyconv.device_info()
        monitor().settings.memory = memory
        return case.compute(backend="webgl")

    case = make_case((1, 5, 8, 8), (6, 5, 3, 3))
    with pytest.raises(MemoryError, match="bytes"):
        device(compute, case, 0)
    assert device.report()["live"]["bytes"] == 0
    assert_close(device(compute, case, 1 << 30), case.expected())


def test_a_terabyte_is_refused_at_once_with_its_size(run):
    def refuse(backend):
        one, tall = np.ones((1, 1, 1, 1)), np.ones((500_001, 1))
        calls = [
            lambda: pyconv.conv(one, one, padding=250_000, backend=backend),
            lambda: pyconv.conv_transpose(
                np.ones((1, 1, 2, 2)), one, stride=500_000, backend=backend
            ),
            lambda: pyconv.gemm(tall, tall.T, backend=backend),
            lambda: pyconv.conv(one, one, padding=10**30, backend=backend),
        ]
        messages = []
        for call in calls:
            try:
                call()
            except MemoryError as error:
                messages.append(str(error))
        return messages

    messages = run(refuse, expect_draws=False)
    assert len(messages) == 4
    assert all(f"{4 * 500_001**2:,} bytes" in message for message in messages[:3])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_enormous_strides_and_paddings_give_the_right_few_outputs(run, algorithm):
    def compute(x, weight, far, algorithm, backend):
        options = {"padding": far, "algorithm": algorithm, "backend": backend}
        return pyconv.conv(x, weight, dilation=far, **options), pyconv.conv(
            x, weight, stride=far, **options
        )

    x, weight = noise(0, 1, 1, 5, 5), noise(1, 1, 1, 3, 3)
    centre = np.zeros((1, 1, 3, 3))
    centre[..., 1, 1] = (x[..., :3, :3] * weight).sum()
    for far in (2**26 - 1, 2**28 + 1, 2**32 + 1):  # shaders reach 2**27; past that, numpy runs
        dilated, strided = run(compute, x, weight, far, algorithm, expect_draws=far < 2**26)
        assert_close(dilated, x * weight[0, 0, 1, 1], label=far)
        assert_close(strided, centre, label=far)
