#include "ops/folding.h"

#include <math.h>
#include <string.h>

enum {
    LONG_CHUNK = 2048,           /* along a dense line */
    LONG_CHUNK_BYTES = 16 << 10, /* or this, if more */
    DEEP_CHUNK = 128,            /* across lines that lie side by side */
    MOST_LINES = 1024,
    SHORT = 16,
    SHORT_FOR_LOOP = 512, /* halving a shorter line ends in many calls on a few elements */
};

enum { IN, OUT, OPERAND, INDEX };

/* One pass over one axis. The walk is over tiles: its two innermost dimensions are the lines and the chunks. */
typedef struct {
    const ax_fold_kernel *kernel;
    ax_loop loop; /* in place of the kernel's functions, if set */
    int cost;
    const ax_array *arrays[AX_WALK_OPERANDS];
    ax_dtype read_as;
    const double *divisor;
    double factor;
    atomic_bool *overflowed;
    ax_walk walk;
    int64_t line_strides[AX_WALK_OPERANDS], step;
    int64_t lines, length, all_lines, all_length;
    int chunk_dim;
    bool along, buffered;
} pass;

static bool locates(ax_fold fold) { return fold == AX_FOLD_ARGMAX || fold == AX_FOLD_ARGMIN; }

static ax_plane line_of(const pass *p, const ax_cursor *at, int k) {
    return (ax_plane){ax_data(p->arrays[k]) + at->offsets[k], 0, p->line_strides[k]};
}

static void fold_buffer(const pass *p, const ax_fold_tile *tile, char *buffer) {
    const int64_t size = ax_itemsize(p->read_as), width = p->along ? 1 : tile->lines;
    for (int64_t line = 0; line < tile->lines; line += width, buffer += tile->pitch) {
        ax_fold_in_place(p->loop, buffer, tile->length, width, size);
        memcpy((char *)tile->out + line * size, buffer, width * size);
    }
}

static bool fold_tiles(void *context, int64_t begin, int64_t end) {
    const pass *p = context;
    ax_tile_buffer buffer;
    _Alignas(AX_ALIGNMENT) double results[2 * MOST_LINES], operand[MOST_LINES];
    _Alignas(AX_ALIGNMENT) int64_t index[MOST_LINES];
    ax_cursor at;
    for (ax_seek(&p->walk, begin, &at); begin < end; begin++, ax_advance(&p->walk, &at)) {
        ax_fold_tile tile = {.lines = ax_min(p->lines, p->all_lines - at.index[!p->chunk_dim] * p->lines),
                             .length = ax_min(p->length, p->all_length - at.index[p->chunk_dim] * p->length),
                             .out = results,
                             .index = index};
        ax_plane in = {line_of(p, &at, IN).data, p->line_strides[IN], p->step};
        int64_t rows = p->along ? tile.lines : tile.length, cols = p->along ? tile.length : tile.lines;
        if (!p->along) in = ax_transposed(in);
        if (p->buffered) ax_load_tile(rows, cols, buffer.bytes, p->read_as, in, p->arrays[IN]->dtype);
        for (int64_t i = 0; p->factor && i < rows * cols << ax_is_complex(p->read_as); i++)
            ((double *)buffer.bytes)[i] *= p->factor;
        tile.in = p->buffered ? buffer.bytes : in.data;
        tile.pitch = p->buffered ? cols * ax_itemsize(p->read_as) : in.row;
        if (p->arrays[OPERAND]) {
            ax_load_tile(1, tile.lines, (char *)operand, AX_F64, line_of(p, &at, OPERAND), AX_F64);
            tile.operand = operand;
        }
        if (p->loop)
            fold_buffer(p, &tile, buffer.bytes);
        else
            (p->along ? p->kernel->along : p->kernel->across)(&tile);
        int64_t reals = p->divisor ? tile.lines << ax_is_complex(p->kernel->result) : 0;
        for (int64_t i = 0; i < reals; i++) results[i] += 0; /* a sum starts from +0, so it is never -0 */
        for (int64_t i = 0; i < reals && *p->divisor != 1; i++) results[i] /= *p->divisor;
        if (p->overflowed && reals && !isfinite(ax_fold_doubles(AX_FOLD_SUM, reals, results)))
            atomic_store(p->overflowed, true);
        if (p->arrays[OUT])
            ax_store_tile(1, tile.lines, line_of(p, &at, OUT), p->arrays[OUT]->dtype, (char *)results,
                          p->kernel->result);
        if (p->arrays[INDEX]) ax_store_tile(1, tile.lines, line_of(p, &at, INDEX), AX_I64, (char *)index, AX_I64);
    }
    return true;
}

