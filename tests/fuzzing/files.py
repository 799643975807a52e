"""Saved files and pickles, damaged at random.

CPython 3.11 prints a SystemError of its own when a pickle claims a huge bytearray.
"""

import io
import pickle
import re
import sys
import zipfile
from pathlib import Path

from records import leaves

import arrayx as xp
import arrayx.random

NUMBERS = [b"0", b"1", b"-1", b"65", b"1e9", b"4294967296", b"9223372036854775807", b"9" * 25, b"null", b"[]", b"True"]
WORDS = [b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", bytes(4), b"\xff" * 7 + b"\x7f"]


def _samples():
    for path in sorted((Path(__file__).parents[1] / "data").iterdir()):
        yield path.suffix, path.read_bytes()
    value = [xp.eye(2, dtype=xp.complex64), xp.empty((0, 3)), xp.ones(2, device="meta"), xp.int8, xp.Device("cpu")]
    yield from ((".pickle", pickle.dumps(value, protocol)) for protocol in (0, 2, 5))


SAMPLES = list(_samples())


class _Unpickler(pickle.Unpickler):
    """A damaged name must not come to mean some other function."""

    def find_class(self, module, name):
        if (module, name) == ("_codecs", "encode"):  # which would remember each unknown codec
            return lambda text, _: text.encode("latin1")
        if module.partition(".")[0] != "arrayx" or module not in sys.modules:
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
        return super().find_class(module, name)


def _damaged(content, draw):
    data = bytearray(content)
    for _ in range(draw.choice((1, 1, 2, 5))):
        # Half of the damage goes to the start, where the headers are.
        place, length, kind = (
            draw.randint(0, min(len(data), draw.choice((200, 10**6)))),
            draw.randint(1, 12),
            draw.random(),
        )
        if kind < 0.4:
            data[place : place + 1] = draw.randbytes(1)
        elif kind < 0.55:
            word = draw.choice(WORDS)
            data[place : place + len(word)] = word
        elif kind < 0.8 and (number := re.compile(rb"\d+").search(data, place)):
            # The header keeps its length, at the cost of the spaces that pad it.
            new, span = draw.choice(NUMBERS), number.span()
            data[slice(*span)] = new
            data = data.replace(b" " * (len(new) - (span[1] - span[0]) + 2), b"  ", 1)
        elif kind < 0.95:
            source = draw.randint(0, len(data))
            data[place : place + draw.choice((0, length))] = data[source : source + draw.choice((0, length))]
        else:
            del data[place:]
    return bytes(data)


def _with_a_damaged_entry(content, draw):
    """Return an archive whose checksums are right, so that the damage gets past them."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w", draw.choice((0, 8))) as new:
        names = old.namelist()
        is_torch = names[0].endswith("data.pkl")  # which needs all its entries, and has most to damage in the first
        chosen = [names[0], draw.choice(names)][: draw.randint(1, 2)] if is_torch else draw.sample(names, 2)
        for name in names if is_torch else chosen:
            new.writestr(name, _damaged(old.read(name), draw) if name in chosen else old.read(name))
    return file.getvalue()


class Case:
    is_endless = False

    def __init__(self, draw):
        self.suffix, content = draw.choice(SAMPLES)
        self.content = (_with_a_damaged_entry if content.startswith(b"PK") and draw.random() < 0.5 else _damaged)(
            content, draw
        )

    def __repr__(self):
        return f"{self.suffix}: {self.content!r:.600}"

    def allows(self, raised):
        """Unpickling is documented to raise any exception."""
        if self.suffix == ".pickle":
            return isinstance(raised, Exception) and not isinstance(raised, SystemError)
        return isinstance(raised, ValueError) and str(raised).startswith("load: cannot read")

    def run(self):
        file = io.BytesIO(self.content)
        for x in leaves(_Unpickler(file).load() if self.suffix == ".pickle" else xp.load(file)):
            if isinstance(x, xp.Array):
                xp.any(x)
