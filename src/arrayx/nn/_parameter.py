"""The arrays that a module learns."""

from __future__ import annotations

import copy
from typing import Any, Self

from arrayx import ops
from arrayx._array import Array
from arrayx._base.errors import error
from arrayx._dispatch.aliases import linked
from arrayx._dispatch.events import listeners
from arrayx._dispatch.layouts import can_be_root
from arrayx._dispatch.levels import copy_of, detach
from arrayx._dtypes import float32
from arrayx._ffi import exchange, instance_over
from arrayx._operands.conversion import asarray, is_array
from arrayx._transforms.tape import leaf_of


def _values(data: Any) -> Array:
    values = detach(data) if is_array(data) else asarray(data)
    if values._tracker is not None:
        raise error(RuntimeError, "a parameter cannot vary under vmap(); pass such arrays through functional_call()")
    return values if can_be_root(values) and not values._read_only else copy_of(values)


class Parameter(Array):
    """A leaf of the tape that a `Module` registers when it is assigned to an attribute. It shares memory with `data`.

    >>> weight = arrayx.nn.Parameter(arrayx.ones(2))
    >>> (weight * 3).sum().backward()
    >>> weight.grad
    Array([3., 3.])
    """

    __module__ = "arrayx.nn"
    _is_state = True  # so the tape does not record a write to it
    __hash__ = object.__hash__  # by identity, for the sets and dicts that build groups

    def __new__(cls, data: Any = None, requires_grad: bool = True) -> Self:
        values = ops.empty(0, dtype=float32) if data is None else _values(data)
        parameter = instance_over(values, cls).requires_grad_(requires_grad)
        return linked(data, parameter) if is_array(data) else parameter

    @property
    def data(self) -> Array:
        """The same memory, as a constant. Assigning an array gives this parameter new contents."""
        return self.detach()

    @data.setter
    def data(self, data: Array) -> None:
        values, leaf = _values(data), leaf_of(self)
        if leaf is not None and values.dtype.kind not in "fc":
            raise error(TypeError, f"a parameter that requires a gradient cannot hold {values.dtype}")
        is_alike = (values.shape, values.dtype, values.device) == (self.shape, self.dtype, self.device)
        if is_alike and all(getattr(values, n) == getattr(self, n) for n in ("_storage", "_offset", "_strides")):
            return  # as after `p.data -= step`
        listeners.on_rebinding()
        exchange(self, instance_over(values, Array))
        if leaf is not None:
            self.requires_grad_()
            if is_alike:  # graphs that were recorded earlier still lead here
                self._tracker.node = self._tracker.leaf = leaf
            self._tracker.leaf.hooks = leaf.hooks
        if not is_alike:
            self._grad = None

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __reduce_ex__(self, protocol: Any, /) -> tuple[Any, ...]:
        return restore_v1, (type(self), detach(self), self.requires_grad), self.__dict__ or None

    def __copy__(self) -> Self:
        duplicate: Self = restore_v1(type(self), detach(self), self.requires_grad)
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any], /) -> Self:
        duplicate = memo[id(self)] = restore_v1(type(self), copy_of(detach(self)), self.requires_grad)
        duplicate.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return duplicate  # type: ignore[no-any-return]


def restore_v1(kind: type[Parameter], data: Array, requires_grad: bool) -> Any:
    """Rebuild a parameter, without its `grad`. Saved pickles name this function, so it stays here in every release."""
    return Parameter.__new__(kind, data, requires_grad)
