"""Random procedures of numbers, elements, branches and loops."""

import random

import numpy as np

import arrayx as ax
from arrayx._dtypes import as_dtype, real_of
from arrayx._procedures.statements import EXACT, Block, Order, Value
from arrayx._procedures.writer import Writer

BOOL, INT, REAL = ax.bool, ax.int64, ax.float64
NAMES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128"
DTYPES = [as_dtype(name) for name in NAMES.split()]
INTEGERS = [0, 1, -1, 2, 3, -3, 7, 10, 63, 64, 255, -128, 2**31, 2**32 + 5, 2**62, 2**63 - 1, -(2**63)]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -2.5, 0.1, 1e10, 2.0**63, np.inf, -np.inf, np.nan]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
UNARY = [
    "negative",
    "abs",
    "square",
    "sign",
    "sqrt",
    "floor",
    "isnan",
    "logical_not",
    "bitwise_invert",
    "exp",
    "conj",
    "count_bits",
]
BINARY = [
    "add",
    "subtract",
    "multiply",
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "minimum",
    "maximum",
    "pow",
]
BINARY += [
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "bitwise_left_shift",
    "bitwise_right_shift",
    "logical_and",
    "logical_or",
]
BINARY += ["logical_xor", "gcd", *COMPARISONS]


def contents(rng, dtype, shape):
    name, small = dtype.name, rng.integers(-9, 10, shape)
    if dtype.kind in "biu":
        return np.where(rng.random(shape) < 0.15, rng.choice(INTEGERS, shape), small).astype(name)
    parts = [np.where(rng.random(shape) < 0.1, rng.choice(REALS, shape), rng.normal(0, 3, shape)) for _ in range(2)]
    with np.errstate(all="ignore"):
        return np.stack(parts, -1).view(complex)[..., 0].astype(name) if dtype.kind == "c" else parts[0].astype(name)


class RandomNumbers:
    """Writes statements on numbers, and keeps those that may be used."""

    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.rng, self.writer, self.arrays = np.random.default_rng(seed), Writer(), []
        self.dtypes = [*r.sample(DTYPES, r.randint(1, 3)), *[INT, REAL] * r.randint(0, 2)]
        self.numbers = [self.parameter(dtype, None) for dtype in (*self.dtypes, INT)]
        self.risk = r.choice([0, 0, 0.03, 0.2])  # of a statement that may well fail

    def parameter(self, dtype, shape, given=None):
        self.arrays.append(contents(self.rng, dtype, shape or ()) if given is None else np.asarray(given, dtype.name))
        self.writer.block.params.append(value := Value(dtype, shape))
        return value

    def pick(self, dtype=None):
        r = self.random
        found = [x for x in self.numbers if dtype in (None, x.dtype)] or self.numbers
        x = r.choice(found[-3:] if r.random() < 0.6 else found)
        return x if dtype is None else self.cast(x, dtype)

    def cast(self, x, dtype):
        if x.dtype.kind == "c" and dtype.kind not in "bc":
            (x,) = self.writer.add("alias", self.random.choice(["real", "imag"]), (x,), [Value(real_of(x.dtype))])
        return self.writer.cast(x, dtype)

    def keep(self, x):
        if type(x) is Value:
            self.numbers.append(x)
        return x

    def condition(self):
        r, w = self.random, self.writer
        x = self.pick()
        if x.dtype is INT and r.random() < 0.2:
            inside = w.compute("greater_equal", x, 0), w.compute("less", x, r.choice([8, 9, 16]))
            return w.number(w.compute("logical_and", *inside), BOOL)
        found = self.pick(BOOL) if x.dtype.kind in "bc" else w.compute(r.choice(COMPARISONS), x, self.operand(x.dtype))
        found = w.number(found, BOOL)
        return w.compute("logical_not", found) if r.random() < 0.2 else found

    def operand(self, dtype):
        r = self.random
        if r.random() < 0.65:
            return self.pick(dtype if r.random() < 0.8 else None)
        return r.choice(REALS if dtype.kind in "fc" else INTEGERS[: 8 if r.random() < 0.7 else None])

    def row(self):
        r, w, x = self.random, self.writer, self.pick()
        name = r.choice([*UNARY, *BINARY, *BINARY, *["where", "cast"] * 5])
        operands = [x] if name in UNARY else [x, self.operand(x.dtype)][:: r.choice([1, 1, -1])]
        if name == "cast":
            return self.keep(self.cast(x, r.choice([*self.dtypes, *DTYPES[: r.choice([0, 14])]])))
        if name == "pow" and x.dtype.kind in "iu" and r.random() >= self.risk:
            operands = [x, w.compute("bitwise_and", self.pick(x.dtype), 7)]
        try:
            return self.keep(w.compute(name, *[self.condition()] * (name == "where"), *operands))
        except (TypeError, OverflowError, ValueError):  # it is not defined for these
            return None

    def exact(self):
        r, w, name = self.random, self.writer, self.random.choice([*EXACT, "add", "subtract", "multiply"])
        x, y = self.pick(INT), self.pick(INT) if r.random() < 0.6 else r.choice(INTEGERS)
        if r.random() >= self.risk:
            x = (
                w.exact("floor_divide", x, 2**40 + 1)
                if r.random() < 0.3
                else w.compute("where", self.is_small(x), x, 5)
            )
            y = w.exact("remainder", y, 3) if name[0] in "bp" else w.compute("bitwise_or", w.number(y, INT), 1)
            y = y if name[0] in "bpfr" else w.exact("remainder", y, -1000)
        self.keep(w.exact(name, *((x, y) if type(x) is Value or type(y) is Value else (self.pick(INT), 1))))

    def is_small(self, x):
        w = self.writer
        return w.compute("logical_and", w.compute("less", x, 999), w.compute("greater", x, -999))

    def check(self):
        if self.random.random() < self.risk:
            self.writer.check(self.condition(), "by chance")

    def index(self, length, counters):
        """Often it is near a counter."""
        r, w = self.random, self.writer
        if counters and r.random() < 0.7:
            i = w.exact("add", r.choice(counters[-1:] * 3 + counters), r.choice([0, 0, 0, 1, -1, -2]))
            return w.index(i if r.random() < 0.9 else w.exact("subtract", 5, i), length)
        i = self.pick(INT)
        if r.random() >= self.risk:
            i = w.exact("subtract", w.exact("remainder", i, w.exact("multiply", length, 2)), length)
        return w.index(i, length)


