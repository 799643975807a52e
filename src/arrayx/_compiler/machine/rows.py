"""An elementwise row as instructions, from the C expression that the op table has for it."""

from __future__ import annotations

import math
import re
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import F32, Builder, Held
from arrayx._compiler.machine.lanes import Lanes, NoInstructions, both, either, negation
from arrayx._compiler.machine.syntax import Tree, parsed
from arrayx._dtypes import as_dtype
from arrayx._loops.rows import formula_of, looped_as, result_of
from arrayx._table import ROWS
from arrayx._table.machine import Code, Rounding

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._dtypes import DType

    # Takes the lanes and the row's operands.
    _Maker = Callable[[Lanes, Sequence[Held]], Held]

_TRUTH, _NUMBER, _PAIR = range(3)  # what a part of an expression gives
_RELATIONS = ("==", "!=", "<", "<=", ">", ">=")
# C computes in double precision with any other literal, unless that is zero.
_LITERAL = re.compile(r"\d+|0\.0|\d+\.\d+f|INFINITY")


def _unary(code: int, number: int = 0) -> Callable[[Lanes, int], int]:
    return lambda t, x: t.b.op(code, t.kind, x, number=number)


def _binary(method: Callable[[Lanes, int, int, int], int], code: int) -> Callable[[Lanes, int, int], int]:
    return lambda t, x, y: method(t, code, x, y)


def _complex_product(t: Lanes, a: Held, b: Held) -> Held:
    real, first = t.subtract(t.multiply(a[0], b[0]), t.multiply(a[1], b[1])), t.multiply(a[0], b[1])
    return real, t.add(first, first if a == b else t.multiply(a[1], b[0]))


def _complex_quotient(t: Lanes, a: Held, b: Held) -> Held:
    """As `complex_divide` in `native/kernels/scalar.inc`."""
    is_wide = t.test(">=", t.magnitude(b[0]), t.magnitude(b[1]))
    large, small, first, second = (t.choose(is_wide, z[i], z[1 - i]) for z in (b, a) for i in (0, 1))
    size = t.add(t.add(t.magnitude(first), t.magnitude(second)), t.magnitude(large))
    factor = t.choose(t.test("<", size, t.number(2.0 ** (127 if t.kind == F32 else 1023))), t.number(1), t.number(0.5))
    ratio, is_zero = t.divide(small, large), t.test("==", large, t.number(0))
    divisor = t.add(t.multiply(large, factor), t.multiply(t.multiply(small, factor), ratio))
    divisor, first, second = t.choose(is_zero, t.number(0), divisor), *(t.multiply(x, factor) for x in (first, second))
    real, part = t.choose(is_zero, first, t.add(first, t.multiply(second, ratio))), t.multiply(first, ratio)
    imag = t.choose(is_zero, second, t.choose(is_wide, t.subtract(second, part), t.subtract(part, second)))
    return t.divide(real, divisor), t.divide(imag, divisor)


def _half_power(t: Lanes, x: int) -> int:
    is_lowest = t.test("==", x, t.number(-math.inf))
    return t.b.op(Code.ROOT, t.kind, t.choose(is_lowest, t.number(math.inf), t.add(x, t.number(0))))


def _power(t: Lanes, x: int, y: int) -> int:
    """The exponents for which `native/kernels/by_scalar.c` has simple loops."""
    exponent = t.known(y)
    if exponent == 3:
        return t.multiply(t.multiply(x, x), x)
    if exponent not in (0.5, -0.5):
        raise NoInstructions
    return _half_power(t, x) if exponent > 0 else t.divide(t.number(1), _half_power(t, x))


