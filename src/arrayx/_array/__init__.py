"""The array class."""

from __future__ import annotations

import math
import operator
import sys
from itertools import repeat
from typing import TYPE_CHECKING, Any, Never, Self, TypeVar

from arrayx import _pickling, ops
from arrayx._array import printing
from arrayx._array.delegates import Delegates
from arrayx._array.memory import Memory
from arrayx._array.methods import NumPyMethods
from arrayx._base.errors import error, shown
from arrayx._base.foreign_callers import is_called_by, refuse_misread_index
from arrayx._dispatch.aliases import linked
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete, detach, is_batched, local
from arrayx._dispatch.subclasses import as_subclass, refuse_tracking_inside, with_memory
from arrayx._dtypes import float64, is_same_kind
from arrayx._ffi import (
    active,
    backend_for_arrays,
    backend_for_update,
    delete,
    install_shortcuts,
    lib,
    set_hook,
    set_scalar,
    to_nested,
)
from arrayx._operands import export, indexing
from arrayx._operands.conversion import adapt
from arrayx._operands.picks import over_pick
from arrayx._standard import elementwise
from arrayx._table import ROWS
from arrayx._transforms import escapes, tape
from arrayx.devices import Device

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import ModuleType

    from arrayx._base.typing import DeviceLike
    from arrayx._transforms.graph import Hooks, Lineage

