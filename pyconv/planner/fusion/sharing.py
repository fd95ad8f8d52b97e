"""One array for equal constants, in all the graphs that are alive.

The runtime packs and uploads a constant once per array. A model is traced again for each input
shape, which makes new views and products of the same weights; here they become the same array.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import numpy as np

from pyconv.core.graph import Value
from pyconv.planner.fusion.rewriting import Uses

_SMALL = 4096  # elements; a larger array is known by its place in memory, not by its content


@dataclass(frozen=True)
class _Key:
    identity: Hashable
    source: np.ndarray = field(compare=False)  # held, so that no other takes its place


_shared: WeakValueDictionary[_Key, np.ndarray] = WeakValueDictionary()


def _identify(array: np.ndarray) -> Hashable:
    if array.size <= _SMALL:
        return array.shape, array.tobytes()
    return array.shape, array.strides, array.__array_interface__["data"][0]


def shared(array: np.ndarray, factor: np.ndarray | None = None) -> np.ndarray:
    """`array`, or `array * factor`, as the same object that any equal call was given."""
    scaling = None if factor is None else (factor.shape, factor.tobytes())
    key = _Key((_identify(array), scaling), array)
    result = _shared.get(key)
    if result is None:
        # A new view, since an entry that was its own source would never expire.
        with np.errstate(all="ignore"):
            result = _shared[key] = np.asarray(array if factor is None else array * factor).view()
    return result


def share_constant(value: Value, uses: Uses) -> Value | None:
    """The rule that swaps a constant's array for the shared one."""
    return None if value.data is None else replace(value, data=shared(value.data))
