"""The crossing to JavaScript: a WebGL2 context, and numpy memory as typed arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyconv.errors import ContextLostError, WebGLUnavailableError

Call: TypeAlias = tuple[Any, ...]  # a method of the context, and its arguments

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

    Methods and constants are looked up once, which is 3x cheaper than each time.
    """

    def __init__(self, context: Any) -> None:
        self.context = context
        self.lend = Heap().lend

    def one_by_one(self, calls: list[Call]) -> Callable[[], object]:
        """A function that makes the calls."""
        return lambda: [method(*arguments) for method, *arguments in calls]

    def all_at_once(self, calls: list[Call]) -> Callable[[], object]:
        """A function that makes the calls in one crossing. Making it costs more than the calls.

        It has `forEach` call each bound method. That adds one argument, which WebGL ignores if
        the optional ones are given.
        """
        import js

        bound = to_js([method.bind(self.context, *arguments) for method, *arguments in calls])
        call = js.Function.prototype.call
        return partial(bound.forEach, call, call)

    def close(self) -> None:
        """Give the context back: a page has only a few."""
        if not self.isContextLost() and (control := self.getExtension("WEBGL_lose_context")):
            control.loseContext()

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.context, name)
        setattr(self, name, member)
        return member


def lost() -> ContextLostError:
    """The error for a context that went away in mid-run."""
    return ContextLostError("the browser took the WebGL context away")


def open_context() -> GL:
    """A new WebGL2 context."""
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
    return GL(context)


def to_js(value: Any) -> Any:
    """A copy that JavaScript owns: an Array of a list, or a typed array of a numpy vector."""
    from pyodide.ffi import to_js

    return to_js(value)


class Heap:
    """The wasm heap, through which WebGL reads and writes numpy's own memory.

    Borrowing each array through a proxy costs five times as much as a view of the heap.
    """

    def __init__(self) -> None:
        import js

        self._views = {"f": js.Float32Array.new, "i": js.Int32Array.new}
        self._buffer = self._find()

    def lend(self, array: np.ndarray, call: Callable[..., object], *arguments: object) -> None:
        """Make a repeatable call whose last argument is a contiguous array, as a typed array.

        Growth of the heap detaches its buffer, even in mid-call; then the call is made again.
        """
        view, address = self._views[array.dtype.kind], array.__array_interface__["data"][0]
        while True:
            if not self._buffer.byteLength:
                self._buffer = self._find()
            call(*arguments, view(self._buffer, address, array.size))
            if self._buffer.byteLength:
                return

    @staticmethod
    def _find() -> Any:
        from pyodide.ffi import create_proxy

        proxy = create_proxy(bytearray(1))
        borrowed = proxy.getBuffer()
        try:
            return borrowed.data.buffer
        finally:
            borrowed.release()
            proxy.destroy()
