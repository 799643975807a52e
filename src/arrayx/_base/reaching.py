"""How the functions that a compiled call comes to are exchanged for their twins, which `_rewriting/` makes."""

from __future__ import annotations

import threading
from typing import Any, TypeVar

_Callee = TypeVar("_Callee")

ORIGINAL = "<original>"  # the attribute of a twin that holds its function


class _Running(threading.local):
    call: Any = None  # the innermost call of a compiled function that runs its Python


running = _Running()


def reached(callee: _Callee) -> _Callee:
    """Return what to call in place of the user's callable. It must be called at once, and not kept."""
    return callee if (call := running.call) is None else call.twin_of(callee)


def original_of(function: Any) -> Any:
    return getattr(function, ORIGINAL, function)
