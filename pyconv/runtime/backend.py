"""The choice of back end, its limits on memory, and what can be asked about it."""

from __future__ import annotations

import math
import warnings
from dataclasses import asdict
from typing import Any

from pyconv.core.geometry import Shape, whole_number
from pyconv.errors import WebGLUnavailableError
from pyconv.webgl import device
from pyconv.webgl.bridge import IN_BROWSER
from pyconv.webgl.resources import Ledger

BACKENDS = ("auto", "webgl", "numpy")
PRECISIONS = ("float32", "float16")
LARGEST_TENSOR_BYTES = (2 << 30) - 1 if IN_BROWSER else 16 << 30  # wasm32's numpy stops at 2 GiB
SMALLEST_BUDGET = 1 << 20


class Settings:
    """What holds for the whole interpreter."""

    budget = 1400 << 20
    warned = False


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    """Check an argument that is one of a few names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown; choose from {', '.join(choices)}")
    return value


def choose_device(backend: str) -> device.Device | None:
    """The GPU that a back end runs on, or None for numpy."""
    if backend == "numpy":
        return None
    try:
        return device.current()
    except WebGLUnavailableError as error:
        if backend == "webgl":
            raise
        if IN_BROWSER and not Settings.warned:
            Settings.warned = True
            warnings.warn(f"pyconv runs on numpy, since {error}", RuntimeWarning, stacklevel=2)
        return None


def resolve_backend(backend: str) -> str:
    """Check a `backend` argument, and name the back end that will run: "webgl" or "numpy"."""
    return "webgl" if choose_device(check_choice("backend", backend, BACKENDS)) else "numpy"


def check_size(shape: Shape, what: str) -> None:
    """Refuse a float32 tensor that is past the limit for one tensor."""
    size = 4 * math.prod(map(int, shape))
    if size > LARGEST_TENSOR_BYTES:
        raise MemoryError(
            f"{what} of shape {shape} would take {size:,} bytes ({size / 2**30:,.1f} GiB); "
            f"the limit for one tensor is {LARGEST_TENSOR_BYTES / 2**30:.0f} GiB"
        )


def set_memory_budget(size: int) -> None:
    """Hold at most `size` bytes on the GPU. Larger work then runs in tiles.

    >>> before = device_info()["memory_budget"]
    >>> set_memory_budget(256 * 2**20)
    >>> set_memory_budget(before)
    """
    Settings.budget = whole_number("the memory budget in bytes", size, SMALLEST_BUDGET)
    if (gpu := device.opened()) is not None:
        gpu.shrink(Settings.budget)


def synchronize() -> None:
    """Wait until the GPU has finished all work. Only timing needs this: reading a result waits.

    >>> synchronize()
    """
    if device.opened() is not None:
        device.current().synchronize()


def release() -> None:
    """Give up the WebGL context and all its memory. Tensors that are only on the GPU are lost.

    >>> release()
    """
    device.close()


def device_info() -> dict[str, Any]:
    """Describe the device that `backend="auto"` uses: renderer, limits, memory and counters.

    >>> device_info()["backend"] in ("webgl", "numpy")
    True
    """
    info: dict[str, Any] = {"backend": "numpy", "renderer": "numpy", "software": True}
    ledger, pooled = Ledger(), 0
    try:
        gpu = device.current()
    except WebGLUnavailableError as error:
        info |= {"reason": str(error), "limits": {}}
    else:
        ledger, pooled, limits = gpu.ledger, gpu.bytes_pooled, asdict(gpu.limits)
        software = limits.pop("software")
        del limits["samples"]
        info = {
            "backend": "webgl",
            "renderer": gpu.renderer,
            "software": software,
            "limits": limits,
        }
    info |= {"memory_budget": Settings.budget, "bytes_pooled": pooled, **asdict(ledger)}
    del info["unchecked"]
    return info | {
        name: device.totals[name] for name in ("draws", "uploads", "readbacks", "compiles")
    }
