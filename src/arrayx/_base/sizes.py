"""Numbers that stand for a length or an index that varies between the calls of a compiled function.

arrayx's own code gets them in place of integers while such a call is traced. They pass for those with `isinstance`,
but their type is not `int`, so no C code can read one unnoticed: arithmetic is recorded, a comparison becomes a check,
and any other use *pins* the number, so that the trace holds only for its value.
"""

from __future__ import annotations

import numbers
import operator
import sys
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from collections.abc import Callable

# A polynomial: pairs of a sorted tuple of atoms and its coefficient. An atom is a place in the ledger.
Terms = tuple[tuple[tuple[int, ...], int], ...]

# These modules hash lengths only to cache pure functions of them, so a miss does no harm.
_CACHING = (
    "arrayx._dispatch.layouts",
    "arrayx._numpy.einsum",
    "arrayx._rules.rule",
    "arrayx._transforms.cotangents",
    "arrayx.nn.functional._geometry",
)


class Ledger(Protocol):
    def compute(self, function: Callable[..., Any], *operands: Any) -> Any: ...
    def pinned(self, number: Symbol) -> Any: ...


def _recorded(function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, Symbol) or type(other) in (int, float, bool):
            return self.ledger.compute(function, *((other, self) if is_reflected else (self, other)))
        if isinstance(other, numbers.Number):
            return function(other, self.pinned()) if is_reflected else function(self.pinned(), other)
        return NotImplemented

    return method


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Symbol, Any], Any], ...]:
    return _recorded(function), _recorded(function, True)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.pinned(), *args)


class Symbol:
    """A real number, which has `value` in the traced call."""

    __slots__ = ("ledger", "terms", "value")

    def __init__(self, ledger: Ledger, terms: Terms, value: Any) -> None:
        self.ledger, self.terms, self.value = ledger, terms, value

    def pinned(self) -> Any:
        return self.ledger.pinned(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Code that asks what kind of number it has must go the way that it goes eagerly."""
        return type(self.value)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __le__, __gt__, __ge__ = map(_recorded, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = _recorded(operator.eq), _recorded(operator.ne)
    __int__, __float__, __complex__, __round__ = _pinning(int), _pinning(float), _pinning(complex), _pinning(round)
    __repr__, __format__, __invert__ = _pinning(repr), _pinning(format), _pinning(operator.invert)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if type(self) is Size and self < 0 else self if type(self) is Size else abs(self.pinned())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return id(self) if sys._getframe(1).f_globals.get("__name__") in _CACHING else hash(self.pinned())

    def __reduce__(self) -> Any:
        return type(self.value), (self.pinned(),)

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or not hasattr(self.value, name):
            raise AttributeError(f"{type(self.value).__name__!r} object has no attribute {name!r}")
        return getattr(self.pinned(), name)


class Size(Symbol):
    """An integer."""

    __slots__ = ()
    __index__ = _pinning(operator.index)


def replaced(thing: Any, replace: Callable[[Any], Any], is_wanted: Callable[[Any], bool]) -> Any:
    """Return an argument with others in place of the wanted things in its tuples, lists and slices; or else itself."""
    kind = type(thing)
    if kind is not tuple and kind is not list and kind is not slice:
        return replace(thing) if is_wanted(thing) else thing
    parts = (thing.start, thing.stop, thing.step) if kind is slice else thing
    made = [replaced(part, replace, is_wanted) for part in parts]
    return thing if all(map(operator.is_, made, parts)) else slice(*made) if kind is slice else kind(made)


def is_symbol(thing: object) -> bool:
    return issubclass(type(thing), Symbol)


def with_examples(thing: Any) -> Any:
    """Return an argument as it is in the traced call. The trace must learn in another way what follows from it."""
    return replaced(thing, operator.attrgetter("value"), is_symbol)


def with_pinned(thing: Any) -> Any:
    return replaced(thing, Symbol.pinned, is_symbol)
