"""Tools for training."""

from arrayx._base.naming import publish
from arrayx.nn.utils import rnn
from arrayx.nn.utils._clipping import clip_grad_norm_, clip_grad_value_
from arrayx.nn.utils._vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "rnn",
    "vector_to_parameters",
]


publish(globals())
