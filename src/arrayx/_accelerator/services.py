"""All that the layers below ask of an accelerator: its rows, its memory for a trace, and DLPack."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._accelerator import (
    bits,
    creation,
    elementwise,
    host,
    images,
    indexing,
    losses,
    ordering,
    products,
    reductions,
    scans,
)
from arrayx._accelerator.interchange import imported, place_of
from arrayx._accelerator.memory import CORE, unallocated
from arrayx._rules.compositions import run_composed
from arrayx._table import ROWS
from arrayx._table.rows import Row, Rule

if TYPE_CHECKING:
    from collections.abc import Callable

__all__ = ["imported", "place_of", "run", "unallocated"]

_NAMED = (*bits.ROWS, *creation.ROWS, *elementwise.ROWS, *host.ROWS, *losses.ROWS, *ordering.ROWS, *products.ROWS)
_OWN: dict[str, Any] = (
    {row.__name__: row for row in _NAMED} | images.ROWS | indexing.ROWS | reductions.ROWS | scans.ROWS
)


def _on_host(name: str, *args: Any) -> Any:
    getattr(CORE, name)(*args)  # so that a bad call is refused before anything is copied
    return host.run(name, args, args[0].device)


def _function(row: Row) -> Callable[..., Any]:
    if row.formula:
        return partial(elementwise.elementwise, row.name)
    if row.rule is Rule.VIEW or row.name == "is_contiguous":
        return getattr(CORE, row.name)  # type: ignore[no-any-return]
    return (lambda *args: run_composed(row.name, args)) if row.rule is Rule.FUSED else partial(_on_host, row.name)


_FUNCTIONS: dict[str, Callable[..., Any]] = {name: _OWN.get(name) or _function(row) for name, row in ROWS.items()}


def run(name: str, args: tuple[Any, ...]) -> Any:
    try:
        return _FUNCTIONS[name](*args)
    finally:  # and not before, as a row may check the very integers that it overwrites
        for target in args[: ROWS[name].targets]:
            if block := getattr(target, "_block", None):
                block.bounds = None
