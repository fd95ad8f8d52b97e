"""The patch matrix of a convolution (im2col, or vol2col in 3-D), for `matmul` to multiply."""

from __future__ import annotations

from pyconv.core.geometry import Window
from pyconv.core.layout import ceil_div, frame_of
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, lines
from pyconv.kernels.window import input_of, inside, three_axes


def tap_lanes(channels: int) -> int:
    """The entries of a patch for each tap: whole slices, unless there is only one channel."""
    return 1 if channels == 1 else 4 * ceil_div(channels, 4)


def im2col(shader: Shader, window: Window, groups: int, x: View, first: int) -> Kernel:
    """Gather the patches of the output positions from `first` on, counted across the batch.

    `x` is `(N * groups, C / groups, *spatial)`. The target's n is the group, its x the position,
    and its c the (tap, channel), with each tap's channels padded with zeros to `tap_lanes`.
    """
    declare_reader(shader, "x", x, frame_of(x.shape))
    axes = dict(zip("zyx", three_axes(window), strict=True))
    steps = []
    for name, axis in reversed(axes.items()):
        if axis.size == 1 and axis.pointwise:
            steps.append(f"int i{name} = 0;")
            continue
        outputs = shader.size(f"outputs_{name}", axis.output)
        taps = shader.size(f"taps_{name}", axis.kernel)
        steps.append(input_of(shader, name, axis, f"position % {outputs}", f"tap % {taps}"))
        steps.append(f"position /= {outputs};\ntap /= {taps};")
    shader.define(f"""\
vec4 gather(int group, int position, int tap, int channel) {{
    position += {shader.size("first_position", first)};
    {lines(steps, 1)}
    vec4 texel = x_read(position * {shader.size("groups", groups)} + group, channel, iz, iy, ix);
    return {" && ".join(inside(shader, name, axis) for name, axis in axes.items())} \
? texel : vec4(0.0);
}}""")
    channels = x.shape[1]
    if channels == 1:
        body = f"return vec4({', '.join(f'gather(n, x, c + {lane}, 0).x' for lane in range(4))});"
    else:
        lanes = shader.size("tap_lanes", tap_lanes(channels))
        body = f"""\
int tap = c / {lanes}, channel = c - tap * {lanes};
bvec4 real = lessThan(channel + ivec4(0, 1, 2, 3), ivec4({shader.size("channels", channels)}));
return mix(vec4(0.0), gather(n, x, tap, channel), real);"""
    return finish_per_texel(shader, body, Epilogue(), 12)
