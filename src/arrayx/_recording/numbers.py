"""Python's numbers, where they differ from turn to turn. Their arithmetic is written with Python's meaning.

Where Python would raise, or give an integer beyond 64 bits, the procedure fails.
"""

from __future__ import annotations

import math
import operator
import sys
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from arrayx._base.callers import package_of
from arrayx._base.sizes import Symbol
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import complex128, float64, int64
from arrayx._operands.conversion import asarray, is_numpy
from arrayx._procedures.bounds import compared, interval
from arrayx._procedures.statements import HIGHEST, LOWEST, Value

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand
    from arrayx._procedures.writer import Writer
    from arrayx.devices import Device

KINDS = bool, int, float, complex  # each of which converts to the later ones
DTYPES: dict[type, DType] = dict(zip(KINDS, (bool_, int64, float64, complex128), strict=True))
_KINDS_OF = {dtype.kind: kind for kind, dtype in DTYPES.items()}
_EXAMPLES: dict[type, Any] = {bool: False, int: 7, float: 1.5, complex: 1.5j}
_WHOLE = 2**53  # a float holds every integer up to this

ROWS_OF: dict[Callable[..., Any], str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    operator.pow: "pow",
    operator.and_: "bitwise_and",
    operator.or_: "bitwise_or",
    operator.xor: "bitwise_xor",
    operator.lshift: "bitwise_left_shift",
    operator.rshift: "bitwise_right_shift",
}
COMPARISONS: dict[Callable[..., Any], str] = {
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    operator.eq: "equal",
    operator.ne: "not_equal",
}
_ON_BITS = operator.and_, operator.or_, operator.xor


class Recording(Protocol):
    writer: Writer
    device: Device

    def refuse(self, reason: str) -> BaseException: ...
    def array_for(self, value: Value) -> Array: ...
    def varying_value(self, number: Any) -> Value | None: ...


def kind_of(x: object) -> type | None:
    """Return which of Python's own kinds of number a thing is."""
    kind = type(x.value) if isinstance(x, Staged) else type(x)
    return kind if kind in KINDS else None


def binary_methods(apply: Callable[..., Any]) -> dict[str, Any]:
    """Return the special methods that call `apply(function, left, right)` for each operator."""

    def method(function: Callable[..., Any], is_reflected: bool) -> Callable[[Any, Any], Any]:
        return lambda self, other: apply(function, other, self) if is_reflected else apply(function, self, other)

    names = {function: function.__name__.rstrip("_") for function in (*ROWS_OF, *COMPARISONS)}
    reflected = {f"__r{names[function]}__": method(function, True) for function in ROWS_OF}
    return reflected | {f"__{name}__": method(function, False) for function, name in names.items()}


def _apply(function: Callable[..., Any], left: Any, right: Any) -> Any:
    numbers = (left if isinstance(left, Staged) else right).ledger
    if kind_of(left) and kind_of(right):
        return numbers.compute(function, left, right)
    if is_numpy(other := right if isinstance(left, Staged) else left, "generic") or is_numpy(other, "ndarray"):
        return function(*[asarray(x) if x is other else x for x in (left, right)])
    if isinstance(other, int | float | complex):
        raise numbers.stage.refuse(f"computes with a counter and a {type(other).__name__}")
    return NotImplemented


class Staged(Symbol):
    """`value` is only an example of what `number` may be."""

    __slots__ = ("number",)
    __array_ufunc__ = None  # so that NumPy's scalars leave their operators to it
    __hash__ = Symbol.__hash__
    ledger: Numbers
    locals().update(binary_methods(_apply))

    def __init__(self, ledger: Numbers, number: Value, example: Any) -> None:
        super().__init__(ledger, (((id(number),), 1),), example)
        self.number = number

    def __index__(self) -> int:
        return self.ledger.pinned(self)

    def __bool__(self) -> bool:
        """arrayx's own code goes the way of the example, and the procedure checks that."""
        if type(truth := self.ledger.truth(self)) is bool:
            return truth
        if package_of(sys._getframe(1)) != "arrayx":
            raise self.ledger.stage.refuse("branches on a number that varies, in code that has no source")
        writer = self.ledger.stage.writer
        writer.check(truth if self.value else writer.compute("logical_not", truth), "has arrayx go another way")
        return bool(self.value)

    def __neg__(self) -> Any:
        if isinstance(self.value, int):
            return 0 - self
        return self.ledger.wrap(self.ledger.stage.writer.compute("negative", self.number), -self.value)

    def __pos__(self) -> Any:
        return self + 0 if type(self.value) is bool else self

    def __invert__(self) -> Any:
        return self ^ -1

    def __abs__(self) -> Any:
        numbers, writer = self.ledger, self.ledger.stage.writer
        if isinstance(self.value, int):
            return numbers.wrap(writer.compute("maximum", numbers.operand(+self), numbers.operand(-self)))
        if type(self.value) is float:
            return numbers.wrap(writer.compute("abs", self.number))
        return numbers.wrap(numbers.library("hypot", self.real.number, self.imag.number))

    def _part(self, name: str) -> Any:
        return self.ledger.wrap(self.ledger.stage.writer.add("alias", name, (self.number,), [Value(float64)])[0])

    @property
    def real(self) -> Any:
        return self._part("real") if type(self.value) is complex else +self

    @property
    def imag(self) -> Any:
        return self._part("imag") if type(self.value) is complex else self.value.imag

    def conjugate(self) -> Any:
        is_complex = type(self.value) is complex
        return self.ledger.wrap(self.ledger.stage.writer.compute("conj", self.number)) if is_complex else +self


