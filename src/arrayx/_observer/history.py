"""What earlier traces of a function read, by name, which tells what is likely to vary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.layouts import structure

if TYPE_CHECKING:
    from collections.abc import Hashable

    from arrayx._base.typing import Array

_MOST_STRIDES = 2  # that an array may have had in one order of its axes, before any will do


@dataclass(slots=True)
class _Layouts:
    shape: tuple[int, ...]
    strides: dict[object, set[tuple[int, ...]]]
    axes: int = 0


class History:
    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._layouts: dict[Hashable, _Layouts] = {}
        self.varied: set[str] = set()

    def has_varied(self, name: str, number: Any) -> bool:
        text = hex(number) if type(number) is int else repr(number)
        if self._first.setdefault(name, text) != text:
            self.varied.add(name)
        return name in self.varied

    def varied_axes(self, name: Hashable, x: Array) -> int | None:
        """Return a bit for each axis that has had another length, or None if the layout is expected to stay."""
        seen = self._layouts.setdefault((name, x.ndim), _Layouts(x.shape, {}))
        seen.axes |= sum(
            (first != own) << axis for axis, (first, own) in enumerate(zip(seen.shape, x.shape, strict=True))
        )
        if seen.axes:
            return seen.axes
        alike = seen.strides.setdefault((structure(x.shape, x._strides), x.dtype.name), set())
        if len(alike) <= _MOST_STRIDES:
            alike.add(x._strides)
        return 0 if len(alike) > _MOST_STRIDES else None
