"""Pickles of plain data, read without running them.

`pickle.Unpickler` cannot serve, even with its names restricted. A few damaged bytes make it allocate gigabytes or
overflow the stack, and it calls the methods of whatever it has built.
"""

from __future__ import annotations

import pickletools
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from arrayx._files.streams import Reader

MOST_BYTES = 100_000_000
_LONGEST_LINE = 1000
_LONGEST_KEY = 64
_SCALARS = str, int, float, complex, bytes, bool, type(None)
_LITERALS = {
    *"INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT BINSTRING SHORT_BINSTRING".split(),  # noqa: SIM905
    *"BINUNICODE SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8".split(),  # noqa: SIM905
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_CONTAINERS = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_SHORT = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}  # the others take all since the mark


class Function(NamedTuple):
    """One that a pickle may call. It must check its arguments."""

    call: Callable[..., Any]


def _keys(items: Iterable[Any]) -> list[Any]:
    """Hashing nested tuples could take for ever, or overflow the stack."""
    for key in (keys := list(items)):
        parts = key if type(key) is tuple and len(key) <= _LONGEST_KEY else (key,)
        if not all(type(part) in _SCALARS and (type(part) is not int or part.bit_length() < 1024) for part in parts):
            raise ValueError(
                f"it has a key of type {type(key).__name__}; only numbers, strings and short tuples are read"
            )
    return keys


def _dict(pairs: Iterable[Any] = ()) -> dict[Any, Any]:
    return dict(zip(_keys(key for key, _ in pairs), [item for _, item in pairs], strict=True))


def _bytes(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise TypeError
    return str.encode(text, "latin1")


_BUILT_IN: dict[str, Callable[..., Any]] = {
    "set": lambda items=(): set(_keys(items)),
    "complex": lambda x, y: complex(x, y),
    "bytes": lambda: b"",
}
PLAIN = {
    "collections.OrderedDict": Function(_dict),
    "collections.Counter": Function(lambda counts: Counter(dict.copy(counts))),
    "_codecs.encode": Function(_bytes),
    **{
        f"{module}.{name}": Function(call) for name, call in _BUILT_IN.items() for module in ("builtins", "__builtin__")
    },
}


class _Tap:
    """Gives `pickletools` a reader's bytes, and keeps them."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self.taken = reader, bytearray()

    def read(self, count: int) -> bytes:
        if len(self.taken) + count > MOST_BYTES:
            raise ValueError(f"it is corrupt, or has more than {MOST_BYTES} bytes beside its tensors")
        self.taken += (data := self._reader.take(count, "its pickle"))
        return data

    def readline(self) -> bytes:
        line = b""
        while not line.endswith(b"\n"):
            line += self.read(1)
            if len(line) > _LONGEST_LINE or line.endswith(b"\\"):
                raise ValueError(f"its pickle is corrupt: {line!r:.60} is no name")
        return line


def take_pickle(reader: Reader) -> bytes:
    """Return the bytes of the next pickle, whose instructions are then known to be well formed."""
    tap: Any = _Tap(reader)
    try:
        for _ in pickletools.genops(tap):
            pass
    except ValueError as cause:
        raise ValueError(cause if str(cause).startswith("it") else f"its pickle is corrupt ({cause!s:.100})") from None
    return bytes(tap.taken)


class _Machine:
    def __init__(self, names: Mapping[str, Any], persistent: Callable[[Any], Any], budget: int) -> None:
        self._names, self._persistent = names, persistent
        self._budget = budget  # of items given to calls, which could copy one long list again and again
        self.stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def _items(self, opcode: str) -> list[Any]:
        if opcode in _SHORT:
            return [self.stack.pop() for _ in range(_SHORT[opcode])][::-1]
        items, self.stack = self.stack, self._outer.pop()
        return items

    def _named(self, name: str) -> Any:
        if name not in self._names:
            raise ValueError(
                f"it needs {name!r:.200}, which is not loaded because that could run code; "
                "save only tensors and plain values, as a state_dict() has"
            )
        return self._names[name]

    def _called(self, function: Any, args: Any) -> Any:
        self._budget -= len(args) + sum(len(arg) for arg in args if isinstance(arg, list | tuple | dict | set | str))
        if type(function) is not Function or type(args) is not tuple or self._budget < 0:
            raise TypeError
        return function.call(*args)

    def step(self, opcode: str, arg: Any) -> None:
        stack = self.stack
        if opcode in _LITERALS or opcode in _CONSTANTS:
            stack.append(_CONSTANTS.get(opcode, arg))
        elif opcode in _CONTAINERS:
            stack.append(_CONTAINERS[opcode]())
        elif opcode in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if arg is None else arg] = stack[-1]
        elif opcode in ("GET", "BINGET", "LONG_BINGET"):
            stack.append(self._memo[arg])
        elif opcode == "MARK":
            self._outer.append(stack)
            self.stack = []
        elif opcode.startswith("TUPLE"):
            items = self._items(opcode)
            self.stack.append(tuple(items))
        elif opcode.startswith("APPEND"):
            items = self._items(opcode)
            list.extend(self.stack[-1], items)
        elif opcode.startswith("SETITEM"):
            items = self._items(opcode)
            dict.update(self.stack[-1], zip(_keys(items[::2]), items[1::2], strict=True))
        elif opcode == "ADDITEMS":
            items = self._items(opcode)
            set.update(self.stack[-1], _keys(items))
        elif opcode == "GLOBAL":
            stack.append(self._named(arg.replace(" ", ".")))
        elif opcode == "STACK_GLOBAL":
            stack[-2:] = [self._named(".".join((stack[-2], stack[-1])))]
        elif opcode == "REDUCE":
            stack[-2:] = [self._called(stack[-2], stack[-1])]
        elif opcode == "BINPERSID":
            stack.append(self._persistent(stack.pop()))
        elif opcode == "BUILD" and type(stack[-2]) is dict:
            stack.pop()  # the attributes of an ordered dict, in which PyTorch keeps its layers' versions
        elif opcode not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"its pickle is corrupt, or builds an object with {opcode}, which is not loaded")


def _no_storage(key: object) -> None:
    raise TypeError


def value_of(pickle: bytes, names: Mapping[str, Any] = PLAIN, persistent: Callable[[Any], Any] = _no_storage) -> Any:
    """Return what a result of `take_pickle` holds. `names` has the value of each global that it may use."""
    machine, position = _Machine(names, persistent, 8 * len(pickle)), 0
    try:
        for opcode, arg, position in pickletools.genops(pickle):  # type: ignore[assignment]  # noqa: B007
            machine.step(opcode.name, arg)
        (value,) = machine.stack
    except (TypeError, IndexError, KeyError, OverflowError):
        raise ValueError(f"its pickle is corrupt at byte {position}") from None
    return value
