"""Reverse mode: a level that records a graph."""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import caller
from arrayx._base.errors import error
from arrayx._dispatch.events import listeners
from arrayx._dispatch.layouts import Mirror, can_be_root, covers, locate, reselect
from arrayx._dispatch.levels import copy_of, local
from arrayx._ffi import (
    Handle,
    Saved,
    active,
    backend_among,
    backend_for_arrays,
    reads_directly,
    separate,
    set_tracker,
    view_within,
    wrap,
)
from arrayx._operands.arguments import as_ints
from arrayx._rules import RULES, Derivative
from arrayx._rules.freedoms import HAVE_FREEDOMS, unless_free
from arrayx._rules.linear import JOINS
from arrayx._rules.reach import KEEP_MARKS, marked_cotangents
from arrayx._rules.rule import RESULT, Shaped, fit_tangent, form_of, zeros_for
from arrayx._rules.spectra import VALUES_AMONG, has_repeats
from arrayx._transforms.cotangents import as_array
from arrayx._transforms.differentiating import Differentiating, is_floating, run_spread
from arrayx._transforms.graph import Element, Leaf, Lineage, Node, Output, View, backpropagate, next_order
from arrayx._transforms.kinks import POWERS, past_kink
from arrayx._transforms.nodes import Custom, SavedTuple, Vector, Write, keep
from arrayx._transforms.product_check import PRODUCTS, ProductCheck, suits
from arrayx._transforms.recording import RECORDERS, ROOTS, ReverseTracker, keep_marks_for_outer_levels, note_root
from arrayx._transforms.repeats import corrections_for
from arrayx._transforms.replay import Constant, Region, Replayed
from arrayx.backend import CORE

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Rewrap

_SPECIAL = frozenset((*PRODUCTS, *VALUES_AMONG))
_REHEARSAL = "a backward pass through repeated values"


class _Op(Node):
    """The result of a row. `values` are those of its rule, with a hole for each that is in `kept`."""

    __slots__ = ("forms", "kept", "rule", "values")
    rule: Derivative
    values: list[Any]
    kept: Sequence[tuple[int, Any]]
    forms: Sequence[Shaped]  # where there are several results

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.rule.name

    def saved(self, rewrap: Rewrap) -> list[Any]:
        """Return the values of its rule."""
        values = self.values.copy()
        for place, saved in self.kept:
            values[place] = saved.value if rewrap is None else self._tracked(place, saved.value, rewrap)
        return values

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        values, rule = self.values.copy(), self.rule
        for place, saved in self.kept:
            values[place] = saved.value if rewrap is None else self._tracked(place, saved.value, rewrap)
        g = total.value if type(total) is Mirror else total
        if not self.is_steep and rule.transpose is not None:
            return rule.transpose(g, self.parents, *values)
        return self._with_care(g, values, rewrap)

    def _with_care(self, g: Any, values: list[Any], rewrap: Rewrap) -> Sequence[Any]:
        parents = self.parents or ()
        if self.is_steep and self.rule.name in POWERS and (detour := past_kink(self, g, values, rewrap)):
            return (detour,)

        def transpose(rule: Derivative, g: Any) -> Sequence[Any]:
            if rule.transpose is not None:
                return rule.transpose(g, parents, *values)
            results = values[RESULT] if type(g) is list else self
            return self.transposed(lambda t: rule.forward((t,), *values), values[1], results, g)

        parts = transpose(self.rule, g)
        if self.rule.name in HAVE_FREEDOMS:
            parts = [unless_free(self.rule.name, parts[0], g, values[RESULT], values[1])]
        if self.is_steep and self.rule.name not in KEEP_MARKS and any(p is not None and p.is_steep for p in parents):
            return marked_cotangents(self.rule, parts, g, parents, transpose, values[1:])
        return parts

    @staticmethod
    def transposed(linear: Callable[[Array], Any], x: Shaped, results: Any, g: Any) -> list[Array]:
        """Apply the transpose of a linear function, by differentiating it at zero.

        `results` has the form of its result. For several, that is a tuple, and `g` is a list.
        """
        level, leaf = Reverse("transpose"), Leaf(x)
        with level:
            outputs = linear(level.track(zeros_for(leaf), leaf))
            pairs = zip(outputs, results, strict=True) if type(g) is list else [(outputs, results)]
            fitted = [t if t is None else fit_tangent(t, y) for t, y in pairs]
        ends = [level.node_of(y) if y is not None and level.owns(y) else None for y in fitted]
        return level.pull(ends, g if type(g) is list else [g], [leaf], False)

    def _tracked(self, place: int, value: Any, rewrap: Callable[[Array, Node], Array]) -> Any:
        if place != RESULT:
            parent = (self.parents or ())[place - 1]
            return value if parent is None else rewrap(value, parent)
        if type(value) is tuple:
            return tuple(rewrap(y, Output(y, self, i)) if is_floating(y) else y for i, y in enumerate(value))
        return rewrap(value, self)

    def free(self) -> None:
        self.parents = None
        del self.values, self.kept


