"""The text of programs, from the templates in `kernels/`."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from arrayx._accelerator.driver import Kernel, fitted
from arrayx._accelerator.types import c_type, converted
from arrayx._dtypes import ALL, CODES, float32, float64, real_of, supported_on
from arrayx._table.codes import Fold

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._dtypes import DType

_HELPERS = {"f": ("real.h", "smooth.h", "order.h"), "c": ("complex.h", "order.h")}
_INTEGER_HELPERS = ("integer.h", "order.h")


@cache
def template(file: str) -> str:
    return (files("arrayx._accelerator") / "kernels" / file).read_text()


def defined(macros: dict[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())


def _macros(dtype: DType, name: str | None = None) -> dict[str, object]:
    """Return the names by which a template knows its type."""
    name, real = name or c_type(dtype), c_type(real_of(dtype))
    return {
        "T": name,
        "FN(name)": f"name##_{name}",
        "VECTOR": f"VECTOR_{real}",
        "R": real,
        "REAL(name)": f"name##_{real}",
        "UNSIGNED": "U64" if dtype.itemsize >= 8 else "U32",
        "IS_DOUBLE": int(real == "F64"),
        "ZERO": f"make_{name}(0, 0)" if dtype.kind == "c" else f"(({name})0)",
        "ONE": f"make_{name}(1, 0)" if dtype.kind == "c" else f"(({name})1)",
    }


def _instance(text: str, macros: dict[str, object]) -> str:
    return defined(macros) + text + "".join(f"#undef {name.partition('(')[0]}\n" for name in macros)


@cache
def helper_names(kind: str) -> frozenset[str]:
    text = "".join(map(template, _HELPERS.get(kind, _INTEGER_HELPERS)))
    return frozenset(re.findall(r"^FUNCTION \S+ FN\((\w+)\)", text, re.MULTILINE))


def start(driver: Driver, group: int, dtypes: Iterable[DType], lanes: int = 1, has_vectors: bool = False) -> str:
    """Return the beginning of a program that computes in some dtypes, none of them a 16-bit float."""
    needed = {CODES[each.name] for dtype in dtypes for each in (real_of(dtype), dtype)}
    wide = c_type(float64 if driver.has_float64 else float32)
    settings = {"GROUP": group, "LANES": lanes, "HAS_F64": int(driver.has_float64), "WIDE": wide}
    codes = {f"DTYPE_{c_type(dtype)}": CODES[dtype.name] for dtype in ALL}
    codes |= {name: code for name, code in vars(Fold).items() if name.isupper() and name != "COUNT"}
    parts = [defined({**settings, **codes, "WIDE_BITS": f"bits_{wide}"}), driver.dialect, template("base.h")]
    for dtype in (ALL[code] for code in sorted(needed)):
        parts.append(_instance("".join(map(template, _HELPERS.get(dtype.kind, _INTEGER_HELPERS))), _macros(dtype)))
        if has_vectors and dtype.kind == "f":
            parts.append(_instance(template("smooth.h"), _macros(dtype, f"VECTOR_{c_type(dtype)}")))
    return "".join(parts)


def read(dtype: DType, pointer: str, offset: str) -> str:
    """Return the expression of an element. Any byte but 0 is true."""
    return f"(AT({c_type(dtype)}, {pointer}, {offset}){' != 0' * (dtype.kind == 'b')})"


def _accessors(driver: Driver, dtype: DType) -> str:
    """Return the functions that load and store a value of one dtype as any other, which is given by its code."""
    name, wide = c_type(dtype), driver.has_float64
    loads, stores = [], []
    for other in (other for other in ALL if supported_on(other, driver.device) is other):
        case = f"case DTYPE_{c_type(other)}:"
        loads.append(f"{case} return {converted(read(other, 'bytes', '0'), other, dtype, wide)};")
        stores.append(f"{case} AT({c_type(other)}, bytes, 0) = {converted('x', dtype, other, wide)}; break;")
    return "\n".join(
        [
            f"FUNCTION {name} load_{name}(I32 dtype, GLOBAL U8 *bytes) {{ switch (dtype) {{ default:",
            *loads,
            f"}} }}\nFUNCTION void store_{name}(I32 dtype, GLOBAL U8 *bytes, {name} x) {{ switch (dtype) {{",
            *stores,
            "} }\n",
        ]
    )


def in_teams(tuning: Tuning) -> dict[str, int]:
    return {"GROUP": tuning.team}


def kernel_from(
    driver: Driver,
    templates: str,
    name: str = "run",
    *,
    dtypes: tuple[DType, ...] = (),
    sizes: Callable[[Tuning], dict[str, int]] = lambda tuning: {"GROUP": tuning.group},
    before: str = "",
    **macros: object,
) -> Kernel:
    """Build a kernel of some templates, whose T is the first of the dtypes.

    `sizes` gives the macros that follow from the tuning. The kernel has its own, in case it needs smaller groups.
    """
    accessors = [_accessors(driver, dtype) for dtype in dict.fromkeys(dtypes)]
    own = _macros(dtypes[0]) if dtypes else {}

    def build(tuning: Tuning) -> Kernel:
        sized = sizes(tuning)
        group, lanes = sized.pop("GROUP"), sized.pop("LANES", 1)
        parts = [start(driver, group, dtypes, lanes), *accessors, defined({**own, **sized, **macros}), before]
        return Kernel(driver, tuning, "".join([*parts, *map(template, templates.split())]), name, group)

    return fitted(driver.tuning, build)
