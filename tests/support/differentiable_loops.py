"""Loops to differentiate: some by hand, and random ones that pass arrays around.

Of their parameters, `a`, `b` and `c` are 4 by 4, and `x` and `y` have 4 elements.
"""

import random

from support.random_functions import indented

import arrayx as xp


def seidel(a):
    for _ in range(2):
        for i in range(1, 3):
            a[i, 1:-1] += a[i - 1, :-2] + a[i - 1, 1:-1] + a[i, 2:] + a[i + 1, 2:]
            for j in range(1, 3):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 9.0


def cholesky(a):
    a += 5 * xp.eye(4)
    a[0, 0] = xp.sqrt(a[0, 0])
    for i in range(1, a.shape[0]):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[j, :j]
            a[i, j] /= a[j, j]
        a[i, i] -= a[i, :i] @ a[i, :i]
        a[i, i] = xp.sqrt(a[i, i])


def syrk(c, a, x):
    alpha, beta = x[0], x[1]
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


def gram_schmidt(a, b):
    for k in range(4):
        b[:, k] = a[:, k] / xp.sqrt(a[:, k] @ a[:, k])
        for j in range(k + 1, 4):
            a[:, j] -= b[:, k] * (b[:, k] @ a[:, j])


def recurrence(x):
    s = x[0]
    for i in range(4):
        s = xp.sin(s) * x[1] + x[i]
    return s


def swap(x, y):
    for _ in range(3):
        y[1:-1] = x[1:-1] * x[2:] - x[:-2]
        x, y = y, x
    return x * 2


def new_arrays(x, y):
    for _ in range(3):
        x, y = xp.sin(x) * y, x
    return x * y


def new_arrays_written(x, y):
    for t in range(3):
        x[0] = x[1] * y[t]
        x = xp.sin(x) * y
    x[2] *= x[1]
    return x


def carried_rows(a):
    prev = a[0]
    for i in range(1, 4):
        cur = a[i]
        cur *= xp.cos(prev)
        prev = cur
    return prev * 2


def chosen_arrays(x, y):
    for i in range(4):
        z = x if x[i] > 0 else y
        z[i] = z[i - 1] * z[i]
        w = z if y[i] > 0 else z * x
        w[0] += w[1] ** 2
        y[i] = w[0]


def one_of_two_is_used(x, y):
    u, v = x * 2, y * 3
    for i in range(3):
        for j in range(i + 1):
            u[j] *= x[i]
            y[j] += x[j] * 0.5
            u, v = v, u
        w = x if x[i] > 0 else v
        w[i] = y[i] ** 2


def newton(x):
    r = x[0] ** 2 + 1
    s = r
    while abs(s * s - r) > 1e-9:
        s = (s + r / s) / 2
    return s


def reductions(a, x):
    s = x[0]
    for i in range(1, 5):
        s = (
            s
            + xp.max(a[:i])
            + xp.mean(a[:, :i] ** 2)
            + xp.sum(xp.prod(a[:i], axis=1))
            + xp.var(a[:i])
            + xp.linalg.vector_norm(x[:i])
        )
        x[:i] = a[:i, :i] @ x[:i] / 3 + xp.cumulative_sum(x[:i]) + xp.sort(x[:i])
        x[:i] /= 2 + s * s
    return s


def products(a, b, x):
    for i in range(1, 4):
        a[i:, i:] -= a[i:, i - 1, None] * a[i - 1, i:] / 3
        b[:i] = xp.tanh(a[:i, :i] @ b[:i]) + x[:i] @ b[:i] + xp.sum(a[:, :i], axis=1)
        x = xp.linalg.solve(a + 9 * xp.eye(4), x)
    return x


def indices_and_masks(x, y):
    k = xp.asarray([0, 2, 2, 1])
    for i in range(3):
        x[k] = y[k] * x
        y[x > 0] *= x[i]
        y[k[:i]] += x[:i] ** 2
        x[x < -0.5] = y[0]
        y[0] += xp.sum(x[x > 0] ** 2)


def joins(x, y):
    for i in range(1, 4):
        x[:] = xp.concat([x[i:] * y[i], xp.sin(x[:i])])
        y[:2] = xp.stack([x[0] * y[1], y[2]]) + xp.roll(y, 1)[:2]
        y[:] = xp.reshape(xp.reshape(y, (2, 2)).T @ xp.reshape(x, (2, 2)), (4,)) / 2


def complex_numbers(x, y):
    z = x + 1j * y
    w = z[0]
    for i in range(4):
        w = w * z[i] / 2 + xp.conj(z[i - 1])
        z[i] = w.real * z[i].imag + xp.exp(z[i]) / 3
        z.imag[:i] *= z.real[:i]
        x[i] = abs(w)
        z[:i] += (z[:i] @ z[:i]) / 5
    return xp.abs(z)


