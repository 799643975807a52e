"""Numbers that differ between calls, and NumPy's arrays: the values that a program takes afresh.

The function gets real numbers, each an object of its own, and the observer follows them by identity. Arithmetic on one
becomes a step, which later calls repeat. As an operand of an op it becomes an input. Any other use *pins* it: a guard
then wants that very value.
"""

from __future__ import annotations

import copy
import sys
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from arrayx import ops
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._ffi import from_buffer, from_nested, new_int, separate, set_scalar
from arrayx._observer import known
from arrayx._observer.guards import is_simple
from arrayx._observer.known import Doubt, nature_of
from arrayx._observer.lengths import LATE, Lengths
from arrayx._observer.steps import Fetch, called
from arrayx._operands.conversion import as_operand
from arrayx._table.codes import By, Check
from arrayx.backend import CORE
from arrayx.devices import CPU

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._graph.symbols import Symbols
    from arrayx._observer.guards import Guards
    from arrayx._observer.history import History
    from arrayx.devices import Device

    # Is given what an instruction left on the stack, or ABSENT if it raised. Returns what is to be there.
    After = Callable[[Any], Any]

_MOST_LISTED = 256
_MOST_PINNED = 1 << 16  # bytes of a NumPy array, which each call compares


class Memory(Protocol):
    symbols: Symbols

    def is_loose(self, x: Array) -> bool: ...
    def shape_of(self, x: Array) -> tuple[Any, ...]: ...
    def has_pending_write(self, x: Array) -> bool: ...
    def has_effects(self) -> bool: ...
    def scalar_for(self, symbol: Any, dtype: DType, device: Device) -> Array: ...
    def converted(self, function: Callable[..., Any], operands: Sequence[Any], result: Any) -> Any: ...


def is_number(value: object) -> bool:
    if type(value) is float or type(value) is int:
        return True
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), numpy.number) and known.is_numeric(value)


def is_ndarray(value: object) -> bool:
    return nature_of(type(value)) == known.NDARRAY


def _new(number: Any) -> Any:
    return new_int(number) if type(number) is int else number * 1.0 if type(number) is float else copy.copy(number)


def _as_scalar(dtype: DType | None, device: Device, number: Any) -> Array:
    if dtype is not None and device is CPU:
        return set_scalar(CORE.full((), number, dtype, device), True)
    x = as_operand(number, device) if dtype is None else ops.full((), number, dtype=dtype, device=device)
    return set_scalar(x, True)


def _imported(a: Any, device: Device) -> Array:
    return (from_buffer(a, device) or (a,))[0]


def _literal(dtype: DType, device: Device, source: Any) -> Array | None:
    return from_nested(source, dtype, device)


def _raising(under: str | None, function: Callable[..., Any], *args: Any) -> Any:
    with sys.modules["numpy"].errstate(divide="raise", over="raise", invalid="raise", under=under):
        return function(*args)


