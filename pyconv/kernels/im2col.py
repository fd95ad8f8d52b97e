"""The patch matrix of a convolution (im2col, or vol2col in 3-D), for `matmul` to multiply."""

from __future__ import annotations

from pyconv.core.geometry import Window
from pyconv.core.layout import ceil_div, frame_of
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, lines
from pyconv.kernels.window import inside, three_axes


def im2col(shader: Shader, window: Window, groups: int, x: View, first: int) -> Kernel:
    """Gather the patches of the output positions from `first` on, counted across the batch.

    `x` is `(N * groups, C / groups, *spatial)`. The target's n is the group, its x the position,
    and its c the (tap, channel), with each tap's channels padded with zeros to a whole slice.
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
        stride = shader.size(f"stride_{name}", axis.stride)
        dilation = shader.size(f"dilation_{name}", axis.dilation)
        shift = f"(tap % {taps} * {dilation} - {shader.size(f'before_{name}', axis.before)})"
        if axis.transposed:
            steps.append(f"int i{name} = position % {outputs} - {shift};")
            steps.append(
                f"i{name} = i{name} < 0 || i{name} % {stride} != 0 ? -1 : i{name} / {stride};"
            )
        else:
            steps.append(f"int i{name} = position % {outputs} * {stride} + {shift};")
        steps.append(f"position /= {outputs};\ntap /= {taps};")
    padded = shader.size("padded_channels", 4 * ceil_div(x.shape[1], 4))
    body = f"""\
int position = {shader.size("first_position", first)} + x;
int tap = c / {padded}, channel = c - tap * {padded};
{lines(steps, 0)}
if (!({" && ".join(inside(shader, name, axis) for name, axis in axes.items())})) return vec4(0.0);
vec4 texel = x_read(position * {shader.size("groups", groups)} + n, channel, iz, iy, ix);
bvec4 real = lessThan(channel + ivec4(0, 1, 2, 3), ivec4({shader.size("channels", x.shape[1])}));
return mix(vec4(0.0), texel, real);"""
    return finish_per_texel(shader, body, Epilogue(), 12)