class RandomProcedure(RandomNumbers):
    """Its loops are serial. No array is shorter than a counter can reach."""

    def __init__(self, seed):
        super().__init__(seed)
        r = self.random
        self.views = [self.parameter(dtype, r.choice([(16,), (20,), (8, 16), (9, 9)])) for dtype in self.dtypes * 2]
        self.counters, self.depth = [], 0
        self.statements(r.choice([5, 12, 25]))
        self.writer.block.yields = self.numbers[-12:]

    def element(self):
        x = self.random.choice(self.views[-3:] if self.random.random() < 0.7 else self.views)
        return x, [self.index(length, self.counters) for length in self.writer.lengths(x)]

    def load(self):
        self.keep(self.writer.load(*self.element()))

    def store(self):
        x, indices = self.element()
        self.writer.store(x, indices, self.pick(x.dtype))

    def recurrence(self):
        """It reads what the turn before has stored."""
        w, (x, indices) = self.writer, self.element()
        if self.counters:
            at = w.exact("add", self.counters[-1], self.random.choice([1, -1, 0]))
            self.keep(w.load(x, [*indices[:-1], w.index(at, w.lengths(x)[-1])]))
            self.statements(2)
            w.store(x, [*indices[:-1], w.index(self.counters[-1], w.lengths(x)[-1])], self.pick(x.dtype))

    def view(self, dtype=None):
        """Return eight elements along an axis, or a few more."""
        r, w = self.random, self.writer
        x = r.choice([x for x in self.whole_arrays() if dtype in (None, x.dtype)])
        axis = r.randrange(len(x.shape))
        step = r.choice([1, -1, *[2] * (x.shape[axis] >= 16)])
        starts = [self.index(n, []) if k != axis else (n - 1) * (step < 0) for k, n in enumerate(x.shape)]
        length = w.exact("add", w.exact("remainder", self.pick(INT), 1 + (x.shape[axis] > 8 * step > 0)), 8)
        args = x, tuple(starts), (tuple(step * (k == axis) for k in range(len(starts))),), (length,)
        self.views.append(w.add("view", "", args, [Value(x.dtype, (None,))])[0])
        return self.views[-1]

    def whole_arrays(self):
        return [x for x in self.views if x.source is None and None not in x.shape]

    def like(self, value):
        if value.shape is None:
            is_plain = value.dtype is BOOL and self.random.random() < 0.5
            if is_plain:
                return self.random.choice([False, True, self.writer.number(self.random.random() < 0.5, BOOL)])
            return self.condition() if value.dtype is BOOL else self.pick(value.dtype)
        found = [x for x in self.views if x.dtype is value.dtype and x.shape == (None,)]
        return self.random.choice(found) if found and self.random.random() < 0.6 else self.view(value.dtype)

    def forms(self):
        r = self.random
        numbers = [Value(r.choice([*self.dtypes, BOOL])) for _ in range(r.choice([0, 1, 1, 2, 5]))]
        return numbers + [Value(r.choice(self.dtypes), (None,)) for _ in range(r.choice([0, 0, 0, 0, 1, 2]))]

    def adopt(self, values):
        for x in values:
            (self.numbers if x.shape is None else self.views).append(x)

    def inner(self, params, count, finish):
        before = list(self.numbers), list(self.views), list(self.counters), self.depth
        with self.writer.inside(Block(list(params))) as block:
            self.adopt(params)
            self.counters, self.depth = self.counters + list(params[:1]), self.depth + 1
            self.statements(count)
            block.yields = finish()
        self.numbers, self.views, self.counters, self.depth = before
        return block

    def branch(self, results=None, condition=None):
        r, w = self.random, self.writer
        results, condition = self.forms() if results is None else results, condition or self.condition()
        arms = [self.inner([], r.choice([0, 0, 1, 2, 5]), lambda: list(map(self.like, results))) for _ in range(2)]
        w.add("branch", "", (condition,), results, arms)
        self.adopt(results)
        return results

    def flagged(self, others=None, condition=None):
        """Return a flag that a branch gives, and its other results."""
        flag, *others = self.branch(
            [Value(BOOL), *(self.forms()[: self.random.randint(0, 2)] if others is None else others)], condition
        )
        return self.writer.compute("logical_not", flag) if self.random.random() < 0.3 else flag, *others

    def branches(self):
        flag = self.flagged()[0]
        while self.random.random() < 0.4:
            flag = self.flagged(condition=flag)[0]
        if self.random.random() < 0.7:
            self.numbers = [x for x in self.numbers if x is not flag]
        self.branch(condition=flag)

    def loop(self):
        r, w, carried = self.random, self.writer, self.forms()
        step, firsts = r.choice([1, 1, 1, -1, 2, -3]), list(map(self.like, carried))
        ends = [r.choice([n, w.exact("remainder", self.pick(INT), n + 1)]) for n in (r.randint(0, 2), r.randint(3, 6))]
        if r.random() < 0.4:  # nothing is known of it
            ends[0] = w.compute("where", w.compute("less", w.cast(x := self.pick(INT), ax.uint64), 3), x, -1)
        start, stop = ends if step > 0 else ends[::-1]

        def finish():
            if (way := r.random()) < 0.2:
                return list(self.flagged([x.like() for x in carried]))
            return [True if way < 0.8 else self.condition(), *map(self.like, carried)]

        block = self.inner([w.counter(start, stop, step), *[x.like() for x in carried]], r.choice([2, 5, 9]), finish)
        self.adopt(w.add("loop", Order.SERIAL, (start, stop, step, *firsts), carried, [block]))

    def math(self):
        name, x = self.random.choice(["sqrt", "atan", "tanh"]), self.pick(REAL)
        self.keep(self.writer.math(name, self.writer.compute("abs", x)))

    def statements(self, count):
        simple = [self.row] * 8 + [self.exact] * 3 + [self.load, self.load, self.store] * 2
        simple += [self.check, self.view, self.math]
        nested = [self.branch, self.branches, self.loop, self.loop, self.recurrence][: 5 * (self.depth < 3)]
        for _ in range(count):
            self.random.choice(simple + nested)()


