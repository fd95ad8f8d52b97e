"""The scaffolding of a fragment shader: its sizes, samplers, helpers and outputs.

Sizes reach a shader as uniforms, so that one compiled program serves many shapes. Only what
changes the code, such as a kernel's width or the block of a cell, is written into the text.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyconv.core import special
from pyconv.core.layout import Layout, Limits, ceil_div

VERTEX_SHADER = """\
#version 300 es
// One triangle that covers the viewport.
void main() { gl_Position = vec4((gl_VertexID & 1) * 4 - 1, (gl_VertexID & 2) * 2 - 1, 0, 1); }
"""

FETCH_COST = 31  # the multiply-adds that an H100 does in the time of one RGBA32F fetch


class Kernel(NamedTuple):
    """A shader and what a draw of it needs."""

    title: str
    glsl: str
    sizes: dict[str, int]  # the uniforms, in order; `first_cell` comes first and is set per draw
    samplers: tuple[str, ...]  # in the order of their texture units
    target: Layout
    cost: int  # multiply-adds per cell, fetches included

    def uniforms(self, first_cell: int) -> np.ndarray:
        """The value of the `sizes` uniform."""
        values = [first_cell, *list(self.sizes.values())[1:]]
        return np.array(values + [0] * (-len(values) % 4), np.int32)

    @property
    def listing(self) -> str:
        """The shader with the values of its sizes, for people to read."""
        values = "".join(f"// {name} = {value}\n" for name, value in self.sizes.items())
        return f"{self.glsl}\n// The sizes of this draw:\n{values}"


class Shader:
    """A shader under construction, which writes one cell of `target` per fragment.

    A `ragged` one clears the pixels past the end of x even if there are none, to serve any width.
    """

    def __init__(self, title: str, target: Layout, limits: Limits, ragged: bool = False) -> None:
        self.title = title
        self.target = target
        self.limits = limits
        self.ragged = ragged
        self.sizes = {"first_cell": 0}
        self.samplers: list[str] = []
        self.opening: list[str] = []  # statements that run before all others
        self._definitions: dict[str, None] = {}

    def size(self, name: str, value: int) -> str:
        """Declare an integer uniform, and give its name."""
        self.sizes[name] = value
        return name

    def real(self, name: str, value: float) -> str:
        """Declare a float uniform, and give an expression for it."""
        return f"intBitsToFloat({self.size(f'{name}_bits', _bits(value))})"

    def define(self, text: str) -> None:
        """Add a declaration above `main`, once."""
        self._definitions[text] = None

    def finish(self, main: str, cost: int) -> Kernel:
        """Put the text together. In `main`, `at` is this fragment's cell."""
        finding = self._find_cell()  # declares the last sizes
        sizes, copies = self._name_sizes()
        locate = block("Cell locate()", *copies, *finding)
        code = "\n\n".join([*self._definitions, locate, main])
        outputs = "\n".join(
            f"layout(location = {index}) out vec4 out{index};"
            for index in range(self.target.grid.depth)
        )
        glsl = f"""\
#version 300 es
// {self.title}: each fragment writes {self.target.pixels} pixel(s) of \
{4 * self.target.slices} channels.
precision highp float;
precision highp int;

uniform ivec4 sizes[{ceil_div(len(self.sizes), 4)}];
{sizes}

{outputs}

// A cell's batch item, slice group, depth and row, its first channel and x, and its column.
struct Cell {{ int n, group, z, y, c, x, column; }};

{_with_helpers(code)}
"""
        return Kernel(self.title, glsl, self.sizes, tuple(self.samplers), self.target, cost)

    def _name_sizes(self) -> tuple[str, list[str]]:
        """The declarations of the sizes' names, and the statements that give them their values."""
        homes = {name: f"sizes[{i // 4}].{'xyzw'[i % 4]}" for i, name in enumerate(self.sizes)}
        if not self.limits.software:
            return "\n".join(f"#define {name} {home}" for name, home in homes.items()), []
        # On SwiftShader, MobileNetV2 runs 8% faster if each uniform is read only once.
        copies = [f"{name} = {home};" for name, home in homes.items()]
        return "\n".join(f"int {name};" for name in homes), copies

    def _find_cell(self) -> list[str]:
        """The statements that work out and return this fragment's cell."""
        target = self.target
        n, _, depth, height, _ = target.frame
        steps = list(self.opening)
        if target.flat:
            steps.append("at.group = cell;")
        else:
            digits = [("column", target.columns), ("y", height), ("z", depth), ("n", n)]
            *inner, last = digits[:1] + [digit for digit in digits[1:] if digit[1] > 1]
            if target.groups > 1:
                plane = self.size("out_plane", target.plane)
                steps += [f"at.group = cell / {plane};", f"cell -= at.group * {plane};"]
            for name, count in inner:
                size = self.size(f"out_{name}_count", count)
                steps += [f"rest = cell / {size};", f"at.{name} = cell - rest * {size};"]
                steps.append("cell = rest;")
            steps.append(f"at.{last[0]} = cell;")
        width = self.size("out_row_cells", target.grid.width)
        return [
            f"int cell = first_cell + int(gl_FragCoord.y) * {width} + int(gl_FragCoord.x), rest;",
            "Cell at = Cell(0, 0, 0, 0, 0, 0, 0);",
            *steps,
            f"at.c = at.group * {4 * target.slices};",
            f"at.x = at.column * {target.pixels};",
            "return at;",
        ]


def lines(statements: Iterable[str], depth: int) -> str:
    """Statements, one to a line, for a slot that stands `depth` levels deep."""
    return "\n".join(filter(None, statements)).replace("\n", "\n" + "    " * depth)


def block(head: str, *statements: str) -> str:
    """A braced block, such as a loop."""
    return f"{head} {{\n    {lines(statements, 1)}\n}}"


def plus(expression: str, number: int) -> str:
    """`expression + number`, written as a person would."""
    return f"{expression} {'-' if number < 0 else '+'} {abs(number)}" if number else expression


def divide(expression: str, divisor: int) -> tuple[str, str]:
    """The quotient and the remainder of a name that is not negative."""
    if divisor == 1:
        return expression, "0"
    if divisor & (divisor - 1) == 0:  # software renderers do not turn a division into a shift
        return f"({expression} >> {divisor.bit_length() - 1})", f"({expression} & {divisor - 1})"
    return f"({expression} / {divisor})", f"({expression} - {expression} / {divisor} * {divisor})"


def literal(number: float) -> str:
    """A float as GLSL, infinities and NaN included."""
    if abs(number) <= 3.4028234e38:
        return repr(float(number)) if number >= 0 else f"({float(number)!r})"
    return f"uintBitsToFloat({_bits(number) & 0xFFFFFFFF:#x}u)"


def _bits(number: float) -> int:
    """A float32's bits, as an int32."""
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.int32))


def _with_helpers(code: str) -> str:
    for name, helper in reversed(special.GLSL.items()):
        if f"{name}(" in code:
            code = f"{helper}\n\n{code}"
    return code
