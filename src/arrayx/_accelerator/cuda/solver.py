"""Factorizations by cuSOLVER, one matrix at a time.

Matrices that are singular, not finite or badly scaled go to the CPU, which has the errors and the care for them.
"""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator import host
from arrayx._accelerator.cuda.libraries import AS_IS, DATA_TYPES, MOST_INT, TRANSPOSED, Library, Unsupported
from arrayx._accelerator.maps import copy_into
from arrayx._accelerator.memory import CORE, allocated, new_array
from arrayx._dtypes import float32, float64, int32, int64, promote, real_of, uint8
from arrayx._loops.rows import looped_as
from arrayx._standard.creation import tril, triu

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._accelerator.cuda.driver import CudaDriver
    from arrayx._accelerator.memory import Shape
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

# Each starts with its type, and a matrix ends in its pitch.
_MATRIX, _VECTOR = "int, uintptr_t, int64_t", "int, uintptr_t"
_WITH_WORKSPACES = {
    "potrf": f"int, int64_t, {_MATRIX}",
    "getrf": f"int64_t, int64_t, {_MATRIX}, uintptr_t",
    "geqrf": f"int64_t, int64_t, {_MATRIX}, {_VECTOR}",
    "syevd": f"int, int, int64_t, {_MATRIX}, {_VECTOR}",
    "gesvd": f"signed char, signed char, int64_t, int64_t, {_MATRIX}, {_VECTOR}, {_MATRIX}, {_MATRIX}",
}
_FORMING_Q = {"float32": "Sorgqr", "float64": "Dorgqr", "complex64": "Cungqr", "complex128": "Zungqr"}
DECLARATIONS = "".join(
    [
        "int cusolverDnCreate(uintptr_t *); int cusolverDnCreateParams(uintptr_t *);\n",
        f"int cusolverDnXgetrs(uintptr_t, uintptr_t, int, int64_t, int64_t, "
        f"{_MATRIX}, uintptr_t, {_MATRIX}, uintptr_t);\n",
        *[
            f"int cusolverDnX{name}_bufferSize(uintptr_t, uintptr_t, {_without}, int, size_t *, size_t *);\n"
            f"int cusolverDnX{name}(uintptr_t, uintptr_t, {args}, int, uintptr_t, size_t, void *, size_t, uintptr_t);\n"
            for name, args in _WITH_WORKSPACES.items()
            for _without in [args.removesuffix(", uintptr_t") if name == "getrf" else args]  # the pivots
        ],
        *[
            f"int cusolverDn{name}_bufferSize(uintptr_t, int, int, int, uintptr_t, int, uintptr_t, int *);\n"
            f"int cusolverDn{name}(uintptr_t, int, int, int, uintptr_t, int, uintptr_t, uintptr_t, int, uintptr_t);\n"
            for name in _FORMING_Q.values()
        ],
    ]
)
_LOWER, _UPPER = 0, 1
# The CPU is quicker for more matrices than this, if they have a shorter side than that.
_FEW, _SMALL = 16, 64


@cache
def _library(driver: CudaDriver) -> tuple[Library, int, int] | None:
    try:  # NOT_INITIALIZED, ARCH_MISMATCH and NOT_SUPPORTED
        library = Library(driver, "cusolver", "cusolverDn", DECLARATIONS, 2, {1, 4, 9})
        return library, library.handle("Create"), library.handle("CreateParams")
    except Unsupported:
        return None


class _Each:
    """An argument that is the address of each member of a dense stack in turn."""

    def __init__(self, x: Array, axes: int) -> None:
        self.x, self.step = x, math.prod(x.shape[x.ndim - axes :]) * x.itemsize

    def __getitem__(self, member: int) -> int:
        return int(self.x._block.buffer + self.x._offset + member * self.step)


def _matrix(x: Array) -> tuple[Any, ...]:
    return DATA_TYPES[x.dtype.name], _Each(x, 2), x.shape[-2]


def _vector(x: Array) -> tuple[Any, ...]:
    return DATA_TYPES[x.dtype.name], _Each(x, 1)


def _of(member: int, args: Sequence[Any]) -> list[Any]:
    return [arg[member] if type(arg) is _Each else arg for arg in args]


