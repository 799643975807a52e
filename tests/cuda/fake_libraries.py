"""Stand-ins for cuBLASLt, cuFFT and cuSOLVER, written from NVIDIA's documentation and computed by NumPy and LAPACK.

Each function takes its arguments through our own declarations, refuses what the documentation forbids, and works
in the stream's turn. They show that we lay out and read back the matrices rightly, but not that NVIDIA's code agrees.
"""

import itertools
import re
from types import SimpleNamespace

import cffi
import ml_dtypes
import numpy as np
import scipy.linalg
from cuda.bindings import driver as cu

_ffi = cffi.FFI()
_ffi.cdef("char *stand_in_memory(uint64_t, size_t); int cuLaunchHostFunc(uintptr_t, void *, uintptr_t);")
_driver = _ffi.dlopen("libcuda.so.1")
_TYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", 14: ml_dtypes.bfloat16}
_WORKSPACE = 1024
_objects, _numbers = {}, itertools.count(1)
calls, failures = [], []


def _report(kind, raised, traceback):
    failures.append(raised)


@_ffi.callback("void(uintptr_t)", onerror=_report)
def _run(number):
    with np.errstate(all="ignore"):
        _objects[number]()


def later(work, stream=0):
    _objects[number := next(_numbers)] = work
    assert not _driver.cuLaunchHostFunc(stream, _run, number)  # the bindings' own frees the call after one run


def memory(address, dtype, shape, steps=None):
    """Return device memory as an array. Without `steps` it is dense."""
    dtype = np.dtype(_TYPES.get(dtype, dtype))
    steps = steps or np.empty(shape, np.uint8).strides
    nbytes = dtype.itemsize * (1 + sum((n - 1) * step for n, step in zip(shape, steps, strict=True)))
    found = _driver.stand_in_memory(address, nbytes)
    assert found and address % dtype.itemsize == 0, "an argument is outside its allocation, or not aligned"
    return np.ndarray(shape, dtype, _ffi.buffer(found, nbytes), 0, [step * dtype.itemsize for step in steps])


def matrix(address, dtype, rows, columns, pitch):
    assert pitch >= max(rows, 1)
    return memory(address, dtype, (rows, columns), (1, pitch))


def spoil(address, nbytes):
    assert nbytes >= _WORKSPACE and address % 256 == 0
    memory(address, "u1", (nbytes,))[:] = 0xFF


def create(made, *args):
    made[0] = next(_numbers)
    _objects[made[0]] = {"args": args}


def destroy(handle):
    del _objects[handle]


def set_attribute(sizes):
    def function(handle, attribute, value, size):
        assert size == sizes[attribute]
        _objects[handle][attribute] = int.from_bytes(_ffi.buffer(value, size), "little")

    return function


class cublasLt:
    Create = MatmulDescCreate = MatrixLayoutCreate = MatmulPreferenceCreate = create
    MatmulDescDestroy = MatrixLayoutDestroy = MatmulPreferenceDestroy = destroy
    MatmulDescSetAttribute = set_attribute({3: 4, 4: 4})
    MatrixLayoutSetAttribute = set_attribute({5: 4, 6: 8})
    MatmulPreferenceSetAttribute = set_attribute({1: 8, 3: 4, 5: 4, 6: 4, 7: 4, 8: 4})

    def MatmulAlgoGetHeuristic(handle, product, a, b, c, d, wishes, room, choices, count):
        dtype, rows, *_ = _objects[a]["args"]
        allowed = {
            0: [(68, 0), (77, 0)],
            1: [(70, 1)],
            2: [(68, 0)],
            14: [(68, 0)],
            4: [(68, 4), (77, 4)],
            5: [(70, 5)],
        }
        assert _objects[product]["args"] in allowed[dtype] and {_objects[x]["args"][0] for x in (b, c, d)} == {dtype}
        choices.algo[0], choices.workspace, count[0] = wishes, _WORKSPACE * (rows % 2), 1

    def Matmul(
        handle, product, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algo, space, size, stream
    ):
        (compute, scale), wishes = _objects[product]["args"], _objects[_ffi.cast("uint64_t *", algo)[0]]
        scale, settings = np.dtype(_TYPES[scale]), dict(_objects[product])
        assert [np.frombuffer(_ffi.buffer(x, scale.itemsize), scale)[0] for x in (alpha, beta)] == [1, 0]
        assert (c, c_layout) == (d, d_layout) and not any(
            x % wishes.get(5 + i, 256) for i, x in enumerate((a, b, c, d))
        )
        layouts = [dict(_objects[layout]) for layout in (a_layout, b_layout, d_layout)]
        assert len({layout.get(5, 1) for layout in layouts}) == 1

        def stack(address, layout):
            dtype, rows, columns, pitch = layout["args"]
            assert pitch >= rows
            return memory(address, dtype, (layout.get(5, 1), rows, columns), (layout.get(6, 0), 1, pitch))

        def work():
            x, y, out = map(stack, (a, b, d), layouts)
            x, y = (np.ascontiguousarray(z.mT if settings.get(key) else z, scale) for z, key in ((x, 3), (y, 4)))
            if compute == 77:
                x, y = ((z.view(np.uint32) & ~np.uint32(0x1FFF)).view(scale) for z in (x, y))
            assert out.shape == (x @ y).shape
            out[...] = x @ y
            if layouts[0]["args"][1] % 2:
                spoil(space, size)

        later(work, stream)