_Instance = TypeVar("_Instance", bound="Array")

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Array(NumPyMethods, Delegates, Memory):
    """An n-dimensional array: a dtype, a shape and strides over storage on one device.

    Make one with `asarray` or another creation function. Slices are views, and write through. A 0-d result
    is a scalar, as in NumPy: `s += 1` makes a new one, and leaves the other names of the old one alone.
    """

    __module__ = "arrayx"
    __slots__ = ("_frozen_hooks", "_grad", "_lineage", "_thawed")
    _frozen_hooks: Hooks | None
    _grad: Array | None
    _lineage: Lineage
    _thawed: Array  # what it was before `setflags` made it read-only

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        fix = "arrayx.asarray() or another creation function" if cls is Array else f"x.as_subclass({cls.__name__})"
        raise TypeError(f"{cls.__name__} cannot be instantiated. Use {fix}.")

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        """Return the `arrayx` module, which serves every version of the standard."""
        if api_version is not None and api_version not in API_VERSIONS:
            raise error(
                ValueError, f"version {shown(api_version)} is not supported; use one of {', '.join(API_VERSIONS)}"
            )
        return sys.modules["arrayx"]

    def to_device(self, device: DeviceLike, /, *, stream: Any = None) -> Array:
        """Return a copy on `device`, or this array if it is there already."""
        if stream is not None:
            raise error(ValueError, f"stream must be None, not {shown(stream)}")
        return adapt(self, None, Device(device), None)

    def as_subclass(self, cls: type[_Instance], /) -> _Instance:
        """Return a view of the whole array as an instance of `cls`, which is `Array` or a subclass of it.

        Neither `__new__` nor `__init__` is called. If `cls` has `__arrayx_dispatch__`, that gets the view's ops.
        """
        return as_subclass(self, cls)

    def delete(self) -> None:
        """Drop this array's hold on its memory now. Using it later raises; its views and exports stay valid."""
        if active.modes:
            listeners.on_change(self, "deletes")
        delete(self)
        self._grad = None

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return backend_for_arrays(self).permute_dims(self, (1, 0) if self.ndim == 2 else (*range(self.ndim),)[::-1])

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return backend_for_arrays(self).matrix_transpose(self)

    # Indexing

    def __getitem__(self, key: Any, /, *_: Never) -> Array:  # CPython would inline a plainer one, past the shortcut
        if type(key) is int and (tracker := self._tracker) is not None and self.ndim == 1:
            element: Array | None = tracker.level.element(self, key)
            if element is not None:
                return element
        return indexing.read(self, key)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        indexing.write(self, key, value)

    def __delitem__(self, key: Any, /) -> None:
        raise error(ValueError, "elements cannot be deleted; select the others with a mask")

    def __len__(self) -> int:
        if self.ndim == 0:
            raise error(TypeError, "a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if self.ndim == 0:
            raise error(TypeError, "a 0-d array cannot be iterated over")
        if is_called_by("pandas", ("isin",)):  # which matches NaN only among Python's floats
            numbers: list[Any] = ops.reshape(self.detach(), -1).tolist()
            return iter(numbers)
        return map(operator.getitem, repeat(self), range(self.shape[0]))

    def __contains__(self, value: Any, /) -> bool:
        return bool(ops.any(self == value))

    # The operators that are not single rows

    def __imatmul__(self, other: Array, /) -> Self:
        product = ops.matmul(self, other)
        if product.shape != self.shape:
            raise error(ValueError, f"a result of shape {product.shape} cannot be stored in shape {self.shape}")
        if not is_same_kind(product.dtype.kind, self.dtype.kind):
            raise error(TypeError, f"the {product.dtype} result cannot be stored in an array of {self.dtype}")
        backend_for_update(self, product).assign(self, product)  # type: ignore[union-attr]
        return self

    def __divmod__(self, other: Array | complex, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Array | complex, /) -> tuple[Array, Array]:
        return other // self, other % self

    # Python values

    def item(self, *index: Any) -> Any:
        """Return the only element as a Python number, or the one at a flat position or a full index."""
        if len(index) == 1:
            return self[index[0] if isinstance(index[0], tuple) else indexing.unravel(index[0], self.shape)].item()
        if self._tracker is not None:
            escapes.refuse_in_transform(self, "item()")
        return self[index].item() if index else backend_for_arrays(self).item(self)

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        if is_batched(self):
            raise error(ValueError, "under vmap an array has values for each member, and so no single list")
        escapes.refuse_in_transform(self, "tolist()")
        return to_nested(export.on_host(with_memory(concrete(self))))

    def _scalar(self, kinds: str, target: str) -> Any:
        if self.ndim:
            raise error(TypeError, f"only a 0-d array converts to {target}, not shape {self.shape}; index or reduce it")
        if self.dtype.kind not in kinds:
            raise error(TypeError, f"an array of {self.dtype} does not convert to {target}")
        return backend_for_arrays(self).item(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise error(ValueError, f"the truth of an array of shape {self.shape} is ambiguous; use any() or all()")
        if active.modes and (truth := listeners.on_truth(self)) is not None:
            return bool(truth)
        return bool(backend_for_arrays(self).item(self))

    def __int__(self) -> int:
        return int(self._scalar("biuf", "int"))

    def __float__(self) -> float:
        number = float(self._scalar("biuf", "float"))
        if self._tracker is not None:
            escapes.convert(self, "float")
        return number

    def __complex__(self) -> complex:
        number = complex(self._scalar("biufc", "complex"))
        if self._tracker is not None:
            escapes.convert(self, "complex")
        return number

    def __index__(self) -> int:
        return operator.index(self._scalar("iu", "an index"))

    def __round__(self, ndigits: int | None = None, /) -> Any:
        number = self._scalar("biuf", "a rounded number")
        if ndigits is not None and self.dtype is float64:  # NumPy's rule, which takes 2.675 for a tie
            return elementwise.round(self.detach(), ndigits).item()
        return round(number, ndigits)

    def __floor__(self) -> int:
        return math.floor(self._scalar("biuf", "a rounded number"))  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self._scalar("biuf", "a rounded number"))  # type: ignore[no-any-return]

    def __trunc__(self) -> int:
        return int(self)

    def is_integer(self) -> bool:
        """Return whether a real 0-d array holds a whole number."""
        return float(self._scalar("biuf", "a real number")).is_integer()

    def __repr__(self) -> str:
        return printing.represent(self)

    def __str__(self) -> str:
        return printing.as_text(self)

    def __format__(self, spec: str, /) -> str:
        return format(self._scalar("biufc", "a formatted number"), spec) if spec else str(self)

    # The tape

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this array are recorded for a backward pass."""
        return tape.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Make this array a leaf of the tape, whose `grad` collects its gradients; or stop. Returns the array."""
        tape.set_requires_grad(self, bool(requires_grad))
        return set_scalar(self, False) if self._is_scalar and tape.leaf_of(self) is not None else self

    @property
    def grad(self) -> Array | None:
        """The sum of this leaf's gradients from `backward` so far, or None. Set it to None to start again."""
        if active.modes:
            listeners.on_gradient(self)
        return getattr(self, "_grad", None)

    @grad.setter
    def grad(self, gradient: Array | None) -> None:
        tape.check_gradient(self, gradient)
        if active.modes:
            listeners.on_new_gradient(self, gradient)
        self._grad = gradient
        if gradient is not None and not self.ndim:  # optimisers and clipping change both in place
            set_scalar(self, False)
            set_scalar(gradient, False)

    def backward(
        self, gradient: Array | None = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add this array's gradient to the `grad` of each leaf that it depends on.

        `gradient` is the cotangent of this array, which a real scalar may omit. The graph is freed unless
        `retain_graph`. With `create_graph` the pass is itself recorded, so the gradients can be differentiated.
        """
        tape.backward(self, gradient, retain_graph, create_graph)

    def detach(self) -> Array:
        """Return an array over the same memory that is a constant to the tape and to every transform."""
        refuse_tracking_inside(self, 0, "this would not reach")
        alias = over_pick(self, detach(self))
        return linked(self, alias) if local.state.batches else alias

    def register_hook(self, hook: Callable[[Array], Array | None]) -> tape.RemovableHandle:
        """Call `hook` on this array's gradient in each backward pass. If it returns an array, that is used instead."""
        return tape.register_hook(self, hook)

    # Interchange

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Return a DLPack capsule. It holds a copy if `copy` is true, or if it cannot describe this array."""
        return export.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        """Return DLPack's type and number for the device."""
        return export.dlpack_device(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Return a NumPy array over the same memory, or for a scalar, over a copy."""
        if self.dtype.kind in "biu" and self.ndim:
            refuse_misread_index(self, dtype)
        return export.to_numpy(self, dtype, True if copy is None and self._is_scalar else copy)

    def __reduce_ex__(self, protocol: Any, /) -> tuple[Any, ...]:
        if self._is_scalar and self._tracker is None:
            return operator.getitem, (self[...], ())
        return _pickling.reduce(self, protocol)

    def __copy__(self) -> Array:
        return ops.cast(self, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any], /) -> Array:
        return tape.deep_copy(self)


set_hook("array_type", Array)
install_shortcuts(
    {row.operator: (row.name, getattr(lib, f"arrayx_{row.name}")) for row in ROWS.values() if row.operator}
    | {"update": ("", lib.arrayx_update), "item": ("", lib.arrayx_item)}
    | {"getitem": ("", lib.ax_read), "setitem": ("", lib.ax_write)}
)
