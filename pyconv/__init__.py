"""GPU convolutions and conv nets for Python in the browser."""

from typing import TYPE_CHECKING

from pyconv import layers
from pyconv.comparison import compare
from pyconv.errors import (
    ContextLostError,
    ModelError,
    PyconvError,
    ShaderError,
    WebGLUnavailableError,
)
from pyconv.functions import (
    conv,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    explain,
    gemm,
    to_gpu,
)
from pyconv.runtime import Tensor
from pyconv.runtime.backend import device_info, release, set_memory_budget, synchronize

if TYPE_CHECKING:
    from pyconv.onnx import (
        ExecutionMode,
        GraphOptimizationLevel,
        InferenceSession,
        NodeArg,
        RunOptions,
        SessionOptions,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )

__all__ = [
    "ContextLostError",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelError",
    "NodeArg",
    "PyconvError",
    "RunOptions",
    "SessionOptions",
    "ShaderError",
    "Tensor",
    "WebGLUnavailableError",
    "compare",
    "conv",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "device_info",
    "explain",
    "gemm",
    "get_available_providers",
    "get_device",
    "layers",
    "release",
    "set_default_logger_severity",
    "set_memory_budget",
    "synchronize",
    "to_gpu",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        """Import the ONNX front end at its first use, so that `import pyconv` stays quick."""
        if name not in __all__:
            raise AttributeError(f"module 'pyconv' has no attribute {name!r}")
        from pyconv import onnx

        return getattr(onnx, name)

    def __dir__():
        return sorted({*globals(), *__all__})