class cufft:
    Create, Destroy = create, destroy

    def SetAutoAllocation(plan, is_automatic):
        _objects[plan]["is_automatic"] = is_automatic

    def XtMakePlanMany(plan, rank, n, inside, _, __, source, outside, ___, ____, result, count, size, computed):
        assert (
            rank == 1 and not (inside or outside or _objects[plan]["is_automatic"]) and computed == max(source, result)
        )
        _objects[plan]["form"], size[0] = (n[0], count, source, result), _WORKSPACE

    def SetWorkArea(plan, space):
        _objects[plan]["space"] = space

    def XtExec(plan, given, made, sign):
        (n, count, source, result), space = _objects[plan]["form"], _objects[plan]["space"]
        assert not (given | made) % np.dtype(_TYPES[max(source, result)]).itemsize and given != made

        def work():
            x = memory(given, source, (count, n // 2 + 1 if result < source else n))
            out = memory(made, result, (count, n // 2 + 1 if result > source else n))
            if result < source:
                assert not x[:, 0].imag.any() and (n % 2 or not x[:, -1].imag.any())
                out[...], x[...] = np.fft.irfft(x, n, norm="forward"), np.nan
            elif result > source:
                out[...] = np.fft.rfft(x)
            else:
                out[...] = np.fft.fft(x) if sign == -1 else np.fft.ifft(x, norm="forward")
            spoil(space, _WORKSPACE)

        later(work)


def lapack(name, a, *args, **options):
    return scipy.linalg.get_lapack_funcs(name, (a,))(a.copy("F"), *args, **options)


def with_workspaces(compute):
    def function(handle, settings, *args):
        *args, _, space, size, host, host_size, report = args

        def work():
            spoil(space, size)
            _ffi.buffer(host, host_size)[:] = bytes(_WORKSPACE)
            memory(report, "i4", (1,))[0] = compute(*args)

        later(work)

    return function


def forming_q(dtype):
    def function(handle, m, n, k, a, pitch, scales, space, size, report):
        assert m >= n >= k

        def work():
            q = matrix(a, dtype, m, n, pitch)
            q[...], _, memory(report, "i4", (1,))[0] = lapack("orgqr", q, memory(scales, dtype, (k,)))
            spoil(space, size * q.itemsize)

        later(work)

    return function


class cusolverDn:
    Create = CreateParams = create
    Sorgqr, Dorgqr, Cungqr, Zungqr = map(forming_q, (0, 1, 4, 5))

    def bufferSize(*args):
        for size in args:
            if isinstance(size, _ffi.CData):
                size[0] = _WORKSPACE

    @with_workspaces
    def Xpotrf(triangle, n, dtype, a, pitch):
        a = matrix(a, dtype, n, n, pitch)
        a[...], info = lapack("potrf", a, lower=triangle == 0, clean=False)
        return info

    @with_workspaces
    def Xgetrf(m, n, dtype, a, pitch, pivots):
        a = matrix(a, dtype, m, n, pitch)
        a[...], swaps, info = lapack("getrf", a)
        memory(pivots, "i8", swaps.shape)[:] = swaps + 1
        return info

    def Xgetrs(handle, settings, operation, n, sides, dtype, a, pitch, pivots, b_type, b, b_pitch, report):
        def work():
            y, swaps = matrix(b, b_type, n, sides, b_pitch), memory(pivots, "i8", (n,)) - 1
            y[...], memory(report, "i4", (1,))[0] = lapack("getrs", matrix(a, dtype, n, n, pitch), swaps, y, operation)

        later(work)

    @with_workspaces
    def Xgeqrf(m, n, dtype, a, pitch, scales_type, scales):
        a = matrix(a, dtype, m, n, pitch)
        a[...], memory(scales, scales_type, (min(m, n),))[:], _, info = lapack("geqrf", a)
        return info

    @with_workspaces
    def Xsyevd(has_vectors, triangle, n, dtype, a, pitch, values_type, values):
        a = matrix(a, dtype, n, n, pitch)
        memory(values, values_type, (n,))[:], vectors = np.linalg.eigh(a, "LU"[triangle])
        a[...] = vectors if has_vectors else np.nan
        return 0

    @with_workspaces
    def Xgesvd(job, right_job, m, n, dtype, a, pitch, values_type, values, u_type, u, u_pitch, v_type, vh, v_pitch):
        assert m >= n and job == right_job and u_pitch >= m and v_pitch >= n
        a = matrix(a, dtype, m, n, pitch)
        left, memory(values, values_type, (n,))[:], right = np.linalg.svd(a, chr(job) == "A")
        if chr(job) != "N":
            matrix(u, u_type, *left.shape, u_pitch)[...], matrix(vh, v_type, n, n, v_pitch)[...] = left, right
        a[...] = np.nan
        return 0


def opened(name, declarations):
    ffi, functions = cffi.FFI(), {}
    ffi.cdef(re.sub(r"int (cu\w+)\(", r"typedef int (*\1_t)(", declarations))
    library = {"cublasLt": cublasLt, "cufft": cufft, "cusolver": cusolverDn}[name]
    for declared in re.findall(r"int (cu\w+)\(", declarations):

        def function(*args, declared=declared):
            name = declared.removeprefix(library.__name__)
            assert int(cu.cuCtxGetCurrent()[1])
            calls.append(name)
            return getattr(library, name.rpartition("_")[2])(*args) or 0

        functions[declared] = ffi.callback(ffi.typeof(f"{declared}_t"), function, error=99, onerror=_report)
    return ffi, SimpleNamespace(**functions)
