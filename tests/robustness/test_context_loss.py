"""A context lost before, during or after a run gives the right result or a named error."""

import numpy as np
import pytest

import pyconv
from tests.cases.convolutions import make_case
from tests.cases.oracle import assert_close
from tests.robustness.models import as_model
from tests.robustness.remote import FRONT_ENDS

CASE = make_case((1, 5, 6, 7), (6, 5, 3, 3), padding="same")
STAGES = ["texStorage3D", "compileShader", "texSubImage3D", "drawArrays", "readPixels"]


def lose_at_each(name, case, model, stages, warm):
    """The result, over its scale, of a call that loses the context at each (GL call, count).

    Every call has another scale, so that a stale result shows.
    """
    from tests.robustness.remote import front_end, monitor, report

    compute, results = front_end(name, case, model), []
    for scale, (call, skip) in enumerate(stages, 2):
        pyconv.release()
        if warm:
            compute(case.x)
        monitor().before(call, skip)
        results.append((scale, compute(case.x * scale)))
        assert not report()["armed"], f"the run made no {call} after {skip}"
        assert report()["live"]["contexts"] <= 1
    return results


def check_scaled(results, stages):
    bias = CASE.bias.reshape(-1, 1, 1)
    for stage, (scale, y) in zip(stages, results, strict=True):
        assert_close(y, scale * (CASE.expected() - bias) + bias, label=stage)


def trace_calls(name, case, model, warm):
    import js

    from tests.robustness.remote import front_end, monitor, report

    compute = front_end(name, case, model)
    pyconv.release()
    if warm:
        compute(case.x)
    monitor().trace = js.Array.new()
    compute(case.x)
    calls, monitor().trace = report()["trace"], None
    return calls


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_lost_at_each_stage_of_a_first_call(device, name):
    """The last call of each kind belongs to the run; the first draw belongs to the probe."""
    calls = device(trace_calls, name, CASE, as_model(CASE), warm=False)
    stages = [("drawArrays", 0), *((call, calls.count(call) - 1) for call in STAGES)]
    check_scaled(device(lose_at_each, name, CASE, as_model(CASE), stages, warm=False), stages)


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_lost_at_each_stage_of_a_cached_call(device, name):
    stages = [(call, 0) for call in ("any", "texSubImage3D", "drawArrays", "readPixels")]
    check_scaled(device(lose_at_each, name, CASE, as_model(CASE), stages, warm=True), stages)


@pytest.mark.slow
@pytest.mark.parametrize("warm", [False, True])
def test_lost_before_every_single_gl_call(device, warm):
    calls = device(trace_calls, "function", CASE, None, warm)
    stages = [(call, calls[:index].count(call)) for index, call in enumerate(calls)]
    assert len(stages) > 20
    check_scaled(device(lose_at_each, "function", CASE, None, stages, warm), stages)


def test_lost_between_tiles(device):
    def compute(case):
        from tests.robustness.remote import monitor

        pyconv.device_info()
        monitor().before("readPixels", 1)
        return case.compute(backend="webgl")

    device.reset(budget=1 << 20)
    case = make_case((1, 4, 200, 210), (4, 4, 3, 3))
    assert_close(device(compute, case), case.expected())
    assert not device.report()["armed"]


def test_lost_at_every_attempt_is_an_error(device):
    def compute(case):
        from pyodide.ffi import create_once_callable

        from tests.robustness.remote import monitor

        def lose_and_rearm():
            monitor().lose()
            monitor().before("readPixels", 0, create_once_callable(lose_and_rearm))

        pyconv.device_info()
        monitor().before("readPixels", 0, create_once_callable(lose_and_rearm))
        return case.compute(backend="webgl")

    with pytest.raises((pyconv.ContextLostError, pyconv.WebGLUnavailableError)):
        device(compute, CASE)


def test_a_tensor_whose_only_copy_was_lost_raises(device):
    async def use_after_loss(case):
        from tests.robustness.remote import monitor

        def convolve(x):
            return pyconv.conv(x, case.weight, case.bias, padding="same", backend="webgl")

        async def raises(use):
            try:
                result = use(convolve(pyconv.to_gpu(case.x)))
                await result
            except pyconv.ContextLostError:
                return True

        def after_loss(use):
            return lambda tensor: (monitor().lose(), use(tensor))[1]

        def during_read(tensor):
            monitor().before("readPixels", 0)
            return tensor.numpy()

        uses = [
            after_loss(pyconv.Tensor.numpy),
            after_loss(pyconv.Tensor.numpy_async),
            after_loss(np.asarray),
            after_loss(lambda tensor: pyconv.conv(tensor, np.ones((1, 6, 1, 1)))),
            after_loss(lambda tensor: pyconv.conv(np.ones((1, 6, 6, 7)), tensor)),
            after_loss(lambda tensor: (pyconv.device_info(), tensor.numpy())),
            during_read,
        ]
        return [await raises(use) for use in uses], convolve(pyconv.to_gpu(case.x)).numpy()

    raised, afterwards = device(use_after_loss, CASE)
    assert raised == [True] * 7
    assert_close(afterwards, CASE.expected())


def test_a_tensor_used_as_a_weight_keeps_working(device):
    def compute(case):
        from tests.robustness.remote import monitor

        weight = pyconv.to_gpu(case.weight)
        pyconv.conv(case.x, weight, backend="webgl")
        monitor().lose()
        return pyconv.conv(case.x, weight, case.bias, padding="same", backend="webgl")

    assert_close(device(compute, CASE), CASE.expected())


def test_lost_while_an_async_run_waits(device):
    async def compute(case, model):
        from tests.robustness.remote import monitor

        session, results = pyconv.InferenceSession(model, backend="webgl"), []
        for scale, call in enumerate(["fenceSync", "clientWaitSync", "readPixels"], 2):
            session.run(None, {"x": case.x})
            monitor().before(call, 0)
            results.append((scale, (await session.run_async(None, {"x": case.x * scale}))[0]))
        return results

    check_scaled(device(compute, CASE, as_model(CASE)), range(3))
    assert not device.report()["armed"]
