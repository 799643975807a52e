"""Fourier transforms, with NumPy's arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import fft as _own
from arrayx._numpy.results import deliver
from arrayx.fft import fft2, ifft2, irfft2, rfft2

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DeviceLike

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def _renamed(function: Any, like: Any) -> Any:
    function.__name__ = function.__qualname__ = like.__name__
    function.__doc__, function.__code__ = like.__doc__, function.__code__.replace(co_name=like.__name__)
    return function


def _along_one_axis(own: Callable[..., Array]) -> Callable[..., Array]:
    def transform(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
        return deliver(own(a, n=n, axis=axis, norm=norm), out)

    return _renamed(transform, own)  # type: ignore[no-any-return]


def _along_axes(own: Callable[..., Array]) -> Callable[..., Array]:
    def transform(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
        return deliver(own(a, s=s, axes=axes, norm=norm), out)

    return _renamed(transform, own)  # type: ignore[no-any-return]


fft, ifft, rfft, irfft, hfft, ihfft = map(
    _along_one_axis, (_own.fft, _own.ifft, _own.rfft, _own.irfft, _own.hfft, _own.ihfft)
)
fftn, ifftn, rfftn, irfftn = map(_along_axes, (_own.fftn, _own.ifftn, _own.rfftn, _own.irfftn))


def fftfreq(n: int, d: Any = 1.0, device: DeviceLike | None = None) -> Array:
    """Return the frequency of each term of `fft`, for `n` samples that are `d` apart."""
    return _own.fftfreq(n, d=d, device=device or getattr(d, "device", None))


def rfftfreq(n: int, d: Any = 1.0, device: DeviceLike | None = None) -> Array:
    """Return the frequency of each term of `rfft`, for `n` samples that are `d` apart."""
    return _own.rfftfreq(n, d=d, device=device or getattr(d, "device", None))


def fftshift(x: Any, axes: Any = None) -> Array:
    """Return a copy with the zero frequency moved to the middle of the given axes, or of all."""
    return _own.fftshift(x, axes=axes)


def ifftshift(x: Any, axes: Any = None) -> Array:
    """Return the inverse of `fftshift`."""
    return _own.ifftshift(x, axes=axes)
