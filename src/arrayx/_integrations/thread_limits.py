"""Shows the thread pool to threadpoolctl."""

from __future__ import annotations

import sys
from typing import Any

from arrayx._ffi import lib
from arrayx._integrations.import_hooks import when_imported


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "blas"  # the pool runs the products, so a limit on BLAS is meant for it
        internal_api = "arrayx"
        filename_prefixes = ("_core.",)
        check_symbols = ("arrayx_has_thread_pool",)

        def get_num_threads(self) -> int:
            return int(lib.ax_thread_count())

        def set_num_threads(self, count: int) -> None:
            lib.ax_set_thread_count(int(count))

        def get_version(self) -> str:
            return str(sys.modules["arrayx"].__version__)

    threadpoolctl.register(Controller)


when_imported("threadpoolctl", _register)
