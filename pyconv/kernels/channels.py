"""The sum over a group's input channels at one tap, for the kernels that write one texel."""

from __future__ import annotations

from pyconv.kernels.access import declare_lane
from pyconv.kernels.dense import multiply_add
from pyconv.kernels.shader import FETCH_COST, Shader, block
from pyconv.kernels.weights import WeightOrder, Weights


def plain_order(shape: tuple[int, ...], groups: int) -> WeightOrder:
    """One tap to a step, with a slice of inputs where a texel's four filters share them."""
    filters, channels = shape[0] // groups, shape[1]
    shared = groups == 1 or filters % 4 == channels % 4 == 0
    return WeightOrder(shape, taps=1, slices=1, lanes=min(channels, 4) if shared else 1)


def channel_cost(order: WeightOrder) -> int:
    """The work of one output texel."""
    return order.steps * 6 * FETCH_COST


def sum_channels(shader: Shader, groups: int, weights: Weights) -> tuple[str, str]:
    """A statement to put first, and those that add `tap` of input (`cell`, `pixel`) to `sum0_0`."""
    order = weights.order
    filters, channels = order.shape[0] // groups, order.shape[1]
    inputs = shader.size("group_inputs", order.inputs)
    seek = weights.seek_chunk("tap", "i", inputs)
    if filters == channels == 1:
        product = f"sum0_0 += {weights.texel('here', 0)} * x_fetch(cell, pixel, at.group);"
        return "const int i = 0;", f"{seek}\n{product}"
    group_filters = shader.size("group_filters", filters)
    if groups > 1 and order.lanes == 1:  # each of the four filters may lie in another group
        declare_lane(shader)
        gathered = ",\n    ".join(
            f"lane(x_fetch(cell, pixel, c.{lane} >> 2), c.{lane})" for lane in "xyzw"
        )
        return f"ivec4 first = (at.c + ivec4(0, 1, 2, 3)) / {group_filters} * {inputs};", block(
            f"for (int i = 0; i < {inputs}; i++)",
            seek,
            "ivec4 c = first + i;",
            f"sum0_0 += {weights.texel('here', 0)} * vec4(\n    {gathered});",
        )

    def one_slice(lanes: int) -> list[str]:
        rows = [f"w{lane}" for lane in range(lanes)]
        fetches = [f"vec4 w{lane} = {weights.texel('here', lane)};" for lane in range(lanes)]
        texel = "vec4 texel = x_fetch(cell, pixel, first + i);"
        return [seek, texel, *fetches, multiply_add("sum0_0", rows, "texel")]

    whole, rest = divmod(channels, 4)
    parts = []
    if whole:
        count = shader.size("whole_slices", whole)
        parts.append(block(f"for (int i = 0; i < {count}; i++)", *one_slice(4)))
    if rest:
        parts.append(block("/* the last channels */", f"int i = {inputs} - 1;", *one_slice(rest)))
    return f"int first = at.c / {group_filters} * {inputs};", "\n".join(parts)
