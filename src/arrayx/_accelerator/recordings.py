"""A call that recurs is run once more with its allocations and launches noted. After that, only those are repeated.

They can depend only on what the call's key has: layouts, options, how the arrays share blocks, and the bounds of their
integers. A call that reads values, or copies from the host, spoils its recording.
"""

from __future__ import annotations

import os
from bisect import bisect_left, insort
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from weakref import WeakSet

from arrayx._accelerator.driver import Step, current, start_steps
from arrayx._accelerator.memory import Block
from arrayx._accelerator.types import number_words
from arrayx._dtypes import DType
from arrayx._ffi import call_key, in_block, new_form, new_int
from arrayx._operands.conversion import is_array
from arrayx.devices import Device

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._accelerator.driver import Driver, Work
    from arrayx._base.typing import Array

_Shifts = dict[int, int] | None
_SINGLETONS: frozenset[type] = frozenset({bool, type(None), DType, Device})
_ALIGNMENT_BITS = 15  # kernels differ by these, and the rest of an offset can be added to an address
_MOST_KEYS = 1024  # of one function
_MOST_STEPS = 1 << 14
_NO_ROOM = object()  # for all of a replay's buffers at once, which the call itself may not need


class Recording:
    """Buffers have places: first those of the arguments, and then the new ones in order."""

    def __init__(self, given: Sequence[Any] = ()) -> None:
        self.driver: Driver | None = None
        self.is_spoiled = False
        self.places = {id(buffer): place for place, buffer in enumerate(given)}  # new ones may die meanwhile
        self.given = len(given)
        self.sizes: list[int] = []  # of the new buffers
        self.steps: list[Step] = []
        self.varying: dict[int, int] = {}  # the place of each argument that may vary, by its `id`
        self.marks: dict[bytes, tuple[int, DType]] = {}

    def allocated(self, buffer: Any, nbytes: int) -> None:
        self.places[id(buffer)] = self.given + len(self.sizes)
        self.sizes.append(nbytes)

    def add(self, work: Work, buffers: Sequence[Any], words: bytes) -> None:
        places = tuple([self.places.get(id(buffer), -1) for buffer in buffers])
        self.is_spoiled |= len(self.steps) == _MOST_STEPS
        if not self.is_spoiled:
            self.steps.append(Step(work, places, words))

    def marked(self, words: bytes, number: Any, dtype: DType) -> bytes:
        """A real number leaves its second word unused. If the number may vary, that gets a mark by which to find it."""
        if id(number) not in self.varying or dtype.kind == "c":
            return words
        self.marks[mark := os.urandom(8)] = self.varying[id(number)], dtype
        return words[:8] + mark


@contextmanager
def noting(recording: Recording) -> Iterator[Recording]:
    current.recording = recording
    try:
        yield recording
    finally:
        current.recording = None


def _homes(recording: Recording, kept: set[int]) -> tuple[dict[int, int], list[int]]:
    """Return a home for each place, and the sizes of the new homes. Buffers never in use together share one."""
    given, homes, sizes = recording.given, {place: place for place in range(recording.given)}, list[int]()
    last_uses = {place: turn for turn, step in enumerate(recording.steps) for place in step.places}
    vacant = list[tuple[int, int]]()  # sizes and homes, in order
    for turn, places in enumerate([*[step.places for step in recording.steps], sorted(kept)]):
        for place in (place for place in places if place not in homes):
            nbytes = recording.sizes[place - given]
            best = min(bisect_left(vacant, (nbytes, 0)), len(vacant) - 1)
            if vacant and (place not in kept or vacant[best][0] <= nbytes):  # a result holds no more than it needs
                homes[place] = vacant.pop(best)[1]
                sizes[homes[place] - given] = max(nbytes, sizes[homes[place] - given])
            else:
                homes[place] = given + len(sizes)
                sizes.append(nbytes)
        for place in set(places) - kept:
            if place >= given and last_uses[place] == turn:
                insort(vacant, (sizes[homes[place] - given], homes[place]))
    return homes, sizes


class _Result(NamedTuple):
    source: int  # the argument whose block it is in, or the complement of its place among the new blocks
    form: Array | None  # None if it is that argument itself
    offset: int


