"""Elementwise rules: each operand's partial derivative from the op table, used by both modes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import is_differentiated
from arrayx._dtypes import float32, float64
from arrayx._operands.conversion import is_array
from arrayx._rules.partials import PARTIALS
from arrayx._rules.rule import RESULT, Derivative, always, conj, fit_cotangent, total
from arrayx._rules.zeros import has_no_zero, is_computed_zero, mark_of
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

    # Multiplies a tangent by a partial derivative, or a cotangent by its conjugate. It is given the row's values, the
    # dtype to compute in, the mode, and the row's tangents or wanted nodes, with None for each constant.
    _Product = Callable[[Array, Sequence[Any], DType, int, Sequence[Any]], Array]

_TANGENT = -1  # its place among the values of a formula
# Reverse mode without the marks of `zeros.py`, reverse mode with them, and forward mode.
PLAIN, MARKED, FORWARD = range(3)
# For each mode, the product with a partial whose zero is computed, and with one whose zero means no dependence.
SMOOTH = ops.chain_multiply, ops.chain_carry, ops.chain_forward
_SELECTING = ops.chain_multiply, ops.chain_mask, ops.chain_mask
STEEP = ops.chain_steep, ops.chain_steep, ops.chain_forward
_KINKS = ("abs", "hypot")


def _computed_as(dtype: DType) -> DType:
    """A partial can overflow half precision where its product does not."""
    return float32 if dtype.itemsize == 2 else dtype


def _promoted(value: Any, dtype: DType, like: Array) -> Array:
    if is_array(value):
        return value if value.dtype is dtype else ops.cast(value, dtype)
    return ops.full((), value, dtype=dtype, device=like.device)


def _product(name: str, place: int) -> _Product:
    """Return the product for one operand of a row. The commonest formulas need no arithmetic of their own."""
    (places, formula), row = PARTIALS[name][place], ROWS[name]
    assert row.formula is not None
    operand = row.params[place].name
    if formula and not places and formula() == 1:
        return lambda t, *_: t
    if formula and not places and formula() == -1:
        return lambda t, values, dtype, mode, *_: ops.chain_mask(t, -1) if mode else ops.negative(t)
    is_whole = places[:1] == (_TANGENT,)
    if formula and is_whole and name.startswith("chain_"):  # whose formulas say what their zeros mean
        return lambda t, values, dtype, mode, *_: formula(
            t, *[values[i] if mode == FORWARD else conj(values[i]) for i in places[1:]]
        )
    times = _SELECTING if operand in row.formula.selects else STEEP if operand in row.formula.steep else SMOOTH
    read = [i - 1 for i in places[is_whole:]]
    may_be_constant = RESULT not in places and place not in read

    def product(t: Array, values: Sequence[Any], dtype: DType, mode: int, varying: Sequence[Any]) -> Array:
        if formula is None:
            partial = values[places[0]]
        elif is_whole:
            partial = formula(_promoted(1, dtype, t) if mode else t, *[values[i] for i in places[1:]])
            if not mode:
                return partial  # type: ignore[no-any-return]
        elif len(places) == 1:
            partial = formula(_promoted(values[places[0]], dtype, t))
        else:
            partial = formula(*[_promoted(values[i], dtype, t) for i in places])
        if dtype.kind == "c" and mode != FORWARD:
            partial = conj(partial)
        if mode and may_be_constant and all([varying[i] is None for i in read]):  # noqa: C419
            return ops.chain_mask(t, partial)
        return times[mode](t, partial)

    return product


def _refusal(name: str, place: int) -> _Product:
    """Return the product for an operand that has no partial. Treating it as a constant would pass for a zero."""
    operand = ROWS[name].params[place].name

    def product(*_: Any) -> Array:
        raise error(TypeError, f"{name} has no derivative with respect to `{operand}`; call detach() on that argument")

    return product


def _is_even(exponent: Any, base: Any) -> bool:
    """Return whether a power has its least value at 0, where its zero slope may then stop an infinite one.

    Past the square that would hide a second derivative, as that of `sqrt(x**4)`.
    """
    if is_array(exponent) or type(exponent) is complex or not exponent >= 0 or exponent % 2:
        return False
    return exponent <= 2 or not is_differentiated(base)


def _is_power_steep(wanted: Sequence[Any], base: Any, exponent: Any) -> bool:
    return wanted[0] is not None and not _is_even(exponent, base)


def _power_by_base(t: Array, values: Sequence[Any], dtype: DType, mode: int, varying: Sequence[Any]) -> Array:
    """A scalar exponent stays one, as such powers are much cheaper."""
    base, exponent = _promoted(values[1], dtype, t), values[2]
    if is_array(exponent):
        exponent = _promoted(exponent, dtype, t)
        partial, scale = ops.chain_multiply(exponent, base ** (exponent - 1)), 1
    elif exponent == 0:
        return _SELECTING[mode](t, 0)
    else:
        partial, scale = base if exponent == 2 else base ** (exponent - 1), exponent
    if mode != FORWARD and dtype.kind == "c":
        partial, scale = conj(partial), conj(scale)
    if is_array(exponent):
        even = (exponent == 2) | (exponent == 0)
        return ops.where(even, SMOOTH[mode](t, partial), ops.chain_power(t, partial, 1))
    if not _is_even(exponent, base):
        return ops.chain_power(t, partial, scale)
    return SMOOTH[mode](t, partial * scale) if mode else ops.chain_multiply_scaled(t, partial, scale)


def _complex_abs(t: Array, values: Sequence[Any], mode: int) -> Array:
    direction = ops.sign(values[1])
    if mode != FORWARD:
        return SMOOTH[mode](t, direction)
    return ops.real(ops.chain_forward(t, ops.conj(direction)))


def _complex_sign(t: Array, values: Sequence[Any], mode: int) -> Array:
    """Only the part of a change across the direction turns it. The map is its own transpose."""
    direction, size = ops.sign(values[1]), ops.abs(values[1])
    across = ops.imag(ops.chain_multiply(t, ops.conj(direction)))
    change = ops.chain_multiply(across / ops.where(size == 0, 1, size), 1j * direction)
    return ops.marked(change, ops.is_unused(t) | (size == 0)) if mode else change


def _unless_complex(real: _Product, special: Callable[[Array, Sequence[Any], int], Array]) -> _Product:
    def product(t: Array, values: Sequence[Any], dtype: DType, mode: int, varying: Sequence[Any]) -> Array:
        return special(t, values, mode) if values[1].dtype.kind == "c" else real(t, values, dtype, mode, varying)

    return product


def curvature_at_kink(x: Array, is_kink: Array, t: Array, is_forward: bool) -> Array:
    """Return a term for the derivative of a size, such as `abs(x)`, which is taken as 0 at its kink.

    A function that is flat in the size there is smooth in `x`, and has a curvature which that 0 would hide. The term
    is zero, but has no finite slope. Reverse mode can tell such a function, and forward mode cannot.
    """
    if is_forward:
        return ops.chain_mask(ops.sqrt(x), is_kink & (t != 0))
    return ops.chain_mask(x, ops.where(is_kink & is_computed_zero(t), _promoted(math.nan, x.dtype, x), 0))


def _with_kink(smooth: _Product, name: str, place: int) -> _Product:
    def product(t: Array, values: Sequence[Any], dtype: DType, mode: int, varying: Sequence[Any]) -> Array:
        change, x = smooth(t, values, dtype, mode, varying), values[place + 1]
        if x._tracker is None or not is_differentiated(x):
            return change
        term = curvature_at_kink(x, values[1 if name == "abs" else RESULT] == 0, t, mode == FORWARD)
        return change + (ops.real(term) if change.dtype.kind != "c" else term)

    return product


def _selection(is_first: bool) -> _Product:
    """The condition of `where` may be of any dtype."""

    def product(t: Array, values: Sequence[Any], dtype: DType, mode: int, varying: Sequence[Any]) -> Array:
        zero = mark_of(t.dtype) if mode else 0
        return ops.where(values[1], t, zero) if is_first else ops.where(values[1], zero, t)

    return product


def _unless_unused(smooth: _Product) -> _Product:
    """The product of a tangent and a partial does not depend on the partial where the tangent is unused."""

    def product(t: Array, values: Sequence[Any], dtype: DType, mode: int, varying: Sequence[Any]) -> Array:
        change = smooth(t, values, dtype, mode, varying)
        return ops.where(ops.is_unused(_promoted(values[1], dtype, t)), mark_of(change.dtype) if mode else 0, change)

    return product


def _to_broadcast_divisor(g: Array, want: Any, dtype: DType, y: Array, divisor: Array) -> Array:
    """Only a divisor of zero is a pole. A zero stops a quotient that is infinite otherwise, as `inf / scale` is."""
    if g.dtype is float32 and g.device._has_float64:  # whose range lets us sum first, and divide the smaller array
        share = fit_cotangent(ops.chain_carry(g, y), want.shape, float64, True, summed_as=float64)
        return ops.chain_steep(share, -1 / ops.cast(divisor, float64))
    divisor = _promoted(divisor, dtype, g)
    partial = _promoted(y, dtype, g) / -divisor
    if has_no_zero(divisor):
        return SMOOTH[want.is_steep](g, partial)
    return ops.chain_steep(ops.chain_carry(g, partial), ops.where(divisor == 0, _promoted(math.inf, dtype, g), 1))


def _steepness(name: str) -> Callable[..., bool] | None:
    row = ROWS[name]
    assert row.formula is not None
    places = [i for i, param in enumerate(row.params) if param.name in row.formula.steep]
    if name == "pow":
        return _is_power_steep
    if name in _KINKS or len(places) == len(row.params):
        return always
    if len(places) == 1:
        return lambda wanted, *_: wanted[places[0]] is not None
    return always if places else None


def _rule(name: str) -> Derivative:
    needs = {i: tuple(p for p in places if p != _TANGENT) for i, (places, _) in enumerate(PARTIALS[name])}
    products = [_product(name, i) if any(partial) else _refusal(name, i) for i, partial in enumerate(PARTIALS[name])]
    if name == "pow":
        products[0] = _power_by_base
    elif name in ("abs", "sign"):
        needs[0] = (1,)
        products[0] = _unless_complex(products[0], _complex_abs if name == "abs" else _complex_sign)
    elif name == "conj":
        products[0] = lambda t, *_: conj(t)
    elif name == "chain_forward":
        products[1] = _unless_unused(products[1])
    elif name == "where":
        del needs[0]
        products[1:] = _selection(True), _selection(False)
    if name in _KINKS:
        products = [_with_kink(product, name, i) for i, product in enumerate(products)]

    def forward(tangents: Sequence[Array | None], *values: Any) -> Array | None:
        dtype, pairs = _computed_as(values[RESULT].dtype), zip(tangents, products, strict=True)
        return total(*[product(t, values, dtype, FORWARD, tangents) for t, product in pairs if t is not None])

    first, second, *_ = *products, products[0]

    def transpose(g: Array, wanted: Sequence[Any], *values: Any) -> Sequence[Array | None]:
        dtype = g.dtype
        if dtype.itemsize == 2:
            dtype = _computed_as(dtype)
        if len(wanted) > 2:
            return [
                product(g, values, dtype, want.is_steep, wanted) if want else None
                for want, product in zip(wanted, products, strict=True)
            ]
        want = wanted[0]
        to_first = first(g, values, dtype, want.is_steep, wanted) if want else None
        if len(wanted) == 1 or not (want := wanted[1]):
            return to_first, None
        if name == "subtract" and want.shape != g.shape:  # summing first leaves less to negate
            g = fit_cotangent(g, want.shape, g.dtype, want.is_steep)
        elif name == "divide" and want.shape != g.shape and dtype.kind == "f":
            return to_first, _to_broadcast_divisor(g, want, dtype, values[RESULT], values[2])
        return to_first, second(g, values, dtype, want.is_steep, wanted)

    return Derivative(name, needs, forward, transpose, _steepness(name))


RULES = [_rule(name) for name in PARTIALS]
