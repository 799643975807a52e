"""Interpreting `for` and `while`.

Until its `else` has been staged, the flow of a loop that has one tells its normal end from a `break`.
"""

from __future__ import annotations

import ast
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT
from arrayx._graph.hosts import MOST_UNROLLED, Unrolled
from arrayx._procedures.statements import HIGHEST, Value, free_in, walk
from arrayx._procedures.writer import is_on_numbers
from arrayx._staging import observed
from arrayx._staging.flows import Exit, Raises, onwards
from arrayx._staging.forms import UNBOUND
from arrayx._staging.frames import contents, fill, observe
from arrayx._staging.iterables import Grid, Iterables
from arrayx._staging.joins import Loop, Unjoined, Unlike
from arrayx._staging.parallel import Dependent, as_parallel
from arrayx._staging.pieces import ITERABLE
from arrayx._staging.scopes import bound_in, own_nodes
from arrayx._staging.statements import Statements

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx._staging.flows import Flow, Live
    from arrayx._staging.iterables import Turns
    from arrayx._staging.scopes import Names

_MOST_PEELED = 2  # turns
_MOST_INNER = 64  # turns of an inner loop that is written out, as it cannot stay one


def _items(iterable: Any) -> Iterator[Any]:
    iterator = observe(iter, iterable)
    while True:
        observed.advance(found := list[Any](), iterator)
        if not found:
            return
        yield found[0]


def _is_constant(loop: Statement) -> bool:
    """Whether it has no inner loop, and computes only with numbers that are known."""
    (block,), kinds = loop.blocks, ("constant", "row", "exact", "math", "check", "branch")
    given = [*loop.operands, *free_in(block)]
    return all(x.source is not None and x.source.kind == "constant" for x in given) and all(
        each.kind in kinds and all(x.shape is None for x in each.results) for each in walk(block)
    )


