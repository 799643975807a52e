"""A list of steps for `native/python/steps.c`. Each adds one value to a list, and may check it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT, Redirect, class_attribute
from arrayx._ffi import run_steps
from arrayx._table.codes import By, Check

if TYPE_CHECKING:
    from collections.abc import Callable

# How a step fetches, its source, and a key, a name, a constant or a function. The source is the place of an earlier
# value, a class for INHERITED, and a tuple of places for CALL. The check ALIAS expects a place.
Fetch = tuple[int, Any, Any]


def called(function: Callable[..., Any], *places: int) -> Fetch:
    return By.CALL, places, function


class Steps:
    def __init__(self, given: int) -> None:
        """The list starts with so many values."""
        self.given, self.steps = given, list[tuple[int, Any, Any, int, Any]]()

    def add(self, fetch: Fetch, check: int = Check.ANY, expected: Any = None) -> int:
        """Return the place of the step's value."""
        self.steps.append((*fetch, check, expected))
        return self.given + len(self.steps) - 1

    def finished(self) -> Callable[[list[Any]], bool]:
        """Return a function that extends a list, for as long as the checks hold, and says whether all did."""
        return partial(run_steps, ABSENT, Redirect, class_attribute, tuple(self.steps))
