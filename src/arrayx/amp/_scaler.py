"""`GradScaler`. A trace observes this file's code, so the scale and its count are state like any other."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import detach, holds_anywhere
from arrayx._dtypes import HALVES, float16, float32
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Mapping

    from arrayx.optim import Optimizer

_LARGEST = 3.4028234663852886e38  # of float32


def _require(name: str, value: Any, holds: bool, wanted: str) -> None:
    if not holds:
        raise error(ValueError, f"{name} must be {wanted}, not {shown(value)}")


class GradScaler:
    """Multiplies a loss, so that small gradients survive float16, and skips the steps in which any overflows.

    The scale grows after `growth_interval` good steps in a row, and shrinks after a bad one. `device` is ignored.

    >>> w, scaler = arrayx.ones(1).requires_grad_(), arrayx.GradScaler()
    >>> optimizer = arrayx.optim.SGD([w], lr=0.25)
    >>> scaler.scale((w * w).sum()).backward()
    >>> scaler.step(optimizer)
    >>> scaler.update()
    >>> w.tolist(), scaler.get_scale()
    ([0.5], 65536.0)
    """

    def __init__(
        self,
        device: Any = None,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if isinstance(device, int | float):
            raise error(TypeError, f"the first argument is a device; write init_scale={device}")
        self._enabled, self._good_steps = bool(enabled), 0
        # Since the last update: each unscaled optimiser, whether it overflowed, and whether it has stepped.
        self._checked: list[list[Any]] = []
        self._set_scale(init_scale)
        self.set_growth_factor(growth_factor)
        self.set_backoff_factor(backoff_factor)
        self.set_growth_interval(growth_interval)

    def _set_scale(self, scale: Any) -> None:
        _require("the scale", scale, 0 < float(scale) < math.inf, "positive and finite")
        self._scale = float(scale)

    def scale(self, outputs: Any) -> Any:
        """Return an array, or a list or a tuple of them, times the scale. A single half becomes float32."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, list | tuple):
            return type(outputs)([self.scale(each) for each in outputs])
        if not is_array(outputs):
            raise error(TypeError, f"expected an array, or a list or a tuple of them, not {type(outputs).__name__}")
        if outputs.dtype not in HALVES:
            return outputs * self._scale
        scaled = ops.cast(outputs, float32) * self._scale  # which float16 may not hold
        return ops.cast(scaled, outputs.dtype) if outputs.ndim else scaled

    def _entry(self, optimizer: Optimizer) -> list[Any] | None:
        for entry in self._checked:
            if entry[0] is optimizer:
                return entry
        return None

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale now, as before clipping them. Otherwise `step` does."""
        if not self._enabled:
            return
        if self._entry(optimizer) is not None:
            raise error(RuntimeError, "this optimiser has been unscaled or has stepped since the last update()")
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(g.dtype is float16 for g in gradients):
            raise error(ValueError, "float16 gradients cannot be unscaled; keep the parameters in float32")
        are_finite: dict[Any, Any] = {}
        for gradient in map(detach, gradients):
            gradient *= 1 / self._scale
            are_finite[gradient.device] = ops.all(ops.isfinite(gradient)) & are_finite.get(gradient.device, True)
        overflowed = any([holds_anywhere(~each) for each in are_finite.values()])  # noqa: C419
        self._checked = [*self._checked, [optimizer, overflowed, False]]

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Return what the optimiser's step does, or None after skipping it for a gradient that is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise error(RuntimeError, "a closure would compute gradients that are not unscaled; call it first")
        if self._entry(optimizer) is None:
            self.unscale_(optimizer)
        entry: Any = self._entry(optimizer)
        if entry[2]:
            raise error(RuntimeError, "this optimiser has stepped since the last update()")
        entry[2] = True
        return None if entry[1] else optimizer.step(*args, **kwargs)

    def update(self, new_scale: Any = None) -> None:
        """Adjust the scale, or set it, once every optimiser has stepped."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._set_scale(new_scale)
        elif not self._checked:
            raise error(RuntimeError, "no gradients were checked since the last update(); call step() first")
        elif any(entry[1] for entry in self._checked):
            self._scale, self._good_steps = max(self._scale * self._backoff_factor, 1 / _LARGEST), 0
        elif self._good_steps + 1 < self._growth_interval:
            self._good_steps += 1
        else:
            grown, self._good_steps = self._scale * self._growth_factor, 0
            self._scale = grown if grown <= _LARGEST else self._scale
        self._checked = []

    def is_enabled(self) -> bool:
        """Return whether it does anything."""
        return self._enabled

    def get_scale(self) -> float:
        """Return the scale, which is 1 if it is not enabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """Return by how much the scale grows."""
        return self._growth_factor

    def get_backoff_factor(self) -> float:
        """Return by how much the scale shrinks."""
        return self._backoff_factor

    def get_growth_interval(self) -> int:
        """Return after how many good steps the scale grows."""
        return self._growth_interval

    def set_growth_factor(self, new_factor: float) -> None:
        """Set by how much the scale grows."""
        _require("growth_factor", new_factor, new_factor > 1, "above 1")
        self._growth_factor = float(new_factor)

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set by how much the scale shrinks."""
        _require("backoff_factor", new_factor, 0 < new_factor < 1, "between 0 and 1")
        self._backoff_factor = float(new_factor)

    def set_growth_interval(self, new_interval: int) -> None:
        """Set after how many good steps the scale grows."""
        _require("growth_interval", new_interval, new_interval >= 1, "at least 1")
        self._growth_interval = int(new_interval)

    def state_dict(self) -> dict[str, Any]:
        """Return its numbers under PyTorch's names, or nothing if it is not enabled."""
        factors = {"growth_factor": self._growth_factor, "backoff_factor": self._backoff_factor}
        counts = {"growth_interval": self._growth_interval, "_growth_tracker": self._good_steps}
        return {"scale": self._scale, **factors, **counts} if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take the numbers of a `state_dict`."""
        if not self._enabled:
            return
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise error(RuntimeError, f"this is not the state of an enabled GradScaler: it lacks {missing}")
        *settings, good_steps = (state_dict[key] for key in self.state_dict())
        vars(self).update(vars(GradScaler(None, *settings)), _good_steps=int(good_steps))
