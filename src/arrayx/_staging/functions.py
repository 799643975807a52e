"""Python's built-in functions and `math`, on numbers and elements whose values are not known."""

from __future__ import annotations

import cmath
import math
import operator
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx._dtypes import bool as bool_
from arrayx._dtypes import complex128, float64, int64, uint64
from arrayx._operands.conversion import is_array
from arrayx._procedures.statements import HIGHEST, Value
from arrayx._recording.numbers import Staged, kind_of
from arrayx._recording.stage import current_stage
from arrayx._staging.mixed import on_either, parts_of
from arrayx._staging.passing import choose

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Operand
    from arrayx._recording.stage import Stage

# These are the C library's in CPython, with so many arguments. Its `hypot` is its own, and may round the other way.
_IN_C = dict.fromkeys(
    ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1"], 1
)
_IN_C |= dict.fromkeys(["log10", "log1p", "log2", "sin", "sinh", "tan", "tanh"], 1) | dict.fromkeys(
    ("atan2", "fmod", "pow"), 2
)
_AS_ROWS = {"copysign": "copysign", "fabs": "abs", "isfinite": "isfinite", "isinf": "isinf", "isnan": "isnan"}


def _element(stage: Stage, x: Array) -> Value:
    value = stage.value_of(x)
    if value.shape is None:
        return value
    if any(length not in (1, None) for length in value.shape):
        raise TypeError("the array has more than one element, or none")
    for length in stage.writer.lengths(value):
        stage.writer.check(stage.writer.compute("equal", length, 1), "asks for the truth of several elements")
    return stage.writer.load(value, (0,) * len(value.shape))


def truth(stage: Stage, thing: Any) -> Operand:
    if (parts := parts_of(thing)) is not None:
        return truth(stage, parts.main if parts.holds else on_either(partial(_bool, stage), thing))
    if not is_array(thing):
        return stage.numbers.truth(thing) if kind_of(thing) else bool(thing)
    x = _element(stage, thing)
    if x.source is not None and x.source.kind == "constant":
        return bool(x.source.args[0])
    return stage.numbers.operand(stage.numbers.wrap(stage.writer.cast(x, bool_)))


def number_of(stage: Stage, x: Any) -> Any:
    """Return an element as one of Python's numbers, as `item` does, and anything else as it is."""
    if not is_array(x):
        return x
    value = _element(stage, x)
    if value.dtype is uint64:
        stage.numbers.require_within(value, 0, HIGHEST, "has an integer beyond 64 bits")
    dtype = {"b": bool_, "f": float64, "c": complex128}.get(value.dtype.kind, int64)
    return stage.numbers.wrap(stage.writer.cast(value, dtype))


def _scalar(stage: Stage, x: Any) -> Any:
    if is_array(x) and x.ndim:
        raise TypeError("only a 0-d array converts to a number")
    return number_of(stage, x)


def _index(stage: Stage, x: Any) -> Any:
    if (is_array(x) and x.dtype.kind not in "iu") or kind_of(x) in (float, complex):
        raise TypeError("this is no integer")
    return +_scalar(stage, x) if is_array(x) or kind_of(x) else operator.index(x)


def integer(stage: Stage, thing: Any) -> Operand:
    """As `operator.index`."""
    if (parts := parts_of(thing)) is not None and parts.holds and is_array(parts.main):
        thing = parts.main
    return stage.numbers.as_kind(on_either(partial(_index, stage), thing), int)


def _bool(stage: Stage, x: Any) -> Any:
    return stage.numbers.wrap(truth(stage, x))


def _real(stage: Stage, x: Any) -> Value:
    """Return the argument of a function of `math`."""
    if (parts := parts_of(x)) is not None:
        x = parts.main if parts.holds and not is_array(x) else on_either(partial(_float, stage), x)
    x = _scalar(stage, x)
    return stage.numbers.weak(x if kind_of(x) else float(x), float64)


def _float(stage: Stage, x: Any) -> Any:
    return stage.numbers.wrap(_real(stage, x))


def _rounded(row: str, stage: Stage, x: Any) -> Any:
    def whole(x: Any) -> Any:
        if kind_of(x := _scalar(stage, x)) in (bool, int):
            return +x
        real = _real(stage, x)
        return stage.numbers.wrap(stage.numbers.truncated(real if row == "trunc" else stage.writer.compute(row, real)))

    return on_either(whole, x)


