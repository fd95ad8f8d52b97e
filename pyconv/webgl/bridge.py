"""The crossing to JavaScript: a WebGL2 context, and numpy memory as typed arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from pyconv.errors import WebGLUnavailableError

IN_BROWSER = sys.platform == "emscripten"

_OPTIONS = {
    "alpha": False,
    "antialias": False,
    "depth": False,
    "stencil": False,
    "powerPreference": "high-performance",
}


class GL:
    """A context that makes the crossing cheap: each call costs 2 to 5 microseconds.

    Methods and constants are looked up once, which is 3x cheaper than each time, and the `use_`
    methods skip a call that would change nothing. All such state must be set through them.
    """

    def __init__(self, context: Any) -> None:
        self.context = context
        self._program = self._framebuffer = self._viewport = None
        self._unit = 0
        self._textures: list[Any] = [None] * 16

    def use_program(self, handle: Any) -> None:
        if handle is not self._program:
            self._program = handle
            self.useProgram(handle)

    def use_framebuffer(self, handle: Any) -> None:
        if handle is not self._framebuffer:
            self._framebuffer = handle
            self.bindFramebuffer(self.FRAMEBUFFER, handle)

    def use_viewport(self, viewport: Any) -> None:
        if viewport != self._viewport:
            self._viewport = viewport
            self.viewport(*viewport)

    def use_texture(self, handle: Any, unit: int | None = None) -> None:
        """Bind a texture array to a unit; by default the active one, for uploading."""
        unit = self._unit if unit is None else unit
        if handle is not self._textures[unit]:
            if unit != self._unit:
                self._unit = unit
                self.activeTexture(self.TEXTURE0 + unit)
            self._textures[unit] = handle
            self.bindTexture(self.TEXTURE_2D_ARRAY, handle)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.context, name)
        setattr(self, name, member)
        return member


def open_context() -> GL:
    """A new WebGL2 context that can draw into float textures."""
    if not IN_BROWSER:
        raise WebGLUnavailableError(
            f"WebGL2 needs Pyodide in a browser, and this Python runs on {sys.platform}"
        )
    import js

    if not hasattr(js, "OffscreenCanvas"):
        raise WebGLUnavailableError(
            "WebGL2 is missing: this JavaScript runtime has no OffscreenCanvas"
        )
    options = js.Object.new()
    for name, value in _OPTIONS.items():
        setattr(options, name, value)
    context = js.OffscreenCanvas.new(1, 1).getContext("webgl2", options)
    if not context:
        raise WebGLUnavailableError(
            "the browser gave no WebGL2 context: it is turned off, blocked for this GPU, "
            "or blocked for this page after a GPU reset"
        )
    if not context.getExtension("EXT_color_buffer_float"):
        raise WebGLUnavailableError("this WebGL2 cannot draw floats: no EXT_color_buffer_float")
    return GL(context)


def to_js(value: Any) -> Any:
    """A copy that JavaScript owns: an Array of a list, or a typed array of a numpy vector."""
    from pyodide.ffi import to_js

    return to_js(value)


class Borrowed:
    """A contiguous array's own memory as a typed array, for the length of a `with` block.

    Growth of the wasm heap detaches the typed array, so the block must allocate nothing large.
    """

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __enter__(self) -> Any:
        from pyodide.ffi import create_proxy

        self._proxy = create_proxy(self._array)
        self._buffer = self._proxy.getBuffer()
        return self._buffer.data

    def __exit__(self, *_: object) -> None:
        self._buffer.release()
        self._proxy.destroy()