class Loops(Statements):
    offered: ast.AST | None = None  # the statement that Python can run itself, with its inner loops offered in turn
    leaving: Names = frozenset()  # the variables that Python may read after that
    most_unrolled = 1  # turns of a loop that could stay one

    def loop(self, node: ast.For | ast.While, live: Live, head: Any = ABSENT) -> Flow:
        scope = self.scope
        inner = {Exit.NEXT: scope.ends[node], Exit.BREAK: scope.after[node], Exit.RETURN: scope.at_return}
        if isinstance(node, ast.While):
            flow = self._while(node, inner, self.test(node.test) if head is ABSENT else self.truth(head))
        else:
            flow = self._for(node, inner, self.evaluate(node.iter, ITERABLE) if head is ABSENT else head)
        if not node.orelse:
            return self.renamed(flow, Exit.BREAK, Exit.NEXT)
        flow = self.renamed(flow, Exit.BREAK, Exit.STOP)
        flow = self.go_on(flow, node.orelse, live | {Exit.STOP: live[Exit.NEXT]}, False)
        return self.renamed(flow, Exit.STOP, Exit.NEXT)

    def _told(self, node: ast.For | ast.While, is_inner: bool = False) -> tuple[Exit, ...]:
        return (Exit.RETURN, Exit.BREAK) if node.orelse or is_inner else (Exit.RETURN,)

    def _staged(self, loop: Loop, peeled: int, can_unroll: bool, is_parallel: bool = False) -> Flow | Unrolled:
        """Return the flow of a loop, or why its first turn must be written out, to spare those around it."""
        session, can_unroll = self.session, can_unroll and loop.key[0] is not self.offered
        if can_unroll and loop.key in session.unrolled:
            return session.unrolled[loop.key]
        outer, failure = session.parallel, self.stage.failure
        try:
            session.parallel = loop.key if is_parallel and outer is None else outer
            return self.repeat(loop)
        except Unrolled as why:
            if type(why) is Unlike and peeled < _MOST_PEELED:
                return why
            if not can_unroll:
                raise
            self.stage.root.note_unrolled(self.origin, why)
            self.stage.failure, session.unrolled[loop.key] = failure, Unrolled(why.reason, why.origin)
            return session.unrolled[loop.key]
        finally:
            session.parallel = outer

    def _or_computed(self, staged: Callable[[], Flow], computed: Callable[[], Flow | None]) -> Flow:
        """A short loop on known numbers runs now, as its results may be wanted for shapes or keys."""
        before, statements = self.things(), self.writer.block.statements
        count, flow = len(statements), staged()
        loops = [each for each in statements[count:] if each.kind == "loop"]
        is_alone = all(each in loops or each.kind == "constant" or is_on_numbers(each) for each in statements[count:])
        if len(loops) != 1 or not is_alone or not _is_constant(loops[0]):
            return flow
        after = self.things()
        self.put(before)
        if (own := computed()) is None:
            self.put(after)
            return flow
        statements.remove(loops[0])
        return own

    def _if_any(self, has_turns: Operand, run: Callable[[], Flow], start: Names, live: Live) -> Flow:
        """Python itself can run an offered loop that has no turns, and so leaves its variables unlike."""
        node = self.node
        try:
            return self.branch(has_turns, (run, onwards), start, live)
        except Unjoined:
            if node is not self.offered or type(has_turns) is not Value or self.writer.block is not self.stage.top:
                raise
        self.writer.check(has_turns, "has a loop of no turns")
        return run()

    def _while(self, node: ast.While, live: Live, test: Operand) -> Flow:
        start, body = self.scope.at_start(node), self.scope.turns[node]
        within = live | {Exit.NEXT: start, Exit.STOP: live[Exit.NEXT]}

        def turn(counter: Value | None = None) -> Flow:
            return self.block(body, within)

        def staged(peeled: int) -> Flow:
            loop = Loop((0, HIGHEST, 1), turn, start, within, None, self._told(node), (node, self.path))
            if not isinstance(why := self._staged(loop, peeled, test is True), Unrolled):
                return self.renamed(why, Exit.NEXT, Exit.STOP)
            if type(why) is Unlike:
                return self.then(turn(), partial(staged, peeled + 1), start, within)
            if (flow := unrolled()) is None:
                raise why
            return flow

        def unrolled() -> Flow | None:
            flow = onwards()
            for _ in range(_MOST_INNER):
                if Exit.NEXT in flow and Exit.STOP not in flow:
                    flow = self.then(flow, turn, start, within)
            return None if Exit.NEXT in flow else flow

        def run() -> Flow:
            return self.renamed(self._or_computed(partial(staged, 0), unrolled), Exit.STOP, Exit.NEXT)

        return self._if_any(test, run, self.scope.before[node], live)

    def _for(self, node: ast.For, live: Live, thing: Any) -> Flow:
        within = live | {Exit.NEXT: self.scope.heads[node]}

        def turn(item: Any) -> Flow:
            self.at(node)
            self.assign(node.target, item)
            return self.block(self.scope.turns[node], within)

        def along(axes: Sequence[Turns], *outer: Any) -> Flow:
            if not axes:
                return turn(self.attempt(thing.item, outer))
            start = self.scope.at_start(node) | (within[Exit.NEXT] if len(axes) > 1 else frozenset())
            return self._counted(node, axes[0], partial(along, axes[1:], *outer), start, within, len(outer))

        if type(thing) is Grid:
            return along(thing.axes)
        if (turns := Iterables(self.session).turns_of(thing)) is not None:
            private = self._forget_private(node, live) if turns.is_parallel else frozenset()
            within = {way: names - private for way, names in within.items()}
            return self._counted(node, turns, turn, self.scope.at_start(node) - private, within, 0)
        self.stage.root.note_unrolled(self.origin, None)
        return self._unrolled(_items(thing), turn, within)

    def _forget_private(self, node: ast.For, live: Live) -> Names:
        """Each turn of a `prange` has its own of what its inner loops set, though one of no turns would keep the old.

        A read of that is then a failure.
        """
        inner = [each.target for each in own_nodes(node.body) if type(each) is ast.For]
        unset = {name for name in bound_in(*node.body) & self.scope.names if contents(self.cells[name]) is UNBOUND}
        names = (bound_in(*inner) | (unset - live[Exit.NEXT])) & (self.scope.names - self.scope.always - self.leaving)
        for name in names:
            fill(self.cells[name], UNBOUND)
        return names

    def _unrolled(self, items: Iterator[Any], turn: Callable[[Any], Flow], live: Live) -> Flow:
        flow, item, end = onwards(), object(), object()

        def advance() -> Flow:
            nonlocal item
            item = self.attempt(next, items, end)
            return onwards() if item is end else turn(item)

        for _ in range(MOST_UNROLLED + 1):
            flow = self.then(flow, advance, self.scope.names, live)
            if item is end or Exit.NEXT not in flow:
                return flow
        raise self.refuse(f"has a loop over more than {MOST_UNROLLED} of Python's objects")

    def _counted(
        self, node: ast.For, turns: Turns, turn: Callable[[Any], Flow], start: Names, live: Live, depth: int
    ) -> Flow:
        writer, told, key = self.writer, self._told(node, depth > 0), (node, self.path, depth)

        def at(counter: Operand) -> Flow:
            return turn(self.attempt(turns.item, self.stage.numbers.wrap(counter)))

        def staged(first: Operand, peeled: int) -> Flow:
            known = turns._replace(start=first).known
            if known is not None and not known[self.most_unrolled :]:
                return self._unrolled(iter(known), at, live)
            has_turns = bool(known) or writer.compute("less" if turns.step > 0 else "greater", first, turns.stop)
            if has_turns is False:
                return onwards()
            finish = None if has_turns is True else live[Exit.NEXT]
            loop = Loop((first, turns.stop, turns.step), at, start, live, finish, told, key)
            try:
                why = self._staged(loop, peeled, known is not None and not known[_MOST_INNER:], turns.is_parallel)
            except Raises as raises:
                if has_turns is True:
                    raise
                self.avoid(has_turns, raises)
                return onwards()
            if not isinstance(why, Unrolled):
                return why
            if type(why) is not Unlike:
                return self._unrolled(iter(known or ()), at, live)

            def peel() -> Flow:
                return self.then(
                    at(first), lambda: staged(writer.exact("add", first, turns.step), peeled + 1), start, live
                )

            return self._if_any(has_turns, peel, start | live[Exit.NEXT], live)

        if (whole := turns.known) is None or whole[_MOST_INNER:]:
            return staged(turns.start, 0)
        return self._or_computed(partial(staged, turns.start, 0), partial(self._unrolled, iter(whole), at, live))

    def write_loop(self, loop: Loop, first: list[Operand], block: Block) -> list[Value]:
        if self.session.parallel == loop.key:
            try:
                return as_parallel(self.writer, loop.bounds, first, block)
            except Dependent as why:
                self.session.serial[self.origin] = str(why)
        return super().write_loop(loop, first, block)
