"""Tracing a function for export."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._ffi import hollow
from arrayx._graph.graph import traced_by
from arrayx._graph.graph_calls import GraphTracer
from arrayx._transforms.trees import flatten, unflatten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._graph.buffers import Place
    from arrayx._graph.nodes import Node
    from arrayx.devices import Device


def of_leaves(
    function: Callable[..., Any], args: tuple[Any, ...], is_chosen: Callable[[Any], bool]
) -> tuple[Callable[..., Any], list[Any]]:
    """Return a function that takes some leaves of the arguments in a row, and those leaves."""
    leaves, skeleton = flatten(args)

    def call(*arrays: Array) -> Any:
        remaining = iter(arrays)
        return function(*unflatten(skeleton, [next(remaining) if is_chosen(x) else x for x in leaves]))

    return call, list(filter(is_chosen, leaves))


class Style(NamedTuple):
    """A trace may hide how its ops depend on lengths. Each way of showing that refuses something."""

    folds: bool  # ops on constants run at once, so their values can be read
    notes_slices: bool  # one with bounds leaves a node even if it takes everything, and then nothing may write to it


def _bounds(x: Array, key: Any) -> list[tuple[int, int]]:
    """Return the size of each bound of a slice, with the length of its axis."""
    items = [item for item in (key if type(key) is tuple else (key,)) if item is not None]
    if ... in items:
        items[(place := items.index(...)) : place + 1] = [0] * (x.ndim - len(items) + 1)
    pairs = zip(items, x.shape, strict=False)
    return [(abs(end), n) for item, n in pairs if type(item) is slice for end in (item.start, item.stop) if end]


class _Tracer(GraphTracer):
    is_exporting = True

    def __init__(self, trace: Trace, arrays: list[Array]) -> None:
        super().__init__(arrays)
        self._trace = trace

    def _can_fold(self, places: list[Place], args: Any) -> bool:
        return self._trace.style.folds and super()._can_fold(places, args)

    def _view(self, parent: Place, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
        count, view = len(self._places), super()._view(parent, op, args, kwargs)
        bounds = _bounds(*args) if op is ops.subview else []
        if len(self._places) > count:
            return view
        if bounds and self._trace.style.notes_slices:
            noted = self.result(self.add(op, self._as_nodes(args), kwargs, hollow(view), view.device))
            parent.buffer.is_exported = self.place_of(noted).buffer.is_exported = True
            return noted
        self._trace.coincidences += all(end <= length for end, length in bounds)
        return view

    def _decide(self, condition: Node) -> bool:
        given, place = self._trace.outcomes, len(self.outcomes)
        return bool(self.pending.values_of([condition])[0]) if given is None else given[place : place + 1] == [True]

    def fill_left_behind(self) -> None:
        """What only a traceback holds is not worth computing."""
        if self._trace.has_returned:
            self._trace.has_computed = any(buffer.is_awaited for buffer in self.pending.buffers.values())
            super().fill_left_behind()


def blank(shape: tuple[int, ...], dtype: DType, device: Device) -> Array:
    """Return zeros that take no memory."""
    return ops.broadcast_to(ops.zeros((), dtype=dtype, device=device), shape)


class Trace:
    """arrayx's own branches on values have the given outcomes, and are then false. With None, the arrays decide."""

    def __init__(
        self, f: Callable[..., Any], arrays: Sequence[Array], style: Style, outcomes: list[bool] | None
    ) -> None:
        def on_copies(*arrays: Array) -> Any:
            result = f(*[ops.cast(x, x.dtype, row_major=True) for x in arrays])
            self.has_returned = True
            return result

        self.style, self.outcomes, self.has_returned, self.has_computed = style, outcomes, False, False
        self.coincidences = 0  # views that are some other, and so leave no node
        self.graph = traced_by(lambda arrays: _Tracer(self, arrays), on_copies, tuple(arrays), {})
