"""Calls by other libraries that have no protocol to say what they mean, and so are known by the calling frame."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from types import FrameType


def _is_in(frame: FrameType, package: str) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith(f"{package}."))


def is_called_by(package: str, functions: tuple[str, ...]) -> bool:
    """Return whether the function that asks was called by one of these."""
    try:
        caller = sys._getframe(2)
    except ValueError:  # called from C, with no Python above
        return False
    return caller.f_code.co_name in functions and _is_in(caller, package)
