"""Modes, which see every op that a thread runs, and subclasses of `Array`, which see the ops on their instances."""

from arrayx._base.naming import publish
from arrayx._dispatch.modes import Mode
from arrayx._dispatch.subclasses import wrapper, wrapper_like
from arrayx.modes._nans import stop_at_nan

__all__ = ["Mode", "stop_at_nan", "wrapper", "wrapper_like"]


publish(globals())
