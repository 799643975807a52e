#include "programs/kernel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/folding.h"

enum { MOST_ROWS = 1024 };

/* What a register was last loaded from. */
typedef struct {
    const char *source;
    int64_t rows, cols;
} loading;

/* One thread's way through some tiles. */
typedef struct {
    const ax_fused *k;
    int64_t rows, cols, grid[AX_MAX_DIMS + 2], index[AX_MAX_DIMS + 2];
    char **at; /* the tile of each operand, and then each register */
    loading *loaded;
    char *spare; /* has room for a tile */
} walk;

/* The mean of a line of doubles whose sum overflowed. `step` is in bytes. */
static double scaled_mean(const char *line, int64_t length, int64_t step, double divisor) {
    long double sum = 0;
    for (int64_t i = 0; i < length && !isnan(sum); i++) sum += *(const double *)(line + i * step) * 0x1p-64;
    return sum / (divisor * 0x1p-64);
}

static void fold(const ax_instruction *in, char *out, ax_plane from, int64_t rows, int64_t cols, char *spare) {
    enum { SHORT_LINE = 6 };
    _Alignas(AX_ALIGNMENT) double results[MOST_ROWS];
    const ax_fold_kernel *folding = &ax_kernels.fold[in->detail][in->b];
    int64_t size = from.col;
    ax_fold_tile t = {rows, cols, from.row, from.data, .out = results, .index = (int64_t *)out};
    bool is_across = in->extent == AX_EACH_ROW && cols < SHORT_LINE;
    if (is_across) {
        ax_copy_plane(size, cols, rows, (ax_plane){spare, t.pitch = rows * size, size}, ax_transposed(from));
        t.in = spare;
    } else if (in->extent == AX_EACH_COLUMN) {
        is_across = true, t.lines = cols, t.length = rows;
    } else if (in->extent == AX_WHOLE_TILE) {
        if (rows > 1 && from.row != cols * size) {
            ax_copy_plane(size, rows, cols, (ax_plane){spare, cols * size, size}, from);
            t.in = spare;
        }
        t.lines = 1, t.length = rows * cols;
    }
    (is_across ? folding->across : folding->along)(&t);
    if (in->detail == AX_FOLD_ARGMAX || in->detail == AX_FOLD_ARGMIN) return;
    bool is_real_sum = in->detail == AX_FOLD_SUM && folding->result == AX_F64;
    for (int64_t i = 0; is_real_sum && i < t.lines; i++) results[i] += 0; /* so that it is never -0 */
    for (int64_t i = 0; in->c > 1 && i < t.lines; i++) results[i] /= in->c;
    bool overflowed = in->c > 1 && in->b == AX_F64 && !isfinite(ax_fold_doubles(AX_FOLD_SUM, t.lines, results));
    for (int64_t i = 0; overflowed && i < t.lines; i++)
        if (!isfinite(results[i]))
            results[i] =
                scaled_mean(t.in + i * (is_across ? size : t.pitch), t.length, is_across ? t.pitch : size, in->c);
    if (folding->result == in->dtype)
        memcpy(out, results, t.lines * ax_itemsize(in->dtype));
    else
        ax_kernels.cast[folding->result][in->dtype](t.lines, out, results, NULL, NULL);
}

/* The lines are laid side by side, so that each call of the loop serves them all. */
static void fold_by_loop(const ax_instruction *in, char *out, ax_plane from, int64_t rows, int64_t cols, char *spare) {
    const int64_t size = from.col, width = in->extent == AX_EACH_ROW ? rows : 1;
    if (width > 1)
        ax_copy_plane(size, cols, rows, (ax_plane){spare, rows * size, size}, ax_transposed(from));
    else
        ax_copy_plane(size, rows, cols, (ax_plane){spare, cols * size, size}, from);
    ax_fold_in_place((ax_loop)in->c, spare, rows * cols / width, width, size);
    memcpy(out, spare, width * size);
}

