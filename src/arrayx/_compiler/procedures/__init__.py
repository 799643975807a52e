"""A procedure as machine code."""
