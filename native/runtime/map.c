#include "runtime/map.h"

#include "runtime/threads.h"

enum {
    BLOCK_BYTES = 4 << 10, /* per operand, so that buffers stay in the first-level cache */
    SHORT_ROW = 48,        /* shorter rows are joined in a buffer, to spare a call and a loop tail for each */
    UNBUFFERED_BYTES = 16 << 10,
    CACHE_LINE = 64,
    ACROSS_BYTES = 256, /* how much of a transposed operand a tile takes at each visit to a page */
};

/* The work is cut into tiles: `cols` along the innermost dimension, by `rows` along dimension `row_dim`. */
typedef struct {
    const ax_mapping *mapping; /* NULL for a copy within one dtype, which needs no buffers */
    const ax_array *const *arrays;
    ax_walk walk; /* over tiles */
    int row_dim;
    int64_t rows, cols, all_rows, all_cols;
    ax_plane planes[AX_WALK_OPERANDS];
    ax_loop loop;
    bool buffered[AX_WALK_OPERANDS];
    bool joined; /* each tile is one dense run in every operand */
} tiling;

/* The dimension along which some operand is dense although it is scattered along the innermost, or 0. */
static int transposed_dimension(const ax_walk *walk) {
    for (int k = 1; k < walk->operands; k++) {
        if (ax_magnitude(walk->strides[0][k]) < CACHE_LINE) continue;
        for (int d = 1; d < walk->ndim; d++)
            if (walk->strides[d][k] != 0 && ax_magnitude(walk->strides[d][k]) <= AX_MAX_ITEMSIZE) return d;
    }
    return 0;
}

static void choose_tile(tiling *t, int64_t widest, int64_t block_bytes) {
    const ax_walk *walk = &t->walk;
    int transposed = walk->shape[0] >= SHORT_ROW ? transposed_dimension(walk) : 0;
    int64_t room = (transposed || !t->mapping ? AX_TILE_BYTES : block_bytes) / widest;
    t->row_dim = transposed ? transposed : 1;
    /* Where the inner two dimensions make too small a tile, a longer one supplies the rows. */
    for (int d = 2; d < walk->ndim && walk->shape[0] * walk->shape[t->row_dim] < SHORT_ROW; d++)
        if (walk->shape[d] > walk->shape[t->row_dim]) t->row_dim = d;
    int64_t least_rows = transposed ? ax_min(walk->shape[transposed], ax_min(ACROSS_BYTES / widest, 64)) : 1;
    t->cols = ax_min(walk->shape[0], room / least_rows);
    t->rows = ax_min(walk->shape[t->row_dim], room / t->cols);
}

/* The loop that takes one element of operand `k` as it lies, or NULL. */
static ax_loop loop_holding(const ax_mapping *mapping, int k, const ax_array *x) {
    bool is_readable = x->dtype == mapping->dtypes[k] && ax_is_aligned(x);
    return mapping->holding && (k == 1 || k == 2) && is_readable ? mapping->holding[k - 1] : NULL;
}

/* Returns whether any operand needs a buffer. */
static bool choose_buffers(tiling *t) {
    bool any = false;
    t->joined = true, t->loop = t->mapping->loop;
    for (int k = 0; k < t->walk.operands; k++) {
        ax_plane plane = t->planes[k];
        bool dense_tile = t->rows == 1 || (t->cols == t->walk.shape[0] && plane.row == t->cols * plane.col);
        ax_loop holding =
            plane.col == 0 && t->loop == t->mapping->loop ? loop_holding(t->mapping, k, t->arrays[k]) : NULL;
        t->buffered[k] = !(holding || ax_usable_in_place(t->arrays[k], plane.col, t->mapping->dtypes[k])) ||
                         (!dense_tile && t->cols < SHORT_ROW);
        if (holding && !t->buffered[k]) t->loop = holding;
        t->joined &= t->buffered[k] || dense_tile;
        any |= t->buffered[k];
    }
    return any;
}

static ax_plane plane_at(const tiling *t, const ax_cursor *at, int k) {
    return (ax_plane){t->planes[k].data + at->offsets[k], t->planes[k].row, t->planes[k].col};
}

static int64_t rows_at(const tiling *t, const ax_cursor *at) {
    return ax_min(t->rows, t->all_rows - at->index[t->row_dim] * t->rows);
}

static int64_t cols_at(const tiling *t, const ax_cursor *at) {
    return ax_min(t->cols, t->all_cols - at->index[0] * t->cols);
}

