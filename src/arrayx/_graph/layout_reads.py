"""Reads of `shape` and the like while a trace has lengths that vary. The bridge reports each, with its reader."""

from __future__ import annotations

import sys
import threading
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from arrayx._ffi import active, set_hook

if TYPE_CHECKING:
    from arrayx._base.typing import Array

BLIND, SYMBOLIC, PINNING = range(3)

# What a module of ours is told, by the first prefix that fits. The first kind only finds arrays by it. The second
# gets a `Size` for each length that varies. All other code gets integers, and the trace then holds only for those.
_READERS = (
    (BLIND, "_graph.buffers _graph.nodes _graph.pending _graph.tracing _observer. _recording."),
    (PINNING, "_array.memory _array.printing _operands.export _operands.picks numpy._iterators"),
    (PINNING, "_transforms.batch _transforms.members _transforms.replay _transforms.vmap"),
    (SYMBOLIC, "_array _dispatch.layouts _dispatch.levels _dispatch.sharing _numpy. _operands. _rules."),
    (SYMBOLIC, "_compiler.walks _standard. _transforms. fft linalg nn.functional numpy ops random special"),
)


class Tracer(Protocol):
    def answer(self, x: Array, part: str, is_symbolic: bool) -> Any: ...


_tracers: list[Tracer] = []
_lock = threading.Lock()


@cache
def kind_of_reader(module: object) -> int:
    package, _, name = str(module).partition(".")
    kinds = [kind for kind, starts in _READERS if package == "arrayx" and name.startswith(tuple(starts.split()))]
    return kinds[0] if kinds else PINNING


def _read(x: Array, part: str) -> Any:
    kind, modes = kind_of_reader(sys._getframe(1).f_globals.get("__name__")), active.modes
    for place, mode in enumerate(modes if kind != BLIND or part == "layout" else ()):
        for tracer in _tracers:
            if id(tracer) == id(mode):
                try:
                    active.modes = modes[:place]
                    return tracer.answer(x, part, kind == SYMBOLIC and part != "layout")
                finally:
                    active.modes = modes
    return None


def is_watched(tracer: object) -> bool:
    return any(tracer is other for other in _tracers)


def watch_reads(tracer: Tracer, is_watching: bool) -> None:
    global _tracers
    with _lock:
        _tracers = [*[other for other in _tracers if other is not tracer], *[tracer] * is_watching]
        set_hook("layout_reader", _read if _tracers else None)
