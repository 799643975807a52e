"""How staged statements end."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from arrayx._base.callers import Origin


class Exit(Enum):
    NEXT = "next"
    BREAK = "break"
    CONTINUE = "continue"
    RETURN = "return"
    STOP = "stop"  # the test of a `while` is false


# The ways in which they may end, each with a boolean for whether they did. Just one of those is true.
Flow = dict[Exit, Any]
Live = dict[Exit, frozenset[str]]  # the variables that may be read after each way

RESULT = "<result>"  # the variable that holds what is returned
CHOICE = "<choice>"  # and the one that holds the value of a conditional expression


def only(way: Exit) -> Flow:
    return {way: True}


def onwards() -> Flow:
    return {Exit.NEXT: True}


def without(flow: Flow, way: Exit) -> Flow:
    """Return a flow as it is where one of its ways was not taken."""
    rest = {each: flag for each, flag in flow.items() if each is not way}
    return dict.fromkeys(rest, True) if len(rest) == 1 else rest


class Raises(BaseException):
    """The statements raise whenever they are reached, so the procedure must fail if they are."""

    def __init__(self, what: str, origin: Origin) -> None:
        super().__init__(what)
        self.what, self.origin = what, origin


class Outcome(NamedTuple):
    assigned: dict[str, Any]  # the variables that have changed and may yet be read. ABSENT stands for no value.
    exit: Exit
    value: Any  # what is returned