class Replay:
    def __init__(self, name: str, recording: Recording, args: Sequence[Any], shifts: _Shifts, made: Any) -> None:
        """`made` is an array, None, or a tuple of those."""
        assert recording.driver is not None
        self._name, self._driver, self._shifts, self._is_tuple = name, recording.driver, shifts, type(made) is tuple
        owners = {x._block: place for place, x in enumerate(args) if is_array(x)}
        results = made if self._is_tuple else (made,)
        new = list(dict.fromkeys(y._block for y in results if y is not None and y._block not in owners))
        homes, self._sizes = _homes(recording, {recording.places[id(block.buffer)] for block in new})
        self._blocks = [(homes[recording.places[id(b.buffer)]], b.nbytes, b.bounds) for b in new]
        owners |= {block: ~place for place, block in enumerate(new)}
        self._results = [None if y is None else self._result(y, owners[y._block], args) for y in results]
        self.steps = [step._replace(places=tuple([homes[p] for p in step.places])) for step in recording.steps]
        self._numbers = [
            (turn, at - 8, *recording.marks[mark])
            for turn, step in enumerate(self.steps if recording.marks else ())
            for at in range(8, len(step.words), 8)
            if (mark := step.words[at : at + 8]) in recording.marks
        ]
        self.sequence: Callable[[Sequence[Any]], None] | None = None
        self.unbounded: list[int] = []  # the arguments whose bounds it drops

    @staticmethod
    def _result(y: Array, source: int, args: Sequence[Any]) -> _Result:
        if source >= 0 and y is args[source]:
            return _Result(source, None, 0)
        offset = y._offset - (args[source]._offset if source >= 0 else 0)
        return _Result(source, new_form(y.dtype, y.shape, y._strides), offset)

    def _start(self, args: Sequence[Any], buffers: list[Any]) -> None:
        steps = [list(step) for step in self.steps]
        for turn, at, place, dtype in self._numbers:
            words: Any = steps[turn][2]
            steps[turn][2] = words[:at] + number_words(args[place], dtype) + words[at + 16 :]
        start_steps(steps, buffers)  # type: ignore[arg-type]

    def __call__(self, args: Sequence[Any], buffers: list[Any], shifts: _Shifts) -> Any:
        driver = self._driver
        if shifts != self._shifts:
            for sign, each in ((1, shifts), (-1, self._shifts)):
                for place, shift in each.items() if each else ():
                    buffers[place] += sign * shift
        try:
            for nbytes in self._sizes:
                buffers.append(driver.allocate(nbytes))
        except MemoryError:
            buffers.clear()
            return _NO_ROOM
        driver.started.append(self._name)
        for place in self.unbounded:
            args[place]._block.bounds = None
        if self._numbers:
            self._start(args, buffers)
        elif self.sequence:
            self.sequence(buffers)
        else:
            start_steps(self.steps, buffers)
        blocks = []
        results: list[Array | None] = []
        for home, nbytes, bounds in self._blocks:
            blocks.append(block := Block(driver, nbytes))
            block.buffer, block.bounds = buffers[home], bounds
        for result in self._results:
            if result is None:
                results.append(None)
            elif result[0] < 0:
                results.append(in_block(blocks[~result[0]], driver.device, result[1], result[2]))  # type: ignore[arg-type]
            else:
                x, form = args[result[0]], result[1]
                results.append(x if form is None else in_block(x._block, driver.device, form, x._offset + result[2]))
        return tuple(results) if self._is_tuple else results[0]


class Replayed:
    """A function of an accelerator's arrays and of options, which returns arrays in new memory, or writes to its first
    `targets`. A stretch of a compiled function may also return its arguments, and views of them.

    Numbers at the `varying` places must go to kernels as they are, and have no other effect.
    """

    _all: ClassVar[WeakSet[Replayed]] = WeakSet()

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        has_addresses: bool,
        *,
        targets: int = 0,
        varying: Sequence[int] = (),
        check: Callable[..., Any] | None = None,
        is_compiled: bool = False,
    ) -> None:
        self._name, self._function, self._targets, self._is_compiled = name, function, targets, is_compiled
        self._check = check  # of a write, whose key does not say whether it may be made
        mask, bits = _ALIGNMENT_BITS if has_addresses else -1, sum(1 << place for place in varying)
        self._settings = mask, bits, bool(targets), _SINGLETONS
        self._known: dict[bytes, Replay | bool] = {}  # True if it is to be recorded, and False if that has failed
        self._all.add(self)

    @classmethod
    def forget(cls) -> None:
        """Drop every recording, after a change to a setting that launches depend on."""
        for each in list(cls._all):
            each._known.clear()

    def call(self, *args: Any) -> Any:
        if current.recording or current.fuser or not (described := call_key(args, self._settings)):
            return self._function(*args)
        key, buffers, shifts, varying = described
        known = self._known.get(key)
        if type(known) is Replay:
            if self._check:
                self._check(*args)
            if (made := known(args, buffers, shifts)) is not _NO_ROOM:
                return made
            known = self._known[key] = False
        if known:
            self._known[key] = False
            return self._record(key, args, buffers, shifts, varying)
        del described, buffers
        if known is None:
            if len(self._known) >= _MOST_KEYS:
                self._known.clear()
            self._known[key] = True
        return self._function(*args)

    def _record(self, key: bytes, given: Sequence[Any], buffers: list[Any], shifts: _Shifts, varying: int) -> Any:
        recording, args = Recording(buffers), list(given)
        for place in (place for place in range(varying.bit_length()) if varying >> place & 1):
            args[place] = args[place] * 1.0 if type(args[place]) is float else new_int(args[place])  # a new object
            recording.varying[id(args[place])] = place
        arrays = {place: x for place, x in enumerate(args) if is_array(x)}
        bounded = [place for place, x in arrays.items() if x._block.bounds]
        with noting(recording):
            made = self._function(*args)
            results = [y for y in (made if type(made) is tuple else (made,)) if y is not None]
            places = [recording.places.get(id(y._block.buffer), -1) for y in results]
        recording.driver = next((x._block.driver for x in (*arrays.values(), *results)), None)
        is_whole = (
            recording.driver is not None
            and min(places, default=recording.given) >= (0 if self._is_compiled else recording.given)
            and all(min(step.places) >= 0 for step in recording.steps)
            and {place for place, _ in recording.marks.values()} == set(recording.varying.values())
            and (self._is_compiled or all(y._is_scalar == (not y.ndim) for y in results))
        )
        if is_whole and not recording.is_spoiled:
            replay = Replay(self._name, recording, args, shifts, made)
            replay.unbounded = [
                p for p, x in arrays.items() if p < self._targets or (p in bounded and not x._block.bounds)
            ]
            if self._is_compiled and recording.driver:
                replay.sequence = recording.driver.sequence(replay.steps)
            self._known[key] = replay
        return made


os.register_at_fork(after_in_child=Replayed.forget)