# The functions and operators that give a number, on numbers of any dtype, on floats, on integers, and on complex ones.
_ON_ALL: dict[str, Callable[..., Held]] = {
    "+": Lanes.add,
    "-": Lanes.subtract,
    "*": Lanes.multiply,
    "-x": Lanes.negative,
    "ax_maximum": _binary(Lanes.extreme, Code.LARGER),
    "ax_minimum": _binary(Lanes.extreme, Code.SMALLER),
    "power_by_number": _power,
}
_ON_FLOATS: dict[str, Callable[..., Held]] = _ON_ALL | {
    "/": Lanes.divide,
    "fabs": Lanes.magnitude,
    "copysign": Lanes.with_sign,
    "sqrt": _unary(Code.ROOT),
    "rint": _unary(Code.ROUND, Rounding.NEAREST),
    "floor": _unary(Code.ROUND, Rounding.DOWN),
    "ceil": _unary(Code.ROUND, Rounding.UP),
    "trunc": _unary(Code.ROUND, Rounding.TOWARDS_ZERO),
}
_ON_INTEGERS: dict[str, Callable[..., Held]] = _ON_ALL | {
    "&": _binary(Lanes.on_bits, Code.AND),
    "|": _binary(Lanes.on_bits, Code.OR),
    "^": _binary(Lanes.on_bits, Code.XOR),
    "~x": lambda t, x: t.on_bits(Code.XOR, x, t.number(-1)),
    "ax_floor_divide": Lanes.floor_divide,
    "ax_remainder": Lanes.remainder,
    "shift_left": _binary(Lanes.shifted, Code.SHIFT_LEFT),
    "shift_right": _binary(Lanes.shifted, Code.SHIFT_RIGHT),
}
_ON_PAIRS: dict[str, Callable[..., Held]] = {
    "+": lambda t, a, b: (t.add(a[0], b[0]), t.add(a[1], b[1])),
    "-": lambda t, a, b: (t.subtract(a[0], b[0]), t.subtract(a[1], b[1])),
    "-x": lambda t, z: (t.negative(z[0]), t.negative(z[1])),
    "conj": lambda t, z: (z[0], t.negative(z[1])),
    "ax_complex_multiply": _complex_product,
    "ax_complex_divide": _complex_quotient,
}
_ON_TRUTHS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("&", "&&", "ax_minimum", "*"), both),
    **dict.fromkeys(("|", "||", "ax_maximum"), either),
    "^": lambda b, x, y: b.op(Code.XOR, b.mask, x, y),
    "!x": negation,
}
# Where the core has other loops than the table's expression, or that needs casts.
_RESTATED = {
    "pow": "power_by_number(x1, x2)",
    "bitwise_left_shift": "shift_left(x1, x2)",
    "bitwise_right_shift": "shift_right(x1, x2)",
}


