"""What a derivative rule is, and the small operations that rules share.

Complex values count as pairs of reals. A transpose is the adjoint for the inner product `real(conj(a) * b)`, which
gives PyTorch's convention.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from arrayx import ops
from arrayx._rules.zeros import marked_sum

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

RESULT = 0  # its place among a rule's values; argument `i` is at `i + 1`


class Derivative(NamedTuple):
    """The two rules of one row. Both end in the row's values, `(result, *arguments)`.

    `forward(tangents, *values)` gives the result's tangent, and `transpose(g, wanted, *values)` a cotangent for each
    argument whose place in `wanted` holds its form, and not None. None stands for zero. The engine broadcasts or sums
    these to shape, and casts them. Where `transpose` is None, the engine derives it by differentiating `forward`.

    `needs[i]` lists the values whose elements the cotangent of argument `i` reads; only those are saved, and other
    arrays become a `Form`. An argument that is not listed is not differentiable.

    `is_steep(wanted, *arguments)` says whether the rule reads the marks of `zeros.py`, as one whose slope can be
    infinite does. None stands for never.
    """

    name: str
    needs: dict[int, tuple[int, ...]]
    forward: Callable[..., Any]
    transpose: Callable[..., Sequence[Any]] | None = None
    is_steep: Callable[..., bool] | None = None


def always(*_: Any) -> bool:
    return True


class Form(NamedTuple):
    """What is left of an array that was not saved."""

    shape: tuple[int, ...]
    dtype: DType
    device: Device

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def device(self) -> Device: ...


_shared_form = lru_cache(256)(Form)  # a graph holds many, and each object brings a full collection nearer


def form_of(x: Shaped) -> Form:
    return _shared_form(x.shape, x.dtype, x.device)


def zeros_for(form: Shaped) -> Array:
    return ops.zeros(form.shape, dtype=form.dtype, device=form.device)


def conj(x: Any) -> Any:
    if isinstance(x, int | float | complex):
        return x.conjugate()
    return ops.conj(x) if x.dtype.kind == "c" else x


def adjoint(x: Array) -> Array:
    transposed: Array = conj(x).mT
    return transposed


def as_dtype_of(x: Array, dtype: DType) -> Array:
    """Cast, keeping the real part where the dtype has no other."""
    if x.dtype is not dtype and x.dtype.kind == "c" and dtype.kind != "c":
        x = ops.real(x)
    return x if x.dtype is dtype else ops.cast(x, dtype)


def fit_tangent(tangent: Array, y: Shaped) -> Array:
    tangent = as_dtype_of(tangent, y.dtype)
    return tangent if tangent.shape == y.shape else ops.broadcast_to(tangent, y.shape)


def fit_cotangent(
    g: Array, shape: tuple[int, ...], dtype: DType, keeps_marks: bool = False, *, summed_as: DType | None = None
) -> Array:
    """Undo the broadcasting and the promotion of an argument."""
    if g.shape != shape:
        added = g.ndim - len(shape)
        axes = [i for i, length in enumerate(g.shape) if length != 1 and (i < added or shape[i - added] == 1)]
        if axes and keeps_marks:
            g = marked_sum(g, axes, added == 0, summed_as)
        elif axes:
            g = ops.sum(g, axis=axes, dtype=summed_as, keepdims=added == 0)
        if g.shape != shape:
            g = ops.reshape(g, shape)
    return g if g.dtype is dtype else as_dtype_of(g, dtype)


def total(*terms: Array | None) -> Array | None:
    result = None
    for term in terms:
        if term is not None:
            result = term if result is None else ops.add(result, term)
    return result
