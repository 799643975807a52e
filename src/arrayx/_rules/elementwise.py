"""Elementwise rules: each operand's partial derivative from the op table, used by both modes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._conversion import is_array
from arrayx._dtypes import float32, float64
from arrayx._errors import error
from arrayx._rules.partials import PARTIALS
from arrayx._rules.rule import RESULT, Derivative, conj, fit_cotangent, total
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._array import Array
    from arrayx._dtypes import DType

    # Multiplies a tangent by a partial derivative, or a cotangent by its conjugate.
    _Product = Callable[[Array, Sequence[Any], DType, bool], Array]

_TANGENT = -1  # its place among the values of a formula


def _computed_as(dtype: DType) -> DType:
    """A partial can overflow half precision where its product does not."""
    return float32 if dtype.itemsize == 2 else dtype


def _promoted(value: Any, dtype: DType, like: Array) -> Array:
    if is_array(value):
        return value if value.dtype is dtype else ops.cast(value, dtype)
    return ops.full((), value, dtype=dtype, device=like.device)


def _product(places: tuple[int, ...], formula: Callable[..., Any] | None) -> _Product:
    """Return the product for a formula. The commonest formulas need no arithmetic of their own."""
    if formula and not places and formula() in (1, -1):
        return (lambda t, *_: t) if formula() == 1 else (lambda t, *_: ops.negative(t))
    if formula and places[:1] == (_TANGENT,):
        return lambda t, values, *_: formula(t, *[values[i] for i in places[1:]])

    def product(t: Array, values: Sequence[Any], dtype: DType, conjugate: bool) -> Array:
        if formula is None:
            partial = values[places[0]]
        elif len(places) == 1:
            partial = formula(_promoted(values[places[0]], dtype, t))
        else:
            partial = formula(*[_promoted(values[i], dtype, t) for i in places])
        return ops.chain_multiply(t, conj(partial) if conjugate and dtype.kind == "c" else partial)

    return product


def _refusal(name: str, place: int) -> _Product:
    """Return the product for an operand that has no partial. Treating it as a constant would pass for a zero."""
    operand = ROWS[name].params[place].name

    def product(*_: Any) -> Array:
        raise error(TypeError, f"{name} has no derivative with respect to `{operand}`; call detach() on that argument")

    return product


def _power_by_base(general: _Product) -> _Product:
    """A scalar exponent stays one, as such powers are much cheaper."""

    def product(t: Array, values: Sequence[Any], dtype: DType, conjugate: bool) -> Array:
        base, exponent = values[1:]
        if is_array(exponent):
            return general(t, values, dtype, conjugate)
        base = _promoted(base, dtype, t)
        partial = 0 if exponent == 0 else base if exponent == 2 else base ** (exponent - 1)
        if conjugate:
            exponent, partial = conj(exponent), conj(partial)
        return ops.chain_multiply_scaled(t, partial, exponent)

    return product


def _complex_abs(t: Array, values: Sequence[Any], conjugate: bool) -> Array:
    direction = ops.sign(values[1])
    return ops.chain_multiply(t, direction) if conjugate else ops.real(ops.chain_multiply(t, ops.conj(direction)))


def _complex_sign(t: Array, values: Sequence[Any], conjugate: bool) -> Array:
    """Only the part of a change across the direction turns it. The map is its own transpose."""
    direction, size = ops.sign(values[1]), ops.abs(values[1])
    across = ops.imag(ops.chain_multiply(t, ops.conj(direction)))
    return ops.chain_multiply(across / ops.where(size == 0, 1, size), 1j * direction)


def _unless_complex(real: _Product, special: Callable[[Array, Sequence[Any], bool], Array]) -> _Product:
    def product(t: Array, values: Sequence[Any], dtype: DType, conjugate: bool) -> Array:
        return special(t, values, conjugate) if values[1].dtype.kind == "c" else real(t, values, dtype, conjugate)

    return product


def _to_broadcast_divisor(g: Array, shape: tuple[int, ...], y: Array, divisor: Array) -> Array:
    """Sum first, and divide the smaller array. That needs the range of float64, so it serves float32 alone."""
    share = fit_cotangent(ops.chain_multiply(g, y), shape, float64, summed_as=float64)
    return ops.chain_multiply(share, -1 / ops.cast(divisor, float64))


def _rule(name: str) -> Derivative:
    needs = {i: tuple(p for p in places if p != _TANGENT) for i, (places, _) in enumerate(PARTIALS[name])}
    products = [_product(*partial) if any(partial) else _refusal(name, i) for i, partial in enumerate(PARTIALS[name])]
    if name == "pow":
        products[0] = _power_by_base(products[0])
    elif name in ("abs", "sign"):
        needs[0] = (1,)
        products[0] = _unless_complex(products[0], _complex_abs if name == "abs" else _complex_sign)
    elif name == "conj":
        products[0] = lambda t, *_: conj(t)
    elif name == "where":  # a selection, as the condition may be of any dtype
        del needs[0]
        products[1:] = (
            lambda t, values, *_: ops.where(values[1], t, 0),
            lambda t, values, *_: ops.where(values[1], 0, t),
        )

    def forward(tangents: Sequence[Array | None], *values: Any) -> Array | None:
        dtype = _computed_as(values[RESULT].dtype)
        return total(
            *[product(t, values, dtype, False) for t, product in zip(tangents, products, strict=True) if t is not None]
        )

    first, second, *_ = *products, products[0]

    def transpose(g: Array, wanted: Sequence[Any], *values: Any) -> Sequence[Array | None]:
        dtype = g.dtype
        if dtype.itemsize == 2:
            dtype = _computed_as(dtype)
        if len(wanted) > 2:
            return [
                product(g, values, dtype, True) if want else None
                for want, product in zip(wanted, products, strict=True)
            ]
        to_first = first(g, values, dtype, True) if wanted[0] else None
        if len(wanted) == 1 or not wanted[1]:
            return to_first, None
        if name == "subtract" and wanted[1].shape != g.shape:  # summing first leaves less to negate
            g = fit_cotangent(g, wanted[1].shape, g.dtype)
        elif name == "divide" and g.dtype is float32 and wanted[1].shape != g.shape and g.device._has_float64:
            return to_first, _to_broadcast_divisor(g, wanted[1].shape, values[RESULT], values[2])
        return to_first, second(g, values, dtype, True)

    return Derivative(name, needs, forward, transpose)


RULES = [_rule(name) for name in PARTIALS]