/* Any action but a loop. */
static void move(const walk *w, const ax_action *action, int64_t all_rows, int64_t all_cols) {
    const ax_instruction *in = action->in;
    const bool has_columns = in->extent == AX_EACH_ELEMENT || in->extent == AX_EACH_COLUMN;
    const int64_t rows = in->extent == AX_EACH_ELEMENT ? all_rows : 1, size = ax_itemsize(in->dtype);
    const int64_t cols = has_columns ? all_cols : in->extent == AX_EACH_ROW ? all_rows : 1;
    ax_plane held = {w->at[action->places[0]], action->pitches[0], size};
    if (in->opcode == AX_DO_FOLD) {
        ax_plane lines = {w->at[action->places[1]], action->pitches[1], ax_itemsize(in->b)};
        (in->detail == AX_FOLD_BY_LOOP ? fold_by_loop : fold)(in, held.data, lines, all_rows, all_cols, w->spare);
        return;
    }
    if (in->opcode == AX_DO_SPREAD) {
        ax_copy_plane(size, rows, cols, held, (ax_plane){w->at[action->places[1]], size, 0});
        return;
    }
    const int64_t *words = ax_kernel_operand(w->k, in->a);
    ax_plane operand = {w->at[in->a], has_columns ? words[2] : 0, has_columns ? words[3] : words[2]};
    loading *last = w->loaded + in->out;
    if (in->opcode == AX_DO_STORE) {
        if (operand.data != held.data) ax_copy_plane(size, rows, cols, operand, held);
    } else if (!in->held || last->source != operand.data || last->rows < rows || last->cols < cols) {
        ax_copy_plane(size, rows, cols, held, operand);
        *last = (loading){operand.data, rows, cols};
    }
}

static void run_chain(const ax_action *action, char *const *at, int64_t rows, int64_t cols) {
    ax_link links[AX_MOST_LINKS];
    links[action->link_count].code = AX_LINK_END;
    for (int64_t r = 0; r < rows; r++) {
        for (int i = 0; i < action->link_count; i++) {
            const ax_planned_link *link = action->links + i;
            links[i] = (ax_link){link->code, at[link->places[0]] + r * link->pitch, at[link->places[1]]};
        }
        ax_kernels.chain[action->in->dtype](links, cols);
    }
}

static void run_tile(const walk *w) {
    const ax_fused *k = w->k;
    const ax_kernel_header *h = k->h;
    const int64_t rows = ax_min(h->tile_rows, w->rows - w->index[h->row_dimension] * h->tile_rows);
    const int64_t cols = ax_min(h->tile_cols, w->cols - w->index[0] * h->tile_cols);
    const int64_t counts[] = {[AX_EACH_ELEMENT] = rows * cols, [AX_EACH_ROW] = rows, [AX_WHOLE_TILE] = 1};
    char *const *at = w->at;
    const char *ahead[AX_MOST_STREAMS];
    int64_t share[AX_MOST_STREAMS]; /* of the next tile, that is fetched before each action */
    for (int s = 0; s < k->stream_count; s++) {
        ahead[s] = at[k->streams[s].operand] + k->streams[s].bytes;
        share[s] = ax_round_up((uint32_t)k->streams[s].bytes / (uint32_t)k->action_count, AX_ALIGNMENT);
    }
    for (const ax_action *action = k->actions; action < k->actions + k->action_count; action++) {
        const int32_t *p = action->places;
        const int64_t extent = action->in->extent, *pitch = action->pitches;
        const bool is_flat = rows == 1 || extent != AX_EACH_ELEMENT || (action->is_flat && cols == h->tile_cols);
        for (int s = 0; s < k->stream_count; s++)
            for (const char *line = ahead[s], *end = ahead[s] += share[s]; line < end; line += AX_ALIGNMENT)
                __builtin_prefetch(line, 0, 2);
        if (action->links)
            run_chain(action, at, is_flat ? 1 : rows, is_flat ? rows * cols : cols);
        else if (!action->loop)
            move(w, action, rows, cols);
        else if (is_flat)
            action->loop(counts[extent], at[p[0]], at[p[1]], at[p[2]], at[p[3]]);
        else
            for (int64_t r = 0; r < rows; r++)
                action->loop(cols, at[p[0]] + r * pitch[0], at[p[1]] + r * pitch[1], at[p[2]] + r * pitch[2],
                             at[p[3]] + r * pitch[3]);
    }
}

