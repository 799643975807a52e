"""Modules that hold parameters. They make a `Parameter` of any array, and keep other values as they are."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from arrayx._base.errors import error
from arrayx._dispatch.stand_ins import attributes_of
from arrayx._operands.conversion import is_array
from arrayx.nn._containers import _Keyed, position
from arrayx.nn._members import _Slots
from arrayx.nn._module import Module
from arrayx.nn._parameter import Parameter

if TYPE_CHECKING:
    from collections.abc import Iterator


def _wrapped(value: Any) -> Any:
    return Parameter(value) if is_array(value) and not isinstance(value, Parameter) else value


def _listing(items: Iterable[tuple[object, Any]]) -> str:
    def describe(x: Any) -> str:
        if not is_array(x):
            return f"Object of type: {type(x).__name__}"
        place = "" if x.device == "cpu" else f" ({x.device})"
        return f"Parameter containing: [{x.dtype} of size {'x'.join(map(str, x.shape))}{place}]"

    return "\n".join(f"  ({key}): {describe(value)}" for key, value in items)


class ParameterList(Module):
    """A list whose arrays are registered as parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._length = 0
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, str(index)) for index in range(self._length))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            part = type(self)()
            for value in list(self)[index]:
                part._append(value)
            return part
        return getattr(self, str(position(index, self._length)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(position(index, self._length)), _wrapped(value))

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def _append(self, value: Any) -> None:
        """An array that stands in for a parameter in `functional_call` is kept as it is, with its gradient."""
        if is_array(value):
            self._parameters[str(self._length)] = value
        else:
            setattr(self, str(self._length), value)
        self._length += 1

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        return self.extend([value])

    def extend(self, values: Iterable[Any]) -> Self:
        """Add values at the end."""
        if is_array(values) or not isinstance(values, Iterable):
            raise error(TypeError, f"expected a list of values, not {type(values).__name__}; append() adds one")
        for value in list(map(_wrapped, values)):
            self._append(value)
        return self

    def extra_repr(self) -> str:
        return _listing(enumerate(self))


class ParameterDict(_Keyed):
    """A dict whose arrays are registered as parameters. As in PyTorch, a plain dict is added in sorted order."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, bool] = {}
        self.update(() if parameters is None else parameters)

    def __copy__(self) -> Self:
        duplicate = super().__copy__()
        duplicate._keys = self._keys.copy()
        return duplicate

    @property
    def _entries(self) -> Mapping[str, Any]:
        return _Slots(self._keys, attributes_of(self))

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str):
            raise error(TypeError, f"a key must be a string, not {type(key).__name__}")
        if key not in self and self._member_kind(key) is None and hasattr(self, key):
            raise error(KeyError, f"{type(self).__name__} already has an attribute {key!r}; choose another key")
        setattr(self, key, _wrapped(value))
        self._keys[key] = True

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __or__(self, other: Any) -> Self:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> ParameterDict:
        return ParameterDict(other).__ior__(self)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def update(self, parameters: Any) -> None:
        """Add or replace values, from a mapping or from pairs."""
        is_plain = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict)
        self._update([(key, parameters[key]) for key in sorted(parameters)] if is_plain else parameters)

    def copy(self) -> Self:
        """Return a dict of the same parameters."""
        return self.__copy__()

    def get(self, key: str, default: Any = None) -> Any:
        """Return the value of a key, or `default` if it has none."""
        return self._entries.get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Return the value of a key, which is first set to `default` if it has none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove and return the last key and its value."""
        key, _ = self._keys.copy().popitem()
        return key, self.pop(key)

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """Return a new dict in which each key has `default`."""
        return ParameterDict((key, default) for key in keys)

    def extra_repr(self) -> str:
        return _listing(self.items())
