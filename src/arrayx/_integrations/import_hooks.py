"""Sets up other libraries for arrayx, whichever is imported first.

Importing them here would make `import arrayx` several times as slow.
"""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec

_hooks: dict[str, Callable[[Any], None]] = {}


class _CallingLoader:
    def __init__(self, loader: Any, hook: Callable[[Any], None]) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._hook(module)


class _Watcher:
    """Leaves every import to the other finders."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _hooks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _CallingLoader(spec.loader, _hooks[name])  # type: ignore[assignment]
                return spec
        return None


def when_imported(name: str, hook: Callable[[Any], None]) -> None:
    """Call `hook` with a module, now or once that has been imported."""
    _hooks[name] = hook
    if sys.modules.get(name) is not None:
        hook(importlib.import_module(name))  # which waits, if another thread is still importing it


sys.meta_path.insert(0, _Watcher())
