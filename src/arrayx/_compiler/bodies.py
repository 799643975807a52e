"""What the tracer of a compiled call does for the bodies of loops and branches."""

from arrayx._graph.tracing import Tracer


class BodyTracer(Tracer):
    def release_draws(self) -> None:
        """Give back the draws that the trace's loops did not take."""
