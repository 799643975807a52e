"""Finds the loops that the pool may share with no `prange`, as each turn keeps to its own part of what is written."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from arrayx._compiler.procedures.independence import index_form
from arrayx._compiler.procedures.outlining import is_call, least_turns, most_turns, most_work
from arrayx._procedures.aliasing import Aliasing, sources_of, targets_of
from arrayx._procedures.statements import Block, Order, walk

if TYPE_CHECKING:
    from arrayx._procedures.statements import Procedure, Statement, Value

_WORTH_THREADS = 1 << 18  # statements that are run
_MANY_TURNS = 16


def _keep_apart(touches: list[Statement], counter: Value, own: set[Value]) -> bool:
    """Whether all are loads and stores of one array, with the same index on an axis that the counter alone moves."""
    x = touches[0].args[0]
    if any(each.kind not in ("load", "store") or each.args[0] is not x for each in touches) or x in own:
        return False
    for indices in zip(*[each.args[1] for each in touches], strict=True):
        first, *others = map(index_form, indices)
        if counter in first and own.isdisjoint(first) and all(form == first for form in others):
            return True
    return False


def _has_own_parts(body: Block, aliasing: Aliasing) -> bool:
    inner = list(walk(body))
    own = {x for each in inner for x in (*each.results, *[x for block in each.blocks for x in block.params])}
    touches: dict[Value, list[Statement]] = {root: [] for root in aliasing.written_in(body) - own}
    for each in inner:
        for x in (*targets_of(each), *sources_of(each), *each.args[: each.kind == "alias"]):
            for root in aliasing.roots(x) & touches.keys():
                touches[root].append(each)
    return all(_keep_apart(each, body.params[0], own) for each in touches.values())


def _can_share(loop: Statement, aliasing: Aliasing) -> bool:
    """One that is shared leaves no threads for what is within it."""
    (body,) = loop.blocks
    if loop.results or body.yields[0] is not True or most_turns(loop) * most_work(body) < _WORTH_THREADS:
        return False
    inner = list(walk(body))
    if not any(each.kind == "loop" or is_call(each) for each in inner):
        return loop.name == Order.INDEPENDENT and least_turns(loop) * most_work(body) >= _WORTH_THREADS
    if least_turns(loop) < _MANY_TURNS and any(each.name == Order.PARALLEL or is_call(each) for each in inner):
        return False
    return _has_own_parts(body, aliasing)


def _marked(block: Block, aliasing: Aliasing) -> Block:
    statements = []
    for each in block.statements:
        if each.name == Order.PARALLEL or not each.blocks:
            statements.append(each)
        elif each.kind == "loop" and _can_share(each, aliasing):
            statements.append(replace(each, name=Order.PARALLEL))
        else:
            statements.append(replace(each, blocks=tuple([_marked(inner, aliasing) for inner in each.blocks])))
    return Block(block.params, statements, block.yields)


def with_shared_loops(procedure: Procedure) -> Procedure:
    return replace(procedure, block=_marked(procedure.block, Aliasing(procedure.block)))
