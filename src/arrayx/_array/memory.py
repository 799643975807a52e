"""The methods and attributes of NumPy's arrays that concern layout and bytes."""

from __future__ import annotations

import math
import os
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.foreign_callers import is_called_by
from arrayx._dispatch.events import listeners
from arrayx._dispatch.sharing import watch_saved
from arrayx._dtypes import (
    as_dtype,
    real_of,
    uint8,
)
from arrayx._ffi import exchange, hollow, to_buffer
from arrayx._numpy.arrangement import transpose
from arrayx._operands.export import bytes_of, cuda_interface, require_untracked
from arrayx._transforms.tape import leaf_of
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DTypeLike

_FLAGS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "O": "owndata", "A": "aligned"}


class Flags:
    """What NumPy's `flags` say of an array, as attributes or as items. Only `writeable` can be set."""

    __slots__ = ("_x",)

    def __init__(self, x: Array) -> None:
        self._x = x

    c_contiguous = contiguous = property(lambda self: ops.is_contiguous(self._x))
    f_contiguous = fortran = property(lambda self: ops.is_contiguous(transpose(self._x)))
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)
    owndata = property(lambda self: self._x.base is None and not self._x._is_foreign)
    aligned = property(
        lambda self: not any(step % real_of(self._x.dtype).itemsize for step in (self._x._offset, *self._x._strides))
    )
    writeable = property(lambda self: not self._x._read_only, lambda self, value: self._x.setflags(write=value))
    writebackifcopy = False

    def __getitem__(self, name: str) -> bool:
        try:
            return bool(getattr(self, _FLAGS.get(name, name.lower())))
        except AttributeError:
            raise KeyError(f"unknown flag {name!r}") from None

    def __setitem__(self, name: str, value: bool) -> None:
        setattr(self, _FLAGS.get(name, name.lower()), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in _FLAGS.values())


def _become(x: Array, other: Callable[[], Array], what: str) -> Array:
    """Give `x` the memory and the layout of another array, and return that, which now has those of `x`."""
    if leaf_of(x) is not None or x._is_hooked:
        raise error(ValueError, f"a leaf of the tape, or an array with its own hook, cannot {what} in place")
    listeners.on_rebinding()
    exchange(x, made := other())
    return made


def _opened(file: Any) -> Any:
    return nullcontext(file) if hasattr(file, "write") else open(os.fspath(file), "wb")


