"""Recording elementwise rows for a backward pass, and the tracker that holds each result's node."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import reporting_as
from arrayx._dispatch.levels import is_steep, local
from arrayx._ffi import (
    backend_among,
    lib,
    save,
    wrap,
)
from arrayx._rules import RULES, Derivative
from arrayx._table import ROWS
from arrayx._transforms.differentiating import Differentiating, ValueTracker
from arrayx._transforms.graph import Element, Leaf, Node, View, next_order
from arrayx._transforms.nodes import Pointwise, Product, Sum
from arrayx._transforms.product_check import PRODUCTS
from arrayx.backend import CORE
from arrayx.devices import CPU

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._transforms.reverse import Reverse

ROOTS = ("sqrt", "pow")
_STEPS_TO_ROOT = frozenset(("multiply", "divide", "sum", "mean", "maximum", "clamp", "cast", Element.name))
_MOST_STEPS_TO_ROOT = 4
_ROOTED = {
    name: RULES[name]._replace(transpose=partial(RULES[name].transpose, is_rooted=True))  # type: ignore[arg-type, misc]
    for name in PRODUCTS
}
_new = object.__new__  # the commonest nodes are filled in where they are made, which is quicker than a constructor
_item = lib.arrayx_item
_NUMBER: Any = False  # in place of the tracker that a number lacks


class ReverseTracker(ValueTracker):
    __slots__ = ("leaf", "node", "source")

    def __init__(self, level: Reverse, value: Array, node: Node) -> None:
        self.level, self.value, self.node = level, value, node
        self.frame = self.lifted_from = None
        self.leaf: Leaf | None = None  # on the tape, if the root began as one
        self.source: tuple[object, int, int] | None = None  # in a checkpoint: its log, step and version

    @property
    def is_steep(self) -> bool:
        return self.node.is_steep


def _saved_places(rule: Derivative, first: bool, second: bool) -> tuple[bool, ...]:
    needed = rule.needs[0] * first + rule.needs.get(1, ()) * second
    return tuple(place in needed for place in range(3))


def _recorder(name: str, rule: Derivative) -> Callable[..., Any]:
    """Return the method that records an elementwise row. It is one frame, as frames cost more than small ops."""
    is_binary, is_steep, takes_root = len(ROWS[name].params) == 2, rule.is_steep, name in ROOTS
    real_kind, in_core = {"add": Sum, "multiply": Product}.get(name, Pointwise), getattr(lib, f"arrayx_{name}")
    saves = [[_saved_places(rule, first, second) for second in (False, True)] for first in (False, True)]

    @reporting_as(name)
    def record(self: Reverse, x1: Any, x2: Any = None, /) -> Any:
        state = local.state
        if not self.alive or self.rank < state.cutoff or state.checkpoint or state.anomaly or state.fence:
            return Differentiating.run(self, name, (x1, x2) if is_binary else (x1,))
        first = second = None
        tracker1, tracker2 = getattr(x1, "_tracker", _NUMBER), getattr(x2, "_tracker", _NUMBER)
        if tracker1 and tracker1.level is self:
            first, x1 = (tracker1.node, tracker1.value) if x1._is_root else (self.node_of(x1), tracker1.inner(x1))
        if tracker2 and tracker2.level is self:
            second, x2 = (tracker2.node, tracker2.value) if x2._is_root else (self.node_of(x2), tracker2.inner(x2))
        inner = (x1, x2) if is_binary else (x1,)
        is_plain = (backend := backend_among(inner)) is CORE
        y = in_core(*inner) if is_plain else getattr(backend, name)(*inner)
        if (kind := (dtype := y.dtype).kind) != "f" and kind != "c":
            return y
        node = _new(real_kind if kind == "f" else Pointwise)
        node.rule, node.left, node.right = rule, first, second
        node.order, node.hooks, node.origin = next_order(), None, None
        node.shape, node.dtype, node.device = y.shape, dtype, y.device
        node.is_steep = (first is not None and first.is_steep) or (second is not None and second.is_steep)
        if is_steep is not None and is_steep((first, second), *inner):
            node.is_steep = True
            if takes_root:
                note_root(first, x2)
        if not is_plain and y._tracker is not None:
            keep_marks_for_outer_levels(node, y)
        keeps_result, keeps_first, keeps_second = saves[first is not None][second is not None]
        node.result = save(y) if keeps_result else None
        if (
            type(node) is Product
            and keeps_first
            and keeps_second
            and not node.shape
            and is_plain
            and node.device is CPU
        ):
            node.first, node.second = _item(x1), _item(x2)
        else:
            node.first = x1 if tracker1 is _NUMBER else save(x1) if keeps_first else None
            node.second = x2 if tracker2 is _NUMBER else save(x2) if keeps_second else None
        tracker = _new(ReverseTracker)
        tracker.level, tracker.value, tracker.node = self, y, node
        tracker.frame = tracker.lifted_from = tracker.leaf = tracker.source = None
        return wrap(y, tracker)

    return record


RECORDERS = {
    name: _recorder(name, rule) for name, rule in RULES.items() if ROWS[name].formula and len(ROWS[name].params) <= 2
}


def keep_marks_for_outer_levels(node: Node, y: Array) -> None:
    """An outer level whose slope may be infinite here reads the marks as it differentiates this node's rule."""
    if is_steep(y):
        for each in filter(None, (node, *(node.parents or ()))):
            each.is_steep = True


def note_root(node: Any, exponent: Any = None) -> None:
    """Prepare a product for an infinite cotangent, if a root is taken of it, at once or after a few plain steps.

    So `sqrt(d @ d)` has the gradient of `sqrt(sum(d * d))` at zero, and other products pay for no search of theirs.
    """
    if exponent is not None and not (isinstance(exponent, float) and 0 < exponent < 1):
        return
    for _ in range(_MOST_STEPS_TO_ROOT):
        node = node.root if type(node) is View else node
        if node.name in _ROOTED and hasattr(node, "rule"):
            node.rule = _ROOTED[node.name]
        if node.name not in _STEPS_TO_ROOT or len(parents := list(filter(None, node.parents or ()))) != 1:
            return
        (node,) = parents
