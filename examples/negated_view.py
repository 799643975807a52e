"""A view that stands for the negative of an array, and computes it only when an op needs the values."""

from collections.abc import Callable
from typing import Any

import arrayx as xp
from arrayx import ops

VIEWS = (ops.subview, ops.reshape, ops.permute_dims, ops.matrix_transpose, ops.flip, ops.expand_dims, ops.squeeze)


class Negated(xp.Array):
    source: xp.Array

    def __new__(cls, source: xp.Array) -> "Negated":
        self = xp.modes.wrapper_like(cls, source)
        self.source = source
        return self

    def __arrayx_dispatch__(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op in VIEWS:
            return Negated(op(self.source, *args[1:], **kwargs))
        if op is ops.negative:
            return ops.cast(self.source, self.dtype)
        if op is ops.add and args[1] is self:
            return args[0] - self.source
        values = computed(args)
        result = op(*values, **kwargs)
        if result is None and isinstance(args[0], Negated):  # a write, which must reach the source
            args[0].source[...] = -values[0]
        return result


def computed(arg: Any) -> Any:
    if isinstance(arg, Negated):
        return -arg.source
    return tuple(map(computed, arg)) if type(arg) is tuple else arg


if __name__ == "__main__":
    x = xp.arange(4.0)
    with xp.profiler.profile() as profile:
        y = 10 + Negated(x)[::-1]
    print(y, list(profile.ops))
    Negated(x)[:2] = 5
    print(x)
