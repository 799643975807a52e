"""Attributes, subscripts and operators, whichever instruction or built-in function asks for them.

A method that may leave a varying value on the stack returns an `After`.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from functools import cached_property, partial
from types import FunctionType, NoneType
from typing import TYPE_CHECKING, Any

from arrayx._array import Array
from arrayx._base.sizes import Size, Symbol, is_symbol, replaced
from arrayx._dispatch.levels import local
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dispatch.stand_ins import ABSENT, class_attribute
from arrayx._ffi import hollow
from arrayx._observer import known
from arrayx._observer.guards import exactly, is_simple
from arrayx._observer.known import Doubt, is_observed, nature_of
from arrayx._observer.uses import CALLS, IMPORTS, PASSES, READS, SHOWS, Uses
from arrayx._observer.varying import is_ndarray
from arrayx._standard.data_types import result_type
from arrayx._transforms.escapes import leaves_unnoted

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._observer.state import State
    from arrayx._observer.varying import After

_GETTING_ITEMS = known.ITEMS_AS_ATTRIBUTES["__getattr__"]
_KEYS = type(dict[str, int]().keys())  # whose dict was read when it was made
_FORM = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "device", "__class__")
_LENGTH_READERS: dict[str, Callable[[tuple[Any, ...]], Any]] = {"shape": tuple, "size": math.prod}
_EXTENTS = ("shape", "size", "nbytes", "strides")
_SEQUENCES = (known.LIST, known.TUPLE)
_SINGLETONS = known.SIMPLE - {int, str, bytes}
_VIEWS = ("T", "mT", "real", "imag")


def _has_own_loop(exponent: float) -> bool:
    """A power has quicker loops for some exponents, which an array does not get."""
    return not 2 * exponent % 1


def _are_alike(left: Any, right: Any) -> bool:
    return left is right or exactly(left) == exactly(right)


def _is_plain_array(x: object) -> bool:
    """Return whether it is an array whose operators are ours."""
    kind = type(x)
    is_ours = kind is Array or (issubclass(kind, Array) and kind.__module__.partition(".")[0] == "arrayx")
    return is_ours and not hasattr(kind, "__arrayx_dispatch__")


def _is_staged_with(number: object, other: object) -> bool:
    """Return whether it is a staged number, which makes an input of the other if that varies."""
    return type(other) in (int, float) and is_symbol(number) and type(number) not in (Size, Symbol)


def _is_users(thing: object) -> bool:
    """Return whether all its operators are observed."""
    kind = type(thing)
    return nature_of(kind) == known.INSTANCE and known.native_base(kind) is object and not known.is_trusted_class(kind)


class Operations:
    def __init__(self, state: State) -> None:
        self.state, self.guards, self.varying, self.uses = state, state.guards, state.varying, Uses(state)
        # What the frames learn of the instruction that is about to run.
        self.is_direct = False  # what a Python function returns to it is its result, untouched
        self.is_paused = False  # it fills a cache, once, so the code beneath it is not observed
        self.is_evaluating = False  # it runs code that belongs to no function
        self.is_converting = False  # it makes a Python number of elements, which is then followed
        self.replacements: dict[int, Any] = {}  # for its operands, by `id`
        self.is_repeatable = True

    def hand_over(self, things: Sequence[Any], *, reads_shapes: bool = True) -> After | None:
        """Give objects to trusted code. What varies is pinned, unless it is replaced or that code makes it an array."""
        if self.replacements:
            things = [self.replacements.get(id(x), x) for x in things]
        return self.unless_consumed(self.uses.use(things, IMPORTS, reads_shapes=reads_shapes), self.varying.pin)

    def as_symbols(self, things: Sequence[Any], is_wanted: Callable[[Any], bool]) -> None:
        """Put symbols in place of some numbers that vary, also within tuples, lists and slices."""
        for thing in things if self.varying.places else ():
            if (made := replaced(thing, self.varying.symbol_of, is_wanted)) is not thing:
                self.uses.use((thing,), PASSES)
                self.replacements[id(thing)] = made
                if type(thing) is slice:  # whose parts may be on the stack in its place
                    self.as_symbols((thing.start, thing.stop, thing.step), is_wanted)

    def _read_lengths(self, x: Any, read: Callable[[tuple[Any, ...]], Any]) -> After:
        """The instruction reads an array on `meta`, which pins nothing, and its result is replaced."""
        self.replacements[id(x)] = apart_from_modes(hollow, x)
        lengths = read(apart_from_modes(self.varying.memory.shape_of, x))
        return lambda loaded: loaded if loaded is ABSENT else self.varying.without_symbols(lengths)

    def _has_lengths(self, x: Any, name: str) -> bool:
        if nature_of(type(x)) != known.ARRAY or not self.varying.memory.is_loose(x):
            return False
        return class_attribute(type(x), name) is class_attribute(Array, name)

    def unless_consumed(self, values: list[Any], otherwise: Callable[[Any], None]) -> After | None:
        if not values:
            return None
        self.varying.consumed.difference_update(map(id, values))

        def after(result: Any) -> Any:
            for value in values:
                if id(value) not in self.varying.consumed:
                    otherwise(value)
            return result

        return after

    def as_operands(self, operands: Sequence[Any], x: Any, is_power: bool) -> None:
        """Put inputs of the program in place of the varying numbers among the operands of an elementwise op on `x`."""
        if not all(_is_plain_array(y) or nature_of(type(y)) == known.VALUE for y in operands):
            return
        if any(self.varying.is_late(y) and not self.varying.is_taken(y) for y in operands):
            self.as_symbols(operands, self.varying.is_late)
            return
        is_exponent = is_power and type(operands[-1]) in (int, float) and operands[-1] in self.varying
        if is_exponent and (x._tracker is not None or self.varying.require(_has_own_loop, operands[-1])):
            return
        try:
            dtype = result_type(*operands)
        except (TypeError, ValueError, OverflowError):
            return
        numbers = [y for y in operands if y in self.varying]
        made = {id(y): self.varying.as_scalar(y, dtype if type(y) in (int, float) else None, x.device) for y in numbers}
        replaced: list[Any] = [made.get(id(y), y) for y in operands]
        if not any(y is None for y in replaced) and result_type(*replaced) is dtype:
            self.replacements.update(made)

    def convert(self, function: Callable[..., Any], operands: Sequence[Any]) -> After | None:
        """Return what follows a function of numbers, if some of them are the elements of arrays."""
        arrays = [x for x in operands if _is_plain_array(x)]
        if not arrays or len(arrays) + sum(type(x) in (int, float) for x in operands) < len(operands):
            return None
        is_noted = function not in (int, Array.item) and not all(map(leaves_unnoted, arrays))
        if is_noted or local.state.fence is not None:  # as in the body of a loop
            return None
        self.is_converting = True
        return partial(self.varying.memory.converted, function, operands)

    # Attributes

    def get_attribute(self, thing: Any, name: str) -> After | None:
        self.is_direct = True
        if thing in self.varying:
            if name in _VIEWS or (name in _EXTENTS and id(thing) in self.varying.loose_ndarrays):
                return self.varying.derive(operator.attrgetter(name), (thing,))
            if name not in _FORM and type(class_attribute(type(thing), name)) in known.FIELDS:
                self.varying.pin(thing)
                if is_ndarray(thing):
                    raise Doubt(f"reads the {name} of a NumPy array")
            return None
        found, kind = self.state.attribute(thing, name), type(thing)
        if name in _LENGTH_READERS and self._has_lengths(thing, name):
            return self._read_lengths(thing, _LENGTH_READERS[name])
        if found is ABSENT and known.is_among(self.state.inherited(kind, "__getattr__"), _GETTING_ITEMS):
            return self.varying.in_place_of_original(self.find(thing, name))
        self._use_descriptor(thing, name, found, "fget")
        if type(found) is cached_property and self.state.attributes(thing) is not None:
            self.is_paused, self.is_repeatable = True, False  # it does what no later call will
        return self.varying.in_place_of_original(found)

    def _use_descriptor(self, thing: Any, name: str, found: Any, accessor: str) -> None:
        """Doubt one that runs native code on the object."""
        if issubclass(type(found), property):
            function = getattr(found, accessor)
            if type(function) is operator.itemgetter:
                self.uses.use((thing,))
            elif type(function) not in (FunctionType, NoneType) and not known.is_trusted_class(type(thing)):
                raise Doubt(f"uses the property {name}, which is not written in Python")
        elif nature_of(type(found)) == known.OPAQUE and not callable(found) and hasattr(type(found), "__get__"):
            raise Doubt(f"uses the attribute {name}, which is not written in Python")

    def set_attribute(self, thing: Any, name: str, value: Any, *, is_raw: bool = False) -> None:
        """`value` is ABSENT for a deletion. Unless `is_raw`, the class may have a method for this."""
        kind = type(thing)
        special = "__delattr__" if value is ABSENT else "__setattr__"
        if is_observed(method := None if is_raw else self.state.inherited(kind, special)):
            return
        if known.is_among(method, known.ITEMS_AS_ATTRIBUTES[special]):
            self.put(thing, name, value)
            return
        self._use_descriptor(thing, name, class_attribute(kind, name), "fdel" if value is ABSENT else "fset")
        if nature_of(kind) == known.NDARRAY:
            self.change_ndarray(thing)
        if nature_of(kind) == known.ARRAY and type(class_attribute(kind, name)) is property:
            self.uses.use((value,))
        self.state.set_attribute(thing, name, value)

    # Items

    def _look_up(self, container: Any, key: Any) -> bool:
        """Return whether an access to a dict or a set concerns that key alone."""
        if type(key) is not str:
            self.uses.use((key,))
        return self.guards.is_outside(container) and self.state.is_key(key)

    def find(self, container: Any, key: Any) -> Any:
        """Note a search of a dict, and return what the function must get, or ABSENT."""
        if self._look_up(container, key):
            return self.state.item(container, key)
        self.state.read_whole(container)
        return ABSENT

    def put(self, container: Any, key: Any, value: Any) -> None:
        """Note a store in a dict, or a removal for ABSENT."""
        if not self._look_up(container, key):
            self.state.rewrite(container)
        elif value is not ABSENT or self.state.item(container, key) is not ABSENT:
            self.state.set_item(container, key, value)

    def _fill_missing(self, container: Any, key: Any, factory: Any) -> After:
        self.uses.use((factory,), CALLS)
        self.put(container, key, None)

        def after(made: Any) -> Any:
            if made is ABSENT:
                self.state.rewrite(container)
            else:
                self.put(container, key, made)
            return made

        return after

    def get_item(self, container: Any, key: Any, *, is_raw: bool = False) -> After | None:
        kind = type(container)
        nature = nature_of(kind)
        if not is_raw and kind is not Array and is_observed(class_attribute(kind, "__getitem__")):
            self.is_direct = True
        elif nature == known.ARRAY:
            self.as_symbols([key] * _is_plain_array(container), self.varying.is_integer)
            return self.hand_over((key,), reads_shapes=not is_ndarray(key))
        elif nature == known.DICT:
            found = self.find(container, key)
            is_missing = found is ABSENT and self.guards.is_outside(container)
            has_factory = is_missing and known.native_base(kind) is defaultdict
            if has_factory and (factory := self.state.field(container, "default_factory")) is not None:
                return self._fill_missing(container, key, factory)
            return self.varying.in_place_of_original(found)
        elif nature in _SEQUENCES:
            self.uses.use((key,))
            if type(key) is int:
                return self.varying.in_place_of_original(self.state.element(container, key))
            self.state.read_whole(container)
        elif nature == known.NDARRAY and (after := self.compute(operator.getitem, (container, key))):
            return after
        else:
            self.uses.use((container, key))
        return None

    def set_item(self, container: Any, key: Any, value: Any, *, is_raw: bool = False) -> After | None:
        kind = type(container)
        nature = nature_of(kind)
        if not is_raw and is_observed(class_attribute(kind, "__delitem__" if value is ABSENT else "__setitem__")):
            return None
        if nature == known.ARRAY:
            return self._assign(container, key, value)
        if nature == known.DICT:
            self.put(container, key, value)
        elif nature == known.LIST:
            self.uses.use((key,))
            if type(key) is int and value is not ABSENT:
                self.state.set_element(container, key, value)
            else:
                self.uses.look(value)
                self.state.rewrite(container)
        else:
            if nature == known.NDARRAY:
                self.change_ndarray(container)
            self.uses.use((container, key, value))
        return None

    def _assign(self, x: Any, key: Any, value: Any) -> After | None:
        if _is_plain_array(x):
            self.as_symbols((key,), self.varying.is_integer)
            is_length = self.varying.is_late(value) and not self.varying.is_taken(value)
            self.as_symbols([value] * is_length, self.varying.is_late)
        key, value = (self.replacements.get(id(each), each) for each in (key, value))
        spared = self.uses.use((key,), IMPORTS)
        is_replaced = type(value) in (int, float) and value in self.varying and _is_plain_array(x)
        if is_replaced and (number := self.varying.as_scalar(value, x.dtype, x.device)) is not None:
            self.replacements[id(value)] = number
        else:
            spared += self.uses.use((value,), IMPORTS)
        return self.unless_consumed(spared, self.varying.pin)

    def change_ndarray(self, a: Any) -> None:
        if a in self.varying or self.varying.is_numpy_shared:
            raise Doubt("writes to a NumPy array that it did not make, or that shares its memory")

    def contains(self, container: Any, key: Any, *, is_raw: bool = False) -> None:
        nature = nature_of(type(container))
        if not is_raw and is_observed(class_attribute(type(container), "__contains__")):
            return
        if nature == known.DICT:
            self.find(container, key)
        elif nature == known.SET and self._look_up(container, key):
            self.state.member(container, key)
        elif nature == known.SET:
            self.state.read_whole(container)
        elif type(container) in (frozenset, _KEYS) and not self.guards.is_outside(container):
            self.uses.use((key,))
        elif (
            type(key) is int
            and type(container) is tuple
            and (after := self.compute(operator.contains, (container, key)))
        ):
            after(key in container)
        else:
            self.uses.use((container, key))
            if type(key) is float and math.isnan(key):  # which is found by its identity alone
                for item in [key, *container] if type(container) in (list, tuple) else [key]:
                    self.compare_identities(key, item)

    def length(self, thing: Any, *, is_raw: bool = False) -> After | None:
        nature = nature_of(type(thing))
        if not is_raw and is_observed(class_attribute(type(thing), "__len__")):
            return None
        if self._has_lengths(thing, "__len__") and thing.ndim:
            return self._read_lengths(thing, operator.itemgetter(0))
        if id(thing) in self.varying.loose_ndarrays:
            return self.varying.derive(len, (thing,))
        if nature not in known.CONTAINERS:
            if thing not in self.varying:
                self.uses.look(thing)
            return None
        length = self.state.length(thing)
        if length not in self.varying:
            return None
        return lambda loaded: loaded if loaded is ABSENT else length

    def extend(self, container: Any, items: Any) -> None:
        self.uses.look(items)
        if type(items) in (list, tuple):
            self.state.append(container, list(items))
        else:
            self.state.rewrite(container)

    # Operators

    def truth(self, thing: Any) -> None:
        if thing in self.varying:
            self.varying.require(bool, thing)
        elif nature_of(type(thing)) in known.CONTAINERS:
            self.state.truth(thing)
        elif any(self.state.inherited(type(thing), name) is not ABSENT for name in ("__bool__", "__len__")):
            self.uses.look(thing)

    def compare_identities(self, left: Any, right: Any) -> None:
        """Values are guarded by equality, and the function may hold copies. That matters only for equal ones."""
        varying = self.varying
        if type(left) in _SINGLETONS or not (nature_of(type(left)) == known.VALUE or is_simple(left)):
            return
        if (after := varying.derive(_are_alike, (left, right))) is not None:
            after(_are_alike(left, right))
        for value in (left, right) if _are_alike(left, right) else ():
            varying.pin(value)
            self.replacements[id(value)] = original = varying.original_of(value)
            self.guards.pin_value(original)

    def compute(self, function: Callable[..., Any], operands: Sequence[Any], is_numpys: bool = False) -> After | None:
        """Return what follows a pure call on values that vary, which may be in lists."""
        return self.varying.derive(function, operands, is_numpys, self.state.read_whole)

    def unary(self, function: Callable[[Any], Any], operand: Any) -> After | None:
        after = self.varying.derive(function, (operand,))
        if after is None:
            self.uses.look(operand)
        return after

    def binary(self, function: Callable[[Any, Any], Any], left: Any, right: Any, in_place: bool) -> After | None:
        """`function` is the operator that is not in place."""
        first, second = nature_of(type(left)), nature_of(type(right))
        if _is_staged_with(left, right) or _is_staged_with(right, left):
            return None
        if in_place and first == known.NDARRAY:
            self.change_ndarray(left)
        if known.ARRAY in (first, second) and first not in known.CONTAINERS:
            return self._with_array(function, left, right, left if first == known.ARRAY else right)
        is_arithmetic = first not in known.CONTAINERS and (second not in known.CONTAINERS or first == known.NDARRAY)
        is_arithmetic |= type(left) is tuple is type(right) and function in (operator.eq, operator.ne)
        if self.varying.places and is_arithmetic and (after := self.compute(function, (left, right))):
            return after
        if first == second == known.VALUE and not self.varying.places:
            return None
        if _is_users(left) or (_is_users(right) and first == known.VALUE and function is not operator.mod):
            self.state.inherited(type(left), "__eq__")
            self.is_direct = True
            return None
        if in_place and first in (known.LIST, known.DICT, known.SET):
            if first == known.LIST and function is operator.add and known.is_native(type(left)):
                self.extend(left, right)
                return None
            self.state.rewrite(left)
        is_join = (
            function in (operator.add, operator.mul) and first in _SEQUENCES and second in (*_SEQUENCES, known.VALUE)
        )
        if is_join or (function is operator.or_ and first == second and first in (known.DICT, known.SET)):
            self.uses.look(left)
            self.uses.look(right)
        else:
            self.uses.use((left, right), SHOWS if function is operator.mod else READS)
        return None

    def _with_array(self, function: Callable[..., Any], left: Any, right: Any, x: Any) -> After | None:
        other = right if x is left else left
        if other in self.varying and function is not operator.matmul:
            self.as_operands((left, right), x, function is operator.pow)
        return self.hand_over((other,), reads_shapes=not is_ndarray(other))
