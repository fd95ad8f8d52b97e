"""Packed weights and tables on the GPU, and when they may be used again."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from pyconv.planner.plan import Parameter, UniformSpec
from pyconv.reference import evaluate
from pyconv.webgl.bridge import GL
from pyconv.webgl.resources import Ledger, Texture, UniformBuffer

Resource: TypeAlias = Texture | UniformBuffer

ARGUMENT_ENTRIES = 256
ARGUMENT_BYTES = 256 << 20
SAMPLED_WHOLE = 1024  # elements


# An argument's data, and whether it is *frozen*: never changed, so that its identity stands for it.
HostArray: TypeAlias = tuple[np.ndarray, bool]


class _Entry(NamedTuple):
    resource: Resource
    copies: list[tuple[int, bytes]]  # of the sources that may change in ways their sample misses
    watchers: list[object]  # weak references that drop the entry along with a frozen source
    size: int


def recipe_of(parameter: Parameter) -> Hashable:
    """All that decides a parameter's contents, apart from its sources' data."""
    return parameter.recipe, parameter.spec, tuple(each[1:] for each in parameter.sources)


class ParameterCache:
    """Parameters made of constants live as long as a plan uses them. Those made of a call's
    arguments are kept for the most recent calls, and checked against the arguments each time."""

    def __init__(self, gl: GL, ledger: Ledger) -> None:
        self._gl, self._ledger = gl, ledger
        self._constants: weakref.WeakValueDictionary[Hashable, Resource]
        self._constants = weakref.WeakValueDictionary()
        self._arguments: OrderedDict[Hashable, _Entry] = OrderedDict()

    def clear(self) -> None:
        self._arguments.clear()
        self._constants.clear()

    def of_constants(self, parameter: Parameter, arrays: list[np.ndarray]) -> Resource:
        """The caller keeps `arrays` alive for as long as the result."""
        key = recipe_of(parameter), *map(id, arrays)
        resource = self._constants.get(key)
        if resource is None:
            resource = self._constants[key] = self._upload(parameter, arrays)
        return resource

    def of_arguments(
        self, parameter: Parameter, recipe: Hashable, sources: Sequence[HostArray]
    ) -> Resource:
        """The parameter for the sources' present contents."""
        key = recipe, *[id(array) if frozen else _sample(array) for array, frozen in sources]
        entries = self._arguments
        if (entry := entries.get(key)) is not None:
            for position, copy in entry.copies:
                if not _same_bits(copy, sources[position][0]):
                    break
            else:
                entries.move_to_end(key)
                return entry.resource
            del entries[key], entry
        resource = self._upload(parameter, [array for array, _ in sources])
        copies = [
            (position, array.tobytes())
            for position, (array, frozen) in enumerate(sources)
            if not frozen and array.size > SAMPLED_WHOLE
        ]
        watchers: list[object] = [
            weakref.ref(array, lambda _: entries.pop(key, None))
            for array, frozen in sources
            if frozen
        ]
        entries[key] = _Entry(resource, copies, watchers, parameter.spec.bytes)
        size = sum(entry.size for entry in list(entries.values()))
        while len(entries) > 1 and (len(entries) > ARGUMENT_ENTRIES or size > ARGUMENT_BYTES):
            size -= entries.popitem(last=False)[1].size
        return resource

    def _upload(self, parameter: Parameter, arrays: list[np.ndarray]) -> Resource:
        moved = []
        for array, source in zip(arrays, parameter.sources, strict=True):
            for movement in source.movements:
                array = evaluate(movement, array)
            moved.append(array)
        contents, spec = parameter.pack(*moved), parameter.spec
        if isinstance(spec, UniformSpec):
            return UniformBuffer(self._gl, self._ledger, contents)
        texture = Texture(self._gl, self._ledger, spec)
        texture.write(contents, spec)
        return texture


def _sample(array: np.ndarray) -> bytes:
    """All of a small array, or a few elements, which tell most different weights apart."""
    if array.size <= SAMPLED_WHOLE:
        return array.tobytes()
    return array.flat[:: array.size // 8 + 1].tobytes()


def _same_bits(copy: bytes, array: np.ndarray) -> bool:
    return copy.startswith(array.data if array.flags.c_contiguous else array.tobytes())  # memcmp
