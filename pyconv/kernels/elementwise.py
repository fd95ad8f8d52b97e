"""A function of broadcast tensors. With one operand it is the copy that changes a layout."""

from __future__ import annotations

from pyconv.core.activations import FUNCTIONS
from pyconv.core.operations import Elementwise
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, lines


def elementwise(shader: Shader, operation: Elementwise, operands: list[View]) -> Kernel:
    """Combine operands that all have the target's number of elements."""
    reads = []
    for name, view in zip("abc", operands, strict=False):
        declare_reader(shader, name, view, shader.target.frame)
        reads.append(f"vec4 {name}_value = {name}_read(n, c, z, y, x);")
    names = "abc"[: len(operands)]
    parameters = ", ".join(f"vec4 {name}" for name in names)
    shader.define(f"vec4 combine({parameters}) {{ return {FUNCTIONS[operation.function].glsl}; }}")
    body = f"""\
{lines(reads, 0)}
return combine({", ".join(f"{name}_value" for name in names)});"""
    return finish_per_texel(shader, body, Epilogue(operation.activation), 8 * len(operands))
