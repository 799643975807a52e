"""Tracing a function for export."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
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


def _is_clamped(x: Array, key: Any) -> bool:
    items = [item for item in (key if type(key) is tuple else (key,)) if item is not None]
    if ... in items:
        items[(place := items.index(...)) : place + 1] = [0] * (x.ndim - len(items) + 1)
    pairs = zip(items, x.shape, strict=False)
    return any(abs(end or 0) > n for item, n in pairs if type(item) is slice for end in (item.start, item.stop))


class _Tracer(GraphTracer):
    is_exporting = True

    def __init__(self, trace: Trace, arrays: list[Array]) -> None:
        super().__init__(arrays)
        self._trace = trace

    def _can_fold(self, places: list[Place], args: Any) -> bool:
        return self._trace.folds and super()._can_fold(places, args)

    def _view(self, parent: Place, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
        count = len(self._places)
        view = super()._view(parent, op, args, kwargs)
        self._trace.coincidences += len(self._places) == count and not (op is ops.subview and _is_clamped(*args))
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
    """Unless it `folds`, ops on constants are recorded too, as their results would hide how they follow from lengths.

    arrayx's own branches on values have the given outcomes and are then false. With None, the arrays' values decide.
    """

    def __init__(
        self, f: Callable[..., Any], arrays: Sequence[Array], folds: bool, outcomes: list[bool] | None
    ) -> None:
        def on_copies(*arrays: Array) -> Any:
            result = f(*[ops.cast(x, x.dtype, row_major=True) for x in arrays])
            self.has_returned = True
            return result

        self.folds, self.outcomes, self.has_returned, self.has_computed = folds, outcomes, False, False
        self.coincidences = 0  # views that are some other, and so leave no node
        self.graph = traced_by(lambda arrays: _Tracer(self, arrays), on_copies, tuple(arrays), {})
