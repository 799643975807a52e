#include "layers/winograd.h"

#include "dense/panels.h"

enum { TAPS = 9, DEPTH = 256, FEWEST_CHANNELS = 16, FEWEST_TILES = 128, MOST_TILES = 48, SIZE = sizeof(float) };

enum { MOST_PAIRS = 1 << 17, SMALL_IMAGE = 64 };

static const ax_weight_kernels *const kernels = &ax_kernels.weights;

bool ax_suits_winograd(const ax_array *x, const ax_array *weight, const ax_geometry *g, int64_t groups, bool is_kept) {
    bool suits = x->ndim == 4 && groups == 1 && ax_min(weight->shape[0], weight->shape[1]) >= FEWEST_CHANNELS;
    for (int d = 1; d < AX_SPACE; d++)
        suits &= g->window[d] == 3 && g->stride[d] == 1 && g->dilation[d] == 1 && g->size[d] > 2;
    /* On a small image, large weights are read for few tiles, and spreading them makes them larger still. */
    const bool is_heavy = weight->shape[0] * weight->shape[1] > MOST_PAIRS && g->size[1] * g->size[2] <= SMALL_IMAGE;
    return suits && !is_heavy && (is_kept || x->shape[0] * g->size[1] * g->size[2] >= 4 * FEWEST_TILES);
}

/* For each panel of output channels, the weights are 16 matrices with a row for each input channel. */
static int64_t panel_pitch(int64_t outputs, int64_t first) {
    return ax_round_up(ax_min(ax_panel_width(AX_F32), outputs - first), ax_kernels.product[AX_F32].lanes) * SIZE;
}

typedef struct {
    const ax_array *weight;
    char *spread;
} spreading;

/* An item is some input channels of a panel. */
enum { CHANNELS_AT_ONCE = 8 };

static bool spread_panels(void *context, int64_t begin, int64_t end) {
    const spreading *s = context;
    const ax_array *w = s->weight;
    const int64_t outputs = w->shape[0], inputs = w->shape[1], parts = ax_ceil_div(inputs, CHANNELS_AT_ONCE);
    const bool is_flat = w->strides[2] == 3 * w->strides[3] && w->strides[1] == TAPS * w->strides[3];
    ax_tile_buffer taps;
    for (; begin < end; begin++) {
        const int64_t first = begin / parts * ax_panel_width(AX_F32), channel = begin % parts * CHANNELS_AT_ONCE;
        const int64_t count = ax_min(ax_panel_width(AX_F32), outputs - first), pitch = panel_pitch(outputs, first);
        const int64_t channels = ax_min(CHANNELS_AT_ONCE, inputs - channel), run = is_flat ? channels * TAPS : 3;
        for (int64_t t = 0; t < channels * TAPS; t += run) {
            char *from = ax_data(w) + first * w->strides[0] + (channel + t / TAPS) * w->strides[1] +
                         t % TAPS / 3 * w->strides[2];
            ax_load_tile(run, count, taps.bytes + t * count * SIZE, AX_F32,
                         (ax_plane){from, w->strides[3], w->strides[0]}, w->dtype);
        }
        for (int64_t c = 0; c < channels; c++)
            kernels->spread_taps(count, s->spread + first * AX_PATCH * inputs * SIZE + (channel + c) * pitch,
                                 inputs * pitch, taps.bytes + c * TAPS * count * SIZE, count * SIZE);
    }
    return true;
}

ax_array *ax_spread_weight(const void *weight) {
    const ax_array *w = weight;
    const int64_t width = ax_panel_width(AX_F32), padded = ax_round_up(w->shape[0], ax_kernels.product[AX_F32].lanes);
    if (!ax_check_shape(3, (int64_t[]){padded, w->shape[1], AX_PATCH}, AX_F32)) return NULL;
    AX_LOCAL ax_array *spread = ax_new(1, (int64_t[]){padded * w->shape[1] * AX_PATCH * SIZE}, AX_U8, w->device);
    const int64_t items = ax_ceil_div(w->shape[0], width) * ax_ceil_div(w->shape[1], CHANNELS_AT_ONCE);
    return spread && ax_parallel_interruptibly(items, 200.0 * width * CHANNELS_AT_ONCE, spread_panels,
                                               &(spreading){w, ax_data(spread)})
               ? ax_take(&spread)
               : NULL;
}

/* A tile is 2 by 2 points. An item is a block of tiles, with a share of the panels. */
typedef struct {
    const ax_array *images;
    const ax_geometry *g;
    const ax_finish *finish;
    const char *spread;
    const float *zeros;
    int64_t row, inputs, outputs, down, across, tiles, block, shares, share;
    atomic_bool is_spoiled;
} job;

/* Rows of terms and of sums are padded, so that the 16 of one tile do not share a set of the cache. */
static int64_t term_pitch(const job *j) { return ax_padded_pitch(AX_F32, j->inputs); }
static int64_t plane_bytes(int64_t pitch, const job *j) { return pitch * j->block | AX_ALIGNMENT; }

static void spread_tiles(const job *j, int64_t first, int64_t count, char *terms) {
    const ax_geometry *g = j->g;
    for (int64_t tile = first; tile < first + count; tile++, terms += term_pitch(j)) {
        const int64_t line = tile / j->across, left = tile % j->across * 2 - g->padding[2];
        const int64_t top = line % j->down * 2 - g->padding[1], corner = line / j->down * g->lengths[1] + top;
        const float *pixels[AX_PATCH];
        for (int i = 0; i < AX_PATCH; i++) {
            const bool is_inside =
                (uint64_t)(top + i / 4) < (uint64_t)g->lengths[1] && (uint64_t)(left + i % 4) < (uint64_t)g->lengths[2];
            const int64_t pixel = (corner + i / 4) * g->lengths[2] + left + i % 4;
            pixels[i] = is_inside ? (const float *)ax_data(j->images) + pixel * j->inputs : j->zeros;
        }
        kernels->spread_patch(j->inputs, terms, plane_bytes(term_pitch(j), j), pixels);
    }
}

