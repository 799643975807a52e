"""What a function's Python read and changed in one call, as guards and effects that can stand for a later call.

The function runs as it always does, on its own objects. Before each instruction, the observer looks at the operands:

    events -> frames -> handlers -> calls, methods, operations -> uses -> state, items, varying -> guards, journal

An object is *outside* if the function reached it from its arguments, its globals or its cells, and otherwise *fresh*.
Whatever `known` does not list raises `Doubt` before it runs.
"""
