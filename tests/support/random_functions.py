"""Random functions with nested loops, branches, early exits, element writes and slices, as source."""

import random

LENGTHS = {"x": (7,), "y": (7,), "m": (4, 5), "k": (6,)}


class Program:
    """`f(x, y, m, k, n)` takes float arrays, an integer array and an integer, and returns a scalar and an integer."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_risky = self.random.random() < 0.25  # it may raise
        self.counters, self.loops, self.names, self.can_call = [], 0, 0, False
        helper = self.function("g", self.random.randint(1, 2))
        self.can_call = True
        lines = ["import arrayx as xp", *helper, *self.function("f", self.random.randint(1, 3))]
        self.source = "\n".join(lines) + "\n"

    def pick(self, *options):
        """An option may be a function, which is then called."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def function(self, name, count):
        first = [
            f"s, t = {self.pick('0.0', '0', 'x[0]')}, {self.pick('1.5', 'y[1]')}",
            "a, b, v, p = 0, n, y * 0.5, None",
        ]
        body = [line for _ in range(count) for line in self.pick(self.for_, self.for_, self.while_, self.if_)]
        return [f"def {name}(x, y, m, k, n):", *indented([*first, *body, self.return_()])]

    def return_(self):
        return f"return s + t * x[{self.index(7)}] + {self.pick('v[2]', 'y[3]')}, {self.integer()}"

    # Expressions

    def integer(self, depth=2):
        def atom():
            return self.pick(*self.counters * 3, "a", "b", "n", str(self.random.randint(-2, 5)))

        def part():
            return self.integer(depth - 1)

        if not depth or self.random.random() < 0.4:
            return atom()
        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '+', '*', '&', '^')} {part()})",
            lambda: f"({part()} {self.pick('//', '%')} {self.pick('2', '3', '-3', *[atom] * self.is_risky)})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"abs({part()})",
            lambda: f"int(k[{self.index(6, depth - 1)}])",
            lambda: f"({part()} if {self.test(depth - 1)} else {part()})",
            lambda: f"({part()} {self.pick('and', 'or')} {part()})",
        )

    def index(self, length, depth=1):
        if self.is_risky and self.random.random() < 0.15:
            return self.integer(depth)
        return self.pick(
            lambda: f"{self.integer(depth)} % {length}",
            lambda: f"{self.integer(depth)} % {length} - {length}",
            lambda: str(self.random.randrange(-length, length)),
            lambda: f"k[{self.integer(0)} % 6] % {length}",
        )

    def element(self, names="xxymv"):
        name = self.pick(*names)
        return f"{name}[{', '.join(self.index(length) for length in LENGTHS.get(name, (7,)))}]"

    def real(self, depth=2):
        def part():
            return self.real(depth - 1)

        if not depth or self.random.random() < 0.25:
            return self.pick("s", "t", self.element, self.element, lambda: f"{self.random.uniform(0, 2):.3f}")
        return self.pick(
            lambda: f"({part()} {self.pick('+', '-')} {part()})",
            lambda: f"({part()} * xp.sin({self.element()}))",
            lambda: f"({part()} / (2 + abs({self.element()})))",
            lambda: f"({self.element()} + {self.integer(1)} % 4 / 3)",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.test(depth - 1)} else {part()})",
            lambda: f"xp.sum({self.slice(self.pick('x', 'y'))}) / 7",
            lambda: "xp.tanh(x[:{0}] @ y[:{0}])".format(self.integer(1)),
        )

    def slice(self, name):
        start, stop = (self.pick("", lambda: self.integer(1), lambda: self.integer(0)) for _ in range(2))
        return f"{name}[{start}:{stop}{self.pick('', '', '', ':2', ':-1')}]"

    def test(self, depth=2):
        def part():
            return self.test(depth - 1)

        def near():
            return f"{self.real(0)} + 0.01"

        if not depth or self.random.random() < 0.6:
            return self.pick(
                lambda: f"{self.element()} {self.pick('<', '>')} {self.pick('0.1', '-0.3', near)}",
                lambda: f"{self.integer(min(depth, 1))} {self.pick('<', '>=', '==', '!=')} {self.integer(0)}",
                lambda: f"{self.integer(0)} % 2",
                lambda: f"0 <= {self.integer(0)} < {self.integer(0)}",
            )
        return self.pick(lambda: f"({part()} {self.pick('and', 'or')} {part()})", lambda: f"(not {part()})")

    # Statements

    def simple(self):
        return self.pick(
            lambda: f"{self.pick('s', 't')} {self.pick('=', '+=', '-=')} {self.real()} / 2",
            lambda: f"{self.pick('a', 'b')} = {self.integer()} % 11 - 3",
            lambda: f"{self.pick('a', 'b')} += 1",
            lambda: f"{self.element()} {self.pick('=', '+=', '-=')} {self.real()} / 2",
            lambda: f"{self.element()} = {self.real()} / 2",
            lambda: f"{self.element('k')} = {self.integer()} % 9",
            lambda: f"{self.slice(self.pick('x', 'v'))} {self.pick('=', '+=')} {self.real(1)} / 2",
            lambda: "x[:{0}] -= 0.3 * {1}[:{0}]".format(self.integer(1), self.pick("y", "v", "x[::-1]")),
            lambda: "m[{0}, :{1}] += xp.cos(m[{2}, :{1}])".format(self.index(4), self.integer(0), self.index(4)),
            lambda: self.pick("y[1:] = (y[:-1] + x[1:]) / 2", "v = xp.sin(v) + x", "v, y = y, v", "s, t = t, s"),
            lambda: self.pick("x[x > 0.5] *= 0.5", "v *= 0.9", "m[:, 0] = x[:4]"),
            lambda: self.pick("p = None", f"p = {self.integer(1)} % 5", "a = a if p is None else p"),
            *["t, a = g(y, x, m, k, b % 5)"] * (self.can_call and self.loops < 2),
            *[lambda: f"assert {self.test(1)} or {self.test(1)}"] * self.is_risky,
        )

    def block(self, is_arm=False):
        lines, self.names = [], self.names + 1
        for _ in range(self.random.randint(1, 2 if is_arm else 3)):
            nested = [self.if_, self.if_, *[self.for_, self.while_] * (self.loops < 3)] * (self.names < 8)
            lines += self.pick(*nested, *[lambda: [self.simple()]] * 6)
        if is_arm and self.random.random() < 0.4:
            leaving = ["break", "continue"] * 2 * bool(self.loops) + ["raise KeyError(a)"] * self.is_risky
            lines.append(self.pick(self.return_, *leaving))
        return indented(lines)

    def if_(self):
        lines = [f"if {self.test()}:", *self.block(True)]
        if self.random.random() < 0.2:
            lines += [f"elif {self.test()}:", *self.block(True)]
        return lines + (["else:", *self.block(True)] if self.random.random() < 0.4 else [])

    def _loop(self, head, counter, first=()):
        self.loops += 1
        self.counters.append(counter)
        lines = [*head, *indented(first), *self.block()]
        self.counters.pop()
        self.loops -= 1
        return lines + (["else:", *self.block(True)] if self.random.random() < 0.15 else [])

    def for_(self):
        i, self.names = f"i{self.names}", self.names + 1
        target, iterable = self.pick(
            lambda: (i, f"range({self.random.randint(2, 6)})"),
            lambda: (i, f"range({self.integer(1)} % 6)"),
            lambda: (i, f"range({self.integer(0)} % 3, {self.integer(1)} % 7, {self.pick('1', '2', 'n % 2 + 1')})"),
            lambda: (i, f"range({self.integer(0)} % 6, -1, {self.pick('-1', '-2')})"),
            lambda: (i, f"reversed(range(k[{self.index(6)}] % 5))"),
            lambda: (f"{i}, t", f"enumerate({self.slice('y')})"),
            lambda: (f"{i}, s", f"zip(range(1, 5), {self.pick('x', 'reversed(x)', 'm[:, 1]')})"),
            lambda: (i, "(2, -1)"),
        )
        lines = self._loop([f"for {target} in {iterable}:"], i)
        return [f"{i} = 0", *lines, f"b = {i}"] if self.random.random() < 0.2 else lines

    def while_(self):
        i, self.names = f"w{self.names}", self.names + 1
        if self.random.random() < 0.3:
            return self._loop([f"{i} = 0", "while True:"], i, [f"{i} += 1", f"if {i} > 3:", "    break"])
        test = self.pick("", lambda: f" and {self.test(1)}")
        return self._loop([f"{i} = {self.integer(0)} % 3", f"while {i} < 4{test}:"], i, [f"{i} += 1"])


def indented(lines):
    return [f"    {line}" for line in lines]
