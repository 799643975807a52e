"""Which values of a procedure a level tracks. An array counts as tracked for its whole life, if it ever is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._control.bodies import STEEP, TRACKED, UNTRACKED
from arrayx._derivatives.composing import is_array, is_floating
from arrayx._derivatives.timeline import inputs_of, is_reference, is_select, is_severed
from arrayx._dtypes import float64
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.statements import Value, walk
from arrayx._rules import RULES
from arrayx._rules.compositions import COMPOSITIONS
from arrayx._rules.linear import JOINS
from arrayx.backend import BACKENDS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from arrayx._procedures.aliasing import Roots
    from arrayx._procedures.statements import Block, Operand, Statement

_ANY_ARRAY = BACKENDS["meta"].empty((), float64, META)


class Shadowing(Aliasing):
    """Which arrays share their derivatives."""

    def roots(self, x: Value) -> Roots:
        return frozenset((x,)) if is_severed(x.source) else super().roots(x)


def joins_of(statement: Statement) -> Iterator[tuple[Value, Operand]]:
    """Yield each result or parameter of a loop or a branch, with each thing that it may be."""
    for block in statement.blocks:
        if statement.kind == "branch":
            yield from zip(statement.results, block.yields, strict=True)
            continue
        for values in (block.params[1:], statement.results):
            yield from zip(values, statement.args[3:], strict=True)
            yield from zip(values, block.yields[1:], strict=True)


class _Marks:
    def __init__(self, block: Block, marks: Sequence[int], roots: Callable[[Value], Roots]) -> None:
        self.roots, self._marks = roots, dict(zip(block.params, marks, strict=True))
        self._has_grown = True
        while self._has_grown:
            self._has_grown = False
            self._follow(block, UNTRACKED)

    def _follow(self, block: Block, around: int) -> None:
        raise NotImplementedError

    def __call__(self, x: Operand) -> int:
        if type(x) is not Value:
            return UNTRACKED
        own = self._marks.get(x, UNTRACKED)
        return own if x.shape is None else max([own, *[self._marks.get(root, UNTRACKED) for root in self.roots(x)]])

    def _raise(self, values: Iterable[Value], mark: int) -> None:
        for x in values:
            if mark > self._marks.get(x, UNTRACKED):
                self._marks[x], self._has_grown = mark, True


class Activity(_Marks):
    """For a level that differentiates."""

    def _follow(self, block: Block, around: int) -> None:
        for statement in block.statements:
            if is_select(statement):
                self._raise(self.roots(statement.results[0]), max(map(self, filter(is_array, inputs_of(statement)))))
            elif statement.blocks:
                self._join(statement)
                for inner in statement.blocks:
                    self._follow(inner, around)
                self._join(statement)
            elif not (is_severed(statement) or is_reference(statement)):
                self._pass(statement)

    def _join(self, statement: Statement) -> None:
        for x, given in joins_of(statement):
            if x.shape is None or x in self.roots(x):
                self._raise((x,), self(given))

    def _pass(self, statement: Statement) -> None:
        if targets := targets_of(statement):
            given = statement.operands if len(targets) > 1 else statement.args[-1:]
            if mark := max(map(self, given)):
                self._raise([root for x in targets if is_floating(x) for root in self.roots(x)], mark)
        elif results := list(filter(is_floating, statement.results)):
            mark = max(map(self, statement.operands), default=UNTRACKED)
            self._raise(results, STEEP if mark == TRACKED and self._is_steep(statement) else mark)

    def _is_steep(self, statement: Statement) -> bool:
        if statement.kind not in ("row", "math") or (rule := RULES.get(statement.name)) is None:
            return statement.name in COMPOSITIONS
        if rule.is_steep is None or statement.name in JOINS:
            return False
        args: list[Any] = [_ANY_ARRAY if type(x) is Value else x for x in statement.args]
        return rule.is_steep([_ANY_ARRAY if self(x) else None for x in statement.args], *args)


class Tracking(_Marks):
    """For reverse mode: which of the tracked values some results depend on."""

    def __init__(self, block: Block, marks: Activity, results: Sequence[Operand]) -> None:
        self.marks, self._results = marks, results
        super().__init__(block, [UNTRACKED] * len(block.params), marks.roots)

    def is_followed(self, x: Operand) -> bool:
        return bool(self(x))

    def _use(self, operands: Iterable[Operand]) -> None:
        for x in filter(self.marks, operands):
            self._raise((x,) if x.shape is None else self.roots(x), TRACKED)

    def _follow(self, block: Block, around: int) -> None:
        self._use(self._results)
        for statement in reversed(list(walk(block))):
            if is_severed(statement) or is_reference(statement):
                continue
            if statement.blocks:
                self._use([given for x, given in joins_of(statement) if self(x)])
                self._use(
                    [x for x, y in zip(statement.blocks[0].params[1:], statement.results, strict=False) if self(y)]
                )
            elif any(map(self, (*statement.results, *targets_of(statement)))):
                self._use(statement.operands)


class Variation(_Marks):
    """For `vmap`: what may differ between members, which includes all that their own control flow sets."""

    def _follow(self, block: Block, around: int) -> None:
        for statement in block.statements:
            if not statement.blocks:
                mark = max(map(self, statement.operands), default=UNTRACKED)
                self._raise(statement.results, mark)
                self._raise([root for x in targets_of(statement) for root in self.roots(x)], max(mark, around))
                continue
            first = statement.blocks[0]
            steering = statement.args[:1] if statement.kind == "branch" else (*statement.args[:2], first.yields[0])
            own = max(map(self, steering))
            self._raise(first.params[:1], self(statement.args[0]))
            for inner in statement.blocks:
                self._follow(inner, max(own, around))
            for x, given in joins_of(statement):
                self._raise((x,), max(own, self(given)))


def writes_in(statement: Statement) -> bool:
    inner = [each for block in statement.blocks for each in walk(block)]
    return any(each.kind in ("store", "write") for each in (statement, *inner))
