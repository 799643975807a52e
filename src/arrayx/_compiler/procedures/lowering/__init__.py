"""A procedure's rows and writes on arrays, as fused loops over their elements."""
