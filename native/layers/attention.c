/* Scaled dot-product attention, a block of queries at a time, so that the scores are never all in memory. The backward
 * pass computes them again. */
#include <string.h>

#include "dense/halves.h"
#include "dense/multiply.h"
#include "layers/operands.h"

enum { MOST_QUERIES = 132, FEWEST_QUERIES = 24, FETCHED_KEYS = 256, SCORE_BYTES = 512 << 10 };
enum { QUERY, KEY, VALUE, MASK, CHANGE, OUT, TO_QUERY = OUT, TO_KEY, TO_VALUE, ARRAYS };

typedef struct {
    ax_precision precision;
    ax_array *arrays[ARRAYS];
    int64_t queries, keys, depth, width, block, blocks;
    double scale;
    bool causal, is_joined;
} job;

static void release_arrays(job *j) {
    for (int i = 0; i < ARRAYS; i++) ax_release(j->arrays[i]);
}

/* One head's matrix. Only a mask can have an axis of length 1 where the queries do not, and then its stride is 0. */
static ax_plane matrix_at(const job *j, int which, int64_t head) {
    const ax_array *x = j->arrays[which];
    char *data = ax_data(x);
    for (int d = x->ndim - 3 - j->is_joined; d >= 0; head /= x->shape[d--]) data += head % x->shape[d] * x->strides[d];
    const bool has_heads_for_rows = j->is_joined && which != KEY && which != VALUE;
    return (ax_plane){data, x->strides[x->ndim - 2 - has_heads_for_rows], x->strides[x->ndim - 1]};
}

static void multiply(const job *j, int64_t m, int64_t n, int64_t k, ax_plane a, ax_plane b, ax_plane c, bool adds) {
    ax_multiply(j->precision.computed, (ax_product){m, n, k, a, b, c, .update = adds ? AX_ADD : AX_SET});
}

/* Sets `c`, where `b` is of the keys or the values, which a forward pass may have left in half precision. */
static bool multiply_by(const job *j, int which, int64_t m, int64_t n, int64_t k, ax_plane a, ax_plane b, ax_plane c) {
    const ax_dtype stored = j->arrays[which]->dtype;
    const bool takes_dots = stored == AX_F32 && m <= AX_FEW_TOKENS && n >= FEWEST_QUERIES && k >= AX_UNIT && b.row == 4;
    if (ax_is_half(stored) || takes_dots)
        return ax_multiply_halves((ax_product){m, n, k, a, b, c, .update = AX_SET}, AX_F32, stored, AX_F32);
    multiply(j, m, n, k, a, b, c, false);
    return true;
}

/* The attention weights of `rows` queries from `first` on, over the first `keys` keys. */
static bool weigh(const job *j, int64_t head, int64_t first, int64_t rows, int64_t keys, ax_plane weights) {
    ax_plane mask = j->arrays[MASK] ? matrix_at(j, MASK, head) : (ax_plane){0};
    if (!j->depth) memset(weights.data, 0, rows * weights.row);
    if (!multiply_by(j, KEY, rows, keys, j->depth, ax_plane_from(matrix_at(j, QUERY, head), first, 0),
                     ax_transposed(matrix_at(j, KEY, head)), weights))
        return false;
    for (int64_t i = 0; i < rows; i++)
        j->precision.kernels->mask_scores(keys, j->causal ? ax_min(keys, first + i + 1) : keys,
                                          weights.data + i * weights.row, j->scale,
                                          mask.data ? mask.data + (first + i) * mask.row : NULL);
    j->precision.kernels->softmax(rows, keys, weights.data, weights.data, AX_ATTENTION_WEIGHTS, NULL);
    return true;
}

