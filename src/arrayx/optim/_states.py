"""Where an optimiser keeps its state, and how a saved state is copied back."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from arrayx._array import Array
from arrayx._dispatch.levels import copy_of, detach
from arrayx._operands.conversion import adapt, asarray
from arrayx.optim._precision import working_dtype

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterator

State = dict[str, Any]


def _slot(key: Any) -> Hashable:
    return id(key) if isinstance(key, Array) else (key,)


# Pickles of optimisers name this class in this module, so both names must stay.
class StateByParameter(MutableMapping[Any, Any]):
    """A `defaultdict(dict)` that finds arrays, which need not be hashable, by identity. Other keys work as usual."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, Any]] = {}  # holding each key stops its id from being reused

    def __getitem__(self, key: Any) -> Any:
        entry = self._entries.get(_slot(key))
        return self.setdefault(key, {}) if entry is None else entry[1]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[_slot(key)] = key, value

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __contains__(self, key: object) -> bool:
        return _slot(key) in self._entries

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Any, default: Any = None) -> Any:
        return self._entries.get(_slot(key), (key, default))[1]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        return self._entries.setdefault(_slot(key), (key, default))[1]

    def pop(self, key: Any, *default: Any) -> Any:
        if key in self:
            return self._entries.pop(_slot(key))[1]
        if not default:
            raise KeyError(key)
        return default[0]

    def copy(self) -> StateByParameter:
        duplicate = StateByParameter()
        duplicate.update(self)
        return duplicate

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return {_slot(k): v for k, v in self.items()} == {_slot(k): v for k, v in other.items()}

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{key!r}: {value!r}" for key, value in self.items()) + "}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), None, None, iter(self.items())


def copied(value: Any, copy_array: Callable[[Array], Array] = copy_of) -> Any:
    """Return a value with new dicts, lists, tuples and arrays. The arrays are constants."""
    if isinstance(value, Array):
        return copy_array(detach(value))
    if type(value) is dict:
        return {key: copied(item, copy_array) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copied(item, copy_array) for item in value)
    return value


def imported(value: Any) -> Any:
    """Return a saved state with other libraries' arrays as ours, over the same memory."""
    if isinstance(value, Mapping):
        return {key: imported(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(imported, value))
    return asarray(value, device="cpu") if hasattr(value, "__dlpack__") and not isinstance(value, Array) else value


def copy_for(parameter: Array, x: Array) -> Array:
    """Return a copy of `x` on the parameter's device, and in its dtype if that is of the same kind.

    Nothing is narrowed to half precision: beside such a parameter, a wider array becomes float32.
    """
    keeps_dtype = x.dtype is parameter.dtype or x.dtype.kind != parameter.dtype.kind
    return adapt(x, x.dtype if keeps_dtype else working_dtype(parameter), parameter.device, True)
