"""The program of a trace whose lengths vary: fused programs for its fixed parts, and between them plain calls of rows.

`native/python/steps.c` runs the stages on a list of slots. A write to an input happens in place, and is taken back if a
later stage fails.
"""

from __future__ import annotations

import operator
from array import array
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._compiler.finishing import KEEPING, Constancy
from arrayx._compiler.programs import Program, as_one_op
from arrayx._compiler.scheduling import Schedule, is_row
from arrayx._compiler.specialising import Specialiser
from arrayx._ffi import active, backend_for_arrays, run_stages
from arrayx._graph import nodes
from arrayx._graph.nodes import Node
from arrayx._graph.shapes import settings_of
from arrayx._graph.symbols import key_of_argument
from arrayx._table import ROWS
from arrayx._table.codes import Check
from arrayx.backend import CORE

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.fusion import Group
    from arrayx._compiler.scheduling import Varied

MISS = "a length or an index led another way"


class _Stage(NamedTuple):
    function: Callable[..., Any]
    patterns: tuple[Any, ...]  # each is the number of a slot, or a tuple or a slice of patterns
    target: Any  # a slot, or a tuple of them
    check: int = Check.ANY
    expected: Any = None
    is_elementwise: bool = False
    dying: tuple[int, ...] = ()


def _slots_in(pattern: Any) -> Iterator[int]:
    if type(pattern) is int:
        yield pattern
    else:
        for part in (pattern.start, pattern.stop, pattern.step) if type(pattern) is slice else pattern:
            yield from _slots_in(part)


def _same(x: Array) -> Array:
    return x


def _copy(x: Array) -> Array:
    return backend_for_arrays(x).cast(x, x.dtype, False)


def _reserved(place: int, numbers: bytes) -> tuple[int, ...]:
    return tuple(array("Q", numbers)[2 * place : 2 * place + 2])


def _call_of(op: Any, kwargs: dict[str, Any], is_on_cpu: bool) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Return the function for an op, and the arguments that follow the node's own."""
    if not (is_on_cpu and is_row(op)):
        return partial(op, **kwargs) if kwargs else op, ()
    return getattr(CORE, op.__name__), settings_of(op, kwargs)


