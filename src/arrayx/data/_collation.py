"""Items as batches of arrays."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dtypes import float64, supported_on
from arrayx._operands.conversion import asarray, is_array, is_numpy
from arrayx.devices import get_default_device

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_TEXT = (str, bytes, bytearray)


def _rebuilt(model: Any, entries: dict[Any, Any] | list[Any]) -> Any:
    """Return the entries in a container of the model's type, with its attributes, or failing that, as they are."""
    if type(model) is type(entries):
        return entries
    if isinstance(model, tuple):
        return type(model)(*entries) if hasattr(model, "_fields") else entries
    try:
        if not isinstance(model, MutableMapping | MutableSequence):
            return type(model)(entries)
        result = _shallow_copy(model)
        for key, value in entries.items() if isinstance(entries, dict) else enumerate(entries):
            result[key] = value
    except TypeError:
        return entries
    return result


def _shallow_copy(container: Any) -> Any:
    """A wrapper's copy would share the dict or list that holds its entries, and filling it would change the item."""
    result = copy.copy(container)
    attributes = getattr(result, "__dict__", {})
    for name, value in attributes.items():
        if isinstance(value, dict | list) and value is not result:
            attributes[name] = copy.copy(value)
    return result


def _require_alike(what: str, found: list[Any]) -> None:
    for place, each in enumerate(found):
        if each != found[0]:
            raise error(
                RuntimeError,
                f"the items of a batch must be of equal size, but item 0 has {what} {found[0]} and item {place} has "
                f"{what} {each}; pad them, or give the loader a collate_fn",
            ) from None


def _stacked(batch: Sequence[Any]) -> Array:
    try:
        return ops.stack(batch) if is_array(batch[0]) else asarray(list(batch))
    except ValueError:
        _require_alike("shape", [tuple(getattr(item, "shape", ())) for item in batch])
        raise


def _column(batch: Sequence[Any], key: Any) -> list[Any]:
    try:
        return [item[key] for item in batch]
    except KeyError:
        raise error(KeyError, f"the first item of the batch has the key {shown(key)}, which another lacks") from None


def default_collate(batch: Sequence[Any]) -> Any:
    """Return a list of like items as one item, whose arrays and numbers are stacked along a new first axis.

    Python's floats become float64, and its ints int64. Strings are left in a sequence. Mappings, named tuples and other
    sequences are collated entry by entry, and a plain tuple becomes a list.

    >>> arrayx.data.default_collate([{"x": (1, 0.5), "name": "a"}, {"x": (2, 1.5), "name": "b"}])
    {'x': [Array([1, 2]), Array([0.5, 1.5])], 'name': ['a', 'b']}
    """
    if not len(batch):
        raise error(IndexError, "the batch has no items")
    first = batch[0]
    if is_array(first):
        return _stacked(batch)
    if isinstance(first, _TEXT):
        return batch
    if isinstance(first, int | float):
        return asarray(
            list(batch), dtype=supported_on(float64, get_default_device()) if isinstance(first, float) else None
        )
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: default_collate(_column(batch, key)) for key in first})
    if isinstance(first, Sequence):
        _require_alike("length", list(map(len, batch)))
        return _rebuilt(first, [default_collate(column) for column in zip(*batch, strict=True)])
    if hasattr(first, "__dlpack__") or is_numpy(first, "generic"):
        return _stacked(batch)
    raise error(
        TypeError,
        f"cannot collate {type(first).__name__}; use arrays, real numbers, strings, and mappings and sequences of "
        "them, or give the loader a collate_fn",
    )


def default_convert(data: Any) -> Any:
    """Return one item with NumPy's numeric arrays and scalars as arrayx arrays, which share memory where they can.

    Containers are rebuilt as by `default_collate`, and all else is left as it is.
    """
    if is_numpy(data, "ndarray", "generic"):
        return asarray(data) if data.dtype.kind in "biufc" or data.dtype.name == "bfloat16" else data
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, _TEXT):
        return _rebuilt(data, [default_convert(entry) for entry in data])
    return data
