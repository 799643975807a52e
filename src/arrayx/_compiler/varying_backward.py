"""The backward pass of a compiled call whose lengths vary.

The graph that the trace recorded holds symbols where it would hold lengths. Each call returns their values with what it
saved, and the pass is a compiled function of those too, which needs no new trace for new lengths either.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from arrayx._base.sizes import is_symbol
from arrayx._compiler.backward import Backward
from arrayx._compiler.unfolding import Copier
from arrayx._dispatch.levels import concrete, is_batched
from arrayx._graph.buffers import key_of
from arrayx._observer.known import ATOMS
from arrayx._rules import Derivative
from arrayx._transforms import graph as records

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.sizes import Symbol
    from arrayx._base.typing import Array
    from arrayx._compiler.backward import Survey
    from arrayx._compiler.traces import CallTracer
    from arrayx._compiler.unfolding import Template
    from arrayx._transforms.reverse import Reverse


def can_vary(tracer: CallTracer, y: Array) -> bool:
    """Return whether a tracked result can be made again for any lengths: one level tracks it, and its whole buffer."""
    root = y._tracker.value if not is_batched(y) else None
    if root is None or root._tracker is not None:
        return False
    return key_of(root) == key_of(tracer.place_of(concrete(y)).buffer.root)


class _Binder(Copier):
    """Copies records with other numbers in place of their symbols."""

    def __init__(self, number_for: Callable[[Symbol], Any]) -> None:
        super().__init__({}, lambda held: held)
        self._number_for = number_for
        self.is_complete = True  # it has met nothing that might hide a symbol

    def __call__(self, field: Any) -> Any:
        kind = type(field)
        if is_symbol(field):
            return self._number_for(field)
        if kind is slice:
            return slice(*map(self, (field.start, field.stop, field.step)))
        if kind in ATOMS or kind is Derivative:
            return field
        if issubclass(kind, tuple) and kind is not tuple:
            return field._make(map(self, field))
        self.is_complete &= isinstance(field, tuple | list | records.Node | records.Lineage) or field == {}
        return super().__call__(field)

    def bind(self, template: Template) -> Template:
        bound = copy.copy(template)
        bound.ends, bound.inner, bound.results = self([template.ends, template.inner, template.results])
        return bound


class VaryingBackward(Backward):
    def __init__(
        self,
        name: str,
        tracer: CallTracer,
        roots: Sequence[Array],
        lineages: list[records.Lineage],
        survey: Survey,
        shown: Sequence[Array],
        is_alone: bool,
    ) -> None:
        super().__init__(name, tracer, roots, lineages, survey, shown, False)  # so its passes are traced when they run
        found: dict[Any, Symbol] = {}
        binder = _Binder(lambda symbol: found.setdefault(symbol.terms, symbol))
        binder.bind(self.template)
        if not binder.is_complete or self.template.calls:
            tracer.fix_lengths()
        self._keys = list(found)
        self.saved_arrays += found.values()  # type: ignore[arg-type]
        self.walk = self.walk  # made now, so that the copies share it

    def with_numbers(self, numbers: Sequence[Any]) -> Backward:
        bound, values = copy.copy(self), dict(zip(self._keys, numbers, strict=True))
        bound.template, bound._keys, bound.numbers = _Binder(lambda n: values[n.terms]).bind(self.template), [], ()
        return bound

    def unfolded(self, ends: Sequence[records.Node], saved: Sequence[Array]) -> list[Any]:
        return Backward.unfolded(self.with_numbers(self.numbers) if self._keys else self, ends, saved)

    def track(
        self, level: Reverse, values: Sequence[Any], results: Sequence[Array], kept: Sequence[Array]
    ) -> list[Any]:
        own, count = object.__new__(VaryingBackward), len(kept) - len(self._keys)
        vars(own).update(vars(self), numbers=kept[count:])
        return Backward.track(own, level, values, results, kept[:count])
