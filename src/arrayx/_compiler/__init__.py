"""`compile`: keeping the graph of a call while its guards hold, and turning it into a program for a target.

traces -> lowering -> fusion -> nests -> `tiles` for the CPU, or `launches` for an accelerator
"""
