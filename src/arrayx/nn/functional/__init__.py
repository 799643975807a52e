"""The stateless forms of the layers, activations and losses."""

from arrayx.nn.functional._activations import gelu, relu, softmax
from arrayx.nn.functional._dropout import dropout, dropout1d, dropout2d, dropout3d
from arrayx.nn.functional._linear import linear
from arrayx.nn.functional._padding import pad

__all__ = [
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "gelu",
    "linear",
    "pad",
    "relu",
    "softmax",
]
