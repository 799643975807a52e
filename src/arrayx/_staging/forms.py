"""What a variable holds where paths join: what is the same on all of them, and values for the rest."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._dtypes import bool as bool_
from arrayx._dtypes import int64
from arrayx._operands.conversion import is_array
from arrayx._procedures.statements import Value
from arrayx._recording.numbers import DTYPES, KINDS, kind_of
from arrayx._staging.mixed import parts_of
from arrayx._transforms import trees

if TYPE_CHECKING:
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Lengths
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
    order: tuple[int, ...] | None = (
        None  # of its axes in memory, unless that is the usual one or is not always the same
    )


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
    """One that is no tuple has a first value, the *token* that says which object it is."""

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
    if is_array(thing):
        shape = stage.value_of(thing).shape
        return (
            Scalar(thing.dtype, not thing._is_scalar)
            if shape is None
            else Reference(thing.dtype, shape, thing._read_only, stage.order_of(thing))
        )
    if depth == _DEEPEST or (children := trees.parts_of(thing)) is None:
        return None
    stage.root.read(thing)
    labels = type(thing), *children, *trees.labels_of(thing)
    return Tree(labels, tuple([form_of(stage, child, depth + 1) for child in children.values()]), thing)


def form_of(stage: Stage, thing: Any, depth: int = 0) -> Form:
    return Same(thing, _wide(stage, thing, depth))


def opened(form: Form) -> Form:
    return form.wide or form if type(form) is Same else form


def lasting(form: Form) -> Form:
    """Return one that holds no value of a block which is to end."""
    if type(form) is Same and type(form.thing) in KINDS:
        return form
    form = opened(form)
    return Tree(form.labels, tuple(map(lasting, form.children)), form.like) if type(form) is Tree else form


def rank_of(form: Form) -> int:
    """Return a number's place among the kinds, which scalars follow in the order of their dtypes."""
    form = opened(form)
    if type(form) is Either:
        return rank_of(form.main)
    if type(form) is Scalar:
        return 100 * (1 + kind_place(form.dtype)) + 2 * form.dtype.itemsize + (form.dtype.kind == "i")
    return KINDS.index(form.kind) if type(form) is Number else len(KINDS)


def kind_place(dtype: DType) -> int:
    return "bifc".index(dtype.kind.replace("u", "i"))


def alternatives_of(form: Form) -> list[Form]:
    """Return the kinds of number that it may be. There are none for any other thing."""
    wide = opened(form)
    if type(wide) is Either:
        return [*alternatives_of(wide.lower), wide.main]
    return [form] if type(wide) is Number or (type(wide) is Scalar and not wide.is_loose) else []


def _described(form: Form) -> str:
    match form := opened(form):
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
        other = ranked.setdefault(rank_of(each), each)
        if opened(other) != opened(each):
            raise _unlike(stage, other, each)
        ranked[rank_of(each)] = lasting(other) if other == each else opened(each)
    form, *later = [ranked[rank] for rank in sorted(ranked)]
    for each in later:
        if (rank_of(form), rank_of(each)) in stage.avoided:
            raise _unlike(stage, form, each)
        form = Either(form, opened(each))  # type: ignore[arg-type]
    return form


def joined(stage: Stage, first: Form, second: Form) -> Form:
    """Return a form that suits both, or refuse."""
    if first == second:
        return first
    a, b = opened(first), opened(second)
    if Same(UNBOUND, None) in (a, b) or Maybe in (type(a), type(b)):
        pairs = [(given, wide) for given, wide in ((first, a), (second, b)) if wide != Same(UNBOUND, None)]
        bound = [wide.inner if type(wide) is Maybe else lasting(given) for given, wide in pairs]
        return Maybe(joined(stage, bound[0], bound[-1]))
    if alternatives_of(first) and alternatives_of(second):
        return _joined_numbers(stage, alternatives_of(first) + alternatives_of(second))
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
            return Reference(a.dtype, shape, is_read_only, a.order if a.order == b.order else None)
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
            token = [] if isinstance(form.like, tuple) else [Value(int64)]
            return [*token, *[value for child in form.children for value in values_for(child)]]
    return []
