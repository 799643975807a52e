"""Recording the view rows."""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.sizes import is_symbol
from arrayx._dtypes import int64
from arrayx._ffi import set_scalar
from arrayx._graph.buffers import key_of
from arrayx._operands.conversion import as_scalar, is_array
from arrayx._procedures.statements import Value, values_in
from arrayx._procedures.writer import known
from arrayx._recording.geometry import WINDOWS, Window, arranged, index_within, located_in_flat
from arrayx._recording.lengths import agreed, are_same, plain
from arrayx._recording.numbers import Staged
from arrayx._recording.stand_ins import Held, StandIns, described
from arrayx.backend import CORE
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand

_VAST = 1 << 56  # elements
_ON_AXES = frozenset(("permute_dims", "matrix_transpose", "expand_dims", "flip"))
_MISFIT = "has a shape that does not fit"
_FLATS: dict[str, Array] = {}


def laid_out(dtype: DType, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Return a form with any strides, which are in bytes."""
    if (flat := _FLATS.get(dtype.name)) is None:
        flat = _FLATS[dtype.name] = CORE.empty(_VAST, dtype, META)
    return CORE.strided(flat, tuple(shape), tuple([stride // dtype.itemsize for stride in strides]), _VAST // 2)


def _moves(arg: Any) -> bool:
    if type(arg) is slice:
        return Value in (type(arg.start), type(arg.stop), type(arg.step))
    return any(map(_moves, arg)) if type(arg) is tuple else bool(values_in(arg))


def _is_one(n: Operand) -> bool:
    return type(n) is int and n == 1


def _stays_dense(held: Held, window: Window) -> bool:
    """Whether a window is row-major for any lengths: it may cut short its first long axis, and no other."""
    if not (held.is_dense if held.varies else CORE.is_contiguous(held.form)):
        return False
    own = [(step, n) for step, n in zip(window.steps, window.lengths, strict=True) if not _is_one(n)]
    axes = [axis for axis, n in enumerate(held.lengths) if not _is_one(n)][::-1][: len(own)][::-1]
    _, steps, lengths = arranged(held.lengths, axes)
    return [step for step, _ in own] == steps and all(map(are_same, [n for _, n in own[1:]], lengths[1:]))


class Views(StandIns):
    def _index(self, part: Any) -> Operand:
        """Return anything that Python takes for an integer."""
        if type(part) is int:
            return part
        if isinstance(part, Staged) and isinstance(part.value, int):
            return plain(self.writer.cast(part.number, int64))
        if is_array(part):
            if part.ndim or part.dtype.kind not in "iu":
                raise error(TypeError, "only a 0-d array of integers is an integer")
            return self.integer(part)
        return operator.index(part)

    def _indices(self, arg: Any) -> tuple[Operand, ...]:
        if is_array(arg) and arg.ndim == 1 and type(count := self.held(arg).lengths[0]) is int:
            return tuple([self._index(self._element(arg, (i,))) for i in range(count)])
        is_sequence = not is_symbol(arg) and hasattr(arg, "__len__") and getattr(arg, "ndim", True)
        return tuple(map(self._index, arg)) if is_sequence else (self._index(arg),)

    def _part(self, part: Any) -> Any:
        if type(part) is slice:
            return slice(*[None if end is None else self._index(end) for end in (part.start, part.stop, part.step)])
        return part if part is None or part is ... else self._index(part)

    def _parts(self, key: Any) -> tuple[Any, ...]:
        return tuple(map(self._part, key if isinstance(key, tuple) else (key,)))

    def is_followed(self, x: Array) -> bool:
        """Whether a transform that began within the body tracks an array."""
        return x._tracker is not None and x._tracker.level.rank > self.rank

    def _place(self, held: Held, parts: tuple[Any, ...]) -> list[Operand] | None:
        if len(parts) != len(held.lengths) or not all(type(part) in (int, Value) for part in parts):
            return None
        return [index_within(self.writer, i, n) for i, n in zip(parts, held.lengths, strict=True)]

    def _element(self, x: Array, parts: tuple[Any, ...]) -> Array | None:
        if (place := self._place(held := self.held(x), parts)) is None:
            return None
        return self.for_number(
            self.writer.load(self.memory(held), place) if place else self.operand(held, False), x.dtype
        )

    def stored(self, value: Any, dtype: DType) -> Value:
        """Return a number or a 0-d array as an assignment converts it."""
        if is_array(value):
            if value.dtype is not dtype:
                CORE.assign(CORE.empty((), dtype, META), self.held(value).form)
            return self.writer.cast(self.operand(self.held(value), value._is_scalar), dtype)
        if isinstance(value, Staged):
            CORE.assign(CORE.empty((), dtype, META), type(value.value)(0))
            return self.numbers.weak(value, dtype)
        CORE.assign(cell := CORE.empty((), dtype, self.device), as_scalar(value))
        return self.writer.number(CORE.item(cell), dtype)

    # Views

    def _moving(self, x: Array, held: Held, window: Window, read_only: bool = False) -> Array:
        value = self.writer.view(self.memory(held, x._is_scalar), *window)
        strides = [sum(map(operator.mul, step, held.form._strides)) for step in window.steps]
        varies = held.varies or Value in map(type, window.lengths)
        shape, is_dense = described(window.lengths), varies and _stays_dense(held, window)
        form = CORE.empty(shape, value.dtype, META) if is_dense else laid_out(value.dtype, shape, strides)
        view = self.stand_in(value, form, window.lengths, is_dense, read_only or x._read_only)
        if held.varies and not is_dense and sum(not _is_one(n) for n in window.lengths) > 1:
            self.held(view).varies = True  # in its strides, even if its lengths are known
        return set_scalar(view, x)

    def _real_view(self, x: Array, view: Array, held: Held, take: Callable[[Value], Value]) -> Array:
        if key_of(view) not in self._held:
            again = partial(self._taken, held, x._is_scalar, take)
            self.adopt(view, again(), view.shape).again = again
        return view

    def _taken(self, held: Held, is_scalar: bool, take: Callable[[Value], Value]) -> Value:
        return take(self.memory(held, is_scalar))

    def _is_real(self, held: Held, args: Any) -> bool:
        """Whether a view is the same in every turn. One that `no_grad` cuts off must be told from others."""
        state = self._state
        is_cut = state.cutoff > max(self.rank, state.innermost) and held.form.dtype.kind in "fc" and not state.batches
        return not (held.varies or is_cut or _moves(args))

    def _windowed(self, name: str, x: Array, held: Held, args: tuple[Any, ...]) -> Array:
        if name == "subview" and any(type(part) is slice and type(part.step) is Value for part in args[0]):
            raise self.refuse("takes a view whose step varies")
        if not self._is_real(held, args):
            if name in _ON_AXES or name == "diagonal":
                getattr(CORE, name)(held.form, *[0 if type(arg) is Value else arg for arg in args])
            return self._moving(x, held, WINDOWS[name](self.writer, held.lengths, *args), name == "broadcast_to")
        view = getattr(CORE, name)(self._own(x, held), *args)
        window = partial(WINDOWS[name], self.writer, held.lengths, *args)
        return self._real_view(x, view, held, lambda value: self.writer.view(value, *window()))

    def _own(self, x: Array, held: Held) -> Array:
        """Return a stand-in, where `x` may be the array from outside that it stands for."""
        if x._storage == held.handle._storage:
            return x
        own = CORE.broadcast_to(held.handle, held.form.shape) if x._read_only else CORE.subview(held.handle, ...)
        return set_scalar(own, x)

    def _alias(self, name: str, value: Value, args: tuple[Any, ...], dtype: DType, lengths: Sequence[Operand]) -> Value:
        return self.writer.add("alias", name, (value, *args), [Value(dtype, known(lengths))])[0]

    def _aliased(self, name: str, x: Array, held: Held, args: tuple[Any, ...]) -> Array:
        """`real`, `imag`, `view_as_real` and `bitcast`."""
        if name == "imag" and x.dtype.kind != "c":
            zero = self.for_number(self.stored(False, x.dtype), x.dtype)
            return self._windowed("broadcast_to", zero, self.held(zero), (held.lengths,))
        form = getattr(CORE, name)(held.form, *args)
        if name == "real" and x.dtype.kind != "c":
            return self._windowed("subview", x, held, ((...,),))
        if name in ("real", "imag") and x._is_scalar and not self.has_levels:
            part = self.writer.add("alias", name, (self.operand(held, True),), [Value(form.dtype)])[0]
            return self.for_number(part, form.dtype)
        lengths = (*held.lengths, 2) if name == "view_as_real" else held.lengths
        if name == "bitcast" and form.dtype.itemsize != x.dtype.itemsize:
            if type(held.lengths[-1]) is Value:
                raise self.refuse("views the bytes of an axis whose length varies")
            lengths = (*held.lengths[:-1], form.shape[-1])
        take = partial(self._alias, name, args=args, dtype=form.dtype, lengths=lengths)
        if name != "bitcast" and self._is_real(held, ()):
            return self._real_view(x, getattr(CORE, name)(self._own(x, held)), held, take)
        value = take(self.memory(held, x._is_scalar))
        alias = self.stand_in(value, form, lengths, name == "bitcast" and held.is_dense, x._read_only)
        self.held(alias).varies = held.varies
        return set_scalar(alias, x)

    def _strided(self, x: Array, held: Held, shape: Any, strides: Any, offset: Operand) -> Array:
        if held.varies or _moves((shape, strides, offset)):
            raise self.refuse("takes a view whose strides vary")
        view, (*lead, size) = CORE.strided(self._own(x, held), shape, strides, offset), held.lengths
        if (found := located_in_flat(size, shape, strides, offset)) is None:  # its windows overlap
            places = self._places(shape, [(offset, strides)])
            return self.doubt(self.memory(held), self._as_body(ops.gather, x, places, len(lead)))
        split, (starts, steps, _) = (*lead, *found[0]), found[1]
        kept = arranged(split, range(len(lead))).steps
        window = [0] * len(lead) + list(starts), [*kept, *[(0,) * len(lead) + step for step in steps]], view.shape

        def take(value: Value) -> Value:
            value = value if split == held.lengths else self._alias("reshape", value, (split, False), x.dtype, split)
            return self.writer.view(value, *window)

        return self._real_view(x, view, held, take)

    def _places(self, lengths: Sequence[Operand], lines: Sequence[tuple[Operand, Sequence[Operand]]]) -> list[Array]:
        """For each start and steps, return `start + j @ steps` for each `j` below the lengths."""
        wrap, shape = self.numbers.wrap, tuple([self.numbers.wrap(n) for n in lengths])

        def places(start: Operand, steps: Sequence[Operand]) -> Array:
            total = ops.full((), wrap(start), dtype=int64, device=self.device)
            for axis, step in enumerate(steps):
                if step != 0:
                    along = ops.arange(shape[axis], dtype=int64, device=self.device)
                    total = total + ops.expand_dims(along * wrap(step), tuple(range(1, len(shape) - axis)))
            return ops.broadcast_to(total, shape) if shape else total

        return [self._as_body(places, *line) for line in lines]

    def gathered(self, name: str, args: tuple[Any, ...], held: Held, lengths: Sequence[Operand]) -> Array:
        """Return a copy of what a view row gives, which has these lengths, by rows that any level can follow."""
        x, old = args[0], held.lengths
        if name == "real" and x.dtype.kind != "c":
            return self._as_body(ops.cast, x, x.dtype)  # type: ignore[no-any-return]
        if name not in WINDOWS and name != "reshape":
            raise self.refuse("takes a moving view of an array that a transform within it tracks")
        if not old:
            return self._as_body(ops.gather, self._as_body(ops.reshape, x, (1,)), self._places(lengths, [(0, ())]), 0)  # type: ignore[no-any-return]
        if name == "reshape":
            (flat,) = self._places(lengths, [(0, [self._size(lengths[i + 1 :]) for i in range(len(lengths))])])
            sizes = [(self.numbers.wrap(self._size(old[i + 1 :])), self.numbers.wrap(n)) for i, n in enumerate(old)]
            places = self._as_body(lambda: [flat] if len(old) == 1 else [flat // inner % n for inner, n in sizes])
        else:
            starts, steps, _ = WINDOWS[name](self.writer, old, *self._settings(name, args))
            places = self._places(lengths, [(start, [row[i] for row in steps]) for i, start in enumerate(starts)])
        return self._as_body(ops.gather, x, places, 0)  # type: ignore[no-any-return]

    def _size(self, lengths: Sequence[Operand]) -> Operand:
        return plain(reduce(partial(self.writer.exact, "multiply"), sorted(lengths, key=lambda n: type(n) is Value), 1))

    def _new_shape(self, lengths: Sequence[Operand], shape: Sequence[Operand]) -> tuple[Operand, ...]:
        """Check that a shape has as many elements as the lengths, and return it with a length for its -1."""
        writer, old = self.writer, list(lengths)
        given = [n for n in shape if type(n) is Value or n != -1]
        if len(given) < len(shape) - 1:
            raise error(ValueError, "only one length can be -1")
        for n in list(given):
            writer.check(writer.compute("greater" if len(given) < len(shape) else "greater_equal", n, 0), _MISFIT)
        new = list(given)
        for n in given:
            if (same := next((i for i, m in enumerate(old) if are_same(n, m) and m != 0), None)) is not None:
                old.pop(same)
                new.remove(n)
        if len(given) == len(shape):
            if not are_same(self._size(old), self._size(new)):
                agreed(writer, self._size(lengths), self._size(given))
            return tuple(shape)
        have, need = self._size([n for n in old if type(n) is int]), self._size(new)
        if type(need) is int and need and not have % need:
            rest = self._size([have // need, *[n for n in old if type(n) is Value]])
        else:
            agreed(writer, writer.exact("remainder", self._size(old), need), 0)
            rest = plain(writer.exact("floor_divide", self._size(old), need))
        return tuple([rest if type(n) is int and n == -1 else n for n in shape])

    def _row_major_copy(self, x: Array, held: Held) -> Array:
        raise NotImplementedError

    def _reshape(self, x: Array, held: Held, shape: tuple[Operand, ...], copy: bool | None) -> Array:
        is_static = not (held.varies or _moves(shape))
        form = CORE.reshape(held.form, shape, copy) if is_static else None
        shape = self._new_shape(held.lengths, shape) if form is None else form.shape
        long = [axis for axis, n in enumerate(held.lengths) if not _is_one(n)]
        new = [n for n in shape if not _is_one(n)]
        is_alike = len(new) == len(long) and all(map(are_same, new, [held.lengths[axis] for axis in long]))
        is_dense = held.is_dense if held.varies else CORE.is_contiguous(held.form)
        is_sure = is_alike or is_dense or len(long) == 1
        if copy or (form._is_root if form is not None else not is_sure):
            if copy is False:
                raise self.refuse("reshapes without a copy an array whose lengths vary")
            made = self._row_major_copy(x, held)
            made = self._reshape(made, self.held(made), shape, False)
            return made if copy or form is not None else self.doubt(self.memory(held), made)
        remaining = iter(long)
        window = arranged(held.lengths, [None if _is_one(n) else next(remaining) for n in shape]) if is_alike else None

        def take(value: Value) -> Value:
            if window is not None:
                return self.writer.view(value, *window)
            return self._alias("reshape", value, (shape, False), x.dtype, shape)

        if self._is_real(held, shape):
            return self._real_view(x, CORE.reshape(self._own(x, held), shape, False), held, take)
        if window is not None:
            return self._moving(x, held, window)
        if form is None:
            form = CORE.empty(described(shape), x.dtype, META)
            form = form if is_dense else laid_out(x.dtype, form.shape, [2 * stride for stride in form._strides])
        return set_scalar(self.stand_in(take(self.memory(held, x._is_scalar)), form, shape, is_dense, x._read_only), x)

    def _settings(self, name: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the other arguments of a row in `WINDOWS`."""
        if name in ("subview", "broadcast_to", "diagonal"):
            return ({"subview": self._parts, "broadcast_to": self._indices, "diagonal": self._index}[name](args[1]),)
        if _moves(axes := tuple([None if arg is None else self._indices(arg) for arg in args[1:]])):
            raise self.refuse("has an axis that varies")
        return axes

    def _view(self, name: str, args: tuple[Any, ...]) -> Array:
        x, held = args[0], self.held(args[0])
        if name == "reshape":
            return self._reshape(x, held, self._indices(args[1]), None if args[2] is None else bool(args[2]))
        if name == "strided":
            return self._strided(x, held, self._indices(args[1]), self._indices(args[2]), self._index(args[3]))
        if name in WINDOWS:
            return self._windowed(name, x, held, self._settings(name, args))
        return self._aliased(name, x, held, args[1:])

    def on_detach(self, x: Array) -> Array | None:
        if x.dtype.kind not in "fc" or x.device is META:
            return None
        held = self.held(x)
        if x._is_scalar or held.is_fixed:
            number = self.writer.add("alias", "detach", (self.operand(held, True),), [Value(x.dtype)])[0]
            return set_scalar(self._array_for(number), x)
        value = self._alias("detach", self.memory(held), (), x.dtype, held.lengths)
        alias = self.stand_in(value, held.form, held.lengths, held.is_dense, x._read_only)
        self.held(alias).varies = held.varies
        return set_scalar(alias, False)
