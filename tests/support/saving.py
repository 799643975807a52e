"""What the tests of `save` and `load` share: a state, a slow stream, and the comparison of bits."""

import io
import math
from pathlib import Path

import arrayx as xp

DATA = Path(__file__).parents[1] / "data"


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, xp.Array):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        bits = [xp.ops.bitcast(xp.reshape(x, (-1,), copy=True), xp.uint8).tolist() for x in (actual, expected)]
        assert bits[0] == bits[1]
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(actual) == repr(expected)


def saved(value, format="safetensors"):
    xp.save(file := io.BytesIO(), value, format=format)
    return file.getvalue()


class Trickle(io.RawIOBase):
    """Like a pipe or a socket, it cannot seek, and moves only some of the bytes at a time."""

    def __init__(self, content=b""):
        self.content = io.BytesIO(content)

    def read(self, count):
        return self.content.read(min(count, 7))

    def write(self, data):
        return self.content.write(data[:7])


def version_1_state():
    """What tests/data/state_v1*.safetensors hold. None may change."""
    tied = xp.asarray([[1.5, -2.0], [0.25, 8.0]], dtype=xp.bfloat16)
    return {
        "model": {"embedding": tied, "head": tied, "phase": xp.asarray([1 + 2j], dtype=xp.complex128)},
        "optimizer": {0: (xp.asarray(7), xp.zeros((0, 3), dtype=xp.float32)), "0": [xp.asarray([True, False])]},
        "numbers": [True, 1, 1.0, -0.0, 0.1, -(2**70), math.nan, -math.inf, complex(math.inf, -1)],
        "others": (None, "naïve", b"\0\xff", xp.float16, {}, [], ()),
    }
