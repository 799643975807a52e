"""A module as it was when a trace met it."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from arrayx._conversion import is_array

if TYPE_CHECKING:
    from arrayx.nn._module import Module


class Snapshot:
    """Holds while the module has the same attributes, the same hooks, and arrays that are tracked as they were."""

    def __init__(self, module: Module) -> None:
        self._attributes = vars(module)
        self._values = self._current()
        self._arrays = [(x, x._tracker) for x in self._attributes.values() if is_array(x)]

    def _current(self) -> list[Any]:
        attributes = self._attributes
        return [*attributes.values(), *attributes["_forward_hooks"], *attributes["_forward_pre_hooks"]]

    def holds(self) -> bool:
        values = self._current()
        is_same = len(values) == len(self._values) and all(map(operator.is_, values, self._values))
        return is_same and all(x._tracker is tracker for x, tracker in self._arrays)
