"""A scenario takes `wrap`, which compiles a function or leaves it alone, and returns all that it saw."""

import re
import warnings

import numpy as np
import pytest

import arrayx as xp


def traces(compiled):
    """Return how many traces a compiled function has kept."""
    return int(re.search(r"has (\d+|no) trace", compiled.explain())[1].replace("no", "0"))


def plain(thing):
    """Return something that compares as a whole, with the types, the order and the bits of all that it holds."""
    if isinstance(thing, xp.Array):
        return type(thing).__name__, str(thing.dtype), repr(thing.detach().tolist()), thing.requires_grad
    if isinstance(thing, np.ndarray):
        return "ndarray", str(thing.dtype), repr(thing.tolist())
    if isinstance(thing, dict):
        return type(thing).__name__, [(plain(key), plain(value)) for key, value in thing.items()]
    if isinstance(thing, list | tuple) or type(thing).__name__ == "deque":
        return type(thing).__name__, list(map(plain, thing))
    return repr(thing)


def thrice(f, *args):
    return [plain(f(xp.full(2, float(i)), *args)) for i in (1, 2, 3)]


def across(f, *changes):
    seen = thrice(f)
    for change in changes:
        change()
        seen += thrice(f)
    return seen


def assert_compiles(scenario):
    expected = plain(scenario(lambda f: f))
    assert plain(scenario(xp.compile)) == expected
    assert plain(scenario(lambda f: xp.compile(f, fullgraph=True))) == expected


def assert_runs_eagerly(scenario, cause):
    expected = plain(scenario(lambda f: f))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert plain(scenario(xp.compile)) == expected
    (warning,) = [each for each in caught if "runs eagerly" in str(each.message)]
    assert re.search(cause, str(warning.message)), warning.message
    assert warning.filename == scenario.__code__.co_filename or warning.filename == __file__
    with pytest.raises(TypeError, match=f"(?s){cause}.*fullgraph"):
        scenario(lambda f: xp.compile(f, fullgraph=True))
