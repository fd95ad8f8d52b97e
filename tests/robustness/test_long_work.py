"""Long work: short draws, short loops, and asynchronous runs that report, cancel and overlap."""

import math

import numpy as np
import pytest

import pyconv
from pyconv.core import operations as ops
from pyconv.core.geometry import Axis
from pyconv.core.graph import Graph, apply, placeholder
from tests.cases.convolutions import ALGORITHMS, Case, check_cases, check_results, make_case
from tests.cases.graphs import GraphCase, run_graphs
from tests.cases.oracle import assert_close, convolve, noise
from tests.robustness.models import as_model

# A GPU that does 10 G multiply-adds a second, a slow one, takes half a second for these.
MOST_PRODUCTS_IN_A_DRAW = 5e9


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_draw_nears_the_watchdog(device, algorithm):
    def compute(x, weight, algorithm):
        from tests.robustness.remote import monitor

        tensor = pyconv.to_gpu(x)
        y = pyconv.conv(tensor, weight, algorithm=algorithm, backend="webgl")
        steps = pyconv.explain(tensor, weight, algorithm=algorithm, backend="webgl")
        return y.numpy(), monitor().draws, len(steps)

    x, weight = noise(0, 1, 64, 110, 110), noise(1, 256, 64, 9, 9)
    y, draws, passes = device(compute, x, weight, algorithm)
    assert_close(y, pyconv.conv(x, weight, backend="numpy"))
    products = y.size * weight[0].size
    assert draws - passes >= products / MOST_PRODUCTS_IN_A_DRAW > 2


def whole_numbers(*shape):
    """Ones and twos: their sums are exact, and a loop that ends early shows."""
    return 1 + (noise(0, *shape) > 0).astype(np.float32)


@pytest.mark.parametrize(
    "algorithm", ["auto", *(pytest.param(name, marks=pytest.mark.slow) for name in ALGORITHMS[1:])]
)
def test_sums_longer_than_a_drivers_loop_limit(device, algorithm):
    """Mesa's llvmpipe ends loops after 65,535 turns, so this test bites in Firefox."""
    shapes = [(1, 1, 70_001), (1, 270_000, 1), (1, 1, 70_001, 1), (1, 2, 41, 41, 41)]
    cases = [Case(whole_numbers(*shape), whole_numbers(*shape)) for shape in shapes]
    results = device.run(convolve_all, cases, algorithm=algorithm)
    assert [y.item() for y in results] == [np.vdot(case.x, case.weight) for case in cases]


def convolve_all(cases, **options):
    return [case.compute(**options) for case in cases]


def test_other_long_loops(device):
    long = 300_000
    operations = [
        (ops.MatMul(), (1, 2, long), (1, long, 3)),
        (ops.Reduce("sum", (0,)), (long, 2)),
        (ops.Reduce("sum", (1,)), (2, long)),
        (ops.Reduce("sum", (2, 3)), (1, 2, 600, 500)),
        (ops.Pool((Axis(300, 300), Axis(300, 299)), "sum"), (1, 2, 300, 300)),
    ]
    cases = []
    for operation, *shapes in operations:
        inputs = tuple(map(placeholder, shapes))
        graph = Graph(inputs, (apply(operation, *inputs),))
        cases.append(GraphCase(1, graph, [whole_numbers(*shape) for shape in shapes]))
    check_results(cases, device.run(run_graphs, cases), map(GraphCase.expected, cases), 0)


NETWORK = make_case((1, 8, 150, 160), (8, 8, 3, 3))
NETWORK.weight /= math.sqrt(24)
DEPTH = 3


def network_result(x):
    for _ in range(DEPTH):
        x = convolve(x, NETWORK.weight, NETWORK.bias, padding="same")
    return x


each_budget = pytest.mark.parametrize("settings", [{}, {"budget": 1 << 20}], ids=["whole", "tiled"])


@each_budget
def test_run_async_reports_progress_and_leaves_the_event_loop_free(device, settings):
    async def compute(x, model):
        import asyncio

        session, fractions, turns = pyconv.InferenceSession(model, backend="webgl"), [], 0
        task = asyncio.ensure_future(session.run_async(None, {"x": x}, progress=fractions.append))
        while not task.done():
            turns += 1
            await asyncio.sleep(0.003)
        return task.result()[0], fractions, turns

    device.reset(**settings)
    y, fractions, turns = device(compute, NETWORK.x, as_model(NETWORK, DEPTH))
    assert_close(y, network_result(NETWORK.x))
    assert fractions == sorted(set(fractions)) and 0 <= fractions[0] < fractions[-1] == 1
    assert turns > 2


