"""Tracing a function into a graph of ops, which runs one op at a time and knows nothing of the compiler."""
