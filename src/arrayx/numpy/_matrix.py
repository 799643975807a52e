"""`matrix`, for the programs that still use it."""

from __future__ import annotations

import ast
import operator
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar

from arrayx import linalg, ops
from arrayx._base.errors import error
from arrayx._operands.conversion import (
    as_operand,
    asarray,
    is_array,
    is_weak,
)
from arrayx.numpy._arguments import at_least, cast

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import DTypeLike


def bare(x: Any) -> Any:
    return x.A if isinstance(x, matrix) else x


_Function = TypeVar("_Function", bound="Callable[..., Any]")


def keeping_matrices(function: _Function) -> _Function:
    """Return a function whose results of two axes are matrices, if any argument is one."""

    @wraps(function, updated=())
    def keeping(*args: Any, **kwargs: Any) -> Any:
        if matrix not in map(type, args) and matrix not in map(type, kwargs.values()):
            return function(*args, **kwargs)
        result = function(*map(bare, args), **{name: bare(value) for name, value in kwargs.items()})
        return matrix(result, copy=False) if is_array(result) and result.ndim == 2 else result

    return keeping  # type: ignore[return-value]


def _along_an_axis(name: str) -> Callable[..., Any]:
    def reduced(self: matrix, axis: int | None = None, **options: Any) -> Any:
        return keeping_matrices(getattr(type(self.A), name))(self, axis, keepdims=axis is not None, **options)

    reduced.__doc__ = f"Return the array's `{name}`: a scalar, or along an axis, a row or a column."
    return reduced


class matrix:
    """An array of two axes, `A`, for which `*` and `**` are the matrix product and power. Text is read as `"1 2; 3 4"`.

    Ufuncs, `dot`, `inv`, `pinv`, `det` and `solve` take it. Any other function asks for `asarray(m)`, as its result
    would not be a matrix, and `*` would then silently mean something else.
    """

    __array_ufunc__ = None  # so that NumPy's operators defer
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, data: Any, dtype: DTypeLike | None = None, copy: bool = True) -> None:
        if isinstance(data, str):
            rows = data.replace("[", "").replace("]", "").replace(",", " ").split(";")
            data = [list(map(ast.literal_eval, row.split())) for row in rows]
        self.A = at_least(cast(asarray(bare(data), copy=copy or None), dtype), 2)
        if self.A.ndim > 2:
            raise error(ValueError, f"a matrix has two axes, not shape {self.A.shape}")

    shape, dtype, size, ndim = (
        property(operator.attrgetter(f"A.{name}")) for name in ("shape", "dtype", "size", "ndim")
    )
    A1 = property(lambda self: self.A.ravel(), doc="The elements as a vector.")
    T = property(lambda self: self.transpose(), doc="The transpose.")
    H = property(lambda self: self.conj().T, doc="The conjugate transpose.")

    @property
    def I(self) -> matrix:  # noqa: E743
        """The inverse."""
        return matrix((ops.inv if len(set(self.shape)) == 1 else linalg.pinv)(self.A))

    sum, prod, mean, var, std = map(_along_an_axis, ("sum", "prod", "mean", "var", "std"))
    min, max, argmin, argmax, all, any = map(_along_an_axis, ("min", "max", "argmin", "argmax", "all", "any"))

    def __getattr__(self, name: str) -> Any:
        if name not in ("astype", "conj", "copy", "dot", "item", "reshape", "round", "tolist", "transpose"):
            raise AttributeError(f"a matrix has no attribute {name!r}; its A is an array")
        return partial(keeping_matrices(getattr(type(self.A), name)), self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.A.__array__(dtype, copy)

    def __repr__(self) -> str:
        return "matrix" + repr(self.A).removeprefix("Array").replace("\n ", "\n  ")

    def __str__(self) -> str:
        return str(self.A)

    def __len__(self) -> int:
        return len(self.A)

    def __bool__(self) -> bool:
        return bool(self.A)

    def __float__(self) -> float:
        return float(ops.reshape(self.A, ()))

    def __getitem__(self, key: Any) -> Any:
        part = self.A[tuple(map(bare, key)) if isinstance(key, tuple) else bare(key)]
        is_column = (
            part.ndim == 1
            and isinstance(key, tuple)
            and len(key) > 1
            and hasattr(key[1], "__index__")
            and not getattr(key[1], "ndim", 0)
        )
        return matrix(part[:, None] if is_column else part, copy=False) if part.ndim else part

    def __setitem__(self, key: Any, value: Any) -> None:
        key = tuple(map(bare, key)) if isinstance(key, tuple) else bare(key)
        is_column = getattr(value, "shape", ())[1:] == (1,) and self.A[key].ndim == 1
        self.A[key] = bare(value)[:, 0] if is_column else bare(value)

    def __mul__(self, other: Any) -> matrix:
        factor: Any = other if is_weak(other) else as_operand(bare(other), self.A.device)
        return matrix(self.A @ at_least(factor, 2) if getattr(factor, "ndim", 0) else self.A * factor, copy=False)

    def __rmul__(self, other: Any) -> matrix:
        return self * other if is_weak(other) or getattr(other, "ndim", 1) == 0 else matrix(other, copy=False) * self

    def __pow__(self, power: int) -> matrix:
        return matrix(linalg.matrix_power(self.A, power), copy=False)

    def __matmul__(self, other: Any) -> matrix:
        return matrix(self.A @ bare(other), copy=False)

    def __rmatmul__(self, other: Any) -> matrix:
        return matrix(ops.matmul(other, self.A), copy=False)

    def __imul__(self, other: Any) -> Self:
        self.A[...] = (self * other).A
        return self


def _elementwise(name: str) -> Callable[..., Any]:
    def operate(self: matrix, *other: Any) -> Any:
        result = keeping_matrices(getattr(type(self.A), name))(self, *other)
        return self if name.startswith("__i") else result

    return operate


for _name in ("add", "sub", "truediv", "radd", "rsub", "rtruediv", "iadd", "isub", "itruediv", "neg", "abs"):
    setattr(matrix, f"__{_name}__", _elementwise(f"__{_name}__"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(matrix, f"__{_name}__", _elementwise(f"__{_name}__"))
