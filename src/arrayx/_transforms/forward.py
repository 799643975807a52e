"""Forward mode: a level that carries a tangent beside each value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import caller
from arrayx._dispatch.layouts import Mirror
from arrayx._dispatch.levels import copy_of, local
from arrayx._ffi import separate, set_tracker, wrap
from arrayx._rules.reach import KEEP_MARKS, marked_tangents
from arrayx._rules.rule import fit_tangent, total, zeros_for
from arrayx._rules.spectra import VALUES_ALONE, VALUES_AMONG, has_repeats
from arrayx._rules.zeros import mark_of, marked_by_guess, unused_for
from arrayx._transforms import kinks, probes
from arrayx._transforms.anomaly import check_finite
from arrayx._transforms.differentiating import Differentiating, ValueTracker, is_floating, run_spread

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._rules import Derivative

_SPECTRAL = frozenset((*VALUES_AMONG, *VALUES_ALONE))


class ForwardTracker(ValueTracker):
    __slots__ = ("size", "taken", "tangents")

    def __init__(self, level: Forward, value: Array, tangents: list[Mirror]) -> None:
        self.level, self.value = level, value
        self.tangents = tangents  # the real one, and after repeated values the two of `probes.py`
        self.size: kinks.Size | None = None
        self.frame = self.lifted_from = None

    def shared_size(self, call: tuple[Any, ...], size: kinks.Size) -> kinks.Size:
        """Return one object for a size of this array that is taken twice running, as in `abs(x) * abs(x)`."""
        if not hasattr(self, "taken") or self.taken[0] != call:
            self.taken: tuple[tuple[Any, ...], kinks.Size] = call, size
        return self.taken[1]

    @property
    def is_steep(self) -> bool:
        return self.level.is_steep  # type: ignore[attr-defined, no-any-return]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if type(results) is tuple else (results,)


def _push(function: Callable[..., Any], args: Sequence[Any], changes: Sequence[Array | None]) -> list[Array | None]:
    level = Forward("jvp", follows_repeats=False)
    tracked = [x if t is None else level.track(copy_of(x), t) for x, t in zip(args, changes, strict=True)]
    with level:
        return list(map(level.tangent_of, function(*tracked)))


class Forward(Differentiating):
    def __init__(self, transform: str, *, follows_repeats: bool = True) -> None:
        super().__init__(transform)
        self._follows_repeats = follows_repeats
        self.is_steep = False  # it has run an op whose slope can be infinite
        self._has_sizes = self._has_probes = False
        self._turns: tuple[Array, Array] | None = None  # the last two arguments of `probes.unless_turning`

    def track(self, value: Array, *tangents: Array) -> Array:
        """A tangent may be another array's too, so it is copied before a write."""
        return wrap(value, ForwardTracker(self, value, [Mirror(t, False) for t in tangents]))

    def tangent_of(self, x: Any, place: int = 0) -> Array | None:
        return x._tracker.tangents[place].like(x) if self.owns(x) and place < len(x._tracker.tangents) else None

    def result_tangent(self, y: Array) -> Array:
        """Return the tangent of a function's result, in memory of its own and with no marks."""
        if (tangent := self.tangent_of(y)) is None:
            return zeros_for(y)
        if self._turns and (turning := self.tangent_of(y, 2)) is not None:
            tangent = probes.unless_turning(tangent, self.unwrap(y), turning, *self._turns)
        return ops.marked(tangent, False)

    def _tracked(self, results: Sequence[Array], changes: Sequence[Any], probed: probes.Probed | None) -> list[Array]:
        def track(i: int, y: Array) -> Array:
            each = [total(changes[i], probed.terms[i]), probed.splits[i], probed.turns[i]] if probed else [changes[i]]
            return self.track(y, *[unused_for(y) if t is None else fit_tangent(t, y) for t in each])

        return [track(i, y) if is_floating(y) else y for i, y in enumerate(results)]

    def _probed(self, function: Callable[..., Any], args: Sequence[Any]) -> probes.Probed | None:
        splits, turns = ([self.tangent_of(x, place) for x in args] for place in (1, 2))
        if all(t is None for t in splits):
            return None
        splits, turns = ([t if t is None else copy_of(t) for t in each] for each in (splits, turns))
        probed = probes.through(_push, function, self.unwrap(tuple(args)), splits, turns)
        self._note_turns(probed, False)
        return probed

    def _note_turns(self, probed: probes.Probed, is_first: bool) -> None:
        for size in (probes.largest(t) for t in probed.turns if t is not None):
            first, most = self._turns or (size, size)
            size = size.to_device(most.device)
            self._turns = ops.maximum(first, size) if is_first else first, ops.maximum(most, size)

    def differentiate(self, rule: Derivative, args: tuple[Any, ...]) -> Any:
        inner, name = self.unwrap(args), rule.name
        y = run_spread(name, *inner)
        tangents = [self.tangent_of(x) if i in rule.needs or not rule.needs else None for i, x in enumerate(args)]
        if not is_floating(y) or all(t is None for t in tangents):
            return y
        if rule.is_steep is not None and not self.is_steep:
            self.is_steep = rule.is_steep(tangents, *inner)
        sizes = [x._tracker.size if self._has_sizes and self.owns(x) and x._is_root else None for x in args]
        changes = kinks.tangent_past_kink(name, sizes, inner) if self._has_sizes else None
        if changes is None:
            changes = rule.forward(tangents, y, *inner)
        if name not in KEEP_MARKS:
            changes = marked_tangents(rule, changes, tangents, y, *inner)
        if local.state.anomaly:
            check_finite(changes, name, caller())
        probed = self._probed(lambda *args: _as_tuple(run_spread(name, *args)), args) if self._has_probes else None
        if name in _SPECTRAL and self._follows_repeats and has_repeats(name, y):
            probed = probes.begun(name, y, tangents[0], probed, self.tangent_of(args[0], 1))  # type: ignore[arg-type]
            self._has_probes = True
            self._note_turns(probed, True)
        # A tangent that passes through unchanged must not see later writes to the one that it came from.
        pairs = zip(tangents, args, strict=True)
        changing = [t._base for t, x in pairs if t is not None and x._tracker.tangents[0].owned]
        safe = [copy_of(t) if changing and t is not None and t._base in changing else t for t in _as_tuple(changes)]
        results = self._tracked(_as_tuple(y), safe, probed)
        if name in kinks.FOLLOWED and (size := kinks.size_of_result(name, sizes, tangents, inner)):
            if name in kinks.TWINNED and args[0]._is_root:
                size = args[0]._tracker.shared_size((name, args[0]._version, *inner[1:]), size)
            results[0]._tracker.size, self._has_sizes = size, True
        return tuple(results) if type(y) is tuple else results[0]

    def write(self, name: str, target: Array, where: tuple[Any, ...], value: Any) -> None:
        count = max(len(x._tracker.tangents) for x in (target, value) if self.owns(x))
        changes = [self.tangent_of(value, place) for place in range(count)]
        getattr(ops, name)(self.unwrap(target), *where, self.unwrap(value))
        if not self.owns(target):
            root = separate(target, True)
            tracker = ForwardTracker(self, root, [])
            tracker.lifted_from = root
            set_tracker(target, tracker)
        tracker = target._tracker
        tracker.size = None
        tracker.tangents += [Mirror(unused_for(tracker.value), True) for _ in range(count - len(tracker.tangents))]
        for mirror, change in zip(tracker.tangents, changes, strict=True):
            getattr(ops, name)(mirror.own().like(target), *where, mark_of(target.dtype) if change is None else change)

    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        given = list(map(self.tangent_of, inputs))
        tangents = [zeros_for(x) if t is None else ops.marked(t, False) for x, t in zip(inputs, given, strict=True)]
        outputs, changes = (
            self.adopt(each, function) for each in function.jvp(self.protected_inputs(inputs), tangents)
        )
        if local.state.anomaly:
            check_finite(changes, function.name, caller())
        marks = [t for t in given if t is not None]
        changes = [marked_by_guess(t, marks) if is_floating(t) else t for t in changes]
        probed = self._probed(lambda *args: function.apply(args), inputs) if self._has_probes else None
        return self._tracked(outputs, changes, probed)
