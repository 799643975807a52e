"""What a variable holds where paths join: what is the same on all of them, and values for the rest."""

from __future__ import annotations

import operator
from array import array
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float32
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import asarray, is_array, is_numpy
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import settle
from arrayx._procedures.statements import Block, Value
from arrayx._recording.numbers import DTYPES, KINDS, kind_of
from arrayx._staging.mixed import Parts, mixed, parts_of
from arrayx._transforms import trees

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Lengths, Operand
    from arrayx._recording.stage import Stage

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda self: "no value"})()
_DEEPEST = 16  # containers


@dataclass(frozen=True, eq=False)
class Perhaps:
    """What a variable holds if a flag says that it is bound."""

    flag: Value
    thing: Any


@dataclass(frozen=True, eq=False)
class Same:
    thing: Any
    wide: Form | None  # its form if it may also be something like it

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and other.thing is self.thing

    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Number:
    kind: type


@dataclass(frozen=True)
class Scalar:
    """`is_loose` if it may be a copy of a 0-d array that is no scalar. A flag then says whether it is."""

    dtype: DType
    is_loose: bool = False


@dataclass(frozen=True)
class Reference:
    dtype: DType
    shape: Lengths
    is_read_only: bool


@dataclass(frozen=True)
class Either:
    """Its values are a flag, those of `lower`, and that of `main`. See `mixed.py`."""

    lower: Form
    main: Number | Scalar


@dataclass(frozen=True)
class Maybe:
    inner: Form


@dataclass(frozen=True)
class Tree:
    labels: tuple[Any, ...]
    children: tuple[Form, ...]
    like: Any = field(compare=False)


Form = Same | Number | Scalar | Reference | Either | Maybe | Tree


def _wide(stage: Stage, thing: Any, depth: int) -> Form | None:
    if type(thing) is Perhaps:
        return Maybe(lasting(form_of(stage, thing.thing, depth)))
    if (parts := parts_of(thing)) is not None:
        return Either(lasting(form_of(stage, parts.lower)), _wide(stage, parts.main, depth))  # type: ignore[arg-type]
    if (kind := kind_of(thing)) is not None:
        return Number(kind)
    if is_numpy(thing, "number") or is_numpy(thing, "bool_"):
        return Scalar(asarray(thing.dtype.type(), device="meta").dtype)
    if is_array(thing):
        shape = stage.value_of(thing).shape
        return (
            Scalar(thing.dtype, not thing._is_scalar)
            if shape is None
            else Reference(thing.dtype, shape, thing._read_only)
        )
    if depth == _DEEPEST or (children := trees.parts_of(thing)) is None:
        return None
    stage.root.read(thing)
    labels = type(thing), *children, *trees.labels_of(thing)
    return Tree(labels, tuple([form_of(stage, child, depth + 1) for child in children.values()]), thing)


def form_of(stage: Stage, thing: Any, depth: int = 0) -> Form:
    return Same(thing, _wide(stage, thing, depth))


def _opened(form: Form) -> Form:
    return form.wide or form if type(form) is Same else form


def lasting(form: Form) -> Form:
    """Return one that holds no value of a block which is to end."""
    if type(form) is Same and type(form.thing) in KINDS:
        return form
    form = _opened(form)
    return Tree(form.labels, tuple(map(lasting, form.children)), form.like) if type(form) is Tree else form


def _rank(form: Form) -> int:
    """Return a number's place among the kinds, which scalars follow."""
    form = _opened(form)
    if type(form) is Either:
        return _rank(form.main)
    return KINDS.index(form.kind) if type(form) is Number else len(KINDS)


def _alternatives(form: Form) -> list[Form]:
    """Return the kinds of number that it may be. There are none for any other thing."""
    wide = _opened(form)
    if type(wide) is Either:
        return [*_alternatives(wide.lower), wide.main]
    return [form] if type(wide) is Number or (type(wide) is Scalar and not wide.is_loose) else []


def _described(form: Form) -> str:
    match form := _opened(form):
        case Same():
            return repr(form.thing) if form.thing is None else f"a {type(form.thing).__name__}"
        case Reference():
            return f"an array of {Value(form.dtype, form.shape)!r}"
        case Tree():
            return f"a {form.labels[0].__name__} of {len(form.children)}"
    return f"a scalar of {form.dtype.name}" if type(form) is Scalar else "a number"


def _unlike(stage: Stage, first: Form, second: Form) -> BaseException:
    return stage.refuse(f"has a variable that is {_described(first)} or {_described(second)}")


