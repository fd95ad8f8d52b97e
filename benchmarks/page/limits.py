"""The device's own limits, from a bare WebGL2 context: its multiply-add peak and its round trip."""

import functools
import time
from dataclasses import dataclass
from typing import Any

import js
import numpy as np
from pyodide.ffi import to_js

from benchmarks.page.runners import milliseconds_since
from benchmarks.page.timing import sample_median, sample_resident
from benchmarks.workload import TimeBox

VERTEX_SHADER = """#version 300 es
void main() { gl_Position = vec4(gl_VertexID / 2 * 4 - 1, gl_VertexID % 2 * 4 - 1, 0, 1); }
"""
# `one` is 1.0, which the compiler cannot know, so each sum counts the steps that really ran.
PEAK_SHADER = """#version 300 es
precision highp float;
uniform float one;
uniform int rounds;
out vec4 result;
void main() {{
  vec4 factor = max(vec4(one), -gl_FragCoord.xyzw);
  vec4 term = max(vec4(one), -gl_FragCoord.yzwx);
  {declarations}
  for (int round = 0; round < rounds; round++) {{
    {steps}
  }}
  result = {total};
}}
"""
COPY_SHADER = """#version 300 es
precision highp float;
uniform highp sampler2D source;
out vec4 result;
void main() { result = texelFetch(source, ivec2(gl_FragCoord.xy), 0); }
"""
VECTOR_STEPS = 4096  # vec4 multiply-adds per fragment


@dataclass(frozen=True)
class PeakShape:
    """`sums` independent vec4 sums, each advanced `unroll` times per round by a `form` of step."""

    sums: int
    unroll: int
    form: str

    def __str__(self) -> str:
        return f"{self.sums} sums, unrolled {self.unroll} times, {self.form.format(sum='sum')}"

    def glsl(self) -> str:
        names = [f"sum{index}" for index in range(self.sums)]
        declarations = [
            f"vec4 {name} = vec4(0, 1, 2, 3) + {index}.0 * term;"
            for index, name in enumerate(names)
        ]
        steps = [f"{name} = {self.form.format(sum=name)};" for name in names] * self.unroll
        return PEAK_SHADER.format(
            declarations=" ".join(declarations), steps="\n".join(steps), total=" + ".join(names)
        )

    def expected(self) -> np.ndarray:
        return np.arange(4) * self.sums + sum(range(self.sums)) + VECTOR_STEPS


PEAK_SHAPES = (
    PeakShape(2, 64, "{sum} * factor + term"),
    PeakShape(4, 32, "{sum} * one + term"),
    PeakShape(8, 8, "{sum} * factor.x + term"),
    PeakShape(8, 32, "{sum} * one + term"),
    PeakShape(16, 16, "{sum} * one + term.x"),
)


class Context:
    """A WebGL2 context that draws into one square float texture."""

    def __init__(self, side: int) -> None:
        self.gl = gl = js.OffscreenCanvas.new(1, 1).getContext("webgl2")
        gl.getExtension("EXT_color_buffer_float")
        gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer())
        target = self.bind_new_texture(side)
        gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, target, 0)
        gl.viewport(0, 0, side, side)

    def bind_new_texture(self, side: int) -> Any:
        gl = self.gl
        texture = gl.createTexture()
        gl.bindTexture(gl.TEXTURE_2D, texture)
        gl.texStorage2D(gl.TEXTURE_2D, 1, gl.RGBA32F, side, side)
        for name in (gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER):
            gl.texParameteri(gl.TEXTURE_2D, name, gl.NEAREST)
        return texture

    def use(self, fragment_shader: str) -> Any:
        gl = self.gl
        program = gl.createProgram()
        for kind, text in (
            (gl.VERTEX_SHADER, VERTEX_SHADER),
            (gl.FRAGMENT_SHADER, fragment_shader),
        ):
            shader = gl.createShader(kind)
            gl.shaderSource(shader, text)
            gl.compileShader(shader)
            gl.attachShader(program, shader)
        gl.linkProgram(program)
        if not gl.getProgramParameter(program, gl.LINK_STATUS):
            raise RuntimeError(f"the shader did not compile: {gl.getShaderInfoLog(shader)}")
        gl.useProgram(program)
        return program

    def read(self, side: int, pixels: Any) -> np.ndarray:
        self.gl.readPixels(0, 0, side, side, self.gl.RGBA, self.gl.FLOAT, pixels)
        return np.frombuffer(pixels.to_bytes(), np.float32)


async def describe_device() -> dict[str, str]:
    gl = Context(1).gl
    renderer = gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL)
    versions = await js.navigator.userAgentData.getHighEntropyValues(to_js(["fullVersionList"]))
    version = next(item.version for item in versions.fullVersionList if item.brand == "Chromium")
    return {"renderer": renderer, "browser": f"Chromium {version}"}


async def measure_peak(side: int, box: TimeBox) -> dict[str, float]:
    """The GFLOP/s of each shape of shader."""
    context, pixel = Context(side), js.Float32Array.new(4)
    gl = context.gl

    async def run(shape: PeakShape, index: int, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            # The flush keeps a tiled GPU from dropping a draw that the next one covers.
            gl.drawArrays(gl.TRIANGLES, 0, 3)
            gl.flush()
        found = context.read(1, pixel)
        ms = milliseconds_since(start)
        np.testing.assert_array_equal(found, shape.expected())
        return ms

    rates = {}
    for shape in PEAK_SHAPES:
        program = context.use(shape.glsl())
        gl.uniform1f(gl.getUniformLocation(program, "one"), 1)
        rounds = VECTOR_STEPS // (shape.sums * shape.unroll)
        gl.uniform1i(gl.getUniformLocation(program, "rounds"), rounds)
        await run(shape, 0, 1)
        timing = await sample_resident(functools.partial(run, shape), box)
        rates[str(shape)] = side * side * VECTOR_STEPS * 8 / timing.ms / 1e6
    return rates


async def measure_round_trip(box: TimeBox) -> float:
    """The milliseconds to upload 256 bytes, copy them in one draw and read them back."""
    side = 4
    context, pixels = Context(side), js.Float32Array.new(side * side * 4)
    gl = context.gl
    context.bind_new_texture(side)
    context.use(COPY_SHADER)
    arrays = [np.full(side * side * 4, value, np.float32) for value in (1, 2)]
    uploads = [to_js(array) for array in arrays]

    async def sample(index: int) -> float:
        start = time.perf_counter()
        gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, side, side, gl.RGBA, gl.FLOAT, uploads[index])
        gl.drawArrays(gl.TRIANGLES, 0, 3)
        found = context.read(side, pixels)
        ms = milliseconds_since(start)
        np.testing.assert_array_equal(found, arrays[index])
        return ms

    await sample(0)
    return (await sample_median(sample, box)).ms
