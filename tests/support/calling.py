"""Calling a function on the arguments that a record draws."""

import functools
import warnings

import numpy as np
from records import Draw, leaves, map_arrays

import arrayx as xp

REFUSALS = (TypeError, OverflowError, IndexError, ValueError, ZeroDivisionError)


def drawn(record, seed):
    return record.draw(Draw(*seed))


drawn_once = functools.lru_cache(1)(drawn)


def call(record, function, seed, convert=lambda x: x, namespace=None, is_fresh=False):
    """Return the result and the arrays that were passed. A refusal is a result too."""
    given = (drawn if is_fresh or record.writes else drawn_once)(record, seed)
    dtype_of = (lambda dtype: getattr(namespace, dtype.name)) if namespace else (lambda dtype: dtype)
    passed = []

    def remember(x):
        passed.append(convert(x))
        return passed[-1]

    args, kwargs = map_arrays(remember, (given.args, given.kwargs), dtype_of)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = function(*args, **kwargs)
    except REFUSALS as refusal:
        return refusal, passed
    return (args[: record.writes] or result), passed


def call_arrayx(record, seed, device="cpu"):
    with xp.default_device(device):
        return call(record, record.function(xp), seed, xp.asarray, xp)


def describe(record, seed):
    return f"{seed}: {drawn(record, seed)}"


class Lazy:
    """A message that is built only if a check fails."""

    def __init__(self, record, seed):
        self.text = lambda: describe(record, seed)

    def __repr__(self):
        return self.text()


def arrays_in(result):
    return [leaf for leaf in leaves(result) if isinstance(leaf, xp.Array)]


def outcome(record, function, seed):
    """Return the arrays that it writes to, or else its result, or the class of its refusal."""
    given = record.draw(Draw(record.name, seed))
    args, kwargs = map_arrays(xp.asarray, (given.args, given.kwargs), lambda dtype: getattr(xp, dtype.name))
    try:
        result = function(*args, **kwargs)
    except REFUSALS as refusal:
        return type(refusal)
    return args[: record.writes] or result
