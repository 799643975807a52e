"""Passing what a variable holds through a join: from a thing to the values of its form, and back."""

from __future__ import annotations

import operator
from array import array
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float32, int64, promote
from arrayx._ffi import set_scalar
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import settle
from arrayx._procedures.statements import Block, Value
from arrayx._recording.numbers import DTYPES, KINDS, kind_of
from arrayx._staging.forms import (
    UNBOUND,
    Either,
    Maybe,
    Number,
    Perhaps,
    Reference,
    Same,
    Scalar,
    Tree,
    alternatives_of,
    form_of,
    joined,
    kind_place,
    opened,
    rank_of,
    values_for,
)
from arrayx._staging.mixed import Parts, mixed, parts_of
from arrayx._transforms import trees

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand
    from arrayx._recording.stage import Stage
    from arrayx._staging.forms import Form


def fillers(stage: Stage, form: Form) -> list[Operand]:
    """Return operands that nothing will read."""
    return [
        stage.writer.number(KINDS[kind_place(x.dtype)](), x.dtype)
        if x.shape is None
        else stage.writer.new("empty", [length or 0 for length in x.shape], x.dtype, stage.device)
        for x in values_for(form)
    ]


def _promotes(lower: DType, main: DType) -> bool:
    try:
        return promote(lower, main) is main
    except TypeError:
        return False


def _as_main(stage: Stage, thing: Any, dtype: DType) -> Value:
    return stage.numbers.weak(thing, dtype) if kind_of(thing) else stage.writer.cast(stage.value_of(thing), dtype)


def _holds(form: Either, *, exactly: bool = False) -> bool:
    (main,) = values_for(form.main)
    rank = kind_place(main.dtype)
    is_narrow = rank > 1 and main.dtype.itemsize < 8 * (rank - 1)
    for each in alternatives_of(form.lower):
        if type(scalar := opened(each)) is Scalar:
            is_rounded = scalar.dtype.kind in "iu" and rank > 1 and scalar.dtype.itemsize == 8
            if is_rounded or not _promotes(scalar.dtype, main.dtype):
                return False
            continue
        number = each.thing if type(each) is Same else None
        if rank_of(each) > rank or (rank == 1 and number is not None and not main.low <= number <= main.high):
            return False
        if exactly and is_narrow and not (main.dtype is float32 and array("f", [number or 0])[0] == number):
            return False
    return True


def _unwritten(stage: Stage, x: Value, block: Block) -> None:
    aliasing = Aliasing(block)
    if not aliasing.roots(x).isdisjoint(aliasing.written_in(block)):
        raise stage.refuse("has a variable that is a scalar or a 0-d array which it writes to")


def _loose_operands(stage: Stage, thing: Any) -> list[Operand]:
    x, writer = stage.value_of(thing), stage.writer
    if x.shape is None:
        return [writer.number(not thing._is_scalar, bool_), x]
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
            return [stage.value_of(thing)]
        case Maybe() if thing is UNBOUND:
            return [flag(False), *fillers(stage, form.inner)]
        case Maybe() if type(thing) is Perhaps:
            return [thing.flag, *operands_of(stage, thing.thing, form.inner)]
        case Maybe():
            return [flag(True), *operands_of(stage, thing, form.inner)]
        case Tree():
            pairs = zip((trees.parts_of(thing) or {}).values(), form.children, strict=True)
            token = [] if isinstance(thing, tuple) else [stage.writer.number(_token_of(stage, thing), int64)]
            return [*token, *[x for child, each in pairs for x in operands_of(stage, child, each)]]
        case Either() if rank_of(form_of(stage, thing)) < rank_of(form):
            dtype = values_for(form.main)[0].dtype
            held = [_as_main(stage, thing, dtype)] if _holds(form) else fillers(stage, form.main)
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


def _token_of(stage: Stage, container: Any, token: Value | None = None) -> Operand:
    """A container that meets others at a join must stay as it is, as no change would reach what stands for it."""
    if id(container) not in stage.containers:
        stage.containers[id(container)] = container, len(stage.containers) if token is None else token
        stage.numbers.last_looks.append(partial(_unchanged, stage, container, dict(trees.parts_of(container) or {})))
    return stage.containers[id(container)][1]


def _unchanged(stage: Stage, container: Any, children: dict[Any, Any], block: Block) -> None:
    now = trees.parts_of(container) or {}
    if list(now) != list(children) or not all(map(operator.is_, now.values(), children.values())):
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
            x = stage.array_for(next(values), form.order)
            return ops.broadcast_to(x, form.shape) if form.is_read_only else x  # type: ignore[arg-type]
        case Tree():
            token = None if isinstance(form.like, tuple) else next(values)
            container = trees.with_children(form.like, [_rebuilt(stage, child, values) for child in form.children])
            if token is not None:
                _token_of(stage, container, token)
            return container
        case Maybe():
            flag, thing = next(values), _rebuilt(stage, form.inner, values)
            return thing if flag.low else Perhaps(flag, thing) if flag.high else UNBOUND
    flag, lower, number = next(values), _rebuilt(stage, form.lower, values), next(values)
    main = _rebuilt(stage, form.main, iter([number]))
    if flag.low == flag.high:
        return lower if flag.low else main
    parts = Parts(
        stage, flag, lower, main, _holds(form), partial(choose, stage, flag), (rank_of(form.lower), rank_of(form))
    )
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
    stage.writer.check(thing.flag, "reads a variable that is None or has no value")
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
