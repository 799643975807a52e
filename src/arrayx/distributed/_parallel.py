"""The wrapper that keeps one model the same on every rank."""

from __future__ import annotations

import math
from contextlib import contextmanager
from itertools import count, zip_longest
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakValueDictionary

from arrayx._base.errors import error, shown
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import detach
from arrayx._operands.conversion import is_array
from arrayx._transforms import tape
from arrayx._transforms.graph import Leaf, last_uses
from arrayx._transforms.trees import flatten
from arrayx.devices import META
from arrayx.distributed._exchange import Exchange, copy_from_first_rank
from arrayx.distributed._joining import WORLD
from arrayx.nn import Module

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Node

_serials = count(1)


class _Replica:
    """What a backward pass needs of a wrapper. It is listed for as long as that lives."""

    living: ClassVar[WeakValueDictionary[int, _Replica]] = WeakValueDictionary()  # oldest first
    _numbers = count()

    def __init__(self, module: Module, bucket_bytes: int, shares_buffers: bool, serial: int) -> None:
        self.serial = serial  # the same on all ranks, as they make wrappers together; a copy keeps it
        self.module, self.bucket_bytes, self.shares_buffers = module, bucket_bytes, shares_buffers
        self.is_paused = False
        self.outputs: set[float] = set()  # the places on the tape of the last results, which may use no parameter
        self.living[next(self._numbers)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.module, self.bucket_bytes, self.shares_buffers, self.serial)

    def live_until_reached(self, node: Node) -> None:
        """Let a result's hook hold this, so that its backward pass averages even if the wrapper is gone by then."""
        held = [self]
        if type(node) is not Leaf:
            node.hooks = node.hooks or {}
            node.hooks[id(self)] = lambda _: held.clear()

    def buffers(self) -> list[Array]:
        return [detach(x) for x in self.module.buffers() if not x._read_only]


def _exchange_for(root: Node, create_graph: bool) -> Exchange | None:
    replicas = [replica for replica in reversed(list(_Replica.living.values())) if not replica.is_paused]
    if not replicas:
        return None
    uses = last_uses(root)
    leaves = {node: id(node.owner()) for node in uses if type(node) is Leaf}
    reached, orders = set(leaves.values()), {node.order for node in uses}
    parameters: dict[int, tuple[Array, int]] = {}
    buffers: list[Array] = []
    serials: list[int] = []
    for replica in replicas:
        own = {id(x): (x, replica.bucket_bytes) for x in replica.module.parameters() if x.requires_grad}
        if own and not (reached.isdisjoint(own) and orders.isdisjoint(replica.outputs)):
            parameters |= reversed(own.items())  # gradients mostly come last layer first
            serials.append(replica.serial)
            buffers += replica.buffers() if replica.shares_buffers else []
    if not parameters:
        return None
    if create_graph or Exchange.is_running:
        case = "with create_graph" if create_graph else "within another, or beside one on another thread,"
        raise error(RuntimeError, f"a backward pass {case} cannot average gradients; run it under no_sync()")
    listeners.on_communicate()  # a trace gives up here, before any rank is told
    turns = {leaf: uses[leaf] for leaf, owner in leaves.items() if owner in parameters}
    return Exchange(list(parameters.values()), buffers, turns, serials)  # type: ignore[arg-type]


def _require_same_everywhere(facts: list[str]) -> None:
    WORLD.agree("makes a DistributedDataParallel")
    pairs = zip_longest(WORLD.calls.bcast(facts), facts, fillvalue="nothing more")
    own = next((pair for pair in pairs if pair[0] != pair[1]), None)
    for rank, difference in enumerate(WORLD.calls.allgather(own)):
        if difference:
            raise error(
                RuntimeError, f"the models differ: rank 0 has {difference[0]}, and rank {rank} has {difference[1]}"
            )


class DistributedDataParallel(Module):
    """A model whose gradients `backward` averages over the ranks, in buckets of at most `bucket_cap_mb` MiB.

    Every rank starts with rank 0's parameters and buffers, and with `broadcast_buffers` takes its buffers after each
    backward pass too. A parameter that a rank did not use counts as zero there, whatever `find_unused_parameters` is.
    """

    def __init__(
        self,
        module: Module,
        *,
        broadcast_buffers: bool = True,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(module, Module):
            raise error(TypeError, f"expected an arrayx.nn.Module, not {type(module).__name__}")
        megabytes = 25 if bucket_cap_mb is None else bucket_cap_mb
        if not (isinstance(megabytes, int | float | Real) and 0 < float(megabytes) < math.inf):
            raise error(ValueError, f"bucket_cap_mb must be a positive number, not {shown(bucket_cap_mb)}")
        arrays = [*module.named_parameters(), *module.named_buffers()]
        if hollow := [name for name, x in arrays if x.device is META]:
            raise error(ValueError, f"{hollow[0]!r} is on 'meta'; give the model memory first, with to_empty()")
        self.module = module
        self._replica = _Replica(module, int(megabytes * 2**20), bool(broadcast_buffers), next(_serials))
        if WORLD.size == 1:
            return
        facts = [f"{self._replica.bucket_bytes} bytes in a bucket", f"broadcast_buffers={bool(broadcast_buffers)}"]
        for name, x in arrays:
            kind = "trainable" if x.requires_grad else "read-only" if x._read_only else "constant"
            facts.append(f"{name!r}, {kind} {x.dtype} of shape {x.shape}")
        try:
            _require_same_everywhere(facts)
        except BaseException:
            del self._replica  # which the traceback would keep listed
            raise
        copy_from_first_rank([*map(detach, module.parameters()), *self._replica.buffers()])

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the model. This does not communicate, so one rank may do it alone."""
        result = self.module(*args, **kwargs)
        if WORLD.size > 1:
            tracked = [x for x in flatten(result)[0] if is_array(x) and tape.TAPE.owns(x)]
            self._replica.outputs = {x._tracker.node.order for x in tracked} or self._replica.outputs
            for x in tracked:
                self._replica.live_until_reached(x._tracker.node)
        return result

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Within the block, backward passes only add to this rank's gradients. The next outside averages the sums."""
        before, self._replica.is_paused = self._replica.is_paused, True
        try:
            yield
        finally:
            self._replica.is_paused = before


if WORLD.size > 1:
    tape.exchange_for = _exchange_for
