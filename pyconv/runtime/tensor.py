"""`Tensor`: a result that stays on the GPU; and the check that makes any argument an operand."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from pyconv.core.geometry import Shape
from pyconv.errors import ContextLostError
from pyconv.runtime.backend import check_size
from pyconv.runtime.jobs import Job, finish, finish_async
from pyconv.webgl.replay import Resident

_FLOAT32 = np.dtype(np.float32)


class Tensor:
    """An immutable float32 tensor, made by `to_gpu` or by a call that was given one.

    Its memory is freed with it. Where there is no GPU, or no room there, it is kept on the host.

    >>> import pyconv
    >>> tensor = pyconv.to_gpu([[1, 2, 3]])
    >>> tensor.shape, tensor.numpy().tolist()
    ((1, 3), [[1.0, 2.0, 3.0]])
    """

    __slots__ = ("__weakref__", "_host", "_resident", "_shape")
    dtype = _FLOAT32

    def __init__(self, data: Resident | np.ndarray) -> None:
        if isinstance(data, Resident):
            self._resident: Resident | None = data
            self._host: np.ndarray | None = None
            self._shape = data.view.shape
        else:
            self._resident, self._host = None, as_array("data", data).copy()
            self._shape = self._host.shape

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def numpy(self) -> np.ndarray:
        """The values, as a new array."""
        return finish(self.read())

    async def numpy_async(self, progress: Callable[[float], object] | None = None) -> np.ndarray:
        """`numpy`, leaving the event loop free while the GPU works."""
        return await finish_async(self.read(), progress)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a Tensor cannot become an array without a copy")
        return self.numpy().astype(dtype or _FLOAT32, copy=False)

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        return self

    def __reduce__(self) -> tuple[type[Tensor], tuple[np.ndarray]]:
        return Tensor, (self.numpy(),)

    def __repr__(self) -> str:
        return f"Tensor(shape={self._shape}, on={'webgl' if self._resident else 'host'!r})"

    def read(self, copy: bool = True) -> Job[np.ndarray]:
        """`numpy` as a job. Without `copy`, the result must not be changed."""
        from pyconv.runtime.program import identity

        if self._host is not None:
            return self._host.copy() if copy else self._host
        (array,) = yield from identity(self._shape).job([self])
        return np.asarray(array)

    def resident(self) -> Resident | None:
        """The copy on the GPU, if there is one; ContextLostError if it was the only one."""
        resident = self._resident
        if resident is not None and resident.storage.device.gl.isContextLost():
            if self._host is None:
                raise ContextLostError(
                    f"the Tensor of shape {self._shape} was lost with its WebGL context; "
                    "compute it or call to_gpu again"
                )
            resident = self._resident = None
        return resident

    def frozen(self) -> np.ndarray:
        """The values in a host copy that lives as long as the tensor, and must not be changed."""
        if self._host is None:
            self._host = self.numpy()
        return self._host


def as_array(name: str, value: Any) -> np.ndarray:
    """Any real array-like as float32."""
    if type(value) is np.ndarray and value.dtype == _FLOAT32:
        return value
    if hasattr(value, "mask") and np.ma.isMaskedArray(value):  # np.ma is imported on first use
        raise TypeError(f"{name} is a masked array; fill it first, as in {name}.filled(0)")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    numbers = array.dtype.kind == "O" and all(isinstance(item, Real) for item in array.flat)
    if array.dtype.kind not in "biuf" and not numbers:
        given = f"dtype {array.dtype}" if array.ndim else f"{value!r:.60}"
        raise TypeError(f"{name} must hold real numbers, not {given}")
    check_size(array.shape, name)
    return array.astype(np.float32, copy=False)


def as_operand(name: str, value: Any) -> np.ndarray | Tensor:
    """A Tensor as it is, and any real array-like as a float32 array."""
    return value if isinstance(value, Tensor) else as_array(name, value)
