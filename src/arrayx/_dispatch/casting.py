"""What `autocast` casts, by PyTorch's lists for the CPU and for GPUs.

`active.casting` has two bits for each kind of device, which choose a dtype of `LOWER`.
"""

from __future__ import annotations

import sys
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from arrayx import ops
from arrayx._dtypes import HALVES, bfloat16, float16, float32
from arrayx._ffi import Handle, active
from arrayx._table import ROWS
from arrayx.backend import BACKENDS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._dtypes import DType
    from arrayx.devices import Device

_Function = TypeVar("_Function", bound="Callable[..., Any]")

LOWER = None, float16, bfloat16
SHIFTS = {kind: 2 * place for place, kind in enumerate(BACKENDS)}
# A row is cast only if these are all the modules of ours between it and its user. So the products within a rule or a
# factorization keep their precision.
_PASSING = tuple(
    f"arrayx.{name}"
    for name in (
        *(
            "ops",
            "_generated.",
            "_array.",
            "_dispatch.subclasses",
            "_operands.dispatcher",
            "_standard.",
            "_numpy.einsum",
        ),
        *[f"nn.functional._{each}" for each in ("linear", "convolution", "attention", "multi_head", "activations")],
        *("numpy._products", "numpy._ufunc", "quantization._matrices"),
    )
)
_WIDENING = *_PASSING, "arrayx.linalg", "arrayx.fft", "arrayx.numpy.", "arrayx._numpy.reductions"


def _is_asked_for(rule: str) -> bool:
    frame: Any = sys._getframe(2)
    passing = _PASSING if rule.startswith("half") else _WIDENING
    while frame and (module := frame.f_globals.get("__name__") or "").startswith(passing):
        frame = frame.f_back
    return not (frame and module.startswith("arrayx.")) or module.startswith(("arrayx.nn._", "arrayx.onnx."))


def _wanted(rule: str, device: Device) -> DType | None:
    lower = LOWER[active.casting >> SHIFTS[device.type] & 3]
    to, _, where = rule.partition(" on ")
    if lower is None or where not in ("", "GPUs" if device._is_accelerator else "CPUs"):
        return None
    return lower if to == "half" else float32


def cast_for(name: str, device: Device) -> DType | None:
    return _wanted(ROWS[name].casting, device)


def _cast(x: Any, rule: str) -> Any:
    if not isinstance(x, Handle) or (x.dtype is not float32 and x.dtype not in HALVES):
        return x
    dtype = _wanted(rule, x.device)
    return x if dtype is None or dtype is x.dtype else ops.cast(x, dtype)  # type: ignore[arg-type]


def cast_operands(name: str, *args: Any) -> tuple[Any, ...]:
    """Return a row's operands as it should get them."""
    rule = ROWS[name].casting
    return tuple([_cast(x, rule) for x in args]) if _is_asked_for(rule) else args


def cast_as(rule: str) -> Callable[[_Function], _Function]:
    """Cast the arguments of a function that is several rows, and none of those rows."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def casting(*args: Any, **kwargs: Any) -> Any:
            if not (code := active.casting):
                return function(*args, **kwargs)
            given = [_cast(x, rule) for x in args], {key: _cast(x, rule) for key, x in kwargs.items()}
            try:
                active.casting = 0
                return function(*given[0], **given[1])
            finally:
                active.casting = code

        return casting  # type: ignore[return-value]

    return decorate
