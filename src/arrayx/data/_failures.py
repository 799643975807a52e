"""Exceptions on their way from a worker to the caller."""

from __future__ import annotations

import pickle
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator


def _pickled(obj: object) -> bytes:
    try:
        return pickle.dumps(obj)
    except Exception:
        return b""


def _text(exception: BaseException) -> str | None:
    try:
        return str(exception)
    except Exception:
        return None


def _identity(kind: type) -> tuple[int, str]:
    return id(kind), kind.__qualname__


def _descendants(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


class Failure:
    """An exception as plain data, which can be pickled even if the exception cannot. A fatal one ends the epoch."""

    def __init__(self, exception: BaseException, worker: int, *, is_fatal: bool = False) -> None:
        self.is_fatal = is_fatal
        self._message = _text(exception) or ""
        self._origin = f"Raised in DataLoader worker {worker}:\n{''.join(traceback.format_exception(exception))}"
        self._whole = _pickled(exception)
        self._attributes = {name: _pickled(value) for name, value in vars(exception).items()}
        self._kinds = [
            (_pickled(kind), _identity(kind))
            for kind in type(exception).__mro__
            if issubclass(kind, BaseException) and kind not in (Exception, BaseException)
        ]

    def exception(self) -> BaseException:
        """Return the exception, with the worker's traceback in its message, or in a note if that is not plain text."""
        exception = self._restored()
        if exception.args == (_text(exception),):
            exception.args = (f"{exception}\n\n{self._origin}".rstrip(),)
        if self._origin.rstrip() not in str(exception):
            exception.add_note(self._origin.rstrip())
        return exception

    def _restored(self) -> BaseException:
        with suppress(Exception):  # unpickling calls __init__ with `args`, which many classes do not expect
            exception: BaseException = pickle.loads(self._whole)
            if str(exception) == self._message:
                return exception
        # A local class has no pickle, but a forked worker has it at the same address.
        known = {_identity(kind): kind for kind in _descendants(BaseException)}
        for pickled, identity in self._kinds:
            with suppress(Exception):
                return self._instance_of(pickle.loads(pickled) if pickled else known[identity])
        return RuntimeError(self._message)

    def _instance_of(self, kind: type[BaseException]) -> BaseException:
        exception = kind.__new__(kind)
        exception.args = (self._message,)
        for name, pickled in self._attributes.items():
            with suppress(Exception):
                vars(exception)[name] = pickle.loads(pickled)
        str(exception)  # fails if it needs an attribute that was lost
        return exception
