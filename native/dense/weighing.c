#include "dense/weighing.h"

#include <math.h>

#include "runtime/foresight.h"

enum {
    CELL = 4,
    STEPS = AX_RUN,             /* of one call of a kernel, as in the general product, whose bits float cells have */
    STRIP = 48,                 /* rows of weights in a tile */
    BLOCK = 128,                /* tokens in a tile */
    THIN_STRIP = 512,           /* rows in a tile of a few tokens */
    PACKED_BYTES = 4 << 20,     /* of the tokens at one time, unless one block has more */
    FEWEST_ROUNDED = 24,        /* tokens that repay rounding a row to int16 */
    FEWEST_ROUNDING_ROWS = 128, /* and rows that repay rounding a token */
    /* With exponent fields that add up to this, every product of bfloat16 is a multiple of the least normal float. */
    SAFE_EXPONENTS = 142,
};

typedef struct {
    ax_weighing p;
    ax_cell_kind kind;
    bool has_bytes;
    int flip, zero;       /* make a byte of a token its value; see `bytes_to_shorts` */
    int64_t chunk, cells; /* the terms of one call, and the cells in a row */
    int64_t first, count; /* the tokens that are packed */
    int64_t strip, strips;
    char *packed;
    float *scales; /* for each chunk of each packed token */
    atomic_int least_exponent;
    atomic_bool needs_floats; /* these cells would flush a subnormal number, or round too coarsely */
    int32_t *token_sums, *token_zeros, *weight_zeros; /* those that are needed */
} job;

static const ax_weight_kernels *const kernels = &ax_kernels.weights;

static int64_t lanes(void) { return ax_kernels.product[AX_F32].lanes; }
static int64_t panel_width(void) { return ax_kernels.product[AX_F32].panel_columns; }
/* A division would show beside a short product, and those two are powers of two. */
static int64_t whole_vectors(int64_t count) { return (count + lanes() - 1) & -lanes(); }
static int cell_shift(ax_cell_kind kind) { return kind == AX_FLOAT_CELLS ? 0 : kind == AX_BYTE_CELLS ? 2 : 1; }
static int64_t cells_for(ax_cell_kind kind, int64_t terms) { return ((terms - 1) >> cell_shift(kind)) + 1; }
static bool fill_cells(ax_cell_kind kind, int64_t terms) { return cells_for(kind, terms) << cell_shift(kind) == terms; }
static ax_dtype dtype_of(ax_format format) { return format == AX_AS_F16 ? AX_F16 : AX_BF16; }

static bool holds_bytes(ax_format format) { return format == AX_AS_I8 || format == AX_AS_U8 || format == AX_AS_INT8; }

void ax_sum_weights(const ax_weighing *p, int64_t row, int64_t rows, int32_t *sums) {
    kernels->sum_bytes(rows, p->k, sums, p->weights.data + row * p->weights.row, p->weights.row,
                       p->format == AX_AS_U8 ? 0 : 0x80, 128);
}

/* Tiles */

static void deliver(const job *j, int64_t token, int64_t tokens, int64_t row, int64_t rows, char *tile,
                    const int32_t *row_sums) {
    const ax_weighing *p = &j->p;
    float scales[THIN_STRIP];
    ax_settling s = {tokens, rows, tile, {0}, {0}, NULL, scales};
    if (row_sums) s.row_terms[0] = j->token_zeros, s.col_terms[0] = row_sums;
    if (j->weight_zeros) s.row_terms[1] = j->token_sums + token, s.col_terms[1] = j->weight_zeros + row;
    if (p->format == AX_AS_INT8) {
        s.row_scales = p->x_scales + token;
        for (int64_t i = 0; i < rows; i++)
            memcpy(scales + i, p->weights.data + (row + i) * p->weights.row + p->k, sizeof(float));
    }
    if (s.row_terms[0] || s.row_terms[1] || s.row_scales) kernels->settle(&s);
    if (j->has_bytes && !s.row_scales && p->finish->dtype != AX_I32)
        ax_kernels.cast[AX_I32][AX_F32](tokens * rows, tile, tile, NULL, NULL);
    ax_finish_tile(p->finish, token, row, tokens, rows, (ax_plane){tile, rows * CELL, CELL});
}

