"""Arrays over one memory that are not views of one root, such as `x` and `x.detach()`.

A write that differs between the members of a `vmap` gives its target new memory. The aliases must move with it, so each
running `vmap` is told of those that are made.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from arrayx._dispatch.levels import local

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_Alias = TypeVar("_Alias", bound="Array")


def linked(x: Array, alias: _Alias) -> _Alias:
    """Return an alias of `x` that may be written to, or read after `x` is."""
    for level in local.state.batches:
        level.link(x, alias)
    return alias
