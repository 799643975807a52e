"""The derivatives of single statements. The rule of a row runs once under a stage, and leaves a block to copy.

An elementwise rule runs on numbers, whatever the shapes are. So what it gives may have still to be broadcast.
"""

from __future__ import annotations

import itertools
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._control.bodies import STEEP
from arrayx._derivatives.activity import Variation
from arrayx._derivatives.composing import Composer, is_array, is_elementwise, is_floating
from arrayx._derivatives.pruning import prune
from arrayx._dispatch.levels import local
from arrayx._dispatch.modes import as_call
from arrayx._dtypes import HALVES
from arrayx._ffi import set_scalar
from arrayx._graph.hosts import Unrolled
from arrayx._observer.frames import users_line
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import Block, Value, values_in
from arrayx._procedures.writer import Writer
from arrayx._recording.stage import Stage
from arrayx._rules import RULES
from arrayx._rules.compositions import COMPOSITIONS
from arrayx._rules.writes import TRANSPOSES
from arrayx._table import ROWS
from arrayx._transforms.forward import Forward
from arrayx._transforms.graph import Leaf
from arrayx._transforms.reverse import Reverse

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Lengths, Operand, Statement
    from arrayx.devices import Device

ASSUMED = "has values for which a derivative needs Python"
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


class _Place(NamedTuple):
    place: int  # among the operands, and then the results of the earlier steps


class _Call(NamedTuple):
    """Some rows, of which the last gives the results."""

    steps: tuple[tuple[str, tuple[Any, ...]], ...]
    forms: tuple[_Form, ...]
    results: tuple[_Form, ...]
    device: Device
    is_lifted: bool
    is_nested: bool

    @property
    def is_composed(self) -> bool:
        """Whether it is a fused row that no level could plan, as its lengths vary."""
        dtypes = {form.dtype for form in (*self.forms, *self.results) if form.dtype.kind in "fc"}
        is_plain = len(dtypes) == 1 and dtypes.isdisjoint(HALVES)
        return self.steps[-1][0] in COMPOSITIONS and is_plain and any(None in (x.shape or ()) for x in self.forms)


def refusal(statement: Statement) -> Unrolled:
    return Unrolled(
        f"is differentiated through {statement.name}, whose rule needs Python", statement.origin or users_line()
    )


def _form(x: Value, is_lifted: bool) -> _Form:
    return _Form(x.dtype, None if is_lifted else x.shape or None)


def _settings(statement: Statement) -> list[Value]:
    """Return the operands that eagerly are Python's numbers."""
    pairs = () if statement.blocks else zip(ROWS[statement.name].params, statement.args, strict=True)
    return values_in([arg for param, arg in pairs if param.role not in _OPERANDS])


def _call(writer: Composer, statement: Statement, is_lifted: bool) -> _Call:
    steps, settings = statement.blocks[0].statements if statement.blocks else [statement], _settings(statement)
    values, places = [*statement.operands, *[y for each in steps for y in each.results]], itertools.count()

    def described(arg: Any) -> Any:
        if type(arg) is Value:
            return _Place(values.index(arg) if statement.blocks else next(places))
        return tuple(map(described, arg)) if type(arg) is tuple else _Constant(repr(arg), arg)

    forms = [_form(x, is_lifted)._replace(is_setting=x in settings) for x in statement.operands]
    rows = tuple([(each.name, described(each.args)) for each in steps])
    return _Call(
        rows,
        tuple(forms),
        tuple([_form(y, is_lifted) for y in statement.results]),
        writer.device,
        is_lifted,
        writer.is_nested and statement.name not in COMPOSITIONS,
    )


def _filled_in(arg: Any, given: Sequence[Any]) -> Any:
    if type(arg) is tuple:
        return tuple([_filled_in(item, given) for item in arg])
    return given[arg.place] if type(arg) is _Place else arg.value


def _run(call: _Call, arrays: Sequence[Any], has_rule: bool) -> tuple[Array, ...]:
    for name, args in call.steps:
        op, positional, keywords = as_call(name, given := _filled_in(args, arrays))
        if call.is_composed and not has_rule:
            op, positional, keywords = COMPOSITIONS[name], given, {}
        arrays = [*arrays, op(*positional, **keywords)]
    return arrays[-1] if type(arrays[-1]) is tuple else (arrays[-1],)


def _as_differentiated(rule: Callable[..., Any], marks: Sequence[object], arrays: list[Any], given: list[Array]) -> Any:
    """Some rules have more terms where they are differentiated in turn. This level is there only for them to see."""
    with (level := Reverse("grad")):
        pairs = zip(arrays, marks, strict=True)
        results, found = rule([level.track(x, Leaf(x)) if mark else x for x, mark in pairs], given)
    return level.unwrap(tuple(results)), level.unwrap(tuple(found))


