"""The files of `torch.save`: a pickle that names storages, and those, in a zip archive or before PyTorch 1.6 in a row.

The pickle is read twice. The first time checks it and finds the storages, and the second makes the arrays over them.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import ALL, DType, as_dtype, bfloat16, uint8
from arrayx._files import archives, float8
from arrayx._files.elements import check_shape, read_array
from arrayx._files.float8 import Float8
from arrayx._files.pickles import PLAIN, Function, take_pickle, value_of
from arrayx._files.signatures import TORCH_MAGIC, ZIP_ENTRY
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._files.streams import Reader
    from arrayx.devices import Device

# The dtypes that have a class of storage. The others are kept as bytes.
STORAGES = {
    "bool": "Bool",
    "uint8": "Byte",
    "int8": "Char",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "Float",
    "float64": "Double",
    "complex64": "ComplexFloat",
    "complex128": "ComplexDouble",
}
_FLOAT8 = {kind.name: kind for kind in float8.KINDS}


@dataclass
class _Storage:
    key: str
    declared: DType
    count: int  # of those
    element: DType | Float8 | None = None  # as its tensors see it
    array: Array | None = None
    _signed: dict[tuple[str, ...], Array] = field(default_factory=dict)

    def with_signs(self, x: Array, signs: tuple[str, ...]) -> Array:
        """Conjugate or negate it, which PyTorch does lazily."""
        if signs not in self._signed:
            if x.dtype.kind == "b":
                raise TypeError
            x = ops.conj(x) if "conj" in signs else x
            self._signed[signs] = ops.negative(x) if "neg" in signs else x
        return self._signed[signs]

    def read(self, reader: Reader, device: Device, order: str) -> None:
        element, nbytes = self.element or self.declared, self.count * self.declared.itemsize
        self.array = read_array(reader, element, (nbytes // element.itemsize,), device, order=order)
        reader.skip(nbytes % element.itemsize, f"storage {self.key!r}")


def _are_counts(*numbers: Any) -> bool:
    return all(type(number) is int and 0 <= number < 2**63 for number in numbers)


def _device(kind: str, index: int | None = None) -> str:
    if type(kind) is not str or not (index is None or _are_counts(index)):
        raise TypeError
    return kind if index is None else f"{kind}:{index}"


def _empty(shape: tuple[int, ...], element: object, device: Device) -> Array:
    try:
        return ops.empty(shape, dtype=element if type(element) is DType else bfloat16, device=device)
    except MemoryError:
        raise ValueError(f"it is corrupt: no array can have the shape {shape}") from None


def _no_class(*args: Any) -> None:
    raise ValueError("it is corrupt: it calls torch.Tensor")


def _with_attributes(rebuilders: list[Any], rebuild: Any, kind: Any, args: Any, attributes: Any) -> Any:
    """The attributes, such as those of an `nn.Buffer`, are dropped."""
    if not (type(rebuild) is type(kind) is Function and rebuild.call in rebuilders and kind.call is _no_class):
        raise ValueError("it is corrupt: a tensor with attributes is not described")
    return rebuild.call(*args)


class _Content:
    def __init__(self, pickle: bytes) -> None:
        self._pickle, self.storages, self._views = pickle, dict[str, _Storage](), dict[tuple[Any, ...], Any]()
        rebuilders: dict[str, Callable[..., Any]] = {
            "tensor": lambda *place: self._tensor(place, None),
            "tensor_v2": lambda *args: self._tensor(args[:4], None, *args[6:]),
            "tensor_v3": lambda *args: self._tensor(args[:4], *args[6:]),
            "parameter": lambda data, *settings: data,
            "parameter_with_state": lambda data, *settings: data,
        }
        self._names = {
            **PLAIN,
            **{f"torch._utils._rebuild_{name}": Function(call) for name, call in rebuilders.items()},
            **{
                f"torch{place}.{kind}Storage": as_dtype(name)
                for name, kind in STORAGES.items()
                for place in ("", ".cuda")
            },
            **{f"torch.{dtype.name}": dtype for dtype in ALL},
            **{f"torch.{name}": name for name in _FLOAT8},
            "torch.storage.UntypedStorage": uint8,
            "torch._tensor._rebuild_from_type_v2": Function(partial(_with_attributes, list(rebuilders.values()))),
            "torch.Tensor": Function(_no_class),
            "torch.Size": Function(tuple),
            "torch.device": Function(_device),
        }
        self.value()

    def value(self) -> Any:
        self._views.clear()
        return value_of(self._pickle, self._names, self._storage)

    def _storage(self, reference: Any) -> Any:
        match reference:
            case ("storage", DType() as dtype, str(key), _, count, *rest) if _are_counts(count) and rest in (
                [],
                [None],
            ):
                storage = self.storages.setdefault(key, _Storage(key, dtype, count))
                if (storage.declared, storage.count) == (dtype, count):
                    return storage
                if storage.count == count == 0:
                    return replace(storage, declared=dtype)
        raise TypeError

    def _tensor(self, place: tuple[Any, ...], dtype: Any, flags: Any = None) -> Any:
        """Tensors that are one view of one storage, as tied weights are, become one array."""
        storage, offset, shape, strides = place[0], place[1], place[2], place[3]
        is_tensor = type(storage) is _Storage and type(shape) is type(strides) is tuple and len(shape) == len(strides)
        if not (is_tensor and _are_counts(offset, *shape, *strides)):
            raise TypeError
        check_shape(shape)
        element = storage.declared if dtype is None else dtype if type(dtype) is DType else _FLOAT8[str.__str__(dtype)]
        signs = [name for name in ("conj", "neg") if dict.get(flags or {}, name) is True]
        if not all(shape):  # empty tensors of any dtypes may share a storage
            return _empty(shape, element, META if storage.array is None else storage.array.device)
        if storage.element not in (None, element):
            raise ValueError(f"it is corrupt: storage {storage.key!r:.60} is used with two dtypes")
        storage.element, length = element, storage.count * storage.declared.itemsize // element.itemsize
        if offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) >= length:
            raise ValueError(f"it is corrupt: a tensor of shape {shape} reaches beyond storage {storage.key!r:.60}")
        if (key := (storage.key, offset, shape, strides, *signs)) not in self._views:
            self._views[key] = self._view(storage, offset, shape, strides, *signs)
        return self._views[key]

    @staticmethod
    def _view(storage: _Storage, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *signs: str) -> Array:
        memory = storage.array
        if memory is None:
            return _empty(shape, storage.element, META)
        if signs:
            memory = storage.with_signs(memory, signs)
        return ops.strided(memory, shape, [step * (n > 1) for n, step in zip(shape, strides, strict=True)], offset)


def _read_archive(archive: archives.Archive, device: Device, verify: bool) -> Any:
    folder = next((name.removesuffix("data.pkl") for name in archive.entries if name.endswith("/data.pkl")), None)
    if folder is None or f"{folder}constants.pkl" in archive.entries:
        what = "a zip archive of something else" if folder is None else "a TorchScript program, which is never run"
        raise ValueError(f"it is {what}; use torch.save on a state_dict()")
    has_checksums, order = verify and bool(archive.entries[f"{folder}data.pkl"].CRC), b"little"
    with archive.reading(f"{folder}data.pkl", has_checksums) as reader:
        pickle = take_pickle(reader)
        if reader.peek(1):
            raise ValueError("its pickle is corrupt: it ends early")
    content = _Content(pickle)
    if f"{folder}byteorder" in archive.entries:
        with archive.reading(f"{folder}byteorder", has_checksums) as reader:
            if (order := reader.peek(7)) not in (b"little", b"big"):
                raise ValueError("it names no order of bytes")
    for key, storage in content.storages.items():
        if (name := f"{folder}data/{key}") not in archive.entries:
            raise ValueError(f"it is corrupt: it has no entry {name!r:.100}")
        with archive.reading(name, has_checksums) as reader:
            storage.read(reader, device, order.decode())
            if reader.peek(1):
                raise ValueError("it has more data than its pickle describes")
    return content.value()


def _read_in_a_row(reader: Reader, device: Device) -> Any:
    magic, _, _ = (value_of(take_pickle(reader)) for _ in range(3))  # and the format's version, and the machine's sizes
    if magic != TORCH_MAGIC:
        raise ValueError("its start is corrupt")
    content = _Content(take_pickle(reader))
    keys = value_of(take_pickle(reader))
    if type(keys) is not list or any(type(key) is not str for key in keys) or sorted(keys) != sorted(content.storages):
        raise ValueError("it is corrupt: its list of storages does not match its pickle")
    for storage in map(content.storages.__getitem__, keys):
        if int.from_bytes(reader.take(8, f"storage {storage.key!r:.60}"), "little") != storage.count:
            raise ValueError(f"it is corrupt: storage {storage.key!r:.60} has another size than its pickle describes")
        storage.read(reader, device, "little")
    return content.value()


def read(reader: Reader, device: Device, verify: bool) -> Any:
    if reader.peek(len(ZIP_ENTRY)) != ZIP_ENTRY:
        return _read_in_a_row(reader, device)
    with archives.opened(reader) as archive:
        return _read_archive(archive, device, verify)
