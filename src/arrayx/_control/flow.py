"""Loops and branches on flat lists of arrays: as one operation where a trace can hold them, and otherwise in Python."""

from __future__ import annotations

import itertools
import math
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

from arrayx import ops
from arrayx._base.reaching import reached
from arrayx._control.branches import Branch
from arrayx._control.carries import Results, fresh
from arrayx._control.closures import Closure, item_of, slot_of, trace
from arrayx._control.masks import masking
from arrayx._control.recorder import Recorder
from arrayx._control.repeats import Repeat
from arrayx._control.scans import Scan
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import among_running, concrete, holds_anywhere, is_batched, is_differentiated, local
from arrayx._dtypes import int64
from arrayx._ffi import active, set_scalar
from arrayx._graph import nodes
from arrayx._graph.hosts import Host, Unrolled, current_host
from arrayx._observer.frames import users_line
from arrayx._transforms.replay import checkpoint, is_checkpoint
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.closures import Flat, Trace
    from arrayx._control.operations import Arrays
    from arrayx._control.recorder import Slot
    from arrayx._dtypes import DType

_LARGE = 1024  # elements


class Control(Protocol):
    """Writes loops and branches as statements, for a mode that records those and is no `Host`."""

    def scan(
        self, step: Flat, length: int, reverse: bool, first: Arrays, sliced: Arrays, sources: list[Any]
    ) -> Arrays: ...
    def callee(self, function: Any) -> Any: ...
    def repeat(self, test: Callable[..., Array], step: Flat, first: Arrays, sources: list[Any]) -> Arrays: ...
    def branch(self, index: Array, functions: Sequence[Flat], sources: list[Any]) -> Arrays: ...


_controls: dict[int, Control | None] = {}  # by the identity of the mode


@contextmanager
def writing(mode: object, control: Control) -> Iterator[None]:
    before, _controls[id(mode)] = _controls.get(id(mode)), control
    try:
        yield
    finally:
        _controls[id(mode)] = before
        if before is None:
            del _controls[id(mode)]


def _control() -> Control | None:
    return _controls.get(id(active.modes[-1])) if active.modes else None


def body(function: Any) -> Any:
    """Return what to call at once in place of the user's function, so that its own loops and branches compile."""
    return reached(function) if (control := _control()) is None else control.callee(function)


def _host_for(arrays: Arrays) -> Host | None:
    host = current_host()
    return None if host is None or any(x.device is META or x._is_hooked for x in arrays) else host


def _is_dynamic(x: Array) -> bool:
    return bool(listeners.on_is_traced(x))


def _may_differentiate(arrays: Arrays) -> bool:
    state = local.state
    return state.innermost >= max(state.cutoff, 1) or any(map(is_differentiated, arrays))


@contextmanager
def recording(host: Host) -> Iterator[None]:
    """Keep what is recorded within this, unless it comes to raise `Unrolled` or would fail for its values."""
    first = len(host.recorded)
    try:
        yield
        host.check(first)
    except Unrolled:
        host.abandon(first)
        raise


def _give_up(host: Host, what: str, why: Unrolled) -> None:
    """Stop tracing, as Python needs a value to go on."""
    if host.gave_up is None and (raised := host.give_up(f"has {what} {why.reason}", why.origin)) is not host.gave_up:
        raise raised


class _Retyped(Exception):
    """A turn gives some carry another dtype. It computes in the old one, so it must run apart from the later turns."""

    def __init__(self, dtypes: list[DType]) -> None:
        self.dtypes = dtypes


def _trace_loop(step: Flat, carried: Arrays, others: list[Slot], sources: list[Any], follows: bool) -> Trace:
    traced = trace(step, [*map(slot_of, carried), *others], sources, follows)
    dtypes = [node._form.dtype for node in traced.outputs[: len(carried)]]
    if dtypes != [x.dtype for x in carried]:
        raise _Retyped(dtypes)
    return traced


def _as(x: Array, dtype: DType) -> Array:
    return x if x.dtype is dtype else ops.cast(x, dtype)


def next_carried(results: Arrays, given: Arrays, first: Arrays) -> list[Array]:
    """Return carried values that the next turn may write to."""
    return [y if y is x else fresh(y, like) for y, x, like in zip(results, given, first, strict=True)]


def _holds(flag: Array) -> bool:
    return bool(ops.any(concrete(flag)) if is_batched(flag) else flag)


# Loops of a fixed length


