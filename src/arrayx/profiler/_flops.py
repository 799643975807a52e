"""Arithmetic, counted from shapes alone. docs/profiling.md states the conventions."""

from __future__ import annotations

import threading
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.modes import Mode
from arrayx.profiler._formulas import FORMULAS
from arrayx.profiler._reports import aligned, checked_limit

if TYPE_CHECKING:
    from collections.abc import Callable


class count_flops(Mode):
    """A mode that counts arithmetic from shapes alone, so that it works on `meta` too. A multiply-add counts as 2.

    >>> x = arrayx.empty((1000, 1000), device="meta")
    >>> with arrayx.profiler.count_flops() as flops:
    ...     y = x @ x + 1
    >>> flops.ops, flops.total
    ({'matmul': 2000000000, 'add': 1000000}, 2001000000)
    """

    __module__ = "arrayx.profiler"
    _only_observes = True

    def __init__(self) -> None:
        self.ops: dict[str, int] = {}  # by name, for those that are not free
        self._adding = threading.Lock()

    @property
    def total(self) -> int:
        """The sum over all ops."""
        return sum(self.ops.values())

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, result = op.__name__, op(*args, **kwargs)
        if name in FORMULAS:
            flops = FORMULAS[name](result[0] if type(result) is tuple else result, *args)
            with self._adding:
                self.ops[name] = self.ops.get(name, 0) + round(flops)
        return result

    def table(self, limit: int | None = None) -> str:
        """Return the counts as text, from the largest, with at most `limit` ops."""
        counts = [*Counter(self.ops).most_common(checked_limit(limit)), ("total", self.total)]
        return aligned([("op", "flops"), *[(name, f"{flops:,}") for name, flops in counts]])

    def __str__(self) -> str:
        return self.table()