/* Chooses the kernel and the tile for folding the last axis of `x`. This depends on the layout of `x` alone. */
static void plan_tiles(pass *p, const ax_array *x) {
    int last = x->ndim - 1;
    ax_plan_walk(&p->walk, last, x->shape, 1, (const int64_t *[]){x->strides}, true);
    ax_choose_inner(&p->walk, SHORT);
    int64_t lines = p->walk.shape[0], spacing = p->walk.strides[0][IN];
    p->all_length = x->shape[last];
    p->step = x->strides[last];
    bool is_real = p->read_as == AX_F32 || p->read_as == AX_F64; /* these have kernels that are quick on short lines */
    int64_t shortest =
        is_real && p->step == ax_itemsize(x->dtype) && p->kernel != &ax_kernels.fold[AX_FOLD_PROD][AX_F64] ? 6 : SHORT;
    if (p->loop) shortest = SHORT_FOR_LOOP;
    p->along = lines < SHORT ? p->all_length >= lines
                             : p->all_length >= shortest && ax_magnitude(p->step) <= ax_magnitude(spacing);
    int64_t widest = ax_max(ax_itemsize(p->read_as), ax_itemsize(x->dtype));
    p->length = ax_min(p->all_length, p->along ? ax_max(LONG_CHUNK, LONG_CHUNK_BYTES / widest) : DEEP_CHUNK);
}

/* Folds the last axis of `arrays[IN]`. The other arrays have its other axes, and then one for the chunks. */
static bool run_pass(pass *p) {
    static const int64_t no_strides[AX_MAX_DIMS + 1];
    const ax_array *x = p->arrays[IN];
    const int64_t *strides[AX_WALK_OPERANDS];
    int last = x->ndim - 1;
    for (int k = 0; k < AX_WALK_OPERANDS; k++) strides[k] = p->arrays[k] ? p->arrays[k]->strides : no_strides;
    ax_walk *walk = &p->walk;
    ax_plan_walk(walk, last, x->shape, AX_WALK_OPERANDS, strides, true);
    ax_choose_inner(walk, SHORT);
    memcpy(p->line_strides, walk->strides[0], sizeof p->line_strides);
    p->buffered = p->loop || p->factor || !ax_usable_in_place(x, p->along ? p->step : p->line_strides[IN], p->read_as);
    int64_t widest = ax_max(ax_itemsize(p->read_as), ax_itemsize(x->dtype));
    int64_t room = p->buffered || p->along ? AX_TILE_BYTES / widest / p->length : MOST_LINES;
    p->lines = ax_max(1, ax_min(ax_min(walk->shape[0], MOST_LINES), room));
    p->all_lines = ax_block_dimension(walk, 0, p->lines);
    /* An array's size is below 2^63, so a dimension is spare. Tiles follow one another as they lie in memory. */
    int chunks = walk->ndim++;
    walk->size *= walk->shape[chunks] = ax_ceil_div(p->all_length, p->length);
    for (int k = 0; k < AX_WALK_OPERANDS; k++)
        walk->strides[chunks][k] = k == IN ? p->step * p->length : k == OPERAND ? 0 : strides[k][last];
    for (p->chunk_dim = chunks; p->chunk_dim > !p->along; p->chunk_dim--)
        ax_swap_dimensions(walk, p->chunk_dim, p->chunk_dim - 1);
    double cost = (p->buffered ? 3.0 : 1.5) * widest + p->cost;
    return ax_parallel_interruptibly(walk->size, cost * x->size / walk->size, fold_tiles, p);
}

/* `chunk` holds, for each line, which chunk won; this replaces it by the index in the whole line. */
static void resolve_chunks(const ax_array *chunk, const ax_array *within, int64_t length) {
    int64_t *index = (int64_t *)ax_data(chunk), chunks = within->shape[within->ndim - 1];
    for (int64_t i = 0; i < chunk->size; i++)
        index[i] = index[i] * length + ((const int64_t *)ax_data(within))[i * chunks + index[i]];
}

/* An array for partial results, with the chunks of the last axis outermost if lines lie side by side. */
static ax_array *new_partials(const ax_array *x, int64_t chunks, ax_dtype dtype, bool chunks_outermost) {
    int64_t shape[AX_MAX_DIMS];
    int last = x->ndim - 1;
    for (int i = 0; i <= last; i++) shape[i] = i == last ? chunks : x->shape[i];
    ax_array *partials = ax_new(x->ndim, shape, dtype, x->device);
    if (partials && chunks_outermost) {
        ax_row_major_strides(last, shape, ax_itemsize(dtype), partials->strides);
        partials->strides[last] = partials->size / chunks * ax_itemsize(dtype);
    }
    return partials;
}

