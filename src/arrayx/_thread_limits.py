"""Shows the thread pool to threadpoolctl, whether that is imported before or after arrayx.

Importing it here would double the time that `import arrayx` takes.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from arrayx._ffi import lib

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_NAME = "threadpoolctl"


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


class _RegisteringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


class _Watcher:
    """Leaves every import to the other finders."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _NAME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _RegisteringLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


if sys.modules.get(_NAME) is not None:
    _register(sys.modules[_NAME])
else:
    sys.meta_path.insert(0, _Watcher())
