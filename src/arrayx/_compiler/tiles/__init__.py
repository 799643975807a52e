"""The CPU's target: programs and loop nests as the words that `native/programs/` interprets, a tile at a time."""
