"""A nested state as named arrays and a description in JSON's types. docs/files.md specifies the description."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from arrayx._conversion import is_numpy
from arrayx._dtypes import DType, as_dtype, complex128
from arrayx._errors import error
from arrayx._files.elements import is_any_array, values_of

if TYPE_CHECKING:
    from arrayx._array import Array

    Path = tuple[str | int, ...]

METADATA = "__metadata__"  # the one name that a tensor cannot have
_MAX_DEPTH = 100


def _where(path: Path) -> str:
    return "value" + "".join(f"[{key!r}]" for key in path) if path else "the value"


def _describe_plain(value: object, path: Path) -> Any:
    match value:
        case None | bool() | str():
            return value
        case int():
            return value if abs(value) <= 2**53 else {"int": hex(value)}
        case float():
            return value if math.isfinite(value) else {"float": str(float(value))}
        case complex():
            return {"complex": [_describe_plain(value.real, path), _describe_plain(value.imag, path)]}
        case bytes():
            return {"bytes": value.hex()}
        case DType():
            return {"dtype": value.name}
    raise error(
        TypeError,
        f"{_where(path)} is of type {type(value).__name__}, which cannot be saved; "
        "use arrays, dicts, lists, tuples, numbers, strings, bytes, dtypes and None",
    )


class _Splitter:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.seen: dict[int, tuple[object, str]] = {}  # holds each array, so that its id is not reused

    def _new_name(self, path: Path) -> str:
        name = stem = ".".join(map(str, path)).encode(errors="backslashreplace").decode() if path else "array"
        count = 1
        while name in self.arrays or name == METADATA:
            count += 1
            name = f"{stem}#{count}"
        return name

    def _describe_array(self, value: object, path: Path) -> Any:
        # Other libraries look up the keys of a flat dict, so there even a tied array is written under each of them.
        if id(value) not in self.seen or (len(path) == 1 and isinstance(path[0], str)):
            name = self._new_name(path)
            self.arrays[name] = values_of(value, _where(path))
            self.seen.setdefault(id(value), (value, name))
        name = self.seen[id(value)][1]
        return {"complex128" if self.arrays[name].dtype is complex128 else "array": name}

    def _describe_item(self, key: Any, value: Any, path: Path) -> Any:
        key = key.item() if is_numpy(key, "generic") else key
        if not isinstance(key, str | int):
            raise error(TypeError, f"{_where(path)} has the key {key!r}; keys must be strings or integers")
        return [_describe_plain(key, path), self.describe(value, (*path, key))]

    def describe(self, value: Any, path: Path) -> Any:
        if len(path) > _MAX_DEPTH:
            raise error(ValueError, f"the state is nested more than {_MAX_DEPTH} deep, or contains itself")
        if is_numpy(value, "generic") and value.dtype.kind in "biufcSU":
            return _describe_plain(value.item(), path)
        if is_any_array(value):
            return self._describe_array(value, path)
        if isinstance(value, Mapping):
            return {"dict": [self._describe_item(key, item, path) for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [self.describe(item, (*path, index)) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        return _describe_plain(value, path)


def split(state: object) -> tuple[Any, dict[str, Array]]:
    """Return the description of a state, and the untracked arrays that it names."""
    splitter = _Splitter()
    return splitter.describe(state, ()), splitter.arrays


def join(description: Any, fetch: Callable[[str, bool], Array]) -> Any:
    """Return the state that a description stands for. `fetch` takes a name, and whether it holds complex128."""
    match description:
        case None | bool() | int() | float() | str():
            return description
        case list():
            return [join(item, fetch) for item in description]
        case {"tuple": list(items)}:
            return tuple(join(items, fetch))
        case {"dict": list(items)} if all(type(item) is list and len(item) == 2 for item in items):
            return {join(key, fetch): join(item, fetch) for key, item in items}
        case {"array": str(name)} | {"complex128": str(name)}:
            return fetch(name, "complex128" in description)
        case {"int": str(digits)}:
            return int(digits, 16)
        case {"float": str(digits)}:
            return float(digits)
        case {"complex": [real, imag]}:
            return complex(join(real, fetch), join(imag, fetch))
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"dtype": str(name)}:
            return as_dtype(name)
    raise ValueError(f"{description!r:.60} describes no value")