/* A few tokens */

static bool dot_strips(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    const ax_weighing *p = &j->p;
    _Alignas(AX_ALIGNMENT) char tile[AX_FEW_TOKENS * THIN_STRIP * CELL];
    for (int64_t row = begin * j->strip, last = ax_min(end * j->strip, p->n), rows; row < last; row += rows) {
        rows = ax_min(THIN_STRIP, last - row);
        (j->scales ? kernels->scaled_dots : kernels->dots)[p->format](
            &(ax_dots){p->m, rows, p->k, j->packed, p->weights.data + row * p->weights.row, tile, j->cells * CELL,
                       p->weights.row, rows * CELL, j->scales});
        deliver(j, 0, p->m, row, rows, tile, NULL);
    }
    return true;
}

/* Packs the tokens as int16 instead, unless that is too coarse. */
static bool round_few_tokens(const job *j, float *steps) {
    const ax_weighing *p = &j->p;
    _Alignas(AX_ALIGNMENT) float floats[AX_RUN];
    for (int64_t t = 0; t < p->m; t++)
        for (int64_t l = 0; l < p->k; l += AX_RUN) {
            const int64_t terms = ax_min(AX_RUN, p->k - l);
            float *step = steps + l / AX_RUN * AX_FEW_TOKENS + t;
            ax_load_tile(1, terms, (char *)floats, AX_F32, ax_plane_from(p->x, t, l), p->x_dtype);
            if (isnan(*step = kernels->to_shorts(terms, (int16_t *)(j->packed + t * j->cells * CELL) + l, floats)))
                return false;
        }
    return true;
}

/* Weights come from memory, so a small matrix is worth sharing. */
static bool take_dots(job *j) {
    enum { SHARED_BYTES = 24 << 10, RUN_BYTES = 16 << 10, PIECE = AX_TILE_BYTES / CELL };
    const ax_weighing *p = &j->p;
    j->cells = ax_round_up(p->k, AX_UNIT) / (j->has_bytes ? 2 : 1);
    AX_SCRATCH char *packed = j->packed =
        ax_alloc((p->m * j->cells + AX_FEW_TOKENS * ax_ceil_div(p->k, AX_RUN)) * CELL);
    if (!packed) return false;
    float *steps = (float *)packed + p->m * j->cells;
    if (kernels->scaled_dots[p->format] && p->n >= FEWEST_ROUNDING_ROWS && round_few_tokens(j, steps))
        j->scales = steps;
    for (int64_t t = 0; !j->scales && t < p->m; t++) {
        char *to = packed + t * j->cells * CELL;
        memset(to + (j->cells - AX_UNIT / (j->has_bytes ? 2 : 1)) * CELL, 0, AX_UNIT * (j->has_bytes ? 2 : 4));
        if (j->has_bytes) kernels->bytes_to_shorts(p->k, (int16_t *)to, p->x.data + t * p->x.row, j->flip, j->zero);
        for (int64_t l = 0; !j->has_bytes && l < p->k; l += PIECE)
            ax_load_tile(1, ax_min(PIECE, p->k - l), to + l * CELL, AX_F32, ax_plane_from(p->x, t, l), p->x_dtype);
    }
    const int64_t bytes = ax_bytes_before(p->format, p->k);
    const double work = (double)p->n * p->k * (p->m > 1 ? 2 : 1);
    const int threads = fmax(1, fmin(ax_free_threads(), work / SHARED_BYTES));
    j->strip = ax_round_up(ax_max(RUN_BYTES / bytes, 1), AX_ALIGNMENT / CELL);
    const int64_t strips = ax_ceil_div(p->n, j->strip);
    ax_announce_work(2 * work);
    return ax_parallel_streams(threads, strips, ax_min(1 + strips / (32 * threads), 32), dot_strips, j);
}