def scan(step: Flat, length: int, reverse: bool, carried: Arrays, sliced: Arrays, sources: list[Any]) -> Arrays:
    """Return the last carried values and the stacks. `step(*carried, *slices)` runs the code of `sources`."""
    if not length:
        return _scan_of_nothing(step, carried, sliced, sources)
    if (control := _control()) is not None:
        return control.scan(step, length, reverse, carried, sliced, sources)
    if (host := _host_for([*carried, *sliced])) is not None:
        try:
            return traced_scan(host, step, length, reverse, carried, sliced, sources)
        except Unrolled as why:
            host.note_unrolling(why, length)
        except _Retyped:
            if length > 1:
                return _peeled_scan(step, length, reverse, carried, sliced, sources)
    return _eager_scan(step, length, reverse, carried, sliced, any(map(is_checkpoint, sources)))


def _peeled_scan(step: Flat, length: int, reverse: bool, first: Arrays, sliced: Arrays, sources: list[Any]) -> Arrays:
    """Run one turn, and then a loop of the others."""
    count, sliced = len(first), [fresh(x, False) for x in sliced]  # the turn may write to the caller's
    one, others = (slice(-1, None), slice(-1)) if reverse else (slice(1), slice(1, None))
    head = _eager_scan(step, 1, reverse, first, [x[one] for x in sliced], any(map(is_checkpoint, sources)))
    tail = scan(step, length - 1, reverse, head[:count], [x[others] for x in sliced], sources)
    pairs = zip(head[count:], tail[count:], strict=True)
    return [*tail[:count], *[ops.concat(pair[:: -1 if reverse else 1]) for pair in pairs]]


def traced_scan(
    host: Host, step: Flat, length: int, reverse: bool, carried: Arrays, sliced: Arrays, sources: list[Any]
) -> Arrays:
    sliced = list(map(host.local, sliced)) if isinstance(host, Recorder) else sliced
    items = [item_of(x)._replace(is_followed=is_differentiated(x)) for x in sliced]
    traced = _trace_loop(step, carried, items, sources, _may_differentiate([*carried, *sliced]))
    with host.quietly():
        closure, count = Closure([traced]), len(carried)
        operation = Scan(closure.body(0, count), length, reverse, count + closure.count, len(sliced))
        operands = [*carried, *closure.state(), *sliced, *closure.fixed()]
    with recording(host), nullcontext() if operation.sources else host.quietly():
        results = operation.in_pieces(operands) if any(map(is_differentiated, operands)) else operation(operands)
    closure.store(host, results[count : count + closure.count])
    return [*map(set_scalar, results[:count], carried), *results[count + closure.count :]]


def _eager_scan(step: Flat, length: int, reverse: bool, first: Arrays, sliced: Arrays, in_pieces: bool) -> Arrays:
    carried, sliced, count = [fresh(x, x) for x in first], [fresh(x, False) for x in sliced], len(first)
    rows: list[list[Array]] = []

    def run(turns: range) -> None:
        nonlocal carried
        for i in turns:
            results = step(*carried, *[x[i] for x in sliced])
            rows.append([fresh(y, False) for y in results[count:]])
            carried = next_carried(results[:count], carried, first)

    turns, piece = range(length)[:: -1 if reverse else 1], math.isqrt(length) if in_pieces else length
    for start in range(0, length, piece):
        (checkpoint(run) if in_pieces else run)(turns[start : start + piece])
    return [*carried, *[ops.stack(column[:: -1 if reverse else 1]) for column in zip(*rows, strict=True)]]


def _scan_of_nothing(step: Flat, carried: Arrays, sliced: Arrays, sources: list[Any]) -> Arrays:
    """The body is traced, for the forms of its results. If it cannot be, there are no stacks."""
    try:
        ys = trace(step, [*map(slot_of, carried), *map(item_of, sliced)], sources, False).outputs[len(carried) :]
    except Unrolled as why:
        if (host := current_host()) is not None:
            _give_up(host, "a loop whose body", why)
            return _scan_of_nothing(step, carried, sliced, sources)
        ys = []
    return [
        *[fresh(x, x) for x in carried],
        *[ops.zeros((0, *y._form.shape), dtype=y.dtype, device=y.device) for y in ys],
    ]


# Loops that run while a flag is true


