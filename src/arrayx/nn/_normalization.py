"""Normalisation as modules."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, ClassVar

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import trackers
from arrayx._dtypes import HALVES, as_dtype, float32, float64, int64, supported_on
from arrayx._operands.arguments import as_ints
from arrayx._transforms.tape import TAPE
from arrayx.nn import functional, init
from arrayx.nn._module import Module, new_parameter
from arrayx.nn.functional._geometry import Lengths, Shape, has_batch

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike
    from arrayx.nn._parameter import Parameter


def _require_not_copied(statistic: Array) -> None:
    for tracker in trackers(statistic):
        if not tracker.level.batches and tracker.level is not TAPE:
            raise error(
                RuntimeError,
                f"{tracker.level.transform}() differentiates a copy of the running statistics, so their update would "
                "be lost; differentiate the parameters alone, and give functional_call() the buffers in a second dict",
            )


class _Norm(Module):
    weight: Parameter | None
    bias: Parameter | None

    def _add_parameters(
        self, shape: int | Shape, device: DeviceLike | None, dtype: DTypeLike | None, **wanted: bool
    ) -> None:
        for name, is_wanted in wanted.items():
            self.register_parameter(name, new_parameter(shape, device, dtype) if is_wanted else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        for name, value in ("weight", 1), ("bias", 0):
            if (parameter := getattr(self, name, None)) is not None:
                init.constant_(parameter, value)


class _RunningNorm(_Norm):
    _shown = ("{num_features}", "eps", "momentum", "affine", "bias", "track_running_stats")
    _optional_state = ("num_batches_tracked",)
    _float32_buffers = ("running_mean", "running_var")  # a variance overflows float16, and small updates round away
    running_mean: Array | None
    running_var: Array | None
    num_batches_tracked: Array | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        vector = (num_features,), float32 if dtype is None or as_dtype(dtype) in HALVES else dtype
        buffers = {"running_mean": vector, "running_var": vector, "num_batches_tracked": ((), int64)}
        for name, (shape, kind) in buffers.items():
            self.register_buffer(name, ops.empty(shape, dtype=kind, device=device) if track_running_stats else None)
        self._add_parameters(num_features, device, dtype, weight=affine, bias=affine and bias)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        for buffer, value in (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0):
            if self.track_running_stats and buffer is not None:
                ops.assign(buffer, value)

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros, and reset the running statistics."""
        self.reset_running_stats()
        super().reset_parameters()

    def _require_own_statistics(self) -> None:
        for x in self.running_mean, self.running_var:
            if x is not None and x._tracker is not None and self.training and self.track_running_stats:
                _require_not_copied(x)


class _BatchNorm(_RunningNorm):
    _layouts: ClassVar[dict[int, str]]

    def _check_input_dim(self, input: Array) -> None:
        if input.ndim not in self._layouts:
            raise error(ValueError, f"expected shape {' or '.join(self._layouts.values())}, not {input.shape}")

    def forward(self, input: Array) -> Array:
        self._check_input_dim(input)
        mean, var = self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = var = None
        self._require_own_statistics()
        seen = self.num_batches_tracked if self.training and self.track_running_stats else None
        momentum: float | Array | None = self.momentum
        if momentum is None:  # an array, as the count has no one value on `meta` or under `vmap`
            momentum = 0.0 if seen is None else 1 / ops.cast(seen + 1, supported_on(float64, seen.device))
        by_batch = self.training or (mean is None and var is None)
        result = functional.batch_norm(input, mean, var, self.weight, self.bias, by_batch, momentum, self.eps)
        if seen is not None:
            ops.update(seen, "add", 1)
        return result


class BatchNorm1d(_BatchNorm):
    """Standardises each channel of `(N, C)` or `(N, C, L)` over the batch, and after `eval()` by running statistics.

    With `momentum=None` those are plain averages over all the batches.
    """

    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    """A `BatchNorm1d` for `(N, C, H, W)`."""

    _layouts: ClassVar = {4: "(N, C, H, W)"}


class BatchNorm3d(_BatchNorm):
    """A `BatchNorm1d` for `(N, C, D, H, W)`."""

    _layouts: ClassVar = {5: "(N, C, D, H, W)"}


class _InstanceNorm(_RunningNorm):
    _ndim: ClassVar[int]
    _uncalled_in_arrayx = dict.fromkeys(("_apply_instance_norm", "_handle_no_batch_input"), "forward")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Array) -> Array:
        is_batch = has_batch(input.shape, self._ndim, ValueError)
        x = input if is_batch else ops.expand_dims(input)
        if x.shape[1] != self.num_features:
            message = f"num_features is {self.num_features}, and the input of shape {input.shape} has {x.shape[1]}"
            if self.affine:
                raise error(ValueError, message)
            warnings.warn(message, stacklevel=3)
        state = self.running_mean, self.running_var, self.weight, self.bias
        by_input = self.training or not self.track_running_stats
        self._require_own_statistics()
        result = functional.instance_norm(
            x, *state, by_input, 0.0 if self.momentum is None else self.momentum, self.eps
        )
        return result if is_batch else ops.squeeze(result, 0)


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of each sample of `(N, C, L)`, or of `(C, L)`."""

    _ndim = 1


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each sample of `(N, C, H, W)`, or of `(C, H, W)`."""

    _ndim = 2


class InstanceNorm3d(_InstanceNorm):
    """Standardises each channel of each sample of `(N, C, D, H, W)`, or of `(C, D, H, W)`."""

    _ndim = 3


class GroupNorm(_Norm):
    """Standardises each of `num_groups` runs of channels, in each sample of `(N, C, ...)`."""

    _shown = ("{num_groups}", "{num_channels}", "eps", "affine", "bias")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise error(ValueError, f"num_groups must be a positive divisor of {num_channels}, not {num_groups}")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._add_parameters(num_channels, device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Array) -> Array:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(_Norm):
    """Standardises over the last axes, whose lengths are `normalized_shape`, then scales and shifts each element."""

    _shown = ("{normalized_shape}", "eps", "elementwise_affine", "bias")

    def __init__(
        self,
        normalized_shape: Lengths,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = as_ints(normalized_shape), eps, elementwise_affine
        self._add_parameters(
            self.normalized_shape, device, dtype, weight=elementwise_affine, bias=elementwise_affine and bias
        )

    def forward(self, input: Array) -> Array:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Divides by the root mean square over the last axes, then scales each element."""

    _shown = ("{normalized_shape}", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Lengths,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = as_ints(normalized_shape), eps, elementwise_affine
        self._add_parameters(self.normalized_shape, device, dtype, weight=elementwise_affine)

    def forward(self, x: Array) -> Array:
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)
