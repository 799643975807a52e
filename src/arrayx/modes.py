"""Modes, which see every op that a thread runs, and may run, replace or wrap it."""

from arrayx._modes import Mode

__all__ = ["Mode"]