static bool copy_tiles(void *context, int64_t begin, int64_t end) {
    const tiling *t = context;
    ax_cursor at;
    for (ax_seek(&t->walk, begin, &at); begin < end; begin++, ax_advance(&t->walk, &at))
        ax_copy_plane(ax_itemsize(t->arrays[0]->dtype), rows_at(t, &at), cols_at(t, &at), plane_at(t, &at, 0),
                      plane_at(t, &at, 1));
    return true;
}

/* What a buffer holds. A broadcast operand presents the same tile again and again, and is loaded once. */
typedef struct {
    const char *source;
    int64_t rows, cols;
} contents;

static bool map_tiles(void *context, int64_t begin, int64_t end) {
    const tiling *t = context;
    const ax_dtype *dtypes = t->mapping->dtypes;
    /* The stagger keeps the buffers from competing for the same cache sets. */
    struct {
        ax_tile_buffer tile;
        char stagger[5 * CACHE_LINE];
    } buffers[AX_WALK_OPERANDS];
    contents held[AX_WALK_OPERANDS] = {0};
    ax_cursor at;
    for (ax_seek(&t->walk, begin, &at); begin < end; begin++, ax_advance(&t->walk, &at)) {
        int64_t rows = rows_at(t, &at), cols = cols_at(t, &at), pitch[AX_WALK_OPERANDS] = {0};
        char *data[AX_WALK_OPERANDS] = {0};
        for (int k = 0; k < t->walk.operands; k++) {
            ax_plane plane = plane_at(t, &at, k);
            data[k] = t->buffered[k] ? buffers[k].tile.bytes : plane.data;
            pitch[k] = t->buffered[k] ? cols * ax_itemsize(dtypes[k]) : plane.row;
            if (k == 0 || !t->buffered[k]) continue;
            bool same_cols = cols == held[k].cols || (cols < held[k].cols && plane.row == 0 && plane.col == 0);
            if (held[k].source == plane.data && rows <= held[k].rows && same_cols) continue;
            ax_load_tile(rows, cols, data[k], dtypes[k], plane, t->arrays[k]->dtype);
            held[k] = (contents){plane.data, rows, cols};
        }
        if (t->joined)
            t->loop(rows * cols, data[0], data[1], data[2], data[3]);
        else
            for (int64_t r = 0; r < rows; r++) {
                char *row[AX_WALK_OPERANDS] = {0};
                for (int k = 0; k < t->walk.operands; k++) row[k] = data[k] + r * pitch[k];
                t->loop(cols, row[0], row[1], row[2], row[3]);
            }
        if (t->buffered[0]) ax_store_tile(rows, cols, plane_at(t, &at, 0), t->arrays[0]->dtype, data[0], dtypes[0]);
    }
    return true;
}

static bool run_tiled(const ax_mapping *mapping, int operands, const ax_array *const *arrays, bool interruptibly) {
    tiling t;
    t.mapping = mapping;
    t.arrays = arrays;
    ax_plan_walk_over(&t.walk, operands, arrays, true);
    int64_t widest = 1, cost = mapping ? mapping->cost : 0;
    for (int k = 0; k < operands; k++) {
        int64_t size = ax_max(ax_itemsize(arrays[k]->dtype), mapping ? ax_itemsize(mapping->dtypes[k]) : 1);
        widest = ax_max(widest, size);
        cost += arrays[k]->size > 1 ? size : 0;
    }
    choose_tile(&t, widest, BLOCK_BYTES);
    for (int k = 0; k < operands; k++)
        t.planes[k] = (ax_plane){ax_data(arrays[k]), t.walk.strides[t.row_dim][k], t.walk.strides[0][k]};
    if (mapping && !choose_buffers(&t)) choose_tile(&t, widest, UNBUFFERED_BYTES), choose_buffers(&t);
    t.all_cols = ax_block_dimension(&t.walk, 0, t.cols);
    t.all_rows = ax_block_dimension(&t.walk, t.row_dim, t.rows);
    return (interruptibly ? ax_parallel_interruptibly : ax_parallel)(
        t.walk.size, (double)cost * arrays[0]->size / t.walk.size, mapping ? map_tiles : copy_tiles, &t);
}

