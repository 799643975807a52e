"""Arguments that are wrong for most parameters. Each is the text of an expression, so that a report can show it."""

import collections
import contextlib
import fractions
import functools

import numpy as np

import arrayx as xp


def deleted(x):
    x.delete()
    return x


def escaped(transform):
    """Return an array that was tracked by a transform that has ended."""
    kept = []
    transform(lambda x: kept.append(x * 2) or xp.sum(x))(xp.ones((2, 3)))
    return kept[0]


def holding_itself(container):
    container.append(container)
    return container


def nested(depth, leaf, wrap=lambda inner: [inner]):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), leaf)


class Unreliable:
    """Claims to be a number and a sequence, and fails when it is asked."""

    def __index__(self, *_):
        raise ValueError("unreliable")

    __float__ = __bool__ = __getitem__ = __array__ = __dlpack__ = __index__

    def __len__(self):
        return 2


class Deleting:
    """An integer that deletes the call's arrays as it is read."""

    victims = ()

    def __index__(self):
        for x in self.victims:
            with contextlib.suppress(RuntimeError):
                x.delete()
        return 0


INTEGERS = [
    "0",
    "1",
    "-1",
    "2",
    "-2",
    "3",
    "7",
    "63",
    "64",
    "65",
    "-65",
    "256",
    "2**31-1",
    "2**31",
    "-2**31-1",
    "2**32",
    "2**40",
    "2**62",
    "2**63-1",
    "2**63",
    "-2**63",
    "2**64",
    "-10**400",
]
SCALARS = [
    *[
        "None",
        "True",
        "False",
        "0.5",
        "-1.5",
        "1e308",
        "5e-324",
        "xp.nan",
        "xp.inf",
        "-xp.inf",
        "1j",
        "complex(xp.nan,1)",
        "...",
        "object()",
        "len",
        "(lambda*x:x)",
    ],
    *[
        "np.int8(-3)",
        "np.uint64(2**64-1)",
        "np.float32(2)",
        "np.True_",
        "np.datetime64(1,'s')",
        "fractions.Fraction(1,3)",
        "Unreliable()",
        "Deleting()",
    ],
    *map(
        repr,
        [
            "",
            "x",
            "\0",
            "\ud800",
            "ij,jk",
            "...->",
            "cpu:1",
            "meta",
            "cpu:-1",
            "cuda",
            "float16",
            "left",
            "complete",
            "ortho",
            "add",
            b"\xff\x00",
        ],
    ),
    *[
        "xp.bool",
        "xp.int8",
        "xp.uint64",
        "xp.bfloat16",
        "xp.float32",
        "xp.complex64",
        "int",
        "np.dtype('O')",
        "np.dtype('>f8')",
        "xp.Array",
    ],
    *["slice(None,None,0)", "slice(0.5)", "slice(2**64,-2**64,-2**63)", "slice(None,None,2**63-1)", "slice(1,None)"],
]
CONTAINERS = [
    *[
        "()",
        "[]",
        "{}",
        "{1}",
        "{0:(1,2)}",
        "[[]]",
        "[[1],[1,2]]",
        "[None]",
        "['x']",
        "[1,2**70]",
        "(0,0)",
        "(1,0)",
        "(-1,-1)",
        "(None,...)",
        "(1,)*64",
        "(1,)*65",
        "(None,)*200",
    ],
    *[
        "range(2**62)",
        "range(3)",
        "iter([1])",
        "bytearray(16)",
        "memoryview(bytes(24))[::2]",
        "holding_itself([])",
        "holding_itself([1])",
        "holding_itself(collections.deque())",
    ],
    "nested(64, 1.0)",
    "nested(3000, 1)",
    "nested(50, 1, lambda x: (x, x))",
    "nested(50, np.int8(1), lambda x: [x, x])",
]
ARRAYS = [
    *(
        f"xp.ones({shape}, dtype=xp.{dtype})"
        for shape in ("()", "1", "3", "0", "(3, 3)", "(2, 0)", "(0, 0)", "(2, 3, 3)")
        for dtype in ("bool", "int64", "float64", "complex64")
    ),
    *(
        f"xp.full({shape}, {value})"
        for shape in ("()", "3", "(3, 3)")
        for value in ("xp.nan", "-xp.inf", "1e308", "-2**63", "2**64-1", "-4", "2**40")
    ),
    *(
        f"xp.empty({shape})"
        for shape in ("(2**40, 0)", "(0, 2**40)", "(2**28, 0, 2**28)", "(2**40, 0, 0)", "(0, 2**30, 2**29)")
    ),
    *(
        f"xp.empty({shape}, dtype=xp.{dtype}, device='meta')"
        for shape in ("()", "3", "(3, 3)", "2**59", "(2**29, 2**30)")
        for dtype in ("int8", "float64")
    ),
    "xp.ones((1,) * 64)",
    "xp.ones((1,) * 62 + (2, 2), dtype=xp.int32)",
    "xp.ones((3, 3), dtype=xp.bfloat16)",
    "xp.ones(3, device='cpu:1')",
    "xp.eye(3, dtype=xp.int64, device='cpu:1')",
    "deleted(xp.ones(3))",
    "deleted(xp.eye(3)[::-1])",
    "deleted(xp.asarray(1))",
    "deleted(xp.ones(3).requires_grad_() * 2)",
    "xp.eye(3).requires_grad_()",
    "(xp.ones(3).requires_grad_() * 2)[1:]",
    "escaped(xp.grad)",
    "escaped(xp.vmap)",
    "xp.broadcast_to(xp.asarray(1), (3, 3))",
    "xp.unfold(xp.arange(5.0), 0, 3, 1)",
    "xp.asarray([2, 0, 255], dtype=xp.uint8).view(xp.bool)",
    "xp.frombuffer(bytearray(25), dtype=xp.int64, offset=1)",
    "np.ones(3)",
    "np.array([None, 1])",
    "np.array(['a'])",
    "np.zeros(2, 'i4,f4')",
    "np.ones(3, '>f4')",
    "np.ones(2, np.longdouble)",
]
# These are valid, and may well be more work than could ever be done.
ENDLESS = [
    "xp.broadcast_to(xp.asarray(1.0), 2**45)",
    "xp.broadcast_to(xp.asarray(0), (2**22, 2**22))",
    "xp.broadcast_to(xp.eye(3), (2**40, 3, 3))",
]


def choose(draw, depth=0):
    kind = draw.random()
    if kind < 0.12 and depth < 2:
        items = "".join(
            f"{choose(draw, depth + 1) if draw.random() < 0.4 else draw.choice(INTEGERS)}, "
            for _ in range(draw.randint(1, 3))
        )
        return draw.choice(("({})", "({})", "[{}]")).format(items)
    return draw.choice(
        INTEGERS
        if kind < 0.35
        else SCALARS
        if kind < 0.55
        else CONTAINERS
        if kind < 0.65
        else ARRAYS
        if kind < 0.99
        else ENDLESS
    )


_NAMES = {**globals(), "collections": collections, "fractions": fractions, "np": np}
_compiled = functools.lru_cache(512)(lambda text: compile(text, "<odd value>", "eval"))


def make(text):
    return eval(_compiled(str(text)), _NAMES)
