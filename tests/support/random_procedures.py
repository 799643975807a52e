"""Seeded random procedures on arrays: overlapping views, varying lengths, folds, products, masks and indices.

The elements are small whole numbers, so that sums are mostly exact in any order.
"""

import random

import numpy as np

import arrayx as xp
from arrayx._dtypes import promote
from arrayx._procedures.bounds import interval
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import Failed, Procedure, Value
from arrayx._procedures.writer import Writer, dtype_of_row, known
from arrayx.devices import CPU

SIDE = 11
DTYPES = [xp.float64] * 4 + [xp.float32, xp.int64, xp.int32, xp.uint8, xp.bool, xp.complex128]
SHAPES = [(SIDE,), (SIDE, SIDE), (SIDE, SIDE), (SIDE, 3), (3, SIDE, 5), (3, 3), (2,)]
FOLDS = [
    "sum",
    "sum",
    "mean",
    "prod",
    "max",
    "min",
    "any",
    "all",
    "count_nonzero",
    "argmax",
    "argmin",
    "euclidean_norm",
    "var",
    "std",
]


def same(a, b):
    return a is b if Value in (type(a), type(b)) else a == b


class Maker:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.operands = [self._operand(rng.choice(SHAPES), rng.choice(DTYPES)) for _ in range(3)]
        self.operands += [self._operand((SIDE, SIDE), xp.float64), self._operand((SIDE, SIDE), rng.choice(DTYPES))]
        params = [Value(x.dtype, x.shape) for x in self.operands]
        self.w, self.written = Writer(params), (0, 1, 3)
        self.arrays, self.targets, self.counters = list(params), [params[i] for i in self.written], []
        self.grids = {x: x.shape for x in params}

    def _operand(self, shape, dtype):
        values = np.random.default_rng(self.rng.getrandbits(32)).integers(-2, 4, (2, *shape))
        x = values[0] + 1j * values[1] if dtype.kind == "c" else values[0] > 0 if dtype.kind == "b" else values[0]
        x = (abs(x) if dtype.kind == "u" else x).astype(dtype.name)
        if dtype.kind == "f" and self.chance(0.05):
            x.flat[self.rng.randrange(x.size)] = self.rng.choice([np.nan, np.inf, -0.0])
        return xp.asarray(x.T.copy()).mT if len(shape) == 2 and self.chance(0.25) else xp.asarray(x)

    def chance(self, odds):
        return self.rng.random() < odds

    def row(self, name, args, dtype, grid):
        is_number = not grid and (all(type(x) is not Value or x.shape is None for x in args) or self.chance(0.8))
        (y,) = self.w.add("row", name, args, [Value(dtype, None if is_number else known(grid))])
        self.grids[y] = tuple(grid)
        return y

    def length(self):
        if self.counters and self.chance(0.4):
            i = self.rng.choice(self.counters)
            return self.rng.choice([i, self.w.exact("add", i, 1), self.w.exact("subtract", 6, i)])
        return self.rng.choice([1, 2, 3, 3, 5, 6, 9, 10, SIDE, 0 if self.chance(0.2) else 4])

    def grid(self):
        rank = self.rng.choice([1, 1, 1, 2, 2, 3])
        return self.grids[self.rng.choice(self.arrays)] if self.chance(0.3) else [self.length() for _ in range(rank)]

    def _start(self, room):
        fitting = [i for i in self.counters if i.high <= room]
        return self.rng.choice(fitting) if fitting and self.chance(0.5) else self.rng.randint(0, room)

    def view(self, x, grid, may_repeat=True):
        """Return None if it has no room."""
        rng, w, own = self.rng, self.w, self.grids[x]
        if len(own) == len(grid) and all(map(same, own, grid)) and self.chance(0.7):
            return x
        rooms = [interval(n)[0] for n in own]
        if 0 in rooms:
            return None
        starts, steps, free = [self._start(n - 1) for n in rooms], [], list(range(len(own)))
        if self.chance(0.3):
            rng.shuffle(free)
        for n in grid:
            longest, row = max(interval(n)[1], 1), [0] * len(own)
            fitting = [axis for axis in free if rooms[axis] >= longest]
            if fitting and not (may_repeat and self.chance(0.05)):
                axis = fitting[0] if self.chance(0.7) else rng.choice(fitting)
                step = rng.choice([1, 1, 1, 1, -1, 2 if 2 * longest <= rooms[axis] else 1])
                starts[axis], row[axis] = self._start(rooms[axis] - 1 - (longest - 1) * abs(step)), step
                if step < 0:
                    starts[axis] = w.exact("add", starts[axis], w.exact("subtract", n, 1))
                free.remove(axis)
            elif not same(n, 1) and not (may_repeat and self.chance(0.3)):
                return None
            steps.append(row)
        y = w.view(x, starts, steps, grid)
        self.grids[y] = tuple(grid)
        return y

    def leaf(self, grid):
        for _ in range(12):
            if (x := self.view(self.rng.choice(self.arrays), grid)) is not None:
                return x
        return self.row("ones", (tuple(grid), xp.float64, CPU), xp.float64, grid) if grid else self.number()

    def number(self):
        x = self.rng.choice(self.arrays[:5])
        y = self.w.load(x, [self._start(n - 1) for n in x.shape])
        self.grids[y] = ()
        return y

    def real(self, x):
        return self.apply("equal", self.grids[x], x, 1) if x.dtype.kind == "c" else x

    def numeric(self, x):
        return self.cast(x, xp.int32) if x.dtype.kind == "b" else x

    def cast(self, x, dtype):
        x = x if dtype.kind == "c" else self.real(x)
        if x.dtype.kind == "f" and dtype.kind in "iu":
            x = self.apply("greater", self.grids[x], x, 0.25)
        return self.row("cast", (x, dtype, self.chance(0.3)), dtype, self.grids[x])

    def apply(self, name, grid, *operands):
        return self.row(name, operands, dtype_of_row(name, operands), grid)

    def other(self, grid, depth):
        """Something that broadcasts to a grid."""
        if self.chance(0.25):
            return self.rng.choice([2, 0.5, 1, self.number()])
        if self.chance(0.25):
            grid = [1 if self.chance(0.5) else n for n in grid[self.rng.randint(0, len(grid)) :]]
        return self.expression(grid, depth)

    def mask(self, grid, depth):
        return self.apply("greater", grid, self.real(self.expression(grid, depth)), self.rng.choice([0.25, 1.25]))

    def indices(self, grid, length):
        x = self.cast(self.expression(grid, 1), xp.int64)
        x = x if self.chance(0.03) else self.apply("remainder", grid, x, length)
        return self.apply("subtract", grid, x, length) if self.chance(0.3) else x

    def expression(self, grid, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(grid)
        ways = [self.binary] * 7 + [self.unary, self.where, self.fold, self.fold, self.product, self.sliced]
        y = self.rng.choice([*ways, self.gather, self.join, self.roll, self.filled])(list(grid), depth - 1)
        if y is not None and y.shape and self.chance(0.15):
            self.arrays.append(y)
        return self.leaf(grid) if y is None else y

    def binary(self, grid, depth):
        name = self.rng.choice(["add", "add", "subtract", "multiply", "maximum", "less"])
        operands = [self.numeric(self.expression(grid, depth)), self.other(grid, depth)]
        if name in ("maximum", "less"):
            operands = [self.real(x) if type(x) is Value else x for x in operands]
        return self.apply(name, grid, *operands[:: self.rng.choice([1, -1])])

    def unary(self, grid, depth):
        x, name = self.numeric(self.expression(grid, depth)), self.rng.choice(["negative", "pow", "exp2", "cast"])
        if name == "exp2":
            x = self.apply("minimum", grid, self.cast(self.cast(x, xp.uint8), xp.float64), 2)
        return (
            self.cast(x, self.rng.choice(DTYPES))
            if name == "cast"
            else self.apply(name, grid, x, *[2][: name == "pow"])
        )

    def where(self, grid, depth):
        return self.apply("where", grid, self.mask(grid, depth), self.expression(grid, depth), self.other(grid, depth))

    def filled(self, grid, depth):
        if len(grid) == 1 and self.chance(0.5):
            return self.row("arange", (1, self.w.exact("add", grid[0], 1), 1, xp.int64, CPU), xp.int64, grid)
        if len(grid) == 2 and self.chance(0.5):
            return self.row("eye", (*grid, self.rng.randint(-1, 1), xp.float32, CPU), xp.float32, grid)
        dtype = self.rng.choice(DTYPES)
        return self.row("full", (tuple(grid), 1, dtype, CPU), dtype, grid) if grid else None

    def sliced(self, grid, depth):
        larger = [interval(n)[1] + self.rng.randint(0, 1) for n in grid[:2]]
        return self.view(self.expression(larger, depth), grid) if larger else None

    def reduced(self, name, x, axis, grid, keepdims=False):
        dtype = getattr(xp.ops, name)(xp.ones(1, dtype=x.dtype)).dtype
        for each in range(len(x.shape or ())) if axis is None else np.ravel(axis):
            if name in ("max", "min", "argmax", "argmin"):
                self.w.check(self.w.compute("greater", self.grids[x][each], 0), "has no elements")
        settings = {"sum": [None], "prod": [None], "var": [0.0], "std": [1.0]}.get(name, [])
        return self.row(name, (x, axis, *settings, keepdims), dtype, grid)

    def fold(self, grid, depth):
        rng, name = self.rng, self.rng.choice(FOLDS)
        if len(grid) > 2:
            return None
        ones = [axis for axis, n in enumerate(grid) if same(n, 1)]
        keepdims, count = bool(ones) and self.chance(0.5), 1 if name.startswith("arg") and grid else rng.randint(1, 2)
        axes = ones[:count] if keepdims else sorted(rng.sample(range(len(grid) + count), count))
        whole = list(grid)
        for axis in axes:
            whole[axis : axis + keepdims] = [self.length()]
        x = self.expression(whole, depth)
        x = self.cast(x, xp.bool) if name == "prod" else x if name in ("sum", "any") else self.real(x)
        return self.reduced(
            name, x, None if not grid else axes[0] if name[:3] == "arg" else tuple(axes), grid, keepdims
        )

    def product(self, grid, depth):
        n = self.length()
        if len(grid) == 1:
            shapes = self.rng.choice([([*grid, n], [n]), ([n], [n, *grid])])
        else:
            shapes = ([*grid[:-1], n], [*grid[: -2 * self.chance(0.5)], n, *grid[-1:]])
        x, y = (self.numeric(self.expression(shape, depth)) for shape in shapes)
        return self.row("matmul", (x, y), promote(x.dtype, y.dtype), grid)

    def gather(self, grid, depth):
        if not grid:
            return None
        axis, count = self.rng.randrange(len(grid)), self.rng.randint(1, 2)
        inner = grid[axis : self.rng.randint(axis + 1, len(grid))]
        x = self.expression([*grid[:axis], *[5] * count, *grid[axis + len(inner) :]], depth)
        return self.row("gather", (x, tuple(self.indices(inner, 5) for _ in range(count)), axis), x.dtype, grid)

    def join(self, grid, depth):
        axes = [axis for axis, n in enumerate(grid) if type(n) is int and n > 1]
        if not axes:
            return None
        axis = self.rng.choice(axes)
        cut = self.rng.randint(0, grid[axis])
        name, pieces = ("stack", [[]] * grid[axis]) if grid[axis] < 4 else ("concat", [[cut], [grid[axis] - cut]])
        parts = [self.expression([*grid[:axis], *piece, *grid[axis + 1 :]], depth) for piece in pieces]
        parts = [x if x.dtype is parts[0].dtype else self.cast(x, parts[0].dtype) for x in parts]
        return self.row(name, (tuple(parts), axis), parts[0].dtype, grid)

    def roll(self, grid, depth):
        axis = self.rng.randrange(len(grid)) if grid else None
        if axis is None or type(n := grid[axis]) is not int:
            return None
        x, cut, steps = self.expression(grid, depth), self.rng.randint(0, n), np.eye(len(grid), dtype=int).tolist()
        parts = [
            self.w.view(x, [start * step for step in steps[axis]], steps, [*grid[:axis], length, *grid[axis + 1 :]])
            for start, length in ((cut, n - cut), (0, cut))
        ]
        return self.row("concat", (tuple(parts), axis), x.dtype, grid)

    def tame(self, x, dtype):
        """Return what may be written to an array of a dtype, and does not grow from turn to turn."""
        if type(x) is not Value:
            return 1
        x = self.real(x) if self.chance(0.9) or dtype.kind != "c" else x
        if x.dtype.kind in "fi" and self.chance(0.7):
            x = self.apply("clamp", self.grids[x], x, -3, 4)
        return self.cast(x, dtype) if x.dtype.kind == "f" and dtype.kind in "iu" else x

    def target(self):
        for _ in range(20):
            if (x := self.view(self.rng.choice(self.targets), self.grid(), may_repeat=False)) is not None:
                return x
        return self.targets[0]

    def write(self):
        w, x = self.w, self.target()
        grid, way = self.grids[x], self.rng.randrange(7)
        value = self.tame(self.other(grid, 3) if self.chance(0.2) else self.expression(grid, 3), x.dtype)
        if way < 2:
            value = self.cast(value, x.dtype) if type(value) is Value else True
            w.add("write", "update", (x, "add", value))
            w.add("write", "assign", (x, x))
        elif way == 2:
            w.add("write", "masked_fill", (x, self.mask(grid, 1), value))
        else:
            w.add("write", "assign", (x, value))

    def scatter(self):
        x, inner = self.rng.choice(self.targets[:3]), [self.length()]
        axis = self.rng.randrange(len(x.shape))
        value = self.tame(self.other([*x.shape[:axis], *inner, *x.shape[axis + 1 :]], 2), x.dtype)
        name = self.rng.choice(["place", "accumulate"])
        self.w.add("write", name, (x, (self.indices(inner, x.shape[axis]),), axis, value))

    def store(self):
        x = self.rng.choice(self.targets[:3])
        value = self.tame(self.expression((), 3), x.dtype)
        value = self.w.cast(value if value.shape is None else self.w.load(value, ()), x.dtype)
        self.w.store(x, [self._start(n - 1) for n in x.shape], value)

    def masked(self):
        """`x[m] = f(x[m], y[m])`, or a fold of that."""
        w, x = self.w, self.target()
        grid = self.grids[x]
        mask, sources = self.mask(grid, 1), [x, self.expression(grid, 1)]
        parts = [w.add("row", "compress", (y, mask), [Value(y.dtype, (None,))])[0] for y in sources]
        count = w.length(parts[0], 0)
        w.check(w.compute("equal", count, w.length(parts[1], 0)), "has lengths that differ")
        self.grids.update(dict.fromkeys(parts, (count,)))
        if self.chance(0.3):
            self.write()
        y = self.apply("add", [count], self.numeric(parts[0]), parts[1])
        if self.chance(0.4):
            total = self.reduced(self.rng.choice(FOLDS), self.real(y), None, ())
            w.add("write", "assign", (self.target_for(total), total))
            return
        (places,) = w.add("row", "coordinates", (mask,), [Value(xp.int64, (len(grid), None))])
        rows = tuple(w.view(places, (k, 0), ((0, 1),), (w.length(places, 1),)) for k in range(len(grid)))
        w.add("write", "place", (x, rows, 0, self.tame(y, x.dtype)))

    def target_for(self, value):
        return self.w.view(self.targets[2], (self.rng.randrange(SIDE), 0), ((0, 1),), (2,))

    def local(self):
        grid = self.grid()
        x = self.expression(grid, self.rng.randint(0, 2))
        x = self.cast(x, x.dtype) if self.chance(0.2) else x
        x = self.cast(x, self.rng.choice([x.dtype, self.rng.choice(DTYPES)]))
        self.arrays.append(x)
        if self.chance(0.5):
            self.targets.append(x)
        if None not in x.shape and self.chance(0.3):
            size = int(np.prod(x.shape))
            (flat,) = self.w.add("alias", "reshape", (x, (size,), None), [Value(x.dtype, (size,))])
            self.grids[flat] = (size,)
            self.targets.append(flat)
            self.arrays.append(flat)

    def scoped(self, depth, arrays=(), counters=()):
        before = self.arrays, self.targets, self.counters
        self.arrays, self.targets = self.arrays + list(arrays), self.targets + list(arrays) * 2
        self.counters = self.counters + list(counters)
        self.statements(depth, self.rng.randint(1, 3))
        return before

    def loop(self, depth):
        grid = self.rng.choice([(3,), (2, 2), (SIDE,), (6, 5)])
        first = [self.cast(self.expression(grid, 1), xp.float64) for _ in range(self.rng.choice([0, 0, 2]))]

        def body(i, *carried):
            self.grids.update(dict.fromkeys(carried, grid))
            before = self.scoped(depth - 1, carried, [i])
            given = list(carried[::-1] if self.chance(0.7) else carried[:1] * len(carried))
            if carried and self.chance(0.5):
                given[0] = self.cast(self.tame(self.expression(grid, 2), xp.float64), xp.float64)
            self.arrays, self.targets, self.counters = before
            return given

        last = self.w.loop(self.rng.choice([(0, 3, 1), (1, 6, 2), (4, 2, -1)]), first, body)
        self.grids.update(dict.fromkeys(last, grid))
        self.arrays += last

    def branch(self, depth):
        def arm():
            self.arrays, self.targets, self.counters = self.scoped(depth - 1)
            return []

        self.w.branch(self.w.compute("not_equal", self.number(), 1), (), arm, arm)

    def statements(self, depth, count):
        for _ in range(count):
            if depth and self.chance(0.3):
                self.rng.choice([self.loop, self.loop, self.branch])(depth)
            else:
                self.rng.choice([self.write] * 5 + [self.local] * 2 + [self.store, self.scatter, self.masked])()


def random_procedure(seed):
    """Return a procedure and its operands."""
    maker = Maker(seed)
    maker.statements(2, maker.rng.randint(2, 5))
    maker.w.block.yields = [x for x in maker.arrays[5:] if None not in x.shape and maker.chance(0.5)][-3:]
    return Procedure(maker.w.block, maker.written, [x.like() for x in maker.w.block.yields]), maker.operands


def outcome(run):
    try:
        return [np.asarray(y) for y in run()]
    except Failed:
        return None


def assert_alike(run, procedure, operands):
    """`run()` must give what the interpreter does, or fail where that does."""
    found, expected = outcome(run), outcome(lambda: interpret(procedure, operands, CPU))
    assert (found is None) == (expected is None)
    for y, wanted in zip(found or (), expected or (), strict=True):
        assert (y.dtype, y.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(y, wanted, rtol=1e-5, atol=1e-5)
