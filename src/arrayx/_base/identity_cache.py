"""Remembering facts about classes and code objects, whose hashes are slow or are the user's own."""

from __future__ import annotations

import weakref
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

_Fact = TypeVar("_Fact")


def cached_by_identity(function: Callable[[Any], _Fact]) -> Callable[[Any], _Fact]:
    """Return a form of the function that runs once in the life of its argument. A result must not hold that."""
    known: dict[int, tuple[_Fact, object]] = {}

    @wraps(function)
    def cached(thing: Any) -> _Fact:
        key = id(thing)
        if key not in known:
            # If two threads come here at once, both get the first result.
            known.setdefault(key, (function(thing), weakref.ref(thing, lambda _: known.pop(key, None))))
        return known[key][0]

    return cached