class Memory:
    __slots__ = ()

    @property
    def strides(self: Any) -> tuple[int, ...]:
        """The step along each axis, in bytes."""
        return self._strides  # type: ignore[no-any-return]

    @property
    def flags(self: Any) -> Flags:
        """Whether it is dense by rows or by columns, writeable, and so on."""
        return Flags(self)

    def setflags(self: Any, write: bool | None = None, align: bool | None = None, uic: bool | None = None) -> None:
        """Make this array read-only, or writeable again. Views that exist already stay as they are."""
        if uic:
            raise error(ValueError, "cannot set the flag WRITEBACKIFCOPY")
        if write is None or bool(write) != self._read_only:
            return
        if not write:
            self._thawed = _become(self, lambda: ops.broadcast_to(self, self.shape), "become read-only")
        elif hasattr(self, "_thawed"):
            _become(
                self,
                lambda: (
                    ops.reshape(self._thawed, self.shape, copy=False)
                    if self._thawed.shape != self.shape
                    else self._thawed
                ),
                "become writeable",
            )
            del self._thawed
        else:
            raise error(ValueError, "only an array that setflags made read-only can become writeable; copy this one")

    def _set_shape(self: Any, shape: Any) -> None:
        planned = ops.reshape(hollow(self), shape)
        if planned._is_root:  # so it is a copy
            raise AttributeError("this layout cannot take that shape in place; use reshape(), which copies")
        _become(self, lambda: ops.reshape(self, planned.shape, copy=False), "change its shape")

    def resize(self: Any, *new_shape: Any, refcheck: bool = True) -> None:
        """Change the shape and the size in place, keeping the elements in memory order and adding zeros."""
        if not new_shape:
            return
        if self._read_only:
            raise error(ValueError, "a read-only array cannot be resized in place; use arrayx.numpy.resize")
        shape = ops.empty(new_shape[0] if len(new_shape) == 1 else new_shape, device=META).shape
        if not self.flags.forc:
            raise error(ValueError, "only a dense array can be resized in place; use arrayx.numpy.resize")
        order, size = "F" if self.flags.fnc else "C", math.prod(shape)
        if size != self.size and (self._is_foreign or (refcheck and self._sharers > 1)):
            raise error(ValueError, "an array that shares its memory cannot be resized; use arrayx.numpy.resize")
        values = self.ravel(order)
        if size != self.size:
            values = ops.concat(
                (values[:size], ops.zeros(max(size - self.size, 0), dtype=self.dtype, device=self.device))
            )
        _become(self, lambda: values.reshape(shape, order=order), "be resized")

    def _in_host_memory(self: Any, name: str) -> Any:
        if self._tracker is not None or self.device.type != "cpu" or self._is_wrapper or self.dtype.name == "bfloat16":
            raise AttributeError(f"only a plain array on the CPU has {name}; for a constant, use detach()")
        return self

    @property
    def data(self: Any) -> Any:
        """A `memoryview` of the elements."""
        watch_saved(self._in_host_memory("data"))
        return to_buffer(self)

    @property
    def ctypes(self: Any) -> Any:
        """NumPy's helper for passing the elements to C."""
        return self._in_host_memory("ctypes").to_numpy().ctypes

    @property
    def __array_interface__(self: Any) -> dict[str, Any]:
        """Only for Pillow, which then reads `tobytes()`. NumPy would prefer it to `__array__` and its checks."""
        if not is_called_by("PIL", ("fromarray",)):
            raise AttributeError("an array has no __array_interface__; call to_numpy() first")
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}

    @property
    def __cuda_array_interface__(self: Any) -> dict[str, Any]:
        """Where the elements are, for CuPy, Numba and PyTorch."""
        return cuda_interface(self)

    def byteswap(self: Any, inplace: bool = False) -> Array:
        """Return the elements with their bytes reversed, in a copy or in place."""
        require_untracked(self)
        words = ops.bitcast(self.ravel(), f"u{real_of(self.dtype).itemsize}")
        swapped = ops.reshape(ops.bitcast(ops.swap_bytes(words), self.dtype), self.shape)
        if inplace:
            self[...] = swapped
        return self if inplace else swapped

    def getfield(self: Any, dtype: DTypeLike, offset: int = 0) -> Array:
        """Return a view of the `dtype` that lies `offset` bytes into each element."""
        size = as_dtype(dtype).itemsize
        if not 0 <= offset <= self.itemsize - size:
            raise error(ValueError, f"{size} bytes from offset {offset} are not within an element of {self.dtype}")
        if offset % size == 0 and as_dtype(dtype) is real_of(self.dtype):
            return ops.imag(self) if offset else ops.real(self)
        require_untracked(self)
        return self[..., None].view(uint8)[..., offset : offset + size].view(dtype)[..., 0]  # type: ignore[no-any-return]

    def setfield(self: Any, val: Any, dtype: DTypeLike, offset: int = 0) -> None:
        """Write to what `getfield` gives."""
        self.getfield(dtype, offset)[...] = val

    def tofile(self: Any, fid: Any, sep: str = "", format: str = "%s") -> None:
        """Write the elements in row-major order to a path or a file: bare, or with a `sep`, as text."""
        require_untracked(self)
        if not isinstance(sep, str):
            raise error(TypeError, f"sep must be a string, not {type(sep).__name__}")
        content = sep.join(format % each for each in self.ravel().tolist()) if sep else bytes_of(self)
        with _opened(fid) as file:
            file.write(content.encode() if isinstance(content, str) and not hasattr(file, "encoding") else content)

    def dumps(self) -> bytes:
        """Return its pickle."""
        import pickle  # slow to import

        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Write its pickle to a path or a file."""
        content = self.dumps()
        with _opened(file) as stream:
            stream.write(content)