class Stages:
    """Like a `Program`, except that some of its inputs and results are numbers, and that it may answer `MISS`."""

    def __init__(self, name: str, varied: Varied) -> None:
        self.name, self.groups, self.rows = name, list["Group"](), list[str]()
        self._varied, self._schedule = varied, Schedule(varied)
        given = [*varied.inputs, *varied.numbers]
        self._slots: dict[Node, Any] = {node: slot for slot, node in enumerate(given)}
        self._start: list[Any] = [None] * (len(given) + 1)  # the reserved draws follow the inputs
        self._draws, self._void = len(given), self._new_slot()
        self._stages, self._made = list[_Stage](), dict[Any, int]()
        self._undoings: list[tuple[int, _Stage]] = []  # each with the slot of the old values
        self._branches: dict[Any, int] = {}  # for each program, how many branches came before it
        self._homes = {self._slots[first] for first, _ in varied.writes}
        self._constancy = Constancy(varied.graph, [first for first, _ in varied.writes])
        self._specialiser = Specialiser(name, varied) if Specialiser.suits(varied) else None
        self._safe: set[int] = set()  # the targets of the stages that no lengths or values can make fail
        self._add_all()
        self._drop_needless_copies()
        self._code = tuple(self._with_deaths())
        del self._start[: len(given) + 1], self._varied, self._schedule, self._slots, self._stages, self._made
        del self._constancy

    # Slots

    def _new_slot(self, value: Any = None) -> int:
        self._start.append(value)
        return len(self._start) - 1

    def _pattern(self, arg: Any) -> Any:
        if type(arg) is Node:
            return self._slot_of(arg)
        if type(arg) is tuple and Node(tuple, arg, {}, None, None).operands:
            return tuple(map(self._pattern, arg))
        return self._new_slot(arg)

    def _slot_of(self, node: Node) -> Any:
        """Views and constants get their stages when a plain call needs them."""
        if node not in self._slots:
            if node.op is nodes.constant:
                self._slots[node] = self._new_slot(node.args[0])
            elif node.op is nodes.reserve:
                place = self._schedule.reservations.index(node)
                self._slots[node] = self._add(partial(_reserved, place), (self._draws,))
            else:
                self._add_call(node)
        return self._slots[node]

    def _add(self, function: Any, patterns: tuple[Any, ...], *check: Any, is_elementwise: bool = False) -> int:
        stage = _Stage(function, patterns, slot := self._new_slot(), *check)
        self._stages.append(stage._replace(is_elementwise=is_elementwise))
        return slot

    def _drop_needless_copies(self) -> None:
        """A write that fails changes nothing, so the old values are kept only if a later stage can fail."""
        olds, risks, needless = {old for old, _ in self._undoings}, 0, set[int]()
        for place, stage in reversed(list(enumerate(self._stages))):
            if stage.target in olds and risks == (self._stages[place + 1].target not in self._safe):
                needless.add(stage.target)
            risks += stage.target not in self._safe and stage.target not in needless
        self._stages = [stage for stage in self._stages if stage.target not in needless]
        self._undoings = [pair for pair in self._undoings if pair[0] not in needless]

    def _with_deaths(self) -> list[_Stage]:
        kept = {self._void, *[slot for _, stage in self._undoings for slot in _slots_in(stage.patterns)]}
        met, stages = kept | {self._result}, list[_Stage]()
        for stage in reversed(self._stages):
            used = dict.fromkeys(_slots_in((stage.patterns, stage.target)))
            stages.append(stage._replace(dying=tuple([s for s in used if s not in met and self._start[s] is None])))
            met.update(used)
        return stages[::-1]

    # Stages

    def _add_all(self) -> None:
        varied, items = self._varied, self._schedule.items
        self._users = Counter(operand for node in self._schedule.order for operand in node.operands)
        self._users.update(varied.results)
        branches, committed = 0, set[Node]()
        for item in items:
            if isinstance(item, list):
                writes = self._schedule.writes_of(item) if item is items[-1] else []
                self._add_program(item, writes, branches)
                branches += sum(node.op is nodes.assume for node in item)
                committed.update(last for _, last in writes)
            elif item.op is nodes.written:
                self._add_write(item)
            else:
                self._slot_of(item)
        results = [
            self._add(_copy, (self._slot_of(node),)) if node.op is nodes.constant else self._slot_of(node)
            for node in varied.results
        ]
        for first, last in varied.writes:
            if last not in committed and self._slots[last] != self._slots[first]:
                self._safe.add(self._add(ops.assign, (self._slots[first], self._slots[last])))
        self._result = self._add(tuple, (tuple(results),))
        self._safe.add(self._result)

    def _add_view(self, parent: int, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *check: Any) -> int:
        """A view stays true while its memory is written in place, so one stage serves all its uses."""
        key = parent, op, key_of_argument((args, *kwargs.values()))
        if key not in self._made or (check and (key, *check[:1]) not in self._made):
            function, rest = _call_of(op, kwargs, True)
            self._made[key] = self._add(function, (parent, *map(self._pattern, (*args, *rest))), *check)
            self._made[key, *check[:1]] = self._made[key]
        return self._made[key]

    def _add_call(self, node: Node) -> None:
        varied = self._varied
        if node in varied.values:
            self._add_number(node)
            return
        is_checked = node in varied.moving and node not in varied.varying and node.shape is not None
        check = (Check.LAYOUT, node._form) if is_checked else ()
        if nodes.is_view(node) and node.op is not ops.imag:
            self._slots[node] = self._add_view(self._slot_of(node.args[0]), node.op, node.args[1:], node.kwargs, *check)
            return
        is_on_cpu = all(each.device is None or each.device.type == "cpu" for each in (node, *node.operands))
        function, rest = _call_of(node.op, node.kwargs, is_on_cpu)
        is_elementwise = is_on_cpu and is_row(node.op) and ROWS[node.name].formula is not None
        if is_on_cpu and self._constancy.keeps_weight(node) and node.op in KEEPING:
            function, rest = getattr(CORE, KEEPING[node.op][0].__name__), (*KEEPING[node.op][1], "", ())
        patterns = tuple(map(self._pattern, (*node.args, *rest)))
        self._slots[node] = self._add(function, patterns, *check, is_elementwise=is_elementwise)
        if is_elementwise and not (check or nodes.can_fail(node)) and len({x for x in node.operands if x.shape}) < 2:
            self._safe.add(self._slots[node])
        self.rows += [node.name] * (node.op is not operator.getitem)

    def _add_number(self, node: Node) -> None:
        value, checks, patterns = self._varied.values[node], self._varied.checks, tuple(map(self._pattern, node.args))
        if node.op is slice:
            self._slots[node] = slice(*patterns)
        elif node in checks:
            self._slots[node] = self._add(node.op, patterns, Check.EQUALS, checks[node])
        else:  # a power of integers may be a float
            self._slots[node] = self._add(node.op, patterns, Check.TYPE, type(value))

    def _add_write(self, node: Node) -> None:
        before, _, views, write, *rest = node.args
        self.rows.append(write.__name__)
        if not self._schedule.can_overwrite(node):
            check = () if node in self._varied.varying else (Check.LAYOUT, node._form)
            self._slots[node] = self._add(nodes.written, tuple(map(self._pattern, node.args)), *check)
            return
        target = self._slots[node] = self._slot_of(before)
        if before in self._varied.varying and node not in self._varied.varying:  # its layout was pinned later
            self._add(_same, (target,), Check.LAYOUT, node._form)
        is_undone = target in self._homes
        for op, args, kwargs in views:
            target = self._add_view(target, op, args, kwargs)
        *where, _ = patterns = tuple(map(self._pattern, rest))
        backend: Any = CORE if node.device is not None and node.device.type == "cpu" else ops
        call = getattr(backend, write.__name__), (target, *patterns)
        is_safe = write is ops.assign and not rest[0].shape
        if write is ops.assign and (update := self._as_update(target, rest[0])):
            call, is_safe = update, self._slots[rest[0]] in self._safe
        if is_undone:
            old = self._add(ops.gather, (target, *where)) if where else self._add(_copy, (target,))
            self._undoings.append((old, _Stage(ops.place if where else ops.assign, (target, *where, old), self._void)))
        self._safe.update([self._add(*call)] * is_safe)

    def _as_update(self, target: int, value: Node) -> tuple[Any, tuple[Any, ...]] | None:
        """Take back the latest stage, if it computes `x + y` only for this write to store it in `x`."""
        last = self._stages[-1] if self._stages else None
        if last is None or last.target != self._slots[value] or not last.is_elementwise or self._users[value] > 1:
            return None
        if len(last.patterns) != 2 or last.patterns[0] != target or value.dtype is not value.args[0].dtype:
            return None
        self._stages.pop()
        return CORE.update, (target, self._new_slot(value.name), last.patterns[1])

    def _add_program(self, part: list[Node], writes: list[tuple[Node, Node]], branches: int) -> None:
        graph, copies, inputs, results = self._schedule.copy_of(part, writes)
        program = Program(
            self.name,
            graph,
            [copies[node] for node in inputs],
            [copies[node] for node in results],
            [(copies[home], copies[last]) for home, last in writes],
        )
        self.groups += program.groups
        patterns = tuple(map(self._slot_of, inputs)), self._draws
        self._slots.update((node, self._new_slot()) for node in results)
        self._branches[program.run] = branches
        self._stages.append(_Stage(program.run, patterns, tuple(map(self._slot_of, results)), Check.TYPE, tuple))

    @property
    def fused_lengths(self) -> int:
        """How many sets of lengths have earned a program of their own."""
        return len(self._specialiser.programs) if self._specialiser else 0

    # Running

    def run(self, arrays: tuple[Array, ...], draws: bytes, numbers: Sequence[Any] = ()) -> Any:
        """Return the results, the number of a branch that goes the other way, or MISS. Modes see this as one op."""
        if active.modes:
            return as_one_op(self.name, lambda given: self.run(given, draws, numbers), arrays)
        if self._specialiser is not None and (found := self._specialiser.find(arrays, numbers)) is not None:
            results = found[0].run(arrays, draws)
            return results + found[1] if type(results) is tuple else results
        slots = [*arrays, *numbers, draws, *self._start]
        try:
            if (stop := run_stages(self._code, slots)) is None:
                return slots[self._result]
        except BaseException as raised:
            self._undo(slots)
            if isinstance(raised, Exception):  # which the function will meet itself
                return MISS
            raise
        self._undo(slots)
        before = self._branches.get(self._code[stop[0]].function)
        return MISS if before is None else before + stop[1]

    def _undo(self, slots: list[Any]) -> None:
        run_stages(tuple([stage for old, stage in reversed(self._undoings) if slots[old] is not None]), slots)
