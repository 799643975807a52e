"""What the tracer of a compiled call does for lengths and indices that vary.

A node is *moving* if it has a symbol or a varying operand among its arguments, so that each call must run its row
afresh. It is *varying* too, unless its layout is expected to stay as it is, which each call then checks. Python can
depend on a layout only by reading it, and every read comes to `answer`.
"""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import is_symbol, replaced, with_examples, with_pinned
from arrayx._compiler.scheduling import is_row
from arrayx._compiler.training import TrainingTracer
from arrayx._dispatch.levels import concrete, is_batched, plan_row, trackers
from arrayx._dispatch.modes import as_call
from arrayx._ffi import active, hollow
from arrayx._graph import nodes
from arrayx._graph.buffers import Place, key_of
from arrayx._graph.layout_reads import watch_reads
from arrayx._graph.nodes import FILLS, Node, ancestors
from arrayx._graph.shapes import guess, is_laid_out_alike
from arrayx._graph.symbols import FROM_ELEMENTS, FROM_VALUES, Symbols, key_of_argument
from arrayx._graph.tracing import NeedsValue
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx.backend import CORE

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from arrayx._base.typing import Array
    from arrayx._graph.pending import RunFused
    from arrayx._observer.state import State
    from arrayx.devices import Device

# The parameters that may be symbols. None of them decides a dtype or a number of axes.
_SYMBOLIC = {
    **dict.fromkeys((*FILLS, "philox", "reshape", "broadcast_to"), ("shape", "fill_value")),
    **dict.fromkeys(("fft_c2c", "fft_r2c", "fft_c2r"), ("n", "scale")),
    **dict.fromkeys(("convolve", "convolve_transposed", "max_pool", "unpool", "sum_pool", "sum_unpool"), ("size",)),
    **dict.fromkeys(("attention", "attention_backward"), ("scale",)),
    "arange": ("start", "stop", "step"),
    "eye": ("n_rows", "n_cols"),
    "linspace": ("start", "stop", "num"),
    "strided": ("shape", "strides", "offset"),
    "subview": ("key",),
}
_ALWAYS_PLANNED = (nodes.written, nodes.draw, operator.getitem)
_SOURCES = (nodes.argument, nodes.captured, nodes.draw)


def _found_in(arg: Any, is_wanted: Callable[[Any], bool]) -> list[Any]:
    found: list[Any] = []
    replaced(arg, found.append, is_wanted)
    return found


def _is_same_view(first: Array, second: Array) -> bool:
    """Both are views of one array."""
    if first.shape != second.shape or not first.size:
        return first.shape == second.shape
    return first._offset == second._offset and is_laid_out_alike(first, second)


def _reshape_copies(x: Array, shape: Any) -> bool:
    return CORE.reshape(hollow(x), shape, None)._is_root


def _distance(view: Array, root: Array) -> int:
    return view._offset - root._offset


