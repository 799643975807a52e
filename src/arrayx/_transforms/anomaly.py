"""Finding the op whose derivative first is not finite."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import Origin, quoted
from arrayx._dispatch.levels import concrete, local
from arrayx._ffi import Handle
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Iterator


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


def check_finite(derivatives: Any, name: str, origin: Origin | None) -> None:
    if isinstance(derivatives, tuple | list):
        for item in derivatives:
            check_finite(item, name, origin)
    elif isinstance(derivatives, Handle) and derivatives.device is not META:
        values = concrete(derivatives)  # type: ignore[arg-type]
        if not ops.all(ops.isfinite(values)):
            where = quoted(origin) if origin else "outside detect_anomaly()"
            kind = "NaN" if ops.any(ops.isnan(values)) else "infinite"
            raise RuntimeError(f"the derivative of {name} became {kind}. It was called {where}")
