# Generated from the op table by `make generate`. Do not edit.
"""The operators that rows of the op table name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from arrayx._base.loading import loaded
from arrayx._ffi import (
    Handle,
    active,
    backend_for_arithmetic,
    backend_for_operator,
    backend_for_update,
)

if TYPE_CHECKING:
    from arrayx._base.typing import Array


class Operators(Handle):
    """The arithmetic, bitwise and comparison operators of `Array`."""

    __slots__ = ()

    def __add__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).add(self, other)

    def __radd__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).add(other, self)

    def __iadd__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).add(self, other)  # type: ignore[return-value]
        backend.update(self, "add", other)
        return self

    def __sub__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).subtract(self, other)

    def __rsub__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).subtract(other, self)

    def __isub__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).subtract(self, other)  # type: ignore[return-value]
        backend.update(self, "subtract", other)
        return self

    def __mul__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).multiply(self, other)

    def __rmul__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).multiply(other, self)

    def __imul__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).multiply(self, other)  # type: ignore[return-value]
        backend.update(self, "multiply", other)
        return self

    def __truediv__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).divide(self, other)

    def __rtruediv__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).divide(other, self)

    def __itruediv__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).divide(self, other)  # type: ignore[return-value]
        backend.update(self, "divide", other)
        return self

    def __floordiv__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).floor_divide(self, other)

    def __rfloordiv__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).floor_divide(other, self)

    def __ifloordiv__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).floor_divide(self, other)  # type: ignore[return-value]
        backend.update(self, "floor_divide", other)
        return self

    def __mod__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).remainder(self, other)

    def __rmod__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).remainder(other, self)

    def __imod__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).remainder(self, other)  # type: ignore[return-value]
        backend.update(self, "remainder", other)
        return self

    def __pow__(self, other: Array | complex, /) -> Array:
        if active.casting:
            self, other = loaded("casting").cast_operands("pow", self, other)
        return backend_for_arithmetic(self, other).pow(self, other)

    def __rpow__(self, other: Array | complex, /) -> Array:
        if active.casting:
            self, other = loaded("casting").cast_operands("pow", self, other)
        return backend_for_arithmetic(other, self).pow(other, self)

    def __ipow__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).pow(self, other)  # type: ignore[return-value]
        backend.update(self, "pow", other)
        return self

    def __neg__(self, /) -> Array:
        return backend_for_arithmetic(self).negative(self)

    def __pos__(self, /) -> Array:
        return backend_for_arithmetic(self).positive(self)

    def __abs__(self, /) -> Array:
        return backend_for_arithmetic(self).abs(self)

    def __eq__(self, other: Array | complex, /) -> Array:  # type: ignore[override]
        return backend_for_operator(self, other).equal(self, other)

    def __ne__(self, other: Array | complex, /) -> Array:  # type: ignore[override]
        return backend_for_operator(self, other).not_equal(self, other)

    def __lt__(self, other: Array | complex, /) -> Array:
        return backend_for_operator(self, other).less(self, other)

    def __le__(self, other: Array | complex, /) -> Array:
        return backend_for_operator(self, other).less_equal(self, other)

    def __gt__(self, other: Array | complex, /) -> Array:
        return backend_for_operator(self, other).greater(self, other)

    def __ge__(self, other: Array | complex, /) -> Array:
        return backend_for_operator(self, other).greater_equal(self, other)

    def __and__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).bitwise_and(self, other)

    def __rand__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).bitwise_and(other, self)

    def __iand__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).bitwise_and(self, other)  # type: ignore[return-value]
        backend.update(self, "bitwise_and", other)
        return self

    def __or__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).bitwise_or(self, other)

    def __ror__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).bitwise_or(other, self)

    def __ior__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).bitwise_or(self, other)  # type: ignore[return-value]
        backend.update(self, "bitwise_or", other)
        return self

    def __xor__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).bitwise_xor(self, other)

    def __rxor__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).bitwise_xor(other, self)

    def __ixor__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).bitwise_xor(self, other)  # type: ignore[return-value]
        backend.update(self, "bitwise_xor", other)
        return self

    def __invert__(self, /) -> Array:
        return backend_for_arithmetic(self).bitwise_invert(self)

    def __lshift__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).bitwise_left_shift(self, other)

    def __rlshift__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).bitwise_left_shift(other, self)

    def __ilshift__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).bitwise_left_shift(self, other)  # type: ignore[return-value]
        backend.update(self, "bitwise_left_shift", other)
        return self

    def __rshift__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(self, other).bitwise_right_shift(self, other)

    def __rrshift__(self, other: Array | complex, /) -> Array:
        return backend_for_arithmetic(other, self).bitwise_right_shift(other, self)

    def __irshift__(self, other: Array | complex, /) -> Self:
        if (backend := backend_for_update(self, other)) is None:
            return backend_for_operator(self, other).bitwise_right_shift(self, other)  # type: ignore[return-value]
        backend.update(self, "bitwise_right_shift", other)
        return self

    def __matmul__(self, other: Array, /) -> Array:
        if active.casting:
            self, other = loaded("casting").cast_operands("matmul", self, other)
        return backend_for_operator(self, other).matmul(self, other)

    def __rmatmul__(self, other: Array, /) -> Array:
        if active.casting:
            self, other = loaded("casting").cast_operands("matmul", self, other)
        return backend_for_operator(other, self).matmul(other, self)
