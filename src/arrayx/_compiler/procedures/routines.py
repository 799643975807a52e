"""The routines of a procedure: its own, and one for the chunks of each parallel loop."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from arrayx._compiler.machine.builder import FRAME, Address
from arrayx._compiler.procedures.allocating import FOLDS, GIVEN, RUN_TURNS
from arrayx._compiler.procedures.calling import Calling
from arrayx._compiler.procedures.emitting.emission import FIRST_FAILURE
from arrayx._compiler.procedures.emitting.memory import Strided
from arrayx._compiler.procedures.journals import Journal, with_journal
from arrayx._compiler.procedures.outlining import Chunk, outlined
from arrayx._compiler.procedures.stopping import is_brief
from arrayx._dtypes import int64
from arrayx._ffi import lib, new_memo
from arrayx._procedures.statements import Failed, walk
from arrayx._table.codes import Outcome
from arrayx._table.machine import When
from arrayx.backend import BACKENDS

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._compiler.machine.routines import Emitter, Routine
    from arrayx._compiler.procedures.emitting.words import Whole
    from arrayx._procedures.statements import Block, Procedure, Statement, Value
    from arrayx.devices import Device

_APART = 1 << 20  # the numbers of two routines' failures, and those of their owners
_MOST_TOTALS, _TOTAL_BYTES = 256, 16  # see `native/programs/turns.h`
_LEAST_WORK, _MOST_GUESSED = 8192, 50_000  # of a chunk that has totals, and of a turn that has not been timed
_SHORT_WORK = 16_384  # which is not even timed
_PICOSECONDS = 200  # for a unit of work
# The first call of one of these asks Python where LAPACK is, which a worker cannot do.
_WITH_LAPACK = frozenset(("eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"))


class Code(NamedTuple):
    name: str
    routine: Routine
    cells: int
    journal: Journal
    is_brief: bool  # see `stopping.py`
    memo: int  # the address of an `ax_memo`
    failures: dict[int, tuple[str, Origin | None]]  # by what the routine returns
    fail: Callable[[Array], NoReturn]
    kept: list[object]
    calls: list[str]  # the rows that are left to the core
    parallel_loops: int


def _origin_of(block: Block) -> str:
    origin = next((each.origin for each in walk(block) if each.origin and each.blocks), None)
    return f"{os.path.basename(origin[0])}:{origin[1]}" if origin else "a procedure"


def _reason(statement: Statement) -> str:
    if statement.kind in ("row", "write", "alias"):
        return f"has a {statement.name} that raises"
    return statement.name if statement.kind == "check" else "has an integer out of range"


class _Routine(Calling):
    def __init__(self, emitter: Emitter, device: Device, block: Block, chunks: dict[Statement, Chunk], first: int):
        super().__init__(emitter, device, block, first)
        self._chunks = chunks
        self._inner: list[_Routine] = []
        self.calls: dict[Statement, str] = {}

    def other(self, statement: Statement) -> Sequence[Any]:
        if statement.kind == "turns":
            return self._on_pool(statement)
        if statement.kind == "keep":
            self.keep(*statement.args)
            return []
        if statement.kind == "overlap":
            return [self.overlap(*statement.args)]
        if statement.kind == "alias":
            return [self.alias(statement)]
        if statement.name == "empty":
            x = self.empty(statement)
            return [self.load(statement.results[0].dtype, x.address) if statement.results[0].shape is None else x]
        self.calls[statement] = statement.name
        return self.call(statement)

    def _passed(self, x: Value) -> list[Whole]:
        if x.shape is None:
            return [self.whole(x)] if x.dtype is int64 else []
        found = self.array(x)
        return [found.address, found.owner, *found.lengths, *found.strides]

    def _hand_over(self, inner: _Routine, given: Sequence[Value], offset: int) -> Iterator[Any]:
        """Store what varies in the frame, and yield each value as a chunk has it."""
        base, at = inner.in_workspace(GIVEN), 0
        for x in given:
            words = self._passed(x)
            for i, word in enumerate(words):
                if type(word) is not int:
                    self.write_words(offset + at, [word])
                    words[i], at = inner.read_words(base, at, 1)[0], at + 8
            if x.shape is not None:
                lengths, strides = tuple(words[2 : 2 + len(x.shape)]), tuple(words[2 + len(x.shape) :])
                yield Strided(words[0], lengths, strides, self.array(x).memory, words[1])
            elif words:
                yield words[0]
            else:
                self.store(x.dtype, self.in_frame(offset + at), self.get(x, x.dtype))
                yield inner.load(x.dtype, inner.w.of(base) + at)
                at += 16

    def _on_pool(self, statement: Statement) -> Sequence[Any]:
        (start, stop, *given), (_, *totals), b = statement.args, statement.results, self.b
        block, step, work = self._chunks[statement]
        self._inner.append(inner := _Routine(b.emitter, self.device, block, {}, _APART))
        fold_bytes = _TOTAL_BYTES * len(totals)
        folds = self.in_frame(b.local(fold_bytes * _MOST_TOTALS))
        turns = b.local(32 + sum(16 + 16 * len(x.shape or ()) for x in given))
        self.write_words(turns, [self.whole(start), self.whole(stop), folds])
        bounds = [inner.w.of(inner.b.argument(place)) for place in (1, 2)]
        for i, held in enumerate(inner.run(block, [*bounds, *self._hand_over(inner, given, turns + 32)])):
            inner.store(totals[i].dtype, inner.w.of(inner.in_workspace(FOLDS)) + _TOTAL_BYTES * i, held)
        self.kept += inner.kept, (routine := inner.finish(f"turns of {_origin_of(block)}"))
        if _WITH_LAPACK.intersection(inner.calls.values()):
            lib.ax_blas_description()
        guess = _PICOSECONDS * min(work, _MOST_GUESSED)
        loop = (
            routine.address,
            inner.homes.cells,
            step,
            fold_bytes,
            max(_LEAST_WORK // work, 1),
            _SHORT_WORK // work,
            guess,
        )
        outcome = b.call(RUN_TURNS, b.argument(0), self.address_of(loop), b.plus(FRAME, turns))
        self.unless(self.w.of(outcome), When.UNEQUAL, Outcome.INTERRUPTED, self.exit(Outcome.INTERRUPTED))
        if inner.failures:
            with self.seldom(self.w.of(outcome), When.UNEQUAL, Outcome.DONE):
                b.leave(b.plus(outcome, _APART * len(self._inner)))
        count = self.w.of(b.load_word(Address(FRAME, turns + 24)))
        return [count, *[Strided(folds + _TOTAL_BYTES * i, (count,), (fold_bytes,), y) for i, y in enumerate(totals)]]

    def code(self, name: str, journal: Journal, is_brief: bool) -> Code:
        routine, routines = self.finish(name), [self, *self._inner]
        failures = {
            _APART * i + FIRST_FAILURE + k: (_reason(statement), statement.origin)
            for i, each in enumerate(routines)
            for k, statement in enumerate(each.failures)
        }

        def fail(number: Array) -> NoReturn:
            raise Failed(*failures[BACKENDS["cpu"].item(number)])

        calls = [name for each in routines for name in each.calls.values()]
        owner, memo = new_memo()
        return Code(
            name,
            routine,
            self.homes.cells,
            journal,
            is_brief,
            memo,
            failures,
            fail,
            [owner, *self.kept],
            calls,
            len(self._chunks),
        )


def code_for(procedure: Procedure, strides: Sequence[tuple[int, ...]], emitter: Emitter, device: Device) -> Code:
    chunks, params = dict["Statement", Chunk](), procedure.block.params
    block, journal = with_journal(procedure)
    block = outlined(block, chunks)
    e = _Routine(emitter, device, block, chunks, len(params) + 1)
    addresses = e.read_words(e.in_workspace(GIVEN), 0, len(params))
    args = [
        e.load(x.dtype, address) if x.shape is None else Strided(address, x.shape, own, x, place + 1)  # type: ignore[arg-type]
        for place, (x, address, own) in enumerate(zip(params, addresses, strides, strict=True))
    ]
    e.run(block, args)
    for place, (y, like) in enumerate(zip(block.yields, procedure.outputs, strict=True)):
        e.give(place, y, like.dtype)
    return e.code(_origin_of(procedure.block), journal, is_brief(procedure))
