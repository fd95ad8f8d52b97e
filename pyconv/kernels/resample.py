"""A table lookup along axes of the frame: gathering, padding and resizing."""

from __future__ import annotations

import math

import numpy as np

from pyconv.core.layout import Grid, frame_of
from pyconv.core.operations import Taps
from pyconv.core.view import CHANNEL_AXIS, View
from pyconv.kernels.access import AXES, declare_grid, declare_reader
from pyconv.kernels.epilogue import Epilogue, finish_per_texel
from pyconv.kernels.shader import Kernel, Shader, block, literal


def tap_table(all_taps: tuple[Taps, ...]) -> np.ndarray:
    """One texel for each tap of each axis in turn: its index, and the bits of its weight."""
    table = np.zeros((sum(taps.indices.size for taps in all_taps), 4), np.int32)
    table[:, 0] = np.concatenate([taps.indices.ravel() for taps in all_taps])
    weights = [
        np.ones(t.indices.size) if t.weights is None else t.weights.ravel() for t in all_taps
    ]
    table[:, 1] = np.concatenate(weights).astype(np.float32).view(np.int32)
    return table


def resample(shader: Shader, axes: dict[int, Taps], fill: float, x: View, table: Grid) -> Kernel:
    """Resample `x`; `axes` maps frame axes to their taps, in the table's order."""
    per_lane = CHANNEL_AXIS in axes
    declare_reader(shader, "x", x, frame_of(x.shape), aligned=not per_lane)
    declare_grid(shader, "table", table)
    shader.define("ivec4 entry(int i) { return table_load(table_place(i)); }")
    position = ", ".join(f"tap_{a}.x" if index in axes else a for index, a in enumerate(AXES))
    weighted = [AXES[axis] for axis, taps in axes.items() if taps.weights is not None]
    weight = "".join(f"intBitsToFloat(tap_{name}.y) * " for name in weighted)
    loops = f"value {'+=' if weighted else '='} {weight}x_read({position});"
    steps = []
    start = 0
    for axis, taps in axes.items():
        name = AXES[axis]
        count = shader.size(f"taps_{name}", taps.indices.shape[1])
        steps += [
            f"int first_{name} = {shader.size(f'table_{name}', start)} + {name} * {count};",
            f"ivec4 tap_{name} = entry(first_{name});",
            f"if (tap_{name}.x < 0) return vec4({literal(fill)});",
        ]
        start += taps.indices.size
        if taps.indices.shape[1] > 1:
            loops = block(
                f"for (int k{name} = 0; k{name} < {count}; k{name}++)",
                f"tap_{name} = entry(first_{name} + k{name});",
                block(f"if (tap_{name}.x >= 0)", loops),
            )
    body = "\n".join([*steps, "vec4 value = vec4(0.0);", loops, "return value;"])
    if per_lane:
        shader.define(block("vec4 one_channel(int n, int c, int z, int y, int x)", body))
        lanes = ",\n    ".join(f"one_channel(n, c + {lane}, z, y, x).x" for lane in range(4))
        body = f"return vec4(\n    {lanes});"
    reads = math.prod(taps.indices.shape[1] for taps in axes.values())
    return finish_per_texel(shader, body, Epilogue(), 12 * reads)