/* Folds all axes of `x` after the first `kept` into `out`, which is row-major, from the last axis backwards. */
static bool fold_trailing(ax_folding f, const ax_array *x, int kept, const ax_array *out) {
    pass p;
    const ax_fold_kernel by_loop = {.result = f.read_as};
    p.kernel = f.loop ? &by_loop : &ax_kernels.fold[f.fold][f.read_as];
    p.read_as = f.read_as, p.loop = f.loop, p.cost = f.cost;
    plan_tiles(&p, x);
    int64_t chunks = ax_ceil_div(p.all_length, p.length);
    bool final = chunks == 1 && x->ndim == kept + 1, locating = locates(f.fold);
    int64_t out_strides[AX_MAX_DIMS] = {0}, operand_strides[AX_MAX_DIMS] = {0};
    ax_array target = {out->storage, .strides = out_strides, .dtype = out->dtype}, operand;
    ax_row_major_strides(kept, x->shape, ax_itemsize(out->dtype), out_strides);
    if (f.operand) {
        operand = (ax_array){f.operand->storage, .strides = operand_strides};
        ax_row_major_strides(kept, x->shape, sizeof(double), operand_strides);
    }
    AX_LOCAL ax_array *partials = final ? NULL : new_partials(x, chunks, p.kernel->result, !p.along);
    AX_LOCAL ax_array *within = final || !locating ? NULL : new_partials(x, chunks, AX_I64, false);
    if (!final && (!partials || (locating && !within))) return false;
    p.arrays[IN] = x;
    p.arrays[OUT] = !final ? partials : locating ? NULL : &target;
    p.arrays[OPERAND] = f.operand ? &operand : NULL;
    p.arrays[INDEX] = final && locating ? &target : within;
    p.divisor = final ? f.divisor : NULL;
    p.factor = f.factor, p.overflowed = f.overflowed;
    if (!run_pass(&p)) return false;
    if (final) return true;
    if (chunks == 1) ax_drop_axis(partials, partials->ndim - 1);
    if (f.fold == AX_FOLD_DEVIATIONS || f.fold == AX_FOLD_SCALED_SQUARES) f.fold = AX_FOLD_SUM;
    f.read_as = partials->dtype, f.operand = NULL, f.factor = 0;
    if (!fold_trailing(f, partials, kept, out)) return false;
    if (locating) resolve_chunks(out, within, p.length);
    return true;
}

/* Rearranges a window so that the axes to keep, less those of length 1, come first, and returns how many they are.
 * The others follow, merged where they can be; last is the one to fold first. */
static int arrange(ax_array *window, const ax_array *x, uint64_t set) {
    int64_t shape[AX_MAX_DIMS], strides[AX_MAX_DIMS];
    int kept = 0, folded = 0;
    for (int i = 0; i < x->ndim; i++) {
        if (ax_in_set(set, i))
            shape[folded] = x->shape[i], strides[folded++] = x->strides[i];
        else if (x->shape[i] > 1)
            window->shape[kept] = x->shape[i], window->strides[kept++] = x->strides[i];
    }
    ax_walk walk;
    ax_plan_walk(&walk, folded, shape, 1, (const int64_t *[]){strides}, true);
    if (walk.shape[1] == 1) walk.ndim = 1;
    ax_choose_inner(&walk, SHORT);
    window->ndim = kept;
    for (int d = walk.ndim - 1; d >= 0; d--)
        window->shape[window->ndim] = walk.shape[d], window->strides[window->ndim++] = walk.strides[d][0];
    return kept;
}

ax_array *ax_fold_axes(const ax_folding *folding, const ax_array *x, uint64_t set, bool keepdims,
                       const ax_scalar *identity) {
    int64_t shape[AX_MAX_DIMS];
    int ndim = 0;
    for (int i = 0; i < x->ndim; i++) {
        if (ax_in_set(set, i) && x->shape[i] == 0 && !identity)
            return ax_null(AX_VALUE_ERROR, "axis %d of shape %s is empty, so there is no element to choose", i,
                           AX_SHAPE(x));
        if (keepdims || !ax_in_set(set, i)) shape[ndim++] = ax_in_set(set, i) ? 1 : x->shape[i];
    }
    AX_LOCAL ax_array *out = ax_new(ndim, shape, folding->dtype, x->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    if (x->size == 0) return ax_fill(out, *identity) ? ax_take(&out) : NULL;
    ax_window window;
    ax_array *arranged = ax_open_window(&window, x);
    int kept = arrange(arranged, x, set);
    return fold_trailing(*folding, arranged, kept, out) ? ax_take(&out) : NULL;
}
