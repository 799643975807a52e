"""The record of what a safetensors file held when it was saved, which shows damage and the edits of other tools."""

from __future__ import annotations

import json
import zlib
from typing import NamedTuple

from arrayx._files.streams import MismatchError
from arrayx._files.tensors import Tensor, compact_json


class Fingerprint(NamedTuple):
    code: str
    shape: tuple[object, ...]  # whatever the record says
    checksum: str


def fingerprint(tensor: Tensor, checksum: int) -> Fingerprint:
    return Fingerprint(tensor.code, tensor.shape, f"{checksum:08x}")


def _checksum_of(description: str) -> str:
    return f"{zlib.crc32(description.encode(errors='surrogatepass')):08x}"


def record_of(description: str, fingerprints: dict[str, Fingerprint]) -> str:
    """Return the text to store. Its length does not depend on the checksums."""
    return compact_json({"state": _checksum_of(description), "tensors": fingerprints})


def _parse_fingerprint(fields: object) -> Fingerprint:
    match fields:
        case [str(code), [*shape], str(checksum)]:
            return Fingerprint(code, tuple(shape), checksum)
    raise ValueError(f"{fields!r:.60} is no tensor's")


def read_record(record: str, description: str) -> dict[str, Fingerprint]:
    """Return what each tensor should be, having checked the description of the state."""
    try:
        fields = json.loads(record)
        checksum = fields["state"]
        fingerprints = {name: _parse_fingerprint(each) for name, each in fields["tensors"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as cause:
        raise MismatchError(f"the checksums in its metadata are corrupt ({cause})") from None
    if checksum != _checksum_of(description):
        raise MismatchError("the state in its metadata does not match its checksum, so it is corrupt or was edited")
    return fingerprints


def check_form(name: str, saved: Fingerprint, found: Tensor) -> None:
    if (saved.code, saved.shape) != (found.code, found.shape):
        raise MismatchError(
            f"tensor {name!r} was saved as {saved.code} of shape {saved.shape} and is {found.code} of shape "
            f"{found.shape}, so another tool converted it or the file is corrupt"
        )


def check_content(name: str, saved: Fingerprint, found: Fingerprint) -> None:
    if saved != found:
        raise MismatchError(
            f"tensor {name!r} does not match its checksum, so the file is corrupt or another tool edited it"
        )
