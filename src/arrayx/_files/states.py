"""A nested state as named arrays and a description in JSON's types. docs/files.md specifies the description."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping
from typing import Any

from arrayx._base.errors import error
from arrayx._dtypes import DType, as_dtype, complex128
from arrayx._files.elements import Elements, elements_of, is_any_array
from arrayx._files.tensors import METADATA
from arrayx._operands.conversion import is_numpy

Path = tuple[str | int, ...]

_MAX_DEPTH = 100


def _where(path: Path) -> str:
    return "value" + "".join(f"[{key!r}]" for key in path) if path else "the value"


def _unused(stem: str, taken: Container[str]) -> str:
    name, count = stem, 1
    while name in taken or name == METADATA:
        count += 1
        name = f"{stem}#{count}"
    return name


def _new_name(path: Path, taken: Container[str]) -> str:
    return _unused(".".join(map(str, path)).encode(errors="backslashreplace").decode() if path else "array", taken)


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
        self.arrays: dict[str, Elements] = {}
        self.seen: dict[int, tuple[object, str]] = {}  # holds each array, so that its id is not reused

    def _describe_array(self, value: object, path: Path) -> Any:
        # Other libraries look up the keys of a flat dict, so there even a tied array is written under each of them.
        if id(value) not in self.seen or (len(path) == 1 and isinstance(path[0], str)):
            name = _new_name(path, self.arrays)
            self.arrays[name] = elements_of(value, _where(path))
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


def split(state: object) -> tuple[Any, dict[str, Elements]]:
    """Return the description of a state, and the arrays that it names."""
    splitter = _Splitter()
    return splitter.describe(state, ()), splitter.arrays


def _name_in(description: Any) -> str | None:
    match description:
        case {"array": str(name)} | {"complex128": str(name)}:
            return name
    return None


def _join(description: Any, arrays: Mapping[str, Any]) -> Any:
    """Return the value that a description stands for. A missing array is left out of a dict, and is None elsewhere."""
    if (name := _name_in(description)) is not None:
        return arrays.get(name)
    match description:
        case None | bool() | int() | float() | str():
            return description
        case list():
            return [_join(item, arrays) for item in description]
        case {"tuple": list(items)}:
            return tuple(_join(items, arrays))
        case {"dict": list(items)} if all(type(item) is list and len(item) == 2 for item in items):
            joined = [(_join(key, {}), _join(item, arrays), _name_in(item)) for key, item in items]
            return {key: value for key, value, name in joined if name is None or name in arrays}
        case {"int": str(digits)}:
            return int(digits, 16)
        case {"float": str(digits)}:
            return float(digits)
        case {"complex": [real, imag]}:
            return complex(_join(real, {}), _join(imag, {}))
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"dtype": str(name)}:
            return as_dtype(name)
    raise ValueError(f"{description!r:.60} describes no value")


def _kind_of(reference: dict[str, str]) -> str:
    return "array" if isinstance(reference.get("array"), str) else "complex128"


def _references(description: Any) -> Iterator[dict[str, str]]:
    if _name_in(description) is not None:
        yield description
    elif isinstance(description, list | dict):
        for item in description.values() if isinstance(description, dict) else description:
            yield from _references(item)


class Outline:
    """A state without its arrays, and the names of the tensors that were saved for those."""

    def __init__(self, description: Any) -> None:
        self._is_dict = isinstance(_join(description, {}), dict)  # which also checks the description
        self._description = description
        self.names: list[str] = []  # that the description gives
        self.pairs: set[str] = set()  # of those that hold complex128
        self.copies: dict[str, str] = {}  # the further names of a tied array, each with its first
        self._taken: set[str] = set()
        for key, item in description["dict"] if self._is_dict else [(None, description)]:
            if isinstance(key, str) and _name_in(item) in self._taken:
                self._give_own_name(key, item)
            for reference in _references(item):
                self._note(reference)

    def _give_own_name(self, key: str, reference: dict[str, str]) -> None:
        """Point at the tensor that was written for other libraries, which is the one that they would edit."""
        kind = _kind_of(reference)
        copy = _new_name((key,), self._taken)
        self.copies[copy], reference[kind] = reference[kind], copy

    def _note(self, reference: dict[str, str]) -> None:
        name = reference[kind := _kind_of(reference)]
        if name not in self._taken and name not in self.copies:
            self.names.append(name)
        self._taken.add(name)
        if kind == "complex128":
            self.pairs.add(name)

    def filled(self, arrays: Mapping[str, Any]) -> Any:
        """Return the state. Arrays that it has no place for join its top level, which becomes a dict if it is not."""
        state = _join(self._description, arrays)
        added = [name for name in arrays if name not in self._taken]
        if (lone := _name_in(self._description)) is not None and (added or lone not in arrays):
            return dict(arrays)
        if added and not self._is_dict:
            state = {"state": state}
        for name in sorted(added, key=lambda name: name in state):  # so that no suffix takes another's own name
            state[_unused(name, state)] = arrays[name]
        return state
