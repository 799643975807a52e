"""A builder with nested scopes, so that each word is computed once, and outside loops if it can be."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import ABSENT, WORD, Builder
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from arrayx._compiler.machine.routines import Emitter, Routine


class Scope:
    """Instructions that may not run, or the turn of a loop. Its `words` join those around it when it ends."""

    __slots__ = ("first", "keys", "loop", "words")

    def __init__(self, first: int, loop: int) -> None:
        self.first, self.loop = first, loop  # its first register, and the depth of the innermost loop, or 0
        self.words: list[int] = []
        self.keys: list[Any] = []


class ScopedBuilder(Builder):
    """A register's depth is that of the scope in which it is set."""

    def __init__(self, emitter: Emitter) -> None:
        super().__init__(emitter)
        self._scopes = [Scope(0, 0)]
        self.words, self._everywhere = self._scopes[0].words, list[int]()
        self._depths: dict[int, int] = {}  # of those that were numbered in another scope
        self.seen: dict[Any, Any] = {}  # what has been done on every way to here

    def bits(self, kind: int, bits: int) -> int:
        """A constant outlives a scope that is thrown away."""
        words, self.words = self.words, self._everywhere
        found = super().bits(kind, bits)
        self.words, self._depths[found] = words, 0
        return found

    def finish(self, name: str) -> Routine:
        self.words = self._everywhere + self.words
        return super().finish(name)

    def new_register(self) -> int:
        self._registers += 1
        return self._registers - 1

    def move(self, kind: int, out: int, register: int) -> None:
        """Set a word, or one lane."""
        if kind == WORD:
            self.move_word(register, out)
        else:
            self.words += Code.MOVE | kind << 8 | 1 << 16 | 1 << 24, out, register, ABSENT, ABSENT, 0, 0

    def label(self, label: int) -> None:
        if self.words and self.words[-7] & 0xFF == Code.JUMP and self.words[-1] == label:
            del self.words[-7:]
        super().label(label)

    @property
    def loop_depth(self) -> int:
        return self._scopes[-1].loop

    def depth(self, register: int) -> int:
        if (depth := self._depths.get(register)) is None:
            depth = len(self._scopes) - 1
            while self._scopes[depth].first > register:
                depth -= 1
        return depth

    @contextmanager
    def scope(self, changing: Iterable[int] | None = None) -> Iterator[Scope]:
        """With the registers that are `changing` in it, it is a loop, whose label must be within."""
        depth = len(self._scopes)
        scope = Scope(self._registers, self.loop_depth if changing is None else depth)
        depths = dict.fromkeys(changing or (), depth)
        self._depths.update(depths)
        self._scopes.append(scope)
        self.words = scope.words
        yield scope
        self._scopes.pop()
        self.words = self._scopes[-1].words
        self.words += scope.words
        for key in scope.keys:
            self.seen.pop(key, None)
        for register in depths:
            del self._depths[register]

    def remember(self, key: Any, found: Any = True) -> None:
        self.seen[key] = found
        self._scopes[-1].keys.append(key)

    def before(self, loop: int, emit: Callable[[], int]) -> int:
        """Return a register that is set just before the loop at a depth."""
        scopes, self._scopes = self._scopes, self._scopes[:loop]
        self.words = self._scopes[-1].words
        found = emit()
        self._depths.setdefault(found, self.depth(found))
        self._scopes, self.words = scopes, scopes[-1].words
        return found

    def once(self, key: Any, emit: Callable[[], int], *operands: int) -> int:
        """Return the result of instructions that are harmless anywhere, and depend on these registers alone."""
        if (found := self.seen.get(key)) is not None:
            return found  # type: ignore[no-any-return]

        def emit_and_remember() -> int:
            self.remember(key, made := emit())
            return made

        depth, loop = max(map(self.depth, operands)), self.loop_depth
        if loop <= depth:
            return emit_and_remember()
        while self._scopes[loop - 1].loop > depth:
            loop = self._scopes[loop - 1].loop
        return self.before(loop, emit_and_remember)
