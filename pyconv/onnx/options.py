"""onnxruntime's options and providers, so that its scripts run unchanged.

The options tune onnxruntime's threads, memory and logs. None changes a result, so pyconv keeps
them and acts on none. Providers choose the back end.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from pyconv.runtime import resolve_backend
from pyconv.runtime.backend import device_info

WEBGL_PROVIDER = "WebGLExecutionProvider"
CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    """Accepted for onnxruntime's sake: pyconv always folds and fuses."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted for onnxruntime's sake."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class RunOptions:
    """Accepted for onnxruntime's sake; any attribute may be set."""

    log_severity_level = 2
    log_verbosity_level = 0


class SessionOptions:
    """Accepted for onnxruntime's sake; any attribute may be set.

    >>> options = SessionOptions()
    >>> options.intra_op_num_threads = 2
    """

    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    intra_op_num_threads = 0
    inter_op_num_threads = 0
    log_severity_level = 2
    log_verbosity_level = 0
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_profiling = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Do nothing: every input shape gets a plan of its own."""


def providers_of(backend: str) -> list[str]:
    """The providers of a back end that has been resolved, best first."""
    return [WEBGL_PROVIDER, CPU_PROVIDER] if backend == "webgl" else [CPU_PROVIDER]


def choose_backend(providers: Sequence[Any] | None, backend: str) -> str:
    """The back end for a session's arguments, resolved.

    Providers of other runtimes stand for "the best there is". So does the CPU's, which scripts
    name out of habit; `backend="numpy"` is the way to keep off the GPU.
    """
    if isinstance(providers, str):
        providers = [providers]
    names = [item[0] if isinstance(item, tuple | list) else item for item in providers or ()]
    for name in names:
        if not isinstance(name, str) or not name.endswith("ExecutionProvider"):
            raise ValueError(
                f"providers={providers!r} must hold names from {providers_of('webgl')}"
            )
    return resolve_backend("webgl" if backend == "auto" and names == [WEBGL_PROVIDER] else backend)


def get_available_providers() -> list[str]:
    """The providers that work here, best first.

    >>> get_available_providers()[-1]
    'CPUExecutionProvider'
    """
    return providers_of(device_info()["backend"])


def get_device() -> str:
    """Whether models run on the "GPU" or the "CPU" here.

    >>> get_device() in ("GPU", "CPU")
    True
    """
    return "GPU" if WEBGL_PROVIDER in get_available_providers() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Accepted for onnxruntime's sake: pyconv logs nothing.

    >>> set_default_logger_severity(3)
    """
