"""The state of a random generator: a Philox key, and the number of its next draw."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import local
from arrayx._ffi import active
from arrayx._operands.arguments import as_ints

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

_ALGORITHM = "philox4x32-10"
_FIELDS = ("key", "draw", "children")

# One for all streams, so that a forked child has just one to replace.
_lock = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.Lock()))


def signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class Stream:
    def __init__(self, seed: Any) -> None:
        """The seed is hashed to 128 bits, so near seeds give unrelated streams."""
        numbers = (int.from_bytes(os.urandom(16)),) if seed is None else as_ints(seed)
        if any(number < 0 for number in numbers):
            raise error(ValueError, f"a seed must not be negative, and is {shown(seed)}")
        import hashlib  # which loads OpenSSL

        digest = hashlib.sha256(",".join(map(hex, numbers)).encode()).digest()
        self._key, self._draw, self._children = int.from_bytes(digest[:8]), int.from_bytes(digest[8:16]), 0
        if seed is not None:
            listeners.on_seed(self)

    @property
    def key(self) -> int:
        return self._key

    def get_state(self) -> dict[str, Any]:
        listeners.on_generator_state(self)
        with _lock:
            return {"algorithm": _ALGORITHM, "key": self._key, "draw": self._draw, "children": self._children}

    def set_state(self, state: dict[str, Any]) -> None:
        listeners.on_generator_state(self)
        is_known = isinstance(state, dict) and state.get("algorithm") == _ALGORITHM
        if not is_known or not all(type(state.get(name)) is int and 0 <= state[name] < 2**64 for name in _FIELDS):
            raise error(ValueError, f"expected a state from get_state(), not {shown(state)}")
        with _lock:
            self._key, self._draw, self._children = (state[name] for name in _FIELDS)

    def reserve(self, count: int = 1) -> int:
        """Return the first of some draw numbers that no other call will get."""
        if active.modes and (taken := listeners.on_take(self, count)) is not None:
            return taken
        with _lock:
            first, self._draw = self._draw, (self._draw + count) % 2**64
        if active.modes:
            listeners.on_reserve(self, first, count)
        return first

    def give_back(self, first: int, count: int) -> None:
        """Undo `reserve`, unless another has followed it."""
        with _lock:
            self._draw = first if self._draw == (first + count) % 2**64 else self._draw

    def release(self, start: Array, count: int, end: Array, more: int = 0) -> None:
        """Give back those of the draws reserved at one position that are not before another, or so many more."""
        first, last = start.tolist()[1], end.tolist()[1] + more
        self.give_back(last % 2**64, first + count - last)

    def child_seed(self) -> tuple[int, ...]:
        listeners.on_generator_state(self)
        with _lock:
            self._children += 1
            return self._key, self._children, 2**64

    def draw(self, number: int, shape: tuple[int, ...], dtype: DType, device: Device) -> Array:
        """Under `vmap`, each member gets its own numbers."""
        if active.modes and (position := listeners.on_position(self, number, device)) is not None:
            return ops.philox_at(position, shape, dtype)
        levels = local.state.batches
        lengths = (*[level.size for level in levels], *shape) if levels else shape
        key, number = signed(self._key), signed(number)
        if active.modes:
            listeners.on_draw(self, key, number)
        values = ops.philox(lengths, key, number, dtype=dtype, device=device)
        for level in levels:
            values = level.track(values, owned=True)
        return values
