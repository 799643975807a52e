"""What the tracer of a compiled call does for the gradients that arrays from outside hold."""

from arrayx._compiler.bodies import BodyTracer


class TrainingTracer(BodyTracer):
    pass