class Numbers:
    def __init__(self, stage: Recording) -> None:
        self.stage = stage
        # What only the whole procedure shows. Each is called with its block, and may refuse it or add checks.
        self.last_looks: list[Callable[[Any], None]] = []
        self.choose: Callable[..., Any] | None = None  # stages two functions as the arms of a branch, and joins them

    def wrap(self, x: Operand, example: Any = None) -> Any:
        """Return an int64, a boolean, a float64 or a complex128 as one of Python's numbers."""
        if type(x) is not Value:
            return x
        kind = _KINDS_OF[x.dtype.kind]
        if kind in (bool, int) and x.low == x.high:
            return kind(x.low)
        if type(example) is not kind:
            example = min(max(_EXAMPLES[int], x.low), x.high) if kind is int else _EXAMPLES[kind]
        return Staged(self, x, example)

    def operand(self, x: Any) -> Operand:
        """Undo `wrap`. A number that differs between calls is an input of the procedure."""
        if isinstance(x, Staged):
            return x.number
        varying = self.stage.varying_value(x) if type(x) in (int, float) else None
        return x if varying is None else varying

    def pinned(self, number: Symbol) -> NoReturn:
        raise self.stage.refuse("needs the value of a number that differs between turns")

    def truth(self, x: Any) -> Operand:
        if type(number := self.operand(x)) is not Value:
            return bool(number)
        return number if number.dtype is bool_ else self.stage.writer.compute("not_equal", number, 0)

    def require_within(self, x: Operand, low: int, high: int, why: str) -> None:
        writer = self.stage.writer
        writer.check(writer.compute("greater_equal", x, low), why)
        writer.check(writer.compute("less_equal", x, high), why)

    def weak(self, x: Any, dtype: DType) -> Value:
        """Return a number in a dtype, as an op or a store takes it."""
        writer, like = self.stage.writer, Value(dtype)
        if type(number := self.operand(x)) is not Value:
            return writer.number(_in_range(self.stage, number, like), dtype)
        if number.dtype.kind == "c" and dtype.kind not in "bc":
            raise self.stage.refuse("makes a complex number real")
        if dtype.kind in "iu" and number.dtype is not bool_:
            number = self.truncated(number) if number.dtype.kind == "f" else number
            self.require_within(number, like.low, min(like.high, HIGHEST), f"has an integer beyond {dtype.name}")
        elif dtype.kind in "fc" and number.dtype is int64:
            number = writer.cast(number, float64)
        return writer.cast(number, dtype)

    def truncated(self, x: Value) -> Value:
        """As `int` does a float."""
        writer = self.stage.writer
        writer.check(
            writer.compute("less", writer.compute("abs", x), 2.0**63), "makes an integer of a huge float or NaN"
        )
        return writer.cast(x, int64)

    def library(self, name: str, *operands: Operand) -> Value:
        """A function of the C library's."""
        return self.unless_raising(self.stage.writer.math(name, *operands), *operands)

    def unless_raising(self, result: Value, *operands: Operand) -> Value:
        """`math` raises where a NaN comes of none, or an infinity of finite numbers."""
        writer = self.stage.writer

        def rare() -> list[Operand]:
            is_nan, is_infinite = False, False
            for x in (writer.number(x, float64) for x in operands):
                is_nan = writer.compute("logical_or", is_nan, writer.compute("isnan", x))
                is_infinite = writer.compute("logical_or", is_infinite, writer.compute("isinf", x))
            is_infinite = writer.compute("logical_and", is_infinite, writer.compute("isinf", result))
            writer.check(writer.compute("logical_or", is_nan, is_infinite), "leaves the domain or the range of `math`")
            return []

        writer.branch(writer.compute("isfinite", result), [], list, rare)
        return result

    def as_kind(self, x: Any, kind: type) -> Operand:
        """Return a number as one of a later kind."""
        if type(number := self.operand(x)) is Value:
            return self.weak(x, DTYPES[kind])
        if kind is int and not LOWEST <= number <= HIGHEST:
            raise self.stage.refuse("computes with an integer beyond 64 bits")
        return kind(number)

    def _as_exact_float(self, x: Any) -> Operand:
        """Python compares and divides integers with no rounding beforehand."""
        number = self.operand(x)
        if kind_of(x) is int and (type(number) is Value or float(number) != number):
            self.require_within(number, -_WHOLE, _WHOLE, "compares or divides an integer that no float holds")
        return self.as_kind(x, float)

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        left, right = operands
        kind = max([kind_of(x) or complex for x in operands], key=KINDS.index)
        function(*[(kind_of(x) or complex)(1) for x in operands])  # which raises for kinds that do not go together
        if function is operator.pow and kind in (bool, int) and self.choose and _is_zero_or_less(self.operand(right)):
            return self._power_of_either_sign(self.choose, left, right)
        if function in COMPARISONS:
            result = self._compared(COMPARISONS[function], kind, left, right)
        elif kind is bool and function in _ON_BITS:
            result = self.stage.writer.compute(
                ROWS_OF[function].replace("bitwise", "logical"), *map(self.operand, operands)
            )
        elif kind in (bool, int) and function is not operator.truediv:
            result = self._on_integers(ROWS_OF[function], left, right)
        else:
            result = (self._on_complex if kind is complex else self._on_floats)(ROWS_OF[function], left, right)
        return self.wrap(result, _example(function, left, right))

    def _power_of_either_sign(self, choose: Callable[..., Any], left: Any, right: Any) -> Any:
        """Such as `2 ** -i`, which is an integer at first and then a float."""
        return choose(
            self.stage.writer.compute("less", self.operand(right), 0),
            lambda: self.wrap(self._on_floats("pow", left, right)),
            lambda: self.wrap(self._on_integers("pow", left, right)),
        )

    def _compared(self, name: str, kind: type, *operands: Any) -> Operand:
        given = list(map(self.operand, operands))
        if kind is int and (certain := compared(name, *given)) is not None:
            return certain
        given = [self._as_exact_float(x) if kind is float else self.as_kind(x, kind) for x in operands]
        return self.stage.writer.compute(name, *given)

    def _on_integers(self, name: str, left: Any, right: Any) -> Operand:
        x, y = self.as_kind(left, int), self.as_kind(right, int)
        if name == "pow" and interval(y)[1] < 0:
            return self._on_floats(name, left, right)
        is_on_bits = name in ("bitwise_and", "bitwise_or", "bitwise_xor")
        return (self.stage.writer.compute if is_on_bits else self.stage.writer.exact)(name, x, y)

    def _on_floats(self, name: str, left: Any, right: Any) -> Operand:
        writer, divisor = self.stage.writer, self.operand(right)
        is_scaled = type(divisor) is int and divisor.bit_count() == 1  # so the one rounding may come first
        if name == "divide" and float not in map(kind_of, (left, right)) and not is_scaled:
            x, y = self._as_exact_float(left), self._as_exact_float(right)
        else:
            x, y = self.as_kind(left, float), self.as_kind(right, float)
        if name == "pow":
            return self.library(name, x, y)
        if name in ("divide", "floor_divide", "remainder"):
            writer.check(self.truth(right), "divides by zero")
        return self._floored(x, y) if name == "floor_divide" else writer.compute(name, x, y)

    def _floored(self, x: Operand, y: Operand) -> Operand:
        """Unlike the row, Python gives NaN for `inf // 1`, and -1 for `1 // -inf`."""
        compute, x = self.stage.writer.compute, self.stage.writer.number(x, float64)
        quotient = compute("floor_divide", x, y)
        if type(y) is Value or math.isinf(y):
            is_opposite = compute("less", compute("multiply", x, y), 0)
            is_tiny = compute("logical_and", compute("equal", quotient, 0), is_opposite)
            quotient = compute("where", is_tiny, -1.0, quotient)
        return compute("where", compute("isinf", x), math.nan, quotient)

    def _on_complex(self, name: str, left: Any, right: Any) -> Operand:
        writer, x, y = self.stage.writer, self.as_kind(left, complex), self.as_kind(right, complex)
        if name == "divide":
            writer.check(self.truth(right), "divides by zero")
        if name != "pow":
            return writer.compute(name, x, y)
        if type(y) is Value or y not in range(1, 101):
            raise self.stage.refuse("raises a complex number to a power that is no small integer")
        power, exponent = 1 + 0j, int(y.real)
        while exponent:  # in CPython's order
            power = writer.compute("multiply", power, x) if exponent & 1 else power
            x, exponent = writer.compute("multiply", x, x) if exponent > 1 else x, exponent >> 1
        writer.check(writer.compute("logical_not", writer.compute("isinf", power)), "has a power overflow")
        return power


def _is_zero_or_less(exponent: Operand) -> bool:
    """One that may be positive is taken not to be negative."""
    low, high = interval(exponent)
    return low < 0 == high


def _in_range(stage: Recording, number: Any, like: Value) -> Any:
    if like.dtype.kind not in "biu":
        return complex(number) if like.dtype.kind == "c" else float(number)
    if like.dtype is not bool_ and not like.low <= number <= like.high:
        raise stage.refuse(f"has an integer beyond {like.dtype.name}")
    return bool(number) if like.dtype is bool_ else int(number)


def _example(function: Callable[..., Any], *operands: Any) -> Any:
    """Keep relations such as `n < n + 1` true of the examples."""
    if function in (operator.pow, operator.lshift):
        return None
    try:
        example = function(*[x.value if isinstance(x, Staged) else x for x in operands])
    except (ArithmeticError, ValueError):
        return None
    return example if abs(example) < 2**31 else None
