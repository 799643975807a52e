"""The part of `numpy.lib` that programs use."""

from arrayx.numpy.lib import stride_tricks

__all__ = ["stride_tricks"]
