"""The graph that reverse mode records, and the walk back through it.

A node points only to its parents and to inner values, so a graph has no cycles. The walk uses a heap, and CPython
frees long chains of objects in batches, so neither recurses.
"""

from __future__ import annotations

import itertools
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, Protocol

from arrayx import ops
from arrayx._base.callers import caller
from arrayx._base.errors import error
from arrayx._dispatch.layouts import Frame, Layout, Mirror
from arrayx._dispatch.levels import copy_of, local
from arrayx._ffi import Handle, backend_for_arrays
from arrayx._rules.rule import Shaped, fit_cotangent
from arrayx._rules.zeros import is_computed_zero
from arrayx._transforms.anomaly import check_finite
from arrayx._transforms.cotangents import Cell, Detour, Patch, Slot, add, as_array, as_buffer, narrowed
from arrayx.backend import CORE

if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterable, Mapping, Sequence

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

    Hooks = dict[object, Callable[[Array], Array | None]]
    # Tracks a saved value as a node's result again, for a backward pass that is itself recorded.
    Rewrap = Callable[[Array, "Node"], Array] | None

next_order = itertools.count(0, -1).__next__


class Node:
    """One array's place in a graph. A node with no parents is a leaf."""

    __slots__ = ("device", "dtype", "hooks", "is_steep", "order", "origin", "parents", "shape")
    name = "a view"
    takes_wide_sums = False  # it passes its buffer on, so narrowing that would cost its whole size
    has_repeats = False  # it is a factorization with repeated values
    runs_its_hooks = True  # and not its parent
    is_simple = False  # it has `pass_on`
    adds_to_sums = False  # it has `backward_onto`
    shape: tuple[int, ...]
    dtype: DType
    device: Device

    def __init__(self, like: Shaped, parents: Sequence[Node | None] = ()) -> None:
        self.order: float = next_order()  # later nodes sort first
        self.shape, self.dtype, self.device = like.shape, like.dtype, like.device
        self.parents: Sequence[Node | None] | None = parents  # None once freed
        self.hooks: Hooks | None = None
        self.origin: Origin | None = None
        self.is_steep = False  # its cotangent has the marks of `_rules/zeros.py`
        for parent in parents:
            if parent is not None and parent.is_steep:
                self.is_steep = True

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        """Return a part for each parent, given the sum of this node's cotangents."""
        raise NotImplementedError

    def backward_onto(self, total: Any, rewrap: Rewrap, sums: dict[Node, Any]) -> Sequence[Any]:
        """Like `backward`, but add some parts to the sums that wait at the parents, and give None for those."""
        raise NotImplementedError

    def free(self) -> None:
        """Drop what was saved."""

    def pass_on(self, total: Any, send: Callable[[Node, Any], None], retain: bool) -> bool:
        """Do the walk's whole step for this node, more quickly; or return False, and do nothing."""
        return False


class Leaf(Node):
    __slots__ = ("owner",)
    owner: Any  # on the tape, a weak reference to the array whose `grad` this feeds


class Output(Node):
    """One of several results of its parent."""

    __slots__ = ("place",)

    def __init__(self, like: Shaped, parent: Node, place: int) -> None:
        super().__init__(like, (parent,))
        self.place = place

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        return (Slot(self.place, as_array(total)),)


class Lineage:
    """Links a view to the view that it was taken from, so that a hook on one sees the uses of the other."""

    __slots__ = ("hooks", "layout", "parent")

    def __init__(self, parent: Lineage | None) -> None:
        self.parent = parent
        self.hooks: dict[float, Hooks] = {}  # by the order of the root's node when they were registered
        self.layout: Layout | None = None  # set with the hooks

    def hooked(self, root: Node) -> list[Lineage]:
        """Return the views in this line that have hooks, nearest first."""
        found = []
        link: Lineage | None = self
        while link is not None:
            if link.hooks.get(root.order):
                found.append(link)
            link = link.parent
        return found


