"""Tracing a function into a graph, and turning that into a program for the core.

tracing -> graph -> lowering -> fusion -> kernels and assembly; `compiled` keeps the results while their guards hold.
"""
