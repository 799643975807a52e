"""Callables whose compiled form is one of their own kind, as a compiled `Module` is a `Module`."""

from typing import Any


class Twinned:
    """Its compiled form has a subclass of its class, and the very same attributes."""

    __slots__ = ()


def original_class(thing: object) -> type:
    return getattr(type(thing), "_compiled_from", type(thing))


def twin_of(thing: Twinned, compiled: Any) -> Any:
    kind, original = type(thing), original_class(thing)
    members = {"__call__": staticmethod(compiled), "__reduce_ex__": lambda _, protocol: compiled.__reduce__()}
    if not hasattr(thing, "explain") or kind is not original:
        members["explain"] = staticmethod(compiled.explain)
    twin: Any = object.__new__(type(kind.__name__, (kind,), {**members, "_compiled_from": original}))
    object.__setattr__(twin, "__dict__", vars(thing))
    return twin
