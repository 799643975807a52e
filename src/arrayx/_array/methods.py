"""The methods and attributes that `Array` shares with NumPy's arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.foreign_callers import is_called_by
from arrayx._base.loading import loaded
from arrayx._dispatch.aliases import linked
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import is_differentiated
from arrayx._dtypes import as_dtype, real_of, uint8
from arrayx._ffi import active, hollow, root_of, to_buffer
from arrayx._generated.operators import Operators
from arrayx._numpy import reductions
from arrayx._numpy.arrangement import transpose
from arrayx._operands.arguments import as_ints, require_choice
from arrayx._operands.conversion import NUMPY_SCALARS, adapt, may_cast
from arrayx._operands.export import on_host, require_untracked, to_numpy
from arrayx._operands.picks import over_pick
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DTypeLike


# Where Dask casts the sample by which it knows a result's dtype. It casts the chunks themselves elsewhere.
_DASK_SAMPLERS = ("meta_from_array", "compute_meta", "partial_reduce", "wrap_func_shape_as_first_arg")
UFUNC_ROWS: dict[object, Callable[..., Array]] = {}  # of those of NumPy's ufuncs that have been called


def _is_column_major(x: Any, order: str) -> bool:
    require_choice("order", order, ("C", "F", "A", "K"))
    if order == "A" and x.ndim > 1 and active.modes:
        x._strides  # noqa: B018  # the order of the elements depends on them, which a loop's body must learn
    return order == "F" or (order in "AK" and not ops.is_contiguous(x) and ops.is_contiguous(transpose(x)))


def _in_memory_order(x: Any) -> Array:
    return ops.permute_dims(x, sorted(range(x.ndim), key=lambda axis: -abs(x._strides[axis] or math.inf)))


class _Base:
    """None, or for a view, the array that it was taken from. A subclass may assign to this."""

    def __get__(self, x: Any, owner: type | None = None) -> Any:
        if x is None:
            return self
        listeners.on_base(x)
        return None if x._is_root else root_of(x) if x._tracker is None and not x._is_hooked else x


class NumPyMethods(Operators):
    __slots__ = ()
    __array_priority__ = 0.0  # that of NumPy's arrays; Dask reads it
    base = _Base()

    sum, prod, mean, var, std = reductions.sum, reductions.prod, reductions.mean, reductions.var, reductions.std
    max, min, argmax, argmin = reductions.max, reductions.min, reductions.argmax, reductions.argmin
    all, any, cumsum, cumprod = reductions.all, reductions.any, reductions.cumsum, reductions.cumprod

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self.size * self.dtype.itemsize

    @property
    def real(self: Any) -> Array:
        """A view of the real part."""
        return ops.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        ops.real(self)[...] = value

    @property
    def imag(self: Any) -> Array:
        """A view of the imaginary part, or read-only zeros for a real array."""
        return ops.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        ops.imag(self)[...] = value

    def conj(self: Any) -> Array:
        """Return the complex conjugate."""
        return ops.conj(self) if self.dtype.kind == "c" else ops.cast(self, self.dtype)

    conjugate = conj

    def copy(self: Any, order: str = "C") -> Array:
        """Return a copy, laid out by rows (`"C"`), by columns (`"F"`), or as this is."""
        if order != "C" and _is_column_major(self, order):
            return transpose(ops.cast(transpose(self), self.dtype, row_major=True))
        return ops.cast(self, self.dtype, row_major=order != "K")

    def astype(
        self: Any, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Array:
        """Return a copy as `dtype`, or with `copy=False`, this array if it has that dtype."""
        if not may_cast(self.dtype, dtype := as_dtype(dtype), casting):
            raise error(TypeError, f"cannot cast {self.dtype} to {dtype} with casting={casting!r}")
        if self.dtype.kind == "c" and dtype.kind in "iuf" and is_called_by("dask", _DASK_SAMPLERS):
            self = ops.real(self)
        converted = adapt(self, dtype, None, bool(copy) or None)
        is_ready = order in ("K", "A") or ops.is_contiguous(
            transpose(converted) if _is_column_major(converted, order) else converted
        )
        return converted if is_ready else converted.copy(order)

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """Return the same elements in a new shape, given as a tuple or as separate lengths."""
        lengths = shape[0] if len(shape) == 1 else shape
        if order != "C" and _is_column_major(self, order):
            return transpose(ops.reshape(transpose(self), as_ints(lengths)[::-1], copy=copy))
        return ops.reshape(self, lengths, copy=copy)

    def ravel(self: Any, order: str = "C") -> Array:
        """Return the elements in one dimension: a view if they are dense in that order, and otherwise a copy."""
        x = self
        if order == "K":
            x = _in_memory_order(self)
        elif order != "C" and _is_column_major(self, order):
            x = transpose(self)
        return ops.reshape(x, -1, copy=None if ops.is_contiguous(x) else True)

    def flatten(self, order: str = "C") -> Array:
        """Return a copy of the elements in one dimension."""
        return _in_memory_order(self).flatten() if order == "K" else self.reshape(-1, order=order, copy=True)

    def squeeze(self: Any, axis: Any = None) -> Array:
        """Return a view without the given axes of length 1, or without all of them."""
        return ops.squeeze(self, axis)

    def transpose(self, *axes: Any) -> Array:
        """Return a view with the axes permuted, or by default reversed."""
        return transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def view(self: Any, dtype: DTypeLike | None = None) -> Array:
        """Return a view of the same bytes as `dtype`. A different item size rescales a dense last axis.

        Gradients pass between a complex dtype and its real one. A tracked real array gives a read-only complex copy.
        """
        dtype = self.dtype if dtype is None else as_dtype(dtype)
        if dtype is self.dtype:
            return ops.subview(self, ...)
        shape = ops.bitcast(hollow(self), dtype).shape
        if dtype is real_of(self.dtype):
            return ops.reshape(ops.view_as_real(self), shape)
        if real_of(dtype) is self.dtype and is_differentiated(self):
            pairs = ops.empty(shape, dtype=dtype, device=self.device)
            ops.assign(ops.view_as_real(pairs), ops.reshape(self, (*shape, 2)))
            return ops.broadcast_to(pairs, shape)
        return linked(self, over_pick(self, ops.bitcast(self, dtype)))

    def tobytes(self: Any, order: str = "C") -> bytes:
        """Return the elements' bytes, in this machine's byte order."""
        require_untracked(self)
        return to_buffer(
            ops.bitcast(on_host(self).reshape(-1, order=order).astype(self.dtype, "C", copy=False), uint8)
        ).tobytes()

    def to_numpy(self: Any, dtype: Any = None, copy: bool = False) -> Any:
        """Return a NumPy array, over the same memory unless `copy` or `dtype` needs other memory."""
        return to_numpy(self, dtype, bool(copy) or None)

    def __hash__(self: Any) -> int:
        """A scalar hashes as its number does, as NumPy's do, unless that would lose a gradient."""
        if not self._is_scalar or self._tracker is not None or self.device is META:
            raise TypeError(f"unhashable type: '{type(self).__name__}'; only an untracked scalar has a hash")
        number = self.item()
        return hash(number) if number == number else object.__hash__(self)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        row = None if options or method != "__call__" else UFUNC_ROWS.get(ufunc)
        if row is not None and type(inputs[0]) in NUMPY_SCALARS and inputs[-1] is self:  # as for `np.float64(2) * x`
            return row(*inputs)
        return loaded("protocols").call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
        return loaded("protocols").call_function(function, types, args, kwargs)