/* Small dense operands, vectors and scalars need no plan. Returns false if the operands are not all such. */
static bool run_small(const ax_mapping *mapping, const ax_array *const *arrays) {
    enum { BUFFERED = 256, DENSE_BYTES = 32 << 10 };
    _Alignas(AX_ALIGNMENT) char buffers[AX_WALK_OPERANDS][BUFFERED * AX_MAX_ITEMSIZE];
    char *data[AX_WALK_OPERANDS] = {0};
    const ax_array *out = arrays[0];
    int64_t n = out->size;
    ax_loop loop = mapping->loop;
    if (n > BUFFERED && (mapping->cost || n * ax_itemsize(mapping->dtypes[1]) > DENSE_BYTES)) return false;
    for (int k = 0; k <= mapping->inputs; k++) {
        const ax_array *x = arrays[k];
        if (x->dtype != mapping->dtypes[k] || !ax_is_aligned(x)) return false;
        data[k] = ax_data(x);
        if (x->size == n && ax_is_row_major(x)) continue;
        if (x->size == 1 && loop == mapping->loop && loop_holding(mapping, k, x)) {
            loop = loop_holding(mapping, k, x);
            continue;
        }
        if (n > BUFFERED || (x->size != 1 && (x->ndim != 1 || x->size != n))) return false;
        int64_t size = ax_itemsize(x->dtype), step = x->size == 1 ? 0 : x->strides[0];
        if (k) ax_copy_plane(size, 1, n, (ax_plane){buffers[k], 0, size}, (ax_plane){data[k], 0, step});
        data[k] = buffers[k];
    }
    loop(n, data[0], data[1], data[2], data[3]);
    if (data[0] != buffers[0]) return true;
    int64_t size = ax_itemsize(out->dtype);
    ax_copy_plane(size, 1, n, (ax_plane){ax_data(out), 0, out->strides[0]}, (ax_plane){buffers[0], 0, size});
    return true;
}

void ax_map(const ax_mapping *mapping, const ax_array *const *arrays) {
    if (ax_has_work(arrays[0]) && !run_small(mapping, arrays)) run_tiled(mapping, mapping->inputs + 1, arrays, false);
}

bool ax_map_interruptibly(const ax_mapping *mapping, const ax_array *const *arrays) {
    return !ax_has_work(arrays[0]) || run_small(mapping, arrays) ||
           run_tiled(mapping, mapping->inputs + 1, arrays, true);
}

void ax_copy_into(const ax_array *to, const ax_array *from) {
    enum { SMALL_BYTES = 4096 };
    const ax_array *arrays[] = {to, from};
    int64_t size = ax_itemsize(to->dtype);
    if (!ax_has_work(to)) return;
    if (to->dtype != from->dtype) {
        ax_map(&(ax_mapping){ax_kernels.cast[from->dtype][to->dtype], 1, {to->dtype, from->dtype}, .cost = 0}, arrays);
    } else if (to->size * size <= SMALL_BYTES && ax_is_row_major(to) &&
               (from->size == 1 || (from->size == to->size && ax_is_row_major(from)))) {
        ax_copy_plane(size, 1, to->size, (ax_plane){ax_data(to), 0, size},
                      (ax_plane){ax_data(from), 0, from->size == 1 ? 0 : size});
    } else if (to->size * size <= SMALL_BYTES && to->ndim == 1 && from->ndim <= 1) {
        ax_copy_plane(size, 1, to->size, (ax_plane){ax_data(to), 0, to->strides[0]},
                      (ax_plane){ax_data(from), 0, from->size == 1 ? 0 : from->strides[0]});
    } else {
        run_tiled(NULL, 2, arrays, false);
    }
}

bool ax_safe_to_read(const ax_array *input, const ax_array *output) {
    if (!ax_may_overlap(input, output)) return true;
    if (ax_data(input) != ax_data(output) || input->dtype != output->dtype || !ax_same_shape(input, output))
        return false;
    for (int i = 0; i < input->ndim; i++)
        if (input->shape[i] > 1 && input->strides[i] != output->strides[i]) return false;
    return true;
}

ax_array *ax_copy(const ax_array *x, ax_dtype dtype, bool row_major) {
    ax_array *out = ax_new_like(x->ndim, x->shape, dtype, x->device, row_major ? 0 : 1, &x, 0);
    if (out) ax_copy_into(out, x);
    return out;
}

ax_array *ax_converted(const ax_array *x, ax_dtype dtype) {
    return x->dtype == dtype && ax_is_aligned(x) ? ax_alias(x) : ax_copy(x, dtype, false);
}

ax_array *ax_dense(const ax_array *x, ax_dtype dtype) {
    return x->dtype == dtype && ax_is_aligned(x) && ax_is_row_major(x) ? ax_alias(x) : ax_copy(x, dtype, true);
}

ax_array *ax_finish_as(ax_array *x, ax_dtype dtype) {
    if (!x || x->dtype == dtype) return x;
    AX_LOCAL ax_array *source = x;
    return ax_copy(source, dtype, false);
}

bool ax_fill(const ax_array *x, ax_scalar value) {
    ax_constant constant;
    const ax_array *source = ax_open_constant(&constant, &value, x->dtype, x->device);
    if (source) ax_copy_into(x, source);
    return source != NULL;
}
