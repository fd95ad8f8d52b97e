"""GL objects that are deleted with their last Python reference, and the ledger that counts them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyconv.core.layout import TextureSpec
from pyconv.errors import ShaderError
from pyconv.kernels.shader import Kernel
from pyconv.webgl.bridge import GL, lost, to_js

_FORMATS = {
    "float32": ("RGBA32F", "RGBA", "FLOAT"),
    "float16": ("RGBA16F", "RGBA", "FLOAT"),
    "float32x1": ("R32F", "RED", "FLOAT"),
    "float16x1": ("R16F", "RED", "FLOAT"),
    "int32": ("RGBA32I", "RGBA_INTEGER", "INT"),
}
# In one call. Browsers stage each transfer in a buffer of its size; 16 MiB went up and came back
# twice as fast in four calls as in one.
TRANSFER_BYTES = 4 << 20
_UNWRITTEN = 0x7FC0DEAD  # a NaN that no arithmetic makes
_serials = itertools.count()  # unlike an `id`, a serial never stands for a second object


@dataclass
class Ledger:
    """What one context holds."""

    textures: int = 0
    framebuffers: int = 0
    programs: int = 0
    bytes_held: int = 0
    peak_bytes: int = 0
    unchecked: bool = False  # something was made since the last look at the error flag

    def hold(self, size: int) -> None:
        self.bytes_held += size
        self.peak_bytes = max(self.peak_bytes, self.bytes_held)
        self.unchecked = True


class Texture:
    """A texture array, with the framebuffers that draw into it."""

    def __init__(self, gl: GL, ledger: Ledger, spec: TextureSpec) -> None:
        self.gl, self.ledger, self.spec, self.bytes = gl, ledger, spec, spec.bytes
        self._framebuffers: dict[tuple[int, int], Any] = {}
        self.handle, self.serial = gl.createTexture(), next(_serials)
        ledger.textures += 1
        ledger.hold(spec.bytes)
        kind = gl.TEXTURE_2D_ARRAY
        gl.bindTexture(kind, self.handle)
        gl.texStorage3D(kind, 1, getattr(gl, _FORMATS[spec.format][0]), *spec[:3])
        gl.texParameteri(kind, gl.TEXTURE_MIN_FILTER, gl.NEAREST)
        gl.texParameteri(kind, gl.TEXTURE_MAG_FILTER, gl.NEAREST)
        gl.texParameteri(kind, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE)
        gl.texParameteri(kind, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE)

    def __del__(self) -> None:
        for framebuffer in self._framebuffers.values():
            self.gl.deleteFramebuffer(framebuffer)
        self.gl.deleteTexture(self.handle)
        self.ledger.framebuffers -= len(self._framebuffers)
        self.ledger.textures -= 1
        self.ledger.bytes_held -= self.bytes

    def framebuffer(self, first: int, count: int) -> Any:
        """The framebuffer of `count` layers from `first` on."""
        gl = self.gl
        framebuffer = self._framebuffers.get((first, count))
        if framebuffer is not None:
            return framebuffer
        framebuffer = self._framebuffers[first, count] = gl.createFramebuffer()
        self.ledger.framebuffers += 1
        self.ledger.unchecked = True
        gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer)
        attachments = [gl.COLOR_ATTACHMENT0 + index for index in range(count)]
        for layer, attachment in enumerate(attachments, first):
            gl.framebufferTextureLayer(gl.FRAMEBUFFER, attachment, self.handle, 0, layer)
        gl.drawBuffers(to_js(attachments))
        return framebuffer

    def write(self, array: np.ndarray, shape: TextureSpec) -> None:
        """Upload an array's elements in order, as the texels of a texture of `shape`."""
        gl, row = self.gl, 4 * shape.width
        elements = (array if array.flags.aligned else array.copy()).ravel()
        whole = len(elements) // row
        pieces = [(0, elements[: whole * row])] if whole else []
        if len(elements) > whole * row:
            last = np.zeros(row, elements.dtype)
            last[: len(elements) - whole * row] = elements[whole * row :]
            pieces.append((whole, last))
        _, layout, scalar = _FORMATS[shape.format]
        kind, types = gl.TEXTURE_2D_ARRAY, (getattr(gl, layout), getattr(gl, scalar))
        gl.bindTexture(kind, self.handle)
        for first, piece in pieces:
            for start, page, top, rows in bands(shape, first, first + len(piece) // row):
                band = piece[(start - first) * row :][: rows * row]
                gl.lend(band, gl.texSubImage3D, kind, 0, 0, top, page, shape.width, rows, 1, *types)

    def read(self, into: np.ndarray, width: int, page: int, top: int) -> None:
        """Fill a float32 vector with whole rows of one layer.

        A lost context reads back nothing and raises nothing, so a marker shows that data came.
        """
        gl, marks = self.gl, into.view(np.uint32)
        marks[-1] = _UNWRITTEN
        gl.bindFramebuffer(gl.FRAMEBUFFER, self.framebuffer(page, 1))
        gl.lend(into, gl.readPixels, 0, top, width, len(into) // (4 * width), gl.RGBA, gl.FLOAT)
        if marks[-1] == _UNWRITTEN or gl.isContextLost():
            raise lost()


def bands(shape: TextureSpec, start: int, stop: int) -> list[tuple[int, int, int, int]]:
    """Rows `start` to `stop` as transfers: (first row, layer, row in the layer, count)."""
    most = max(TRANSFER_BYTES // (16 * shape.width), 1)
    found = []
    while start < stop:
        page, top = divmod(start, shape.height)
        count = min(most, stop - start, shape.height - top)
        found.append((start, page, top, count))
        start += count
    return found


class UniformBuffer:
    """A buffer of uniform blocks."""

    def __init__(self, gl: GL, ledger: Ledger, contents: np.ndarray) -> None:
        self.gl, self.ledger, self.bytes = gl, ledger, contents.nbytes
        self.handle, self.serial = gl.createBuffer(), next(_serials)
        ledger.hold(self.bytes)
        gl.bindBuffer(gl.UNIFORM_BUFFER, self.handle)
        gl.lend(
            contents.ravel(), lambda data: gl.bufferData(gl.UNIFORM_BUFFER, data, gl.STATIC_DRAW)
        )

    def __del__(self) -> None:
        self.gl.deleteBuffer(self.handle)
        self.ledger.bytes_held -= self.bytes


class ShaderProgram:
    """A program. Making one only starts its compilation, so that several compile at once."""

    def __init__(self, gl: GL, ledger: Ledger, vertex: Any, kernel: Kernel) -> None:
        self.gl, self.ledger = gl, ledger
        self._glsl, self._samplers = kernel.glsl, kernel.samplers
        self.handle = gl.createProgram()
        self._fragment = gl.createShader(gl.FRAGMENT_SHADER)
        ledger.programs += 1
        ledger.unchecked = True
        if not self.handle or not self._fragment:
            raise lost()
        gl.shaderSource(self._fragment, kernel.glsl)
        gl.compileShader(self._fragment)
        gl.attachShader(self.handle, vertex)
        gl.attachShader(self.handle, self._fragment)
        gl.linkProgram(self.handle)

    def __del__(self) -> None:
        self.gl.deleteProgram(self.handle)
        self.gl.deleteShader(self._fragment)
        self.ledger.programs -= 1

    @cached_property
    def sizes(self) -> Any:
        """The location of that uniform. This waits for the link, and sets the samplers' units."""
        gl = self.gl
        if not gl.getProgramParameter(self.handle, gl.LINK_STATUS):
            log = gl.getShaderInfoLog(self._fragment) or gl.getProgramInfoLog(self.handle)
            if gl.isContextLost() or not log:
                raise lost()
            numbered = (f"{n:4} {line}" for n, line in enumerate(self._glsl.splitlines(), 1))
            raise ShaderError("\n".join(["the driver refused a shader:", log, *numbered]))
        gl.useProgram(self.handle)
        for unit, name in enumerate(self._samplers):
            gl.uniform1i(gl.getUniformLocation(self.handle, f"{name}_texture"), unit)
        return gl.getUniformLocation(self.handle, "sizes")
