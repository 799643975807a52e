#include "ops/matrices.h"

#include <limits.h>
#include <string.h>

#include "runtime/blas_gate.h"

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

typedef struct {
    const ax_batch *batch;
    const ax_array *inputs[2];
    ax_walk walk;
    int64_t output_bytes[3]; /* for each member */
    bool (*factorize)(const ax_member *);
    int64_t group, all, steps[2]; /* for bundles: their size, and the length and strides of the axis that they cut */
} run;

static ax_plane matrix_at(const ax_array *x, int64_t offset) {
    return x ? (ax_plane){ax_data(x) + offset, x->strides[x->ndim - 2], x->strides[x->ndim - 1]} : (ax_plane){0};
}

static void aim(ax_member *member, const run *r, const ax_cursor *at) {
    member->x = matrix_at(r->inputs[0], at->offsets[0]), member->other = matrix_at(r->inputs[1], at->offsets[1]);
    for (int k = 0; k < r->batch->outputs.count; k++)
        member->outputs[k] = ax_data(r->batch->outputs.items[k]) + at->offsets[2] * r->output_bytes[k];
}

static bool run_members(void *context, int64_t begin, int64_t end) {
    enum { WORK_MATRICES = 4 };
    const run *r = context;
    const ax_batch *batch = r->batch;
    int64_t m = batch->m, n = batch->n;
    AX_SCRATCH char *a = ax_alloc(ax_max(m * ax_padded_pitch(batch->dtype, n), n * ax_padded_pitch(batch->dtype, m)));
    AX_SCRATCH char *spare = a ? ax_alloc(batch->spare_bytes) : NULL;
    if (!spare || (batch->blas && !ax_has_room_for_blas(0))) return false;
    ax_member member = {batch, .a = a, .spare = spare};
    ax_cursor at;
    bool done = true;
    if (batch->blas) ax_enter_blas(WORK_MATRICES * sizeof(double _Complex) * m * n);
    for (ax_seek(&r->walk, begin, &at); done && begin < end; begin++, ax_advance(&r->walk, &at)) {
        aim(&member, r, &at);
        done = r->factorize(&member);
    }
    ax_leave_blas();
    return done;
}

static void fill_bundle(const ax_member *member, char *to, int64_t cols, ax_plane from, int64_t step) {
    int64_t size = member->batch->size, rows = member->batch->n, pitch = member->bundle.pitch;
    if (cols == 1) from.col = from.row;
    if (from.row == cols * from.col) cols *= rows, rows = 1;
    for (int64_t i = 0; i < rows; i++)
        ax_copy_plane(size, cols, member->bundle.count, (ax_plane){to + i * cols * pitch, pitch, size},
                      (ax_plane){from.data + i * from.row, from.col, step});
}

void ax_write_bundle(const ax_member *member, int64_t elements, char *from) {
    int64_t size = member->batch->size;
    ax_copy_plane(size, member->bundle.count, elements, ax_by_rows(member->batch, member->outputs[0], elements),
                  (ax_plane){from, size, member->bundle.pitch});
}

static bool run_bundles(void *context, int64_t begin, int64_t end) {
    const run *r = context;
    const ax_batch *batch = r->batch;
    int64_t n = batch->n, sides = batch->sides, size = batch->size, pitch = r->group * size;
    char *a = ax_thread_room(), *b = a + n * n * pitch;
    ax_member member = {batch, .bundle = {n, sides, 0, pitch, a, b, b + n * sides * pitch}, .step = r->steps[0]};
    ax_cursor at;
    for (ax_seek(&r->walk, begin, &at); begin < end; begin++, ax_advance(&r->walk, &at)) {
        aim(&member, r, &at);
        member.bundle.count = ax_min(r->group, r->all - at.index[0] * r->group);
        if (member.bundle.count < r->group) memset(a, 0, n * (n + sides) * pitch);
        fill_bundle(&member, a, n, member.x, r->steps[0]);
        if (batch->other) {
            fill_bundle(&member, b, sides, member.other, r->steps[1]);
        } else if (sides) {
            ax_plane ones = {b, (n + 1) * pitch, size};
            memset(b, 0, n * n * pitch);
            ax_write_real(batch->dtype, member.bundle.notes, 1);
            ax_copy_plane(size, n, r->group, ones, (ax_plane){member.bundle.notes, 0, 0});
        }
        if (!r->factorize(&member)) return false;
    }
    return true;
}

