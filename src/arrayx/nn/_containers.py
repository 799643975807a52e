"""Modules that hold other modules."""

from __future__ import annotations

import copy
import itertools
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from arrayx._base.errors import error, shown
from arrayx._operands.arguments import as_int
from arrayx.nn._module import Module

if TYPE_CHECKING:
    from collections.abc import ItemsView, Iterator, KeysView, ValuesView


def position(index: Any, length: int) -> int:
    if not -length <= as_int(index) < length:
        raise error(IndexError, f"index {index} is out of range for {length} items")
    return as_int(index) % length


def _checked(modules: Iterable[Any]) -> list[Any]:
    if not isinstance(modules, Iterable):
        raise error(TypeError, f"expected an iterable of modules, not {type(modules).__name__}")
    for module in (listed := list(modules)):
        if not isinstance(module, Module | None):
            raise error(TypeError, f"expected a module, not {type(module).__name__}")
    return listed


class _Series(Module):
    """Children in an order, with the methods of a list. Inserting or deleting one numbers them all afresh."""

    def __len__(self) -> int:
        return len(self._member_names["module"])

    def __iter__(self) -> Iterator[Module]:
        return map(vars(self).__getitem__, self._member_names["module"])

    def _name_at(self, index: Any) -> str:
        return list(self._member_names["module"])[position(index, len(self))]

    def _part(self, part: slice) -> Self:
        return type(self)().extend(list(self)[part])

    def _renumber(self, modules: list[Module]) -> None:
        self._modules.clear()
        self.extend(modules)

    def __getitem__(self, index: int | slice) -> Any:
        return self._part(index) if isinstance(index, slice) else vars(self)[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index if isinstance(index, slice) else position(index, len(self))]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        free = (name for name in map(str, itertools.count(len(self))) if name not in vars(self))
        for module in _checked(modules):
            self.add_module(next(free), module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before the one at `index`."""
        modules = list(self)
        modules.insert(index if index == len(self) else position(index, len(self)), *_checked([module]))
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return a module, or a slice of them."""
        taken = self[key]
        del self[key]
        return taken


class Sequential(_Series):
    """Passes its input through modules in turn. They are numbered, or named by one dict.

    >>> arrayx.nn.Sequential(arrayx.nn.Linear(2, 3), arrayx.nn.ReLU())
    Sequential(
      (0): Linear(in_features=2, out_features=3, bias=True)
      (1): ReLU()
    )
    """

    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in args[0].items() if is_named else ((str(i), each) for i, each in enumerate(args)):
            self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        attributes = self.__dict__
        for name in self._member_names["module"]:
            input = attributes[name](input)
        return input

    def _part(self, part: slice) -> Self:
        return type(self)(OrderedDict(list(self._modules.items())[part]))

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise error(ValueError, f"only a Sequential adds to a Sequential, not {type(other).__name__}; use append()")
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        if as_int(count) < 1:
            raise error(ValueError, f"a Sequential is repeated at least once, not {count} times")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Self:
        return self.extend(list(self * count)[len(self) :])


class ModuleList(_Series):
    """A list whose modules are registered as children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList(self).extend(other)

    def _child_reprs(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({first}): {text}" if count == 1 else f"({first}-{first + count - 1}): {count} x {text}")
            first += count
        return lines


class _Keyed(Module):
    """Attributes by name, with the methods of a dict."""

    @property
    def _entries(self) -> Mapping[str, Any]:
        return self._modules

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.add_module(key, value)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def keys(self) -> KeysView[str]:
        """Return a view of the names."""
        return self._entries.keys()

    def values(self) -> ValuesView[Any]:
        """Return a view of the values."""
        return self._entries.values()

    def items(self) -> ItemsView[str, Any]:
        """Return a view of the pairs of a name and a value."""
        return self._entries.items()

    def pop(self, key: str) -> Any:
        """Remove and return a value."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Remove every value."""
        for key in list(self):
            del self[key]

    def _update(self, items: Any) -> None:
        if not isinstance(items, Iterable):
            raise error(TypeError, f"expected a mapping or pairs of a name and a value, not {type(items).__name__}")
        pairs = list(items.items() if hasattr(items, "items") else items)
        for target in (copy.copy(self), self):  # a bad item fails on the copy
            for pair in pairs:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    kind = ValueError if isinstance(pair, Iterable) else TypeError
                    raise error(kind, f"expected a pair of a name and a value, not {shown(pair)}")
                target[pair[0]] = pair[1]


class ModuleDict(_Keyed):
    """A dict whose modules are registered as children, in the order of insertion."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace modules, from a mapping or from pairs."""
        self._update(modules)
