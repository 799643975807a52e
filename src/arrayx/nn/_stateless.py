"""Calling a module as a function of its state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._dispatch.stand_ins import call_with
from arrayx._operands.conversion import is_array
from arrayx._transforms.members import mark_as_state

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx.nn._module import Module


def _merged(parts: Any) -> Mapping[str, Any]:
    if isinstance(parts, Mapping):
        return parts
    if not isinstance(parts, tuple | list) or not all(isinstance(part, Mapping) for part in parts):
        raise error(ValueError, f"expected a dict of arrays by name, or a list of those, not {type(parts).__name__}")
    if repeated := [key for key, count in Counter(key for part in parts for key in part).items() if count > 1]:
        raise error(ValueError, f"{repeated} are in more than one of the dicts")
    return {key: value for part in parts for key, value in part.items()}


def _with_ties(given: Mapping[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Give each value to every name of the array that it replaces."""
    chosen: dict[int, str] = {}
    for key in given:
        if key in own and given[first := chosen.setdefault(id(own[key]), key)] is not given[key]:
            raise error(ValueError, f"{first!r} and {key!r} are tied; give one of them, or pass tie_weights=False")
    return {key: given[chosen[id(x)]] for key, x in own.items() if id(x) in chosen} | dict(given)


def functional_call(
    module: Module,
    parameters_and_buffers: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with the given arrays in place of its own, which is how `grad` and `vmap` reach its parameters.

    `args` is a tuple, or the one argument. With `strict`, the names must be exactly the module's. Only this call sees
    the arrays, so other threads may use the module meanwhile. Buffers that it updates change in place, even if mapped.

    >>> layer, x = arrayx.nn.Linear(2, 1), arrayx.asarray([3.0, 4.0])
    >>> arrayx.grad(lambda state: arrayx.nn.functional_call(layer, state, x).sum())({"weight": arrayx.ones((1, 2))})
    {'weight': Array([[3., 4.]])}
    """
    given = _merged(parameters_and_buffers)
    own = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    values = _with_ties(given, own) if tie_weights else given
    if strict and own.keys() != values.keys():
        missing, unexpected = [key for key in own if key not in values], [key for key in values if key not in own]
        lists = {"Missing": missing, "Unexpected": unexpected}
        faults = "; ".join(f"{title} key(s): {', '.join(map(repr, keys))}" for title, keys in lists.items() if keys)
        raise error(RuntimeError, f"the state does not fit {type(module).__name__}. {faults}")
    slots = []
    for key, value in values.items():
        path, _, name = key.rpartition(".")
        owner = module.get_submodule(path)
        for what, x in (("the value given for", value), ("the module's", getattr(owner, name, None))):
            if x is not None and not is_array(x):
                raise error(TypeError, f"{what} {key!r} must be an array or None, not {type(x).__name__}")
        slots.append((owner, name, value))
        if value is not None and name in owner._member_names["buffer"]:
            mark_as_state(value)

    def call() -> Any:
        placed = [getattr(owner, name) for owner, name, _ in slots]
        result = module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **kwargs or {})
        for key, (owner, name, _), value in zip(values, slots, placed, strict=True):
            if (now := getattr(owner, name)) is not value and key in given and isinstance(given, MutableMapping):
                given[key] = now  # the module assigned to its buffer, and the caller holds the state
        return result

    return call_with(slots, call)