/* Many tokens */

/* The panel that has a packed token, whose rows are `pitch` bytes long. */
static char *panel_of(const job *j, int64_t token, int64_t *pitch) {
    const int64_t first = token & -panel_width();
    *pitch = whole_vectors(ax_min(panel_width(), j->count - first)) * CELL;
    return j->packed + first * j->cells * CELL;
}

static float *scales_of(const job *j, int64_t token, int64_t term) {
    return j->scales + term / STEPS * whole_vectors(j->count) + token;
}

static void lower(atomic_int *least, int value) {
    for (int seen = *least; value < seen && !atomic_compare_exchange_weak(least, &seen, value);) continue;
}

/* A chunk of some tokens as rows of cells. Returns the tokens themselves, if they are so already. */
static ax_plane token_cells(job *j, int64_t token, int64_t tokens, int64_t term, int64_t terms, char *buffer) {
    const ax_weighing *p = &j->p;
    const ax_plane x = ax_plane_from(p->x, j->first + token, term);
    const ax_plane cells = {buffer, cells_for(j->kind, terms) * CELL, CELL};
    const bool is_whole = fill_cells(j->kind, terms);
    if (j->kind == AX_FLOAT_CELLS) {
        if (p->x_dtype == AX_F32) return x;
        ax_load_tile(tokens, terms, buffer, AX_F32, x, p->x_dtype);
        return cells;
    }
    if (j->kind == AX_BYTE_CELLS && is_whole && j->flip == kernels->byte_shift) return (ax_plane){x.data, x.row, CELL};
    for (int64_t t = 0; !is_whole && t < tokens; t++) memset(buffer + (t + 1) * cells.row - CELL, 0, CELL);
    if (j->kind == AX_BRAIN_CELLS) {
        ax_copy_plane(2, tokens, terms, (ax_plane){buffer, cells.row, 2}, x);
        lower(&j->least_exponent, kernels->least_exponent(tokens, terms, buffer, cells.row));
        return cells;
    }
    for (int64_t t = 0; t < tokens; t++) {
        char *to = buffer + t * cells.row, *from = x.data + t * x.row;
        _Alignas(AX_ALIGNMENT) float floats[STEPS];
        if (j->kind == AX_BYTE_CELLS) kernels->flip_bytes(terms, to, from, j->flip ^ kernels->byte_shift);
        if (j->kind == AX_SHORT_CELLS) kernels->bytes_to_shorts(terms, (int16_t *)to, from, j->flip, j->zero);
        if (j->kind != AX_SCALED_CELLS) continue;
        if (p->x_dtype != AX_F32 || x.col != CELL)
            ax_load_tile(1, terms, from = (char *)floats, AX_F32, ax_plane_from(x, t, 0), p->x_dtype);
        if (isnan(*scales_of(j, token + t, term) = kernels->to_shorts(terms, (int16_t *)to, (float *)from)))
            j->needs_floats = true;
    }
    return cells;
}

/* An item is one vector of tokens. */
static bool pack_tokens(void *context, int64_t begin, int64_t end) {
    job *j = context;
    ax_tile_buffer buffer;
    for (int64_t token = begin * lanes(); token < end * lanes(); token += lanes()) {
        int64_t pitch, tokens = ax_min(lanes(), j->count - token);
        char *to = panel_of(j, token, &pitch) + token % panel_width() * CELL;
        for (int64_t l = 0; tokens < lanes() && l < j->cells; l++) memset(to + l * pitch, 0, lanes() * CELL);
        for (int64_t term = 0; term < j->p.k; term += j->chunk) {
            const int64_t terms = ax_min(j->chunk, j->p.k - term), steps = cells_for(j->kind, terms);
            if (j->scales) memset(scales_of(j, token, term), 0, lanes() * sizeof(float));
            ax_copy_plane(CELL, steps, tokens, (ax_plane){to + (term >> cell_shift(j->kind)) * pitch, pitch, CELL},
                          ax_transposed(token_cells(j, token, tokens, term, terms, buffer.bytes)));
        }
    }
    return true;
}

