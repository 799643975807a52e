"""Recording the rows that compute and write."""

from __future__ import annotations

from contextlib import suppress
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx._base.callers import package_of
from arrayx._base.errors import error
from arrayx._base.sizes import with_pinned
from arrayx._dispatch.levels import VIEWS, concrete, is_batched
from arrayx._dtypes import as_dtype, float64, int64, promote
from arrayx._dtypes import bool as bool_
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import as_scalar, is_array, is_weak
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value, substituted, values_in
from arrayx._procedures.writer import known
from arrayx._recording.geometry import Window, arranged
from arrayx._recording.keys import Keys
from arrayx._recording.lengths import DISAGREE, agreed, as_length, broadcast, counted, is_at_most_one, plain, planned
from arrayx._recording.numbers import KINDS, Staged
from arrayx._recording.stand_ins import ANY_LENGTH, Held, asker, described, number_form
from arrayx._recording.views import laid_out
from arrayx._rules.compositions import run_composed
from arrayx._table import ROWS
from arrayx.backend import CORE
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand

OPERANDS = ("array", "operand", "arrays")
# The parameters that may vary, and of those, the ones that are lengths. None decides a dtype or a number of axes.
_LENGTHS = {
    **dict.fromkeys(("empty", "zeros", "ones", "full", "philox_at"), ("shape",)),
    **dict.fromkeys(("fft_c2c", "fft_r2c", "fft_c2r"), ("n",)),
    "eye": ("n_rows", "n_cols"),
    "linspace": ("num",),
}
_SETTINGS = {
    **dict.fromkeys(("fft_c2c", "fft_r2c", "fft_c2r"), ("scale",)),
    "arange": ("start", "stop", "step"),
    "eye": ("k",),
    "full": ("fill_value",),
    "linspace": ("start", "stop"),
}
_FLAGS, _COPYING_IF_NOT = "arrayx._array.memory", ("astype", "ravel", "_in_order")  # who asks for `is_contiguous`
_EXAMPLES: dict[str, Any] = {"b": True, "i": 1, "u": 1, "f": 1.0, "c": 1 + 0j}


def _sized(held: Held, lengths: Sequence[int]) -> Array:
    """Return a form with other lengths, and its axes in the same order."""
    if not held.varies:
        return held.form
    if held.is_dense or (len(lengths) == 1 and held.form._strides[0]):
        return CORE.empty(tuple(lengths), held.form.dtype, META)
    strides, step = list(held.form._strides), held.form.dtype.itemsize
    for axis in sorted(range(len(strides)), key=lambda axis: (abs(strides[axis]), -axis)):
        if strides[axis] or type(held.lengths[axis]) is Value:
            strides[axis], step = step, step * max(lengths[axis], 1)
    return laid_out(held.form.dtype, lengths, strides)


def _is_comparison(name: str) -> bool:
    return (formula := ROWS[name].formula) is not None and formula.category.result == "bool"


