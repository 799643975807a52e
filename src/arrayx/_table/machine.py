"""The instructions that `native/machine/` turns into machine code."""

ENUMERATIONS: dict[type, tuple[str, str]] = {}
