/* All that the kernels need to know of OpenCL C. The rest of their text is plain C with overloaded mathematics.
 *
 * GROUP, LANES and HAS_F64 are defined before this. */

/* A product and a sum round apart, as they do in separate kernels. */
#pragma OPENCL FP_CONTRACT OFF

typedef char I8;
typedef short I16;
typedef int I32;
typedef long I64;
typedef uchar U8;
typedef ushort U16;
typedef uint U32;
typedef ulong U64;
typedef float F32;

#if HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double F64;
#else
#define double this_device_has_no_float64
#endif

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define HEAVY_KERNEL KERNEL
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define IN_SHARED __local /* of a pointer */
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP_ID ((I64)get_group_id(0))
#define LOCAL_ID ((I32)get_local_id(0))
#define GLOBAL_ID ((I64)get_global_id(0))
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#define bits_F32 as_uint
#define bits_F64 as_ulong
#define from_bits_F32 as_float
#define from_bits_F64 as_double
#define high_product mul_hi

/* Vectors, for devices on which one work item should take several elements. */
#define JOINED(a, b) a##b
#define WITH_LANES(name, lanes) JOINED(name, lanes)
#define VECTOR_F32 WITH_LANES(float, LANES)
#define VECTOR_F64 WITH_LANES(double, LANES)
#define LOAD_VECTOR(from) WITH_LANES(vload, LANES)(0, from)
#define STORE_VECTOR(to, vector) WITH_LANES(vstore, LANES)(vector, 0, to)
#define ANY_LANE any
