"""Floating-point errors. Ops report none by themselves, so a mode looks for them while any is not ignored."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dispatch.modes import Mode
from arrayx._ffi import active
from arrayx._operands.arguments import (
    require_choice,
)
from arrayx._operands.conversion import as_operand, is_array, is_weak
from arrayx._standard.data_types import finfo
from arrayx._standard.manipulation import broadcast_arrays
from arrayx._table import ROWS
from arrayx.numpy._arguments import device_among, truths, warn

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array

__all__ = ["errstate", "geterr", "geterrcall", "seterr", "seterrcall"]

_TITLES = {"divide": "divide by zero", "over": "overflow", "under": "underflow", "invalid": "invalid value"}
_ACTIONS = ("ignore", "warn", "raise", "call", "print", "log")
# Rows with a pole, each with the operand that decides and its value there. Elsewhere an infinity is an overflow.
_POLES = {
    **dict.fromkeys(("log", "log2", "log10", "reciprocal", "rsqrt", "pow"), (0, 0)),
    **dict.fromkeys(("divide", "floor_divide", "remainder", "fmod"), (1, 0)),
    "log1p": (0, -1),
}
_SHRINKING = ("multiply", "divide", "square", "reciprocal", "pow", "exp", "exp2", "scale_by_power")
_FOLDS = ("sum", "prod", "mean", "var", "std", "cumulative_sum", "cumulative_prod", "matmul")


class _Settings(threading.local):
    actions = dict.fromkeys(_TITLES, "ignore")
    handler: Any = None


_settings = _Settings()


def _found(name: str, operands: Sequence[Any], y: Array) -> Iterator[tuple[str, Any]]:
    """Yield each kind of error, and where it is."""

    def all_are(test: Callable[[Any], Array]) -> Array:
        found = [test(as_operand(float(x) if type(x) is int else x, y.device)) for x in operands]
        return reduce(ops.logical_and, [ops.all(each) if name in _FOLDS else each for each in found])

    place, pole = _POLES.get(name, (0, None))
    is_pole = name == "atanh" or (pole is not None and operands[place] == pole)
    if y.dtype.kind in "iu":
        yield "divide", ops.logical_and(ops.isfinite(y), is_pole if place else False)
    if y.dtype.kind not in "fc":
        return
    is_new = ops.isinf(y) & all_are(ops.isfinite)
    yield "divide", ops.logical_and(is_new, is_pole)
    yield "over", is_new & ops.logical_not(ops.logical_and(is_new, is_pole))
    if name in _SHRINKING and _settings.actions["under"] != "ignore":
        is_tiny = (ops.abs(y) < finfo(y).smallest_normal) & all_are(ops.isfinite)
        yield "under", is_tiny if name.startswith("exp") else is_tiny & all_are(lambda x: x != 0)
    yield "invalid", ops.isnan(y) & all_are(lambda x: x == x)


def _report(kind: str, name: str) -> None:
    action, message = _settings.actions[kind], f"{_TITLES[kind]} encountered in {name}"
    if action == "raise":
        raise FloatingPointError(message)
    if action == "warn":
        warn(message, RuntimeWarning)
    elif action == "print":
        print(f"Warning: {message}")
    elif action == "log":
        _settings.handler.write(f"Warning: {message}\n")
    else:
        _settings.handler(_TITLES[kind], 1 << list(_TITLES).index(kind))


class _Watch(Mode):
    _only_observes = True

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_update = op is ops.update
        name = args[1] if is_update else op.__name__
        if name not in ROWS or not (ROWS[name].formula or name in _FOLDS) or name.startswith("chain_"):
            return op(*args, **kwargs)
        operands = (args[0].copy(), args[2]) if is_update else args
        result = op(*args, **kwargs)
        for kind, places in _found(name, operands, args[0] if is_update else result):
            if _settings.actions[kind] != "ignore" and holds_anywhere(places):
                _report(kind, name)
        return result


_WATCH = _Watch()


def _change_checks(actions: dict[str, str], handler: Any) -> None:
    _settings.actions, _settings.handler = actions, handler
    if (is_watched := set(actions.values()) != {"ignore"}) != (_WATCH in active.modes):
        active.membership = _WATCH, is_watched


def where_wanted(function: Callable[..., Any], operands: Sequence[Any], where: Any) -> Any:
    """Call an elementwise function, and report only the errors where `where` is true."""
    if _WATCH not in active.modes:
        return function(*operands)
    arrays = [x if is_weak(x) else as_operand(x, device_among(operands)) for x in operands]
    mask, *spread = broadcast_arrays(truths(where, device_among(arrays)), *filter(is_array, arrays))
    function(*[spread.pop(0)[mask] if is_array(x) else x for x in arrays])
    with errstate(all="ignore"):
        return function(*operands)


def geterr() -> dict[str, str]:
    """Return what this thread does about each kind of floating-point error. At first it ignores all."""
    return dict(_settings.actions)


def seterr(
    all: str | None = None,
    divide: str | None = None,
    over: str | None = None,
    under: str | None = None,
    invalid: str | None = None,
) -> dict[str, str]:
    """Set what this thread does about floating-point errors, and return the old settings.

    Each is `"ignore"`, `"warn"`, `"raise"`, `"call"`, `"print"` or `"log"`. Any but the first makes every op slower.
    """
    old = geterr()
    new = {kind: given or all or old[kind] for kind, given in zip(_TITLES, (divide, over, under, invalid), strict=True)}
    for kind, action in new.items():
        require_choice(kind, action, _ACTIONS)
    if new != old:
        _change_checks(new, _settings.handler)
    return old


def geterrcall() -> Any:
    """Return what `"call"` calls and `"log"` writes to."""
    return _settings.handler


def seterrcall(func: Any) -> Any:
    """Set what `"call"` calls and `"log"` writes to, and return the old one."""
    if (old := _settings.handler) is not func:
        _change_checks(_settings.actions, func)
    return old


class errstate(ContextDecorator):
    """A context manager and a decorator, within which the settings of `seterr` and `seterrcall` hold."""

    def __init__(
        self,
        *,
        call: Any = None,
        all: str | None = None,
        divide: str | None = None,
        over: str | None = None,
        under: str | None = None,
        invalid: str | None = None,
    ) -> None:
        self._call, self._actions = call, (all, divide, over, under, invalid)

    def _recreate_cm(self) -> errstate:
        return errstate(call=self._call, **dict(zip(("all", *_TITLES), self._actions, strict=True)))

    def __enter__(self) -> None:
        self._old = seterr(*self._actions), seterrcall(self._call or geterrcall())

    def __exit__(self, *exception: object) -> None:
        seterr(**self._old[0])
        seterrcall(self._old[1])