class RandomIndependentLoop(RandomNumbers):
    """Each fold is of terms whose order does not matter. A loop that only counts is not marked as independent."""

    def __init__(self, seed):
        super().__init__(seed)
        r, w = self.random, self.writer
        if r.random() < 0.3:
            self.dtypes = r.sample([x for x in DTYPES if x.itemsize <= 4], 2)
            self.numbers = [self.parameter(dtype, None) for dtype in self.dtypes]
        self.count = n = r.choice([r.randint(0, 20), r.randint(0, 75)])
        step, first = r.choice([1, 1, 1, -1, 2]), r.choice([0, 0, 3])
        ends = (first, first + n * step) if step > 0 else (first + n - 1, first - 1)
        start, stop = (self.parameter(INT, None, end) if r.random() < 0.5 else end for end in ends)
        self.length = max(first + (n - 1) * abs(step) + 1, 1)
        self.read = [self.array(dtype) for dtype in self.dtypes]
        targets = [self.array(r.choice(self.dtypes)) for _ in range(r.randint(0, 2))]
        folds = [self.fold_of(r.choice(self.dtypes)) for _ in range(r.randint(not targets, 2))]
        if is_serial := r.random() < 0.15:
            targets, folds = [], [("add", INT)] * r.randint(1, 2)
        firsts = [w.number(1, dtype) for _, dtype in folds]

        def body(i, *totals):
            self.counter = i
            if INT in self.dtypes:
                self.keep(i)
            places = [self.place(x) for x in targets]
            self.numbers += [w.load(x, at) for x, at in zip(targets, places, strict=True) if r.random() < 0.6]
            steps = [self.load, self.row, self.row, self.check, *[self.choice] * r.randint(0, 1)]
            for step in [self.load, *r.choices(steps + [self.exact] * (INT in self.dtypes), k=r.choice([1, 3, 9]))]:
                step()
            for x, at in zip(targets, places, strict=True):
                self.store(x, at, r.choice([0, 0, 1, 2]))
            if is_serial:
                return list(map(self.counted, totals))
            return [
                w.compute(name, total, self.term(name, dtype))
                for (name, dtype), total in zip(folds, totals, strict=True)
            ]

        w.block.yields = w.loop((start, stop, step), firsts, body, Order.SERIAL if is_serial else Order.INDEPENDENT)

    def array(self, dtype):
        return self.parameter(dtype, self.random.choice([(self.length,)] * 3 + [(self.length, 2), (self.length, 3)]))

    def place(self, x):
        r, w = self.random, self.writer
        back = self.length - 1 if r.random() < 0.8 else -1
        i = self.counter if r.random() < 0.7 else w.exact("subtract", back, self.counter)
        return [w.index(i, self.length + 0), *[r.randrange(n) for n in x.shape[1:]]]

    def load(self):
        r, w, x = self.random, self.writer, self.random.choice(self.read)
        at = self.place(x)
        if (way := r.random()) < 0.1:
            at[0] = r.randrange(self.length)
        elif way < 0.3 and INT in self.dtypes:
            at[0] = self.index(self.length, [])
        self.keep(w.load(x, at))

    def store(self, x, at, depth):
        def arm():
            count = len(self.numbers)
            for step in self.random.choices([self.load, self.row, self.check], k=self.random.randint(0, 2)):
                step()
            if self.random.random() < 0.7:
                self.store(x, at, depth - 1)
            del self.numbers[count:]
            return []

        if depth:
            self.writer.branch(self.condition(), [], arm, arm)
        else:
            self.writer.store(x, at, self.pick(x.dtype))

    def counted(self, count):
        """Return the next value of a Python integer that counts, in some turns."""
        r, w = self.random, self.writer
        if r.random() < 0.4:
            return count if r.random() < 0.4 else w.exact(r.choice(["add"] * 5 + ["subtract"]), count, r.randint(1, 3))
        return w.branch(self.condition(), [count], lambda: [self.counted(w.exact("add", count, 1))], lambda: [count])[0]

    def choice(self):
        def arm():
            count = len(self.numbers)
            self.row()
            y = self.pick(dtype)
            del self.numbers[count:]
            return [y]

        dtype = self.random.choice(self.dtypes)
        self.keep(self.writer.branch(self.condition(), [Value(dtype)], arm, arm)[0])

    def fold_of(self, dtype):
        names = {"b": ["logical_and", "logical_or", "add"], "c": ["add"]}.get(
            dtype.kind, ["minimum", "maximum", "multiply"]
        )
        return self.random.choice([*names, "add"]), dtype

    def term(self, name, dtype):
        w, x = self.writer, self.pick(dtype)
        if dtype.kind in "biu":
            return x
        if name in ("minimum", "maximum"):
            return w.compute("add", x, 0.0)  # which zero wins depends on the order
        return w.compute("where", self.condition(), w.number(-1, dtype), 1)
