"""What earlier traces of a function read, by name, which tells what is likely to vary."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._dispatch.layouts import structure

if TYPE_CHECKING:
    from collections.abc import Hashable

    from arrayx._base.typing import Array

_MOST_STRIDES = 2  # that an array may have had in one order of its axes, before any will do


class History:
    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._shapes: dict[Hashable, tuple[tuple[int, ...], int]] = {}
        self._strides: dict[Hashable, set[tuple[int, ...]]] = {}
        self.varied: set[str] = set()
        self.late_pins = 0  # the traces that held for one value of a length that only the program computes
        self.wrong_guesses = 0  # the traces that were made as a number from an array was not what another had checked

    def has_varied(self, name: str, number: Any) -> bool:
        text = hex(number) if type(number) is int else repr(number)
        if self._first.setdefault(name, text) != text:
            self.varied.add(name)
        return name in self.varied

    def varied_axes(self, name: Hashable, shape: tuple[int, ...]) -> int:
        """Return a bit for each axis that has had another length."""
        first, axes = self._shapes.get(key := (name, len(shape)), (shape, 0))
        axes |= sum((was != length) << axis for axis, (was, length) in enumerate(zip(first, shape, strict=True)))
        self._shapes[key] = first, axes
        return axes

    def have_strides_varied(self, name: Hashable, x: Array) -> bool:
        """A column of an array that grows has other strides in each call."""
        alike = self._strides.setdefault((name, structure(x.shape, x._strides), x.dtype.name), set())
        if len(alike) <= _MOST_STRIDES:
            alike.add(x._strides)
        return len(alike) > _MOST_STRIDES