class LengthTracer(TrainingTracer):
    state: State
    is_speculating: bool

    def __init__(self, run_fused: RunFused) -> None:
        super().__init__(run_fused)
        self.symbols = Symbols(self._is_planning, self._refuse_pin)
        self.pending.numbers = self.symbols.values
        self.moving, self.varying = set[Node](), dict[Node, Any]()  # the second with the guess at each one's lengths
        self.loose_inputs: dict[Node, Callable[[int | None], None]] = {}  # each with what changes its guard
        self._loose: set[Place] = set()  # whose layout or offset may vary
        self._restorations: list[Callable[[], None]] = []
        self._is_in_row = False

    def _note_failure(self) -> None:
        """An op has raised for the values of arrays."""
        raise NotImplementedError

    def _is_planning(self) -> bool:
        return self._is_in_row and not any(mode is self for mode in active.modes)

    def _refuse_pin(self, reason: str) -> None:
        if (raised := self.give_up(reason)) is not self.gave_up or self._is_planning():
            raise raised

    def _loosen(self, place: Place) -> None:
        if not self._loose:
            watch_reads(self, True)
        self._loose.add(place)

    @property
    def has_loose_arrays(self) -> bool:  # type: ignore[override]
        return bool(self._loose)

    def is_loose(self, x: Array) -> bool:
        return bool(self._loose) and self._places.get(key_of(x)) in self._loose

    def end_lengths(self) -> None:
        if self.symbols.values:
            watch_reads(self, False)
        self.symbols.is_closed = True
        while self._restorations:
            self._restorations.pop()()

    # Inputs

    def _take_lengths(self, x: Array, met: Place, places: Iterable[int]) -> None:
        """Let the axes of an input have any length, if they have had others. `places` are those of its guards."""
        guards, varying, node = self.state.guards, self.state.varying, met.buffer.first
        axes = varying.varying_axes(guards.names[next(iter(places))], met.form)
        if axes is None or node is None or x.device.type != "cpu" or is_batched(x):
            return
        self.loose_inputs[node] = partial(guards.loosen_layout, places)
        self.loose_inputs[node](axes)
        free, symbols = [axes], self.symbols

        def pin(axis: int) -> None:
            free[0] &= ~(1 << axis)
            if node in self.loose_inputs:
                self.loose_inputs[node](free[0]) if free[0] else self._fix_input(node)

        shape = symbols.node(getattr, (node, "shape"), met.form.shape)
        self.varying[node] = tuple(
            symbols.atom(symbols.node(operator.getitem, (shape, i), n), partial(pin, i)) if axes >> i & 1 else n
            for i, n in enumerate(met.form.shape)
        )
        self._loosen(met)
        for tracker in trackers(x):  # whose records were made for this length
            self._lend(tracker, "frame", None)
            if (record := getattr(tracker, "node", None)) is not None:
                self._lend(record, "shape", self.varying[node])

    def _lend(self, holder: object, field: str, value: Any) -> None:
        self._restorations.append(partial(setattr, holder, field, getattr(holder, field)))
        setattr(holder, field, value)

    def _fix_input(self, node: Node) -> None:
        self.loose_inputs.pop(node)(None)
        del self.varying[node]

    @property
    def has_free_lengths(self) -> bool:
        return bool(self.loose_inputs or self.symbols.from_values) or self.symbols.has_free_input

    def fix_lengths(self) -> None:
        """Have the trace so far hold only for the lengths and the indices of this call."""
        symbols = self.symbols
        if symbols.from_values:
            raise self.give_up(FROM_ELEMENTS if symbols.taken else FROM_VALUES)
        symbols.fix()
        for node in list(self.loose_inputs):
            self._fix_input(node)
        for node in self.moving:
            node.args = replaced(node.args, symbols.values.__getitem__, self._is_number)
        for each in (self.moving, self.varying, self._loose):
            each.clear()

    def _is_number(self, arg: Any) -> bool:
        return type(arg) is Node and arg in self.symbols.values

    # Nodes

    def _lengths_of(self, node: Node) -> Any:
        return self.varying.get(node) or node.shape

    def add(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], form: Any, device: Device | None) -> Node:
        symbols = self.symbols
        if not symbols.values:
            return super().add(op, args, kwargs, form, device)
        args = replaced(args, symbols.simplest, is_symbol)
        if not (is_row(op) or op in _ALWAYS_PLANNED):  # such as a loop, whose body holds for these layouts alone
            args = with_pinned(args)
            for operand in _found_in(args, lambda arg: type(arg) is Node and arg in self.varying):
                self._pin_layout(operand)
        node = super().add(op, symbols.as_nodes(args), kwargs, form, device)
        if any(each in self.varying or each in symbols.values for each in node.operands):
            self._note_moving(node, args)
        return node

    def _note_moving(self, node: Node, args: tuple[Any, ...]) -> None:
        self.moving.add(node)
        lengths: Any = None
        if node.op is nodes.written:
            lengths = self.varying.get(args[0])
        elif node.op is operator.getitem:
            lengths = self.varying[args[0]][args[1]]
            lengths = lengths if any(map(is_symbol, lengths)) else None
        elif type(node._form) is tuple:
            lengths = tuple(map(self._checked_guess, guess(self.symbols, node, args, self._lengths_of), node._form))
            lengths = tuple(map(partial(self._completed, node), lengths, range(len(lengths))))
        elif node.shape is not None:
            lengths = self._checked_guess(guess(self.symbols, node, args, self._lengths_of)[0], node._form)
            is_fixed = all(type(length) is int for length in lengths) and self._keeps_strides(node, args)
            lengths = None if is_fixed else self._completed(node, lengths)
        if lengths is not None:
            self._inherit_source(node)
            self.varying[node] = lengths

    def _checked_guess(self, lengths: Any, form: Array) -> list[Any]:
        pairs = zip(lengths, form.shape, strict=True) if len(lengths) == form.ndim else [(None, 0)] * form.ndim
        return [self.symbols.simplest(n) if n is not None and with_examples(n) == own else None for n, own in pairs]

    def _keeps_strides(self, node: Node, args: tuple[Any, ...]) -> bool:
        if not nodes.is_view(node) or ops.is_contiguous(node._form):
            return True
        key = () if node.op is not ops.subview else args[1] if type(args[1]) is tuple else args[1:]
        steps = [part.step for part in key if type(part) is slice]
        return args[0] not in self.varying and node.op is not ops.strided and not any(map(is_symbol, steps))

    def _inherit_source(self, node: Node) -> None:
        if not self.symbols.from_values.isdisjoint(node.operands):
            self.symbols.from_values.add(node)

    def _completed(self, node: Node, lengths: list[Any], index: int | None = None) -> tuple[Any, ...]:
        """Read from the array itself the lengths that have no guess. `index` picks one of several results."""
        if all(length is not None for length in lengths):
            return tuple(lengths)
        self._inherit_source(node)
        form = node._form if index is None else node._form[index]
        array = node if index is None else self.symbols.node(operator.getitem, (node, index), form)
        read = self.symbols.items(self.symbols.node(getattr, (array, "shape"), form.shape))
        return tuple(own if length is None else length for length, own in zip(lengths, read, strict=True))

    def adopt(self, x: Array, node: Node | None, *, is_outside: bool = False) -> Place:
        place = super().adopt(x, node, is_outside=is_outside)
        if node in self.varying:
            self._loosen(place)
        return place

    # Rows

    def _run_row(self, name: str, args: tuple[Any, ...]) -> Any:
        if self.symbols.is_closed or not (self.symbols.values or ROWS[name].needs):
            return super()._run_row(name, args)
        if name == "is_contiguous" and self.is_loose(args[0]):
            return self.symbols.require(CORE.is_contiguous, self._as_nodes(args), CORE.is_contiguous(args[0]))
        return self._planning(super()._run_row, name, args)

    def _planning(self, run: Callable[[str, tuple[Any, ...]], Any], name: str, args: tuple[Any, ...]) -> Any:
        """A row that raises might not for other lengths, and the function may go on."""
        was_in_row, self._is_in_row = self._is_in_row, True
        try:
            return run(name, args)
        except Exception as raised:
            is_ours = isinstance(raised, NeedsValue) or self.gave_up is not None
            if not is_ours and _found_in(args, lambda arg: is_symbol(arg) or (is_array(arg) and self.is_loose(arg))):
                self._note_failure() if self.symbols.from_values else self.fix_lengths()
            raise
        finally:
            self._is_in_row = was_in_row

    def _record(self, name: str, given: tuple[Any, ...]) -> Any:
        row, symbols = ROWS[name], self.symbols
        if symbols.values:
            arrays = _found_in(given, is_array)
            device = given[-1] if row.kind == "defdevice" or name == "transfer" else arrays[0].device
            is_shared = any(self.place_of(x).buffer.is_exported for x in arrays if device.type == "cpu")
            allowed = _SYMBOLIC.get(name, ()) if device.type == "cpu" and not is_shared else ()
            for param, arg in zip(row.params, given, strict=True):
                if param.name not in allowed:
                    symbols.pin_all_in(arg)
            given = replaced(given, symbols.simplest, is_symbol)
            if name == "transfer" and device.type != "cpu" and self.is_loose(given[0]):
                self.answer(given[0], "layout", False)
            if name == "reshape" and given[2] is None:
                self._require_same_reshape(given[0], given[1])
            if name == "squeeze" and given[1] is None:  # the lengths decide how many axes are left
                given = given[0], tuple(i for i, n in enumerate(self.shape_of(given[0])) if n == 1)
        if row.needs and name != "item" and self._can_count(given):
            return self._record_counted(name, given)
        return super()._record(name, given)

    def _plain(self, arg: Any, role: str) -> Any:
        return arg if is_symbol(arg) else super()._plain(arg, role)

    def _can_fold(self, places: list[Place], args: Any) -> bool:
        return super()._can_fold(places, args) and not (self.symbols.values and _found_in(args, is_symbol))

    def _require_same_reshape(self, x: Array, shape: Any) -> None:
        """A view is asked for as one in each call. A copy must be one too, as a view would write through."""
        shape = self._plain(shape, "ints")
        if (self.is_loose(x) or _found_in(shape, is_symbol)) and _reshape_copies(x, shape):
            self.symbols.require(_reshape_copies, (self._as_nodes(x), shape), True)

    def on_plan(self, name: str, args: tuple[Any, ...]) -> tuple[Any] | None:
        if not self.symbols.values or any(map(is_batched, _found_in(args, is_array))):
            return None

        def plan(name: str, args: tuple[Any, ...]) -> Any:
            planned = plan_row(name, args if name == "reshape" else with_examples(args))
            if name == "reshape" and args[2] is None:
                self._require_same_reshape(concrete(args[0]), args[1])
            return planned

        return (self._planning(plan, name, args),)

    def _view(self, parent: Place, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
        view = super()._view(parent, op, args, kwargs)
        if not self.symbols.values or view._storage != args[0]._storage:
            return view
        met, buffer, step = self._places[key_of(view)], parent.buffer, (op, args[1:], kwargs)
        is_moving = parent in self._loose or bool(_found_in(args[1:], is_symbol))
        if not is_moving and met not in self._loose:
            return view
        if met.buffer is not buffer:
            self.fix_lengths()
            return view
        self.node_at(self.root_of(buffer))
        buffer.is_known = False  # so that nothing is folded from the view
        if met.parent is parent and met.step[0] is op and key_of_argument(met.step[1:]) == key_of_argument(step[1:]):
            self._loosen(met)
            self.node_at(met)  # which may raise in a later call, even if nothing uses it
        else:  # the two have one place from here on
            pair = self.node_at(Place(buffer, view, parent, step)), self.node_at(met)
            self.symbols.require(_is_same_view, pair, True)
        return view

    # Lengths that depend on values

    def _can_count(self, args: tuple[Any, ...]) -> bool:
        arrays = list(filter(is_array, args))
        if self.is_speculating or arrays[0].device.type != "cpu":
            return False
        is_plain = all(self.place_of(x).buffer.is_known for x in arrays) or not all(x.size for x in arrays)
        return not is_plain or any(map(self.is_loose, arrays))

    def _record_counted(self, name: str, args: tuple[Any, ...]) -> Array:
        op, positional, keywords = as_call(name, args)
        operands = self._as_nodes(positional)
        try:
            form = hollow(op(*self.pending.values_of(operands)))
        except ValueError:
            self._note_failure()
            raise
        node = super().add(op, operands, keywords, form, args[0].device)
        if not self._follows_from_lengths(operands[-1]):
            self.symbols.from_values.add(node)
        self._note_moving(node, operands)
        return self.result(node)

    def _follows_from_lengths(self, node: Node) -> bool:
        graph, numbers = ancestors([node], (self.symbols.values,))
        return not any(each.op in _SOURCES for each in graph) and self.symbols.from_values.isdisjoint(numbers)

    def _make_known(self, x: Array) -> bool:
        """What `arange(n)` leads to is a constant once `n` is."""
        buffer, symbols = self.place_of(x).buffer, self.symbols
        if buffer.is_known or not symbols.values or symbols.from_values or self.is_speculating:
            return buffer.is_known
        if buffer.node is None or not self._follows_from_lengths(buffer.node):
            return False
        self.fix_lengths()
        self.pending.fill(buffer)
        buffer.is_known, buffer.node, buffer.views = True, None, {}
        return True

    # Reads of layouts

    def _checked_lengths(self, node: Node) -> tuple[Any, ...]:
        if node not in self.varying:
            return node._form.shape  # type: ignore[no-any-return]
        lengths = tuple(map(self.symbols.simplest, self.varying[node]))
        if node not in self.loose_inputs:
            self.symbols.require(operator.eq, (self.symbols.node(getattr, (node, "shape"), node.shape), lengths), True)
        return lengths

    def _strides_of(self, node: Node) -> tuple[Any, ...]:
        return self.symbols.items(self.symbols.node(getattr, (node, "_strides"), node._form._strides))

    def _pin_layout(self, node: Node) -> None:
        """A moving node that does not vary has its layout checked."""
        self.symbols.pin_all_in(self._checked_lengths(node))
        if node in self.loose_inputs:
            self._fix_input(node)
        self.varying.pop(node, None)

    def shape_of(self, x: Array) -> tuple[Any, ...]:
        """Return a shape with symbols, which each call then checks."""
        return self._checked_lengths(self.node_at(self.place_of(x))) if self.is_loose(x) else x.shape

    def answer(self, x: Array, part: str, is_symbolic: bool) -> Any:
        """Return a part of a layout with symbols, or None for the part as it is."""
        if self.gave_up is not None or not self.is_loose(x):
            return None
        node = self.node_at(place := self.place_of(x))
        found: Any = None
        if part in ("shape", "size"):
            found = self._checked_lengths(node) if part == "shape" else math.prod(self._checked_lengths(node))
        elif part == "_offset" and place.parent is not None:
            root = self.root_of(place.buffer)
            distance = self.symbols.node(_distance, (node, self.node_at(root)), x._offset - root.form._offset)
            found = self.symbols.atom(distance) + root.form._offset
        elif part == "_strides" and is_symbolic and node in self.varying:
            found = self._strides_of(node)
        elif part != "_offset":
            self._pin_layout(node)
        if is_symbolic:
            return found
        self.symbols.pin_all_in(found)
        return None
