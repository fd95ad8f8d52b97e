"""A run's passes as lists of GL calls, in stretches between which the GPU may be flushed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyconv.planner.draws import LONGEST_DRAW, cut_into_draws
from pyconv.planner.plan import Buffer, Parameter, Pass, UniformSpec
from pyconv.webgl.bridge import GL, Call, to_js
from pyconv.webgl.resources import ShaderProgram

# The GPU starts on nothing until it is flushed, and a flush costs as much as a few draws. So one
# follows each upload, and each millisecond of work, counted in multiply-adds.
FLUSH_COST = 1_000_000_000
PASS_COST = 25_000_000
# The GPU runs a stretch of small passes while the browser decodes the next, but it waits for the
# first. So the limit on a stretch's passes starts low, and doubles.
FIRST_PASSES = 3
MOST_PASSES = 12


class Stretch(NamedTuple):
    """Draws that set all the state they need, so that other work may come before them."""

    play: Callable[[], object]
    cost: int  # in multiply-adds
    draws: int
    passes: int  # that end in it


class _Draw(NamedTuple):
    first_layer: int
    viewport: tuple[int, int, int, int]
    sizes: Any  # an Int32Array
    block: tuple[int, int] | None  # the offset and the size in the uniform buffer
    cost: int


class BoundPass:
    """A pass with its GL arguments worked out. `index` tells the place of each resource."""

    def __init__(
        self, each: Pass, program: ShaderProgram, index: dict[Buffer | Parameter, int]
    ) -> None:
        grid, spec = each.kernel.target.grid, each.uniforms and each.uniforms.spec
        sizes = [
            to_js(each.kernel.uniforms((page * grid.height - each.top) * grid.width))
            for page in range(grid.pages)
        ]
        self.draws = [
            _Draw(
                draw.page * grid.depth,
                draw.viewport,
                sizes[draw.page],
                (draw.block * spec.stride, spec.stride) if isinstance(spec, UniformSpec) else None,
                draw.cost,
            )
            for draw in cut_into_draws(each)
        ]
        self._program, self._layers = program, grid.depth
        self._sources = [index[source] for source in each.sources]
        self._uniforms = index[each.uniforms] if each.uniforms else -1
        self._target = index[each.target]

    def calls(self, gl: GL, resources: list[Any], draw: _Draw, last: _Draw | None) -> list[Call]:
        """The calls of one draw. `last` is the draw of this pass just before it, if any."""
        calls: list[Call] = []
        if last is None:
            calls.append((gl.useProgram, self._program.handle))
            for unit, source in enumerate(self._sources):
                calls.append((gl.activeTexture, gl.TEXTURE0 + unit))
                calls.append((gl.bindTexture, gl.TEXTURE_2D_ARRAY, resources[source].handle))
        if last is None or last.first_layer != draw.first_layer:
            framebuffer = resources[self._target].framebuffer(draw.first_layer, self._layers)
            calls.append((gl.bindFramebuffer, gl.FRAMEBUFFER, framebuffer))
            calls.append((gl.uniform4iv, self._program.sizes, draw.sizes, 0, 0))
        if draw.block and (last is None or last.block != draw.block):
            buffer = resources[self._uniforms].handle
            calls.append((gl.bindBufferRange, gl.UNIFORM_BUFFER, 0, buffer, *draw.block))
        return [*calls, (gl.viewport, *draw.viewport), (gl.drawArrays, gl.TRIANGLES, 0, 3)]


def write_stretches(
    gl: GL,
    passes: Sequence[BoundPass],
    resources: list[Any],
    player: Callable[[list[Call]], Callable[[], object]],
) -> Iterator[Stretch]:
    """Cut the passes where a flush is due, and before a stretch would outlast the longest draw."""
    calls: list[Call] = []
    cost = draws = ended = 0
    most = FIRST_PASSES
    for each in passes:
        last = None
        for draw in each.draws:
            due = last is None and (cost + ended * PASS_COST > FLUSH_COST or ended == most)
            if calls and (due or cost + draw.cost > LONGEST_DRAW):
                yield Stretch(player(calls), cost, draws, ended)
                calls, last, most = [], None, min(2 * most, MOST_PASSES)
                cost = draws = ended = 0
            calls += each.calls(gl, resources, draw, last)
            last, cost, draws = draw, cost + draw.cost, draws + 1
        ended += 1
    if calls:
        yield Stretch(player(calls), cost, draws, ended)