def _is_of_lengths(x: Value) -> bool:
    if x.source is None or x.shape is not None:
        return False
    return x.source.kind == "length" or all(map(_is_of_lengths, x.source.operands))


def _vetted(block: Block, unchecked: Sequence[Value]) -> bool:
    """Drop the checks that a length is not short. Return whether the rest may stay.

    None may depend on the `unchecked` parameters, or hold only for lengths like those of the examples.
    """
    checks = [each for each in block.statements if each.kind == "check"]
    depends = Variation(block, [x in unchecked for x in block.params], Aliasing(block).roots) if checks else None
    for check in checks:
        if not _is_of_lengths(condition := check.args[0]):
            if depends is not None and depends(condition):
                return False
            check.name = ASSUMED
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
    forms = [*call.forms, *changes]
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
    if stage.failure or not _vetted(block, () if may_fail else block.params[count:]):
        return None
    if [_form(y, False)[:2] for y in made] != [form[:2] for form in call.results] and call.is_composed:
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
            results = _run(call, [level.track(x, next(tangents)) if form else x for x, form in pairs], False)
            found = list(map(level.tangent_of, results))
        return level.unwrap(results), found

    return _traced(
        call, list(filter(None, changes)), partial(_as_differentiated, rule, changes) if call.is_nested else rule, True
    )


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
            results = _run(
                call, [x if leaf is None else level.track(x, leaf) for x, leaf in pairs], call.steps[-1][0] in RULES
            )
        ends = zip([y for y, form in zip(results, changes, strict=True) if form], given, strict=True)
        seeds = [(level.node_of(y), g) for y, g in ends if level.owns(y)]
        found = level.backpropagate(seeds, retain=False, is_part=True)
        return level.unwrap(results), list(map(found.get, leaves))

    return _traced(
        call, list(filter(None, changes)), partial(_as_differentiated, rule, marks) if call.is_nested else rule, False
    )


@lru_cache(256)
def _transposed_write(call: _Call) -> Block | None:
    def rule(arrays: list[Any], given: list[Array]) -> Any:
        g, *where, zero = _filled_in(call.steps[0][1], arrays)
        return (), [TRANSPOSES[call.steps[0][0]](g, zero, *where)]

    return _traced(call, (), rule, False, True)


def _is_lifted(statement: Statement) -> bool:
    return statement.kind == "math" or (is_elementwise(statement) and not statement.blocks)


def _check_settings(statement: Statement, marks: Sequence[object]) -> None:
    settings = _settings(statement)
    if any(mark and is_floating(x) and x in settings for x, mark in zip(statement.operands, marks, strict=True)):
        raise refusal(statement)


def tangents_of(writer: Composer, statement: Statement, tangents: Sequence[Value | None]) -> list[Operand]:
    """Return one or None for each result of a row or a function of `math`, which the writer has copied."""
    _check_settings(statement, tangents)
    is_lifted = _is_lifted(statement)
    block = _forward(_call(writer, statement, is_lifted), tuple([t and _form(t, is_lifted) for t in tangents]))
    if block is None:
        raise refusal(statement)
    operands, results = (list(map(writer.typed, each)) for each in (statement.operands, statement.results))
    return writer.splice(block, [*operands, *filter(None, tangents), *results], is_lifted)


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
    return writer.splice(block, [*values[: len(marks)], *filter(None, given), *values[len(marks) :]], is_lifted)


def assumptions_of(writer: Composer, statement: Statement, marks: Sequence[int]) -> Block | None:
    """Return a block from a row's operands and results that checks what its reverse rule assumes, if anything."""
    forms = tuple([_form(y, False) if is_floating(y) else None for y in statement.results])
    block = _transposed(_call(writer, statement, False), tuple(marks), forms) if any(forms) else None
    if block is None or not any(each.name == ASSUMED for each in block.statements):
        return None
    copier = Composer([x.like() for x in block.params], writer.device)
    copier.inline(block, params := copier.block.params)
    prune(copier.block, (ASSUMED,))
    del params[len(marks) : len(params) - len(forms)]
    return copier.block


def taken_by(writer: Composer, write: Statement) -> Value:
    """Run the transpose of a write, whose arguments are a shadow, the places, and the cotangent of what is unused."""
    if (block := _transposed_write(_call(writer, write, False))) is None:
        raise refusal(write)
    return writer.splice(block, write.operands, False)[0]  # type: ignore[no-any-return]
