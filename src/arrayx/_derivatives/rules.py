"""The derivatives of single statements. The rule of a row runs once under a stage, and leaves a block to copy.

An elementwise rule runs on numbers, whatever the shapes are. So what it gives may have still to be broadcast.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._control.bodies import STEEP
from arrayx._derivatives.composing import Composer, is_array, is_elementwise, is_floating
from arrayx._derivatives.pruning import prune
from arrayx._dispatch.levels import local
from arrayx._dispatch.modes import as_call
from arrayx._ffi import set_scalar
from arrayx._graph.hosts import Unrolled
from arrayx._procedures.statements import Value, values_in
from arrayx._procedures.writer import Writer
from arrayx._recording.stage import Stage
from arrayx._rules.writes import TRANSPOSES
from arrayx._table import ROWS
from arrayx._transforms.forward import Forward
from arrayx._transforms.graph import Leaf
from arrayx._transforms.reverse import Reverse

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Block, Lengths, Operand, Statement
    from arrayx.devices import Device

_OPERANDS = ("array", "operand", "arrays")
_ORDERS = ("less", "less_equal", "greater", "greater_equal")
_SHORT = 2  # rules treat lengths below this apart only to save work, or to spare a division by zero


class _Form(NamedTuple):
    dtype: DType
    shape: Lengths | None
    is_setting: bool = False  # it is a Python number to the row


class _Constant(NamedTuple):
    text: str  # which tells 0 from 0.0 and -0.0
    value: Any


class _Call(NamedTuple):
    name: str
    args: tuple[Any, ...]
    device: Device
    is_lifted: bool


def refusal(statement: Statement) -> Unrolled:
    return Unrolled(f"is differentiated through {statement.name}, whose rule needs Python", statement.origin)


def _form(x: Value, is_lifted: bool) -> _Form:
    return _Form(x.dtype, None if is_lifted else x.shape or None)


def _described(arg: Any, is_lifted: bool, is_setting: bool) -> Any:
    if type(arg) is Value:
        return _form(arg, is_lifted)._replace(is_setting=is_setting)
    if type(arg) is tuple:
        return tuple([_described(item, is_lifted, is_setting) for item in arg])
    return _Constant(repr(arg), arg)


def _call(writer: Composer, statement: Statement, is_lifted: bool) -> _Call:
    pairs = zip(ROWS[statement.name].params, statement.args, strict=True)
    args = [_described(arg, is_lifted, param.role not in _OPERANDS) for param, arg in pairs]
    return _Call(statement.name, tuple(args), writer.device, is_lifted)


def _forms_in(arg: Any) -> list[_Form]:
    return [arg] if type(arg) is _Form else [x for item in arg for x in _forms_in(item)] if type(arg) is tuple else []


def _filled_in(arg: Any, given: Iterator[Any]) -> Any:
    if type(arg) is tuple:
        return tuple([_filled_in(item, given) for item in arg])
    return next(given) if type(arg) is _Form else arg.value


def _run(call: _Call, arrays: Sequence[Any]) -> tuple[Array, ...]:
    op, positional, keywords = as_call(call.name, _filled_in(call.args, iter(arrays)))
    made = op(*positional, **keywords)
    return made if type(made) is tuple else (made,)


def _is_of_lengths(x: Value) -> bool:
    if x.source is None or x.shape is not None:
        return False
    return x.source.kind == "length" or all(map(_is_of_lengths, x.source.operands))


def _vetted(block: Block, may_fail: bool) -> bool:
    """Drop the checks that a length is not short. Return whether all the others hold in any case, or may fail."""
    for check in [each for each in block.statements if each.kind == "check"]:
        if not _is_of_lengths(condition := check.args[0]):
            if not may_fail:
                return False
            continue
        compared = (condition.source.args[0] if condition.source.name == "logical_not" else condition).source
        if any(type(n) is not Value and n < _SHORT + (compared.name == "less") for n in compared.args):
            block.statements.remove(check)
        elif compared.name in _ORDERS and check.name == "has arrayx go another way":
            return False
    return True


class _OnNumbers(Composer):
    """A rule puts a complex number in memory to view its parts. Here that memory is the number itself."""

    def copy(self, statement: Statement) -> Sequence[Operand]:
        kind, args = statement.kind, self.arguments(statement)
        if kind == "store":
            self.copies[statement.args[0]] = args[2]
            return []
        if kind == "alias":
            return [self.part(statement.name, args[0], statement.results[0].dtype)]
        return args[:1] if kind in ("load", "view") or statement.name == "empty" else super().copy(statement)


def _on_numbers(block: Block, device: Device) -> Block:
    writer = _OnNumbers([x.like() for x in block.params], device)
    writer.block.yields = writer.inline(block, writer.block.params)
    return writer.block


def _uncopied(y: Operand) -> Operand:
    source = y.source if is_array(y) else None
    is_copy = source is not None and source.name == "cast" and source.args[0].dtype is y.dtype
    return source.args[0] if source is not None and is_copy else y


def _traced(
    call: _Call, changes: Sequence[_Form], rule: Callable[..., Any], may_fail: bool, writes: bool = False
) -> Block | None:
    """Return a block from the operands, the derivatives and the row's results, or None if there can be none."""
    forms = [*_forms_in(call.args), *changes]
    writer, state = Writer([Value(form.dtype, form.shape) for form in forms]), local.state
    block, count = writer.block, len(forms) - len(changes)
    anomaly, state.anomaly = state.anomaly, False
    try:
        with Stage.over(writer, call.device) as stage:

            def value_of(x: Array) -> Value:
                return stage.value_of(x if x.ndim else set_scalar(x, True))

            pairs = zip(forms, block.params, strict=True)
            given = [stage.numbers.wrap(x) if form.is_setting else stage.array_for(x) for form, x in pairs]
            results, found = rule(given[:count], given[count:])
            made, block.yields = list(map(value_of, results)), [g if g is None else value_of(g) for g in found]
    except (Unrolled, TypeError, NotImplementedError):  # Python then runs the statement, and raises it if it must
        return None
    finally:
        state.anomaly = anomaly
    if stage.failure or not _vetted(block, may_fail):
        return None
    for y in made:
        is_made = y.source is not None and y not in block.params and set(y.source.results) <= set(made)
        block.params.append(y if is_made else y.like())
        if is_made and y.source in block.statements:
            block.statements.remove(y.source)
    if not writes:
        block.yields = [y if y in made else _uncopied(y) for y in block.yields]
    prune(block, ("check", *["write", "store"] * writes))
    return (
        _on_numbers(block, call.device)
        if call.is_lifted and any(each.kind == "store" for each in block.statements)
        else block
    )


