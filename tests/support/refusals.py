"""The check that a layer refuses what PyTorch refuses."""

import pytest
from against_torch import torch

import arrayx


def assert_same_refusal(call):
    """`call(nn, ones)` raises the same type in both libraries. A warning counts, as pytest raises it."""
    with pytest.raises((AssertionError, RuntimeError, TypeError, ValueError, UserWarning)) as theirs:
        call(torch.nn, torch.ones)
    with pytest.raises(theirs.type):
        call(arrayx.nn, lambda shape: arrayx.ones(shape, dtype=arrayx.float32))