static bool run_in_bundles(run *r) {
    enum { BUNDLE_BYTES = 16 << 10 };
    const ax_batch *batch = r->batch;
    int64_t elements = batch->n * (batch->n + batch->sides) + 1, lanes = AX_ALIGNMENT / batch->size;
    int64_t vectors = ax_min(BUNDLE_BYTES / (elements * AX_ALIGNMENT), r->walk.shape[0] / lanes);
    r->group = ax_min(ax_max(vectors, 1) * lanes, AX_LARGEST_BUNDLE);
    r->steps[0] = r->walk.strides[0][0], r->steps[1] = r->walk.strides[0][1];
    r->all = ax_block_dimension(&r->walk, 0, r->group);
    return ax_parallel_interruptibly(r->walk.size, (double)r->group * batch->size * elements * (4 + batch->n),
                                     run_bundles, r);
}

static bool run_all(ax_batch *batch, ax_batching batching, bool (*factorize)(const ax_member *)) {
    bool has_work = false;
    for (int k = 0; k < batch->outputs.count; k++) has_work |= ax_has_work(batch->outputs.items[k]);
    if (!has_work) return true;
    if (!ax_reserve_room() || (batching == AX_WITH_LAPACK && !(batch->blas = ax_open_blas(batch->dtype)))) return false;
    AX_LOCAL ax_array *x = ax_converted(batch->x, batch->dtype);
    AX_LOCAL ax_array *other = batch->other ? ax_converted(batch->other, batch->dtype) : NULL;
    if (!x || (batch->other && !other)) return false;
    run r = {batch, {x, other}, .factorize = factorize};
    int64_t strides[3][AX_MAX_DIMS];
    for (int k = 0; k < 2; k++) ax_broadcast_strides(r.inputs[k] ? r.inputs[k] : x, batch->shape.count + 2, strides[k]);
    ax_row_major_strides(batch->shape.count, batch->shape.items, 1, strides[2]); /* counts the members */
    ax_plan_walk(&r.walk, batch->shape.count, batch->shape.items, 3,
                 (const int64_t *[]){strides[0], strides[1], strides[2]}, false);
    for (int k = 0; k < batch->outputs.count; k++)
        r.output_bytes[k] = batch->outputs.items[k]->size / r.walk.size * ax_itemsize(batch->outputs.items[k]->dtype);
    if (batching == AX_IN_BUNDLES) return run_in_bundles(&r);
    double area = (double)batch->m * (batch->n + batch->sides);
    double cost = 20000 + area * (AX_COST_SCALAR + batch->size * ax_min(batch->m, batch->n));
    return ax_parallel_interruptibly(r.walk.size, cost, run_members, &r);
}

ax_results ax_run_batch(ax_batch *batch, ax_batching batching, bool (*factorize)(const ax_member *)) {
    ax_results *outputs = &batch->outputs;
    bool done = !batch->failed && run_all(batch, batching, factorize);
    for (int k = 0; done && ax_is_half(batch->result) && k < outputs->count; k++)
        if (outputs->items[k]->dtype == AX_F32)
            done = (outputs->items[k] = ax_finish_as(outputs->items[k], batch->result)) != NULL;
    if (done) return *outputs;
    for (int k = 0; k < outputs->count; k++) ax_release(outputs->items[k]);
    return (ax_results){.count = -1};
}
