"""A small problem that both libraries can optimise, and conversions of their states."""

import io

import numpy as np
import pytest
from against_torch import torch

import arrayx as xp

SHAPES = [(3, 4), (5,), (), (2, 0), (2,)]


def parameters(library, dtype="float64"):
    rng = np.random.default_rng(0)
    values = [rng.normal(size=s) + (1j * rng.normal(size=s) if "complex" in dtype else 0) for s in SHAPES]
    return [library.asarray(np.array(value, dtype=dtype)).requires_grad_() for value in values]


def closure_for(optimizer, params, turn=1):
    """The last parameter has no gradient. Nor has the second at every third turn, but LBFGS needs a steady loss."""

    def closure():
        optimizer.zero_grad()
        loss = 0
        for i, p in enumerate(params[:-1]):
            if i != 1 or turn % 3 or type(optimizer).__name__ == "LBFGS":
                # By hand, as the tapes would take most of the tests' time.
                offset = p.detach() - i
                bowl = abs(offset) ** 2 / 4 + 1
                loss, p.grad = loss + (bowl * bowl).sum().item(), offset * bowl
        return loss

    return closure


def train(optimizer, params, turns):
    for turn in turns:
        optimizer.step(closure_for(optimizer, params, turn))


def converted(value, library):
    if isinstance(value, xp.Array | torch.Tensor):
        return library.asarray(np.array(np.from_dlpack(value.detach())))
    if isinstance(value, dict):
        return {key: converted(item, library) for key, item in value.items()}
    return type(value)(converted(item, library) for item in value) if isinstance(value, list | tuple) else value


def through_file(value):
    file = io.BytesIO()
    xp.save(file, value)
    return xp.load(io.BytesIO(file.getvalue()))


def assert_alike(ours, theirs, tolerance=0.0):
    """Compare nested states: their keys, dtypes and values."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list | tuple):
        for a, b in zip(ours, theirs, strict=True):
            assert_alike(a, b, tolerance)
    elif isinstance(theirs, xp.Array | torch.Tensor):
        a, b = (np.from_dlpack(x.detach()) for x in (ours, theirs))
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)
    else:
        assert ours == (pytest.approx(theirs, rel=tolerance, abs=tolerance / 1e3) if type(theirs) is float else theirs)