class _Batch:
    """The work for one row. Its matrices lie by columns."""

    def __init__(self, library: Library, handle: int, settings: int, shape: Shape, dtype: DType) -> None:
        self._library, self._handles, self.shape, self.dtype = library, (handle, settings), shape, dtype
        self.device, self._host_memory = library.driver.device, list[Any]()
        self.soundness: list[Array] = []  # each must be all true

    def vectors(self, length: int, dtype: DType) -> Array:
        return new_array((*self.shape, length), dtype, self.device)

    def matrices(self, rows: int, columns: int) -> Array:
        return new_array((*self.shape, columns, rows), self.dtype, self.device).mT

    def copied(self, x: Array) -> Array:
        return copy_into(self.matrices(*x.shape[-2:]), x)

    def _for_each(self, name: str, *args: Any) -> None:
        reports, driver = self.vectors(1, int32), self._library.driver
        copy_into(reports, 0)

        def work(buffers: Sequence[Any], words: bytes) -> None:
            for member in range(reports.size):
                self._library.call(name, *_of(member, (*args, _Each(reports, 1))))
            driver.after_library()

        driver.start(work, (), b"")
        self.soundness.append(reports == 0)

    def run(self, name: str, *args: Any, pivots: Sequence[_Each] = ()) -> None:
        ffi, computed = self._library.ffi, DATA_TYPES[self.dtype.name]
        sizes = ffi.new("size_t[2]")
        self._library.call(f"X{name}_bufferSize", *self._handles, *_of(0, args), computed, sizes, sizes + 1)
        on_device = _Each(new_array((sizes[0],), uint8, self.device), 1)
        self._host_memory.append(on_host := ffi.new("char[]", sizes[1] + 1))
        self._for_each(f"X{name}", *self._handles, *args, *pivots, computed, on_device[0], sizes[0], on_host, sizes[1])

    def factored(self, x: Array) -> tuple[Array, Array]:
        """Return LU factors, and pivots that count from 1."""
        factors, pivots = self.copied(x), self.vectors(min(x.shape[-2:]), int64)
        self.run("getrf", *x.shape[-2:], *_matrix(factors), pivots=[_Each(pivots, 1)])
        self.soundness.append(ops.isfinite(factors))
        return factors, pivots

    def solved(self, factors: Array, pivots: Array, sides: Array, shape: Shape, operation: int = AS_IS) -> Array:
        """`shape` is the result's. If there is one matrix, it takes the columns of all the sides at once."""
        n, is_vector = factors.shape[-1], sides.ndim == 1
        *batch, _, columns = (*shape, 1) if is_vector else shape
        y = copy_into(
            new_array((*batch, columns, n), self.dtype, self.device).mT, sides[:, None] if is_vector else sides
        )
        sizes = n, y.size // n // math.prod(self.shape)
        self._for_each("Xgetrs", *self._handles, operation, *sizes, *_matrix(factors), _Each(pivots, 1), *_matrix(y))
        return y[..., 0] if is_vector else y

    def form_q(self, q: Array, scales: Array) -> None:
        name, (m, n), size = _FORMING_Q[self.dtype.name], q.shape[-2:], self._library.ffi.new("int *")
        args = self._handles[0], m, n, scales.shape[-1], _Each(q, 2), m, _Each(scales, 1)
        self._library.call(f"{name}_bufferSize", *_of(0, args), size)
        workspace = _Each(new_array((size[0],), self.dtype, self.device), 1)
        self._for_each(name, *args, workspace[0], size[0])


def _cholesky(batch: _Batch, shape: Shape, x: Array, upper: bool) -> Sequence[Array]:
    batch.run("potrf", _UPPER if upper else _LOWER, x.shape[-1], *_matrix(factor := batch.copied(x)))
    return [triu(factor) if upper else tril(factor)]


def _solve(batch: _Batch, shape: Shape, x: Array, sides: Array) -> Sequence[Array]:
    return [batch.solved(*batch.factored(x), sides, shape)]


def _inv(batch: _Batch, shape: Shape, x: Array) -> Sequence[Array]:
    return _solve(batch, shape, x, ops.eye(x.shape[-1], dtype=batch.dtype, device=x.device))


def _triangular_solve(batch: _Batch, shape: Shape, x: Array, sides: Array, lower: bool, unit: bool) -> Sequence[Array]:
    """An upper triangle is its own LU factorization."""
    factors, n = batch.copied(triu(x.mT if lower else x)), x.shape[-1]
    if unit:
        copy_into(CORE.diagonal(factors, 0), 1)
    batch.soundness.append(CORE.diagonal(factors, 0) != 0)
    pivots = copy_into(batch.vectors(n, int64), ops.arange(1, n + 1, 1, dtype=int64, device=x.device))
    return [batch.solved(factors, pivots, sides, shape, TRANSPOSED if lower else AS_IS)]


def _pivoted_lu(batch: _Batch, shape: Shape, x: Array) -> Sequence[Array]:
    factors, pivots = batch.factored(x)
    return factors, pivots - 1


def _determinant(batch: _Batch, x: Array) -> tuple[Array, Array, Array]:
    """Return the sign, the diagonal with the sign of the exchanges, and the logarithms of its sizes."""
    factors, pivots = batch.factored(x)
    diagonal = ops.cast(CORE.diagonal(factors, 0), promote(batch.dtype, float64))
    is_exchanged = pivots != ops.arange(1, x.shape[-1] + 1, 1, dtype=int64, device=x.device)
    diagonal = ops.where(is_exchanged, -diagonal, diagonal)
    return ops.prod(ops.sign(diagonal), axis=-1), diagonal, ops.log(ops.abs(diagonal))


