"""Random programs with loops and branches. Their numbers are small integers, so every order gives the same sums."""

import math

from records import Draw

import arrayx as xp

SMALL = [(), (), (1,), (2,), (3,), (3,), (2, 3), (3, 2), (3, 3), (2, 2, 2), (0,)]
LARGE = [(300,), (40, 3), (9, 33)]
DTYPES = ["float64", "float64", "float32", "int64", "int32"]
UNARY = [
    lambda x: xp.astype(xp.round(3 * xp.sin(x)), x.dtype),
    xp.negative,
    xp.abs,
    xp.square,
    xp.sign,
    xp.zeros_like,
    lambda x: x > 1,
    lambda x: x * 2 + 1,
    xp.flip,
]
BINARY = [xp.add, xp.subtract, xp.multiply, xp.maximum, xp.minimum, lambda x, y: xp.where(x < y, x, y + 1)]
FOLDS = [xp.sum, xp.sum, xp.max, xp.min, xp.argmax, xp.argmin, xp.any, xp.all, xp.count_nonzero]


def inputs_for(seed, shapes):
    d = Draw("inputs of loops", seed)
    return [d.laid_out(d.rng.integers(-3, 4, d.pick(*shapes)).astype(d.pick(*DTYPES))) for _ in range(4)]


def shaped(x, shape):
    """Return an array of that shape, from some of the elements of `x`."""
    size = math.prod(shape)
    if x.shape == shape:
        return x
    if x.size >= size:
        return xp.reshape(xp.reshape(x, -1)[x.size - size :], shape)
    first = xp.reshape(x, -1)[0] if x.size else xp.ones((), dtype=x.dtype, device=x.device)
    return xp.broadcast_to(first, shape)


def like(x, model):
    return xp.astype(shaped(x, model.shape), model.dtype, copy=False)


def bounded(x):
    return xp.astype(x, xp.int64) if x.dtype == xp.bool else x % 7 - 3


def index(x, length, shape=()):
    """Some of the indices are negative."""
    return xp.astype(shaped(x, shape), xp.int64) * 5 % (2 * length) - length


class Writer:
    """Each body has choices of its own, so that it does the same whenever it is called."""

    def __init__(self, seed, depth, pool, shapes):
        self.d, self.depth, self.pool, self.shapes = Draw("loops", seed), depth, list(pool), shapes

    def pick(self):
        return self.d.pick(*self.pool, *self.pool[-3:])

    def some(self, most):
        return [self.pick() for _ in range(self.d.integer(1, most))]

    def body(self):
        seed, depth, pool, shapes = self.d.integer(0, 2**30), self.depth - 1, list(self.pool), self.shapes
        return lambda *given: Writer(seed, depth, [*pool, *given], shapes).run()

    def run(self):
        for _ in range(self.d.integer(1, 6)):
            if self.depth and self.d.integer(0, 2) == 0:
                self.pool += self.d.pick(self.scan, self.scan, self.repeat, self.branch)()
            else:
                self.pool.append(self.op(self.d, self.pick(), self.pick()))
        return self

    def op(self, d, x, y):
        kind = d.integer(0, 11)
        if kind < 3 or not x.size or not x.ndim:
            if kind == 0:
                return bounded(d.pick(*UNARY)(x))
            if kind > 9:
                return xp.stack([x, like(y, x), x], axis=d.pick(0, -1)) if x.size < 5 else x
            return bounded(d.pick(*BINARY)(x, shaped(y, d.narrower(x.shape))))
        if kind == 3:
            return d.pick(x[::-1], x[1:], x[0], x[..., -1], x[..., ::2], x.mT if x.ndim > 1 else x[None])
        if kind == 4:
            axis = d.pick(None, d.axis(x.ndim))
            return bounded(d.pick(*FOLDS)(x, axis=axis, keepdims=d.flag()))
        if kind == 5:
            return bounded(x @ shaped(y, (x.shape[-1], *d.pick((), (2,)))))
        if kind == 6:
            return x[index(y, len(x), d.pick((), (), (2,)))] + 0
        if kind == 7:
            return d.pick(xp.concat([x, like(y, x)[:1]]), xp.roll(x, 1, axis=-1), bounded(xp.cumulative_sum(x, axis=0)))
        x = xp.asarray(x, copy=True)
        key = d.pick(0, slice(1, None), (..., -1), index(y, len(x)), index(y, len(x)), index(y, len(x), (2,)))
        x[key] = like(self.pick(), x[key]) if d.flag() else like(bounded(x[key] + 1), x[key])
        return x

    def next_values(self, carried):
        """Some are new, some are kept, some change places, and some are written to."""
        results = []
        for x in carried:
            how = self.d.integer(0, 5)
            if how < 2 and x.ndim and x.size:
                x = xp.asarray(x, copy=True)
                key = index(self.pick(), len(x)) if how else 0
                x[key] = like(self.pick(), x[key])
                results.append(x)
            else:
                results.append(like(self.d.pick(*carried) if how == 2 else self.pick(), x))
        return tuple(results)

    def scan(self):
        d, body, carried = self.d, self.body(), tuple(self.some(3))
        length = d.pick(0, 1, 2, 3, 4, 6)
        xs = tuple(shaped(x, (length, *d.pick(x.shape[1:], *self.shapes))) for x in self.some(2))

        def step(carried, items):
            inner = body(*carried, *items)
            return inner.next_values(carried), tuple(inner.some(2))

        last, stacks = xp.scan(step, carried, xs, reverse=d.flag())
        return [*last, *[x for x in stacks if x.size < 1000]]

    def repeat(self):
        body, count = self.body(), index(self.pick(), 3)

        def step(state):
            return state[0] + 1, *body(*state).next_values(state[1:])

        return list(xp.while_loop(lambda state: state[0] < 2, step, (count, *self.some(3))))

    def branch(self):
        bodies = [self.body() for _ in range(self.d.integer(2, 3))]
        ways = [lambda *operands, body=body: body(*operands).next_values(operands) for body in bodies]
        return list(xp.switch(index(self.pick(), 4), ways, *self.some(3)))


def program(seed, shapes):
    def f(*inputs):
        writer = Writer(seed, 2, inputs, shapes)
        writer.pool += writer.d.pick(writer.scan, writer.repeat, writer.branch)()
        return writer.run().pool[-3:]

    return f
