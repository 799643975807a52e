"""Running a procedure. A *regular* one is a `scan`, which keeps small arrays in registers and suits any device.

That is one loop of a known count, on arrays of known shapes, which reads an item of some arrays in each turn and
writes only to what that turn has made.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.loading import loaded
from arrayx._control.flow import recording, traced_scan
from arrayx._derivatives.operation import Run
from arrayx._graph.hosts import Unrolled, current_host
from arrayx._observer.frames import users_line
from arrayx._procedures.bounds import linear
from arrayx._procedures.interpreter import Interpreter, viewed
from arrayx._procedures.pruning import pruned
from arrayx._procedures.statements import Value, substituted, values_in
from arrayx._procedures.writer import may_fail
from arrayx._table import ROWS
from arrayx._transforms.tape import no_grad

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.hosts import Host
    from arrayx._procedures.statements import Block, Procedure, Statement
    from arrayx.devices import Device

    View = tuple[Value, list[int], list[Sequence[int]], list[int]]


def _items(statement: Statement, loop: Statement) -> View | None:
    """Return the view whose items a `load` or a `view` takes in turn, if there is one."""
    x, starts, steps, lengths = list[Any]([*statement.args, (), ()][:4])
    body, turns = loop.blocks[0], range(*loop.args[:3])
    forms, counter = list(map(linear, starts)), body.params[0]
    if x in body.params or any(x in each.results for each in body.statements) or values_in(lengths):
        return None
    moves = [form.get(counter, 0) * turns.step for form in forms]
    if any(form.keys() - {None, counter} for form in forms) or any(
        m * n for row in steps for m, n in zip(moves, row, strict=True)
    ):
        return None
    first = [form.get(None, 0) + form.get(counter, 0) * turns.start for form in forms]
    return x, first, [moves, *steps], [len(turns), *lengths]


def _base(x: Value) -> Value:
    return _base(x.source.args[0]) if x.source is not None and x.source.kind in ("view", "alias") else x


def _is_plain(statement: Statement, block: Block) -> bool:
    """Whether ops alone can do it, with no need of a value."""
    kind, args = statement.kind, statement.args
    if any(None in (x.shape or ()) for x in statement.results):
        return False
    if kind in ("store", "write") and _base(args[0]).source not in block.statements:
        return False
    if kind in ("store", "write") and _base(args[0]).source.kind != "row":  # type: ignore[union-attr]
        return False
    if kind in ("load", "store", "view"):
        return not values_in(args[1 : 2 + 2 * (kind == "view")])
    if kind == "exact":
        return not may_fail(statement) and statement.name != "pow"
    if kind not in ("row", "write", "alias") or statement.name == "detach":
        return kind in ("constant", "alias")
    pairs = zip(ROWS[statement.name].params, args, strict=True)
    settings = [arg for param, arg in pairs if param.role not in ("array", "operand", "arrays")]
    return not values_in(settings) and not ROWS[statement.name].needs


def _is_regular(procedure: Procedure) -> bool:
    whole = procedure.block
    loops = [each for each in whole.statements if each.kind == "loop"]
    if (
        procedure.written
        or len(loops) != 1
        or not all(each in loops or _is_plain(each, whole) for each in whole.statements)
    ):
        return False
    (loop,), (body,) = loops, loops[0].blocks
    if loop.name != "serial" or values_in(loop.args[:3]) or not range(*loop.args[:3]) or body.yields[0] is not True:
        return False
    return not any(None in (x.shape or ()) for x in loop.results) and all(
        _is_plain(each, body) or (each.kind in ("load", "view") and _items(each, loop)) for each in body.statements
    )


class _AsScan(Interpreter):
    def __init__(self, host: Host, device: Device) -> None:
        super().__init__(device)
        self._host, self._taken = host, dict["Statement", "Array"]()

    def statement(self, statement: Statement, args: tuple[Any, ...]) -> Sequence[Any]:
        with no_grad() if statement.is_cut and statement.kind != "loop" else nullcontext():
            if statement in self._taken:
                item = self._taken[statement]
                return [ops.cast(item, item.dtype) if statement.is_cut else item]
            if statement.kind == "exact":
                return [getattr(ops, statement.name)(*args)]
            return self._scan(statement, args) if statement.kind == "loop" else super().statement(statement, args)

    def _scan(self, loop: Statement, args: tuple[Any, ...]) -> Sequence[Array]:
        (body,) = loop.blocks
        views = {each: _items(each, loop) for each in body.statements if not _is_plain(each, body)}
        sliced = [viewed(*substituted(view, self.values)) for view in views.values()]
        carried = [self.held(x, like.dtype) for x, like in zip(args[3:], loop.results, strict=True)]

        def step(*arrays: Array) -> list[Array]:
            self._taken = dict(zip(views, arrays[len(carried) + 1 :], strict=True))
            yields = self.block(body, [arrays[len(carried)], *arrays[: len(carried)]])[1:]
            return [self.held(y, like.dtype) for y, like in zip(yields, loop.results, strict=True)]

        counters = ops.arange(*args[:3], dtype=body.params[0].dtype, device=self.device)
        return traced_scan(self._host, step, len(counters), False, carried, [counters, *sliced], [])


def _counts(procedure: Procedure) -> bool:
    """Whether it carries integers through a loop on numbers, whose folds a procedure's own code vectorises."""
    loop = next(each for each in procedure.block.statements if each.kind == "loop")
    values = [x for each in (loop, *loop.blocks[0].statements) for x in each.results]
    return all(x.shape is None for x in values) and any(x.dtype.kind in "biu" for x in loop.results)


def run(procedure: Procedure, operands: Sequence[Array], device: Device) -> Sequence[Array]:
    """Return its results within the running trace, or raise `Unrolled`."""
    procedure, host = pruned(procedure), current_host()
    assert host is not None
    with host.quietly():
        has_code = not device._is_accelerator and loaded("routines").current_emitter() is not None
        if _is_regular(procedure) and not (has_code and _counts(procedure)):
            return _AsScan(host, device).results(procedure, operands)
    if device._is_accelerator:
        raise Unrolled("writes, branches or changes its slices on an accelerator", users_line())
    if not has_code:  # the interpreter would be slower than Python's own loop
        raise Unrolled("needs machine code, which this process cannot have", users_line())
    with recording(host), host.quietly():
        return Run(procedure, device)(operands)
