"""Tensors joined along one axis of the frame."""

from __future__ import annotations

from pyconv.core.layout import frame_of
from pyconv.core.view import CHANNEL_AXIS, View
from pyconv.kernels.access import AXES, declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, block

MOST_PARTS = 8  # in one draw; WebGL2 promises 16 texture units


def concat(shader: Shader, axis: int, parts: list[View]) -> Kernel:
    """Join `parts` along frame axis `axis`."""
    along = AXES[axis]
    across_texels = axis == CHANNEL_AXIS and any(
        frame_of(part.shape)[axis] % 4 for part in parts[:-1]
    )
    steps = ["vec4 value = vec4(0.0);"]
    start = 0
    for index, part in enumerate(parts):
        name, frame = f"part{index}", frame_of(part.shape)
        declare_reader(shader, name, part, frame, aligned=not across_texels or start % 4 == 0)
        first = shader.size(f"{name}_start", start)
        start += frame[axis]
        stop = shader.size(f"{name}_stop", start)
        position = ", ".join(f"{each} - {first}" if each == along else each for each in AXES)
        read = f"{name}_read({position})"
        if across_texels:  # later parts overwrite the lanes past this one's end
            mine = f"greaterThanEqual(c + ivec4(0, 1, 2, 3), ivec4({first}))"
            take = f"value = mix(value, {read}, {mine});"
            steps.append(block(f"if (c + 3 >= {first} && c < {stop})", take))
        else:
            steps.append(f"if ({along} >= {first} && {along} < {stop}) value = {read};")
    return finish_per_texel(shader, "\n".join([*steps, "return value;"]), Epilogue(), 8)
