"""Arrays that have a shape and no values, for dry runs and for the insides of traced composites."""

from typing import Any, NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from ..errors import Error
from .basis import Array

_VIEWS = (np.moveaxis, np.swapaxes, np.broadcast_to, np.reshape, np.expand_dims)


class Origin:
    """Stands for the memory that a placeholder and its views would share."""


class Placeholder(NDArrayOperatorsMixin):
    """It can be sliced, joined and passed on as an array can. Reading it raises."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, origin: object = None) -> None:
        self.shape = shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.origin = Origin() if origin is None else origin

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(self._shadow.size)

    @property
    def _shadow(self) -> Array:
        """A real array of this shape that takes no memory, on which NumPy works out shapes."""
        return np.ndarray(self.shape, self.dtype, bytes(8), strides=(0,) * self.ndim)

    def _view(self, shadow: Any) -> "Placeholder":
        return Placeholder(np.shape(shadow), self.dtype, self.origin)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Placeholder":
        return self._view(self._shadow[index])

    def reshape(self, *shape: Any) -> "Placeholder":
        return self._view(self._shadow.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> "Placeholder":
        return self._view(self._shadow.swapaxes(first, second))

    def view(self, dtype: DTypeLike) -> "Placeholder":
        return Placeholder(self._shadow.view(dtype).shape, dtype, self.origin)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Placeholder":
        return Placeholder(self.shape, dtype) if copy or self.dtype != dtype else self

    def take(self, indices: Array, axis: int) -> "Placeholder":
        axis %= self.ndim
        return Placeholder(
            (*self.shape[:axis], *indices.shape, *self.shape[axis + 1 :]), self.dtype
        )

    def setflags(self, write: bool) -> None:
        """A placeholder is never written anyway."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1:
            self._refuse()
        samples = [np.ones(1, x.dtype) if hasattr(x, "shape") else x for x in inputs]
        shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in inputs))
        return Placeholder(shape, ufunc(*samples).dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in _VIEWS:
            return self._view(function(self._shadow, *arguments[1:], **options))
        if function is np.broadcast_arrays:
            shape = np.broadcast_shapes(*(x.shape for x in arguments))
            return tuple(np.broadcast_to(x, shape) for x in arguments)
        if function is np.zeros_like:
            return Placeholder(self.shape, self.dtype)
        if function in (np.stack, np.concatenate):
            return _joined(function is np.stack, *arguments, **options)
        return self._refuse()

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Error(
            "A dry run has shapes and no values, and this step reads a value. "
            "Trace a real run instead, with use_backend(trace=True)."
        )

    __array__ = __bool__ = __int__ = __float__ = __index__ = _refuse
    tobytes = tolist = item = any = all = min = max = _refuse

    def __repr__(self) -> str:
        return f"<placeholder {self.dtype}{list(self.shape)}>"


def _joined(new_axis: bool, arrays: Any, axis: int = 0, dtype: Any = None) -> Placeholder:
    shape = list(arrays[0].shape)
    if new_axis:
        shape.insert(axis % (len(shape) + 1), len(arrays))
    else:
        shape[axis] = sum(x.shape[axis] for x in arrays)
    return Placeholder(tuple(shape), dtype or np.result_type(*{x.dtype for x in arrays}))


def placeholder(shape: tuple[int, ...], dtype: DTypeLike, origin: object = None) -> Array:
    return cast(Array, Placeholder(shape, dtype, origin))


def has_values(x: object) -> bool:
    return not isinstance(x, Placeholder)


def origin_of(x: Any) -> object:
    """What an array shares with its views."""
    if isinstance(x, Placeholder):
        return x.origin
    while isinstance(x.base, np.ndarray):
        x = x.base
    return x