static bool attend(const job *j, int64_t head, int64_t first, char *scratch) {
    int64_t rows = ax_min(j->block, j->queries - first), size = j->precision.size;
    int64_t keys = j->causal ? ax_min(j->keys, first + rows) : j->keys;
    ax_plane weights = {scratch, keys * size, size}, values = matrix_at(j, VALUE, head);
    ax_plane out = ax_plane_from(matrix_at(j, OUT, head), first, 0);
    for (int64_t i = 0; rows <= AX_FEW_TOKENS && i < ax_min(keys, FETCHED_KEYS); i++) /* a cache's are far away */
        for (int64_t at = 0; at < j->width * values.col; at += AX_ALIGNMENT)
            __builtin_prefetch(values.data + i * values.row + at, 0, 2);
    if (!weigh(j, head, first, rows, keys, weights)) return false;
    if (!j->arrays[CHANGE]) return multiply_by(j, VALUE, rows, j->width, keys, weights, values, out);
    ax_plane scores = ax_plane_from(weights, rows, 0), change = ax_plane_from(matrix_at(j, CHANGE, head), first, 0);
    multiply(j, keys, j->width, rows, ax_transposed(weights), change, matrix_at(j, TO_VALUE, head), true);
    multiply(j, rows, keys, j->width, change, ax_transposed(values), scores, false);
    j->precision.kernels->softmax_backward(rows, keys, scores.data, scores.data, weights.data, false, j->scale);
    multiply(j, rows, j->depth, keys, scores, matrix_at(j, KEY, head), out, false);
    multiply(j, keys, j->depth, rows, ax_transposed(scores), ax_plane_from(matrix_at(j, QUERY, head), first, 0),
             matrix_at(j, TO_KEY, head), true);
    return true;
}

/* An item is one block, or in the backward pass a whole head, whose blocks all add to the same keys and values. */
static bool attend_items(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    int64_t each = j->arrays[CHANGE] ? j->blocks : 1;
    AX_SCRATCH char *scratch = ax_alloc((j->arrays[CHANGE] ? 2 : 1) * j->block * j->keys * j->precision.size);
    for (int64_t block = begin * each; scratch && block < end * each; block++) {
        int64_t head = block / j->blocks, first = block % j->blocks * j->block;
        for (int which = TO_KEY; j->arrays[CHANGE] && !first && which <= TO_VALUE; which++) {
            ax_plane sums = matrix_at(j, which, head);
            for (int64_t i = 0; i < j->keys; i++)
                memset(sums.data + i * sums.row, 0, (which == TO_KEY ? j->depth : j->width) * sums.col);
        }
        if (!attend(j, head, first, scratch) || !ax_carry_on()) return false;
    }
    return scratch != NULL;
}

/* Rows of `width` that lie in memory in the order of those of `like`, so that joining the heads again costs nothing. */
static ax_array *new_rows_like(const ax_array *like, int64_t width, ax_dtype dtype) {
    int last = like->ndim - 1;
    ax_window window;
    ax_array *shape = ax_open_window(&window, like);
    shape->shape[last] = width;
    ax_array *x = ax_new(like->ndim, shape->shape, dtype, like->device);
    for (int i = 0; x && i < last; i++) {
        x->strides[i] = ax_max(width, 1) * ax_itemsize(dtype);
        for (int k = 0; k < last; k++)
            if (like->strides[k] < like->strides[i] || (like->strides[k] == like->strides[i] && k > i))
                x->strides[i] *= ax_max(like->shape[k], 1);
    }
    return x;
}

/* The mask with dense rows, broadcast to the shape of the scores. */
static ax_array *spread_mask(const ax_array *mask, int ndim, const int64_t *scores, ax_dtype dtype) {
    if (!ax_broadcasts_to(mask, ndim, scores))
        return ax_null(AX_VALUE_ERROR, "a mask of shape %s does not broadcast to the scores, of shape %s",
                       AX_SHAPE(mask), AX_DIMS(ndim, scores));
    ax_window window;
    ax_array *own = ax_open_window(&window, mask);
    ax_broadcast_strides(mask, own->ndim = ndim, own->strides);
    own->size = 1;
    for (int i = 0; i < ndim; i++)
        own->size *= own->shape[i] = own->strides[i] || i == ndim - 1 ? scores[i] : ax_min(scores[i], 1);
    AX_LOCAL ax_array *dense = ax_dense(own, dtype);
    if (dense) ax_broadcast_strides(dense, ndim, own->strides);
    return dense ? ax_view(dense, ndim, scores, own->strides, 0) : NULL;
}

/* Many queries repay widening the keys and the values once. A few read them as they are. */
static ax_dtype read_as(const job *j, const ax_array *const *given, int which) {
    const bool is_kept = which != QUERY && !given[CHANGE] && j->queries <= MOST_QUERIES && j->depth &&
                         j->keys >= FEWEST_QUERIES && j->precision.computed == AX_F32;
    return is_kept && ax_is_half(given[which]->dtype) ? given[which]->dtype : j->precision.computed;
}