def _joined_numbers(stage: Stage, alternatives: list[Form]) -> Form:
    ranked: dict[int, Form] = {}
    for each in alternatives:
        other = ranked.setdefault(_rank(each), each)
        if _opened(other) != _opened(each):
            raise _unlike(stage, other, each)
        ranked[_rank(each)] = lasting(other) if other == each else _opened(each)
    form, *later = [ranked[rank] for rank in sorted(ranked)]
    for each in later:
        form = Either(form, _opened(each))  # type: ignore[arg-type]
    return form


def joined(stage: Stage, first: Form, second: Form) -> Form:
    """Return a form that suits both, or refuse."""
    if first == second:
        return first
    a, b = _opened(first), _opened(second)
    if Same(UNBOUND, None) in (a, b) or Maybe in (type(a), type(b)):
        pairs = [(given, wide) for given, wide in ((first, a), (second, b)) if wide != Same(UNBOUND, None)]
        bound = [wide.inner if type(wide) is Maybe else lasting(given) for given, wide in pairs]
        return Maybe(joined(stage, bound[0], bound[-1]))
    if _alternatives(first) and _alternatives(second):
        return _joined_numbers(stage, _alternatives(first) + _alternatives(second))
    if type(a) is Tree and type(b) is Tree and a.labels == b.labels:
        return Tree(a.labels, tuple(map(partial(joined, stage), a.children, b.children)), a.like)
    if type(a) is Same and type(b) is Same and type(a.thing) is str and a.thing == b.thing:
        return first
    if not (isinstance(a, Scalar | Reference) and isinstance(b, Scalar | Reference) and a.dtype is b.dtype):
        raise _unlike(stage, a, b)
    if type(a) is Reference and type(b) is Reference and len(a.shape) == len(b.shape):
        lengths = list(zip(a.shape, b.shape, strict=True))
        shape, is_read_only = tuple([n if n == m else None for n, m in lengths]), a.is_read_only or b.is_read_only
        if not any(n != m and (is_read_only or 1 in (n, m)) for n, m in lengths):  # which might be broadcast
            return Reference(a.dtype, shape, is_read_only)
    elif not any(type(each) is Reference and each.shape for each in (a, b)):
        return Scalar(a.dtype, True)
    raise _unlike(stage, a, b)


def values_for(form: Form) -> list[Value]:
    match form:
        case Number():
            return [Value(DTYPES[form.kind])]
        case Scalar():
            return [*[Value(bool_)] * form.is_loose, Value(form.dtype)]
        case Reference():
            return [Value(form.dtype, form.shape)]
        case Either():
            return [Value(bool_), *values_for(form.lower), *values_for(form.main)]
        case Maybe():
            return [Value(bool_), *values_for(form.inner)]
        case Tree():
            return [value for child in form.children for value in values_for(child)]
    return []


def fillers(stage: Stage, form: Form) -> list[Operand]:
    """Return operands that nothing will read."""
    return [
        stage.writer.number(KINDS["bifc".find(x.dtype.kind.replace("u", "i"))](), x.dtype)
        if x.shape is None
        else stage.writer.new("empty", [length or 0 for length in x.shape], x.dtype, stage.device)
        for x in values_for(form)
    ]


def _holds(form: Either, *, exactly: bool = False) -> bool:
    (main,) = values_for(form.main)
    rank = "bifc".index(main.dtype.kind.replace("u", "i"))
    is_narrow = rank > 1 and main.dtype.itemsize < 8 * (rank - 1)
    for each in _alternatives(form.lower):
        number = each.thing if type(each) is Same else None
        if _rank(each) > rank or (rank == 1 and number is not None and not main.low <= number <= main.high):
            return False
        if exactly and is_narrow and not (main.dtype is float32 and array("f", [number or 0])[0] == number):
            return False
    return True


def _unwritten(stage: Stage, x: Value, block: Block) -> None:
    aliasing = Aliasing(block)
    if not aliasing.roots(x).isdisjoint(aliasing.written_in(block)):
        raise stage.refuse("has a variable that is a scalar or a 0-d array which it writes to")


def _loose_operands(stage: Stage, thing: Any) -> list[Operand]:
    x, writer = stage.value_of(asarray(thing) if not is_array(thing) else thing), stage.writer
    if x.shape is None:
        return [writer.number(is_array(thing) and not thing._is_scalar, bool_), x]
    stage.numbers.last_looks.append(partial(_unwritten, stage, x))
    return [writer.number(True, bool_), writer.load(x, ())]


