"""PyTorch's classes call some methods that ours do without. A subclass that relies on one must not be ignored."""

from __future__ import annotations

from arrayx._base.errors import error


def refuse_uncalled_overrides(kind: type) -> None:
    """A class lists such methods in `_uncalled_in_arrayx`, each with the one that calls it in PyTorch."""
    is_ours = {base: base.__module__.partition(".")[0] == "arrayx" for base in kind.__mro__[:-1]}
    defined = {name for base in is_ours if not is_ours[base] for name in vars(base)}
    for base in is_ours:
        for name, caller in vars(base).get("_uncalled_in_arrayx", {}).items():
            if name in defined and caller not in defined:
                raise error(
                    TypeError,
                    f"{kind.__name__} defines {name}(), which only PyTorch calls; override {caller}() instead",
                )
