"""The ops whose nodes hold graphs: two kinds of loop, and a branch. Also procedures, and calls back into Python.

Each graph is closed: its arrays are all among its inputs, it writes to none of them, and it reserves no draws. A
carried value keeps its shape and its dtype. The results are new row-major arrays.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.loading import loaded
from arrayx._ffi import active
from arrayx._graph.nodes import evaluate
from arrayx.devices import CPU

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.graph import Graph
    from arrayx._procedures.statements import Procedure

    Arrays = tuple[Array, ...]


def _run(body: Graph, *arrays: Array) -> list[Array]:
    return evaluate(body.nodes, dict(zip(body.inputs, arrays, strict=True)), body.outputs)


def _is_watched(*arrays: Array) -> bool:
    """Return whether a trace or a transform must have the op as a whole."""
    return bool(active.modes) or any(x._tracker is not None for x in arrays)


def _copies(arrays: Sequence[Array]) -> Arrays:
    return tuple([ops.cast(x, x.dtype, row_major=True) for x in arrays])


def scan(body: Graph, length: int, reverse: bool, carried: Arrays, sliced: Arrays, fixed: Arrays) -> Arrays:
    """Return the last carried values, and then each further output of `body(*carried, *slices, *fixed)`, stacked.

    Turn `i` takes item `i` of each of `sliced`, and gives item `i` of each stack. With `reverse`, `i` counts down.
    """
    if length and _is_watched(*carried, *sliced, *fixed):
        return tuple(loaded("graph_loops").scan(partial(_run, body), length, reverse, carried, sliced, fixed))
    count = len(carried)
    stacks = [ops.empty((length, *y._form.shape), dtype=y.dtype, device=y.device) for y in body.outputs[count:]]
    for i in reversed(range(length)) if reverse else range(length):
        outputs = _run(body, *carried, *[ops.subview(x, (i, ...)) for x in sliced], *fixed)
        carried = tuple(outputs[:count])
        for stack, y in zip(stacks, outputs[count:], strict=True):
            ops.assign(ops.subview(stack, (i, ...)), y)
    return (*_copies(carried), *stacks)


def repeat(body: Graph, carried: Arrays, fixed: Arrays) -> Arrays:
    """Replace the carried values by `body(*carried, *fixed)` while the first, a 0-d boolean, is true."""
    if _is_watched(*carried, *fixed):
        return tuple(loaded("graph_loops").repeat(partial(_run, body), carried, fixed))
    while carried[0]:
        carried = tuple(_run(body, *carried, *fixed))
    return _copies(carried)


def branch(bodies: tuple[Graph, ...], index: Array, operands: Arrays) -> Arrays:
    """Return the outputs of the body at a 0-d int64 index. One that is out of range stands for the nearest."""
    if _is_watched(index, *operands):
        return tuple(loaded("graph_loops").branch([partial(_run, body, *operands) for body in bodies], index))
    return _copies(_run(bodies[min(max(int(index), 0), len(bodies) - 1)], *operands))


def callback(function: Callable[..., Sequence[Array]], forms: Arrays, operands: Arrays) -> Arrays:
    """Return `function(*operands)`, which runs Python. It has no effects, and neither changes nor keeps its operands.

    It gives a new row-major array for each of `forms`, which are plans on `meta`, or else raises.
    """
    if _is_watched(*operands):
        return tuple(loaded("graph_loops").callback(function, forms, operands))
    return tuple(function(*operands))


def perform(procedure: Procedure, operands: Arrays) -> Arrays:
    """Return new values for the operands that a procedure writes to, and then what it yields, or raise `Failed`."""
    device = operands[0].device if operands else CPU
    if _is_watched(*operands):
        return tuple(loaded("Run").Run(procedure, device)(operands))
    return tuple(loaded("performing").perform(procedure, operands, device))


OPS = scan, repeat, branch, perform
