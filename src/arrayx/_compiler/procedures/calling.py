"""The code that calls the core: for rows on arrays, for views that only it can work out, and to give results."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import FRAME
from arrayx._compiler.procedures.allocating import CALL_AT, GIVE_AT, Allocating
from arrayx._compiler.procedures.emitting.memory import Strided
from arrayx._compiler.tiles.arguments import ROW_PLACES, argument_words
from arrayx._dtypes import CODES, complex128, float64, int64
from arrayx._dtypes import bool as bool_
from arrayx._ffi import new_form
from arrayx._procedures.statements import Value, values_in
from arrayx._procedures.writer import may_fail
from arrayx._table import ROWS
from arrayx._table.codes import Given
from arrayx.backend import BACKENDS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.emitting.words import Whole
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement
    from arrayx._table.rows import Param

_COST = 500  # of a call, in instructions
_DTYPES = {bool: bool_, int: int64, float: float64, complex: complex128}


def _is_planned(statement: Statement) -> bool:
    """Whether all that the core checks, apart from memory, was known when the statement was written."""
    pairs = zip(ROWS[statement.name].params, statement.args, strict=True)
    has_numbers = any(values_in(arg) for param, arg in pairs if param.role not in ("array", "operand", "arrays"))
    return not (has_numbers or may_fail(statement) or any(None in (x.shape or ()) for x in statement.operands))


class Calling(Allocating):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.kept: list[object] = []  # what the code has the addresses of

    def address_of(self, words: Sequence[int]) -> int:
        """Return a register with the address of some words that last as long as the code."""
        self.kept.append(held := array("q", words))
        return self.b.word(held.buffer_info()[0])

    def _in_memory(self, x: Operand, dtype: DType) -> Strided:
        if type(x) is Value and x.shape is not None:
            return self.array(x)
        self.store(dtype, address := self.in_frame(self.b.local(dtype.itemsize)), self.get(x, dtype))
        return Strided(address, (), ())

    def _view(self, x: Operand, dtype: DType | None = None) -> list[Whole]:
        dtype = dtype or (x.dtype if type(x) is Value else _DTYPES[type(x)])
        address, lengths, strides = self._in_memory(x, dtype)[:3]
        return [0, self.device._number, CODES[dtype.name], address, len(lengths), *lengths, *strides]

    def _argument(self, param: Param, arg: Any) -> Sequence[Whole]:
        if arg is None or not (values_in(arg) or param.role in ("array", "arrays")):
            return argument_words(param, tuple(arg) if type(arg) is list else arg)
        match param.role:
            case "arrays":
                return [Given.ARRAYS, len(arg), *[word for x in arg for word in self._view(x)]]
            case "ints":
                items = arg if type(arg) in (tuple, list) else (arg,)
                return [Given.INTS, len(items), *map(self.whole, items)]
            case "int" | "int | None" | "bool":
                return [*argument_words(param, 0)[:-1], self.whole(arg)]
        kinds = {
            "array": Given.ARRAY,
            "operand": Given.ARRAY_OPERAND,
            "scalar": Given.SCALAR_AT,
            "float": Given.REAL_AT,
        }
        return [kinds[param.role], *self._view(arg)]

    def _call_at(self, function: int, words: Sequence[Whole], returned: int, statement: Statement | None) -> int:
        """Return the offset in the frame of the words that come back."""
        b, places = self.b, [place for place, word in enumerate(words) if not isinstance(word, int)]
        site = [len(places), *places, len(words), *[word if isinstance(word, int) else 0 for word in words]]
        self.write_words(values := b.local(8 * max(len(places), returned)), [words[place] for place in places])
        self.heed(b.call(function, b.argument(0), self.address_of(site), b.plus(FRAME, values)), statement)
        self.cost += _COST
        return values

    def call(self, statement: Statement) -> list[Any]:
        row, results = ROWS[statement.name], statement.results
        places = list(map(self.place_for, results))
        words: list[Whole] = [len(results), *[cell for _, cell in places], ROW_PLACES[row.name], len(row.params)]
        for param, arg in zip(row.params, statement.args, strict=True):
            words += self._argument(param, arg)
        are_new = [statement.kind == "row" and y not in self.homes.as_laid_out for y in results]
        for y, is_new in zip(results, are_new, strict=True):
            shape = y.shape or ()
            words += is_new, CODES[y.dtype.name], len(shape), *[-1 if n is None else n for n in shape]
        sizes = [2 + 2 * len(y.shape or ()) for y in results]
        at = self._call_at(CALL_AT, words, sum(sizes), None if _is_planned(statement) else statement)
        made = []
        for y, (owner, _), is_new, size in zip(results, places, are_new, sizes, strict=True):
            made.append(self._result(statement, y, owner, is_new, at))
            at += 8 * size
        return made

    def _result(self, statement: Statement, y: Value, owner: Whole, is_new: bool, at: int) -> Any:
        (address,) = self.read_words(FRAME, at + 8, 1)
        if y.shape is None:
            return self.load(y.dtype, address)
        lengths = [self.read_words(FRAME, at + 16 + 8 * i, 1)[0] if n is None else n for i, n in enumerate(y.shape)]
        if is_new:
            return Strided(address, tuple(lengths), self.row_major(lengths, y.dtype.itemsize)[1:], statement, owner)
        strides = self.read_words(FRAME, at + 16 + 8 * len(lengths), len(lengths))
        if statement.kind == "row":
            return Strided(address, tuple(lengths), tuple(strides), statement, owner)
        x, (is_copy,) = self.array(statement.args[0]), self.read_words(FRAME, at, 1)
        owner = x.owner + self.w.product(is_copy, owner - x.owner)
        return Strided(address, tuple(lengths), tuple(strides), x.memory, owner)

    def _planned_view(self, statement: Statement, x: Strided) -> Strided | None:
        """Return a `reshape` or a `bitcast`, if the layouts are known and it is a view."""
        if not all(type(n) is int for n in (*x.lengths, *x.strides)) or values_in(statement.args[1:]):
            return None
        form = new_form(statement.args[0].dtype, x.lengths, x.strides)  # type: ignore[arg-type]
        args = (statement.args[1], False) if statement.name == "reshape" else statement.args[1:]
        try:
            view = getattr(BACKENDS["meta"], statement.name)(form, *args)
        except ValueError:
            return None
        return None if statement.args[-1] is True else x._replace(lengths=view.shape, strides=view._strides)

    def _viewed(self, statement: Statement, x: Strided) -> Strided | None:
        name, size = statement.name, statement.results[0].dtype.itemsize
        if name == "view_as_real":
            return x._replace(lengths=(*x.lengths, 2), strides=(*x.strides, size))
        if name == "imag":
            return x._replace(address=x.address + size)
        if name in ("real", "detach") or (name == "bitcast" and size == statement.args[0].dtype.itemsize):
            return x
        return self._planned_view(statement, x)

    def alias(self, statement: Statement) -> Any:
        source, (y,) = statement.args[0], statement.results
        if source.shape is None:
            owner, address = self.place_for(y)
            self.store(source.dtype, address, self.get(source, source.dtype))
            lengths: Any = y.shape or ()
            view = Strided(address, lengths, self.row_major(lengths, y.dtype.itemsize)[1:], statement, owner)
        elif (found := self._viewed(statement, self.array(source))) is None:
            return self.call(statement)[0]
        else:
            view = found
        return self.load(y.dtype, view.address) if y.shape is None else view

    def give(self, place: int, y: Operand, dtype: DType) -> None:
        self._call_at(GIVE_AT, [place, *self._view(y, dtype)], 0, None)
