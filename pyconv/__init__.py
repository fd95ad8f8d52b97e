"""GPU convolutions and conv nets for Python in the browser."""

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

__all__ = [
    "ContextLostError",
    "ModelError",
    "PyconvError",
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
    "layers",
    "release",
    "set_memory_budget",
    "synchronize",
    "to_gpu",
]
