"""Running sums, products and extremes."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator.checks import require_dtype
from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.maps import copy_into
from arrayx._accelerator.memory import CORE, allocated, new_array
from arrayx._accelerator.reductions import terms_of
from arrayx._accelerator.schedules import are_interleaved, teams_for
from arrayx._accelerator.sources import in_teams, kernel_from
from arrayx._accelerator.types import widest
from arrayx._dtypes import CODES
from arrayx._table.codes import Fold
from arrayx._table.rows import TUNED_FOLDS

if TYPE_CHECKING:
    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType


@cache
def _kernel(driver: Driver, tuning: Tuning, dtype: DType) -> Kernel:
    return kernel_from(driver, "teams.h scan.h", dtypes=(dtype,), sizes=in_teams)


def _scan_into(out: Array, fold: str, x: Array) -> None:
    """Scan along the middle of three axes."""
    driver, wide = x._block.driver, widest(out.dtype, x.device)
    kernel, (outer, length, width) = _kernel(driver, driver.tuning, wide), x.shape
    tuning = kernel.tuning
    run = 256 if tuning.is_serial else 8
    teams = teams_for(
        tuning, outer * width, -(-length // run), width > 1 and are_interleaved(x._strides[2], x._strides[1])
    )
    teams = teams._replace(parts=-(-length // (run * teams.members)))

    def launch(only_totals: bool, *arrays: Array) -> None:
        operands = [word for a in arrays for word in (CODES[a.dtype.name], a._offset, *a._strides)]
        words = packed([*teams, getattr(Fold, fold.upper()), length, width, run, only_totals, *operands])
        kernel(teams.items(tuning), [a._block.buffer for a in arrays], words)

    carried = x
    if teams.parts > 1:
        totals, carried = (new_array((outer, teams.parts, width), wide, x.device) for _ in range(2))
        launch(True, totals, x, x)
        _scan_into(carried, fold, totals)
    launch(False, out, x, carried)


def _scan(fold: str, x: Array, axis: int | None, *options: Any) -> Array:
    plan = getattr(CORE, f"cumulative_{fold}")(x, axis, *options)
    dtype, has_initial = options or (None, False)
    out = allocated(plan if dtype is None else require_dtype(plan), x.device)
    along = range(out.ndim)[axis or 0]
    outer, length, width = math.prod(out.shape[:along]), out.shape[along], math.prod(out.shape[along + 1 :])
    lines, first = CORE.reshape(out, (outer, length, width), False), int(bool(has_initial))
    copy_into(lines[:, :first], int(fold == "prod"))
    if x.size:
        _scan_into(lines[:, first:], fold, ops.reshape(terms_of(x, out.dtype), (outer, length - first, width)))
    return out


ROWS = {f"cumulative_{fold}": partial(_scan, fold) for fold in TUNED_FOLDS.values()}