def cuts(x, y):
    for i in range(3):
        x[i] = x[i + 1].detach() * x[i]
        with xp.no_grad():
            y[i] = y[i] * 2
            t = x * y
        x += t * y * x.detach() / 4


def temporaries(x, y):
    for _ in range(2):
        old = x.copy()
        new = xp.zeros(4)
        for i in range(4):
            x[i] = old[i - 1] * old[i]
            new[i] = new[i - 1] * x[i] + y[i]
            if new[i] > 1.5:
                break
        y = new * y
    return y


def bubble_sort(x, y):
    for i in range(4):
        for j in range(3 - i):
            if x[j] > x[j + 1]:
                x[j], x[j + 1] = x[j + 1] * y[j], x[j]


def strided_ranges(x):
    for i in range(3, -1, -2):
        for j in range(0, i + 1, 2):
            x[j] *= x[i] + 1


def broadcasts(a, x):
    for i in range(1, 3):
        d = x[:, None] - x[None, :]
        a += xp.sin(d * a.T) / (2 + x * x) + xp.broadcast_to(x[i : i + 1], (4, 4))
        a[:i] = x[i] * x
        x += xp.sum(d * a, axis=0) / 4
        x[i:] = x[0] * x[1]


def reshaped(a, x):
    for i in range(3):
        flat = xp.reshape(a, (16,))
        flat[i : i + 4] *= xp.sin(x)
        x = xp.reshape((a.T * x).T, (2, 8))[1, i : i + 4] + xp.reshape(a[:i], (-1,)).sum()
    return x


def counted_by_hand(x, y):
    i, k = 0, 3
    while i < 4 and x[i] < 1.5:
        y[k] = x[i] * y[k - 1]
        i, k = i + 1, k - 1


def narrow(x, y):
    z = xp.astype(x, xp.float32)
    for i in range(4):
        z[i] = z[i - 1] * y[i]
        y[:i] += z[:i] * z[i]
    return z


def pairs(a, x):
    energy = 0.0
    for i in range(4):
        for j in range(i):
            gap = x[i] - x[j]
            if gap > 0.5:
                gap -= 1
            size = 0.0
            for k in range(3):
                size += (a[i, k] - a[j, k]) ** 2
            if xp.sum(a[i] * a[j]) < 1:
                energy += gap / xp.sqrt(size)
    return energy


BY_HAND = [each for each in list(globals().values()) if getattr(each, "__module__", None) == __name__]


class Passing:
    """The source of `f(x, y, a)`, whose variables come to share memory in many ways."""

    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), []
        first = f"u, v, w, s = x, {self.pick('y', 'x * y', 'a[0]')}, {self.pick('x / 2', 'a[:, 1]', 'y')}, x[0]"
        body = [first, *self.loop(0), *self.block(0), "return u * v + w * s"]
        self.source = "\n".join(["import arrayx as xp", "def f(x, y, a):", *indented(body), ""])

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def index(self):
        return self.pick(*self.counters * 3, "0", "2", "-1")

    def array(self):
        return self.pick(*"uvwxy", lambda: f"a[{self.index()}]")

    def number(self):
        return self.pick("s", *[lambda: f"{self.array()}[{self.index()}]"] * 2)

    def new(self):
        x, y = self.array(), self.array()
        return self.pick(
            f"xp.sin({x}) * {y}", f"xp.tanh({x} * {self.number()})", f"{x}.copy()", "xp.ones(4)", f"xp.sin(a @ {x})"
        )

    def simple(self):
        x, y = self.array(), self.array()
        return self.pick(
            *[f"{self.pick(*'uvw')} = {self.pick(self.new, self.new, x)}"] * 3,
            self.pick("u, v = v, u", "u, v, w = v, w, u"),
            f"{x}[{self.index()}] {self.pick('=', '+=', '*=')} xp.sin({self.number()}) * {self.number()}",
            f"{x}[:] = {self.new()}",
            f"{x}[1:] {self.pick('=', '-=', '*=')} xp.cos({y}[:-1])",
            f"{x}[1:] {self.pick('=', '+=')} {y}[:-1]",
            f"s = xp.sin(s * xp.sum({x}[:{self.index()}] ** 2))",
        )

    def loop(self, depth):
        head = f"for i{depth} in range({self.pick('2', '3', '4', *self.counters)}):"
        self.counters.append(f"i{depth}")
        lines = self.block(depth + 1) + [f"if {self.number()} > 0.61: break"] * (self.random.random() < 0.15)
        self.counters.pop()
        return [head, *indented(lines)]

    def branch(self, depth):
        lines = [f"if {self.number()} > 0.11:", *indented(self.block(depth + 1))]
        return [*lines, "else:", *indented(self.block(depth + 1))] if self.random.random() < 0.4 else lines

    def block(self, depth):
        nested = [lambda: self.loop(depth), lambda: self.branch(depth)] * (depth < 3)
        count = self.random.randint(1, 3)
        return [line for _ in range(count) for line in self.pick(*nested, *[lambda: [self.simple()]] * 4)]