/* A chunk of some rows of weights as cells: the rows themselves, or else a copy in the buffer. */
static ax_plane weight_cells(job *j, int64_t row, int64_t rows, int64_t term, int64_t terms, char *buffer,
                             float *scales) {
    const ax_weighing *p = &j->p;
    const ax_plane w = {p->weights.data + row * p->weights.row + ax_bytes_before(p->format, term), p->weights.row, 0};
    const int64_t steps = cells_for(j->kind, terms), flip = p->format == AX_AS_U8 ? 0x80 : 0;
    const ax_plane cells = {buffer, STEPS * CELL + AX_ALIGNMENT, CELL};
    if (j->kind == AX_BRAIN_CELLS) {
        const int least = kernels->least_exponent(rows, terms, w.data, w.row);
        if (!least || least + j->least_exponent < SAFE_EXPONENTS) j->needs_floats = true;
    }
    const bool is_ready = p->format == AX_AS_F32 || j->kind == AX_BRAIN_CELLS || (j->kind == AX_BYTE_CELLS && !flip);
    if (is_ready && fill_cells(j->kind, terms) && w.row % 4096) return w; /* or all would share a set of the cache */
    for (int64_t i = 0; i < rows; i++) {
        char *to = buffer + i * cells.row, *from = w.data + i * w.row;
        _Alignas(AX_ALIGNMENT) float floats[STEPS];
        memset(to + (steps - 1) * CELL, 0, CELL);
        if (is_ready)
            memcpy(to, from, ax_bytes_before(p->format, terms));
        else if (j->kind == AX_BYTE_CELLS)
            kernels->flip_bytes(terms, to, from, flip);
        else if (j->kind == AX_SHORT_CELLS)
            kernels->bytes_to_shorts(terms, (int16_t *)to, from, flip ^ 0x80, 128);
        else if (!ax_has_blocks(p->format))
            ax_kernels.cast[dtype_of(p->format)][AX_F32](terms, to, from, NULL, NULL);
        else
            kernels->widen[p->format](terms, j->scales ? floats : (float *)to, from);
        if (j->scales && isnan(scales[i] = kernels->to_shorts(terms, (int16_t *)to, floats))) j->needs_floats = true;
    }
    return cells;
}

/* Adds the terms from `from` up to `to` of a few rows. Meanwhile it fetches the next rows. */
static void multiply_rows(job *j, int64_t token, int64_t tokens, int64_t row, int64_t rows, int64_t from, int64_t to,
                          ax_plane sums) {
    const ax_weighing *p = &j->p;
    _Alignas(AX_ALIGNMENT) char buffer[AX_CELL_ROWS * (STEPS * CELL + AX_ALIGNMENT)];
    float scales[AX_CELL_ROWS];
    const int64_t bytes = AX_CELL_ROWS * ax_bytes_before(p->format, p->k);
    ax_cell_product c = {.rows = rows, .sum_pitch = sums.row, .row_scales = scales};
    c.upcoming = (char *)((uintptr_t)p->weights.data + (row + AX_CELL_ROWS) * p->weights.row +
                          AX_CELL_ROWS * ax_bytes_before(p->format, from));
    c.upcoming_step = ax_round_up(ax_ceil_div(bytes, j->cells * ax_ceil_div(tokens, panel_width())), 2);
    for (int64_t term = from; term < to; term += j->chunk) {
        const int64_t terms = ax_min(j->chunk, to - term);
        const ax_plane cells = weight_cells(j, row, rows, term, terms, buffer, scales);
        c.steps = cells_for(j->kind, terms), c.a = cells.data, c.pitch = cells.row, c.adds = term > 0;
        for (int64_t t = 0, pitch; t < tokens; t += panel_width()) {
            c.panel = panel_of(j, token + t, &pitch), c.panel += (term >> cell_shift(j->kind)) * pitch;
            c.width = pitch / CELL >> __builtin_ctz(lanes()), c.sums = sums.data + t * CELL;
            if (j->scales) c.lane_scales = scales_of(j, token + t, term);
            kernels->multiply[j->kind](&c);
            c.upcoming = (char *)((uintptr_t)c.upcoming + c.steps * c.upcoming_step);
        }
    }
}

