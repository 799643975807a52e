"""Random functions with Python's own loops have the values, writes, exceptions and gradients of eager calls."""

import runpy
import warnings

import numpy as np
import pytest
from random_functions import Program

import arrayx as xp


def function_for(seed, folder):
    (path := folder / f"program{seed}.py").write_text(Program(seed).source)
    return runpy.run_path(str(path))["f"]


def with_gradients(function):
    def loss(x, y, m, k, n):
        x, y, m = x * 1, y * 1, m * 1
        return function(x, y, m, k + 0, n)[0] + xp.sum(x * y) + xp.sum(m * m)

    def flat(*args):
        value, gradients = xp.value_and_grad(loss, argnums=(0, 1, 2))(*args)
        return value, *gradients

    return flat


def outcome(function, seed):
    """Return what it raised, and its results and arguments."""
    random = np.random.default_rng(seed)
    arrays = random.normal(size=7), random.normal(size=7), random.normal(size=(4, 5)), random.integers(0, 9, 6)
    args = [xp.asarray(a, copy=True) for a in arrays]
    try:
        return None, [*function(*args, 2 + seed % 3), *args]
    except (ArithmeticError, AssertionError, LookupError) as raised:
        return repr(raised), args


def compiles(function, seed):
    """Compare some calls, and return whether all that raise nothing were compiled."""
    compiled, is_whole = xp.compile(function), True
    for call in range(seed, seed + 3):
        error, wanted = outcome(function, call)
        with warnings.catch_warnings(record=True, action="always") as caught:
            found_error, found = outcome(compiled, call)
        assert found_error == error, Program(seed).source
        for x, y in zip(found, wanted, strict=True):
            assert type(x) is type(y), Program(seed).source
            np.testing.assert_allclose(x, y, 1e-9, 1e-11, err_msg=Program(seed).source, strict=True)
        is_whole &= error is not None or not caught
    return is_whole and "is compiled" in compiled.explain()


@pytest.mark.parametrize(("transform", "seeds"), [(lambda f: f, range(18)), (with_gradients, range(24, 34))])
def test_random_functions_equal_eager_calls_and_most_compile(transform, seeds, tmp_path):
    compiled = [compiles(transform(function_for(seed, tmp_path)), seed) for seed in seeds]
    assert sum(compiled) >= 0.7 * len(seeds)
