"""Finding the op whose derivative first is not finite."""

from __future__ import annotations

import sys
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._ffi import Handle
from arrayx._levels import concrete, local
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

    Origin = tuple[str, int]


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Within a `with` block on this thread, raise `RuntimeError` when a derivative becomes infinite or NaN.

    The message names the op and the line that called it. The forward pass must run inside the block too.
    """
    state = local.state
    before, state.anomaly = state.anomaly, True
    try:
        yield
    finally:
        state.anomaly = before


def caller() -> Origin:
    """Return the file and line of the innermost frame outside arrayx."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "arrayx":
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def check_finite(derivatives: Any, name: str, origin: Origin | None) -> None:
    if isinstance(derivatives, tuple | list):
        for item in derivatives:
            check_finite(item, name, origin)
    elif isinstance(derivatives, Handle) and derivatives.device is not META:
        values = concrete(derivatives)  # type: ignore[arg-type]
        if not ops.all(ops.isfinite(values)):
            where = "outside detect_anomaly()"
            if origin:
                import linecache  # slow to import

                where = f'in file "{origin[0]}", line {origin[1]}:\n    {linecache.getline(*origin).strip()}'
            kind = "NaN" if ops.any(ops.isnan(values)) else "infinite"
            raise RuntimeError(f"the derivative of {name} became {kind}. It was called {where}")
