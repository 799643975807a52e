"""Optimisers, with PyTorch's names, arguments and defaults.

A step updates the parameters in place, and only reads their gradients. `foreach`, `fused` and `capturable` are accepted
and change nothing, as each optimiser has one implementation.
"""

from arrayx.optim import lr_scheduler
from arrayx.optim._adam import Adam, Adamax, AdamW, NAdam, RAdam
from arrayx.optim._adaptive import Adadelta, Adagrad, RMSprop
from arrayx.optim._lbfgs import LBFGS
from arrayx.optim._optimizer import Optimizer
from arrayx.optim._sgd import SGD

__all__ = [
    "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "Optimizer", "RAdam", "RMSprop",
    "lr_scheduler",
]  # fmt: skip
