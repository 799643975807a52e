"""`autocast`. What it casts is in `_dispatch/casting.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from arrayx._base.errors import error, shown
from arrayx._dispatch.casting import LOWER, SHIFTS
from arrayx._dtypes import HALVES, as_dtype, bfloat16, float16
from arrayx._ffi import Scope, active
from arrayx._transforms.tape import run_within
from arrayx.devices import Device

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Changes, DTypeLike

_P = ParamSpec("_P")
_R = TypeVar("_R")


class autocast(Scope):
    """Run products, convolutions and attention in half precision and losses in float32, on this thread.

    It is a context manager and a decorator. `autocast(dtype)` holds on every device. `autocast("cpu", dtype)`, as in
    PyTorch, holds on one kind, where the default is bfloat16 for the CPU and float16 for the others.

    >>> layer = arrayx.nn.Linear(4, 2)
    >>> with arrayx.autocast(arrayx.bfloat16):
    ...     y = layer(arrayx.ones(4, dtype=arrayx.float32))
    ...     loss = arrayx.nn.functional.mse_loss(y, y + 1)
    >>> y.dtype.name, loss.dtype.name, layer.weight.dtype.name
    ('bfloat16', 'float32', 'float32')
    """

    def __init__(
        self,
        device_type: Any = None,
        dtype: DTypeLike | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        kind = device_type.type if isinstance(device_type, Device) else device_type
        kind = kind.partition(":")[0] if isinstance(kind, str) else kind
        if kind is not None and not (isinstance(kind, str) and kind in SHIFTS):
            if dtype is not None or (isinstance(kind, str) and "float" not in kind):
                raise error(ValueError, f"expected a dtype or one of {', '.join(SHIFTS)}, not {shown(device_type)}")
            kind, dtype = None, device_type
        if enabled and dtype is not None and as_dtype(dtype) not in HALVES:
            raise error(ValueError, f"the dtype must be float16 or bfloat16, not {as_dtype(dtype)}")
        self._mask = self._code = 0
        for name in SHIFTS if kind is None else [kind]:
            lower = (bfloat16 if name in ("cpu", "meta") else float16) if dtype is None else as_dtype(dtype)
            self._mask |= 3 << SHIFTS[name]
            self._code |= LOWER.index(lower if enabled else None) << SHIFTS[name]

    def _changes(self) -> Changes:
        return ((active, "casting", active.casting & ~self._mask | self._code, active.casting),)

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        return run_within(self, function)