static int64_t listed_bytes(const ax_kernel_header *h) {
    return ax_round_up((h->operands + h->registers) * sizeof(char *) + h->registers * sizeof(loading), AX_ALIGNMENT);
}

int64_t ax_kernel_scratch(const ax_fused *k) { return listed_bytes(k->h) + (k->buffers + 1) * k->h->register_bytes; }

/* Starts at the first tile. */
static void start(walk *w, const ax_fused *k, char *scratch) {
    const ax_kernel_header *h = k->h;
    w->k = k, w->rows = h->rows, w->cols = h->cols, w->at = (char **)scratch, w->spare = scratch + listed_bytes(h);
    w->loaded = (loading *)(w->at + h->operands + h->registers);
    for (int d = 0; d < h->dimensions; d++) w->grid[d] = k->grid[d], w->index[d] = 0;
    for (int64_t i = 0; i < h->operands; i++) {
        const int64_t *words = ax_kernel_operand(k, i);
        const ax_array *x = k->slots[words[0]]; /* an operand that no instruction names may have been freed */
        w->at[i] = (x ? ax_data(x) : scratch) + words[1];
    }
    char *buffer = w->spare;
    for (int64_t i = 0; i < h->registers; i++) {
        w->at[h->operands + i] = buffer += k->has_buffer[h->operands + i] * h->register_bytes;
        w->loaded[i].source = NULL;
    }
}

/* Moves every operand by a number of times one of its strides. */
static void shift(walk *w, int stride, int64_t times) {
    for (int64_t i = 0; i < w->k->h->operands; i++) w->at[i] += times * ax_kernel_operand(w->k, i)[stride];
}

static void run_from_here(walk *w, int64_t tiles) {
    for (run_tile(w); --tiles; run_tile(w)) {
        int d = 0;
        for (; w->index[d] + 1 == w->grid[d]; w->index[d++] = 0)
            if (w->index[d]) shift(w, 4 + d, -w->index[d]);
        w->index[d]++;
        shift(w, 4 + d, 1);
    }
}

static int64_t tiles_of(const ax_fused *k, const int64_t *grid) {
    int64_t tiles = 1;
    for (int d = 0; d < k->h->dimensions; d++) tiles *= grid[d];
    return tiles;
}

void ax_run_band(const ax_fused *k, int64_t dimension, int64_t begin, int64_t end, char *scratch) {
    walk w;
    start(&w, k, scratch);
    bool is_col = dimension == 0, is_row = dimension == k->h->row_dimension;
    shift(&w, is_col ? 3 : is_row ? 2 : 4 + dimension, begin);
    if (is_col || is_row) *(is_col ? &w.cols : &w.rows) = end - begin;
    w.grid[dimension] = ax_ceil_div(end - begin, is_col ? k->h->tile_cols : is_row ? k->h->tile_rows : 1);
    run_from_here(&w, tiles_of(k, w.grid));
}

static bool run_tiles(void *context, int64_t begin, int64_t end) {
    const ax_fused *k = context;
    AX_SCRATCH char *scratch = ax_alloc(ax_kernel_scratch(k));
    if (!scratch) return false;
    walk w;
    start(&w, k, scratch);
    for (int64_t d = 0, rest = begin; rest; rest /= k->grid[d++]) shift(&w, 4 + d, w.index[d] = rest % k->grid[d]);
    run_from_here(&w, end - begin);
    return true;
}

bool ax_run_kernel(const int64_t *code, ax_array *const *slots) {
    ax_fused k;
    bool is_done =
        ax_plan_kernel(&k, code, slots) && ax_parallel_interruptibly(tiles_of(&k, k.grid), k.h->cost, run_tiles, &k);
    free(k.actions);
    return is_done;
}
