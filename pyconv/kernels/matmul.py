"""The packed matrix product behind `gemm`, the im2col method, and ONNX's Gemm and MatMul."""

from __future__ import annotations

from pyconv.core.layout import frame_of
from pyconv.core.view import View
from pyconv.kernels.access import declare_reader
from pyconv.kernels.dense import multiply_add
from pyconv.kernels.epilogue import Epilogue, start_sums, store, sum_name
from pyconv.kernels.shader import FETCH_COST, Kernel, Shader, block, lines, plus


def matmul(shader: Shader, a: View, b: View, parts: int, epilogue: Epilogue) -> Kernel:
    """Multiply `(B, M, K)` by `(B, K, N)`.

    All three matrices are given transposed, so that a texel holds four neighbours of a row:
    `a` as `(B, K, M)`, `b` as `(B, N, K)` and the target as `(B, N, M)`. With several `parts`, the
    target holds its slices once for each part of K.
    """
    target = shader.target
    declare_reader(shader, "a", a, frame_of(a.shape))
    declare_reader(shader, "b", b, frame_of(b.shape))
    whole, rest = divmod(a.shape[1] // parts, 4)
    count = shader.size("whole_inner", 4 * whole)
    start = "int first = 0, c = at.c;"
    if parts > 1:
        cells = shader.size("part_cells", target.groups // parts)
        start = f"int first = at.group / {cells} * {count}, c = at.group % {cells} * 4;"

    def one_slice(lanes: int) -> list[str]:
        statements = [
            f"vec4 a{row} = a_read(at.n, k, 0, 0, {plus('at.x', row)});"
            for row in range(target.pixels)
        ]
        for out in range(target.slices):
            names = [f"b{out}_{lane}" for lane in range(lanes)]
            statements += [
                f"vec4 {name} = b_read(at.n, {plus('c', 4 * out)}, 0, 0, {plus('k', lane)});"
                for lane, name in enumerate(names)
            ]
            statements += [
                multiply_add(sum_name(row, out), names, f"a{row}") for row in range(target.pixels)
            ]
        return statements

    products = [block(f"for (int k = first; k < first + {count}; k += 4)", *one_slice(4))]
    if rest:
        products.append(block("/* the last terms */", f"int k = {count};", *one_slice(rest)))

    main = f"""\
void main() {{
    Cell at = locate();
    {start}
    {lines([start_sums(shader, lambda _: "vec4(0.0)")], 1)}

    {lines(products, 1)}

    {lines(store(shader, epilogue), 1)}
}}"""
    step = (target.pixels + 4 * target.slices) * FETCH_COST + 16 * target.grid.depth
    return shader.finish(main, (whole + 1) * step)
