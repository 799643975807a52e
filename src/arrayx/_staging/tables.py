"""NumPy's arrays and Python's sequences of numbers, which are imported where a staged index reads them."""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._base.sizes import replaced
from arrayx._operands.conversion import asarray
from arrayx._procedures.statements import HIGHEST, LOWEST, Value, values_in, walk
from arrayx._recording.numbers import DTYPES
from arrayx._recording.stand_ins import memory_of
from arrayx._staging import observed
from arrayx._staging.frames import is_staged, observe
from arrayx._staging.functions import integer, number_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Block
    from arrayx._staging.frames import Session


SEQUENCES = list, tuple, range, bytes
_MOST_ITEMS = 100_000  # of a sequence, which each call compares


class Table:
    def __init__(self, container: Any, session: Session) -> None:
        self._container, self._session = container, session

    def numbers(self) -> Array | None:
        """Return an array of a sequence's items, if they are numbers of one kind."""
        stage, tables = self._session.stage, self._session.tables
        items = observe(tuple, self._container) if len(self._container) <= _MOST_ITEMS else ()
        kind, *others = set(map(type, items)) or [None]
        if others or kind not in DTYPES or (kind is int and not LOWEST <= min(items) <= max(items) <= HIGHEST):
            return None
        for known, x in tables:
            if len(known) == len(items) and all(map(operator.is_, known, items)):
                return x  # type: ignore[no-any-return]
        tables.append((items, stage.outside(partial(observe, asarray, items, dtype=DTYPES[kind], device=stage.device))))
        return tables[-1][1]  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> Any:
        container, stage = self._container, self._session.stage
        if type(container) in SEQUENCES:
            if is_staged(key) and (x := self.numbers()) is not None:
                return number_of(stage, x[stage.numbers.wrap(integer(stage, key))])
        elif replaced(key, type, is_staged) is not key:
            container = observe(asarray, container)
            self._session.ndarrays.add(memory_of(stage.value_of(container)))
        observed.item(found := list[Any](), container, key)
        return found[0]


def are_numpys(values: Sequence[Value], block: Block, tables: set[Value]) -> bool:
    """Return whether some value may be computed from tables and no other array, so that Python would have NumPy's."""
    sources: dict[Value, Sequence[Any]] = {}
    for each in walk(block):
        if each.kind == "loop":
            (body,) = each.blocks
            for param, result, *given in zip(
                body.params[1:], each.results, each.args[3:], body.yields[1:], strict=True
            ):
                sources[param] = sources[result] = given
        elif each.kind == "branch":
            sources |= {x: given for x, *given in zip(each.results, *[arm.yields for arm in each.blocks], strict=True)}
        else:
            is_part, is_choice = each.kind in ("load", "view"), each.name == "where"
            sources |= dict.fromkeys(each.results, each.args[:1] if is_part else each.args[is_choice:])
    for value in values:
        pending, seen = [value], set[Value]()
        while pending:
            if (x := pending.pop()) not in seen:
                seen.add(x)
                pending += values_in(sources.get(x, []))
        if seen & tables and not any(x.shape is not None and x not in sources for x in seen - tables):
            return True
    return False
