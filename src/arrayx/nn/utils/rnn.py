"""Batches of sequences that differ in length: padded to one length, or packed for the recurrent layers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self

from arrayx import _dtypes, ops
from arrayx._base.errors import error, shown
from arrayx._operands.arguments import along
from arrayx._operands.conversion import adapt, asarray, is_array
from arrayx.devices import CPU, META
from arrayx.nn._packing import places, staircase
from arrayx.nn._targets import device_and_dtype
from arrayx.nn.functional._padding import filled

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from arrayx._base.typing import Array, DTypeLike

__all__ = [
    "PackedSequence", "invert_permutation", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


class _Fields(NamedTuple):
    data: Array
    batch_sizes: Array
    sorted_indices: Array | None
    unsorted_indices: Array | None


class PackedSequence(_Fields):
    """Sequences without padding. `data` has the first step of each, longest first, then the second steps, and so on.

    `batch_sizes`, on the CPU, counts the sequences at each step. `sorted_indices` says where each was in the batch.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Array,
        batch_sizes: Array,
        sorted_indices: Array | None = None,
        unsorted_indices: Array | None = None,
    ) -> Self:
        if is_array(batch_sizes) and batch_sizes.device.type != "cpu":
            raise error(ValueError, f"batch_sizes must be on the CPU, not on '{batch_sizes.device}'")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, device: Any = None, dtype: DTypeLike | None = None, non_blocking: bool = False) -> Self:
        """Return the sequences on a device, with a dtype, both, or with those of an array."""
        place, wanted = device_and_dtype(device, dtype)
        indices = (None if x is None else adapt(x, None, place, None) for x in self[2:])
        return type(self)(asarray(self.data, dtype=wanted, device=place), self.batch_sizes, *indices)

    def cpu(self) -> Self:
        """The same as `to("cpu")`."""
        return self.to(CPU)

    def double(self) -> Self:
        """The same as `to(float64)`."""
        return self.to(_dtypes.float64)

    def float(self) -> Self:
        """The same as `to(float32)`."""
        return self.to(_dtypes.float32)

    def half(self) -> Self:
        """The same as `to(float16)`."""
        return self.to(_dtypes.float16)

    def long(self) -> Self:
        """The same as `to(int64)`."""
        return self.to(_dtypes.int64)


def invert_permutation(permutation: Array | None) -> Array | None:
    """Return the indices that undo a permutation, or None for None."""
    return None if permutation is None else ops.argsort(permutation)


def _lengths_within(padded: Array, lengths: Array | Sequence[int], batch_first: bool, least: int) -> Array:
    if padded.ndim < 2:
        raise error(RuntimeError, f"a padded batch has an axis of steps and one of sequences, not shape {padded.shape}")
    batch, steps = padded.shape[:2] if batch_first else padded.shape[1::-1]
    counts = asarray(lengths, dtype=_dtypes.int64, device=CPU)
    if counts.shape != (batch,):
        raise error(RuntimeError, f"{batch} sequences need as many lengths, not shape {counts.shape}")
    if ops.any((counts < least) | (counts > steps)):
        raise error(RuntimeError, f"each length must be from {least} to {steps}, and they are {shown(counts.tolist())}")
    return counts


def _spread(
    rows: Array, steps: Array, slots: Array, size: tuple[int, int], batch_first: bool, fill: float | Array
) -> Array:
    """Return a padded batch of `size = (steps, sequences)`, with each row at its step and slot."""
    size, indices = (size[::-1], (slots, steps)) if batch_first else (size, (steps, slots))
    padded = filled((*size, *rows.shape[1:]), "padding_value", fill, rows)
    ops.place(padded, indices, 0, rows)
    return padded


def pack_padded_sequence(
    input: Array, lengths: Array | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack the first `lengths[i]` steps of each sequence of `(steps, batch, ...)`, or `(batch, steps, ...)`.

    With `enforce_sorted` the longest must come first. Otherwise they are sorted, and equal lengths keep their order.

    >>> padded = arrayx.asarray([[1, 2, 3], [4, 0, 0]])
    >>> arrayx.nn.utils.rnn.pack_padded_sequence(padded, [3, 1], batch_first=True)[:2]
    (Array([1, 4, 2, 3]), Array([2, 1, 1]))
    """
    counts = _lengths_within(input, lengths, batch_first, 1)
    if not counts.size:
        raise error(RuntimeError, f"shape {input.shape} has no sequence to pack")
    if enforce_sorted and ops.any(counts[1:] > counts[:-1]):
        raise error(
            RuntimeError, f"the lengths {shown(counts.tolist())} must not increase, unless enforce_sorted=False"
        )
    batch_sizes = ops.sum(staircase(counts), axis=0)
    steps, slots = places(staircase(batch_sizes), input.device)
    order = None if enforce_sorted else adapt(ops.argsort(-counts), None, input.device, None)
    slots = slots if order is None else order[slots]
    return PackedSequence(ops.gather(input, (slots, steps) if batch_first else (steps, slots), 0), batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float | Array = 0.0,
    total_length: int | None = None,
) -> tuple[Array, Array]:
    """Undo `pack_padded_sequence`: return the padded batch in its first order, and the lengths, on the CPU."""
    data, batch_sizes, order, inverse = sequence
    occupied = staircase(batch_sizes)
    longest, batch = occupied.shape
    if total_length is not None and total_length < longest:
        raise error(ValueError, f"total_length is {total_length}, and the longest sequence has {longest} steps")
    steps, slots = places(occupied, data.device)
    slots = slots if order is None else order[slots]
    lengths = ops.sum(occupied, axis=0)
    if inverse is not None:
        host = META if inverse.device is META else CPU
        lengths = adapt(lengths, None, host, None)[adapt(inverse, None, host, None)]
    return _spread(data, steps, slots, (total_length or longest, batch), batch_first, padding_value), lengths


def pad_sequence(
    sequences: Iterable[Array],
    batch_first: bool = False,
    padding_value: float | Array = 0.0,
    padding_side: str = "right",
) -> Array:
    """Stack arrays that differ in length, as `(steps, batch, ...)` or `(batch, steps, ...)`.

    >>> arrayx.nn.utils.rnn.pad_sequence([arrayx.asarray([1, 2]), arrayx.asarray([3])], batch_first=True)
    Array([[1, 2],
           [3, 0]])
    """
    arrays = list(sequences)
    if padding_side not in ("left", "right"):
        raise error(RuntimeError, f"padding_side must be 'left' or 'right', not {shown(padding_side)}")
    if not arrays:
        raise error(RuntimeError, "there must be at least one sequence")
    rows = ops.concat(arrays)
    occupied = staircase(asarray([len(x) for x in arrays], device=CPU))
    slots, steps = places(occupied if padding_side == "right" else occupied[:, ::-1], rows.device)
    return _spread(rows, steps, slots, (occupied.shape[1], len(arrays)), batch_first, padding_value)


def unpad_sequence(padded_sequences: Array, lengths: Array | Sequence[int], batch_first: bool = False) -> list[Array]:
    """Undo `pad_sequence`: return a view of the first `lengths[i]` steps of each sequence."""
    counts = _lengths_within(padded_sequences, lengths, batch_first, 0).tolist()
    return [along(padded_sequences, 0 if batch_first else 1, i)[:count] for i, count in enumerate(counts)]


def pack_sequence(sequences: Sequence[Array], enforce_sorted: bool = True) -> PackedSequence:
    """Pack arrays that differ in length. With `enforce_sorted` the longest must come first."""
    return pack_padded_sequence(pad_sequence(sequences), [len(x) for x in sequences], enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Array]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, batch_first=True), batch_first=True)
