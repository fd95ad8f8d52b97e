"""What the desktop asks of one contender's page: load, prepare a workload, time it, and free it.

A task that times something returns the fields of a `results.Record`.
"""

import functools
import gc
import time
from typing import Any

import numpy as np

import pyconv
from benchmarks.contenders import PYCONV, Contender
from benchmarks.page.runners import PeerRunner, PyconvRunner, Runner, load_peer, milliseconds_since
from benchmarks.page.timing import Timing, sample_median, sample_resident
from benchmarks.workload import FIRST_ROW, TimeBox, Workload

Fields = dict[str, Any]

# Past this, the way a result is read back is lost in the noise, and only the first way is timed.
SLOW_RUN_MS = 300
QUEUED_CALLS = 50


class Page:
    """The state of one page. The desktop calls its public methods by name."""

    async def load(self, contender: Contender, trivial: Workload) -> None:
        """Load the engine and run a trivial model, so that no later time includes its start."""
        self.contender = contender
        self.peer = None if contender.engine == PYCONV else await load_peer(contender)
        await self.receive(trivial, fresh=False)
        await self.runner.first()
        await self.free()

    async def receive(self, workload: Workload, fresh: bool) -> None:
        """Take a workload. `fresh` gives pyconv a new context, whose peak memory starts at zero."""
        if fresh and self.peer is None:
            pyconv.release()
            pyconv.device_info()
        self.workload = workload
        self.runner: Runner = (
            PyconvRunner(self.contender, workload)
            if self.peer is None
            else PeerRunner(self.peer, self.contender, workload)
        )

    async def first(self) -> Fields:
        return await self._checked(Timing(await self.runner.first(), 1, 0))

    async def warm_resident(self) -> None:
        """Upload and compile whatever resident calls need."""
        for count in (1, self.runner.fixed_count or 2):
            await self.runner.resident(0, count)

    async def host(self, box: TimeBox) -> Fields:
        """Time host array to host array, by the engine's fastest way to read that is right."""
        results = []
        for read in self.runner.reads:
            timing = await sample_median(functools.partial(self.runner.host, read=read), box)
            note = f"{read} read" if len(self.runner.reads) > 1 else ""
            results.append({"note": note, **await self._checked(timing)})
            if timing.ms > SLOW_RUN_MS:
                break
        return min(results, key=lambda result: (result["status"] != "ok", result["ms"]))

    async def resident(self, box: TimeBox) -> Fields:
        timing = await sample_resident(self.runner.resident, box, self.runner.fixed_count)
        if timing.ms <= 0:
            return {"status": "failed", "note": "the layer's time is below the noise"}
        return await self._checked(timing, FIRST_ROW if self.runner.fixed_count else ...)

    async def overhead(self, box: TimeBox) -> Fields:
        """Time the queueing of a cached `conv` with numpy weights, WebGL's own calls included."""
        assert isinstance(self.runner, PyconvRunner)
        runner, (weight, bias) = self.runner, self.workload.parameters

        async def sample(index: int) -> float:
            x = runner.tensors[index]
            start = time.perf_counter()
            for _ in range(QUEUED_CALLS):
                runner.result = pyconv.conv(x, weight, bias, padding=1, activation="relu")
            ms = milliseconds_since(start) / QUEUED_CALLS
            pyconv.synchronize()
            return ms

        await sample(0)
        return await self._checked(await sample_median(sample, box))

    async def profile(self) -> str:
        """pyconv's table of time per step for the workload's model."""
        session = pyconv.InferenceSession(self.workload.model, backend="webgl")
        feed = {session.get_inputs()[0].name: self.workload.inputs[0]}
        session.run(None, feed)
        session.profile(feed)
        return str(session.profile(feed))

    async def free(self) -> bool:
        """Drop the workload, and return whether the engine can take another."""
        await self.runner.close()
        del self.runner, self.workload
        gc.collect()
        return self.peer is None or not self.peer.isLost()

    async def _checked(self, timing: Timing, part: Any = ...) -> Fields:
        """The timing's fields, marked wrong unless the last output matches onnxruntime's."""
        fields: Fields = {"status": "ok", "ms": timing.ms, "samples": timing.samples}
        if self.peer is None:
            fields["peak_bytes"] = pyconv.device_info()["peak_bytes"]
        if timing.last_index >= len(self.workload.expected):
            return fields
        expected = self.workload.expected[timing.last_index][part]
        output = await self.runner.output(expected.shape)
        if output.shape != expected.shape:
            return {**fields, "status": "wrong", "note": f"the output has shape {output.shape}"}
        error = float(np.abs(output - expected).max() / np.abs(expected).max())
        if not error <= self.contender.tolerance:
            return {
                **fields,
                "status": "wrong",
                "note": f"off by {error:.3g} of the largest output",
            }
        return {**fields, "error": error}


PAGE = Page()