/* The terms go in stretches whose panels stay in the cache. */
static bool multiply_tiles(void *context, int64_t begin, int64_t end) {
    job *j = context;
    const ax_weighing *p = &j->p;
    ax_tile_buffer sums, tile;
    for (; begin < end && !j->needs_floats; begin++) {
        const int64_t token = begin / j->strips * BLOCK, tokens = ax_min(BLOCK, j->count - token);
        const int64_t row = begin % j->strips * j->strip, rows = ax_min(j->strip, p->n - row);
        const ax_plane plane = {sums.bytes, whole_vectors(tokens) * CELL, CELL};
        const int64_t stretch = ax_max(ax_cache_bytes() * 3 / 4 / plane.row / STEPS, 1) * j->chunk;
        int32_t row_sums[STRIP];
        for (int64_t term = 0; term < p->k; term += stretch)
            for (int64_t i = 0; i < rows; i += AX_CELL_ROWS)
                multiply_rows(j, token, tokens, row + i, ax_min(AX_CELL_ROWS, rows - i), term,
                              ax_min(term + stretch, p->k), ax_plane_from(plane, i, 0));
        if (j->token_zeros && !p->weight_sums) ax_sum_weights(p, row, rows, row_sums);
        ax_copy_plane(CELL, tokens, rows, (ax_plane){tile.bytes, rows * CELL, CELL}, ax_transposed(plane));
        deliver(j, j->first + token, tokens, row, rows, tile.bytes,
                !j->token_zeros  ? NULL
                : p->weight_sums ? p->weight_sums + row
                                 : row_sums);
    }
    return true;
}

/* Packs and multiplies the tokens from `first` on, a span at a time. */
static bool take_spans(job *j, int64_t first, int64_t end, int64_t span) {
    const int64_t most = ax_min(whole_vectors(end - first), span);
    const int64_t chunks = j->kind == AX_SCALED_CELLS ? ax_ceil_div(j->p.k, j->chunk) : 0;
    AX_SCRATCH char *packed = j->packed = ax_alloc(most * (j->cells + chunks) * CELL);
    if (!packed) return false;
    j->scales = chunks ? (float *)(packed + most * j->cells * CELL) : NULL;
    for (j->first = first; j->first < end && !j->needs_floats; j->first += most) {
        j->count = ax_min(most, end - j->first);
        const int64_t blocks = ax_ceil_div(j->count, BLOCK), tokens = whole_vectors(ax_min(j->count, BLOCK));
        j->strip = blocks * j->p.n >= 2 * STRIP * ax_free_threads() ? STRIP : AX_CELL_ROWS;
        j->strips = ax_ceil_div(j->p.n, j->strip);
        if (!ax_parallel_interruptibly(ax_ceil_div(j->count, lanes()), 12.0 * lanes() * j->cells, pack_tokens, j))
            return false;
        if (!j->least_exponent) j->needs_floats = true;
        const double cost = j->strip * (j->cells * (CELL + tokens / 4.0) + 16.0 * tokens);
        const int64_t items = blocks * j->strips;
        ax_announce_work(cost * items);
        if (!ax_parallel_streams(fmin(fmin(ax_free_threads(), items), 2 * cost * items / AX_WORTH_THREADS), items, 1,
                                 multiply_tiles, j))
            return false;
    }
    return true;
}

