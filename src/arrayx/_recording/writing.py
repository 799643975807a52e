"""The writer of a stage, which knows the blocks that are open, and whether `no_grad` holds."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.levels import local
from arrayx._procedures.statements import Value
from arrayx._procedures.writer import Writer

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._procedures.statements import Block

ENDED = "uses a value from a loop or a branch that has ended"
_MOST_STATEMENTS = 50_000


class StageWriter(Writer):
    def __init__(self, rank: int, refuse: Callable[[str], BaseException]) -> None:
        self._rank, self._refuse, self._state = rank, refuse, local.state
        super().__init__()
        self._open, self._homes = [self.block], dict[Value, "Block"]()

    @property
    def is_cut(self) -> bool:
        return self._is_cut or self._state.cutoff > self._rank

    @is_cut.setter
    def is_cut(self, is_cut: bool) -> None:
        """What `no_grad` said must end with it, even if it was read and is now put back."""
        self._is_cut = is_cut and self._state.cutoff <= self._rank

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self._homes.update(dict.fromkeys(block.params, block))
        self._open.append(block)
        try:
            with super().inside(block):
                yield block
        finally:
            self._open.pop()

    def sees(self, value: Value) -> bool:
        return (home := self._homes.get(value)) is None or home in self._open

    def _require_seen(self, args: Sequence[Any]) -> None:
        for arg in args:
            if type(arg) is tuple:
                self._require_seen(arg)
            elif type(arg) is Value and not self.sees(arg):
                raise self._refuse(ENDED)

    def add(
        self, kind: str, name: str, args: Sequence[Any], results: Sequence[Value] = (), blocks: Sequence[Block] = ()
    ) -> list[Value]:
        self._require_seen(args)
        for value in results:
            self._homes[value] = self.block
        if len(self._homes) > _MOST_STATEMENTS:
            raise self._refuse("runs too many ops in one turn")
        return super().add(kind, name, args, results, blocks)
