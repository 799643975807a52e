"""Schedules of learning rates, with PyTorch's names, arguments and defaults.

Call a scheduler's `step` after the optimiser's. Most schedulers scale the current rate, so several can act on one
optimiser. To resume a run, load the states of both the optimiser and the scheduler, in either order.
"""

from arrayx.optim._combined_schedules import ChainedScheduler, SequentialLR
from arrayx.optim._cosine_schedules import CosineAnnealingLR, CosineAnnealingWarmRestarts, OneCycleLR
from arrayx.optim._factor_schedules import (
    ConstantLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from arrayx.optim._plateau import ReduceLROnPlateau
from arrayx.optim._scheduler import LRScheduler

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "ExponentialLR",
    "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "OneCycleLR", "PolynomialLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip
