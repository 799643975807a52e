"""The pytest plugin behind `run.py --in-mode`: each test runs inside a mode that passes every op on."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest

from arrayx.modes import Mode


class PassThrough(Mode):
    count = 0

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.count += 1
        return op(*args, **kwargs)


MODE = PassThrough()


@pytest.fixture(autouse=True, scope="session")
def _in_mode() -> Iterator[None]:
    with MODE:
        yield


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if MODE.count:  # under xdist the workers have the counts
        terminalreporter.write_line(f"{MODE.count} ops went through the mode")
