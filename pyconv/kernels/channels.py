"""The sum over a group's input channels at one tap, for the `direct` and `indexmap` kernels."""

from __future__ import annotations

from pyconv.kernels.dense import multiply_add
from pyconv.kernels.epilogue import sum_name
from pyconv.kernels.shader import FETCH_COST, Shader, block
from pyconv.kernels.weights import WeightOrder, Weights


def plain_order(shape: tuple[int, ...], groups: int) -> WeightOrder:
    """One tap to a step, with a slice of inputs where a texel's four filters share them."""
    filters, channels = shape[0] // groups, shape[1]
    shared = groups == 1 or filters % 4 == channels % 4 == 0
    return WeightOrder(shape, taps=1, slices=1, lanes=min(channels, 4) if shared else 1)


def gathers(order: WeightOrder, groups: int) -> bool:
    """Whether each of a texel's four filters must fetch the channels of its own group."""
    return groups > 1 and order.lanes == 1 and order.shape[:2] != (groups, 1)


def channel_cost(shader: Shader, order: WeightOrder) -> int:
    """The work of one cell."""
    return order.steps * (4 + 2 * shader.target.pixels) * FETCH_COST


def sum_channels(shader: Shader, groups: int, weights: Weights) -> tuple[str, str]:
    """A statement to put first, and the statements that add one `tap` to each pixel's sum.

    They find each pixel's input in `ivec2 source<pixel>`: its cell, and its place in the cell.
    """
    order, pixels = weights.order, range(shader.target.pixels)
    filters, channels = order.shape[0] // groups, order.shape[1]
    inputs = shader.size("group_inputs", order.inputs)
    shader.define("vec4 x_at(ivec2 from, int slice) { return x_fetch(from.x, from.y, slice); }")

    def step(lanes: int, *statements: str) -> list[str]:
        rows = [f"vec4 w{lane} = {weights.texel('here', lane)};" for lane in range(lanes)]
        return [weights.seek_chunk("tap", "i", inputs), *rows, *statements]

    if filters == channels == 1:
        products = (f"{sum_name(p)} += w0 * x_at(source{p}, at.group);" for p in pixels)
        return "const int i = 0;", "\n".join(step(1, *products))
    group_filters = shader.size("group_filters", filters)
    if gathers(order, groups):
        shader.define("""\
vec4 x_gather(ivec2 from, ivec4 c) {
    ivec4 slice = c >> 2, lane = c & 3;
    return vec4(x_at(from, slice.x)[lane.x], x_at(from, slice.y)[lane.y],
                x_at(from, slice.z)[lane.z], x_at(from, slice.w)[lane.w]);
}""")
        products = (f"{sum_name(p)} += w0 * x_gather(source{p}, first + i);" for p in pixels)
        first = f"ivec4 first = (at.c + ivec4(0, 1, 2, 3)) / {group_filters} * {inputs};"
        return first, block(f"for (int i = 0; i < {inputs}; i++)", *step(1, *products))

    def one_slice(lanes: int) -> list[str]:
        rows = [f"w{lane}" for lane in range(lanes)]
        fetches = [f"vec4 in{p} = x_at(source{p}, first + i);" for p in pixels]
        return step(lanes, *fetches, *(multiply_add(sum_name(p), rows, f"in{p}") for p in pixels))

    whole, rest = divmod(channels, 4)
    parts = []
    if whole:
        count = shader.size("whole_slices", whole)
        parts.append(block(f"for (int i = 0; i < {count}; i++)", *one_slice(4)))
    if rest:
        parts.append(block("/* the last channels */", f"int i = {inputs} - 1;", *one_slice(rest)))
    return f"int first = at.c / {group_filters} * {inputs};", "\n".join(parts)
