/* All that the kernels need to know of CUDA C++. NVRTC has the mathematics built in, so no header is included.
 *
 * GROUP, LANES and HAS_F64 are defined before this. */

typedef signed char I8;
typedef short I16;
typedef int I32;
typedef long long I64;
typedef unsigned char U8;
typedef unsigned short U16;
typedef unsigned U32;
typedef unsigned long long U64;
typedef float F32;
typedef double F64;

#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP)
#define HEAVY_KERNEL extern "C" __global__ void __launch_bounds__(GROUP, 1) /* which may take every register */
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define IN_SHARED /* of a pointer */
#define BARRIER() __syncthreads()
#define GROUP_ID ((I64)blockIdx.x)
#define LOCAL_ID ((I32)threadIdx.x)
#define GLOBAL_ID (GROUP_ID * GROUP + LOCAL_ID)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#define bits_F32 __float_as_uint
#define bits_F64(x) ((U64)__double_as_longlong(x))
#define from_bits_F32 __uint_as_float
#define from_bits_F64(bits) __longlong_as_double(bits)
#define INFINITY from_bits_F32(0x7f800000)
#define NAN from_bits_F32(0x7fc00000)

FUNCTION U32 high_product(U32 a, U32 b) { return __umulhi(a, b); }
FUNCTION U64 high_product(U64 a, U64 b) { return __umul64hi(a, b); }
FUNCTION bool isnormal(F32 x) { return fabs(x) >= 0x1p-126f && isfinite(x); }
FUNCTION bool isnormal(F64 x) { return fabs(x) >= 0x1p-1022 && isfinite(x); }

/* CUDA's own may round the largest float up to infinity. */
template <class Real> FUNCTION Real hypotenuse(Real x, Real y) {
    Real most = fmax(fabs(x), fabs(y));
    return fmin(fabs(x), fabs(y)) < most * 0x1p-30f ? most : hypot(x, y);
}
#define hypot hypotenuse

#define HAS_F16_CASTS
FUNCTION F32 widen_F16(U16 x) {
    F32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
    return wide;
}

FUNCTION U16 narrow_F16(F32 x) {
    U16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
    return narrow;
}

/* Returns the value of the thread whose place in the warp differs from this one's by the bits of `distance`. */
#define WARP 32
template <class Value> FUNCTION Value exchanged(Value x, I32 distance) {
    union {
        Value value;
        U32 words[(sizeof(Value) + 3) / 4];
    } parts = {};
    parts.value = x;
    UNROLL for (U32 &word : parts.words) word = __shfl_xor_sync(~0u, word, distance);
    return parts.value;
}
