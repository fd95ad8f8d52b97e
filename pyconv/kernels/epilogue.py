"""The end of every kernel: an operand joined in, the activation, and the stores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyconv.core.activations import ACTIVATIONS, LINEAR, Activation
from pyconv.core.view import View
from pyconv.kernels.access import POSITION, declare_reader
from pyconv.kernels.shader import FETCH_COST, Kernel, Shader, lines, literal


class Epilogue(NamedTuple):
    """What happens to a sum `x` on its way out. `{0}` in `join` stands for the operand."""

    activation: Activation = LINEAR
    operand: View | None = None
    join: str = "x + {0}"
    adjustable: bool = False  # bounds are uniforms, so ReLU, clip and none share one program


def sum_name(pixel: int, slice_: int = 0) -> str:
    """The variable that gathers one texel of the cell."""
    return f"sum{pixel}_{slice_}"


def start_sums(shader: Shader, initial: Callable[[int], str]) -> str:
    """Declare the cell's sums; `initial` gives the first value for a slice."""
    target = shader.target
    return "\n".join(
        f"vec4 {sum_name(pixel, slice_)} = {sum_name(0, slice_) if pixel else initial(slice_)};"
        for slice_ in range(target.slices)
        for pixel in range(target.pixels)
    )


def _declare_finish(shader: Shader, epilogue: Epilogue) -> None:
    target = shader.target
    width = target.frame[4]
    steps = []
    operand = ""
    if epilogue.operand is not None:
        declare_reader(shader, "extra", epilogue.operand, target.frame)
        operand = "extra_read(at.n, at.c + 4 * slice, at.z, at.y, at.x + pixel)"
    if operand or "{0}" not in epilogue.join:
        steps.append(f"x = {epilogue.join.format(operand)};")
    if epilogue.adjustable and (bounds := epilogue.activation.bounds):
        steps.append(f"x = clip(x, {', '.join(map(shader.real, ('low', 'high'), bounds))});")
    elif epilogue.activation != LINEAR:
        formula = ACTIVATIONS[epilogue.activation.name].glsl
        steps.append(f"x = {formula.format(*map(literal, epilogue.activation.parameters))};")
    if target.grid.format.startswith("float16"):  # a store may truncate, which biases deep nets
        steps.append("x = nearest_half(x);")
    if width % target.pixels or (shader.ragged and target.pixels > 1):
        steps.append(f"if (at.x + pixel >= {shader.size('out_width', width)}) x = vec4(0.0);")
    body = lines([*steps, "return x;"], 1)
    shader.define(f"vec4 finish(vec4 x, Cell at, int pixel, int slice) {{\n    {body}\n}}")


def store(shader: Shader, epilogue: Epilogue) -> list[str]:
    """The statements that finish the cell's sums and write them."""
    _declare_finish(shader, epilogue)
    target = shader.target
    channels = target.frame[1]
    stores = []
    for slice_ in range(target.slices):
        # Where it is known that lanes go unused, dropping them lets the compiler drop their work.
        lanes = min(channels - 4 * slice_, 4) if target.groups == 1 else 4
        for pixel in range(target.pixels):
            result = f"finish({sum_name(pixel, slice_)}, at, {pixel}, {slice_})"
            if lanes < 1:
                result = "vec4(0.0)"
            elif lanes < 4:
                result = f"vec4({result}.{'xyz'[:lanes]}{', 0.0' * (4 - lanes)})"
            stores.append(f"out{slice_ * target.pixels + pixel} = {result};")
    return stores


def finish_per_texel(shader: Shader, body: str, epilogue: Epilogue, fetches: int) -> Kernel:
    """Finish a kernel whose `body` returns channels `c` to `c + 3` at position (n, c, z, y, x)."""
    shader.define(f"vec4 compute({POSITION}) {{\n    {lines([body], 1)}\n}}")
    _declare_finish(shader, epilogue)
    pixels = shader.target.pixels
    # A loop, because SwiftShader takes seconds to compile eight copies of a long `compute`.
    main = f"""\
void main() {{
    Cell at = locate();
    vec4 texels[{pixels}];
    for (int pixel = 0; pixel < {pixels}; pixel++) {{
        texels[pixel] = finish(compute(at.n, at.c, at.z, at.y, at.x + pixel), at, pixel, 0);
    }}
    {lines((f"out{pixel} = texels[{pixel}];" for pixel in range(pixels)), 1)}
}}"""
    return shader.finish(main, pixels * fetches * FETCH_COST)
