"""One WebGL2 context with its caches. A lost context is replaced by a new `Device`."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import Counter, OrderedDict
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from pyconv.core.layout import TextureSpec
from pyconv.errors import ContextLostError, WebGLUnavailableError
from pyconv.kernels.shader import VERTEX_SHADER, Kernel
from pyconv.planner.plan import Plan
from pyconv.webgl.bridge import lost, open_context
from pyconv.webgl.parameters import ParameterCache
from pyconv.webgl.probe import probe, renderer_name
from pyconv.webgl.resources import Ledger, ShaderProgram, Texture

POOL_BYTES = 512 << 20
POOL_TEXTURES = 128
RECENT_PROGRAMS = 256
# Pyodide serves shorter sleeps without a timer, and then Chromium is ever slower to see a fence.
POLL_SECONDS = 0.003
FENCE_SECONDS = 60  # after which the caller goes on, and blocks

totals: Counter[str] = Counter()  # draws, uploads, readbacks and compiles, over all contexts


class Device:
    """A probed context, a pool of idle textures, and the programs and weights that are in use."""

    def __init__(self) -> None:
        self.gl = gl = open_context()
        self.ledger = Ledger()
        self._vertex = gl.createShader(gl.VERTEX_SHADER)
        if not self._vertex:
            raise lost()
        gl.shaderSource(self._vertex, VERTEX_SHADER)
        gl.compileShader(self._vertex)
        gl.disable(gl.DITHER)
        gl.getExtension("KHR_parallel_shader_compile")
        try:
            self.limits = probe(gl, self.ledger, self._vertex)
        except WebGLUnavailableError:
            gl.close()
            raise
        self.renderer = renderer_name(gl)
        self.parameters = ParameterCache(gl, self.ledger)
        self.bindings: WeakKeyDictionary[Plan, Any] = WeakKeyDictionary()
        self.queued = 0  # multiply-adds since the last flush
        self.bytes_pooled = 0
        self.bytes_in_tensors = 0
        self._pool: dict[TextureSpec, list[Texture]] = {}  # least recently used first
        self._pooled = 0
        self._programs: WeakValueDictionary[str, ShaderProgram] = WeakValueDictionary()
        self._recent: OrderedDict[str, ShaderProgram] = OrderedDict()
        self._marker: Texture | None = None

    def program(self, kernel: Kernel) -> ShaderProgram:
        """The kernel's program, which may still be compiling."""
        program = self._programs.get(kernel.glsl)
        if program is None:
            program = ShaderProgram(self.gl, self.ledger, self._vertex, kernel)
            self._programs[kernel.glsl] = program
            totals["compiles"] += 1
            self.gl.flush()  # the browser compiles while Python goes on
        self._recent[kernel.glsl] = program
        self._recent.move_to_end(kernel.glsl)
        if len(self._recent) > RECENT_PROGRAMS:
            self._recent.popitem(last=False)
        return program

    def reuse(self, spec: TextureSpec) -> Texture | None:
        """An idle texture of exactly this spec, with arbitrary contents."""
        idle = self._pool.get(spec)
        if not idle:
            return None
        texture = idle.pop()
        if not idle:
            self._pool.pop(spec, None)
        self.bytes_pooled -= texture.bytes
        self._pooled -= 1
        return texture

    def recycle(self, texture: Texture) -> None:
        """Keep a texture for later, and let the oldest go if the pool is full."""
        spec = texture.spec
        if texture.bytes > POOL_BYTES:
            return
        self._pool[spec] = [*self._pool.pop(spec, ()), texture]
        self.bytes_pooled += texture.bytes
        self._pooled += 1
        while self.bytes_pooled > POOL_BYTES or self._pooled > POOL_TEXTURES:
            self.reuse(next(iter(self._pool)))

    def shrink(self, goal: int) -> None:
        """Free idle textures, then weights, until at most `goal` bytes are held, if that can be."""
        while self._pool and self.ledger.bytes_held > goal:
            self.reuse(next(iter(self._pool)))
        if self.ledger.bytes_held > goal:
            self.parameters.clear()
            self.bindings.clear()

    def check(self) -> None:
        """Raise if anything failed. This stalls, so it follows only the making of new objects."""
        gl = self.gl
        errors: set[int] = set()
        while len(errors) < 8 and (error := gl.getError()) and error not in errors:
            errors.add(error)
        self.ledger.unchecked = False
        if gl.isContextLost() or gl.CONTEXT_LOST_WEBGL in errors:
            raise lost()
        if errors:  # drivers also report a texture that is too large as an invalid call
            codes = ", ".join(f"{error:#x}" for error in sorted(errors))
            raise MemoryError(f"the GPU refused an allocation (WebGL error {codes})")

    def flush(self) -> None:
        """Have the GPU start on what it was given."""
        gl, self.queued = self.gl, 0
        # ANGLE on Vulkan puts a flush off while draws keep to one target, unless a fence follows.
        gl.deleteSync(gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0))
        gl.flush()

    def synchronize(self) -> None:
        """Block until the GPU has done all that it was given."""
        if self._marker is None:
            self._marker = Texture(self.gl, self.ledger, TextureSpec(1, 1, 1, "float32"))
        self._marker.read(np.empty(4, np.float32), 1, 0, 0)

    async def drain(self) -> None:
        """Wait for the GPU without blocking the event loop."""
        gl = self.gl
        fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0)
        gl.flush()
        deadline = time.monotonic() + FENCE_SECONDS
        try:
            while fence and time.monotonic() < deadline:
                await asyncio.sleep(POLL_SECONDS)
                if gl.clientWaitSync(fence, 0, 0) != gl.TIMEOUT_EXPIRED:
                    break
        finally:
            if fence:
                gl.deleteSync(fence)

    def close(self) -> None:
        """Drop the caches and the context."""
        self.shrink(0)
        self._recent.clear()
        self.gl.close()


class _Shared:
    device: Device | None = None
    failure: str | None = None  # why the first context could not be had


def opened() -> Device | None:
    """The shared device, if there is one."""
    return _Shared.device


def current() -> Device:
    """The shared device, made at first use and again after a loss."""
    device = _Shared.device
    if device is not None and not device.gl.isContextLost():
        return device
    if _Shared.failure is not None:
        raise WebGLUnavailableError(_Shared.failure)
    if device is not None:
        device.close()
    for _ in range(3):
        try:
            with contextlib.suppress(ContextLostError):
                _Shared.device = Device()
                return _Shared.device
        except WebGLUnavailableError as error:
            if device is None:  # after a loss, the browser may yet relent
                _Shared.failure = str(error)
            raise
    raise WebGLUnavailableError("the browser takes each new WebGL2 context away at once")


def close() -> None:
    """Drop the shared device."""
    if _Shared.device is not None:
        _Shared.device.close()
    _Shared.device = _Shared.failure = None