static bool take_own_blocks(void *context, int64_t begin, int64_t end) {
    job *shared = context, own = {shared->p,    shared->kind,       shared->has_bytes,   shared->flip,
                                  shared->zero, shared->chunk,      shared->cells,       .least_exponent = 255,
                                  false,        shared->token_sums, shared->token_zeros, shared->weight_zeros};
    const bool is_done = shared->needs_floats || take_spans(&own, begin * BLOCK, ax_min(end * BLOCK, own.p.m), BLOCK);
    if (own.needs_floats) shared->needs_floats = true;
    return is_done;
}

/* With enough blocks, a thread packs its own, which then stay in its cache. */
static bool take_panels(job *j, ax_cell_kind kind) {
    j->kind = kind, j->cells = cells_for(kind, j->p.k);
    j->chunk = kind == AX_SCALED_CELLS ? STEPS : STEPS << cell_shift(kind);
    j->least_exponent = 255;
    j->needs_floats = false;
    int32_t zeros[BLOCK];
    for (int t = 0; t < BLOCK; t++) zeros[t] = j->zero - kernels->byte_shift;
    j->token_zeros = kind == AX_BYTE_CELLS && *zeros ? zeros : NULL;
    const int64_t blocks = ax_ceil_div(j->p.m, BLOCK), span = ax_max(PACKED_BYTES / CELL / j->cells / BLOCK, 1) * BLOCK;
    const bool is_done = blocks >= 6 * ax_free_threads()
                             ? ax_parallel_interruptibly(blocks, BLOCK / 4.0 * j->p.n * j->cells, take_own_blocks, j)
                             : take_spans(j, 0, j->p.m, span);
    return is_done && (!j->needs_floats || take_panels(j, AX_FLOAT_CELLS));
}

static ax_cell_kind best_kind(const job *j) {
    const ax_weighing *p = &j->p;
    const ax_cell_kind wished = j->has_bytes                                         ? AX_BYTE_CELLS
                                : p->format == AX_AS_BF16 && p->x_dtype == AX_BF16   ? AX_BRAIN_CELLS
                                : ax_has_blocks(p->format) && p->m >= FEWEST_ROUNDED ? AX_SCALED_CELLS
                                                                                     : AX_FLOAT_CELLS;
    return kernels->multiply[wished] ? wished : j->has_bytes ? AX_SHORT_CELLS : AX_FLOAT_CELLS;
}

/* The kernels take weights as signed. Their zeros then leave the sum of each token to be subtracted. */
static int32_t *plan_zeros(job *j, bool *failed) {
    const ax_weighing *p = &j->p;
    const int shift = p->format == AX_AS_U8 ? 128 : 0;
    int32_t any = p->weight_zeros ? 0 : shift;
    for (int64_t i = 0; p->weight_zeros && i < p->n; i++) any |= p->weight_zeros[i] - shift;
    int32_t *room = any ? ax_alloc((p->m + p->n) * sizeof *room) : NULL;
    *failed = any && !room;
    if (!room) return NULL;
    j->token_sums = room, j->weight_zeros = room + p->m;
    for (int64_t i = 0; i < p->n; i++) j->weight_zeros[i] = (p->weight_zeros ? p->weight_zeros[i] : 0) - shift;
    kernels->sum_bytes(p->m, p->k, room, p->x.data, p->x.row, j->flip, j->zero);
    return room;
}

bool ax_weigh(const ax_weighing *product) {
    job j = {.p = *product, .has_bytes = holds_bytes(product->format)};
    j.flip = product->x_dtype == AX_I8 ? 0x80 : 0, j.zero = product->x_zero + j.flip;
    if (product->m <= BLOCK) ax_note_stream(product->weights.data, product->n * product->weights.row);
    bool failed = false;
    AX_SCRATCH int32_t *zeros = j.has_bytes ? plan_zeros(&j, &failed) : NULL;
    return !failed && (product->m <= AX_FEW_TOKENS ? take_dots(&j) : take_panels(&j, best_kind(&j)));
}
