"""Layers, losses and containers, with PyTorch's names, arguments, defaults and `state_dict` keys."""

from arrayx.nn import functional, init, utils
from arrayx.nn._activations import GELU, ReLU
from arrayx.nn._containers import ModuleDict, ModuleList, Sequential
from arrayx.nn._dropout import Dropout, Dropout1d, Dropout2d, Dropout3d
from arrayx.nn._linear import Linear
from arrayx.nn._members import Buffer
from arrayx.nn._module import Module
from arrayx.nn._parameter import Parameter

__all__ = [
    "GELU",
    "Buffer",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "Linear",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "ReLU",
    "Sequential",
    "functional",
    "init",
    "utils",
]
