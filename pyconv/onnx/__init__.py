"""Whole networks from ONNX files, behind onnxruntime's Python API.

`reader` turns a file into the records of `model`, whose nodes name entries of `operators`.
`tracing` runs the nodes on `symbols` to cut them into stages, and `session` replays the stages.
"""

from pyconv.onnx.model import NodeArg
from pyconv.onnx.options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from pyconv.onnx.session import InferenceSession

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
