"""Matrix products."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.folds import Launch, fold_into
from arrayx._accelerator.maps import as_type, copy_into
from arrayx._accelerator.memory import CORE, Shape, allocated, new_array, walk
from arrayx._accelerator.sources import kernel_from
from arrayx._dtypes import int64
from arrayx._loops.nest import Nest, strides_over
from arrayx._loops.rows import looped_as

if TYPE_CHECKING:
    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

_FEWEST_TERMS = 256  # that are worth a part of their own
_THIN = 2  # rows or columns, which would leave most of a tile idle


class _Tile(NamedTuple):
    """The macros of `kernels/product.h`."""

    ACROSS: int
    ROWS: int
    COLUMNS: int
    DEPTH: int
    LANES: int = 1

    def shape(self, group: int) -> tuple[int, int]:
        return group // self.ACROSS * self.ROWS, self.ACROSS * self.COLUMNS * self.LANES


def _tile(tuning: Tuning, dtype: DType) -> _Tile:
    lanes = min(16, tuning.vector_bytes // dtype.itemsize)
    if tuning.is_serial and dtype.kind == "f" and 1 < lanes <= 2 * tuning.team:
        tile = _Tile(1, 8 if tuning.vector_bytes >= 64 else 4, 2, 64, lanes)  # whose sums fill the registers
    else:
        side = 4 if dtype.itemsize <= 8 and not tuning.is_serial else 2
        tile = _Tile(1 << tuning.team.bit_length() // 2, side, side, 16)
    while (
        sum(tile.shape(tuning.team)) + 2
    ) * tile.DEPTH * dtype.itemsize > tuning.local_bytes and tile.LANES < tile.DEPTH:
        tile = tile._replace(DEPTH=tile.DEPTH // 2)
    return tile


@cache
def _kernel(driver: Driver, tuning: Tuning, dtype: DType, rank: int) -> Kernel:
    def sizes(tuning: Tuning) -> dict[str, int]:
        return {"GROUP": tuning.team, **_tile(tuning, dtype)._asdict()}

    return kernel_from(driver, "walk.h panels.h product.h", dtypes=(dtype,), sizes=sizes, RANK=rank, OPERANDS=2)


@lru_cache(1024)
def _sum_of_products(driver: Driver, tuning: Tuning, dtype: DType, shape: Shape, *strides: Shape) -> Launch:
    nest = Nest(shape)
    product = nest.apply("multiply", dtype, *[nest.read(dtype, each) for each in strides])
    nest.add("sum", dtype, product, axes=(len(shape) - 1,))
    return Launch(driver, nest)


def _is_slight(m: int, n: int, terms: int) -> bool:
    return min(m, n) <= _THIN or m * n * terms <= 512


def multiply_into(out: Array, a: Array, b: Array) -> None:
    """Store the products of two stacks of matrices in a new row-major array. All three have the same dtype."""
    driver, (*batch, m, n), terms = out._block.driver, out.shape, a.shape[-1]
    tuning, (first, second) = driver.tuning, (strides_over(x.shape, x._strides, out.ndim) for x in (a, b))
    if _is_slight(m, n, terms) and out.size * terms >= tuning.least_specialised:
        strides = (*first[:-1], 0, first[-1]), (*second[:-2], 0, second[-1], second[-2])
        _sum_of_products(driver, tuning, out.dtype, (*out.shape, terms), *strides)((a, b), b"", out)
        return
    rank, layout = walk(out.shape, (first, second), range(len(batch)))
    kernel, matrices = _kernel(driver, tuning, out.dtype, rank), math.prod(batch)
    height, width = _tile(kernel.tuning, out.dtype).shape(kernel.group)
    tiles = matrices * -(-m // height) * -(-n // width)
    # Few tiles would leave units idle, so their terms are shared out.
    share = max(_FEWEST_TERMS, -(-terms // -(-2 * tuning.units // tiles)))
    parts = -(-terms // share)
    partials = out if parts == 1 else new_array((parts, *out.shape), out.dtype, out.device)
    factors = m, first[-2], first[-1], n, second[-1], second[-2]
    words = packed([terms, share, parts, matrices, *factors, a._offset, b._offset, *layout])
    kernel(parts * tiles * kernel.group, [x._block.buffer for x in (partials, a, b)], words)
    if parts > 1:
        fold_into(out, "sum", partials, (0,))


def matmul(x1: Array, x2: Array) -> Array:
    out = allocated(CORE.matmul(x1, x2), x1.device)
    if not (x1.size and x2.size):
        return copy_into(out, 0)
    a, b = x1[None] if x1.ndim == 1 else x1, x2[:, None] if x2.ndim == 1 else x2
    shape = *out.shape[: out.ndim - (x1.ndim > 1) - (x2.ndim > 1)], a.shape[-2], b.shape[-1]
    is_floating, driver = out.dtype.kind in "fc", out._block.driver
    if (
        is_floating
        and not _is_slight(shape[-2], shape[-1], a.shape[-1])
        and driver.multiply(CORE.reshape(out, shape, False), a, b)
    ):
        return out
    dtype = looped_as(out.dtype) if is_floating else int64
    sums = out if out.dtype is dtype else new_array(out.shape, dtype, out.device)
    multiply_into(CORE.reshape(sums, shape, False), as_type(a, dtype), as_type(b, dtype))
    return out if sums is out else copy_into(out, sums)


ROWS = (matmul,)