class Rows(Keys):
    _asked: Value | None = None  # an array that was said not to be contiguous, though in some turns it may be

    def known_item(self, x: Array) -> Any:
        """Return the element of an array, which must be the same in every turn."""
        raise NotImplementedError

    # Arguments

    def _scalar(self, arg: Any) -> Operand:
        if isinstance(arg, Staged):
            return arg.number
        if not is_array(arg):
            return as_scalar(arg)
        if arg.ndim or self.is_followed(arg):
            raise error(TypeError, "expected a plain number")
        if arg.dtype.kind in "iu":
            return self.integer(arg)
        number = self.operand(self.held(arg), arg._is_scalar)
        return self.writer.cast(number, float64) if arg.dtype.kind == "f" else number

    def _argument(self, name: str, param: Any, arg: Any) -> Any:
        """Return an argument with a record for each array, and a value for each number that varies."""
        role = param.role
        if role in OPERANDS:
            return tuple(map(self.held, arg)) if role == "arrays" else self.held(arg) if is_array(arg) else arg
        if arg is None or role in ("device", "str", "op"):
            return arg
        if role in ("dtype", "bool"):
            return as_dtype(arg) if role == "dtype" else bool(with_pinned(arg))
        read = self._indices if role == "ints" else self._scalar if role in ("scalar", "float") else self._index
        given = read(arg)
        if param.name in _LENGTHS.get(name, ()):
            for n in values_in(given):
                self.writer.check(self.writer.compute("greater_equal", n, 0), "has a negative length")
        elif values_in(given) and param.name not in _SETTINGS.get(name, ()):
            raise self.refuse(f"gives {name} an argument `{param.name}` that differs between turns")
        return given

    def _plan(self, name: str, args: Sequence[Any], trial: dict[Value, int]) -> Sequence[Array]:
        def tried(arg: Any, is_length: bool) -> Any:
            if type(arg) is Held:
                return _sized(arg, substituted(arg.lengths, trial))
            if type(arg) is Value:
                return trial[arg] if is_length else _EXAMPLES[arg.dtype.kind]
            return tuple([tried(item, is_length) for item in arg]) if type(arg) is tuple else arg

        row, lengths = ROWS[name], _LENGTHS.get(name, ())
        given = [tried(arg, param.name in lengths) for param, arg in zip(row.params, args, strict=True)]
        forms = getattr(CORE, name)(*given[:-1], META if row.kind == "defdevice" else given[-1])
        return () if forms is None else forms if type(forms) is tuple else (forms,)

    def _planned(self, name: str, args: Sequence[Any]) -> tuple[Sequence[Array], list[list[Any]]]:
        """Return the forms of a row's results, and their lengths, with None for those that only it can tell."""
        met: list[Operand] = []
        for param, arg in zip(ROWS[name].params, args, strict=True):
            for item in arg if type(arg) is tuple else (arg,):
                met += item.lengths if type(item) is Held else [item] * (param.name in _LENGTHS.get(name, ()))
        if Value not in map(type, met):
            forms = self._plan(name, args, {})
            return forms, [list(form.shape) for form in forms]
        if (found := planned(self.writer, partial(self._plan, name, args), met)) is None:
            raise self.refuse(f"gives {name} arrays whose lengths cannot agree")
        return found

    def _values(self, args: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        def read(arg: Any, x: Any) -> Any:
            if type(arg) is tuple and arg and type(arg[0]) is Held:
                return tuple(map(read, arg, x))
            return self.operand(arg, x._is_scalar) if type(arg) is Held else arg

        return list(map(read, args, given))

    def _results(self, name: str, args: Sequence[Any], forms: Sequence[Array], shapes: list[list[Any]]) -> list[Array]:
        pairs = zip(forms, shapes, strict=True)
        results = self.writer.add("row", name, args, [Value(y.dtype, known(own) or None) for y, own in pairs])
        made = []
        for value, form, own in zip(results, forms, shapes, strict=True):
            lengths = [self.writer.length(value, axis) if n is None else n for axis, n in enumerate(own)]
            made.append(self.stand_in(value, form, tuple(lengths)))
        return made

    # Python's numbers as operands

    def _weak_dtype(self, name: str, args: Sequence[Any], place: int) -> DType:
        """Return the dtype of a scalar that gives an elementwise row the result that a number of Python's would."""

        def result(*given: Any) -> DType:
            return getattr(CORE, name)(*given).dtype  # type: ignore[no-any-return]

        own = args[place].number.dtype
        forms: list[Any] = [
            number_form(x.dtype) if is_array(x) else _EXAMPLES[x.number.dtype.kind] if isinstance(x, Staged) else x
            for x in args
        ]
        dtypes = [x.dtype for x in forms[name == "where" :] if is_array(x)]
        if not dtypes or (name == "where" and not place):
            return own  # type: ignore[no-any-return]
        wanted = result(*forms)
        common: Any = reduce(promote, [x for x in forms[name == "where" :] if not is_array(x)], reduce(promote, dtypes))
        if common.kind in "iu" and (_is_comparison(name) or wanted.kind in "fc"):
            common = own if _is_comparison(name) else wanted
        for dtype in common, own:
            with suppress(TypeError):
                if result(*forms[:place], number_form(dtype), *forms[place + 1 :]) is wanted:
                    return dtype  # type: ignore[no-any-return]
        raise self.refuse(f"gives {name} a number that differs between turns")

    def on_symbols(self, name: str, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Return a row's arguments with scalars in place of the operands that are staged numbers."""
        row, given = ROWS[name], list(args)
        for place, (param, arg) in enumerate(zip(row.params, args, strict=True)):
            if not isinstance(arg, Staged) or param.role not in OPERANDS:
                continue
            if row.formula:
                number = self.numbers.weak(arg, self._weak_dtype(name, args, place))
            elif name == "update":
                CORE.update(number_form(args[0].dtype), args[1], _EXAMPLES[arg.number.dtype.kind])
                number = self.numbers.weak(arg, self._weak_dtype(args[1], (args[0], arg), 1))
            elif param.role == "operand" and row.targets == 1:
                number = self.stored(arg, args[0].dtype)
            elif param.role == "array":
                number = arg.number
            else:
                raise self.refuse(f"gives {name} a number that differs between turns")
            given[place] = self.for_number(number, number.dtype)
        pairs = zip(row.params, given, strict=True)
        return tuple([arg if param.role not in OPERANDS else with_pinned(arg) for param, arg in pairs])

    # Rows

    def _spread(self, x: Array, lengths: Sequence[Operand]) -> Array:
        """Broadcast by a view the axes whose length is 1 in all but the turns that have no elements."""
        held, writer = self.held(x), self.writer
        if not any(map(is_at_most_one, held.lengths)):
            return x
        wanted = lengths[max(len(lengths) - len(held.lengths), 0) :]
        pairs = list(zip(held.lengths, (*held.lengths[: len(held.lengths) - len(wanted)], *wanted), strict=True))
        axes = [i for i, (own, n) in enumerate(pairs) if is_at_most_one(own) and interval(n)[1] > 1]
        for own, n in (pairs[axis] for axis in axes):
            writer.check(writer.compute("greater_equal", own, writer.compute("minimum", n, 1)), DISAGREE)
        starts, steps, _ = arranged(held.lengths, [None if i in axes else i for i in range(len(pairs))])
        window = Window(starts, steps, tuple([pair[i in axes] for i, pair in enumerate(pairs)]))
        return self._moving(x, held, window, True) if axes else x

    def _elementwise(self, name: str, args: Sequence[Any]) -> Array:
        records, lengths = [self.held(x) if is_array(x) else None for x in args], None
        if any(held and held.varies for held in records):
            lengths = broadcast(self.writer, [held.lengths for held in records if held])
            args = [
                self._spread(x, lengths) if held and held.varies else x for x, held in zip(args, records, strict=True)
            ]
            records = [self.held(x) if is_array(x) else None for x in args]
        pairs = zip(args, records, strict=True)
        operands = [_exactly(x) if held is None else self.operand(held, x._is_scalar) for x, held in pairs]
        if not any(held and held.lengths for held in records):
            number = self.writer.compute(name, *operands)
            return self.for_number(number, number.dtype if type(number) is Value else self._folded(name, operands))
        forms = [x if held is None else held.form for x, held in zip(operands, records, strict=True)]
        for place, held in enumerate(records):
            if held and held.varies and lengths:
                axes = zip(held.lengths, described(lengths[len(lengths) - len(held.lengths) :]), strict=True)
                forms[place] = _sized(held, [n if type(own) is Value else own for own, n in axes])
        form = getattr(CORE, name)(*forms)
        return self._results(name, operands, [form], [list(lengths or form.shape)])[0]

    @staticmethod
    def _folded(name: str, operands: Sequence[Operand]) -> DType:
        return getattr(CORE, name)(*[number_form(x.dtype) if type(x) is Value else x for x in operands]).dtype  # type: ignore[no-any-return]

    def _cast(self, x: Array, dtype: Any, row_major: Any) -> Array:
        held, asked, self._asked = self.held(x), self._asked, None
        form, value = CORE.cast(held.form, dtype, row_major), self.operand(held, x._is_scalar)
        if held.lengths:
            copy = self._results("cast", (value, form.dtype, bool(row_major)), [form], [list(held.lengths)])[0]
            return self.doubt(value, copy) if asked is value else copy
        if form.dtype is value.dtype and value in self.on_dtype:  # which may be a copy that keeps the dtype
            self.on_dtype[value]()
        if self.writer.is_cut and form.dtype is value.dtype and form.dtype.kind in "fc":
            value = self.writer.add("alias", "detach", (value,), [value.like()])[0]
        return set_scalar(self.for_number(self.writer.cast(value, form.dtype), form.dtype), x)

    def on_extreme(self, name: str, first: Any, second: Any) -> Any:
        found = self.writer.compute(name, self._index(first), self._index(second))
        return as_length(self.numbers, plain(found))

    def on_plan(self, name: str, args: tuple[Any, ...]) -> tuple[Any] | None:
        """The rows that then do the work are checked as they come. A reshape is asked for as it is."""
        arrays = [concrete(x) for x in args if is_array(x) and not is_batched(x)]
        if not any(self.held(x).varies for x in arrays) and not (
            name == "reshape" and values_in(self._indices(args[1]))
        ):
            return None
        if name == "update":
            CORE.update(
                number_form(args[0].dtype), args[1], number_form(args[2].dtype) if is_array(args[2]) else args[2]
            )
        return (CORE.subview(number_form(args[0].dtype), ...),)

    def _row_major_copy(self, x: Array, held: Held) -> Array:
        return self._cast(x, x.dtype, True)

    def _is_contiguous(self, x: Array) -> bool:
        if not (held := self.held(x)).varies:
            return CORE.is_contiguous(held.form)
        frame = asker()
        if not held.is_dense and (package_of(frame) != "arrayx" or frame.f_globals["__name__"] == _FLAGS):
            raise self.refuse("needs the layout of an array whose lengths vary")
        self._asked = held.value if not held.is_dense and frame.f_code.co_name in _COPYING_IF_NOT else None
        return held.is_dense

    def _full(self, shape: tuple[Operand, ...], fill: Any, given: Any, dtype: DType | None) -> Array:
        """A number that varies is assigned, so that derivatives pass through it."""
        example = _EXAMPLES[fill.dtype.kind] if type(fill) is Value else fill
        form = CORE.full(described(shape), example, dtype, META)
        if type(fill) is not Value and (varying := self.varying_value(given)) is not None:
            fill = varying
        if type(fill) is Value:
            number = self.numbers.weak(Staged(self.numbers, fill, example), form.dtype)
        elif shape:
            return self._results("full", (shape, fill, form.dtype, self.device), [form], [list(shape)])[0]
        else:
            number = CORE.item(CORE.full((), fill, dtype, self.device))
        if not shape:
            return self.for_number(number, form.dtype)
        self.writer.add("write", "assign", (value := self.writer.new("empty", shape, form.dtype, self.device), number))
        return self.stand_in(value, form, shape)

    def _arange_length(self, start: Operand, stop: Operand | None, step: Operand) -> Operand | None:
        start, stop = (0, start) if stop is None else (start, stop)
        if type(step) is not int or not all(
            type(n) is int or (type(n) is Value and n.dtype is int64) for n in (start, stop)
        ):
            return None
        return counted(
            self.writer, self.writer.exact("subtract", *((stop, start) if step > 0 else (start, stop))), abs(step)
        )

    def _correlated(self, x: Held, weights: Held) -> tuple[Sequence[Array], list[list[Any]]]:
        """`correlate` needs of its lengths only that they are in order."""
        if not (x.varies or weights.varies) or len(x.lengths) != 1 or len(weights.lengths) != 1:
            return self._planned("correlate", (x, weights))
        writer, (length,), (count,) = self.writer, x.lengths, weights.lengths
        writer.check(writer.compute("greater", count, 0), DISAGREE)
        writer.check(writer.compute("greater_equal", length, count), DISAGREE)
        dtype = CORE.correlate(*[CORE.empty(1, each.form.dtype, META) for each in (x, weights)]).dtype
        lengths = [writer.exact("add", writer.exact("subtract", length, count), 1)]
        return [CORE.empty(described(lengths), dtype, META)], [lengths]

    def _from_values(self, name: str, args: list[Any], values: list[Any]) -> Array:
        """`compress`, `coordinates` and `repeat_indices`, whose last length only they can tell."""
        x, dtype = args[0], args[0].form.dtype if name == "compress" else int64
        if name == "compress":
            if args[1].form.dtype is not bool_ or len(args[1].lengths) != len(x.lengths):
                raise error(IndexError, "the mask does not match the array")
            for n, m in zip(x.lengths, args[1].lengths, strict=True):
                agreed(self.writer, n, m)
        elif not x.lengths or (name == "repeat_indices" and (len(x.lengths) > 1 or x.form.dtype.kind not in "biu")):
            raise error(ValueError, f"{name} does not take this array")
        lead = [len(x.lengths)] * (name == "coordinates")
        value = self.writer.add("row", name, values, [Value(dtype, (*lead, None))])[0]
        count = self.writer.length(value, len(lead))
        if name != "repeat_indices" and not x.varies:
            count.high = max(x.form.size, 1)
        return self.stand_in(value, CORE.empty(described((*lead, count)), dtype, META), (*lead, count))

    def _assignment(self, name: str, given: tuple[Any, ...], args: list[Any]) -> None:
        x, value, held, writer = given[0], given[-1], args[0], self.writer
        if x._read_only:
            raise error(ValueError, "this array is read-only")
        if name == "assign" and type(args[1]) is Held and args[1].value is held.value and held.lengths:
            return  # the end of `x[key] += y`
        if name in ("assign", "update") and (type(args[-1]) is not Held or args[-1].lengths in ((), held.lengths)):
            self._plan(name, args, dict.fromkeys(values_in(held.lengths), ANY_LENGTH))
        else:
            self._planned(name, args)
        is_element = name in ("place", "accumulate") and len(given[1]) == len(held.lengths)
        if is_element and not any(is_array(each) and each.ndim for each in (*given[1], value)):
            parts = tuple(map(self._index, given[1]))
            value = value if name == "place" else self._elementwise("add", (self._element(x, parts), value))
            writer.store(self.target(x), self._place(held, parts) or (), self.stored(value, x.dtype))
            return
        if held.lengths or (is_array(value) and value.ndim) or name not in ("assign", "update"):
            operands = self._values(args[1:], given[1:])
            writer.add("write", name, (self.target(x), *[_exactly(y) if is_weak(y) else y for y in operands]))
            return
        target = self.target(x)
        if name == "update":
            value = self._elementwise(given[1], (x, value))
        writer.store(target, (), self.stored(value, x.dtype))

    def _record(self, name: str, given: tuple[Any, ...]) -> Any:
        row = ROWS[name]
        if row.formula:
            return self._elementwise(name, given)
        if name in VIEWS or name == "bitcast":
            return self._view(name, given)
        if name in ("cast", "is_contiguous", "item"):
            return {"cast": self._cast, "is_contiguous": self._is_contiguous, "item": self.known_item}[name](*given)  # type: ignore[operator]
        if name == "transfer" or (row.kind == "defdevice" and given[-1] is not self.device):
            raise self.refuse("uses another device")
        if row.targets > 1:
            return self._as_body(run_composed, name, given)
        if name in ("assign", "update") and is_array(given[-1]) and self.held(given[-1]).varies:
            given = (*given[:-1], self._spread(given[-1], self.held(given[0]).lengths))
        args = [self._argument(name, param, arg) for param, arg in zip(row.params, given, strict=True)]
        if row.targets:
            return self._assignment(name, given, args)
        if name == "full":
            return self._full(args[0], args[1], given[1], args[2])
        if row.needs:
            return self._from_values(name, args, self._values(args, given))
        forms, shapes = self._correlated(*args) if name == "correlate" else self._planned(name, args)
        if name in ("zeros", "ones") and not args[0]:
            return self._full((), int(name == "ones"), None, forms[0].dtype)
        if row.kind == "defdevice":
            args[-2] = forms[0].dtype
        if name == "arange" and values_in(args[:3]):
            shapes = [[self._arange_length(*args[:3])]]
        if name == "concat" and None in shapes[0]:
            lengths = [self._size(x.lengths) if args[1] is None else x.lengths[args[1]] for x in args[0]]
            shapes[0][args[1] or 0] = reduce(partial(self.writer.exact, "add"), lengths)
        if name == "gather" and not shapes[0] and len(args[1]) == len(args[0].lengths):
            return self._element(given[0], tuple(map(self._index, given[1])))
        made = self._results(name, self._values(args, given), forms, shapes)
        return made[0] if row.returns == "array" else tuple(made)


def _exactly(number: Any) -> Any:
    """Return one of a subclass of Python's numbers as a plain one."""
    if type(number) in KINDS:
        return number
    return next(kind for kind in KINDS if isinstance(number, kind))(number)
