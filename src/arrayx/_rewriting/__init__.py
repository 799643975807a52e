"""How a user's loops and branches reach the compiler.

A function runs as its *twin*: the same statements on the same lines, each of which is first offered at its *site*.

    calls (which callees get twins) -> twins (the rewriting) -> sites (the hooks) -> policy, foresight -> _staging
"""
