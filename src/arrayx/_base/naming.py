"""The other names of functions and classes, and those by which pickles know them."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

# The private modules that pickles of format version 1 can name, and that are now elsewhere.
_MOVED = {
    "arrayx._compiler.graph": "arrayx._graph.graph",
    "arrayx._conversion": "arrayx",
    "arrayx._einsum": "arrayx._numpy.einsum",
    "arrayx._exponential": "arrayx.linalg._exponential",
    "arrayx._numpy.methods": "arrayx._array.methods",
    "arrayx._operators": "arrayx._generated.operators",
    "arrayx._primitives": "arrayx._generated.primitives",
    "arrayx._printing": "arrayx._array.printing",
    "arrayx._scattering": "arrayx._numpy.scattering",
    "arrayx._solvers": "arrayx.linalg._solvers",
    "arrayx._standard.norms": "arrayx.linalg._norms",
    "arrayx._standard.ranks": "arrayx.linalg._ranks",
    "arrayx._subclasses": "arrayx._dispatch.subclasses",
    "arrayx._windows": "arrayx._numpy.windows",
}
# Functions that, given so many arguments and no keyword, only call another. `compile` can then see what they do.
SPELLINGS: dict[object, tuple[Callable[..., Any], int]] = {}


def publish(space: dict[str, Any], *, with_classes: bool = False) -> None:
    """Have new pickles name a public module for its members, so that they outlive a move of the private ones."""
    for name in space["__all__"]:
        member: Any = space.get(name)
        is_named = type(member) is FunctionType or (with_classes and isinstance(member, type))
        if is_named and member.__qualname__ == name and "._" in member.__module__:
            member.__module__ = space["__name__"]


class _MovedFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MOVED[module.__name__])


sys.meta_path.append(_MovedFinder())
