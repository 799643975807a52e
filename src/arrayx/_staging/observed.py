"""What the interpreter does to the user's objects. The observer follows this code, and so guards what it reads.

Results come back in a list, as whatever is returned to code that is not observed counts as read.
"""

from __future__ import annotations

from typing import Any


def call(results: list[Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    results.append(function(*args, **kwargs))


def advance(results: list[Any], iterator: Any) -> None:
    for item in iterator:
        results.append(item)
        return


def item(results: list[Any], container: Any, key: Any) -> None:
    results.append(container[key])