class _Translation:
    """Turns each part of a tree into the function that emits it, and what that gives."""

    def __init__(self, name: str, dtype: DType) -> None:
        self._kind, self._names = dtype.kind, [param.name for param in ROWS[name].params]
        self.usual = _PAIR if dtype.kind == "c" else _NUMBER

    def giving(self, wanted: int, tree: Tree) -> _Maker:
        make, given = self._part(tree)
        if given == wanted:
            return make
        if wanted == _TRUTH:
            return self._relation("!=", tree, "0")
        if given == _TRUTH and wanted == _NUMBER:
            return lambda t, xs: t.choose(make(t, xs), t.number(1), t.number(0))
        if given == _NUMBER and wanted == _PAIR:
            return lambda t, xs: (make(t, xs), t.number(0))
        raise NoInstructions

    def _token(self, token: str) -> tuple[_Maker, int]:
        if token in self._names:
            place = self._names.index(token)
            return lambda t, xs: xs[place], _TRUTH if token == "condition" or self._kind == "b" else self.usual
        if not _LITERAL.fullmatch(token) or not (token.isdecimal() or self._kind in "fc"):
            raise NoInstructions
        number = float(token.rstrip("f"))
        return lambda t, xs: t.number(number), _NUMBER

    def _relation(self, relation: str, *operands: Tree) -> _Maker:
        first, second = (self.giving(self.usual, tree) for tree in operands)
        if self.usual == _NUMBER:
            return lambda t, xs: t.test(relation, first(t, xs), second(t, xs))
        if relation not in ("==", "!="):
            raise NoInstructions
        join = both if relation == "==" else either
        return lambda t, xs: join(t.b, *map(partial(t.test, relation), first(t, xs), second(t, xs)))

    def _choice(self, condition: Tree, *arms: Tree) -> _Maker:
        test, (first, second) = self.giving(_TRUTH, condition), (self.giving(self.usual, tree) for tree in arms)
        if self.usual == _NUMBER:
            return lambda t, xs: t.choose(test(t, xs), first(t, xs), second(t, xs))
        return lambda t, xs: tuple(map(partial(t.choose, test(t, xs)), first(t, xs), second(t, xs)))

    def _part(self, tree: Tree) -> tuple[_Maker, int]:
        if type(tree) is str:
            return self._token(tree)
        name, *operands = tree
        if name in _RELATIONS or name == "ax_less":
            return self._relation("<" if name == "ax_less" else name, *operands), _TRUTH
        if name in ("?", "ax_complex_select"):
            return self._choice(*operands), self.usual
        given = {self._part(each)[1] for each in operands}
        if name in ("!x", "&&", "||") or (name in _ON_TRUTHS and given == {_TRUTH}):
            join, parts = _ON_TRUTHS[name], [self.giving(_TRUTH, each) for each in operands]
            return lambda t, xs: join(t.b, *[part(t, xs) for part in parts]), _TRUTH
        if self.usual == _PAIR and given != {_PAIR} and name != "ax_complex_divide":  # C keeps a real operand real
            raise NoInstructions
        parts = [self.giving(self.usual, each) for each in operands]
        if name == "ax_signbit":
            return lambda t, xs: t.has_sign(parts[0](t, xs)), _TRUTH
        functions = _ON_PAIRS if self.usual == _PAIR else _ON_FLOATS if self._kind == "f" else _ON_INTEGERS
        if (function := functions.get(name)) is None:
            raise NoInstructions
        if len(parts) == 1:
            return lambda t, xs: function(t, parts[0](t, xs)), self.usual
        return lambda t, xs: function(t, parts[0](t, xs), parts[1](t, xs)), self.usual


@cache
def maker_of(name: str, dtype_name: str) -> _Maker | None:
    dtype, formula = as_dtype(dtype_name), formula_of(name)
    expression = next((text for kinds, text in formula.overrides.items() if dtype.kind in kinds), formula.expression)
    tree, result = parsed(_RESTATED.get(name, expression)), result_of(name, dtype)
    has_vector_loop = formula.vectorised and dtype.kind == "f" and name not in _RESTATED
    if tree is None or has_vector_loop or looped_as(dtype) is not dtype:
        return None
    translation = _Translation(name, dtype)
    try:
        make = translation.giving(_TRUTH if result.kind == "b" else translation.usual, tree)
    except NoInstructions:
        return None
    return (lambda t, xs: t.wrapped(make(t, xs))) if result.kind in "iu" and result.itemsize < 4 else make


def inlined(b: Builder, name: str, dtype: DType, operands: Sequence[Held]) -> Held:
    """Emit a row on operands of the dtype that its loop takes, or raise `NoInstructions`.

    A constant operand counts as a Python number, which for `pow` changes the bits.
    """
    if (make := maker_of(name, dtype.name)) is None:
        raise NoInstructions
    return make(Lanes(b, dtype), operands)


def can_inline(name: str, dtype: DType, last: Any) -> bool:
    """`last` is the last operand if that is a number, and otherwise None."""
    if maker_of(name, dtype.name) is None:
        return False
    if name == "pow":
        return last in (3, 0.5, -0.5)
    divides = name in ("floor_divide", "remainder")
    return not divides or (last is not None and 0 < last < 2 ** (63 if dtype.itemsize == 8 else 31))
