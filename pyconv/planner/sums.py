"""A kernel of long sums, drawn whole or in parts that a second pass adds."""

from __future__ import annotations

from collections.abc import Callable

from pyconv.core.geometry import Shape
from pyconv.core.layout import Layout, ceil_div
from pyconv.kernels.epilogue import Epilogue
from pyconv.kernels.parts import add_parts
from pyconv.planner.blocking import Block
from pyconv.planner.builder import Builder
from pyconv.planner.plan import Placed


def draw_sums(
    builder: Builder,
    shape: Shape,
    block: Block,
    epilogue: Epilogue,
    extra: Placed | None,
    draw: Callable[[Layout, Shape, Epilogue], Placed],
) -> Placed:
    """The finished sums. `draw` adds the kernel's pass; `extra` is the epilogue's operand."""
    target = builder.layout(shape, block)
    if block.parts == 1:
        return draw(target, shape, epilogue)
    apart = (shape[0], block.parts * 4 * ceil_div(shape[1], 4), *shape[2:])
    sums = draw(builder.layout(apart, block, "float32"), apart, Epilogue(adjustable=True))
    kernel = add_parts(builder.shader("add parts", target), sums.view.layout, epilogue)
    return builder.draw(kernel, shape, x=sums, extra=extra)
