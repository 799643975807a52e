"""Work on what a mask selects, as work on all the elements and a choice by the mask.

Each statement is kept beside its other form, and pruning then drops whichever is not needed.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.procedures.lowering.elementwise import can_write, constant, is_quick
from arrayx._compiler.procedures.lowering.folds import SCALE, identity_of, mean_of
from arrayx._compiler.procedures.lowering.terms import element, size_bounds
from arrayx._dtypes import float64, int64
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.statements import Order, Value
from arrayx._procedures.writer import Copier, dtype_of_row, may_fail
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Block, Operand, Statement

_FOLDS = frozenset(("sum", "prod", "mean", "max", "min", "any", "all", "count_nonzero"))
_SMALL = 4096  # elements, on all of which even a slow row costs less than selecting some


class _Mask(NamedTuple):
    contents: int
    array: Value  # which nothing writes to


class _Selected(NamedTuple):
    """What `compress` or `coordinates` gave, or an elementwise row of the first."""

    mask: _Mask
    whole: Value | None  # None for coordinates
    contents: int  # of the selection, when this was true of it
    block: Block


def _unflattened(x: Value) -> Value:
    source = x.source
    is_flattened = source is not None and source.name == "reshape" and source.args[2] is False
    return source.args[0] if source and is_flattened and len(x.shape or ()) == 1 else x


class Unmasking(Copier):
    def __init__(self, block: Block) -> None:
        super().__init__(block.params)
        self._aliasing = Aliasing(block)
        self._written = self._aliasing.written_in(block)
        self._versions = Counter[Value]()  # of each root
        self._numbers: dict[Any, int] = {}
        self._computed: dict[Value, int] = {}
        self._selected: dict[Value, _Selected] = {}
        self._is_shared = False

    def _contents(self, x: Any) -> int:
        """Return a number that is the same only for operands with the same elements, whenever each was asked."""
        if type(x) is Value and x in self._computed:
            return self._computed[x]
        key: Any = x if type(x) is Value else repr(x)
        if type(x) is Value and x.source is not None and x.source.kind == "view":
            key = self._contents(x.source.args[0]), *x.source.args[1:]
        elif type(x) is Value and x.shape is not None:
            key = x, sum([self._versions[root] for root in self._aliasing.roots(x)])
        return self._numbers.setdefault(key, len(self._numbers))

    def _row(self, name: str, args: Sequence[Any], dtype: DType, like: Value | None = None) -> Value:
        return self.add("row", name, args, [Value(dtype, like.shape if like else None)])[0]

    def _applied(self, name: str, like: Value, *operands: Operand) -> Value:
        return self._row(name, operands, dtype_of_row(name, operands), like)

    def _frozen(self, x: Value) -> Value:
        copy = self.typed(x)
        is_safe = self._written.isdisjoint(self._aliasing.roots(x))
        return copy if is_safe else self._row("cast", (copy, x.dtype, False), x.dtype, copy)

    def _find(self, x: Any) -> _Selected | None:
        found = self._selected.get(x) if type(x) is Value else None
        return found if found and found.contents == self._contents(x) else None

    def _note(self, x: Value, mask: _Mask, whole: Value | None) -> None:
        self._selected[x] = _Selected(mask, whole, self._contents(x), self.block)

    def _count(self, mask: _Mask) -> Value:
        if (key := ("count", mask.contents)) not in self._seen:
            count = self._seen[key] = self._row("count_nonzero", (mask.array, None, False), int64)
            count.low, count.high = 0, min(max(size_bounds(self.lengths(mask.array))[1], 1), 2**48)
        return self._seen[key]  # type: ignore[no-any-return]

    def _wholes(self, operands: Sequence[Any]) -> tuple[_Mask, list[Any]] | None:
        """Return the one mask by which all the arrays were selected, and the operands without it."""
        found = {x: self._find(x) for x in operands if type(x) is Value and x.shape is not None}
        masks = [each.mask for each in found.values() if each and each.whole]
        if not masks or len(masks) < len(found) or len({mask.contents for mask in masks}) > 1:
            return None
        return masks[0], [each.whole if (each := self._find(x)) else self.typed(x) for x in operands]

    def _spread(self, name: str, operands: Sequence[Any]) -> tuple[_Mask, Value] | None:
        if (found := self._wholes(operands)) is None:
            return None
        mask, wholes = found
        if name == "cast":
            return mask, self._row(name, wholes, wholes[1], mask.array)
        if is_quick(name, wholes) or size_bounds(self.lengths(mask.array))[1] <= _SMALL:
            return mask, self._applied(name, mask.array, *wholes)
        return None

    def _total(self, statement: Statement, mask: _Mask, x: Value) -> Value | None:
        name, (result,), stated = statement.name, statement.results, ROWS[statement.name].reduction
        assert stated is not None
        if result.shape is not None or (x.dtype.kind == "c" and name not in ("sum", "prod")):
            return None
        rest = stated.identity if stated.identity is not None else identity_of(stated.combine, x.dtype)
        x = self._applied("where", x, mask.array, x, constant(self, rest, x.dtype))
        if name != "mean":
            total = self._row(name, (x, None, *statement.args[2:]), result.dtype)
            if stated.identity is None:
                self.check(self.compute("greater", self._count(mask), 0), "has no element to choose")
            return total
        terms = [x, self._applied("multiply", x, x, SCALE)] if x.dtype is float64 else [x]
        total, *scaled = [self._row("sum", (each, None, float64, False), float64) for each in terms]
        mean = mean_of(total, scaled[0] if scaled else None, self.cast(self._count(mask), float64))
        return self.cast(element(self, mean, ()), result.dtype)

    def _mask_of(self, indices: Sequence[Value]) -> _Mask | None:
        """Return the mask of which these are all the coordinates."""
        views = [x.source.args for x in indices if x.source is not None and x.source.kind == "view"]
        if len(views) < len(indices) or (found := self._find(places := views[0][0])) is None or found.whole:
            return None
        for k, (base, starts, steps, lengths) in enumerate(views):
            asked = lengths[0].source if len(lengths) == 1 and type(lengths[0]) is Value else None
            is_all = asked is not None and asked.kind == "length" and asked.args == (places, 1)
            if base is not places or starts != (k, 0) or steps != ((0, 1),) or not is_all:
                return None
        return found.mask if places.shape[0] == len(indices) else None

    def _placed(self, statement: Statement) -> bool:
        """It writes the other elements too, which another thread may own."""
        x, indices, axis, value = statement.args
        if self._is_shared or axis or len(indices) != len(x.shape) or (mask := self._mask_of(indices)) is None:
            return False
        x = self.copied(_unflattened(x) if x.shape != mask.array.shape else x)
        if type(value) is not Value or value.shape is None:
            whole = self.typed(value)
        elif (found := self._find(value)) and found.whole and found.mask.contents == mask.contents:
            whole = found.whole
        else:
            return False
        if self.lengths(x) != self.lengths(mask.array) or not can_write(whole, x.dtype):
            return False
        self.add("write", "masked_fill", (x, mask.array, whole))
        return True

    def _select(self, statement: Statement) -> None:
        x, mask = statement.args[0], statement.args[-1]
        mask = _unflattened(mask) if statement.name == "coordinates" else mask
        if mask.dtype.kind == "b" and mask.shape:
            whole = self._frozen(x) if statement.name == "compress" else None
            self._note(statement.results[0], _Mask(self._contents(mask), self._frozen(mask)), whole)

    def _instead(self, statement: Statement) -> Sequence[Operand] | None:
        name, args = statement.name, statement.args
        found = self._find(args[0]) if args else None
        if statement.kind == "length" and args[0] in self._selected:
            return [self._count(self._selected[args[0]].mask)]
        if statement.kind == "row" and name in _FOLDS and found and found.whole:
            total = self._total(statement, found.mask, found.whole)
            return None if total is None else [total]
        return [] if statement.kind == "write" and name == "place" and self._placed(statement) else None

    def copy(self, statement: Statement) -> Sequence[Operand]:
        kind, name, args = statement.kind, statement.name, statement.args
        spread, is_shared = None, self._is_shared
        if kind == "row" and name in ("compress", "coordinates"):
            self._select(statement)
        elif kind == "row" and (name == "cast" or ROWS[name].formula) and statement.results[0].shape is not None:
            if (result := statement.results[0]) not in self._written:
                key = name, *map(self._contents, args)
                self._computed[result] = self._numbers.setdefault(key, len(self._numbers))
            if not may_fail(statement) and (found := self._spread(name, args)):
                self._note(result, *found)
        elif kind == "write" and name == "update" and (before := self._find(args[0])) and before.block is self.block:
            spread = self._spread(args[1], (args[0], args[2])) if args[1] != "pow" else None
        elif kind == "loop":
            self._versions.update(self._aliasing.written_in(statement.blocks[0]))
            self._is_shared |= name != Order.SERIAL
        if (made := self._instead(statement)) is None:
            made = super().copy(statement)
        self._is_shared = is_shared
        for x in targets_of(statement):
            self._versions.update(self._aliasing.roots(x))
        if spread:
            mask, whole = spread
            self._note(args[0], mask, self._row("cast", (whole, args[0].dtype, False), args[0].dtype, whole))
        return made