/* Each run of tiles along a line gives two runs of points. */
static void gather_tiles(job *j, int64_t first, int64_t count, int64_t column, const char *sums, int64_t pitch) {
    const int64_t height = j->g->size[1], width = j->g->size[2];
    const int64_t channels = ax_min(ax_panel_width(AX_F32), j->outputs - column);
    ax_tile_buffer points[2];
    for (int64_t tile = first, run; tile < first + count; tile += run) {
        const int64_t line = tile / j->across, left = tile % j->across * 2, top = line % j->down * 2;
        run = ax_min(first + count - tile, j->across - left / 2);
        for (int64_t t = 0; t < run; t++, sums += pitch) {
            float *pixels[4];
            for (int i = 0; i < 4; i++)
                pixels[i] = top + i / 2 < height && left + 2 * t + i % 2 < width
                                ? (float *)points[i / 2].bytes + (2 * t + i % 2) * channels
                                : NULL;
            if (!kernels->gather_patch(channels, pixels, sums, plane_bytes(pitch, j))) j->is_spoiled = true;
        }
        for (int64_t r = 0; r < 2 && top + r < height; r++)
            ax_finish_tile(j->finish, j->row + (line / j->down * height + top + r) * width + left, column,
                           ax_min(2 * run, width - left), channels, (ax_plane){points[r].bytes, channels * SIZE, SIZE});
    }
}

/* While one chunk of the weights is used, the next is fetched. */
static void multiply_panel(const job *j, int64_t count, int64_t column, const char *terms, char *sums, int64_t pitch) {
    ax_cell_product c = {count, pitch / SIZE / ax_kernels.product[AX_F32].lanes, .pitch = term_pitch(j), pitch};
    c.panel = j->spread + column * AX_PATCH * j->inputs * SIZE;
    c.upcoming_step = ax_ceil_div(pitch * AX_CELL_ROWS, count);
    for (int i = 0; i < AX_PATCH; i++)
        for (int64_t l = 0; l < j->inputs; l += DEPTH, c.panel = c.upcoming) {
            c.steps = ax_min(DEPTH, j->inputs - l), c.adds = l > 0, c.upcoming = c.panel + c.steps * pitch;
            c.a = terms + i * plane_bytes(c.pitch, j) + l * SIZE, c.sums = sums + i * plane_bytes(pitch, j);
            kernels->multiply[AX_FLOAT_CELLS](&c);
        }
}

static bool convolve_items(void *context, int64_t begin, int64_t end) {
    job *j = context;
    const int64_t width = ax_panel_width(AX_F32), term_bytes = AX_PATCH * plane_bytes(term_pitch(j), j);
    const int64_t bytes = term_bytes + AX_PATCH * plane_bytes(width * SIZE, j);
    AX_SCRATCH char *own = bytes > AX_ROOM_BYTES ? ax_alloc(bytes) : NULL;
    char *terms = bytes > AX_ROOM_BYTES ? own : ax_thread_room();
    for (int64_t item = begin; terms && item < end; item++) {
        const int64_t first = item / j->shares * j->block, count = ax_min(j->block, j->tiles - first);
        const int64_t start = item % j->shares * j->share;
        if (item == begin || !start) spread_tiles(j, first, count, terms);
        for (int64_t column = start; column < ax_min(start + j->share, j->outputs); column += width) {
            multiply_panel(j, count, column, terms, terms + term_bytes, panel_pitch(j->outputs, column));
            gather_tiles(j, first, count, column, terms + term_bytes, panel_pitch(j->outputs, column));
        }
    }
    return terms != NULL;
}

bool ax_convolve_by_winograd(const ax_array *images, const ax_array *spread, int64_t outputs, const ax_geometry *g,
                             const ax_finish *finish, int64_t row, bool *is_spoiled) {
    AX_SCRATCH float *zeros = ax_alloc_zeros(images->shape[1] * SIZE);
    if (!zeros || !ax_reserve_room()) return false;
    job j = {images, g, finish, ax_data(spread), zeros, row, images->shape[1], outputs, .down = (g->size[1] + 1) / 2};
    j.across = (g->size[2] + 1) / 2, j.tiles = images->shape[0] * j.down * j.across;
    /* Small weights stay in the cache beside small blocks. Large ones are fetched for each block. */
    const int64_t most = spread->size > ax_cache_bytes() / 2 ? MOST_TILES : MOST_TILES / 2;
    const int64_t threads = ax_free_threads(), panels = ax_ceil_div(outputs, ax_panel_width(AX_F32));
    j.block = ax_min(MOST_TILES + AX_CELL_ROWS, ax_round_up(ax_ceil_div(j.tiles, ax_max(j.tiles / most, 1)), 6));
    const int64_t blocks = ax_ceil_div(j.tiles, j.block);
    j.shares = blocks >= 8 * threads || blocks % threads == 0 ? 1 : ax_min(panels, threads);
    j.share = ax_ceil_div(panels, j.shares) * ax_panel_width(AX_F32), j.shares = ax_ceil_div(outputs, j.share);
    const double cost = 4.0 * j.block * (j.inputs + 32) * (j.share + 32);
    const bool is_done = ax_parallel_interruptibly(blocks * j.shares, cost, convolve_items, &j);
    *is_spoiled = j.is_spoiled;
    return is_done;
}