def _slogdet(batch: _Batch, shape: Shape, x: Array) -> Sequence[Array]:
    sign, _, logarithms = _determinant(batch, x)
    return sign, ops.sum(logarithms, axis=-1)


def _det(batch: _Batch, shape: Shape, x: Array) -> Sequence[Array]:
    sign, diagonal, logarithms = _determinant(batch, x)
    stays_in_range = ops.sum(ops.abs(logarithms), axis=-1) < 700  # in any order
    return [ops.where(stays_in_range, ops.prod(diagonal, axis=-1), sign * ops.exp(ops.sum(logarithms, axis=-1)))]


def _qr(batch: _Batch, shape: Shape, x: Array, mode: str) -> Sequence[Array]:
    (m, n), columns = x.shape[-2:], shape[-1]
    factors, scales, q = batch.copied(x), batch.vectors(k := min(m, n), batch.dtype), batch.matrices(m, columns)
    batch.run("geqrf", m, n, *_matrix(factors), *_vector(scales))
    copy_into(q[..., :k], factors[..., :k])
    copy_into(q[..., k:], 0)
    batch.form_q(q, scales)
    return q, triu(factors[..., :columns, :])


def _decomposed(batch: _Batch, x: Array, job: str) -> Sequence[Array]:
    """cuSOLVER takes no wide matrices."""
    m, n = x.shape[-2:]
    if m < n:
        v, values, u = _decomposed(batch, x.mT, job)
        return u.mT, values, v.mT
    u, vh = batch.matrices(m, {"A": m, "S": n, "N": 0}[job]), batch.matrices(n, n * (job != "N"))
    values = batch.vectors(n, real_of(batch.dtype))
    batch.run("gesvd", ord(job), ord(job), m, n, *_matrix(batch.copied(x)), *_vector(values), *_matrix(u), *_matrix(vh))
    return u, values, vh


def _eigen(batch: _Batch, x: Array, has_vectors: bool) -> Sequence[Array]:
    vectors, values = batch.copied(x), batch.vectors(x.shape[-1], real_of(batch.dtype))
    batch.run("syevd", int(has_vectors), _LOWER, x.shape[-1], *_matrix(vectors), *_vector(values))
    return [values, vectors][: 1 + has_vectors]


ROWS: dict[str, Callable[..., Sequence[Array]]] = {
    "cholesky": _cholesky,
    "solve": _solve,
    "inv": _inv,
    "triangular_solve": _triangular_solve,
    "pivoted_lu": _pivoted_lu,
    "slogdet": _slogdet,
    "det": _det,
    "qr": _qr,
    "svd": lambda batch, shape, x, is_full: _decomposed(batch, x, "A" if is_full else "S"),
    "svdvals": lambda batch, shape, x: _decomposed(batch, x, "N")[1:2],
    "eigh": lambda batch, shape, x: _eigen(batch, x, True),
    "eigvalsh": lambda batch, shape, x: _eigen(batch, x, False),
}


def _all(conditions: Sequence[Array]) -> bool:
    return bool(host.item(ops.all(ops.stack([ops.all(each) for each in conditions]))))


def _is_well_scaled(x: Array, dtype: DType) -> bool:
    """Return whether the squares of each matrix's largest elements are far from the ends of the range."""
    limit = 2.0 ** (40 if real_of(dtype) is float32 else 400)
    largest = ops.max(ops.abs(ops.cast(x, dtype)), axis=(-2, -1))
    return _all([largest > 1 / limit, largest < limit])


def run(driver: CudaDriver, name: str, plan: Any, given: tuple[Any, ...]) -> Any:
    if name not in ROWS:
        return None
    args, x, forms = given, given[0], plan if type(plan) is tuple else (plan,)
    shape, dtype = x.shape[:-2], x.dtype if x.dtype.kind == "c" else forms[0].dtype
    if name.endswith("solve"):
        dtype, shape = plan.dtype, () if math.prod(shape) == 1 else plan.shape[: -min(args[1].ndim, 2)]
        args = (x if shape else CORE.reshape(x, x.shape[-2:], False), *args[1:])
    is_crowd = math.prod(shape) > _FEW and min(x.shape[-2:]) < _SMALL
    is_huge = any(math.prod(each.shape[-2:]) > MOST_INT for each in (x, *forms))
    if is_crowd or is_huge or (found := _library(driver)) is None:
        return None
    batch = _Batch(*found, shape, looped_as(dtype))
    if x.size and forms[0].size and _is_well_scaled(x, batch.dtype):
        try:
            with driver.context.lock:  # as threads may not share a handle
                results = ROWS[name](batch, forms[0].shape, *args)
        except Unsupported:
            return None
        finally:
            driver.synchronize()  # before the workspaces on the host are freed
        if _all([*batch.soundness, *map(ops.isfinite, results)]):
            outs = tuple(copy_into(allocated(form, x.device), y) for form, y in zip(forms, results, strict=True))
            return outs if type(plan) is tuple else outs[0]
    return host.run(name, given, x.device, warns=False)
