"""The class of ufuncs: calling one with NumPy's options, and its methods."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._array import Array as _Array
from arrayx._base.errors import error
from arrayx._base.foreign_callers import is_called_by
from arrayx._base.naming import SPELLINGS
from arrayx._dtypes import (
    DType,
    as_dtype,
    float64,
    promote,
)
from arrayx._ffi import lib, set_scalar, writes_directly
from arrayx._numpy.results import deliver
from arrayx._operands import conversion
from arrayx._operands.conversion import (
    SCALAR_TYPES,
    as_arrays,
    is_array,
    is_weak,
)
from arrayx._standard.manipulation import broadcast_shapes
from arrayx._table import ROWS
from arrayx.numpy import _folding
from arrayx.numpy._arguments import as_target, checked_cast, device_among, operands, truths
from arrayx.numpy._deferring import is_of_another_library
from arrayx.numpy._errstate import where_wanted
from arrayx.numpy._matrix import keeping_matrices, matrix

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array, DTypeLike

__all__ = ["ufunc"]

_PLAIN = frozenset((_Array, *SCALAR_TYPES))
_COMPARING = frozenset(name for name, row in ROWS.items() if row.formula and row.formula.category.result == "bool")


class ufunc:
    """An elementwise function. It takes `out`, `where`, `dtype` and `casting`, and one of two operands can fold."""

    __slots__ = ("__dict__", "_function", "identity", "nin", "nout", "signature")

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        nin: int,
        nout: int = 1,
        identity: Any = None,
        signature: str | None = None,
    ) -> None:
        self.__name__ = self.__qualname__ = name
        self.__doc__ = function.__doc__
        self._function, self.nin, self.nout, self.identity, self.signature = function, nin, nout, identity, signature
        if function is getattr(ops, function.__name__, None):
            SPELLINGS[self] = function, nin

    @property
    def nargs(self) -> int:
        """The number of operands and results."""
        return self.nin + self.nout

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not options and len(args) == self.nin:
            first, last = args[0], args[-1]
            if type(first) is _Array and self.nin == 1:
                return self._function(first)
            if type(first) is _Array and self.nin == 2 and type(last) in _PLAIN:
                return self._function(first, last)
            if type(first) in _PLAIN and type(last) in _PLAIN:
                result = self._function(*args)
                is_applied = is_called_by("pandas", ("map_array", "apply_series_generator")) and is_array(result)
                return result.item() if is_applied else result  # pandas would keep ours as an object
        if not options and len(args) == self.nin + 1 and self._writes(args[:-1], args[-1]):
            return args[-1]
        if matrix in map(type, args):
            return keeping_matrices(self)(*args, **options)
        if any(map(is_of_another_library, args)):  # a pandas Series keeps its labels
            return getattr(sys.modules["numpy"], self.__name__)(*args, **options)
        if not self.nin <= len(args) <= self.nargs or (len(args) > self.nin and "out" in options):
            raise error(TypeError, f"{self.__name__} takes {self.nin} operands and {self.nout} outputs, each once")
        if len(args) > self.nin:
            options["out"] = (*args[self.nin :], *[None] * (self.nargs - len(args)))
        return self._call(args[: self.nin], **options)

    def _call(
        self,
        inputs: Sequence[Any],
        /,
        *,
        out: Any = None,
        where: Any = True,
        casting: str = "same_kind",
        order: str = "K",
        dtype: DTypeLike | None = None,
        subok: bool = True,
        **core: Any,
    ) -> Any:
        if core and (self.signature is None or core.keys() - {"axis"}):
            raise error(TypeError, f"{self.__name__} does not take {', '.join(core)}")
        outs = out if type(out) is tuple else (None if out is ... else out,) * self.nout
        if len(outs) != self.nout or (self.nout > 1 and type(out) is not tuple and outs[0] is not None):
            raise error(ValueError, f"out must be a tuple of {self.nout} arrays")
        if where is True and dtype is None and casting == "same_kind" and self._writes(inputs, outs[0]):
            return outs[0]
        given = list(inputs) if dtype is None else self._cast_inputs(inputs, as_dtype(dtype), casting)
        if where is not True and self.__name__ == "power":  # which raises for some integers
            given[1] = given[1] if is_weak(given[1]) else ops.where(truths(where, device_among(given)), given[1], True)
        made = (
            self._function(*given, **core)
            if where is True or self.signature
            else where_wanted(self._function, given, where)
        )
        results = [
            self._finish(y, target, where, casting, order)
            for y, target in zip(made if self.nout > 1 else (made,), outs, strict=True)
        ]
        if dtype is not None and (first := made[0] if self.nout > 1 else made).dtype is not as_dtype(dtype):
            raise error(TypeError, f"{self.__name__} has no loop that gives {as_dtype(dtype)}; it gives {first.dtype}")
        return tuple(results) if self.nout > 1 else set_scalar(results[0], False) if out is ... else results[0]

    def _writes(self, inputs: Sequence[Any], out: Any) -> bool:
        """Compute straight into `out` and return True, if that needs no array for the result."""
        first, last = inputs[0], inputs[-1]
        if (
            type(out) is not _Array
            or type(first) not in _PLAIN
            or type(last) not in _PLAIN
            or self.signature
            or self not in SPELLINGS
        ):
            return False
        name = self._function.__name__
        if out is first and self.nin == 2 and name not in _COMPARING:
            ops.update(out, name, last)
            return True
        # Only a comparison of integers can be beyond the range of its loop.
        is_simple = _Array in (type(first), type(last)) and (
            name not in _COMPARING or any(getattr(x, "dtype", None) is float64 for x in inputs)
        )
        if is_simple and writes_directly(out, ..., first) and writes_directly(out, ..., last):
            lib.ax_compute_into(out, name, self.nin, first, last)
            return True
        return False

    def _cast_inputs(self, inputs: Sequence[Any], dtype: DType, casting: str) -> list[Any]:
        given, name = operands(*inputs), self._function.__name__
        if name in _COMPARING:
            return given
        if name == "abs" and is_array(given[0]) and given[0].dtype.kind == "c":
            dtype = promote(dtype, 1j)
        count = 1 if name == "ldexp" else self.nin
        return [checked_cast(x, dtype, casting, device_among(given)) for x in given[:count]] + given[count:]

    def _finish(self, y: Array, out: Any, where: Any, casting: str, order: str) -> Any:
        if out is None:
            y = y if where is True else ops.where(truths(where, y.device), y, False)
            return y.astype(y.dtype, order, copy=False) if order != "K" else y
        target, values = as_target(out, y), checked_cast(y, out.dtype, casting)
        if y.shape != target.shape and (self.signature or broadcast_shapes(y.shape, target.shape) != target.shape):
            raise error(ValueError, f"out has shape {target.shape}, and the result has shape {y.shape}")
        ops.assign(target, values) if where is True else ops.masked_fill(target, truths(where, y.device), values)
        return out

    def _folding(self, method: str) -> _folding.Folding:
        if self.nin != 2 or self.nout != 1 or self.signature:
            raise error(ValueError, f"{method} needs a ufunc of two operands and one result, not {self.__name__}")
        return _folding.Folding(self.__name__, self._function, self.identity)

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """Return the fold over the given axes, from the left."""
        out = out[0] if type(out) is tuple else out
        return self._folding("reduce").reduce(conversion.asarray(array), axis, dtype, out, keepdims, initial, where)

    def accumulate(self, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> Array:
        """Return the running folds along an axis."""
        out = out[0] if type(out) is tuple else out
        return deliver(self._folding("accumulate").accumulate(conversion.asarray(array), axis, dtype), out)

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Array:
        """Return the fold from each index up to the next, or where that is no larger, the element there."""
        out = out[0] if type(out) is tuple else out
        return deliver(self._folding("reduceat").reduceat(conversion.asarray(array), indices, axis, dtype), out)

    def outer(self, A: Any, B: Any, /, **options: Any) -> Any:
        """Return the result for every pair of elements, with the axes of `A` first."""
        if self.nin != 2:
            raise error(ValueError, f"outer needs a ufunc of two operands, not {self.__name__}")
        first, second = as_arrays(A, B)
        return self(ops.reshape(first, first.shape + (1,) * second.ndim), second, **options)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Apply it to `a[indices]` in place, once for each time that an element is named."""
        if (b is None) != (self.nin == 1) or self.nout != 1 or self.signature:
            raise error(ValueError, f"at needs a ufunc of one result, and {self.nin} operands for {self.__name__}")
        _folding.Folding(self.__name__, self._function, self.identity).at(as_target(a, b), indices, b)
