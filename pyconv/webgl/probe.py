"""What a context can really do, found by trying."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyconv.core.layout import Limits, TextureSpec, make_layout
from pyconv.errors import ShaderError, WebGLUnavailableError
from pyconv.kernels.access import OUTSIDE, declare_cells
from pyconv.kernels.shader import Kernel, Shader, lines
from pyconv.webgl.bridge import GL, lost, to_js
from pyconv.webgl.resources import Ledger, ShaderProgram, Texture

LONGEST_SIDE = 8192  # enough for the largest texture that pyconv makes
_SOFTWARE = ("swiftshader", "llvmpipe", "softpipe", "lavapipe", "basic render", "software")
_SAMPLE = np.array([1 + 2.0**-23, -3e30, 2.0**-100, 7], np.float32)  # only float32 holds these


def renderer_name(gl: GL) -> str:
    """The GPU's name, as far as the browser tells."""
    name = gl.getParameter(gl.RENDERER)
    if name == "WebKit WebGL" and (debug := gl.getExtension("WEBGL_debug_renderer_info")):
        name = gl.getParameter(debug.UNMASKED_RENDERER_WEBGL)
    return str(name)


def probe(gl: GL, ledger: Ledger, vertex: Any) -> Limits:
    """The limits of a context; WebGLUnavailableError if it cannot compute in float32."""
    if not gl.getExtension("EXT_color_buffer_float"):
        if gl.isContextLost():
            raise lost()
        raise WebGLUnavailableError("this WebGL2 cannot draw floats: no EXT_color_buffer_float")
    names = (
        "MAX_TEXTURE_SIZE",
        "MAX_ARRAY_TEXTURE_LAYERS",
        "MAX_DRAW_BUFFERS",
        "MAX_COLOR_ATTACHMENTS",
        "MAX_UNIFORM_BLOCK_SIZE",
    )
    side, layers, buffers, attachments, uniform_bytes = (
        gl.getParameter(getattr(gl, name)) for name in names
    )
    if gl.isContextLost():
        raise lost()
    renderer = renderer_name(gl).lower()
    software, samples = any(word in renderer for word in _SOFTWARE), "swiftshader" in renderer
    side = min(1 << int(side).bit_length() - 1, LONGEST_SIDE)
    # iPhones report 8 draw buffers but take 4 or 2 of RGBA32F.
    for targets in (count for count in (8, 4, 2, 1) if count <= min(buffers, attachments)):
        zero_outside = _try_targets(gl, ledger, vertex, targets)
        if zero_outside is not None:
            uniform_bytes = min(int(uniform_bytes), 1 << 16)
            return Limits(
                side, int(layers), targets, uniform_bytes, zero_outside, software, samples
            )
    if gl.isContextLost():
        raise lost()
    raise WebGLUnavailableError("this WebGL2 driver failed a test of drawing exact float32 values")


def _try_targets(gl: GL, ledger: Ledger, vertex: Any, targets: int) -> bool | None:
    """None if a draw into so many targets fails; else whether fetches outside give zeros."""
    spec = TextureSpec(2, 1, 1, "float32")
    source, target = Texture(gl, ledger, spec), Texture(gl, ledger, spec._replace(layers=targets))
    source.write(np.tile(_SAMPLE, 2), spec)
    gl.bindFramebuffer(gl.FRAMEBUFFER, target.framebuffer(0, targets))
    if gl.checkFramebufferStatus(gl.FRAMEBUFFER) != gl.FRAMEBUFFER_COMPLETE:
        return None
    kernel = _probe_kernel(targets)
    program = ShaderProgram(gl, ledger, vertex, kernel)
    try:
        sizes = program.sizes
    except ShaderError:
        return None
    gl.useProgram(program.handle)
    gl.uniform4iv(sizes, to_js(kernel.uniforms(0)))
    gl.bindTexture(gl.TEXTURE_2D_ARRAY, source.handle)
    gl.viewport(0, 0, 2, 1)
    gl.drawArrays(gl.TRIANGLES, 0, 3)
    result = np.empty(8, np.float32)
    target.read(result, 2, targets - 1, 0)
    if gl.getError() or not np.array_equal(result[:4], _SAMPLE * 2.0 ** (targets - 1)):
        return None
    return not result[4:].any()


def _probe_kernel(targets: int) -> Kernel:
    """The first fragment copies a texel. The second sums what windows fetch in their padding."""
    limits = Limits(zero_outside=True)
    shader = Shader(
        "probe", make_layout((1, 4, 1, 1, 2 * targets), limits, "float32", targets), limits
    )
    shader.define(OUTSIDE)
    declare_cells(shader, "x", make_layout((1, 4, 1, 1, 2), limits, "float32"), padded=True)
    main = f"""\
void main() {{
    int column = locate().column;
    vec4 value = x_fetch(column * OUTSIDE, 0, 0);
    if (column == 1) value = abs(value) + abs(x_fetch(2 * OUTSIDE + column, 0, 0));
    {lines((f"out{index} = value * {1 << index}.0;" for index in range(targets)), 1)}
}}"""
    return shader.finish(main, 1)