def _complex(stage: Stage, real: Any, imag: Any = None) -> Any:
    writer, real = stage.writer, _scalar(stage, real)
    if imag is None:
        return stage.numbers.wrap(stage.numbers.weak(real, complex128))
    pair = writer.new("empty", (), complex128, stage.device)
    for name, part in (("real", real), ("imag", imag)):
        writer.store(writer.add("alias", name, (pair,), [Value(float64, ())])[0], (), _real(stage, part))
    return stage.numbers.wrap(writer.load(pair, ()))


def _extreme(is_beyond: Callable[[Any, Any], Any], stage: Stage, *items: Any, key: Any = None) -> Any:
    """The first of equal items is the result, and so is a NaN that comes first."""

    def better(best: Any, item: Any) -> Any:
        if kind_of(best[0]) is int is kind_of(item[0]) and key is None and not any(map(parts_of, (*best, *item))):
            row = "maximum" if is_beyond is operator.gt else "minimum"
            found = stage.writer.compute(row, *[stage.numbers.as_kind(pair[0], int) for pair in (best, item)])
            return (stage.numbers.wrap(found),)
        return choose(stage, truth(stage, is_beyond(item[0], best[0])), lambda: item, lambda: best)

    listed = list(items[0] if len(items) == 1 else items)
    if not listed:
        raise ValueError("there are no items")
    return reduce(better, [(x,) if key is None else (key(x), x) for x in listed])[-1]


def _extreme_of_elements(is_beyond: Callable[[Any, Any], Any], stage: Stage, x: Array) -> Any:
    writer, vector = stage.writer, stage.value_of(x)
    length, row = writer.length(vector, 0), "greater" if is_beyond is operator.gt else "less"

    def turn(i: Value, best: Value) -> list[Operand]:
        item = writer.load(vector, (i,))
        return [writer.compute("where", writer.compute(row, item, best), item, best)]

    return stage.array_for(writer.loop((1, length, 1), [writer.load(vector, (writer.index(0, length),))], turn)[0])


def _min_or_max(is_beyond: Callable[[Any, Any], Any], stage: Stage, *items: Any, **options: Any) -> Any:
    if len(items) == 1 and is_array(items[0]) and items[0].ndim == 1 and not options:
        return _extreme_of_elements(is_beyond, stage, items[0])
    if "default" in options and len(items) == 1:
        default, items = options.pop("default"), (list(items[0]),)
        if not items[0]:
            return default
    return _extreme(is_beyond, stage, *items, **options)


def _len(stage: Stage, x: Any) -> Any:
    value = stage.value_of(x) if is_array(x) else None
    return stage.numbers.wrap(stage.writer.length(value, 0)) if value is not None and value.shape else len(x)


def _in_c(name: str, stage: Stage, *args: Any) -> Any:
    if len(args) != _IN_C.get(name, len(args)):
        raise TypeError(f"math.{name} takes another number of arguments")
    return stage.numbers.wrap(stage.numbers.library(name, *[_real(stage, x) for x in args]))


def _as_row(row: str, stage: Stage, *args: Any) -> Any:
    return stage.numbers.wrap(stage.writer.compute(row, *[_real(stage, x) for x in args]))


def _as_raising_row(row: str, stage: Stage, x: Any) -> Any:
    number = _real(stage, x)
    return stage.numbers.wrap(stage.numbers.unless_raising(stage.writer.compute(row, number), number))


def _lgamma(stage: Stage, x: Any) -> Any:
    writer, number = stage.writer, _real(stage, x)
    number = writer.compute("where", writer.compute("equal", number, -math.inf), math.inf, number)
    return _as_raising_row("gammaln", stage, stage.numbers.wrap(number))