def _strictly(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a form that raises where NumPy would warn, as only the traced function itself may do that."""
    return partial(_raising, None if sys.modules["numpy"].geterr()["under"] == "ignore" else "raise", function)


def _may_share(a: Any, b: Any) -> bool:
    return sys.modules["numpy"].may_share_memory(a, b)  # type: ignore[no-any-return]


def _gathered(kind: type, *items: Any) -> Any:
    return kind(items)


def _unpacked(things: Iterable[Any], lists: list[Any]) -> list[Any]:
    """Return the things, with items in place of each list or tuple. Those are added to `lists`."""
    leaves = []
    for thing in things:
        if type(thing) in (list, tuple) and len(thing) <= _MOST_LISTED and len(lists) < _MOST_LISTED:
            lists.append(thing)
            leaves += _unpacked(thing, lists)
        elif type(thing) is slice:
            leaves += _unpacked((thing.start, thing.stop, thing.step), lists)
        else:
            leaves.append(thing)
    return leaves


def _read_only(a: Any) -> Any:
    if not is_ndarray(a):
        return type(a)(map(_read_only, a)) if type(a) in (list, tuple) else a
    view = a.view()
    view.flags.writeable = False
    return view


def _contents(a: Any) -> bytes:
    return a.tobytes()  # type: ignore[no-any-return]


class Varying(Lengths):
    def __init__(self, guards: Guards, history: History, memory: Memory) -> None:
        super().__init__(guards, memory.symbols, history)
        self.consumed: set[int] = set()  # those that an op has made into arrays
        self.is_numpy_shared = False  # so a write to a fresh NumPy array may reach another array
        self.memory, self.has_varied = memory, history.has_varied
        self._originals: dict[int, int] = {}  # their places, which last when they are pinned
        self._pinned_arrays: list[Any] = []
        self._fixed: set[int] = set()  # the floats that the function may hold as constants
        self._arrays: dict[object, Array] = {}

    def __contains__(self, value: object) -> bool:
        return id(value) in self.places

    def follow(self, value: Any, place: int) -> Any:
        self.places[id(value)] = self._originals[id(value)] = place
        self._held[id(value)] = value
        if is_ndarray(value):
            self._loosen_ndarray(value, place)
        return value

    def original_of(self, value: Any) -> Any:
        if id(value) in self.late:
            return self.late[id(value)].value
        return self._guards.values[self._originals[id(value)]] if id(value) in self._originals else value

    def source_of(self, value: Any) -> int | None:
        """Return the place of a value that came from outside."""
        return self._originals.get(id(value)) or self._guards.sources.get(id(value), [None])[0]

    def is_part_of_pinned(self, source: Any) -> bool:
        return is_ndarray(source) and any(_may_share(source, a) for a in self._pinned_arrays)

    def is_constant(self, value: Any) -> bool:
        kind = type(value)
        if kind in (tuple, frozenset, slice):
            return all(map(self.is_constant, (value.start, value.stop, value.step) if kind is slice else value))
        return nature_of(kind) == known.VALUE and id(value) not in self.places

    def is_lasting(self, value: Any) -> bool:
        """Return whether a step can hold it, as an operand that is the same in every call."""
        return issubclass(type(value), type) or self.is_constant(value)

    def is_copy(self, value: Any) -> bool:
        return self.places.get(id(value), LATE) != LATE and self._guards.values[self.places[id(value)]] is not value

    def take(self, name: str, value: Any, fetch: Fetch, can_be_replaced: bool) -> Any:
        """Guard a value from outside. Return it, or a copy that the function must get in its place."""
        if self.is_late(value):
            self.pin(value)
        if id(value) in self.places:
            self._guards.step(name, value, fetch, Check.ALIAS, self.places[id(value)])
            return value
        is_alone = type(value) is float and id(value) not in self._fixed
        if is_number(value) and self.has_varied(name, value) and (can_be_replaced or is_alone) and value == value:
            place = self._guards.step(name, value, fetch, Check.TYPE, type(value))
            return self.follow(_new(value) if can_be_replaced else value, place)
        if type(value) is float:
            self._fixed.add(id(value))
        self._guards.take(name, value, fetch)
        return value

    def fix(self, identities: Iterable[int]) -> None:
        """Note objects that the function has by a way that no step follows."""
        self._fixed.update(identities := set(identities))
        for key in [key for key in identities if key in self.places]:
            self.pin(self._held[key])

    def in_place_of_original(self, replacement: Any) -> After | None:
        """Return what gives the function the result of `take`, where an instruction loads it."""
        if not self.is_copy(replacement):
            return None
        original = self._guards.values[self.places[id(replacement)]]

        def after(loaded: Any) -> Any:
            if loaded is original or loaded is replacement:
                return replacement
            self.pin(replacement)
            return loaded

        return after

    def pin(self, value: Any) -> None:
        if (place := self.places.get(id(value))) is None:
            return
        guards = self._guards
        if place == LATE:
            self._pin_late(value)
        elif not is_ndarray(value):
            del self.places[id(value)]
            self._fixed.add(id(value))
            self._require_same(place)
            self.symbols.pin_inputs([node for node, own in self.symbols.inputs.items() if own == place])
        elif value.nbytes > _MOST_PINNED:
            raise Doubt(f"reads the large NumPy array {guards.names[place]} in a way that cannot be repeated")
        else:
            self._require_current(value)
            self.pin_shape(value)
            self.is_numpy_shared = True
            self._pinned_arrays.append(value)
            guards.require(_contents, place)

    # Arithmetic

    def _require_current(self, a: Any) -> None:
        """Steps run before the program, so NumPy must not read what that writes."""
        if self.memory.has_pending_write(self.imported(a, apart_from_modes(_imported, a, CPU))):
            raise Doubt("reads with NumPy what it has written with arrayx")

    def rehearse(self, function: Callable[..., Any], operands: Sequence[Any]) -> None:
        """Doubt a call of NumPy's that writes to an array, or warns."""
        try:
            _strictly(function)(*map(_read_only, operands))
        except Exception as failure:
            raise Doubt(f"has NumPy change an array, warn or raise ({failure})") from None

    def _is_fresh_ndarray(self, a: Any) -> bool:
        return is_ndarray(a) and known.is_numeric(a) and a.nbytes <= _MOST_PINNED and not self._guards.is_outside(a)

    def _source(self, name: str, x: Any) -> int:
        """Return the place of an operand."""
        if id(x) in self.places:
            return self.places[id(x)]
        if is_ndarray(x):
            return self._guards.step(name, None, (By.CONSTANT, None, x.copy(order="K")))
        if type(x) is slice and not self.is_constant(x):
            return self._guards.step(
                name, None, called(slice, *[self._source(name, n) for n in (x.start, x.stop, x.step)])
            )
        if type(x) is list or (type(x) is tuple and not self.is_constant(x)):
            items = [self._source(name, item) for item in x]
            return self._guards.step(name, None, called(partial(_gathered, type(x)), *items))
        return self._guards.step(name, x, (By.CONSTANT, None, x))

    def derive(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        is_numpys: bool = False,
        read_list: Callable[[Any], None] | None = None,
    ) -> After | None:
        """Return what follows the result of a pure call, if its operands are constants and some that vary.

        With `read_list`, which guards one, they may be in lists.
        """
        places, lists = self.places, list[Any]()
        leaves = operands if read_list is None else _unpacked(operands, lists)
        if not all(id(x) in places or self.is_lasting(x) or self._is_fresh_ndarray(x) for x in leaves):
            return None
        for each in lists if read_list else ():
            read_list(each)  # type: ignore[misc]
        varying = [x for x in leaves if id(x) in places]
        if not varying:
            return None
        is_numpys = is_numpys or any(type(x).__module__ == "numpy" for x in leaves)
        if any(map(self.is_late, varying)):
            return None if is_numpys else partial(self._follow_late, function, operands)
        name = self._guards.names[places[id(varying[0])]]
        if is_numpys:
            for a in filter(is_ndarray, varying):
                self._require_current(a)
            self.rehearse(function, operands)
            function = _strictly(function)
        fetch = called(function, *[self._source(name, x) for x in operands])
        return partial(
            self._follow_result, name, fetch, varying, [x for x in leaves if is_ndarray(x) and x not in self]
        )

    def _follow_result(self, name: str, fetch: Fetch, operands: list[Any], fresh: list[Any], result: Any) -> Any:
        guards = self._guards
        if is_number(result):
            original = guards.values[self.places[id(result)]] if result in self else result
            return self.follow(_new(result), guards.step(name, original, fetch, Check.TYPE, type(result)))
        if result in self:
            guards.step(name, result, fetch, Check.ALIAS, self.places[id(result)])
        elif is_ndarray(result) and known.is_numeric(result) and not any(_may_share(result, a) for a in fresh):
            self.follow(result, guards.add_array(name, result, fetch))
        elif type(result) is bool or type(result).__name__ == "bool":
            guards.require(bool, guards.step(name, result, fetch))
        elif type(result) is tuple and result and all(map(is_number, result)):
            place = guards.step(name, result, fetch, Check.TYPE, tuple)
            guards.require(len, place)
            return tuple([self._follow_result(name, (By.ITEM, place, i), [], [], y) for i, y in enumerate(result)])
        elif result is not ABSENT and is_simple(result):
            guards.require_value(name, result, fetch)
        else:
            for operand in operands:
                self.pin(operand)
        return result

    def require(self, fact: Callable[[Any], bool], value: Any) -> bool:
        """Return a fact about a value, which a guard then keeps as it is."""
        if self.is_late(value):
            return self.symbols.compute(fact, self.symbol_of(value))  # type: ignore[no-any-return]
        if is_ndarray(value):
            self._require_current(value)
        return self._guards.require(fact, self.places[id(value)])  # type: ignore[no-any-return]

    # Inputs of the program

    def _input(self, key: object, x: Array, fetch: Fetch) -> Array:
        self._guards.take(self._guards.names[fetch[1][0]], x, fetch)
        self._arrays[key] = x
        return x

    def as_scalar(self, number: Any, dtype: DType | None, device: Device) -> Array | None:
        """Return a number as an input, unless it does not fit the dtype, or follows from lengths."""
        if self.is_late(number):
            return self._late_scalar(number, dtype, device) if dtype and self.is_taken(number) else None
        key, make = (id(number), str(dtype), str(device)), partial(_as_scalar, dtype, device)
        if key not in self._arrays:
            try:
                x = apart_from_modes(make, number)
            except (ArithmeticError, TypeError, ValueError):
                return None
            self._input(key, x, called(make, self.places[id(number)]))
        self.consumed.add(id(number))
        return self._arrays[key]

    def _late_scalar(self, number: Any, dtype: DType, device: Device) -> Array | None:
        try:
            x = self.memory.scalar_for(self.symbol_of(number), dtype, device)
        except (ArithmeticError, TypeError, ValueError):
            return None
        self.consumed.add(id(number))
        return x

    def imported(self, a: Any, x: Array) -> Array:
        """Return the input for an array or a scalar of NumPy's, which has just been imported as `x`."""
        self.consumed.add(id(a))
        if (key := (id(a), str(x.device))) in self._arrays:
            return separate(self._arrays[key], False)
        self._importing.append(a)
        try:
            return self._input(key, x, called(partial(_imported, device=x.device), self.places[id(a)]))
        finally:
            self._importing.pop()

    def adopt_literal(self, source: Any, x: Array) -> bool:
        """Make an input of an array that has just been made from a number or lists of them, if any of those vary."""
        numbers = _unpacked((source,), [])
        varying = [n for n in numbers if id(n) in self.places]
        if not varying or x.dtype.name == "uint64" or not all(nature_of(type(n)) == known.VALUE for n in numbers):
            return False
        if any(map(self.is_late, varying)):
            return False
        name = self._guards.names[self.places[id(varying[0])]]
        self.consumed.update(map(id, numbers))
        self._guards.take(name, x, called(partial(_literal, x.dtype, x.device), self._source(name, source)))
        return True
