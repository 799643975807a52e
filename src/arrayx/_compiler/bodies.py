"""What the tracer of a compiled call does for the bodies of loops and branches."""

from arrayx._graph.tracing import Tracer


class BodyTracer(Tracer):
    pass
