#include "ops/matrices.h"

#include <limits.h>
#include <string.h>

static bool check_matrices(ax_batch *batch, const ax_array *x, bool square) {
    if (x->ndim < 2) return ax_fail(AX_LINALG_ERROR, "needs at least 2 dimensions, not shape %s", AX_SHAPE(x));
    int64_t m = x->shape[x->ndim - 2], n = x->shape[x->ndim - 1];
    if (square && m != n) return ax_fail(AX_LINALG_ERROR, "needs square matrices, not shape %s", AX_SHAPE(x));
    if (ax_max(m, n) > INT_MAX || (m * n > INT_MAX && ax_has_data(x)))
        return ax_fail(AX_VALUE_ERROR, "a matrix of shape %s has more elements than LAPACK's 32-bit integers can count",
                       AX_SHAPE(x));
    if (ax_broadcast_into(&batch->shape, x->ndim - 2, x->shape)) return true;
    return ax_fail(AX_VALUE_ERROR, "the leading axes of shapes %s and %s could not be broadcast together",
                   AX_SHAPE(batch->x), AX_SHAPE(x));
}

void ax_plan_batch(ax_batch *batch, const ax_array *x, const ax_array *other, bool square) {
    *batch = (ax_batch){.x = x, .other = other};
    batch->result = ax_floating_or_default(other ? ax_promote(x->dtype, other->dtype) : x->dtype);
    batch->dtype = ax_computed_as(batch->result);
    batch->size = ax_itemsize(batch->dtype);
    batch->failed = !check_matrices(batch, x, square) || (other && !check_matrices(batch, other, false));
    if (!batch->failed) batch->m = x->shape[x->ndim - 2], batch->n = x->shape[x->ndim - 1];
}

void ax_add_output(ax_batch *batch, ax_dtype dtype, int ndim, int64_t rows, int64_t cols) {
    if (batch->failed) return;
    ax_ints shape = batch->shape;
    if (ndim > 0) shape.items[shape.count++] = rows;
    if (ndim > 1) shape.items[shape.count++] = cols;
    ax_array *out = ax_new(shape.count, shape.items, dtype, batch->x->device);
    batch->outputs.items[batch->outputs.count++] = out;
    batch->failed = !out;
}

void ax_set_identity(const ax_batch *batch, char *data, int64_t n) {
    _Alignas(AX_MAX_ITEMSIZE) char one[AX_MAX_ITEMSIZE];
    ax_kernels.cast[AX_U8][batch->dtype](1, one, &(uint8_t){1}, NULL, NULL);
    memset(data, 0, n * n * batch->size);
    ax_copy_plane(batch->size, 1, n, (ax_plane){data, 0, (n + 1) * batch->size}, (ax_plane){one, 0, 0});
}

typedef struct {
    const ax_batch *batch;
    const ax_array *inputs[2];
    ax_walk walk;
    bool (*factorize)(const ax_member *);
} run;

static ax_plane matrix_at(const ax_array *x, int64_t offset) {
    return (ax_plane){ax_data(x) + offset, x->strides[x->ndim - 2], x->strides[x->ndim - 1]};
}

static bool run_members(void *context, int64_t begin, int64_t end) {
    const run *r = context;
    const ax_batch *batch = r->batch;
    AX_SCRATCH char *a = ax_alloc(batch->size * batch->m * batch->n), *spare = ax_alloc(batch->spare_bytes);
    if (!a || !spare) return false;
    ax_member member = {batch, a, .spare = spare};
    int64_t bytes[3];
    for (int k = 0; k < batch->outputs.count; k++)
        bytes[k] = batch->outputs.items[k]->size / r->walk.size * ax_itemsize(batch->outputs.items[k]->dtype);
    ax_cursor at;
    for (ax_seek(&r->walk, begin, &at); begin < end; begin++, ax_advance(&r->walk, &at)) {
        ax_copy_plane(batch->size, batch->m, batch->n, ax_by_columns(batch, a, batch->m),
                      matrix_at(r->inputs[0], at.offsets[0]));
        if (r->inputs[1]) member.other = matrix_at(r->inputs[1], at.offsets[1]);
        for (int k = 0; k < batch->outputs.count; k++)
            member.outputs[k] = ax_data(batch->outputs.items[k]) + begin * bytes[k];
        if (!r->factorize(&member)) return false;
    }
    return true;
}

static bool run_all(ax_batch *batch, bool needs_blas, bool (*factorize)(const ax_member *)) {
    bool has_work = false;
    for (int k = 0; k < batch->outputs.count; k++) has_work |= ax_has_work(batch->outputs.items[k]);
    if (!has_work) return true;
    if (needs_blas && !(batch->blas = ax_open_blas(batch->dtype))) return false;
    AX_LOCAL ax_array *x = ax_converted(batch->x, batch->dtype);
    AX_LOCAL ax_array *other = batch->other ? ax_converted(batch->other, batch->dtype) : NULL;
    if (!x || (batch->other && !other)) return false;
    run r = {batch, {x, other}, .factorize = factorize};
    int64_t strides[2][AX_MAX_DIMS];
    for (int k = 0; k < 2; k++) ax_broadcast_strides(r.inputs[k] ? r.inputs[k] : x, batch->shape.count + 2, strides[k]);
    ax_plan_walk(&r.walk, batch->shape.count, batch->shape.items, 2, (const int64_t *[]){strides[0], strides[1]},
                 false);
    double area = (double)batch->m * (batch->n + (other ? other->shape[other->ndim - 1] : 0));
    double cost = (needs_blas ? 20000 : 1000) + area * (AX_COST_SCALAR + batch->size * ax_min(batch->m, batch->n));
    return ax_parallel(r.walk.size, cost, run_members, &r);
}

ax_results ax_run_batch(ax_batch *batch, bool needs_blas, bool (*factorize)(const ax_member *)) {
    ax_results *outputs = &batch->outputs;
    bool done = !batch->failed && run_all(batch, needs_blas, factorize);
    for (int k = 0; done && ax_is_half(batch->result) && k < outputs->count; k++)
        if (outputs->items[k]->dtype == AX_F32)
            done = (outputs->items[k] = ax_finish_as(outputs->items[k], batch->result)) != NULL;
    if (done) return *outputs;
    for (int k = 0; k < outputs->count; k++) ax_release(outputs->items[k]);
    return (ax_results){.count = -1};
}
