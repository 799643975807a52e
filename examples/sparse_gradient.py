"""A mode under which an embedding's gradient holds only the rows that were used.

The backward pass makes zeros of the table's shape, and accumulates rows into them. The mode replaces those zeros with
an array that keeps the rows as they come, and that becomes dense only if another op needs it.
"""

from collections.abc import Callable
from typing import Any

import arrayx as xp
from arrayx import ops


class SparseRows(xp.Array):
    parts: list[tuple[xp.Array, xp.Array]]  # indices, and their rows
    dense: xp.Array | None

    def __arrayx_dispatch__(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op is ops.accumulate and args[0] is self and self.dense is None and (len(args[1]), args[2]) == (1, 0):
            self.parts.append((xp.asarray(args[1][0], copy=True), xp.asarray(args[3], copy=True)))
            return None
        return op(*densified(args), **kwargs)


def densified(arg: Any) -> Any:
    if not isinstance(arg, SparseRows):
        return tuple(map(densified, arg)) if type(arg) is tuple else arg
    if arg.dense is None:
        arg.dense = xp.full(arg.shape, 0, dtype=arg.dtype, device=arg.device)
        for indices, rows in arg.parts:
            ops.accumulate(arg.dense, (indices,), 0, rows)
    return arg.dense


class SparseGradient(xp.modes.Mode):
    def __init__(self, table: xp.Array) -> None:
        self.shape = table.shape

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op is not ops.zeros or args[0] != self.shape:
            return op(*args, **kwargs)
        zeros = xp.modes.wrapper(SparseRows, self.shape, kwargs["dtype"], kwargs["device"])
        zeros.parts, zeros.dense = [], None
        return zeros


if __name__ == "__main__":
    embedding = xp.nn.Embedding(100_000, 16)
    loss = xp.sum(embedding(xp.asarray([3, 99_999, 3])))
    with SparseGradient(embedding.weight), xp.profiler.profile() as profile:
        loss.backward()
    gradient = embedding.weight.grad
    assert isinstance(gradient, SparseRows)
    print(f"rows {gradient.parts[0][0].tolist()}, in {profile.peak_bytes} bytes rather than {gradient.nbytes}")
