"""Reading and writing a few elements, also by indices that are known only when the routine runs."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import ABSENT, I64, Address, Held
from arrayx._compiler.machine.elements import Elements, member, offsets, pitch
from arrayx._compiler.machine.lanes import Lanes, both, either
from arrayx._compiler.machine.small_rows import row_major
from arrayx._dtypes import int64
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._compiler.steps import Ref, Step
    from arrayx._loops.nest import Shape


def broadcast(refs: Sequence[Ref]) -> Shape:
    ndim = max(len(ref.shape) for ref in refs)
    return tuple(map(max, zip(*[(1,) * (ndim - len(ref.shape)) + ref.shape for ref in refs], strict=True)))


def _checked(e: Elements, x: int, length: int, is_signed: bool) -> int:
    """Return an index that counts from the start."""
    t = Lanes(e.b, int64)
    if (known := e.b.known.get(x)) is not None and -length * is_signed <= known < length:
        return t.number(known % length)
    if is_signed:
        is_negative = e.one("less", int64, x, t.number(0))
        x = e.one("add", int64, x, e.one("where", int64, is_negative, t.number(length), t.number(0)))
    e.give_up_if(either(e.b, e.one("less", int64, x, t.number(0)), e.one("greater", int64, x, t.number(length - 1))))
    return x


def _checked_word(e: Elements, x: int, length: int, is_signed: bool) -> int:
    """The same for one lane, where a jump that is seldom taken costs less."""
    b = e.b
    word, done, e.can_give_up = b.to_word(x), b.new_label(), True
    if is_signed:
        b.jump_if(word, When.BELOW, b.word(length), done)
        b.plus(word, length, out=word)
    b.jump_if(word, When.NOT_BELOW, b.word(length), e.failure)
    b.label(done)
    return word


class _Selection:
    """The elements of a view that integer arrays pick along some axes. A *pick* has an index for each of those."""

    def __init__(self, e: Elements, x: Ref, indices: Sequence[Ref], axis: int) -> None:
        self._e, self._x, picked = e, x, broadcast(indices)
        self._axes = axes = slice(axis := axis % len(x.shape), axis + len(indices))
        self.shape = (*x.shape[:axis], *picked, *x.shape[axes.stop :])
        self._picks = list(zip(*[e.read_as(int64, ref, picked) for ref in indices], strict=True))
        self._limits = list(zip(x.shape[axes], [ref.dtype.kind == "i" for ref in indices], strict=True))
        self._rest = x._replace(shape=(*x.shape[:axis], *[1] * len(indices), *x.shape[axes.stop :]))
        self._before = offsets(member(x.shape[:axis], e.batch), x.strides[:axis])
        self._after = offsets(member(x.shape[axes.stop :], e.batch), x.strides[axes.stop :])

    def _elements(self) -> Iterator[tuple[int, int]]:
        """Yield the number of each selected element's pick, and its offset apart from that."""
        return ((i, first + last) for first in self._before for i in range(len(self._picks)) for last in self._after)

    def _indices(self, pick: Sequence[int]) -> list[int]:
        return [_checked(self._e, x, *limit) for x, limit in zip(pick, self._limits, strict=True)]

    def choices(self) -> Iterator[list[tuple[int, int]]]:
        """Yield for each selected element the offsets that it may have, with the masks that say which."""
        e, t, lengths = self._e, Lanes(self._e.b, int64), self._x.shape[self._axes]
        places, masks = offsets(lengths, self._x.strides[self._axes]), []
        for indices in map(self._indices, self._picks):
            tests = [
                [e.one("equal", int64, x, t.number(i)) for i in range(n)] for x, n in zip(indices, lengths, strict=True)
            ]
            steps = list(zip(tests, row_major(lengths), strict=True))
            masks.append(
                [
                    reduce(partial(both, e.b), [each[i // step % len(each)] for each, step in steps])
                    for i in range(math.prod(lengths))
                ]
            )
        for i, offset in self._elements():
            yield [(self._x.offset + offset + place, mask) for place, mask in zip(places, masks[i], strict=True)]

    def addresses(self) -> list[Address]:
        """This needs a routine of one lane."""
        e, starts = self._e, []
        for pick in self._picks:
            at = e.address(self._x)
            for x, limit, stride in zip(pick, self._limits, self._x.strides[self._axes], strict=True):
                at = e.further(at, e.once(_checked_word, x, *limit), stride)
            starts.append(at)
        return [starts[i]._replace(offset=starts[i].offset + offset) for i, offset in self._elements()]

    def gathered(self) -> list[int]:
        """Load another element in each lane."""
        e, b, t, shifts = self._e, self._e.b, Lanes(self._e.b, int64), []
        at, between = e.address(self._rest), pitch(self._rest, e.batch)
        base = at.base if at.index == ABSENT else b.on_words(Code.ADD, at.base, at.index)
        for indices in map(self._indices, self._picks):
            terms = [
                t.multiply(x, t.number(step)) for x, step in zip(indices, self._x.strides[self._axes], strict=True)
            ]
            shifts.append(reduce(t.add, [*terms, b.places(I64, between)] if between else terms))
        return [b.gather(self._x.dtype, b.plus(base, at.offset + offset), shifts[i]) for i, offset in self._elements()]


def gather(e: Elements, step: Step) -> list[Held]:
    x, selection = step.args[0], _Selection(e, *step.args)
    if x.value not in e.held:
        return selection.gathered() if e.batch else [e.b.load(x.dtype, at) for at in selection.addresses()]
    table, ys = e.held[x.value], []
    for (first, _), *others in selection.choices():
        ys.append(table[first])
        for place, mask in others:
            ys[-1] = e.one("where", x.dtype, mask, table[place], ys[-1])
    return ys


def write(e: Elements, step: Step, *, is_in_place: bool) -> None:
    """Do an "assign", a "place" or an "accumulate" in the memory of a large array, or else in registers."""
    assert step.base is not None and step.view is not None
    view, dtype, adds = step.view, step.view.dtype, step.name == "accumulate"
    selection = _Selection(e, view, *step.args[:2]) if step.kind == "mutate" else None
    xs = e.read_as(dtype, step.args[-1], selection.shape if selection else view.shape)
    if is_in_place and selection is None:
        e.store(view, xs)
    elif is_in_place and selection is not None:
        for at, x in zip(selection.addresses(), xs, strict=True):
            e.b.store(dtype, at, e.one("add", dtype, e.b.load(dtype, at), x) if adds else x)
    else:
        e.define(step.results[0], e.read(step.base.whole))
        table = e.held[step.results[0]]
        if selection is None:
            places = offsets(member(view.shape, e.batch), view.strides)
            table.update((view.offset + place, x) for place, x in zip(places, xs, strict=True))
        for choices, x in zip(selection.choices(), xs, strict=True) if selection else ():
            for place, mask in choices:
                new = e.one("add", dtype, table[place], x) if adds else x
                table[place] = e.one("where", dtype, mask, new, table[place])
