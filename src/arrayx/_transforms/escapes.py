"""Differentiated values that leave as Python numbers, which carry no derivative.

Under a transform that raises at once. The tape cannot know whether a number is for a log or for a loss, so it notes
the conversion, and a later backward pass raises if the number can have fed its loss.
"""

from __future__ import annotations

import gc
import opcode
import sys
from typing import TYPE_CHECKING, Any

from arrayx._base.callers import caller
from arrayx._base.errors import error
from arrayx._dispatch.levels import local, trackers
from arrayx._transforms.graph import Leaf, View, last_uses, next_order

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Node
    from arrayx._transforms.recording import ReverseTracker

_MOST_NOTED = 16  # the earliest is always kept, as it precedes the most losses
_REMAINDERS = {bytes((opcode.opmap["BINARY_OP"], code)) for code in (6, 19)}  # `%` and `%=`


class Conversion:
    """A number that was taken from a graph of the tape. It holds the leaves, and none of the graph's values."""

    __slots__ = ("leaves", "nodes", "order", "origin")

    def __init__(self) -> None:
        self.order, self.origin = next_order(), caller()
        self.nodes: set[float] = set()  # the orders of those that are not leaves
        self.leaves: dict[Leaf, int] = {}  # each with the version of its array

    def is_current(self) -> bool:
        """Return whether the number still depends on some leaf, which it does not once that has been updated."""
        return any(
            (x := leaf.owner()) is not None and x._tracker is not None and x._version == version
            for leaf, version in self.leaves.items()
        )


def refuse_in_transform(x: Array, conversion: str) -> ReverseTracker | None:
    """Raise if a running transform differentiates `x`. Return its tracker on the tape, if that is recording."""
    cutoff = local.state.cutoff
    for tracker in trackers(x):
        level: Any = tracker.level
        if level.batches or not level.alive or level.rank < cutoff:
            continue
        if not level.rank:
            return tracker  # type: ignore[return-value]
        level.refusal_to_convert = error(
            TypeError,
            f"{conversion} would lose the derivative that {level.transform}() is taking. Use arrayx's functions on "
            "the array, or call detach() first if it is meant as a constant",
        )
        raise level.refusal_to_convert
    return None


def convert(x: Array, kind: str) -> None:
    """Called by `__float__` and `__complex__`, which is also how `"%f" % x` formats an array."""
    frame = sys._getframe(1).f_back
    if frame is not None and frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] in _REMAINDERS:
        return
    tracker = refuse_in_transform(x, f"making a Python {kind}, as math's functions and stores in NumPy's arrays do,")
    if tracker is not None:
        _note(tracker.node)


def note_loss(root: Node) -> None:
    local.state.losses.append(root.order)


def is_loss(root: Node) -> bool:
    """Return whether a recent backward pass began at it, so that a number taken from it is only for a log."""
    return root.order in local.state.losses


def leaves_unnoted(x: Array) -> bool:
    """Return whether making a float of it changes nothing for a later backward pass."""
    return all(tracker.level.rank == 0 and is_loss(tracker.node) for tracker in trackers(x))  # type: ignore[attr-defined]


def _note(root: Node) -> None:
    noted: list[Conversion] = local.state.conversions
    noted[:] = [conversion for conversion in noted if conversion.is_current()]
    if is_loss(root):
        return
    new, pending = Conversion(), [root]
    while pending:
        node = pending.pop()
        node = node.root if type(node) is View else node
        if type(node) is Leaf:
            if (x := node.owner()) is not None:
                new.leaves[node] = x._version
        elif node.parents is not None and node.order not in new.nodes:
            earlier = next((conversion for conversion in noted if node.order in conversion.nodes), None)
            if earlier is None:
                new.nodes.add(node.order)
                pending += filter(None, node.parents)
            elif earlier is not new:  # so that a loop of conversions visits each node once
                earlier.nodes |= new.nodes
                earlier.leaves |= new.leaves
                new = earlier
    is_known = any(c is new or (not new.nodes and not c.nodes and c.leaves == new.leaves) for c in noted)
    if new.leaves and not is_known:
        noted.append(new)
        del noted[1 : max(1, len(noted) - _MOST_NOTED + 1)]


def has_current_conversions() -> bool:
    """Return whether a backward pass on this thread may be refused for a number that has left the tape."""
    noted: list[Conversion] = local.state.conversions
    return bool(noted) and any(conversion.is_current() for conversion in noted)


def _culprit(noted: list[Conversion], root: Node) -> Conversion | None:
    return next((c for c in noted if c.order > root.order and c.is_current()), None)


def require_whole(root: Node) -> None:
    """Raise if a number that left the tape can have fed the loss at `root`. Forget those that were taken from it."""
    state = local.state
    noted: list[Conversion] = state.conversions
    if noted and _culprit(noted, root) is not None:
        gc.collect()  # the leaves may be garbage
        if (culprit := _culprit(noted, root)) is not None:
            noted[:] = [conversion for conversion in noted if conversion.order < root.order]
            state.refused = root.order, culprit.origin
    if state.refused is not None and state.refused[0] == root.order:
        raise error(
            RuntimeError,
            'a tracked array became a Python number in file "{}", line {}, before this result was computed, so the '
            "gradient would miss any use of that number. Use arrayx's functions on the array there; for a constant "
            "or a log, use item() or detach()".format(*state.refused[1]),
        )
    if type(root) is not Leaf:
        note_loss(root)
    if noted:
        noted[:] = [conversion for conversion in noted if root.order not in conversion.nodes]
    if noted:
        orders = {node.order for node in last_uses(root)}
        noted[:] = [c for c in noted if c.nodes.isdisjoint(orders) and c.is_current()]
