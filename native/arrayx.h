/* The C interface of the core. cffi reads this file as it stands, less its preprocessor lines.
 *
 * Ownership: arguments are borrowed and must outlive the call. Each array returned is a new descriptor that
 * the caller passes to ax_release. A descriptor has one owner; the storage under it is reference-counted.
 *
 * Errors: a function that fails returns NULL, or a result marked as failed, and leaves the cause in the
 * calling thread's error record. It has then written to none of its arguments.
 *
 * A pointer to a dtype, an integer, a list of integers or a flag may be NULL where the op table gives the
 * parameter a default of None.
 */
#ifndef ARRAYX_H
#define ARRAYX_H

#include <stdbool.h>
#include <stdint.h>

enum { AX_MAX_DIMS = 64 };

/* Devices from 0 up are logical CPUs. On a negative device arrays have no bytes, and every entry point plans
 * its result (dtype, shape, strides) without running. Those below AX_META are accelerators, whose storage is a block
 * that only their backend can read. */
enum { AX_META = -1 };

typedef enum {
    AX_BOOL,
    AX_I8,
    AX_I16,
    AX_I32,
    AX_I64,
    AX_U8,
    AX_U16,
    AX_U32,
    AX_U64,
    AX_F16,
    AX_BF16,
    AX_F32,
    AX_F64,
    AX_C64,
    AX_C128,
    AX_DTYPE_COUNT
} ax_dtype;

/* The kinds of number, from narrowest to widest. */
typedef enum { AX_BOOLEAN, AX_INTEGER, AX_REAL, AX_COMPLEX } ax_kind;

typedef struct ax_array ax_array;

/* A number with a kind but no dtype, as in Python. */
typedef struct {
    ax_kind kind;
    bool negative;     /* an integer below zero */
    bool huge;         /* an integer that fits neither int64 nor uint64 */
    bool failed;       /* as a result: there is no value */
    uint64_t bits;     /* a boolean, or an integer in two's complement */
    double real, imag; /* set for every kind */
} ax_scalar;

typedef struct {
    const ax_array *array; /* NULL if the operand is the scalar */
    ax_scalar scalar;
} ax_operand;

/* A shape, or a list of axes. */
typedef struct {
    int count;
    int64_t items[AX_MAX_DIMS];
} ax_ints;

/* A list of arrays that stays in the caller's own container. */
typedef struct {
    int64_t count;
    const void *container;
    const ax_array *(*at)(const void *container, int64_t index);
} ax_arrays;

typedef enum { AX_KEY_INDEX, AX_KEY_SLICE, AX_KEY_NEW_AXIS, AX_KEY_ELLIPSIS } ax_key_kind;

typedef struct {
    ax_key_kind kind;
    int64_t start, stop, step; /* an index is in `start`; a slice's open ends are INT64_MIN or INT64_MAX */
} ax_key_part;

/* There is room to index every axis and to add as many again. */
enum { AX_MAX_KEY = 129 };

typedef struct {
    int count;
    ax_key_part parts[AX_MAX_KEY];
} ax_key;

/* Several arrays, or none after a write. `count` is -1 on failure. */
typedef struct {
    int count;
    ax_array *items[3];
} ax_results;

/* Entry points: one for each row of the op table, which documents them. */

#include "generated/prototypes.h"

/* `x[key]` and `x[key] = value`, each in one call: `subview`, and then a copy if that is one element, or `assign`. */
ax_array *ax_read(const ax_array *x, const ax_key *key);
ax_results ax_write(const ax_array *x, const ax_key *key, const ax_operand *value);

/* The row `ranked`, which may reorder each line of `x`, and makes its zeros positive. */
ax_array *ax_ranked_in_place(const ax_array *x, const ax_array *ranks);

/* Quicker ways to what compositions of rows give, for arrays in the host's memory that nothing tracks. Each `op` names
 * an elementwise row of two operands that keeps the dtype. The first is the row `accumulate`, with that in place of
 * `add`. The second folds the first axis from each start up to the next, and the third gives its running folds. */
ax_results ax_combine_at(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value,
                         const char *op);
ax_array *ax_fold_runs(const ax_array *x, const ax_array *starts, const char *op, bool is_reorderable);
ax_array *ax_scan_in_order(const ax_array *x, const char *op);

/* Likewise an elementwise row of the first `count` operands, and then `assign`, with no array between. */
ax_results ax_compute_into(const ax_array *x, const char *op, int64_t count, const ax_operand *x1,
                           const ax_operand *x2);

/* The two uint64 with which `philox` starts each of `count` draws, from `draw` on, as two rows on the first CPU. */
ax_array *ax_philox_heads(int64_t key, int64_t draw, int64_t count);

/* The runtime. */

/* Chooses the kernels, once, before any other call: those of the named instruction set, or the best that the
 * CPU has if the name is empty. Returns false if the name is unknown or the CPU lacks it. */
bool ax_select_isa(const char *name);
void ax_use_extensions(bool uses); /* whether the next choice takes the CPU's dot-product instructions */
const char *ax_isa_name(void);
const char *ax_available_isas(void); /* separated by spaces, best first */

/* The BLAS library's description of itself. Loads it. */
const char *ax_blas_description(void);

enum { AX_MAX_THREADS = 256 };
void ax_set_thread_count(int count);
int ax_thread_count(void);

typedef enum { AX_LIVE_BYTES, AX_PEAK_BYTES, AX_CACHED_BYTES, AX_CACHE_LIMIT } ax_memory_figure;
int64_t ax_memory_stat(int figure);
void ax_empty_cache(void);
void ax_set_cache_limit(int64_t bytes);

/* Says how much memory the process may use, and sets the limit of the cache to suit. */
void ax_set_usable_memory(int64_t bytes);

/* Checks that so many bytes could be allocated now, by the host or another library. Fails as an allocation does. */
ax_results ax_require_memory(int64_t bytes);

/* For tests: lets `after` attempts to allocate pass, and refuses the next `count`. Returns how many were refused since
 * the last call. */
int64_t ax_refuse_allocations(int64_t after, int64_t count);

/* The real dtype of a result that no operand determines. */
void ax_set_default_float(const ax_dtype *dtype);
int ax_default_float(void);

/* The dtype that holds both dtypes, and the one that a dtype takes on beside a scalar. */
int ax_promote_dtypes(const ax_dtype *a, const ax_dtype *b);
int ax_promote_scalar(const ax_dtype *dtype, const ax_scalar *scalar);

#endif
