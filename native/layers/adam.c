/* One step of Adam, in one pass over its arrays. */
#include "layers/operands.h"

enum { PEAK = 3, GRADIENT, ARRAYS };

typedef struct {
    ax_precision precision;
    const ax_adam *adam;
    ax_array *dense[ARRAYS];
} job;

static void release_arrays(job *j) {
    for (int i = 0; i < ARRAYS; i++) ax_release(j->dense[i]);
}

static bool step(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    void *rows[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) rows[i] = j->dense[i] ? ax_data(j->dense[i]) + begin * j->precision.size : NULL;
    j->precision.kernels->adam(end - begin, rows, j->adam);
    return true;
}

bool ax_adam_step(const ax_array *const *arrays, const ax_adam *adam) {
    const char *names[] = {"the parameter", "exp_avg", "exp_avg_sq", "the peak", "the gradient"};
    __attribute__((cleanup(release_arrays))) job j = {.adam = adam};
    const ax_array *param = arrays[0];
    if (!AX_PRECISION_OF(&j.precision, param)) return false;
    for (int i = 0; i < ARRAYS; i++) {
        const ax_array *x = arrays[i];
        if (!x) continue;
        if (x->dtype != j.precision.result)
            return ax_fail(AX_TYPE_ERROR, "the arrays must have one floating dtype, and %s has %s", names[i],
                           ax_dtype_name(x->dtype));
        if (!ax_require_shape(x, names[i], param->ndim, param->shape) || (i != GRADIENT && !ax_require_writable(x)))
            return false;
        bool overlaps = false;
        for (int k = 0; k < i; k++) overlaps |= arrays[k] && ax_may_overlap(arrays[k], x);
        if (!(j.dense[i] = overlaps ? ax_copy(x, j.precision.computed, true) : ax_dense(x, j.precision.computed)))
            return false;
    }
    if (!ax_has_work(param)) return true;
    ax_parallel(param->size, 12 * j.precision.size, step, &j);
    for (int i = 0; i < GRADIENT; i++)
        if (arrays[i] && j.dense[i]->storage != arrays[i]->storage) ax_copy_into(arrays[i], j.dense[i]);
    return true;
}
