"""Running what a trace has recorded, when Python needs values before there is a program.

A trace's arrays have no memory. The core calls `_fill` before it would touch one, on whatever thread.
"""

from __future__ import annotations

import signal
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._dispatch.levels import VIEWS
from arrayx._dispatch.modes import apart_from_modes
from arrayx._ffi import active, give_memory, set_hook, set_pending
from arrayx._graph import control, nodes
from arrayx._graph.nodes import Node, ancestors, evaluate
from arrayx.backend import BACKENDS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.buffers import Buffer

    # Takes some nodes, the values that they read, and those of them that are wanted. Returns the values that it found.
    RunFused = Callable[[Sequence[Node], dict[Node, Any], Sequence[Node]], dict[Node, Any]]

# Elements in one value and in all. Below these, assembling a program would take longer than it saves.
_LARGE, _MUCH = 1 << 22, 1 << 25
_OVERHEAD = 64  # what any array costs, in elements
_NEEDING_NO_VALUES = {f"_cffi_f_arrayx_{name}" for name in (*(VIEWS - {"reshape"}), "bitcast", "is_contiguous")}
_RESHAPE = "_cffi_f_arrayx_reshape"  # which may copy, though not for the tracer
_running: set[Pending] = set()


def is_from_signal(raised: BaseException) -> bool:
    """Whether it is an interruption, or came from a handler such as that of a time limit."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    trace = raised.__traceback__
    while trace is not None and trace.tb_frame.f_code not in handlers:
        trace = trace.tb_next
    return trace is not None or not isinstance(raised, Exception)


def _overwrite(buffer: Buffer, values: Array | int) -> None:
    """The values that graphs had saved were copied when the write was recorded."""
    BACKENDS[buffer.root.device.type].assign(buffer.root, values)


class Pending:
    def __init__(self, run_fused: RunFused | None) -> None:
        self._run_fused = run_fused
        self.buffers: dict[int, Buffer] = {}  # the trace's own, by storage
        self.outside: list[Buffer] = []
        self.reserved: dict[Node, tuple[int, int]] = {}
        self.numbers: dict[Node, Any] = {}  # the values of the nodes that stand for symbols
        self.holders: dict[Node, Buffer] = {}
        self._given: dict[Node, Any] = {}  # the first values of the buffers from outside
        self._found: dict[Node, Any] = {}
        self._allowance = 0
        self._stopped: set[Node] = set()  # the loops that a signal has interrupted
        self._thread, self._modes = threading.get_ident(), active.modes
        self._lock, self._is_filling = threading.RLock(), False
        _running.add(self)

    def add_outside(self, buffer: Buffer) -> None:
        assert buffer.first is not None
        self.outside.append(buffer)
        self._given[buffer.first] = buffer.root

    def _is_held(self, node: Node) -> bool:
        buffer = self.holders.get(node)
        return buffer is not None and buffer.node is node and (buffer.is_awaited or buffer.first is not None)

    def _compute(self, wanted: Sequence[Node], *, keeps: bool) -> list[Any]:
        """With `keeps`, the values on the way that the function still holds are kept for later needs."""
        graph, given = ancestors(wanted, (self._given, self._found, self.reserved, self.numbers))
        kept = [node for node in graph if keeps and self._is_held(node)]
        sizes = [node._form.size for node in graph if _has_memory(node)]
        is_large = max(sizes, default=0) >= _LARGE or sum(sizes) >= _MUCH
        if self._run_fused and (is_large or any(node.op in control.OPS for node in graph)):
            whole = list(dict.fromkeys(each for node in (*wanted, *kept) for each in _with_memory(node)))
            try:
                given |= self._fused(self._run_fused, graph, given, whole)
            except BaseException as raised:
                if is_from_signal(raised):
                    self._stopped.update(node for node in graph if node.op in control.OPS)
                raise
            graph = ancestors(wanted, (given,))[0]
        values = evaluate(graph, given, [*wanted, *kept])
        if keeps:
            self._keep(dict(zip(kept, values[len(wanted) :], strict=True)))
        return values[: len(wanted)]

    def _fused(self, run: RunFused, graph: list[Node], given: dict[Node, Any], wanted: list[Node]) -> dict[Node, Any]:
        """The program is for this call alone, so its symbols are plain numbers."""
        if self.numbers.keys().isdisjoint(given):
            return run(graph, given, wanted)
        copies = {node: self.numbers.get(node, node) for node in given}
        for node in graph:
            copies[node] = Node(node.op, nodes.with_values(node.args, copies), node.kwargs, node._form, node.device)
        arrays = {node: x for node, x in given.items() if node not in self.numbers}
        found = run([copies[node] for node in graph], arrays, [copies[node] for node in wanted])
        return {node: found[copies[node]] for node in wanted if copies[node] in found}

    def _keep(self, values: dict[Node, Any]) -> None:
        """Drop the values that are no longer held, once as much again has come."""
        self._allowance -= sum(x.size + _OVERHEAD for x in values.values())
        if self._allowance < 0:
            self._found = {node: x for node, x in self._found.items() if self._is_held(node)}
            self._allowance = sum(x.size + _OVERHEAD for x in self._found.values())
        self._found.update(values)

    def values_of(self, wanted: Sequence[Node]) -> list[Any]:
        with self._lock:
            return apart_from_modes(lambda: self._compute(wanted, keeps=True))

    def _fill(self, buffers: Sequence[Buffer], *, is_last: bool) -> None:
        with self._lock:
            modes, active.modes, self._is_filling = active.modes, self._modes if is_last else (), True
            try:
                values = self._compute([buffer.node for buffer in buffers if buffer.node], keeps=False)
                pairs = sorted(zip(buffers, values, strict=True), key=lambda pair: pair[0].first is not None)
                for buffer, x in pairs:
                    if not give_memory(buffer.root, x if is_last else None):
                        _overwrite(buffer, x)
                    set_pending(buffer.root, False)
            finally:
                active.modes, self._is_filling = modes, False

    def fill(self, buffer: Buffer) -> None:
        self._fill([buffer], is_last=False)

    def flush(self) -> None:
        """Do all that was put off, so that the function can go on without the trace.

        A loop that was interrupted does not begin again, and the arrays from outside that it writes stay as they were.
        """
        written = [buffer for buffer in self.outside if buffer.is_written_outside]
        for buffer in filter(self._is_stopped, written):
            set_pending(buffer.root, False)
        buffers = [*written, *[buffer for buffer in self.buffers.values() if buffer.is_awaited]]
        self._fill([buffer for buffer in buffers if not self._is_stopped(buffer)], is_last=True)

    def _is_stopped(self, buffer: Buffer) -> bool:
        if not self._stopped or buffer.node is None:
            return False
        return not self._stopped.isdisjoint(ancestors([buffer.node], (self._given, self._found))[0])

    def fill_awaited(self) -> None:
        """Give their values to the arrays that the function left behind. The arrays from outside stay as they are."""
        awaited = [buffer for buffer in self.buffers.values() if buffer.is_awaited]
        try:
            self._fill(awaited, is_last=True)
        except (IndexError, ValueError):  # which `make_graph` has not looked for; the others must still be whole
            for buffer in awaited:
                with suppress(IndexError, ValueError):
                    self._fill([buffer], is_last=False)

    def give_back_draws(self) -> None:
        for node, (_, first) in reversed(self.reserved.items()):
            node.args[0].give_back(first, node.args[1])

    def close(self) -> None:
        with self._lock:
            _running.discard(self)
            for buffer in (*self.outside, *self.buffers.values()):
                buffer.views.clear()

    def serve(self, buffer: Buffer, caller: str) -> None:
        if caller != _RESHAPE or threading.get_ident() != self._thread:
            with self._lock:
                if not self._is_filling and self in _running:
                    self._fill([buffer], is_last=False)


def _has_memory(node: Node) -> bool:
    return node.shape is not None and not nodes.is_view(node)


def _with_memory(node: Node) -> list[Node]:
    """Return the node, or else the nearest that it is made from, which a program can give."""
    return [node] if _has_memory(node) else [each for operand in node.operands for each in _with_memory(operand)]


def _fill(x: Array, caller: str) -> None:
    if caller in _NEEDING_NO_VALUES:
        return
    for pending in list(_running):
        if (buffer := pending.buffers.get(x._storage)) is not None:
            pending.serve(buffer, caller)
            return
    if x._is_pending:
        raise error(RuntimeError, "this array has no values, as the traced call that made it failed")


set_hook("fill", _fill)