@lru_cache(4096)
def _forward(call: _Call, changes: tuple[_Form | None, ...]) -> Block | None:
    def rule(arrays: list[Any], given: list[Array]) -> Any:
        level, tangents = Forward("jvp"), iter(given)
        with level:
            pairs = zip(arrays, changes, strict=True)
            results = _run(call, [level.track(x, next(tangents)) if form else x for x, form in pairs])
            found = list(map(level.tangent_of, results))
        return level.unwrap(results), found

    return _traced(call, list(filter(None, changes)), rule, True)


@lru_cache(4096)
def _transposed(call: _Call, marks: tuple[int, ...], changes: tuple[_Form | None, ...]) -> Block | None:
    def rule(arrays: list[Any], given: list[Array]) -> Any:
        level = Reverse("grad")
        leaves = [Leaf(x) if mark else None for x, mark in zip(arrays, marks, strict=True)]
        for leaf, mark in zip(leaves, marks, strict=True):
            if leaf is not None:
                leaf.is_steep = mark == STEEP
        with level:
            pairs = zip(arrays, leaves, strict=True)
            results = _run(call, [x if leaf is None else level.track(x, leaf) for x, leaf in pairs])
        ends = zip([y for y, form in zip(results, changes, strict=True) if form], given, strict=True)
        seeds = [(level.node_of(y), g) for y, g in ends if level.owns(y)]
        found = level.backpropagate(seeds, retain=False, is_part=True)
        return level.unwrap(results), list(map(found.get, leaves))

    return _traced(call, list(filter(None, changes)), rule, False)


@lru_cache(256)
def _transposed_write(call: _Call) -> Block | None:
    def rule(arrays: list[Any], given: list[Array]) -> Any:
        g, *where, zero = _filled_in(call.args, iter(arrays))
        return (), [TRANSPOSES[call.name](g, zero, *where)]

    return _traced(call, (), rule, False, True)


def _is_lifted(statement: Statement) -> bool:
    return statement.kind == "math" or is_elementwise(statement)


def _check_settings(statement: Statement, marks: Sequence[object]) -> None:
    """No rule is by an argument that eagerly is a Python number."""
    pairs = zip(ROWS[statement.name].params, statement.args, strict=True)
    settings = values_in([arg for param, arg in pairs if param.role not in _OPERANDS])
    if any(mark and is_floating(x) and x in settings for x, mark in zip(statement.operands, marks, strict=True)):
        raise refusal(statement)


def _spliced(writer: Composer, block: Block, args: Sequence[Operand], is_lifted: bool) -> list[Operand]:
    pairs = zip(block.params, args, strict=True)
    given = [x if is_lifted or own.shape is not None else writer.as_kind_of(x, own, ()) for own, x in pairs]
    return writer.splice(block, given)


def tangents_of(writer: Composer, statement: Statement, tangents: Sequence[Value | None]) -> list[Operand]:
    """Return one or None for each result of a row or a function of `math`, which the writer has copied."""
    _check_settings(statement, tangents)
    is_lifted = _is_lifted(statement)
    block = _forward(_call(writer, statement, is_lifted), tuple([t and _form(t, is_lifted) for t in tangents]))
    if block is None:
        raise refusal(statement)
    operands, results = (list(map(writer.typed, each)) for each in (statement.operands, statement.results))
    return _spliced(writer, block, [*operands, *filter(None, tangents), *results], is_lifted)


def cotangents_of(
    writer: Composer,
    statement: Statement,
    values: Sequence[Value],
    marks: Sequence[int],
    given: Sequence[Value | None],
    is_lifted: bool,
) -> list[Operand]:
    """Return one or None for each operand. `values` stand for the operands and then the results."""
    _check_settings(statement, marks)
    forms = tuple([g and _form(g, is_lifted) for g in given])
    if (block := _transposed(_call(writer, statement, is_lifted), tuple(marks), forms)) is None:
        raise refusal(statement)
    return _spliced(writer, block, [*values[: len(marks)], *filter(None, given), *values[len(marks) :]], is_lifted)


def taken_by(writer: Composer, write: Statement) -> Value:
    """Run the transpose of a write, whose arguments are a shadow, the places, and the cotangent of what is unused."""
    if (block := _transposed_write(_call(writer, write, False))) is None:
        raise refusal(write)
    return writer.splice(block, write.operands)[0]  # type: ignore[no-any-return]
