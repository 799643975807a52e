/* A fused kernel: the inner loops of several rows, run in turn on one tile at a time, so that what passes between them
 * stays in the cache. It is these words:
 *
 *     a `header`, and the length of each dimension of the grid of tiles, from the innermost outwards
 *     for each operand:  slot, offset, row stride, column stride, and a stride for each dimension
 *     the `instruction`s
 *
 * A register holds a value for each element of the tile, for each of its rows, or for all of it. */
#include <string.h>

#include "programs/program.h"

typedef struct {
    int64_t rows, cols, tile_rows, tile_cols;
    int64_t dimensions, row_dimension, col_dimension;
    int64_t operands, instructions, registers, register_bytes, cost;
} header;

typedef enum { EACH_ELEMENT, EACH_ROW, WHOLE_TILE } extent;

typedef enum {
    LOAD,   /* `out` from operand `a`, in place if it can be, unless `detail` */
    TARGET, /* points `out` at operand `a` if it can, so that the next instruction computes there */
    STORE,  /* `out` to operand `a` */
    LOOP,   /* `out` from `a`, `b` and `c`, or fewer. `detail` is the loop, which takes one element of input `held` */
    CAST,   /* `out` from `a`, whose dtype is `detail` */
    SPREAD, /* each element of `out` from its row in `a` */
    FOLD,   /* `out` from each row of `a`, or from all of it, by fold `detail` on dtype `b`; a sum is divided by `c` */
} opcode;

typedef struct {
    int64_t opcode, extent, dtype, out, a, b, c, detail, held;
} instruction;

typedef struct {
    char *data, *buffer;
    int64_t pitch; /* between rows, or for the other extents, between what two rows see */
    bool is_dense;
    const char *source; /* of what is in the buffer, if that was loaded */
    int64_t rows, cols;
} tile;

typedef struct {
    const header *h;
    const int64_t *grid, *operands;
    const instruction *instructions;
    ax_array *const *slots;
} kernel;

enum { SHORT_ROW = 48, MOST_ROWS = 1024 };

static ax_plane plane_of(const kernel *k, const instruction *in, const int64_t *index) {
    const int64_t *words = k->operands + in->a * (4 + k->h->dimensions);
    char *data = ax_data(k->slots[words[0]]) + words[1];
    for (int d = 0; d < k->h->dimensions; d++) data += index[d] * words[4 + d];
    return in->extent == EACH_ELEMENT ? (ax_plane){data, words[2], words[3]} : (ax_plane){data, 0, words[2]};
}

static void use_buffer(tile *t, const instruction *in, int64_t cols) {
    t->pitch = in->extent == WHOLE_TILE ? 0 : ax_itemsize(in->dtype) * (in->extent == EACH_ELEMENT ? cols : 1);
    t->data = t->buffer, t->is_dense = true, t->source = NULL;
}

/* Points a register at an operand, if a loop can work there. */
static bool use_in_place(tile *t, const instruction *in, ax_plane plane, int64_t rows, int64_t cols) {
    int64_t size = ax_itemsize(in->dtype);
    bool is_dense = rows == 1 || plane.row == cols * size;
    if ((plane.col != size && cols > 1) || (!is_dense && cols < SHORT_ROW) ||
        ((uintptr_t)plane.data | plane.row) & (size - 1))
        return false;
    use_buffer(t, in, cols);
    t->data = plane.data, t->is_dense = is_dense, t->pitch = is_dense ? t->pitch : plane.row;
    return true;
}

static void run_loop(const instruction *in, ax_loop loop, tile *tiles, int64_t rows, int64_t cols) {
    static const tile unused = {.is_dense = true};
    const tile *out = tiles + in->out, *a = tiles + in->a;
    const tile *b = in->b < 0 ? &unused : tiles + in->b, *c = in->c < 0 ? &unused : tiles + in->c;
    bool varies = in->held && (in->held == 1 ? a : b)->pitch;
    if (rows == 1 || (out->is_dense && a->is_dense && b->is_dense && c->is_dense && !varies)) {
        loop(rows * cols, out->data, a->data, b->data, c->data);
        return;
    }
    for (int64_t r = 0; r < rows; r++)
        loop(cols, out->data + r * out->pitch, a->data + r * a->pitch, b->data ? b->data + r * b->pitch : NULL,
             c->data ? c->data + r * c->pitch : NULL);
}

