"""The CPU's first choice of target: loop nests as the instructions that `native/machine/` turns into machine code."""