def _isclose(stage: Stage, a: Any, b: Any, /, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b, rel_tol, abs_tol = (_float(stage, x) for x in (a, b, rel_tol, abs_tol))
    stage.writer.check(truth(stage, ((rel_tol < 0) | (abs_tol < 0)) ^ True), "has a negative tolerance")
    gap, is_finite = abs(b - a), (abs(a) < math.inf) & (abs(b) < math.inf)
    return (a == b) | (is_finite & ((gap <= abs(rel_tol * b)) | (gap <= abs(rel_tol * a)) | (gap <= abs_tol)))


def _complex_exp(stage: Stage, z: Any) -> Any:
    """Python has other formulas for parts that are huge or not finite."""
    z = _complex(stage, z)
    stage.writer.check(truth(stage, (abs(z.real) < 708) & (abs(z.imag) < math.inf)), "gives `cmath` a huge number")
    size = _in_c("exp", stage, z.real)
    return _complex(stage, size * _in_c("cos", stage, z.imag), size * _in_c("sin", stage, z.imag))


def _sqrt(stage: Stage, x: Any) -> Any:
    writer, number = stage.writer, _real(stage, x)
    writer.check(writer.compute("logical_not", writer.compute("less", number, 0)), "leaves the domain of `math.sqrt`")
    return stage.numbers.wrap(writer.compute("sqrt", number))


def _log(stage: Stage, x: Any, base: Any = None) -> Any:
    return _in_c("log", stage, x) if base is None else _log(stage, x) / _log(stage, base)


def _hypot(stage: Stage, first: Any, *others: Any) -> Any:
    return reduce(partial(_in_c, "hypot", stage), others or (0.0,), first)


def _isqrt(stage: Stage, n: Any) -> Any:
    """The float's root is off by at most one."""
    n = stage.numbers.wrap(integer(stage, n))
    root = _rounded("trunc", stage, _sqrt(stage, n))
    root -= root * root > n
    return root + (n - root * root > 2 * root)


def _gcd(stage: Stage, *args: Any) -> Any:
    sizes = [stage.numbers.weak(abs(stage.numbers.wrap(integer(stage, x))), int64) for x in args]
    return stage.numbers.wrap(reduce(partial(stage.writer.compute, "gcd"), sizes))


def _isinstance(stage: Stage, x: Any, kinds: Any) -> Any:
    return on_either(lambda each: isinstance(each, kinds), x)


_STAGED: dict[Any, Callable[..., Any]] = {
    min: partial(_min_or_max, operator.lt),
    max: partial(_min_or_max, operator.gt),
    len: _len,
    bool: _bool,
    int: partial(_rounded, "trunc"),
    float: _float,
    complex: _complex,
    round: partial(_rounded, "round"),
    isinstance: _isinstance,
    operator.index: lambda stage, x: stage.numbers.wrap(integer(stage, x)),
    operator.truth: _bool,
    operator.not_: lambda stage, x: _bool(stage, x) ^ True,
    math.sqrt: _sqrt,
    math.log: _log,
    math.hypot: _hypot,
    math.isqrt: _isqrt,
    math.gcd: _gcd,
    math.gamma: partial(_as_raising_row, "gamma"),
    math.lgamma: _lgamma,
    math.isclose: _isclose,
    cmath.exp: _complex_exp,
    math.radians: lambda stage, x: _float(stage, x) * (math.pi / 180),
    math.degrees: lambda stage, x: _float(stage, x) * (180 / math.pi),
    **{getattr(math, name): partial(_rounded, name) for name in ("ceil", "floor", "trunc")},
    **{getattr(math, name): partial(_in_c, name) for name in _IN_C},
    **{getattr(math, name): partial(_as_row, row) for name, row in _AS_ROWS.items()},
}


def _is_unknown(stage: Stage, x: Any) -> bool:
    if type(x) in (tuple, list):
        return any(_is_unknown(stage, item) for item in x)
    return is_array(x) or isinstance(x, Staged) or (kind_of(x) is not None and type(stage.numbers.operand(x)) is Value)


def _call(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    stage = current_stage()
    if function in (min, max) and len(args) == 1 and not is_array(args[0]):
        args = (list(args[0]),)
    if stage is None or not (any(_is_unknown(stage, x) for x in args) or "key" in options):
        return function(*args, **options)
    try:
        return _STAGED[function](stage, *args, **options)
    except TypeError as raised:  # which may be for a form of the call that only Python has
        raise stage.refuse(f"calls {function.__name__} in a way that needs values ({raised})") from None


_REPLACEMENTS = {id(function): partial(_call, function) for function in _STAGED}


def replacement(callee: Any) -> Callable[..., Any] | None:
    """Return what takes the place of a function within a statement that is staged."""
    return _REPLACEMENTS.get(id(callee))
