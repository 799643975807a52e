"""Launches one elementwise row or cast: by a general program if the result is small, and otherwise by its own."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from arrayx._accelerator import expressions
from arrayx._accelerator.driver import Kernel, current, packed
from arrayx._accelerator.memory import CORE, USUAL_RANK, Shape, allocated, in_memory_order, walk
from arrayx._accelerator.schedules import Plan
from arrayx._accelerator.sources import kernel_from
from arrayx._accelerator.types import c_type, converted, general, number_words
from arrayx._dtypes import CODES, as_dtype, uint16
from arrayx._dtypes import bool as bool_
from arrayx._loops.nest import Nest, strides_over
from arrayx._loops.rows import looped_as, result_of, takes_bits
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

    _Form = tuple[str, Shape, Shape]  # the name of a dtype, a shape and strides
    _Launch = Callable[[Sequence[Array], bytes], None]

_SLOW_ROWS_TOGETHER = 12  # in one general program, whose first use waits for all of them to be built


@cache
def _families(dtype: DType) -> dict[str, tuple[str, ...]]:
    """Return, for each row, those that share its general program."""
    names = [name for name, row in ROWS.items() if row.formula and expressions.has_kernel(name, dtype)]
    slow = [name for name in names if expressions.is_slow(name, dtype)]
    families = [("cast", *[name for name in names if name not in slow])]
    families += [tuple(slow[i : i + _SLOW_ROWS_TOGETHER]) for i in range(0, len(slow), _SLOW_ROWS_TOGETHER)]
    return {name: family for family in families for name in family}


@cache
def _general_kernel(driver: Driver, tuning: Tuning, dtype: DType, family: tuple[str, ...]) -> Kernel:
    kind, definitions, cases = c_type(dtype), [], []
    for number, name in enumerate(family):
        if name != "cast":
            function, definition = expressions.function(name, dtype)
            call = f"{function}({', '.join('abc'[: len(ROWS[name].params)])})"
            result = converted(call, result_of(name, dtype), dtype, driver.has_float64)
            definitions.append(definition)
            cases.append(f"case {number}: return {result};\n")
    head = f"FUNCTION {kind} any_row(I32 row, {kind} a, {kind} b, {kind} c) {{ switch (row) {{\n"
    chooser = "".join([*definitions, head, *cases, "default: return a; } }\n"])
    return kernel_from(driver, "walk.h any_map.h", dtypes=(dtype,), before=chooser, RANK=USUAL_RANK, OPERANDS=4)


def _general(driver: Driver, name: str, common: DType, forms: Sequence[_Form | None], words: list[int]) -> _Launch:
    family = _families(general(common))[name]
    kernel, spare = _general_kernel(driver, driver.tuning, general(common), family), [0] * (4 - len(forms))
    size = math.prod(forms[0][1] if forms[0] else ())
    codes = [CODES[form[0]] if form else -1 for form in forms]
    head = packed([size, family.index(name), len(forms) - 1, *codes, *spare, *words])
    # Which of the arrays, and of the numbers, each operand is. The others take any.
    places = [sum(map(bool, forms[:k])) - 1 if k and form else -1 for k, form in enumerate(forms)] + spare
    numbers_at = [16 * forms[:k].count(None) for k in range(1, 4)]

    def launch(arrays: Sequence[Array], numbers: bytes) -> None:
        given, padded = [arrays[place] for place in places], numbers + bytes(16)
        spread = b"".join([padded[at : at + 16] for at in numbers_at])
        kernel(size, [x._block.buffer for x in given], head + packed([x._offset for x in given]) + spread)

    return launch


@lru_cache(4096)
def _launcher(driver: Driver, tuning: Tuning, name: str, common_name: str, out: _Form, *forms: _Form | None) -> _Launch:
    """The launch takes the operands' arrays and then the result, and the words of the numbers."""
    common, shape = as_dtype(common_name), out[1]
    strides = [strides_over(*form[1:], len(shape)) if form else (0,) * len(shape) for form in (out, *forms)]
    if math.prod(shape) < tuning.least_specialised and (name == "cast" or not takes_bits(name, common)):
        padded = strides + [(0,) * len(shape)] * (4 - len(strides))
        rank, words = walk(shape, padded, in_memory_order(strides[0], range(len(shape))))
        if rank == USUAL_RANK:
            return _general(driver, name, common, (out, *forms), words)
    nest = Nest(shape)
    operands = [
        nest.read(as_dtype(form[0]), steps) if form else nest.number(looped_as(common))
        for form, steps in zip(forms, strides[1:], strict=True)
    ]
    value = operands[0] if name == "cast" else nest.apply(name, common, *operands)
    nest.store(value, as_dtype(out[0]), strides[0])
    return Plan(driver, nest).__call__


def compute(out: Array, name: str, common: DType, operands: Sequence[Any]) -> Array:
    """Store a row of arrays and numbers that promote to `common`. An operand is `out`, or apart from it."""
    if out.size:
        operands = (truth(operands[0]), *operands[1:]) if name == "where" else operands
        if current.fuser and current.fuser.defers(out, name, common, operands):
            return out
        arrays, forms, numbers = list["Array"](), list["_Form | None"](), b""
        for x in operands:
            if is_array(x):
                arrays.append(x)
                forms.append((x.dtype.name, x.shape, x._strides))
            else:
                numbers += number_words(x, common)
                forms.append(None)
        driver = out._block.driver
        launch = _launcher(driver, driver.tuning, name, common.name, (out.dtype.name, out.shape, out._strides), *forms)
        launch([*arrays, out], numbers)
    return out


def copy_into(out: Array, source: Any) -> Array:
    """Store an array or a number, broadcast and cast."""
    if not is_array(source):
        return compute(out, "cast", out.dtype, (source,))
    if source.dtype is out.dtype and looped_as(out.dtype) is not out.dtype:  # so that a NaN keeps its bits
        compute(CORE.bitcast(out, uint16), "cast", uint16, (CORE.bitcast(source, uint16),))
        return out
    return compute(out, "cast", source.dtype, (source,))


def copied(x: Array, dtype: DType | None = None, row_major: bool = False) -> Array:
    return copy_into(allocated(CORE.cast(x, dtype or x.dtype, row_major), x.device), x)


def as_type(x: Array, dtype: DType) -> Array:
    return x if x.dtype is dtype else copied(x, dtype)


def dense(x: Array, dtype: DType | None = None) -> Array:
    """Return the values in row-major order."""
    return x if x.dtype is (dtype or x.dtype) and CORE.is_contiguous(x) else copied(x, dtype, True)


def truth(x: Any) -> Any:
    return as_type(x, bool_) if is_array(x) else bool(x)
