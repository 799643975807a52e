"""The part of `numpy.lib` that other libraries look for on a namespace."""

from arrayx.lib import stride_tricks

__all__ = ["stride_tricks"]