static bool prepare(job *j, const ax_array *const *given) {
    const ax_array *query = given[QUERY];
    ax_dtype dtype = j->precision.computed;
    int ndim = query->ndim;
    if (!ax_require_axes(query, "the query", 2, AX_MAX_DIMS) || !ax_require_axes(given[KEY], "the key", ndim, ndim) ||
        !ax_require_axes(given[VALUE], "the value", ndim, ndim))
        return false;
    j->queries = query->shape[ndim - 2], j->depth = query->shape[ndim - 1];
    j->keys = given[KEY]->shape[ndim - 2], j->width = given[VALUE]->shape[ndim - 1];
    const char *names[] = {"the query", "the key", "the value", "the mask", "the cotangent"};
    const int64_t ends[][2] = {{j->queries, j->depth},
                               {j->keys, j->depth},
                               {j->keys, j->width},
                               {j->queries, j->keys},
                               {j->queries, j->width}};
    for (int i = QUERY; i <= CHANGE; i++) {
        int64_t shape[AX_MAX_DIMS];
        memcpy(shape, query->shape, ndim * sizeof *shape), memcpy(shape + ndim - 2, ends[i], sizeof *ends);
        if (!given[i]) continue;
        if (i == MASK)
            j->arrays[i] = ax_check_shape(ndim, shape, dtype) ? spread_mask(given[i], ndim, shape, dtype) : NULL;
        else
            j->arrays[i] =
                ax_require_shape(given[i], names[i], ndim, shape) ? ax_converted(given[i], read_as(j, given, i)) : NULL;
        if (!j->arrays[i]) return false;
    }
    if (!given[CHANGE]) return (j->arrays[OUT] = new_rows_like(query, j->width, dtype)) != NULL;
    for (int i = QUERY; i <= VALUE; i++)
        if (!(j->arrays[TO_QUERY + i] = new_rows_like(given[i], ends[i][1], dtype))) return false;
    return true;
}

/* Heads with one query each, which share their keys and values, are the queries of one head. */
static void join_heads(job *j) {
    const int head = j->arrays[QUERY]->ndim - 3;
    if (head < 0 || j->queries != 1 || j->causal || j->arrays[CHANGE] || j->arrays[KEY]->strides[head] ||
        j->arrays[VALUE]->strides[head])
        return;
    j->queries = j->arrays[QUERY]->shape[head], j->is_joined = true;
}

static bool run(job *j) {
    const ax_array *values = j->arrays[VALUE];
    if (!ax_has_work(values) || !j->queries) {
        for (int i = OUT; i < ARRAYS && j->arrays[i]; i++) ax_fill(j->arrays[i], ax_real_scalar(0));
        return true;
    }
    join_heads(j);
    int64_t heads = values->size / (j->keys * j->width) / (j->is_joined ? j->queries : 1), size = j->precision.size;
    int64_t most = ax_max(FEWEST_QUERIES, ax_min(SCORE_BYTES / size / j->keys, MOST_QUERIES));
    j->block = ax_min(j->queries, ax_round_up(ax_ceil_div(j->queries, ax_ceil_div(j->queries, most)), 6));
    j->blocks = ax_ceil_div(j->queries, j->block);
    if (!ax_check_shape(3, (int64_t[]){2, j->block, j->keys}, j->precision.computed) || !ax_reserve_room())
        return false;
    double cost = (double)size * j->keys * ((j->depth + j->width) * (1 + j->block / 16.0) + 16 * j->block) + 1000;
    return j->arrays[CHANGE] ? ax_parallel_interruptibly(heads, 2.5 * cost * j->blocks, attend_items, j)
                             : ax_parallel_interruptibly(heads * j->blocks, cost, attend_items, j);
}

ax_results ax_attention(const ax_array *g, const ax_array *query, const ax_array *key, const ax_array *value,
                        const ax_operand *mask, double scale, bool causal) {
    __attribute__((cleanup(release_arrays))) job j = {.scale = scale, .causal = causal};
    const ax_array *given[] = {query, key, value, mask->array, g};
    if (mask->array ? ax_kind_of(mask->array->dtype) != AX_REAL : mask->scalar.real != 0 || mask->scalar.imag != 0) {
        ax_set_error(AX_TYPE_ERROR, "the mask must be a real floating array, or the number 0");
        return AX_FAILED;
    }
    if (!AX_PRECISION_OF(&j.precision, g, query, key, value) || !prepare(&j, given) || !run(&j)) return AX_FAILED;
    return g ? AX_HAND_OVER(j.precision.result, 3, &j.arrays[TO_QUERY], &j.arrays[TO_KEY], &j.arrays[TO_VALUE])
             : AX_HAND_OVER(j.precision.result, 1, &j.arrays[OUT]);
}
