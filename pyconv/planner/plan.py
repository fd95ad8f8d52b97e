"""The records of a plan: what a device uploads, draws and reads back for one graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from pyconv.core.geometry import Shape
from pyconv.core.layout import TextureSpec
from pyconv.core.operations import Movement
from pyconv.core.view import View
from pyconv.kernels.shader import Kernel


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor's claim on a texture of at least `spec`. Buffers may share one over time."""

    spec: TextureSpec


class Placed(NamedTuple):
    """A value on the GPU."""

    buffer: Buffer | Parameter
    view: View


class Source(NamedTuple):
    """Host data: the graph's input of that index, or a constant; then some movements."""

    origin: int | np.ndarray
    shape: Shape  # of the origin
    movements: tuple[Movement, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    """Data that is packed on the host and kept on the GPU between runs.

    `pack` takes the sources' arrays and gives the contents: a texture's texels in order, or the
    floats of a uniform buffer. Equal sources, `recipe` and `spec` mean equal contents.
    """

    sources: tuple[Source, ...]
    recipe: Hashable
    pack: Callable[..., np.ndarray]
    spec: TextureSpec | UniformSpec


class UniformSpec(NamedTuple):
    """A uniform buffer of `blocks`, `stride` bytes apart: one for each slice group."""

    blocks: int
    stride: int

    @property
    def bytes(self) -> int:
        return self.blocks * self.stride


class Pass(NamedTuple):
    """One kernel run over all of its target. `sources` follow the kernel's samplers."""

    kernel: Kernel
    sources: tuple[Buffer | Parameter, ...]
    target: Buffer
    uniforms: Parameter | None
    name: str
    shape: Shape
    top: int = 0  # its first row in the target, which other passes may share


@dataclass(frozen=True)
class Step:
    """One step of a run, for people to read. `ms` is set by profiling."""

    kind: Literal["upload", "draw", "readback", "numpy"]
    kernel: str
    name: str
    shape: Shape
    glsl: str = ""
    ms: float | None = None


class Transfer(NamedTuple):
    """An input or an output of the graph, and where it lies."""

    position: int
    placed: Placed
    resident: bool  # a Tensor, so nothing is copied
    name: str
    convert: Callable[[np.ndarray], np.ndarray] | None = None  # between the array and the texels


@dataclass(frozen=True, eq=False)
class Plan:
    """A graph, ready to replay. `slots` are the scratch textures and `homes` maps into them."""

    inputs: tuple[Transfer, ...]
    passes: tuple[Pass, ...]
    outputs: tuple[Transfer, ...]
    parameters: tuple[Parameter, ...]
    slots: tuple[TextureSpec, ...]
    homes: dict[Buffer, int]

    @cached_property
    def host_inputs(self) -> set[int]:
        """The positions of the inputs that are uploaded, or packed into parameters."""
        origins = [source.origin for each in self.parameters for source in each.sources]
        uploaded = {end.position for end in self.inputs if not end.resident}
        return uploaded | {origin for origin in origins if isinstance(origin, int)}

    @cached_property
    def readbacks(self) -> list[list[Transfer]]:
        """The outputs that are read back, with those that share a buffer together."""
        together: dict[Buffer | Parameter, list[Transfer]] = {}
        for end in self.outputs:
            if not end.resident:
                together.setdefault(end.placed.buffer, []).append(end)
        return list(together.values())

    @cached_property
    def bytes(self) -> int:
        """The GPU memory of a run, apart from inputs that are already there."""
        return sum(spec.bytes for spec in (*self.slots, *(p.spec for p in self.parameters)))

    def steps(self) -> list[Step]:
        """The uploads, the passes and the readbacks, in order."""

        def copies(kind: Literal["upload", "readback"], ends: tuple[Transfer, ...]) -> list[Step]:
            return [Step(kind, kind, e.name, e.placed.view.shape) for e in ends if not e.resident]

        draws = [
            Step("draw", p.kernel.title, p.name, p.shape, p.kernel.listing) for p in self.passes
        ]
        return [*copies("upload", self.inputs), *draws, *copies("readback", self.outputs)]
