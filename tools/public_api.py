"""Lists the public names of the installed arrayx. As a script, it writes their reference, and pins the new ones."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import arrayx
from arrayx._table import layers

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
PINNED = Path(__file__).parents[1] / "tests" / "data" / "public_api.txt"

_INTRODUCTION = """\
# Reference

Every public name, with its signature and the start of its docstring. `help()` shows the rest, and the types. A class
lists the members that it adds to those of its public base. `make generate` writes this page.

Programs that use these names keep working in later releases, as do those that use the attributes that the other pages
describe or that PyTorch's classes have. Any other name is private or, like `arrayx.backend` and the marked rows of
`arrayx.ops`, provisional.
"""
_PROVISIONAL_MODULES = ("arrayx.backend",)
_STABLE_ROW_FIELDS = ("name", "kind", "doc")
_BOOKKEEPING = re.compile(
    r"__(abstractmethods|annot\w+|class_getitem|dict|doc|firstlineno|getnewargs|init|init_subclass|match_args|module|new"
    r"|orig_bases|parameters|replace|repr|slotnames|slots|static_attributes|weakref)__"
)


class Entry(NamedTuple):
    name: str
    signature: str
    summary: str
    members: tuple["Entry", ...] = ()


class _Source(str):
    """A default value, as it would be written."""

    __repr__ = str.__str__


def public_modules() -> list[ModuleType]:
    names = ["arrayx", *(found.name for found in pkgutil.walk_packages(arrayx.__path__, "arrayx."))]
    return [importlib.import_module(name) for name in names if "._" not in name and name not in _PROVISIONAL_MODULES]


def _default(value: Any) -> Any:
    if value is inspect.Parameter.empty:
        return value
    if inspect.isroutine(value) or inspect.isclass(value):
        return _Source(value.__name__)
    return _Source("..." if repr(value).startswith("<") else repr(value))


def _signature(value: Any, is_method: bool = False) -> str:
    """Types are left out, as they may be refined. So is what Python says of a C method, which varies by version."""
    if not (inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)):
        return ""
    try:
        parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "_"][is_method:]
    except ValueError:  # a class that takes its constructor from C
        return "" if inspect.isclass(value) and issubclass(value, BaseException) else "()"
    return str(inspect.Signature([p.replace(annotation=p.empty, default=_default(p.default)) for p in parameters]))


def _summary(value: Any) -> str:
    return " ".join((value.__doc__ or "").strip().split("\n\n")[0].split())


def _is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("arrayx")


def _members(owner: type, public: set[type]) -> Iterator[Entry]:
    inherited = {base for other in owner.__mro__[1:] if other in public for base in other.__mro__}
    names = {name for base in owner.__mro__ if base not in inherited and _is_ours(base) for name in vars(base)}
    for name in sorted(names):
        is_special = name.startswith("__") and name.endswith("__") and not _BOOKKEEPING.fullmatch(name)
        if name.startswith("_") and not is_special:
            continue
        if owner is arrayx.ops.Row and name not in _STABLE_ROW_FIELDS:
            continue
        value, stored = getattr(owner, name, None), inspect.getattr_static(owner, name)
        is_described = inspect.isroutine(stored) or isinstance(stored, property)
        yield Entry(name, _signature(value, inspect.isfunction(stored)), _summary(value) if is_described else "")


def _entry(name: str, value: Any, public: set[type]) -> Entry:
    if isinstance(value, arrayx.DType):
        return Entry(name, "", "A dtype.")
    if not callable(value):
        return Entry(name, "", _summary(value) if _is_ours(value) else f"`{value!r}`")
    members = tuple(_members(value, public)) if inspect.isclass(value) else ()
    return Entry(name, _signature(value), _summary(value), members)


def _values(module: ModuleType) -> dict[str, Any]:
    return {name: value for name in module.__all__ if not inspect.ismodule(value := getattr(module, name))}


def provisional_rows() -> list[str]:
    """Return the rows that are behind `nn`, or are not named after a function of the array namespace."""
    spaces = (arrayx, arrayx.linalg, arrayx.fft, arrayx.special)
    others = {row.name for row in arrayx.ops.table()}.difference(*(space.__all__ for space in spaces))
    return sorted(others | {row.name for row in layers.ROWS})


def entries() -> dict[str, list[Entry]]:
    """Return each module's stable names. One that was met before, under another name, points there."""
    spaces = {module.__name__: _values(module) for module in public_modules()}
    for name in provisional_rows():
        del spaces["arrayx.ops"][name]
    public = {value for values in spaces.values() for value in values.values() if inspect.isclass(value)}
    homes: dict[Any, str] = {}
    for space, values in sorted(spaces.items(), key=lambda item: item[0].startswith(("arrayx.numpy", "arrayx.ops"))):
        for name, value in sorted(values.items(), key=lambda item: item[0] != getattr(item[1], "__name__", None)):
            if callable(value):
                homes.setdefault(value, f"{space}.{name}")

    def described(space: str, name: str, value: Any) -> Entry:
        if callable(value) and homes[value] != f"{space}.{name}":
            return Entry(name, _signature(value), f"The same as `{homes[value]}`.")
        return _entry(name, value, public)

    return {
        space: [described(space, name, values[name]) for name in sorted(values, key=str.lower)]
        for space, values in spaces.items()
        if values
    }


def signatures() -> list[str]:
    """Return a line for each stable name and member."""
    return [
        f"{space}.{prefix}{each.name}{each.signature}"
        for space, listed in entries().items()
        for entry in listed
        for prefix, each in (("", entry), *((f"{entry.name}.", member) for member in entry.members))
    ]


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _item(entry: Entry) -> Iterator[str]:
    """Overrides, fields and special methods share a line."""
    yield f"- `{entry.name}{entry.signature}` {entry.summary}"
    described = [member for member in entry.members if member.summary and not member.name.startswith("_")]
    yield from (f"  - `{member.name}{member.signature}` {member.summary}" for member in described)
    others = [member for member in entry.members if member not in described]
    if others:
        yield f"  - {_listed([each.name + ('' if each.name.startswith('_') else each.signature) for each in others])}"


def reference() -> str:
    spaces = entries()
    lines = [_INTRODUCTION, " · ".join(f"[`{space}`](#{space.replace('.', '')})" for space in spaces)]
    for space, listed in spaces.items():
        lines += ["", f"## {space}", "", _summary(importlib.import_module(space)), ""]
        shared = [entry for entry in listed if space == "arrayx.ops" and entry.summary.startswith("The same as")]
        lines += [line for entry in listed if entry not in shared for line in _item(entry)]
        if shared:
            lines += ["", f"The same as the functions above of their names: {_listed([each.name for each in shared])}."]
            lines += ["", f"Provisional: {_listed(provisional_rows())}."]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
    pinned = PINNED.read_text().splitlines()
    PINNED.write_text("\n".join(dict.fromkeys([*signatures(), *pinned])) + "\n")
