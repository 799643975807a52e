"""The C of the table of quantized formats, in the order of the fields of `native/kernels/weight_kernels.h`."""

from collections.abc import Iterator

from .table import formats


def _fields(name: str, each: formats.Format) -> str:
    low, high = ("{" + ", ".join(map(str, bits or (0, 0, 1))) + "}" for bits in (each.low, each.high))
    rest = each.zero, each.scale, -1 if each.minimum is None else each.minimum, each.group, each.factors
    return ", ".join(map(str, (f'"{name}"', each.elements, each.nbytes, low, high, *rest)))


def listing() -> Iterator[str]:
    yield "#pragma once"
    entries = " ".join(f"X({name.upper()}, {_fields(name, each)})" for name, each in formats.FORMATS.items())
    yield f"#define AX_EACH_QUANTIZED_FORMAT(X) {entries}"