/* `spare` has room for a tile. */
static void fold(const instruction *in, const tile *from, char *out, int64_t rows, int64_t cols, char *spare) {
    enum { SHORT_LINE = 6 };
    _Alignas(AX_ALIGNMENT) double results[MOST_ROWS];
    const ax_fold_kernel *folding = &ax_kernels.fold[in->detail][in->b];
    int64_t size = ax_itemsize(in->b);
    ax_fold_tile t = {rows, cols, from->pitch, from->data, .out = results};
    ax_plane source = {from->data, from->pitch, size};
    bool is_across = in->extent == EACH_ROW && cols < SHORT_LINE;
    if (is_across)
        ax_copy_plane(size, cols, rows, (ax_plane){spare, t.pitch = rows * size, size}, ax_transposed(source));
    if (in->extent == WHOLE_TILE && !from->is_dense)
        ax_copy_plane(size, rows, cols, (ax_plane){spare, cols * size, size}, source);
    if (is_across || (in->extent == WHOLE_TILE && !from->is_dense)) t.in = spare;
    if (in->extent == WHOLE_TILE) t.lines = 1, t.length = rows * cols;
    (is_across ? folding->across : folding->along)(&t);
    bool is_real_sum = in->detail == AX_FOLD_SUM && folding->result == AX_F64;
    for (int64_t i = 0; is_real_sum && i < t.lines; i++) results[i] += 0; /* so that it is never -0 */
    for (int64_t i = 0; in->c > 1 && i < t.lines; i++) results[i] /= in->c;
    if (folding->result == in->dtype)
        memcpy(out, results, t.lines * ax_itemsize(in->dtype));
    else
        ax_kernels.cast[folding->result][in->dtype](t.lines, out, results, NULL, NULL);
}

static void run_tile(const kernel *k, const int64_t *index, tile *tiles, char *spare) {
    const header *h = k->h;
    const int64_t all_rows = ax_min(h->tile_rows, h->rows - index[h->row_dimension] * h->tile_rows);
    const int64_t all_cols = ax_min(h->tile_cols, h->cols - index[h->col_dimension] * h->tile_cols);
    bool is_targeted = false;
    for (const instruction *in = k->instructions; in < k->instructions + h->instructions; in++) {
        const int64_t rows = in->extent == EACH_ELEMENT ? all_rows : 1, size = ax_itemsize(in->dtype);
        const int64_t cols = in->extent == EACH_ELEMENT ? all_cols : in->extent == EACH_ROW ? all_rows : 1;
        tile *out = tiles + in->out;
        if (in->opcode >= LOOP && !is_targeted) use_buffer(out, in, cols);
        is_targeted = false;
        switch ((opcode)in->opcode) {
        case LOOP: run_loop(in, (ax_loop)in->detail, tiles, rows, cols); break;
        case CAST: run_loop(in, ax_kernels.cast[in->detail][in->dtype], tiles, rows, cols); break;
        case FOLD: fold(in, tiles + in->a, out->data, all_rows, all_cols, spare); break;
        case SPREAD:
            ax_copy_plane(size, rows, cols, (ax_plane){out->data, out->pitch, size},
                          (ax_plane){tiles[in->a].data, size, 0});
            break;
        case TARGET: is_targeted = use_in_place(out, in, plane_of(k, in, index), rows, cols); break;
        case STORE: {
            ax_plane to = plane_of(k, in, index);
            if (to.data != out->data) ax_copy_plane(size, rows, cols, to, (ax_plane){out->data, out->pitch, size});
            break;
        }
        case LOAD: {
            /* A broadcast operand presents the same tile again and again. `held` says that its register is its own. */
            ax_plane from = plane_of(k, in, index);
            if (in->held && out->source == from.data && out->rows == rows && out->cols == cols) break;
            if (!in->detail && use_in_place(out, in, from, rows, cols)) break;
            use_buffer(out, in, cols);
            ax_copy_plane(size, rows, cols, (ax_plane){out->data, cols * size, size}, from);
            out->source = from.data, out->rows = rows, out->cols = cols;
        }
        }
    }
}

static bool run_tiles(void *context, int64_t begin, int64_t end) {
    const kernel *k = context;
    const header *h = k->h;
    int64_t listed = ax_round_up(h->registers * sizeof(tile), AX_ALIGNMENT), index[AX_MAX_DIMS + 2];
    AX_SCRATCH char *memory = ax_alloc(listed + (h->registers + 1) * h->register_bytes);
    if (!memory) return false;
    tile *tiles = (tile *)memory;
    for (int64_t i = 0; i < h->registers; i++)
        tiles[i] = (tile){.buffer = memory + listed + (i + 1) * h->register_bytes};
    for (int64_t d = 0, rest = begin; d < h->dimensions; rest /= k->grid[d++]) index[d] = rest % k->grid[d];
    for (; begin < end; begin++) {
        run_tile(k, index, tiles, memory + listed);
        for (int d = 0; d < h->dimensions && ++index[d] == k->grid[d]; d++) index[d] = 0;
    }
    return true;
}

bool ax_run_kernel(const int64_t *code, ax_array *const *slots) {
    kernel k = {(const header *)code, code + sizeof(header) / sizeof *code, .slots = slots};
    k.operands = k.grid + k.h->dimensions;
    k.instructions = (const instruction *)(k.operands + k.h->operands * (4 + k.h->dimensions));
    int64_t tiles = 1;
    for (int d = 0; d < k.h->dimensions; d++) tiles *= k.grid[d];
    return ax_parallel_interruptibly(tiles, k.h->cost, run_tiles, &k);
}
