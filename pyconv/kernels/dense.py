"""The tuned convolution: several pixels and slices per fragment, through several render targets.

A shader is bound by its fetches. Here each weight fetched serves every pixel of the cell, and each
input serves every tap and slice, so that a fetch feeds up to 17 multiply-adds.
"""

from __future__ import annotations

from pyconv.core.geometry import Window
from pyconv.core.layout import Layout
from pyconv.kernels.epilogue import Epilogue, start_sums, store, sum_name
from pyconv.kernels.shader import FETCH_COST, Kernel, Shader, block, lines
from pyconv.kernels.weights import Weights
from pyconv.kernels.window import Walk


def multiply_add(total: str, weights: list[str], texel: str) -> str:
    """Add a matrix times a texel. As one chain it is all fused multiply-adds; `mat4 *` is not."""
    terms = " + ".join(
        f"{row} * {texel}.{lane}" for row, lane in zip(weights, "xyzw", strict=False)
    )
    return f"{total} = {total} + {terms};"


def dense(
    shader: Shader, window: Window, groups: int, x: Layout, weights: Weights, epilogue: Epilogue
) -> Kernel:
    """Convolve `x`. Each of the groups starts on a slice of x and on a cell of the output."""
    target, order = shader.target, weights.order
    walk = Walk(shader, window, x)
    whole, rest = divmod(order.shape[1], 4)
    inputs = shader.size("in_slices", order.inputs)
    first = "0"
    if groups > 1 or (whole > 1 and not weights.uniform):  # one program serves a sum in parts too
        first = f"at.group / {shader.size('group_cells', target.groups // groups)} * {inputs}"

    def one_slice(slice_: str, lanes: int) -> list[str]:
        def use(tap: int, pairs: list[tuple[int, str]]) -> list[str]:
            statements = []
            for out in range(target.slices):
                rows = [f"w{order.place(tap, lane, out)}" for lane in range(lanes)]
                statements += [
                    f"vec4 {row} = {weights.texel('here', int(row[1:]))};" for row in rows
                ]
                statements += [multiply_add(sum_name(pixel, out), rows, x) for pixel, x in pairs]
            return statements

        seek = weights.seek_chunk("chunk", slice_, inputs)
        return [seek, walk.taps(f"first_slice + {slice_}", use)]

    channels = []
    if whole > 1:
        count = shader.size("whole_slices", whole)
        channels.append(block(f"for (int s = 0; s < {count}; s++)", *one_slice("s", 4)))
    elif whole:
        channels.append(block("/* channels 0 to 3 */", *one_slice("0", 4)))
    if rest:
        channels.append(block("/* the last channels */", *one_slice(f"{inputs} - 1", rest)))

    main = f"""\
void main() {{
    Cell at = locate();
    int first_slice = {first};
    {lines([weights.open(), start_sums(shader, weights.bias)], 1)}

    {lines([walk.loops(*channels)], 1)}

    {lines(store(shader, epilogue), 1)}
}}"""
    step = (len(walk.chunk.inputs) + order.run) * FETCH_COST + 4 * order.run * target.pixels
    return shader.finish(main, order.steps * step)
