"""What a `for` runs over, as a counter and the item that goes with each of its values."""

from __future__ import annotations

import itertools
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._array import Array
from arrayx._base.ranges import prange
from arrayx._observer import known
from arrayx._observer.varying import is_ndarray
from arrayx._operands.conversion import is_array
from arrayx._procedures.statements import Value
from arrayx._staging.frames import observe
from arrayx._staging.functions import integer
from arrayx._staging.tables import SEQUENCES, Table

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from arrayx._procedures.statements import Operand
    from arrayx._staging.frames import Session

_MOST_LISTED = 16  # numbers of a sequence, for each of which a turn is written out
_INDEXERS = "numpy.ndindex", "arrayx.numpy.ndindex"


def _itself(counter: Any) -> Any:
    return counter


class Turns(NamedTuple):
    start: Operand
    stop: Operand
    step: int
    item: Callable[[Any], Any] = _itself  # of one of Python's integers, which may be staged
    is_parallel: bool = False
    is_range: bool = False  # and so no iterator

    @property
    def known(self) -> range | None:
        return None if Value in (type(self.start), type(self.stop)) else range(self.start, self.stop, self.step)


class Grid(NamedTuple):
    """`item` takes a tuple of counters, of which the last changes fastest."""

    axes: list[Turns]
    item: Callable[[Any], Any] = _itself


class Iterables:
    def __init__(self, session: Session) -> None:
        self._session, stage = session, session.stage
        self._stage, self._writer, self._wrap = stage, stage.writer, stage.numbers.wrap

    def turns_of(self, thing: Any) -> Turns | None:
        if type(thing) is Turns:
            return thing
        if type(thing) is range:
            return self._range(thing.start, thing.stop, thing.step)
        if is_array(thing) and thing.ndim and type(thing).__iter__ is Array.__iter__:
            return Turns(0, self._writer.length(self._stage.value_of(thing), 0), 1, lambda i: thing[i])
        table, is_long = Table(thing, self._session), type(thing) in SEQUENCES and len(thing) > _MOST_LISTED
        if (is_long and table.numbers() is not None) or (is_ndarray(thing) and thing.ndim and known.is_numeric(thing)):
            self._stage.numbers.last_looks += [partial(self._require_length, thing, len(thing))] * is_long
            return Turns(0, integer(self._stage, observe(len, thing)), 1, lambda i: table[i])
        return None

    def _require_length(self, items: Any, length: int, block: object) -> None:
        if len(items) != length:
            raise self._stage.refuse("changes the length of a list that it loops over")

    def made_by(self, function: Any, args: tuple[Any, ...], options: dict[str, Any], callee: Any) -> Any:
        """Return `Turns` or a `Grid` in place of what a function gives, if it is known, and else call `callee`."""
        made: Turns | Grid | None = None
        if (function is range or function is prange) and 1 <= len(args) <= 3 and not options:
            made = self._range(*(0, *args) if len(args) == 1 else args)._replace(is_parallel=function is prange)
        elif function is enumerate and args and len(args) + len(options) <= 2 and options.keys() <= {"start"}:
            made = self._enumerate(*args, **options)
        elif function is zip and args and options.keys() <= {"strict"}:
            made = self._zip(*args, **options)
        elif function is reversed and len(args) == 1 and not options:
            made = self._reversed(*args)
        elif function is itertools.product and args and not options and not any(map(is_array, args)):
            axes = list(filter(None, map(self.turns_of, args)))
            made = Grid(axes) if len(axes) == len(args) and all(each.item is _itself for each in axes) else None
        elif known.called_name(function) in _INDEXERS and not options:
            made = self._indices(*args[0] if len(args) == 1 and type(args[0]) is tuple else args)
        elif known.called_name(function) == "arrayx.numpy.ndenumerate" and len(args) == 1 and not options:
            made = self.elements(args[0], True)
        return made or observe(callee, *map(self._real, args), **options)

    def elements(self, x: Any, with_indices: bool) -> Grid | None:
        if not is_array(x) or not x.ndim:
            return None
        axes = [Turns(0, length, 1) for length in self._writer.lengths(self._stage.value_of(x))]
        return Grid(axes, lambda index: (index, x[index]) if with_indices else x[index])

    def _real(self, thing: Any) -> Any:
        if type(thing) is Grid:
            return _items(itertools.product(*map(self._real, thing.axes)), thing.item)
        if type(thing) is not Turns:
            return thing
        if thing.known is None:
            raise self._stage.refuse("loops over a varying number of items along with Python's own")
        return thing.known if thing.item is _itself else _items(thing.known, thing.item)

    def _range(self, start: Any, stop: Any, step: Any = 1) -> Turns:
        start, stop, step = (integer(self._stage, x) for x in (start, stop, step))
        if type(step) is not Value:
            return Turns(start, stop, range(0, 0, step).step, is_range=True)
        first, by = self._wrap(start), self._wrap(step)
        return Turns(0, self._count(start, stop, step), 1, lambda i: first + i * by, is_range=True)

    def _count(self, start: Operand, stop: Operand, step: Operand) -> Operand:
        exact = self._writer.exact
        if step in (1, -1):
            count = exact("subtract", *(stop, start)[::step])
        else:
            count = exact("subtract", 0, exact("floor_divide", exact("subtract", start, stop), step))
        return self._writer.compute("maximum", count, 0)

    def _numbered(self, thing: Any) -> Turns | None:
        """Return the same turns with a counter that goes up from 0."""
        if (turns := self.turns_of(thing)) is None or (turns.start == 0 and turns.step == 1):
            return turns
        first, step, item = self._wrap(turns.start), turns.step, turns.item
        return turns._replace(start=0, stop=self._count(*turns[:3]), step=1, item=lambda i: item(first + i * step))

    def _enumerate(self, thing: Any, start: Any = 0) -> Turns | None:
        if (turns := self._numbered(thing)) is None:
            return None
        first, item = self._wrap(integer(self._stage, start)), turns.item
        return turns._replace(item=lambda i: (first + i, item(i)), is_range=False)

    def _zip(self, *things: Any, strict: Any = False) -> Turns | None:
        parts = list(filter(None, map(self._numbered, things)))
        if len(parts) < len(things) or type(strict) is not bool:
            return None
        compute = self._writer.compute
        counts = [compute("maximum", each.stop, 0) for each in parts]
        for count in counts[1:] if strict else ():
            self._writer.check(compute("equal", count, counts[0]), "zips items of different lengths")
        count = reduce(lambda a, b: compute("minimum", a, b), counts)
        return Turns(0, count, 1, lambda i: tuple([each.item(i) for each in parts]))

    def _reversed(self, thing: Any) -> Turns | None:
        turns, exact = self.turns_of(thing), self._writer.exact
        if type(thing) is Turns and not thing.is_range:
            raise TypeError("the iterator is not reversible")
        if turns is None or (abs(turns.step) != 1 and (turns := self._numbered(turns)) is None):
            return None
        start, stop = (exact("subtract", end, turns.step) for end in (turns.stop, turns.start))
        return Turns(start, stop, -turns.step, turns.item, turns.is_parallel)

    def _indices(self, *lengths: Any) -> Grid | None:
        axes = [self._range(0, length) for length in lengths]
        for axis in axes:
            self._writer.check(self._writer.compute("greater_equal", axis.stop, 0), "has a negative length")
        return Grid(axes) if axes else None


def _items(counters: Iterable[Any], item: Callable[[Any], Any]) -> Iterator[Any]:
    for counter in counters:
        yield item(counter)