class View(Node):
    """One use of a view. The walk passes straight through it to the root, as a patch."""

    __slots__ = ("frame", "layout", "lineage", "root")

    def __init__(self, x: Shaped, root: Node, frame: Frame, layout: Layout, lineage: Lineage) -> None:
        self.shape, self.dtype, self.device = x.shape, x.dtype, x.device
        self.is_steep = root.is_steep
        self.root, self.frame, self.layout, self.lineage = root, frame, layout, lineage


class Element(Node):
    """One element of a root. The walk passes straight through it too, unless it must see the element's own sum."""

    __slots__ = ("key", "root")
    name = "an element"
    key: Any
    root: Node

    @property
    def parents(self) -> Sequence[Node]:  # type: ignore[override]
        return (self.root,)

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        return (Cell(self.key, as_array(total)),)


def run_hooks(hooks: Hooks, given: Array, keeps_marks: bool) -> Array:
    g = given
    for hook in list(hooks.values()):
        g = ops.marked(g, False)  # a copy, so that the hook may keep it or write to it
        changed = hook(g)
        if changed is None:
            continue
        if not isinstance(changed, Handle) or (changed.shape, changed.device) != (g.shape, g.device):
            raise error(ValueError, f"a hook must return None or an array of shape {g.shape} on '{g.device}'")
        g = copy_of(fit_cotangent(changed, g.shape, g.dtype))
    return ops.marked(g, ~is_computed_zero(given)) if keeps_marks else g


class _HookedView(Node):
    """Gathers the uses of a view that has hooks, in the root's shape, just before the root's own turn."""

    __slots__ = ("frame", "layout", "view_hooks")

    def __init__(self, view: View, parent: Node, line: list[Lineage]) -> None:
        super().__init__(view.root, (parent,))
        self.order = view.root.order - len(line) / (len(line) + 1)
        self.frame, self.layout, self.view_hooks = view.frame, line[0].layout, line[0].hooks[view.root.order]

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        assert self.layout is not None
        g = as_buffer(total, self).view(self.frame, self.layout)
        return (Patch(self.frame, self.layout, run_hooks(self.view_hooks, g, self.is_steep)),)


class Taker(Protocol):
    """Takes the cotangents of some leaves as soon as they are whole, rather than when the walk ends."""

    turns: dict[Node, float]  # for each of those leaves, what `last_uses` gives

    def take(self, leaf: Leaf, gradient: Array) -> None:
        """The gradient's memory may be shared."""


def last_uses(root: Node) -> dict[Node, float]:
    """Return the nodes of a graph, each with a place in the walk's order that is just after all its uses."""
    root = root.root if type(root) is View else root
    uses, pending = {root: root.order}, [root]
    while pending:
        node = pending.pop()
        for parent in filter(None, node.parents or ()):
            parent = parent.root if type(parent) is View else parent
            if parent not in uses:
                pending.append(parent)
            uses[parent] = max(uses.get(parent, node.order), node.order + 0.5)
    return uses


class _Walk:
    def __init__(self, has_view_hooks: bool, turns: dict[Node, float] | None, ends: Container[Node]) -> None:
        self.ends = ends
        self.turns = None if has_view_hooks else turns  # a hooked view sends to its root just before the root's turn
        self.sums: dict[Node, Any] = {}
        self.heap: list[tuple[float, int, Node]] = []
        self.hooked_views: dict[tuple[Node, Lineage], Node] | None = {} if has_view_hooks else None

    def _receiver(self, view: View) -> Node:
        node = view.root
        if self.hooked_views is not None:
            line = view.lineage.hooked(view.root)
            for i in reversed(range(len(line))):
                node = self.hooked_views.setdefault((view.root, line[i]), _HookedView(view, node, line[i:]))
        return node

    def send(self, node: Node, part: Any) -> None:
        is_array = isinstance(part, Handle)
        if is_array and (part.dtype is not node.dtype or part.shape != node.shape):
            part = fit_cotangent(part, node.shape, node.dtype, node.is_steep)
        elif not is_array and type(part) is Detour:
            for earlier, values in part.parts:
                self.send(earlier, values)
            return
        sums = self.sums
        if type(node) is Element and is_array and not node.hooks and node not in self.ends:
            total = sums.get(root := node.root)
            if type(total) is Mirror and total.owned and backend_for_arrays(cells := total.value, part) is CORE:
                cells[node.key] += part
                return
            part, is_array, node = Cell(node.key, part), False, root
        elif type(node) is View:
            part, is_array = Patch(node.frame, node.layout, part), False
            node = self._receiver(node)
        total = sums.get(node)
        if total is None:
            heappush(self.heap, (self.turns.get(node, node.order) if self.turns else node.order, id(node), node))
        sums[node] = part if total is None and is_array else add(total, part, node)


