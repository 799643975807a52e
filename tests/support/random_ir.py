"""Random routines: the steps of `random_instructions` among calls, branches and nested loops."""

import ctypes
from contextlib import contextmanager

from random_instructions import INTEGERS, NUMBERS, RandomSteps, Value
from reference_ir import from_libm

from arrayx._compiler.machine.builder import ABSENT, BYTES, F32, F64, WORD
from arrayx._table.machine import Code, When


class RandomRoutine(RandomSteps):
    """`functions` has each address that it may call, and its first words."""

    def __init__(self, emitter, seed, functions):
        super().__init__(emitter, seed)
        self._functions, self._exits, self._depth = functions, [], 0
        self._steps += [self._call, self._call_with_reals] * self._random.randint(0, 1)
        self._block(self._random.choice([8, 30, 60, 120]))
        self._leave()

    def _call(self):
        b, r = self.builder, self._random
        address, first = r.choice(self._functions)
        words = [*map(b.word, first), *[self._pick(WORD) for _ in range(r.randint(0, 5 - len(first)))]]
        self._keep(WORD, b.call(address, *words))

    def _call_with_reals(self):
        b, shape, (name, count) = self.builder, self.shape, self._random.choice([("floor", 1), ("fdim", 2)])
        self._shape(1, 1)
        kind = self._kind(F32, F64)
        address = ctypes.cast(from_libm(name, kind, count), ctypes.c_void_p).value
        self._keep(kind, b.op(Code.CALL, kind, *[self._pick(kind) for _ in range(count)], number=address))
        self._shape(*shape)

    def _jump_if(self, label):
        b, r, shape = self.builder, self._random, self.shape
        if r.random() < 0.3:
            self._shape(b.lanes, 1)
            kind, mask = self._test()
            b.jump_if(b.op(Code.ANY_LANE, INTEGERS[BYTES[kind]], mask), r.randint(0, 1), b.word(0), label)
            self._shape(*shape)
        elif r.random() < 0.5:
            b.jump_if(ABSENT, self._condition(), ABSENT, label, is_usual=r.random() < 0.5)
        else:
            x = self._pick(WORD)
            b.jump_if(
                x, r.randrange(6), r.choice([x, self._pick(WORD), self._pick(WORD), b.word(r.choice(NUMBERS))]), label
            )

    @contextmanager
    def _scope(self):
        """What is first set here is not known after it."""
        known, self._depth = set(self._values), self._depth + 1
        yield
        self._values, self._depth = [value for value in self._values if value in known], self._depth - 1

    def _branch(self, count):
        """Both ways may set a new word."""
        b, r = self.builder, self._random
        other, end = b.new_label(), b.new_label()
        self._jump_if(other)
        with self._scope():
            self._block(count)
            joined, way = b.move_word(self._pick(WORD)), r.random()
            if way < 0.05:
                self._leave()
            elif way < 0.15 and self._exits:
                b.jump(r.choice(self._exits))
            elif way < 0.6:
                b.jump(end)
        b.label(other)
        if way < 0.6:
            with self._scope():
                self._block(count)
                b.move_word(self._pick(WORD), out=joined)
            b.label(end)
            self._values.append(Value(joined, WORD, 1, 1))

    def _loop(self, count):
        """It is tested at its start or at its end, and may be entered by a jump."""
        b, r = self.builder, self._random
        left, (start, again, end) = b.move_word(b.word(r.randint(0, 3))), [b.new_label() for _ in range(3)]
        with self._scope():
            if r.random() < 0.2:
                self._jump_if(start)
                with self._scope():
                    self._block(3)
            if is_tested_last := r.random() < 0.6:
                b.jump_if(left, When.EQUAL, b.word(0), end)
            b.label(start)
            b.plus(left, -1, out=left)
            if not is_tested_last:
                b.jump_if(left, When.LESS, b.word(0), end)
            exits, self._exits = self._exits, [*self._exits, again, end, *[start] * (not is_tested_last)]
            self._block(count)
            self._exits = exits
            b.label(again)
            if is_tested_last:
                b.jump_if(b.word(0), When.LESS, left, start)
            else:
                b.jump(start)
        b.label(end)

    def _counted(self, count):
        """What a loop sets in each of its turns is known after it."""
        b, exits = self.builder, self._exits
        turn, self._exits, self._depth = b.move_word(b.word(0)), [], self._depth + 1
        with b.loop(turn, When.BELOW, b.word(self._random.randint(1, 3)), may_skip=False):
            self._block(count)
            b.plus(turn, 1, out=turn)
        self._exits, self._depth = exits, self._depth - 1

    def _block(self, count):
        r = self._random
        for _ in range(count):
            if self._depth < 3 and r.random() < 0.07:
                r.choice([self._branch, self._loop, self._counted])(r.choice([1, 4, 12, 20]))
            elif self._exits and r.random() < 0.02:
                self._jump_if(r.choice(self._exits))
            else:
                r.choice(self._steps)()
