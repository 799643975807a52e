"""A state as `torch.save` writes it, which `torch.load` reads with `weights_only=True`."""

from __future__ import annotations

import math
import pickle
import struct
import zipfile
from typing import IO, TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._files import archives, states
from arrayx._files.pickles import MOST_BYTES
from arrayx._files.pt_reading import STORAGES, read
from arrayx._files.streams import write_forwards

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._files.elements import Elements

__all__ = ["read", "write"]

_ALIGNMENT = 64  # of each entry's data, for readers that map the file
_PADDING = struct.Struct("<2sH")  # PyTorch's extra field: its tag and its length
_ZIP64_BYTES = 20  # of the extra field that zipfile adds


def _global(name: str) -> bytes:
    return pickle.GLOBAL + "{}\n{}\n".format(*name.rsplit(".", 1)).encode()


def _tuple(items: Iterable[bytes]) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _call(name: str, *args: bytes) -> bytes:
    return _global(name) + _tuple(args) + pickle.REDUCE


def _plain(value: object) -> bytes:
    """`pickle` itself cannot write the whole, as it would have to import each of PyTorch's names."""
    if isinstance(value, str):
        return pickle.BINUNICODE + struct.pack("<I", len(text := value.encode(errors="surrogatepass"))) + text
    if isinstance(value, int) and value.bit_length() >= 2040:
        raise error(ValueError, "PyTorch does not load an integer of more than 255 bytes; use .safetensors")
    kinds: list[Any] = [kind for kind in (bool, int, float) if isinstance(value, kind)]
    return pickle.dumps(kinds[0](value) if kinds else None, 2)[2:-1]  # without the protocol and the stop


class _Pickler:
    def __init__(self, arrays: dict[str, Elements]) -> None:
        self._arrays, self.keys = arrays, dict[str, int]()

    def _tensor(self, name: str) -> bytes:
        _, dtype, shape = self._arrays[name]
        kind, key = STORAGES.get(dtype.name), str(self.keys.setdefault(name, len(self.keys)))
        count = math.prod(shape) * (1 if kind else dtype.itemsize)
        storage = _global(f"torch.{kind}Storage" if kind else "torch.storage.UntypedStorage")
        reference = _tuple([_plain("storage"), storage, *map(_plain, (key, "cpu", count))]) + pickle.BINPERSID
        strides = [math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape))]
        layout = _plain(0), _tuple(map(_plain, shape)), _tuple(map(_plain, strides))
        args = reference, *layout, _plain(False), _call("collections.OrderedDict")  # and no gradient, and no hooks
        if kind:
            return _call("torch._utils._rebuild_tensor_v2", *args)
        return _call("torch._utils._rebuild_tensor_v3", *args, _global(f"torch.{dtype.name}"))

    def pickled(self, description: Any) -> bytes:
        match description:
            case {"array": name} | {"complex128": name}:
                return self._tensor(name)
            case list():
                return pickle.EMPTY_LIST + pickle.MARK + b"".join(map(self.pickled, description)) + pickle.APPENDS
            case {"tuple": items}:
                return _tuple(map(self.pickled, items))
            case {"dict": items}:
                pairs = b"".join(self.pickled(each) for item in items for each in item)
                return pickle.EMPTY_DICT + pickle.MARK + pairs + pickle.SETITEMS
            case {"complex": parts}:
                return _call("builtins.complex", *map(self.pickled, parts))
            case {"bytes": digits}:
                return _call("_codecs.encode", _plain(bytes.fromhex(digits).decode("latin1")), _plain("latin1"))
            case {"dtype": name}:
                return _global(f"torch.{name}")
            case {"int": digits}:
                return _plain(int(digits, 16))
            case {"float": digits}:
                return _plain(float(digits))
        return _plain(description)


def write(stream: IO[bytes], value: object) -> None:
    description, arrays = states.split(value)
    content = pickle.PROTO + b"\2" + (pickler := _Pickler(arrays)).pickled(description) + pickle.STOP
    if len(content) > MOST_BYTES:
        raise error(
            ValueError, f"a state cannot have {len(content)} bytes beside its arrays; keep long lists in arrays"
        )

    def write_archive(file: IO[bytes]) -> None:
        def add(name: str, pieces: Iterable[bytes | memoryview]) -> None:
            entry = archives.new_entry(f"archive/{name}")
            start = file.tell() + archives.LOCAL_HEADER.size + len(entry.filename) + _PADDING.size + _ZIP64_BYTES
            entry.extra = _PADDING.pack(b"FB", gap := -start % _ALIGNMENT) + bytes(gap)
            with archive.open(entry, "w", force_zip64=True) as member:
                for piece in pieces:
                    member.write(piece)

        with zipfile.ZipFile(file, "w") as archive:
            add("data.pkl", [content])
            add("byteorder", [b"little"])
            for name, key in pickler.keys.items():
                add(f"data/{key}", arrays[name].pieces())
            add("version", [b"3\n"])

    write_forwards(stream, write_archive)
