"""How a stage takes arrays from outside and Python's data, and answers where Python needs their values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import package_of
from arrayx._base.sizes import is_symbol, replaced
from arrayx._control.recorder import Recorder, Unobserved
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete, is_batched, local, new_rank
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dtypes import int64
from arrayx._ffi import Handle, active, give_memory, hollow, set_pending, set_scalar
from arrayx._graph.buffers import key_of
from arrayx._graph.hosts import Host, current_host
from arrayx._procedures.statements import Value
from arrayx._recording.constants import evaluated
from arrayx._recording.draws import Draws
from arrayx._recording.numbers import DTYPES, Staged
from arrayx._recording.outside import Inputs, may_overlap
from arrayx._recording.stand_ins import asker, is_new, memory_of
from arrayx._table import ROWS
from arrayx.backend import CORE
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

    from arrayx._base.typing import Array
    from arrayx._procedures.writer import Writer
    from arrayx._recording.stand_ins import Held
    from arrayx.devices import Device

_WIDEST = {"b": DTYPES[bool], "i": int64, "u": int64, "f": DTYPES[float], "c": DTYPES[complex]}
# These hand what `item` gives them to the user. Other code of ours would go by its example.
_GIVING_NUMBERS = ("arrayx._numpy.closeness", "arrayx.numpy._numbers", "arrayx.numpy.random")


class Closing(Draws):
    def __init__(self, writer: Writer | None = None, device: Device = CPU) -> None:
        super().__init__(writer, device, new_rank())
        state, self.parent = local.state, current_host() if writer is None else None
        self.root: Host = self.parent.root if isinstance(self.parent, Recorder) else self.parent or Unobserved()
        self._around = active.modes, state.fence, state.batches, state.checkpoint
        self._is_alone, self.is_batched = writer is not None, bool(state.batches)
        self.inputs = Inputs(self._is_operand, self.outside, self.refuse)
        self._closed: dict[Hashable, Held] = {}
        self._shifts: dict[Hashable, list[tuple[int, int]]] = {}  # for a storage from outside, stand-ins and offsets
        self._varying: dict[int, Value] = {}
        # Why it must not be differentiated, and under True, why it must not be batched.
        self.unfit: dict[bool, str] = {}

    def outside(self, function: Callable[..., Any], *args: Any) -> Any:
        state = local.state
        before = active.modes, state.fence, state.batches, state.checkpoint
        try:
            active.modes, state.fence, state.batches, state.checkpoint = self._around
            return function(*args)
        finally:
            active.modes, state.fence, state.batches, state.checkpoint = before

    def _within(self, function: Callable[..., Any], *args: Any) -> Any:
        modes, was_on = active.modes, self.root.suspend()
        try:
            active.modes = ()
            return function(*args)
        finally:
            active.modes = modes
            if was_on:
                self.root.resume()

    def is_foreign(self, x: Array) -> bool:
        if (tracker := x._tracker) is not None:
            return tracker.level.rank < self.rank  # type: ignore[no-any-return]
        return x._storage not in self._storages and x.device is not META

    # Arrays from outside

    def may_share(self, x: Value, y: Value) -> bool:
        if (first := self.outside_array(x)) is not None and (second := self.outside_array(y)) is not None:
            return may_overlap(first, second)
        return x is y or not all(each in self.inputs.all or is_new(each) for each in (x, y))

    def _known(self, x: Array) -> Array | None:
        if x._tracker is not None or (x._is_pending and self.parent is None):
            return None
        return x if self.parent is None else self.outside(self.parent.known, x)

    def _is_operand(self, x: Array) -> bool:
        return self.parent is None or is_batched(x) or self.parent.has_met(concrete(x))

    def _close(self, x: Array) -> Held:
        if self.is_followed(x):
            raise self.refuse("keeps an array that a transform within it tracks")
        if not self.is_foreign(x):
            raise self.refuse("uses an array on `meta`" if x.device is META else "takes a view behind the trace's back")
        if x._is_hooked or x._deleted or (x._tracker and not x._tracker.level.alive):
            raise self.refuse("uses an array that has more or less than its values")
        if x.device is not self.device:
            raise self.refuse("uses another device")
        if (held := self._has_view(x)) is not None:
            return held
        around = self.outside(self.parent.local, x) if isinstance(self.parent, Recorder) else x
        held = self._closed[x._tracker, key_of(x)] = self._closed.get((around._tracker, key_of(around))) or self._new(
            around
        )
        shift = held.handle._storage, held.handle._offset - x._offset
        self._shifts.setdefault((x._tracker, x._storage), []).append(shift)
        self._kept.append(x)
        return held

    def _has_view(self, x: Array) -> Held | None:
        """A level takes its own view of an array from outside, after showing the stage the same one."""
        storage, offset, *layout = key = key_of(x)
        if (held := self._closed.get((x._tracker, key))) is not None:
            return held
        shifts = self._shifts.get((x._tracker, storage), ()) if self.has_levels or self._state.batches else ()
        return next(filter(None, (self._held.get((own, offset + shift, *layout)) for own, shift in shifts)), None)

    def _new(self, x: Array) -> Held:
        """The parameter belongs to no block, and is not cut off."""
        self.outside(hollow, x)
        values = x if self._is_alone else self._known(x) if x._is_scalar and self.parent is not None else None
        again = None if values is None else partial(self._constant, values)
        value = again() if again else self.inputs.add(x, Value(x.dtype, None if x._is_scalar else x.shape))
        held = self.held(self.stand_in(value, hollow(x), x.shape))
        held.is_fixed, held.again = value.shape is None, again
        self._closed[x._tracker, key_of(x)] = held
        self._kept.append(x)
        return held

    def _constant(self, x: Array) -> Value:
        """Write the elements of an array, for a procedure that can have no more parameters."""
        if x._is_pending or x._tracker is not None:
            raise self.refuse("uses an array from outside")
        if not x.ndim:
            return self.writer.number(CORE.item(x), x.dtype)
        value = self.writer.new("empty", (x.size,), x.dtype, self.device)
        for i, number in enumerate(CORE.reshape(x, -1, None).tolist()):
            self.writer.store(value, (i,), self.writer.number(number, x.dtype))
        return value if x.ndim == 1 else self._alias("reshape", value, (x.shape, False), x.dtype, x.shape)

    def outside_array(self, value: Value) -> Array | None:
        source = value in self.inputs.all and self.inputs.all[value].source
        return source if isinstance(source, Handle) else None  # type: ignore[return-value]

    def varying_value(self, number: Any) -> Value | None:
        """Return the parameter for a number that differs between calls."""
        if self.parent is None or type(number) not in (int, float):
            return None
        if id(number) not in self._varying:
            if (x := self.outside(self.root.varying_input, number)) is None:
                return None
            self._kept.append(number)
            self._varying[id(number)] = self.value_of(x)
        return self._varying[id(number)]

    def _index(self, part: Any) -> Any:
        if is_symbol(part) and not isinstance(part, Staged):  # of the trace, whose procedures have known lengths
            return self.outside(part.pinned)
        return super()._index(part)

    def _part(self, part: Any) -> Any:
        """An index that differs between calls is a parameter."""
        if is_symbol(part) and not isinstance(part, Staged) and self.parent is self.root:
            x = self.outside(partial(ops.full, (), part, dtype=int64, device=self.device))
            return self.integer(set_scalar(x, True))
        return super()._part(part)

    # Arrays that the body makes of Python's and NumPy's data

    def on_literal(self, x: Array, source: Any = None) -> None:
        if x.device is META:
            return
        if source is not None:
            replaced(source, self.numbers.pinned, lambda each: isinstance(each, Staged))
        if self.parent is not None:
            self.outside(listeners.on_literal, x, source)
        if not x.ndim and self._known(x) is not None:
            self.adopt(x, self.writer.number(CORE.item(x), x.dtype), ())
            return
        held = self.held(x)
        value = self.operand(held, x._is_scalar)
        if x.ndim:
            value = self.writer.add("row", "cast", (value, x.dtype, False), [value.like()])[0]
        self.adopt(x, value, x.shape)

    def on_import(self, x: Array, source: Any) -> Array | None:
        imported = self.outside(listeners.on_import, x, source)
        x = x if imported is None else imported
        if not x.ndim and type(source).__name__ != "ndarray" and self._known(x) is not None:
            return self._array_for(self.writer.number(CORE.item(x), x.dtype))
        if self.is_foreign(x) and not self.root.is_outside(source):
            self.frozen[memory_of(self.held(x).value)] = "writes to an array that NumPy shares"
        return imported  # type: ignore[no-any-return]

    # What needs values

    def _known_input(self, value: Value) -> Array | None:
        return None if (x := self.outside_array(value)) is None else self._known(x)

    def _values_of(self, x: Array) -> Array | None:
        """Return the values of an array that are the same in every turn and call. It can then no longer be written."""
        held = self.held(concrete(x) if self.is_followed(x) else x)
        if held.varies or is_batched(x):
            return None
        found = apart_from_modes(evaluated, self.operand(held, x._is_scalar), self._known_input, self.device)
        if found is None or any(self.may_share(x, y) for x in found[1] for y in self.written):
            return None
        self.frozen.update(dict.fromkeys(found[1], "writes to an array whose values Python has read"))
        return found[0]

    def known_item(self, x: Array) -> Any:
        if (values := self._values_of(x)) is not None:
            return CORE.item(values)
        frame = asker()
        above = frame.f_back or frame
        is_passed_on = package_of(above) != "arrayx" or above.f_globals["__name__"] in _GIVING_NUMBERS
        if frame.f_code.co_name != "item" or not is_passed_on or self.held(x).varies or x.size != 1:
            raise self.refuse(f"needs {ROWS['item'].needs}")
        source = self.held(x).value.source
        if (
            x.dtype.kind in "fc"
            and package_of(above) != "arrayx"
            and not (self.writer.is_cut or (source and source.name == "detach"))
        ):
            self.unfit[False] = "takes the `item` of an array that may have a derivative"
        x = self._as_body(ops.reshape, x, ())
        if x.dtype.kind in "iu":
            return self.numbers.wrap(self.integer(x))
        number = self.writer.cast(self.operand(self.held(x), True), _WIDEST[x.dtype.kind])
        if x.dtype.kind in "fc":
            number = self.writer.add("alias", "detach", (number,), [number.like()])[0]
        return self.numbers.wrap(number)

    def on_read(self, x: Array) -> None:
        if x.device is META:
            return
        if (values := self._values_of(x)) is None:
            raise self.refuse("needs the values of an array")
        if not self.is_foreign(x) and (root := self._storages[concrete(x)._storage]).is_hollow:
            if x._read_only:
                raise self.refuse("needs the values of an array")
            give_memory(root.handle, None)
            set_pending(root.handle, False)
            CORE.assign(set_scalar(CORE.subview(concrete(x), ...), False), values)

    def on_branch(self, condition: Array) -> bool | None:
        """arrayx's own functions branch for errors and for rare values, so the procedure checks that there are none."""
        if (values := self._values_of(condition)) is not None:
            return bool(CORE.item(values))
        holds = self.operand(self.held(condition), True)
        self.writer.check(self.writer.compute("logical_not", holds), "has arrayx branch on values")
        return False
