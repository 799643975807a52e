"""How Dask's cluster sends the two kinds of array that pickling does not suit.

A broadcast array would be sent in full. A tracked one cannot be sent, and a worker that fails to receive its input
waits for ever; so it gets a stand-in, and the task that uses that fails.
"""

from __future__ import annotations

import sys
from typing import Any

from arrayx import ops
from arrayx._array import Array
from arrayx._base.errors import error
from arrayx._dispatch.layouts import distinct_shape
from arrayx._dispatch.subclasses import wrapper
from arrayx._transforms.tape import leaf_of

_ADVICE = (
    "a tracked array cannot leave its Dask worker, as it would lose its gradient; in the task that makes it, call "
    "detach() or use no_grad(), or freeze the model with requires_grad_(False)"
)


class _Unsent(Array):
    def __arrayx_dispatch__(self, op: Any, args: Any, kwargs: Any) -> Any:
        raise error(BufferError, _ADVICE)


def register_transit(serializing: Any) -> None:
    """An array that these decline is pickled."""

    def pack(x: Array, context: Any = None) -> tuple[dict[str, Any], list[Any]]:
        if isinstance(x, _Unsent) or (context and x._tracker is not None and leaf_of(x) is None):  # spills have none
            return {"shape": x.shape, "dtype": x.dtype.name}, []
        if type(x) is Array and x._tracker is None and x.size and (distinct := distinct_shape(x)) != x.shape:
            header, frames = serializing.pickle_dumps(x[tuple(map(slice, distinct))])
            return {"shape": x.shape, "compact": header}, frames
        raise NotImplementedError

    def unpack(header: dict[str, Any], frames: list[Any]) -> Array:
        if "compact" in header:
            return ops.broadcast_to(serializing.pickle_loads(header["compact"], frames), tuple(header["shape"]))
        if not getattr(sys.modules["distributed"].Worker, "_instances", True):  # this is the client
            raise error(BufferError, _ADVICE)
        return wrapper(_Unsent, tuple(header["shape"]), header["dtype"], "cpu")

    serializing.dask_serialize.register(Array, pack)
    serializing.dask_deserialize.register(Array, unpack)
