"""Loops, branches and callbacks.

Eagerly they are Python's own. Within a trace each body is recorded once, above the running levels, and becomes an
operation, for which each level has a rule that records new bodies from it:

    functions -> flow -> recorder -> closures -> scans, repeats, branches -> operations -> bodies
"""
