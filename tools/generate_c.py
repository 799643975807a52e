"""Writes the C that the build derives from the op table and `native/arrayx.h`, into the given folder."""

import re
import sys
from pathlib import Path

from cffi import FFI
from codegen import blocks, entries, loops
from codegen.table import ROOT, codes, machine


def main(folder: Path) -> None:
    headers = {
        "codes": entries.enumerations(codes.ENUMERATIONS),
        "machine_codes": entries.enumerations(machine.ENUMERATIONS),
        "formats": blocks.listing(),
        "prototypes": entries.prototypes(),
        "entries": entries.definitions(),
        "row_calls": entries.switch(),
        "elementwise_ops": loops.properties(),
        "elementwise_loops": loops.loops(vectorised=False),
        "elementwise_vector_loops": loops.loops(vectorised=True),
    }
    for name, lines in headers.items():
        (folder / f"{name}.h").write_text("\n".join(lines) + "\n")
    interface = re.sub(r"^#.*$", "", (ROOT / "native" / "arrayx.h").read_text(), flags=re.MULTILINE)
    ffi = FFI()
    ffi.cdef("\n".join([interface, *entries.prototypes(), "void *bridge(void);"]))
    ffi.set_source("arrayx._core", '#include "python/preamble.h"')
    ffi.emit_c_code(str(folder / "core.c"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
