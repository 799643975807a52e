"""All that the layers below ask of an accelerator: its rows, its memory for a trace, and DLPack."""

from __future__ import annotations

from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

from arrayx._accelerator import (
    attention,
    bits,
    creation,
    elementwise,
    host,
    images,
    indexing,
    losses,
    ordering,
    products,
    reductions,
    scans,
)
from arrayx._accelerator.driver import current, spoil_recording
from arrayx._accelerator.fusing import fusing
from arrayx._accelerator.interchange import imported, place_of
from arrayx._accelerator.memory import CORE, may_overlap, unallocated
from arrayx._accelerator.recordings import Replayed
from arrayx._accelerator.updates import update_in_one_launch
from arrayx._operands.conversion import is_array
from arrayx._rules.compositions import run_composed
from arrayx._table import ROWS
from arrayx._table.rows import Row, Rule

if TYPE_CHECKING:
    from collections.abc import Callable

__all__ = ["forget_recordings", "imported", "place_of", "rows", "unallocated", "update_in_one_launch"]

_MODULES = attention, bits, creation, elementwise, host, losses, ordering, products
_OWN: dict[str, Any] = {row.__name__: row for module in _MODULES for row in module.ROWS}
_OWN |= images.ROWS | indexing.ROWS | reductions.ROWS | scans.ROWS
# Elementwise rows and folds alone, which one kernel can do.
_IN_ONE_KERNEL = {
    *("softmax", "softmax_backward", "cross_entropy", "cross_entropy_backward", "adam_step"),
    *("layer_norm", "layer_norm_backward", "channel_norm", "channel_norm_backward", "var", "std", "euclidean_norm"),
}
_VIEWING = {"reshape", "imag", "bitcast"}  # whose results are mostly views
_VARYING = {"assign": ("value",), "update": ("value",), "adam_step": ("step_size", "root_correction", "shrink")}

forget_recordings = Replayed.forget


def _without_kernel(name: str, *args: Any) -> Any:
    plan = getattr(CORE, name)(*args)  # so that a bad call is refused before anything is copied
    spoil_recording()
    result = args[0]._block.driver.by_library(name, plan, args)
    return host.run(name, args, args[0].device) if result is None else result


def _composed(name: str, *args: Any) -> Any:
    return run_composed(name, args)


def _in_one_kernel(function: Callable[..., Any], targets: int, *args: Any) -> Any:
    if not args[0]._block.driver.tuning.is_worth_a_kernel(args[0].size):
        return function(*args)
    arrays = [(place < targets, x) for place, x in enumerate(args) if is_array(x)]
    if any(is_written and may_overlap(x, y) for (is_written, x), (_, y) in combinations(arrays, 2)):
        return function(*args)
    with fusing(args[0]._block.driver, [x for is_written, x in arrays if is_written]):
        return function(*args)


def _function(row: Row) -> Callable[..., Any]:
    if row.formula and row.name not in _OWN:
        return partial(elementwise.elementwise, row.name)
    if row.name not in _OWN and (row.rule is Rule.VIEW or row.name == "is_contiguous"):
        return getattr(CORE, row.name)  # type: ignore[no-any-return]
    function = _OWN.get(row.name) or partial(_composed if row.rule is Rule.FUSED else _without_kernel, row.name)
    return partial(_in_one_kernel, function, row.targets) if row.name in _IN_ONE_KERNEL else function


_FUNCTIONS = {name: _function(row) for name, row in ROWS.items()}


def _run(name: str, *args: Any) -> Any:
    around, current.row = current.row, current.row or name
    try:
        return _FUNCTIONS[name](*args)
    finally:  # and not before, as a row may check the very integers that it overwrites
        current.row = around
        for target in args[: ROWS[name].targets]:
            if block := getattr(target, "_block", None):
                block.bounds = None


def _method(row: Row, has_addresses: bool) -> Callable[..., Any]:
    name, core = row.name, getattr(CORE, row.name)
    if _FUNCTIONS[name] == core:
        return core  # type: ignore[no-any-return]
    if row.needs or row.fails_by == "values" or name == "transfer" or name in _VIEWING:
        return partial(_run, name)
    names = [param.name for param in row.params]
    varying = range(len(names)) if row.formula and name != "pow" else list(map(names.index, _VARYING.get(name, ())))
    check = core if row.targets else None
    replayed = Replayed(name, partial(_run, name), has_addresses, targets=row.targets, varying=varying, check=check)
    if name != "update":
        return replayed.call
    powers = Replayed(
        name, partial(_run, name), has_addresses, targets=1, check=check
    )  # some of which are simpler rows
    return lambda x, op, value: (powers if op == "pow" else replayed).call(x, op, value)


def rows(has_addresses: bool) -> dict[str, Callable[..., Any]]:
    """Return the methods of a backend."""
    return {name: _method(row, has_addresses) for name, row in ROWS.items()}