def operands_of(stage: Stage, thing: Any, form: Form) -> list[Operand]:
    """Return the values that stand for a thing, which the form must suit."""
    flag = partial(stage.writer.number, dtype=bool_)
    match form:
        case Number():
            return [stage.writer.number(stage.numbers.as_kind(thing, form.kind), DTYPES[form.kind])]
        case Scalar() if form.is_loose:
            return _loose_operands(stage, thing)
        case Scalar() | Reference():
            return [stage.value_of(thing if is_array(thing) else asarray(thing)[()])]
        case Maybe() if thing is UNBOUND:
            return [flag(False), *fillers(stage, form.inner)]
        case Maybe() if type(thing) is Perhaps:
            return [thing.flag, *operands_of(stage, thing.thing, form.inner)]
        case Maybe():
            return [flag(True), *operands_of(stage, thing, form.inner)]
        case Tree():
            pairs = zip((trees.parts_of(thing) or {}).values(), form.children, strict=True)
            return [x for child, each in pairs for x in operands_of(stage, child, each)]
        case Either() if _rank(form_of(stage, thing)) < _rank(form):
            dtype = values_for(form.main)[0].dtype
            held = [stage.numbers.weak(thing, dtype)] if _holds(form) else fillers(stage, form.main)
            return [flag(True), *operands_of(stage, thing, form.lower), *held]
        case Either() if (parts := parts_of(thing)) is not None:
            return [
                parts.flag,
                *operands_of(stage, parts.lower, form.lower),
                *operands_of(stage, parts.main, form.main),
            ]
        case Either():
            return [flag(False), *fillers(stage, form.lower), *operands_of(stage, thing, form.main)]
    return []


def _unchanged(stage: Stage, container: Any, children: list[Any], block: Block) -> None:
    now = list((trees.parts_of(container) or {}).values())
    if len(now) != len(children) or not all(map(operator.is_, now, children)):
        raise stage.refuse("changes a Python object")


def _rebuilt(stage: Stage, form: Form, values: Iterator[Value]) -> Any:
    match form:
        case Same():
            return form.thing
        case Number():
            return stage.numbers.wrap(next(values))
        case Scalar():
            is_array_too = form.is_loose and next(values).high
            return set_scalar(stage.array_for(next(values)), not is_array_too)
        case Reference():
            x = stage.array_for(next(values))
            return ops.broadcast_to(x, form.shape) if form.is_read_only else x  # type: ignore[arg-type]
        case Tree():
            children = [_rebuilt(stage, child, values) for child in form.children]
            container = trees.with_children(form.like, children)
            if not isinstance(container, tuple):  # it stands for objects that others may hold
                stage.numbers.last_looks.append(partial(_unchanged, stage, container, children))
            return container
        case Maybe():
            flag, thing = next(values), _rebuilt(stage, form.inner, values)
            return thing if flag.low else Perhaps(flag, thing) if flag.high else UNBOUND
    flag, lower, number = next(values), _rebuilt(stage, form.lower, values), next(values)
    main = _rebuilt(stage, form.main, iter([number]))
    if flag.low == flag.high:
        return lower if flag.low else main
    parts = Parts(stage, flag, lower, main, _holds(form), partial(choose, stage, flag))
    return mixed(parts, number, _holds(form, exactly=True))


def rebuilt(stage: Stage, form: Form, values: Sequence[Value]) -> Any:
    """Undo `operands_of`."""
    for value in values:
        settle(value)
    return _rebuilt(stage, form, iter(values))


def settled(stage: Stage, thing: Any) -> Any:
    """Return what a variable holds, for code that is about to read it."""
    if type(thing) is not Perhaps:
        return thing
    stage.writer.check(thing.flag, "reads a variable that has no value")
    return thing.thing


def _lacks_main(form: Form) -> bool:
    return type(form) is Either and not _holds(form) if type(form) is not Tree else any(map(_lacks_main, form.children))


def choose(stage: Stage, condition: Operand, *arms: Callable[[], Any]) -> Any:
    """Return what the first of two functions gives if a condition holds, and else what the second does."""
    if type(condition) is not Value:
        return arms[not condition]()
    writer, blocks, things, forms = stage.writer, (Block(), Block()), [], []
    for block, arm in zip(blocks, arms, strict=True):
        with writer.inside(block):
            things.append(arm())
            forms.append(form_of(stage, things[-1]))
    form = joined(stage, *forms)
    for block, thing in zip(blocks, things, strict=True):
        with writer.inside(block):
            block.yields = operands_of(stage, thing, form)
    results, within = values_for(form), [*blocks[0].statements, *blocks[1].statements]
    if (
        any(x.shape is not None for x in results)
        or any(each.kind != "constant" for each in within)
        or _lacks_main(form)
    ):
        return rebuilt(stage, form, writer.add("branch", "", (condition,), results, blocks))
    constants = {each.results[0]: each.args[0] for each in within}
    pairs = [
        [writer.number(constants.get(x, x), like.dtype) for x in given]
        for like, *given in zip(results, blocks[0].yields, blocks[1].yields, strict=True)
    ]
    return rebuilt(stage, form, [x if x is y else writer.compute("where", condition, x, y) for x, y in pairs])