@each_budget
def test_a_cancelled_run_leaks_nothing_and_spoils_nothing(device, settings):
    async def cancel(x, model):
        import asyncio

        from tests.robustness.remote import report

        session, cancelled, used = pyconv.InferenceSession(model, backend="webgl"), [], []
        for turns in (1, 1, 2, 2):
            task = asyncio.ensure_future(session.run_async(None, {"x": -x}))
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            cancelled.append(task.cancelled())
            del task
            y = session.run(None, {"x": x})[0]
            await asyncio.sleep(0)
            used.append(report()["live"]["bytes"] - pyconv.device_info()["bytes_pooled"])
        return y, cancelled, used, report()["live"]["Sync"]

    device.reset(**settings)
    y, cancelled, used, fences = device(cancel, NETWORK.x, as_model(NETWORK, DEPTH))
    assert_close(y, network_result(NETWORK.x))
    assert cancelled[0] and fences == 0
    assert max(used) < NETWORK.x.nbytes


@each_budget
def test_overlapping_calls_do_not_corrupt_each_other(device, settings):
    async def overlap(inputs, model):
        import asyncio

        session = pyconv.InferenceSession(model, backend="webgl")
        session.run(None, {"x": inputs[0]})
        tasks = [asyncio.ensure_future(session.run_async(None, {"x": x})) for x in inputs[:2]]
        read = asyncio.ensure_future(pyconv.to_gpu(inputs[0]).numpy_async())
        await asyncio.sleep(0)
        meanwhile = session.run(None, {"x": inputs[2]})
        return [*await asyncio.gather(*tasks), meanwhile], await read

    device.reset(**settings)
    inputs = [noise(seed, *NETWORK.x.shape) for seed in range(3)]
    results, read = device(overlap, inputs, as_model(NETWORK, DEPTH))
    for x, (y,) in zip(inputs, results, strict=True):
        assert_close(y, network_result(x))
    np.testing.assert_array_equal(read, inputs[0])


def test_a_failed_allocation_is_not_hidden_by_an_overlapping_call(device):
    """The context has one error flag, and the other call looks at it first."""

    async def fail_each(case, model):
        import asyncio

        from pyodide.ffi import create_once_callable

        from tests.robustness.remote import monitor, report

        results = []
        while not report()["armed"]:
            pyconv.release()
            session = pyconv.InferenceSession(model, backend="webgl")
            pyconv.device_info()
            fail = create_once_callable(lambda: setattr(monitor(), "failNext", 1))
            monitor().before("texStorage3D", len(results), fail)
            draws = monitor().draws
            task = asyncio.ensure_future(session.run_async(None, {"x": case.x}))
            while monitor().draws == draws and not task.done():
                await asyncio.sleep(0)
            if report()["armed"]:  # the run has no further allocation
                monitor().before("none", 0)
            pyconv.conv(np.ones((1, 1, 3)), np.ones((1, 1, 2)), backend="webgl")
            results.append((await task)[0])
        return results

    case = make_case((1, 5, 8, 8), (6, 5, 3, 3), padding="same")
    results = device(fail_each, case, as_model(case))
    assert device.report()["refusals"] >= 3
    for position, y in enumerate(results):
        assert_close(y, case.expected(), label=f"allocation {position} failed")


def test_numpy_async_reports_progress_and_can_be_cancelled(device):
    async def read(case):
        import asyncio

        tensor, fractions = pyconv.conv(pyconv.to_gpu(case.x), case.weight, case.bias), []
        task = asyncio.ensure_future(tensor.numpy_async())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return await tensor.numpy_async(fractions.append), fractions, task.cancelled()

    y, fractions, cancelled = device(read, NETWORK)
    assert_close(y, NETWORK.expected())
    assert cancelled and fractions[-1] == 1


def test_results_repeat_bit_for_bit_on_a_new_context(device):
    cases = [NETWORK, make_case((2, 70, 9, 9), (33, 70, 3, 3))]
    first = device.run(convolve_all, cases)
    device.reset()
    check_cases(device.run, [make_case((2, 70, 9, 9), (33, 70, 3, 3), seed=1)])
    assert [y.tobytes() for y in device.run(convolve_all, cases)] == [y.tobytes() for y in first]
