"""Modes, which see every op that a thread runs, and subclasses of `Array`, which see the ops on their instances."""

from arrayx._modes import Mode
from arrayx._nans import stop_at_nan
from arrayx._subclasses import wrapper, wrapper_like

__all__ = ["Mode", "stop_at_nan", "wrapper", "wrapper_like"]
