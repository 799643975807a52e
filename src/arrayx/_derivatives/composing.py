"""A writer of statements on whole arrays, in which the passes of this package are written."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._dtypes import HALVES, float32, float64
from arrayx._dtypes import bool as bool_
from arrayx._procedures.statements import Value, values_in
from arrayx._procedures.writer import Copier, dtype_of_row, is_on_numbers, known
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device

    Extents = tuple[Operand, ...]

_PRODUCTS, _SMALL = ("chain_multiply", "chain_carry", "chain_mask", "chain_forward"), 1e-20


def is_array(x: Operand) -> bool:
    return type(x) is Value and x.shape is not None


def is_floating(x: Operand) -> bool:
    return type(x) is Value and x.dtype.kind in "fc"


def is_elementwise(statement: Statement) -> bool:
    return statement.kind == "row" and (statement.name == "cast" or ROWS[statement.name].formula is not None)


def is_dot(statement: Statement) -> bool:
    return statement.name == "matmul" and statement.results[0].shape in (None, ())


def sum_dtype(x: Value) -> DType:
    return float32 if x.dtype in HALVES else x.dtype


def repeats_elements(x: Value) -> bool:
    """Whether it is a broadcast view."""
    if x.source is None or x.source.kind not in ("view", "alias"):
        return False
    pairs = zip(x.source.args[2], x.shape or (), strict=True) if x.source.kind == "view" else ()
    return any(length != 1 and not any(steps) for steps, length in pairs) or repeats_elements(x.source.args[0])


def broadcast(shapes: Sequence[Extents]) -> Extents:
    """Return the lengths of an elementwise result. Known ones are preferred."""
    columns = [[shape[-i] for shape in shapes if len(shape) >= i] for i in range(max(map(len, shapes)), 0, -1)]
    return tuple([min(column, key=lambda n: 1 if type(n) is Value else 2 * (n == 1)) for column in columns])


def unit_steps(axes: Sequence[int | None], ndim: int) -> list[list[int]]:
    """Return the steps of a view whose axes move along these, or for None, stand still."""
    return [[int(axis == other) for other in range(ndim)] for axis in axes]


def reduced_axes(statement: Statement) -> list[int]:
    ndim, axis = len(statement.args[0].shape or ()), statement.args[1]
    return list(range(ndim)) if axis is None else [i % ndim for i in (axis if type(axis) is tuple else (axis,))]


def _constant(x: Operand) -> Any:
    """Return a real number that is known, or its reciprocal, which the rule of a quotient takes. Or else None."""
    if type(x) is not Value:
        return x if type(x) in (int, float) else None
    if x.source is not None and x.source.name == "divide" and x.dtype is float64 and x.source.args[0] == 1:
        return 1 / divisor if (divisor := _constant(x.source.args[1])) else None
    return _constant(x.source.args[0]) if x.source is not None and x.source.kind == "constant" else None


def _plain_factor(name: str, change: Operand, factor: Operand) -> float | None:
    """Return a constant by which a plain product does what a row of the chain rule would, with its two zeros."""
    number = _constant(factor)
    if number is None or not (type(change) is Value and change.dtype.kind == "f" and _SMALL < abs(number) < 1 / _SMALL):
        return None
    is_alike = dtype_of_row(name, (change, factor)) is change.dtype and change.dtype.itemsize > 2
    return number if is_alike and (number > 0 or name == "chain_multiply") else None


class Composer(Copier):
    """It copies a statement on numbers as an elementwise one, if arrays have taken the place of its operands."""

    def __init__(self, params: Sequence[Value], device: Device) -> None:
        super().__init__(params)
        self.device = device
        self.is_nested = False  # the derivative that it writes is differentiated in turn
        self.extents: dict[Value, Extents] = {}  # the lengths of some arrays

    def length(self, x: Value, axis: int) -> Operand:
        """Where it can, this answers with no use of the array, which then need not be computed."""
        assert x.shape is not None
        if x.shape[axis] is not None:
            return x.shape[axis]
        if x not in self.extents and x.source is not None and (found := self._derived(x.source)) is not None:
            self.extents[x] = found
        return self.extents[x][axis] if x in self.extents else super().length(x, axis)

    def _derived(self, source: Statement) -> Extents | None:
        """A `length` statement is in scope only where it was written, so none may be written for these."""
        operands = [x for x in source.operands if x.shape is not None]
        shapes = [self._at_hand(x) for x in operands]
        if source.kind == "alias" and source.name in ("real", "imag", "detach"):
            return shapes[0]
        if source.kind != "row" or not shapes or None in shapes:
            return None
        first, last = shapes[0] or (), shapes[-1] or ()
        if is_elementwise(source):
            return broadcast([shape or () for shape in shapes])
        if source.name == "matmul" and max(len(first), len(last)) < 3:
            return (*first[:-1], *last[1:])
        if ROWS[source.name].reduction:
            axes = reduced_axes(source)
            return tuple([1 if i in axes else n for i, n in enumerate(first) if source.args[-1] or i not in axes])
        return None

    def _at_hand(self, x: Value) -> Extents | None:
        source = x.source
        if x in self.extents or None not in (x.shape or ()) or source is None:
            return self.extents.get(x, None if None in (x.shape or ()) else x.shape or ())
        if source.kind == "view" or (source.kind == "row" and source.name in ("empty", "zeros", "ones", "full")):
            return self.lengths(x)
        if (found := self._derived(source)) is not None:
            self.extents[x] = found
        return found

    def shape_of(self, x: Operand) -> Extents:
        return self.lengths(x) if is_array(x) else ()

    def row(self, name: str, args: Sequence[Any], dtype: DType, lengths: Extents | None) -> Value:
        """A row with one result, which for None is a number."""
        (y,) = self.add("row", name, args, [Value(dtype, None if lengths is None else known(lengths))])
        if lengths is not None:
            self.extents[y] = lengths
        return y

    def apply(self, name: str, *operands: Operand) -> Operand:
        """An elementwise row."""
        if not any(map(is_array, operands)):
            return self.compute(name, *operands)
        return self.row(name, operands, dtype_of_row(name, operands), broadcast(list(map(self.shape_of, operands))))

    def copy_of(self, x: Value, dtype: DType | None = None) -> Value:
        return self.row("cast", (x, dtype or x.dtype, True), dtype or x.dtype, self.lengths(x))

    def part(self, name: str, x: Value, dtype: DType) -> Value:
        return self.add("alias", name, (x,), [Value(dtype, x.shape)])[0]

    def converted(self, x: Operand, dtype: DType) -> Value:
        """Cast, keeping the real part where the dtype has no other."""
        if type(x) is Value and x.dtype.kind == "c" and dtype.kind != "c":
            x = self.part("real", x, dtype_of_row("abs", (x,)))
        if not is_array(x):
            return self.cast(x, dtype)
        array: Value = x
        return array if array.dtype is dtype else self.copy_of(array, dtype)

    def filled(self, lengths: Extents, number: Operand, dtype: DType) -> Value:
        if repr(number) == "0.0":
            return self.new("zeros", lengths, dtype, self.device)
        return self.row("full", (lengths, number, dtype, self.device), dtype, lengths)

    def expanded(self, x: Value, lengths: Extents) -> Value:
        """Return an array that is broadcast to these lengths."""
        if x.shape is None:
            self.store(cell := self.new("empty", (), x.dtype, self.device), (), x)
            return self.expanded(cell, lengths)
        added = len(lengths) - len(x.shape)
        pairs = enumerate(zip(x.shape, known(lengths)[added:], strict=True))
        axes = [None] * added + [None if own == 1 != wanted else axis for axis, (own, wanted) in pairs]
        if None not in axes and x.shape == known(lengths):
            return x
        return self.view(x, [0] * len(x.shape), unit_steps(axes, len(x.shape)), lengths)

    def as_kind_of(self, x: Value, like: Value, lengths: Extents) -> Value:
        """Return a number or an array, as `like` is, of a value that broadcasts to it."""
        if like.shape is not None:
            return self.expanded(x, lengths)
        return x if x.shape is None else self.load(x, [0] * len(x.shape))

    def summed(self, part: Value, lengths: Extents, axes: list[int], keeps_marks: bool) -> Value:
        """Return the sum over some axes of what broadcasts to these lengths."""
        if not axes:
            return part
        part = self.expanded(self.converted(part, sum_dtype(part)), lengths)
        kept = tuple([1 if axis in axes else n for axis, n in enumerate(lengths)])
        shape, over = (None, None) if all(n == 1 for n in kept) else (kept, tuple(axes))
        total = self.row("sum", (part, over, None, shape is not None), part.dtype, shape)
        if not keeps_marks:
            return total
        unused = self.row("all", (self.apply("is_unused", part), over, shape is not None), bool_, shape)
        return self.apply("marked", total, unused)  # type: ignore[no-any-return]

    def item(self, x: Value, place: Operand, like: Value) -> Value:
        """Return `x[place]`."""
        if like.shape is None:
            return self.load(x, (place,))
        ndim = len(like.shape)
        return self.view(x, [place, *[0] * ndim], unit_steps(range(1, ndim + 1), ndim + 1), like.shape)

    def set_item(self, x: Value, place: Operand, like: Value, given: Operand) -> None:
        if like.shape is None and not is_array(given):
            self.store(x, (place,), self.number(given, x.dtype))
        else:
            self.write("assign", self.item(x, place, Value(like.dtype, like.shape or ())), given)

    def write(self, name: str, *args: Any) -> None:
        self.add("write", name, args)

    def splice(self, block: Block, args: Sequence[Operand], is_lifted: bool) -> list[Operand]:
        """Copy a rule's statements, as those of the present line. If it `is_lifted`, arrays may stand for numbers."""
        for own, x in zip(block.params, args, strict=True):
            self.copies[own] = x if is_lifted or own.shape is not None else self.as_kind_of(x, own, ())
        for statement in block.statements:
            self.copies.update(zip(statement.results, self._lifted(statement), strict=True))
        return self.copied(block.yields)  # type: ignore[no-any-return]

    def _lifted(self, statement: Statement) -> Sequence[Operand]:
        name, args = statement.name, self.arguments(statement)
        if statement.kind == "row" and name in _PRODUCTS and (factor := _plain_factor(name, *args)) is not None:
            return [args[0] if factor == 1 else self.apply("multiply", args[0], factor)]
        if is_on_numbers(statement) and any(map(is_array, values_in(args))):
            return [self.copy_of(*args[:2]) if name == "cast" else self.apply(name, *args)]
        if statement.kind == "alias" and statement.results[0].shape is None:
            return [self.part(name, args[0], statement.results[0].dtype)]
        if statement.kind == "row" and name == "matmul" and args[0].shape[1:] == (1,) and len(args[1].shape) == 2:
            return [self.apply("multiply", *args)]
        if statement.kind == "alias" and name == "reshape":  # the rule ran on row-major arrays
            return self.add("alias", name, (self.copy_of(args[0]), *args[1:]), [statement.results[0].like()])
        return Copier.copy(self, statement)

    def again(self, reference: Statement, arrays: dict[Value, Value], dtype: DType) -> Value:
        """Return the same view, alias or choice, but of other arrays."""
        like = Value(dtype, reference.results[0].shape)
        args: list[Any] = [arrays.get(arg, arg) if is_array(arg) else self.copied(arg) for arg in reference.args]
        if reference.kind != "branch":
            return self.view(*args) if reference.kind == "view" else self.add("alias", reference.name, args, [like])[0]

        def arm(block: Block) -> list[Value]:
            own = dict(arrays)
            for statement in block.statements:
                if is_array(y := statement.results[0]):
                    own[y] = self.again(statement, own, dtype)
                else:
                    self.copies[y] = self.copy(statement)[0]
            return [own[block.yields[0]]]

        first, second = reference.blocks
        return self.branch(args[0], [like], lambda: arm(first), lambda: arm(second))[0]  # type: ignore[no-any-return]

    def turns(self, start: Operand, stop: Operand, step: int) -> Operand:
        """Return the length of a range."""
        span = self.exact("subtract", *((stop, start) if step > 0 else (start, stop)))
        count = self.exact("floor_divide", self.exact("add", span, abs(step) - 1), abs(step))
        return self.compute("maximum", count, 0)

    def turn(self, counter: Operand, start: Operand, step: int) -> Operand:
        """Return how many turns come before this one."""
        return self.exact(
            "floor_divide", self.exact("subtract", *((counter, start)[:: 1 if step > 0 else -1])), abs(step)
        )
