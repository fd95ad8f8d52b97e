"""Generated accessors, which hide a texture's layout from the kernels that read it."""

from __future__ import annotations

from pyconv.core.layout import Frame, Grid, Layout
from pyconv.core.view import CHANNEL_AXIS, Factor, View
from pyconv.kernels.shader import Shader, divide, lines, plus

AXES = "nczyx"
POSITION = "int n, int c, int z, int y, int x"

# A cell number plus up to three of these stays negative, and fetching it gives zeros.
OUTSIDE = "const int OUTSIDE = -(1 << 29);"


def declare_grid(shader: Shader, name: str, grid: Grid) -> None:
    """Declare `ivec3 name_place(cell)`, the first texel of a cell, and `name_load(place)`."""
    integer = grid.format == "int32"
    shader.samplers.append(name)
    shader.define(f"uniform highp {'i' * integer}sampler2DArray {name}_texture;")
    # The mask keeps the sign bit, so that a negative cell lands left of the texture.
    mask = shader.size(f"{name}_mask", grid.width - 1 - (1 << 31))
    shift = shader.size(f"{name}_shift", grid.width.bit_length() - 1)
    left = f"cell & {mask}" if grid.run == 1 else f"(cell & {mask}) * {grid.run}"
    place = f"{left}, cell >> {shift}, 0"
    if grid.pages > 1:
        page, row = divide(f"(cell >> {shift})", grid.height)
        place = f"{left}, {row}, {page} * {grid.depth}"
    shader.define(f"ivec3 {name}_place(int cell) {{ return ivec3({place}); }}")
    load = f"texelFetch({name}_texture, place, 0)"
    if shader.limits.samples and not integer:
        shader.define(f"vec2 {name}_scale;")
        shader.opening.append(f"{name}_scale = 1.0 / vec2(textureSize({name}_texture, 0));")
        load = f"texture({name}_texture, vec3((vec2(place) + 0.5) * {name}_scale, place.z))"
    shader.define(f"{'i' * integer}vec4 {name}_load(ivec3 place) {{ return {load}; }}")


def declare_cells(shader: Shader, name: str, layout: Layout, *, padded: bool = False) -> None:
    """Declare `name_fetch(cell, pixel, slice)` and `name_row(n, z, y)`, a row's first cell.

    With `padded`, a negative cell gives zeros.
    """
    declare_grid(shader, name, layout.grid)
    group, within = divide("slice", layout.slices)
    plane = "" if layout.flat else f" * {shader.size(f'{name}_plane', layout.plane)}"
    layer = "pixel" if layout.slices == 1 else f"{within} * {layout.pixels} + pixel"
    fetch = f"{name}_load(place)"
    if padded and (shader.limits.samples or not shader.limits.zero_outside):
        fetch = f"mix({fetch}, vec4(0.0), bvec4(cell < 0))"
    shader.define(f"""\
vec4 {name}_fetch(int cell, int pixel, int slice) {{
    ivec3 place = {name}_place(cell + {group}{plane}) + ivec3(0, 0, {layer});
    return {fetch};
}}""")
    _, _, depth, height, _ = layout.frame
    row = "n" if depth == 1 else f"(n * {shader.size(f'{name}_depth', depth)} + z)"
    row = f"({row} * {shader.size(f'{name}_height', height)} + y)"
    row = f"{row} * {shader.size(f'{name}_columns', layout.columns)}"
    shader.define(f"int {name}_row(int n, int z, int y) {{ return {row}; }}")


def reads_whole_texels(view: View, frame: Frame) -> bool:
    """Whether four channels of `frame`, from a multiple of four, are one texel of the view."""
    axes = view.split(frame)
    if axes is None or view.origin[CHANNEL_AXIS] % 4:
        return False
    others = [factor for factors in axes for factor in factors]
    if axes[CHANNEL_AXIS]:
        lanes = axes[CHANNEL_AXIS][-1]
        if lanes[1:] != (CHANNEL_AXIS, 1) or not _lanes_step_evenly(axes[CHANNEL_AXIS], True):
            return False
        others.remove(lanes)
    return all(factor.step % 4 == 0 for factor in others if factor.axis == CHANNEL_AXIS)


