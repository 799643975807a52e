"""Layers, losses and containers, with PyTorch's names, arguments, defaults and `state_dict` keys."""

from arrayx.nn._parameter import Parameter

__all__ = ["Parameter"]
