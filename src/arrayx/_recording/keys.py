"""Indexing by integers, slices, None and `...`. Keys with arrays go the usual way, which ends in rows."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import Symbol
from arrayx._operands.conversion import is_array, is_numpy
from arrayx._operands.picks import as_pick
from arrayx._procedures.statements import Value
from arrayx._recording.lengths import sliced
from arrayx._recording.numbers import Staged
from arrayx._recording.views import Views
from arrayx.devices import META

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Operand


class Keys(Views):
    def _is_basic(self, part: Any) -> bool:
        kind = type(part)
        if kind is int or kind is slice or part is None or part is ...:
            return True
        if issubclass(kind, Symbol):
            return type(part.value) is int
        if is_array(part):
            return part._is_scalar and part.dtype.kind in "iu" and not self.is_followed(part)
        return is_numpy(part, "integer")

    def _basic(self, x: Array, key: Any) -> tuple[Any, ...] | None:
        parts = key if type(key) is tuple else (key,)
        if x._is_scalar or x._is_hooked or x.device is META or not all(map(self._is_basic, parts)):
            return None
        return tuple(map(self._part, parts))

    def _stepping(self, x: Array, parts: tuple[Any, ...]) -> tuple[Array, int, Operand, Value, Operand] | None:
        """For a key whose step varies, return the view that has all of that axis, the axis, and the range along it."""
        places = [i for i, part in enumerate(parts) if type(part) is slice and type(part.step) is Value]
        if not places:
            return None
        part, before, after = parts[places[0]], parts[: places[0]], parts[places[0] + 1 :]
        view = self._windowed("subview", x, self.held(x), ((*before, slice(None), *after),))
        is_counted_back = any(each is ... for each in before)
        axis = sum(each is None or type(each) is slice for each in (after if is_counted_back else before))
        axis = view.ndim - 1 - axis if is_counted_back else axis
        self.writer.check(self.writer.compute("greater", part.step, 0), "has a step that varies and is not positive")
        start, count = sliced(self.writer, part.start, part.stop, part.step, self.held(view).lengths[axis])
        return view, axis, start, part.step, count

    def _positions(self, start: Operand, step: Value, count: Operand) -> Array:
        return self._places((count,), [(start, (step,))])[0]

    def _with_scalars(self, key: Any) -> tuple[Any, ...] | None:
        """Return a key with arrays for its staged integers, if it has any. All levels can follow those."""
        parts = key if type(key) is tuple else (key,)
        if not any(isinstance(part, Staged) for part in parts):
            return None
        return tuple([self._array_for(part.number) if isinstance(part, Staged) else part for part in parts])

    def _read(self, x: Array, key: Any) -> Array | None:
        if self.is_followed(x):
            return None if (arrays := self._with_scalars(key)) is None else self._as_body(operator.getitem, x, arrays)
        if (parts := self._basic(x, key)) is None:
            return None
        if (element := self._element(x, parts)) is not None:
            return element
        if (stepping := self._stepping(x, parts)) is None:
            return self._windowed("subview", x, self.held(x), (parts,))
        view, axis, indices = stepping[0], stepping[1], (self._positions(*stepping[2:]),)
        return self._as_body(lambda: as_pick(ops.gather(view, indices, axis), view, indices, axis))  # type: ignore[no-any-return]

    def _write(self, x: Array, key: Any, value: Any) -> bool:
        """Return whether it has done `x[key] = value`. What is linked to a pick, or saved, goes the usual way."""
        if self.is_followed(x) or (is_array(value) and (self.is_followed(value) or value._is_hooked)):
            if (arrays := self._with_scalars(key)) is not None:
                self._as_body(operator.setitem, x, arrays, value)
            return arrays is not None
        if x._read_only or (parts := self._basic(x, key)) is None:
            return False
        held, is_number = self.held(x), not (is_array(value) and value.ndim)
        own = self._own(x, held)
        is_plain = is_number and own._origin is None and not own._picks
        if is_plain and (place := self._place(held, parts)) is not None:
            number = self.stored(value, x.dtype)
            self.writer.store(self.target(x), place, number)
        elif (stepping := self._stepping(x, parts)) is None:
            self._as_body(ops.assign, self._windowed("subview", x, held, (parts,)), value)
        elif is_plain and stepping[0].ndim == 1:
            (view, _, start, step, count), number, writer = stepping, self.stored(value, x.dtype), self.writer
            target = self.target(view)

            def turn(i: Value) -> list[Operand]:
                writer.store(target, [writer.exact("add", start, writer.exact("multiply", i, step))], number)
                return []

            writer.loop((0, count, 1), [], turn)
        else:
            self._as_body(ops.place, stepping[0], (self._positions(*stepping[2:]),), stepping[1], value)
        return True