class _Repeated(_Op):
    __slots__ = ()
    has_repeats = True

    def __init__(self, like: Shaped, parents: Sequence[Node | None]) -> None:
        super().__init__(like, parents)
        self.is_steep = True  # its corrections read which vectors are used


class _CheckedProduct(_Op):
    __slots__ = ("check", "watched")
    check: ProductCheck
    watched: int  # the place of the shared factor among the values

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        values, g = self.saved(rewrap), as_array(total)
        parts = self.rule.transpose(g, self.parents, *values)  # type: ignore[misc]
        self.check(values[self.watched], g, parts[2 - self.watched])
        return parts

    def free(self) -> None:
        super().free()
        del self.check


def lineage_of(view: Array) -> Lineage:
    try:
        return view._lineage
    except AttributeError:
        view._lineage = Lineage(None)
        return view._lineage


class Reverse(Differentiating):
    transposes = True
    has_view_hooks = False
    has_repeats = False  # it has recorded a factorization with repeated values

    def track(self, value: Array, node: Node) -> Array:
        return wrap(value, ReverseTracker(self, value, node))

    def rewrap(self, value: Array, node: Node) -> Array:
        if type(node) is View:  # a root's node must be one at which cotangents can wait
            node = op_node(RULES["cast"], value, [node], [None] * 4, [])
        return self.track(value if can_be_root(value) else copy_of(value), node)

    def node_of(self, x: Array) -> Node:
        """Return the node for one use of an array that this level tracks."""
        node: Node = x._tracker.node
        return node if x._is_root else View(x, node, *locate(x), lineage_of(x))

    def run_view(self, name: str, args: tuple[Any, ...]) -> Array:
        view = super().run_view(name, args)
        if not args[0]._is_root and view._tracker is args[0]._tracker:
            view._lineage = Lineage(lineage_of(args[0]))
        return view

    def element(self, x: Array, key: Any) -> Array | None:
        tracker, state = x._tracker, local.state
        if not (x._is_root and x.ndim and reads_directly(tracker.value, key)) or x._is_hooked:
            return None
        if not self.alive or self.rank < state.cutoff or state.checkpoint or state.anomaly or state.fence:
            return None
        y, node, root = tracker.value[key], object.__new__(Element), tracker.node
        node.root, node.key = root, key if type(key) is int else as_ints(key)
        node.order, node.hooks, node.origin, node.is_steep = next_order(), None, None, root.is_steep
        node.shape, node.dtype, node.device = (), root.dtype, root.device
        tracker = object.__new__(ReverseTracker)
        tracker.level, tracker.value, tracker.node = self, y, node
        tracker.frame = tracker.lifted_from = tracker.leaf = tracker.source = None
        return wrap(y, tracker)

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        record = RECORDERS.get(name)
        return super().run(name, args) if record is None else record(self, *args)

    add, subtract, multiply, divide = map(RECORDERS.__getitem__, ("add", "subtract", "multiply", "divide"))

    def stack(self, arrays: tuple[Array, ...], axis: int, /) -> Array:
        state, parents, values = local.state, [], []
        is_usual = self.alive and self.rank >= state.cutoff and not (state.checkpoint or state.anomaly or state.fence)
        for x in arrays if is_usual else ():
            if x.ndim or not x._is_root or (tracker := x._tracker) is None or tracker.level is not self:
                break
            parents.append(tracker.node)
            values.append(tracker.value)
        if len(values) < len(arrays) or backend_for_arrays(*values) is not CORE:
            return super().stack(arrays, axis)
        return self.track(y := CORE.stack(tuple(values), axis), Vector(y, parents))

    def differentiate(self, rule: Derivative, args: tuple[Any, ...]) -> Any:
        name, needs = rule.name, rule.needs
        values: list[Any] = [None, *args]
        parents: list[Node | None] = [None] * len(args)
        needed: tuple[int, ...] | None = None
        for i, arg in enumerate(args):
            if isinstance(arg, Handle):
                tracker = arg._tracker
                if tracker is None or tracker.level is not self:
                    continue
                is_root = arg._is_root
                values[i + 1] = tracker.value if is_root else view_within(arg, tracker.value)
                places = needs.get(i) if needs else ()
                if places is not None:
                    parents[i] = tracker.node if is_root else self.node_of(arg)
                    needed = places if needed is None else (*needed, *places)
            elif type(arg) is tuple:
                values[i + 1] = self.unwrap(arg)
        inner = tuple(values[1:])
        y = values[RESULT] = run_spread(name, *inner) if name in JOINS else getattr(backend_among(inner), name)(*inner)
        if needed is None or not is_floating(y):
            return y

        state = local.state
        region = state.checkpoint and state.checkpoint.region_for(self)
        kept: list[tuple[int, Any]] = []
        if region:
            sources = [self._source(region, arg, value) for arg, value in zip(args, inner, strict=True)]
            step = region.add(partial(run_spread, name), sources)
            for place, source in enumerate([step, *sources]):
                if place in needed:
                    kept.append((place, Replayed(region, source, step) if type(source) is int else source))
        for place, value in enumerate(values):
            if isinstance(value, Handle) or (type(value) is tuple and (place == RESULT or place in needed)):
                if place in needed and not region:
                    kept.append((place, keep(value, name in PRODUCTS)))
                values[place] = form_of(value) if isinstance(value, Handle) else None
            elif type(value) is list:  # the caller may change it
                values[place] = tuple(value)

        first = y[0] if type(y) is tuple else y
        node = op_node(
            rule, first, parents, values, kept, self._kind_of_node(name, inner, y, kept) if name in _SPECIAL else _Op
        )
        if type(node) is _CheckedProduct:
            node.watched = next(place for place, saved in kept if type(saved) is Saved and saved.check)
            node.check = ProductCheck(name, inner, y, 2 - node.watched)
        if rule.is_steep is not None and rule.is_steep(parents, *inner):
            node.is_steep = True
            if name in ROOTS:
                note_root(parents[0], *inner[1:])
        if first._tracker is not None:
            keep_marks_for_outer_levels(node, first)
        if state.anomaly:
            node.origin = caller()
        if type(y) is not tuple:
            result = wrap(y, tracker := ReverseTracker(self, y, node))
            if region:
                tracker.source = region.log.token, step, result._version
            return result
        node.forms = list(map(form_of, y))
        results = tuple(
            self.track(item, Output(item, node, i)) if is_floating(item) else item for i, item in enumerate(y)
        )
        for i, result in enumerate(results if region else ()):
            if not is_floating(result):
                continue
            result._tracker.source = (
                region.log.token,
                region.add(operator.getitem, [step, Constant(i)]),
                result._version,
            )
        return results

    def _kind_of_node(self, name: str, args: Sequence[Any], y: Any, kept: list[tuple[int, Any]]) -> type[_Op]:
        if name in PRODUCTS:
            for _, saved in kept:
                if type(saved) is Saved and saved.check and suits(args, y):
                    return _CheckedProduct
        elif self.transform != _REHEARSAL and has_repeats(name, y):
            self.has_repeats = True
            return _Repeated
        return _Op

    def _source(self, region: Region, arg: Any, value: Any) -> Any:
        """Return the step of a checkpoint that gives an argument again, or else the argument saved."""
        source = arg._tracker.source if self.owns(arg) else None
        if source is None or source[0] is not region.log.token or source[2] != arg._version:
            return keep(tuple(value) if type(value) is list else value)
        if arg._is_root:
            return source[1]
        frame, layout = locate(arg)
        return region.add(reselect, [source[1], Constant(frame), Constant(frame.root), Constant(layout)])

    def write(self, name: str, target: Array, where: tuple[Any, ...], value: Any) -> None:
        value_node = self.node_of(value) if self.owns(value) else None
        kept = SavedTuple(where)
        getattr(ops, name)(self.unwrap(target), *where, self.unwrap(value))
        tracker = target._tracker if self.owns(target) else None
        root = separate(target, True) if tracker is None else tracker.value
        is_spent = tracker is not None and tracker.node.parents is None
        node = Write(root, (tracker and tracker.node, value_node))
        if tracker is None:
            tracker = ReverseTracker(self, root, node)
            tracker.lifted_from = root
            set_tracker(target, tracker)
        tracker.node = node
        node.name, node.where, node.place = name, kept, None if target._is_root else locate(target)
        if is_spent and name == "assign" and (node.place is None or covers(node.place[1], node.place[0])):
            node.parents = None, value_node  # nothing of the past is left, so its freed graph is not missed
        if local.state.anomaly:
            node.origin = caller()

    def _write(self, name: str, args: tuple[Any, ...]) -> None:
        """A parameter is state: its gradient is for the values that it holds, so a write only sets those."""
        leaf = args[0]._tracker.leaf if self.owns(args[0]) else None
        if leaf is None or not getattr(leaf.owner(), "_is_state", False):
            super()._write(name, args)
        elif self.owns(args[-1]):
            raise error(
                RuntimeError,
                "a parameter cannot take a value that requires a gradient. To set it, write under no_grad(); to "
                "differentiate the write, write to a copy",
            )
        else:
            self.run_untracked(name, args)

    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        if active.modes:
            listeners.on_callback()
        inner = self.protected_inputs(inputs)
        outputs, residuals = function.forward(inner)
        outputs = self.adopt(outputs, function)
        if not outputs:
            return []
        node = Custom(outputs[0], [self.node_of(x) if self.owns(x) else None for x in inputs])
        node.function, node.forms = function, list(map(form_of, outputs))
        node.is_steep |= function.reads_marks
        node.inputs, node.residuals = (
            SavedTuple(inner if self.rank == 0 or self.has_repeats else ()),
            SavedTuple(residuals),
        )
        if local.state.anomaly:
            node.origin = caller()
        return [self.track(y, Output(y, node, i)) if is_floating(y) else y for i, y in enumerate(outputs)]

    def pull(
        self, ends: Sequence[Node | None], cotangents: Sequence[Array | None], leaves: Sequence[Leaf], retain: bool
    ) -> list[Array]:
        """Return the cotangents of the leaves, given those of some nodes."""
        seeds = [(node, g) for node, g in zip(ends, cotangents, strict=True) if node is not None and g is not None]
        found = self.backpropagate(seeds, retain=retain)
        return [found[leaf] if leaf in found else zeros_for(leaf) for leaf in leaves]

    def backpropagate(self, seeds: Sequence[tuple[Node, Array]], **options: Any) -> dict[Any, Array]:
        """Run `graph.backpropagate` on a graph of this level."""
        if self.has_repeats:
            options["overrides"] = corrections_for(seeds, partial(Reverse, _REHEARSAL), options.get("is_part", False))
        walk = partial(backpropagate, seeds, has_view_hooks=self.has_view_hooks, **options)
        return walk() if not active.modes else active.modes[-1]._around_walk(walk)


def op_node(
    rule: Derivative,
    y: Array,
    parents: list[Node | None],
    values: list[Any],
    kept: list[tuple[int, Any]],
    kind: type[_Op] = _Op,
) -> _Op:
    node = kind(y, parents)
    node.rule, node.values, node.kept = rule, values, kept or ()
    return node
