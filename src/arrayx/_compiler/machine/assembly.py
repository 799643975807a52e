"""A program whose kernels are machine code."""

from __future__ import annotations

from arrayx._compiler.tiles.assembly import Assembler


def cpu_assembler() -> type[Assembler]:
    return Assembler
