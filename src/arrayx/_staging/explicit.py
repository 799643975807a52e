"""`scan`, `while_loop` and `cond` within a staged statement, as loops and branches of its procedure."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.carries import fresh
from arrayx._control.flow import next_carried
from arrayx._procedures.statements import HIGHEST
from arrayx._staging.flows import CHOICE, Exit, only
from arrayx._staging.frames import contents, fill
from arrayx._staging.functions import integer
from arrayx._staging.joins import Loop, Unlike

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.closures import Flat
    from arrayx._procedures.statements import Operand, Value
    from arrayx._staging.expressions import Interpreter
    from arrayx._staging.flows import Flow

    Turn = Callable[[Any, Sequence[Array]], tuple[Operand, Sequence[Array]]]


class _NeedsStacks(BaseException):
    """A turn has shown the forms of what it gives, for which there is no memory yet."""


class Explicit:
    def __init__(self, frames: list[Interpreter]) -> None:
        self._frames = frames  # the last of which is running

    def callee(self, function: Any) -> Any:
        return self._frames[-1].interpreted(function) or function

    def _loop(self, count: int, turn: Turn, carried: Sequence[Array], sources: list[Any]) -> Sequence[Array]:
        """`turn` takes the counter and the carried values, and returns whether to go on and the next ones."""
        frame = self._frames[-1]
        cell, live = frame.cells[CHOICE], frame.scope.always | {CHOICE}

        def staged(counter: Value) -> Flow:
            goes_on, results = frame.attempt(turn, frame.stage.numbers.wrap(counter), contents(cell))
            fill(cell, tuple(results))
            return only(Exit.NEXT) if goes_on is True else frame.completed({Exit.NEXT: goes_on}, Exit.STOP)

        fill(cell, tuple(carried))
        ways = {Exit.NEXT: live, Exit.STOP: live} if count == HIGHEST else {Exit.NEXT: live}
        frame.repeat(Loop((0, count, 1), staged, live, ways, None, (), object(), sources))
        return contents(cell)  # type: ignore[no-any-return]

    def scan(
        self,
        step: Flat,
        length: int,
        reverse: bool,
        first: Sequence[Array],
        sliced: Sequence[Array],
        sources: list[Any],
    ) -> Sequence[Array]:
        carried, sliced, count = [fresh(x, x) for x in first], [fresh(x, False) for x in sliced], len(first)
        stacks: list[Array] = []
        forms: list[Any] = []

        def turn(done: int, i: Any, given: Sequence[Array]) -> tuple[Operand, Sequence[Array]]:
            i = length - 1 - done - i if reverse else done + i
            results = step(*given, *[x[i] for x in sliced])
            if len(stacks) < len(results) - count:
                forms[:] = [(tuple(map(int, y.shape)), y.dtype, y.device) for y in results[count:]]
                raise _NeedsStacks
            for stack, y in zip(stacks, results[count:], strict=True):
                if y.dtype is not stack.dtype:
                    raise self._frames[-1].refuse("has a scan whose results change their dtypes")
                stack[i] = y
            return True, next_carried(results[:count], given, first)

        done, is_retyped = 0, False
        while True:
            try:
                if is_retyped:
                    carried, done, is_retyped = list(turn(done, 0, carried)[1]), done + 1, False
                last = self._loop(length - done, partial(turn, done), carried, sources) if done < length else carried
                return [*last, *stacks]
            except _NeedsStacks:
                stacks += [ops.empty((length, *shape), dtype=dtype, device=device) for shape, dtype, device in forms]
            except Unlike:
                if done > count:
                    raise
                is_retyped = True

    def repeat(self, test: Callable[..., Array], step: Flat, first: Sequence[Array], sources: list[Any]) -> Any:
        frame, carried = self._frames[-1], tuple([fresh(x, x) for x in first])

        def turn(i: Any, given: Sequence[Array]) -> tuple[Operand, Sequence[Array]]:
            results = next_carried(step(*given), given, first)
            return frame.truth(test(*results)), results

        loop = partial(self._loop, HIGHEST, turn, carried, sources)
        return frame.choice(frame.truth(test(*carried)), loop, lambda: carried, held=sources)

    def branch(self, index: Array, functions: Sequence[Flat], sources: list[Any]) -> Any:
        frame = self._frames[-1]
        place = integer(frame.stage, index)

        def arm(function: Flat) -> tuple[Array, ...]:
            return tuple([fresh(y, not y.ndim) for y in function()])

        def onwards(first: int) -> Any:
            if first == len(functions) - 1:
                return arm(functions[first])
            is_this = frame.writer.compute("less_equal", place, first)
            return frame.choice(is_this, partial(arm, functions[first]), partial(onwards, first + 1), held=sources)

        return onwards(0)
