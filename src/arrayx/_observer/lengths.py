"""The function's own numbers, as symbols of the trace and back.

The function only ever holds real numbers. Those that follow from the shape of an array are *late*: the program computes
them, where the guards compute the others. Trusted code is given a symbol in place of an integer that is a length.
"""

from __future__ import annotations

import operator
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._base.sizes import Size, Symbol, is_symbol, replaced
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._ffi import new_int
from arrayx._observer.known import Doubt, words
from arrayx._observer.steps import called
from arrayx._table.codes import By

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import CodeType

    from arrayx._base.typing import Array
    from arrayx._graph.symbols import Symbols
    from arrayx._observer.guards import Guards
    from arrayx._observer.history import History

LATE = -1  # in place of a place among the guards' values

# The parameters of arrayx's functions that are lengths, indices or counts.
_LENGTHS = words(
    """M N k key n n_cols n_rows new_shape newshape num pad pad_width repeats repetitions reps shape shapes shift size
    start step stop"""
)
_POLYNOMIAL = (operator.add, operator.sub, operator.mul)
_HAS_VARARGS, _DEEPEST, _MOST_AXES = 4, 16, 64


def lengths_among(code: CodeType, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Return those of a call's arguments that are lengths, unless it may pass them on to the user's code."""
    given = *args[code.co_name == "__call__" :], *kwargs.values()
    calls_back = any(callable(arg) and not issubclass(type(arg), type) for arg in given)
    if calls_back or not kwargs.keys() <= {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}:
        return []
    names = [*code.co_varnames[: code.co_argcount]]
    if code.co_flags & _HAS_VARARGS:
        names += [code.co_varnames[code.co_argcount + code.co_kwonlyargcount]] * len(args)
    return [arg for name, arg in (*zip(names, args, strict=False), *kwargs.items()) if name in _LENGTHS]


class Lengths:
    def __init__(self, guards: Guards, symbols: Symbols, history: History) -> None:
        self.places: dict[int, int] = {}  # by the `id` of what the function holds
        self.late: dict[int, Symbol] = {}  # by the same
        self.loose_ndarrays: dict[int, int] = {}  # those of NumPy's whose guards take any lengths, with their axes
        self._importing: list[Any] = []  # the one of NumPy's that is becoming an input
        self.symbols, self.history, self._guards = symbols, history, guards
        self._names = Counter[str]()
        self._held: dict[int, Any] = {}

    def is_late(self, value: object) -> bool:
        return self.places.get(id(value)) == LATE

    def is_taken(self, value: object) -> bool:
        """Return whether it is computed from elements of arrays."""
        return self.is_late(value) and not self.symbols.taken.keys().isdisjoint(
            self.symbols.sources_of(self.late[id(value)])
        )

    def is_integer(self, value: Any) -> bool:
        """Return whether it is an integer that varies."""
        kind = type(value)
        return id(value) in self.places and (
            kind is int or (hasattr(kind, "__index__") and not hasattr(kind, "__len__"))
        )

    def _key_for(self, name: str) -> tuple[str, int]:
        """Several arrays may have one name."""
        self._names[name] += 1
        return name, self._names[name]

    def varying_axes(self, name: str, x: Array) -> int | None:
        """Return a bit for each axis of a new input that may have any length, or None if its layout should stay."""
        if not x.ndim:
            return None
        if self._importing:
            return self.loose_ndarrays.get(id(self._importing[-1]))
        axes = self.history.varied_axes(key := self._key_for(name), x.shape)
        return axes if axes or self.history.have_strides_varied(key, x) else None

    def _loosen_ndarray(self, a: Any, place: int) -> None:
        if axes := self.history.varied_axes(self._key_for(self._guards.names[place]), a.shape):
            self.loose_ndarrays[id(a)] = axes
            self._guards.loosen_ndarray(place, True)

    def pin_shape(self, a: Any) -> None:
        if self.loose_ndarrays.pop(id(a), None):
            self._guards.loosen_ndarray(self.places[id(a)], False)

    def _require_same(self, place: int) -> None:
        guards = self._guards
        guards.require_value(guards.names[place], guards.values[place], (By.SAME, place, None))

    def _pin_late(self, value: Any) -> None:
        if obstacle := self.symbols.obstacle_to_pin(symbol := self.late[id(value)]):
            raise Doubt(obstacle)
        del self.places[id(value)]
        self.symbols.pin(symbol)

    def _symbol_at(self, place: int, depth: int = 0) -> Any:
        """Sums and products are taken apart, so that `x[i:i + 4]` is seen to have four elements."""
        guards = self._guards
        (how, sources, function, *_), value = guards.steps[place - guards.given], guards.values[place]
        if how == By.CONSTANT:
            return value
        is_polynomial = how == By.CALL and function in _POLYNOMIAL and depth < _DEEPEST
        if is_polynomial and all(type(guards.values[source]) is int for source in sources):
            return function(*[self._symbol_at(source, depth + 1) for source in sources])
        return self.symbols.given(place, value, partial(self._require_same, place))

    def symbol_of(self, number: Any) -> Any:
        """Return the symbol for a number of Python's that varies, or for an integer of NumPy's."""
        if (place := self.places[id(number)]) == LATE:
            return self.symbols.simplest(self.late[id(number)])
        if type(number) not in (int, float):
            place = self._guards.step(self._guards.names[place], operator.index(number), called(operator.index, place))
        return self._symbol_at(place)

    def number_for(self, symbol: Any) -> Any:
        """Return what the function gets for a symbol."""
        if type(symbol) not in (Size, Symbol) or not is_symbol(symbol := self.symbols.simplest(symbol)):
            return symbol
        number = new_int(symbol.value) if type(symbol.value) is int else symbol.value * 1.0
        self.places[id(number)], self.late[id(number)], self._held[id(number)] = LATE, symbol, number
        return number

    def without_symbols(self, result: Any) -> Any:
        """Return what trusted code has given the function, with numbers in place of any symbols."""
        if type(result) in (tuple, list) and len(result) <= _MOST_AXES and any(map(is_symbol, result)):
            return type(result)(map(self.number_for, result))
        return self.number_for(result)

    def _follow_late(self, function: Callable[..., Any], operands: Sequence[Any], result: Any) -> Any:
        """Return the result of a pure call, some of whose operands are late."""
        given = replaced(tuple(operands), self.symbol_of, lambda x: id(x) in self.places)
        if result is not ABSENT and (type(result) in (bool, int, float) or function is divmod):
            return self.without_symbols(self.symbols.compute(function, *given))
        replaced(tuple(operands), self.pin, lambda x: id(x) in self.places)
        return result

    def pin(self, value: Any) -> None:
        raise NotImplementedError