def freed() -> Exception:
    return error(
        RuntimeError,
        "this graph was freed by an earlier backward pass; give that one retain_graph=True, or compute the "
        "result again. If a parameter was updated in place, do that under no_grad()",
    )


def backpropagate(
    seeds: Iterable[tuple[Node, Array]],
    *,
    retain: bool,
    has_view_hooks: bool,
    rewrap: Rewrap = None,
    ends: Container[Node] = (),
    taker: Taker | None = None,
    is_part: bool = False,
    runs_hooks: bool = True,
    overrides: Mapping[Node, Callable[[Any, Rewrap], Sequence[Any]]] | None = None,
) -> dict[Any, Array]:
    """Return the cotangent of each leaf that the seeds reach, in memory of its own. `ends` count as bare leaves.

    A zero in a seed means an unused element, and the results have no marks, unless this `is_part` of a larger pass.
    `overrides` take the place of some nodes' `backward`.
    """
    walk, anomaly = _Walk(has_view_hooks, taker.turns if taker else None, ends), local.state.anomaly
    taken = {}  # arrays that are someone else's, by identity
    has_marks = False
    for node, seed in seeds:
        if node.is_steep and not is_part:
            seed, has_marks = ops.marked(seed, True), True
        taken[id(seed)] = seed
        walk.send(node, seed)
    heap, sums, send = walk.heap, walk.sums, walk.send
    results, is_usual = {}, not (anomaly or overrides or rewrap)
    while heap:
        node = heappop(heap)[2]
        total = sums.pop(node)
        if node.is_simple and is_usual and not node.hooks and node not in ends and node.pass_on(total, send, retain):
            continue
        if node.dtype.itemsize == 2 and not node.takes_wide_sums:
            total = narrowed(total, node)
        if node.hooks and runs_hooks and node.runs_its_hooks and node not in ends:
            total = run_hooks(node.hooks, as_array(total), node.is_steep)
        if type(node) is Leaf or node in ends:
            if type(total) is list:  # the pass of a rehearsal ends anywhere
                continue
            if anomaly:
                check_finite(as_array(total), "a sum of gradients", caller())
            if has_marks:
                total = ops.marked(as_array(total), False)
            if taker and type(node) is Leaf and node in taker.turns:
                taker.take(node, as_array(total))
                continue
            is_own = total.owned if type(total) is Mirror else total._is_root and id(total) not in taken
            results[node] = taken[id(total)] = as_array(total) if is_own else copy_of(as_array(total))
            continue
        parents = node.parents
        if parents is None:
            raise freed()
        if overrides and node in overrides:
            parts = overrides[node](total, rewrap)
        else:
            parts = node.backward_onto(total, rewrap, sums) if node.adds_to_sums else node.backward(total, rewrap)
        del total
        if anomaly or node.origin:
            check_finite(parts, node.name, node.origin)
        if not retain:
            node.free()
        for parent, part in zip(parents, parts):  # noqa: B905  # a keyword makes the call slow
            if parent is not None and part is not None:
                send(parent, part)
        parts = part = None  # type: ignore[assignment]
    return results