def repeat(
    test: Callable[..., Array],
    step: Flat,
    first: Arrays,
    sources: list[Any],
    instead: Callable[[int, Arrays], Arrays] | None = None,
) -> Arrays:
    """Return the carried values once `test` gives a 0-d False, or if the body does not suit this, what `instead`
    makes of the number of turns that were peeled off and the values after them."""

    if (control := _control()) is not None:
        return control.repeat(test, step, first, sources)

    def turn(_: Array, *carried: Array) -> Arrays:
        carried = tuple(next_carried(step(*carried), carried, first))
        return [test(*carried), *carried]

    carried = [fresh(x, x) for x in first]
    flag, why = test(*carried), None
    peeled = 0
    while (host := _host_for([flag, *carried])) is not None and (_is_dynamic(flag) or _holds(flag)):
        try:
            return list(
                map(set_scalar, _traced_repeat(host, turn, [flag, *carried], sources, instead is not None), first)
            )
        except Unrolled as unrolled:
            why = Unrolled(unrolled.reason, unrolled.origin)
        except _Retyped as retyped:
            if not host.observes or local.state.fence is not None or is_batched(flag):
                flag, *carried = _peeled_turn(turn, [flag, *carried], retyped.dtypes, sources)
            elif holds_anywhere(flag):  # which the program checks, as the dtypes depend on it
                flag, *carried = turn(flag, *carried)
            else:
                return carried
            peeled += 1
            continue
        if instead is not None:
            return instead(peeled, carried)
        break
    for turns in itertools.count():
        if host is not None and why is not None and host.gave_up is None:
            host.note_unrolling(why, turns)
            if _is_dynamic(flag):
                _give_up(host, "a loop whose body", why)
        if not _holds(flag := among_running(flag)):
            break
        if not is_batched(flag):
            flag, *carried = turn(flag, *carried)
            continue
        with masking(flag := fresh(flag, True)):
            still, *results = turn(flag, *[fresh(x, x) for x in carried])
        carried = [fresh(ops.where(flag, y, _as(x, y.dtype)), x) for y, x in zip(results, carried, strict=True)]
        flag = flag & still
    return carried


def _peeled_turn(turn: Flat, carried: Arrays, dtypes: list[DType], sources: list[Any]) -> Arrays:
    """Return the flag and the carried values after one turn, if the flag is true, and in its dtypes in any case."""
    functions: list[Flat] = [lambda: list(map(_as, carried, dtypes)), lambda: turn(*[fresh(x, x) for x in carried])]
    results = branch(ops.cast(carried[0], int64), functions, Results("the carry", "that of no turn"), sources)
    return list(map(set_scalar, results, carried))


def _traced_repeat(host: Host, turn: Flat, carried: Arrays, sources: list[Any], has_other_way: bool) -> Arrays:
    traced = _trace_loop(turn, carried, [], sources, _may_differentiate(carried))
    with host.quietly():
        closure, count = Closure([traced]), len(carried)
        operation = Repeat(closure.body(0, count), closure.clocks(count))
        operands = [*carried, *closure.state(), *closure.fixed()]
    fills = any(node.op is nodes.written and node._form.size > _LARGE for node in traced.nodes)
    if has_other_way and fills and any(map(is_differentiated, operands)):  # the reverse pass would copy it in each turn
        raise Unrolled("writes to a large array", users_line())
    with recording(host), nullcontext() if operation.sources else host.quietly():
        results = operation(operands)
    closure.store(host, results[count:])
    return results[1:count]


# Branches


def branch(index: Array, functions: Sequence[Flat], alike: Results, sources: list[Any]) -> Arrays:
    """Return copies of what the function at a 0-d int64 index gives."""
    if (control := _control()) is not None:
        return control.branch(index, functions, sources)
    host, last = _host_for([index]), len(functions) - 1
    if host is not None and _is_dynamic(index):
        try:
            return _traced_branch(host, index, functions, alike, sources)
        except Unrolled as why:
            alike.forget()
            _give_up(host, "a branch that", why)
    if not is_batched(index):
        return [fresh(y, not y.ndim) for y in functions[min(max(int(index), 0), last)]()]
    index, results = ops.minimum(ops.maximum(index, 0), last), None
    for place, function in enumerate(functions):
        if _holds(mask := among_running(index == place)) or (place == last and results is None):
            with masking(mask):
                found = [fresh(y, False) for y in function()]
            alike.require_alike(found, results := found if results is None else results)
            results = [ops.where(mask, y, x) for y, x in zip(found, results, strict=True)]
    assert results is not None
    return [fresh(y, not y.ndim) for y in results]


def _traced_branch(host: Host, index: Array, functions: Sequence[Flat], alike: Results, sources: list[Any]) -> Arrays:
    traces = [trace(function, [], sources, _may_differentiate(())) for function in functions]
    with host.quietly():
        try:
            for each in traces[1:]:
                alike.require_alike(each.outputs, traces[0].outputs)
        except TypeError as unlike:
            raise Unrolled(f"is unlike another ({unlike})", users_line()) from None
        closure = Closure(traces)
        operation = Branch(
            list(map(closure.body, range(len(traces)))), {place: place for place in closure.clocks(0)}, closure.count
        )
        operands = [index, *closure.state(), *closure.fixed()]
    with recording(host), nullcontext() if operation.sources else host.quietly():
        results = operation(operands)
    closure.store(host, results[: closure.count])
    return [set_scalar(y, not y.ndim) for y in results[closure.count :]]