def declare_reader(
    shader: Shader, name: str, view: View, frame: Frame, *, aligned: bool = True
) -> None:
    """Declare `vec4 name_read(n, c, z, y, x)`: channels `c` to `c + 3` of a view seen as `frame`.

    `aligned` promises that `c` is a multiple of four. What lies outside the frame is arbitrary.
    """
    layout = view.layout
    declare_cells(shader, name, layout)
    column, pixel = divide("x", layout.pixels)
    cell = "0" if layout.flat else f"{name}_row(n, z, y) + {column}"
    shader.define(
        f"vec4 {name}_texel({POSITION}) {{ return {name}_fetch({cell}, {pixel}, c >> 2); }}"
    )
    axes = view.split(frame)
    steps, source = _trace(shader, name, view, frame, axes)
    channels = axes[CHANNEL_AXIS] if axes else []
    used = min(frame[CHANNEL_AXIS], 4) if aligned else 4

    def element(lane: int) -> str:
        shader.define(
            f"float {name}_number({POSITION}) {{ return {name}_texel(n, c, z, y, x)[c & 3]; }}"
        )
        moved = list(source)
        if lane:
            moved[channels[-1].axis] += f" + {lane} * {name}_c_step{len(channels) - 1}"
        return f"{name}_number({', '.join(moved)})"

    def gather(elements: list[str]) -> str:
        return "vec4(\n    " + ",\n    ".join(elements + ["0.0"] * (4 - len(elements))) + ")"

    if aligned and reads_whole_texels(view, frame):
        result = f"{name}_texel({', '.join(source)})"
    elif axes and not any(factor.step for factor in channels):
        result = f"vec4({element(0)})"
    elif axes and _lanes_step_evenly(channels, aligned):
        shader.size(f"{name}_c_step{len(channels) - 1}", channels[-1].step)
        result = gather([element(lane) for lane in range(used)])
    else:
        body = lines([*steps, f"return {element(0)};"], 1)
        shader.define(f"float {name}_element({POSITION}) {{\n    {body}\n}}")
        steps = []
        result = gather([f"{name}_element(n, {plus('c', lane)}, z, y, x)" for lane in range(used)])
    body = lines([*steps, f"return {result};"], 1)
    shader.define(f"vec4 {name}_read({POSITION}) {{\n    {body}\n}}")


def _lanes_step_evenly(channels: list[Factor], aligned: bool) -> bool:
    """Whether a texel's four channels differ in the last digit only."""
    return len(channels) == 1 or (aligned and channels[-1].size % 4 == 0)


def _trace(
    shader: Shader, name: str, view: View, frame: Frame, axes: list[list[Factor]] | None
) -> tuple[list[str], list[str]]:
    """Statements that split a position into digits, and the source position that those give."""
    steps = []
    if axes is None:
        index = "n"
        for axis, count in zip(AXES[1:], frame[1:], strict=True):
            index = f"({index} * {shader.size(f'{name}_{axis}_count', count)} + {axis})"
        steps.append(f"int i = {index};")
    terms: list[list[str]] = [
        [shader.size(f"{name}_first_{axis}", start)] if start else []
        for axis, start in zip(AXES, view.origin, strict=True)
    ]
    numbers = zip(AXES, axes, strict=True) if axes else [("i", list(view.factors))]
    for number, factors in numbers:
        rest = number
        for place in reversed(range(len(factors))):
            factor, digit = factors[place], rest
            if place:
                size = shader.size(f"{name}_{number}_size{place}", factor.size)
                digit, above = f"{number}_digit{place}", f"{number}_above{place}"
                steps.append(f"int {above} = {rest} / {size}, {digit} = {rest} - {above} * {size};")
                rest = above
            if factor.step == 1:
                terms[factor.axis].append(digit)
            elif factor.step:
                step = shader.size(f"{name}_{number}_step{place}", factor.step)
                terms[factor.axis].append(f"{digit} * {step}")
    return steps, [" + ".join(parts) or "0" for parts in terms]
