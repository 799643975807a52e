"""The forms of variables, which unlike the items of containers may be None on some paths and a thing on others.

Such a variable can be tested with `is None`, copied and returned. Any other read fails where it is None.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arrayx._staging import forms, passing
from arrayx._staging.forms import UNBOUND, Maybe, Perhaps, Same

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Operand, Value
    from arrayx._recording.stage import Stage


@dataclass(frozen=True, eq=False)
class OrNone:
    held: Perhaps


@dataclass(frozen=True)
class Optional:
    inner: Maybe


Form = forms.Form | Optional


def unwrapped(thing: Any) -> Any:
    """Return it with no value in place of None."""
    return thing.held if type(thing) is OrNone else UNBOUND if thing is None else thing


def _inner(form: Form) -> forms.Form:
    return form.inner if isinstance(form, Optional) else form


def _is(form: Form, thing: Any) -> bool:
    return type(form) is Same and form.thing is thing


def form_of(stage: Stage, thing: Any) -> Form:
    if type(thing) is OrNone:
        return Optional(forms.lasting(forms.form_of(stage, thing.held)))  # type: ignore[arg-type]
    return forms.form_of(stage, thing)


def lasting(form: Form) -> Form:
    return form if isinstance(form, Optional) else forms.lasting(form)


def joined(stage: Stage, first: Form, second: Form, takes_none: bool = False) -> Form:
    """Unless it `takes_none`, a form that is not yet optional does not become so."""
    pair = first, second
    is_optional = Optional in map(type, pair) or (takes_none and _is(first, None) != _is(second, None))
    plain = [each for each in pair if not isinstance(each, Optional)]
    is_unbound = any(_is(each, UNBOUND) or type(forms.lasting(each)) is Maybe for each in plain)
    if len(plain) == 2 and (is_unbound or not is_optional):
        return forms.joined(stage, *plain)
    if is_unbound:
        raise stage.refuse("has a variable that may be None, another thing, or unbound")
    inner = [forms.form_of(stage, UNBOUND) if _is(each, None) else _inner(each) for each in pair]
    return Optional(forms.joined(stage, *inner))  # type: ignore[arg-type]


def values_for(form: Form) -> list[Value]:
    return forms.values_for(_inner(form))


def fillers(stage: Stage, form: Form) -> list[Operand]:
    return passing.fillers(stage, _inner(form))


def operands_of(stage: Stage, thing: Any, form: Form) -> list[Operand]:
    return passing.operands_of(stage, unwrapped(thing) if type(form) is Optional else thing, _inner(form))


def rebuilt(stage: Stage, form: Form, values: Sequence[Value]) -> Any:
    thing = passing.rebuilt(stage, _inner(form), values)
    if type(form) is not Optional:
        return thing
    return OrNone(thing) if type(thing) is Perhaps else None if thing is UNBOUND else thing
