/* Convolution and its transpose, as products of tiles of patches with the packed weights. Beside those weights, the
 * scratch memory is one tile in each thread's room. Patches with many channels are read where they lie in the image.
 *
 * The transpose is a convolution for each phase of the output, that is, for each position modulo the stride, with the
 * taps that reach it. So it multiplies no inserted zeros, and each element is written once. */
#include "dense/multiply.h"
#include "dense/panels.h"
#include "layers/images.h"

enum { TILE_POINTS = 96, CHUNK = AX_LONGEST_TAP, BLOCK_PANELS = 4, ENOUGH_ITEMS = 8 };
enum { ENOUGH_CHANNELS = 16 }; /* to repay finding a tap in the image, which is then not copied */

/* Where the weights are, for the result's group, the result's channel within it, the input's channel, and the tap. */
typedef struct {
    const char *data;
    int64_t group, column, channel, taps[AX_SPACE];
} weight_strides;

typedef struct {
    ax_precision precision;
    const ax_array *images, *out;
    const char *bias;
    int64_t groups, channels; /* of the input, in one group */
    bool is_depthwise;        /* then all the groups count as one, whose panels have a row for each tap */
    int64_t dense_window;     /* the taps of a row-major weight that has several, and else 0 */
    ax_panels panels;         /* of the first group */
    /* The rest is set for each phase. */
    ax_sampling sampling[AX_SPACE];
    weight_strides weights;
    ax_patches patches, targets;
    int64_t tile, tiles, block, blocks;
} job;

static ax_panels panels_of(const job *j, int64_t group) {
    ax_panels panels = j->panels;
    panels.data += group * ax_panels_bytes(&panels);
    return panels;
}

/* Copies a block of a row-major weight to the thread's room with its first axis innermost, and returns its strides
 * there. Each tap of it is then dense along one axis, and is packed by whole vectors. */
static weight_strides turned(const job *j, weight_strides w, int64_t channels, int64_t columns) {
    int64_t size = j->precision.size, window = j->patches.tap_count;
    bool by_columns = w.column > w.channel;
    int64_t outer = by_columns ? columns : channels, inner = (by_columns ? channels : columns) * window;
    int64_t before = 0, pitch = ax_round_up(outer * size, AX_ALIGNMENT);
    if (inner * pitch > AX_ROOM_BYTES) return w;
    for (int d = 0; d < AX_SPACE; d++)
        before += ax_max(-w.taps[d], 0) * (j->sampling[d].taps - 1), w.taps[d] *= pitch / size;
    ax_copy_plane(size, inner, outer, (ax_plane){ax_thread_room(), pitch, size},
                  (ax_plane){(char *)w.data - before, size, by_columns ? w.column : w.channel});
    w.data = ax_thread_room() + before / size * pitch;
    w.column = by_columns ? size : window * pitch, w.channel = by_columns ? window * pitch : size;
    return w;
}

/* A few channels at a time, so that what one tap brings into the cache serves the others. */
static void pack_panel(const job *j, int64_t group, int64_t column) {
    enum { CHANNELS_AT_ONCE = 16 };
    ax_panels panels = panels_of(j, group);
    ax_plane panel = ax_panel_at(&panels, column);
    int64_t columns = ax_min(ax_panel_width(panels.dtype), panels.columns - column);
    int64_t step = j->patches.tap_count > 1 ? CHANNELS_AT_ONCE : j->channels;
    ax_clear_panel(&panels, column);
    for (int64_t first = 0; first < j->channels; first += step) {
        int64_t channels = ax_min(step, j->channels - first);
        weight_strides w = j->weights;
        w.data += group * w.group + column * w.column + first * w.channel;
        if (j->patches.tap_count == j->dense_window && ax_min(channels, columns) >= 8)
            w = turned(j, w, channels, columns);
        for (int64_t a = 0, row = first; a < j->sampling[0].taps; a++)
            for (int64_t b = 0; b < j->sampling[1].taps; b++)
                for (int64_t c = 0; c < j->sampling[2].taps; c++, row += j->channels)
                    ax_copy_plane(panel.col, channels, columns, ax_plane_from(panel, row, 0),
                                  (ax_plane){(char *)w.data + a * w.taps[0] + b * w.taps[1] + c * w.taps[2], w.channel,
                                             w.column});
    }
}

static bool pack_panels(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    int64_t width = ax_panel_width(j->panels.dtype), each = ax_ceil_div(j->panels.columns, width);
    for (; begin < end; begin++) pack_panel(j, begin / each, begin % each * width);
    return true;
}

static void multiply_in_place(const job *j, const ax_patches *patches, const ax_panels *panels, int64_t column,
                              int64_t columns, ax_plane sums) {
    ax_located located = {.places = (const char **)(sums.data + j->tile * sums.row)};
    for (int64_t chunk = 0, chunks = ax_count_chunks(patches, CHUNK), term; chunk < chunks; chunk++) {
        const ax_patches part = ax_chunk_at(patches, j->precision.size, chunk, CHUNK, &term);
        j->precision.kernels->locate(&part, &located);
        for (int64_t i = 0; i < columns; i += ax_panel_width(panels->dtype)) {
            const ax_plane panel = ax_plane_from(ax_panel_at(panels, column + i), term, 0);
            j->precision.kernels->multiply_located(&located, panel.data, panel.row, sums.data + i * sums.col, sums.row,
                                                   chunk > 0);
        }
    }
}

static void convolve_tile(const job *j, int64_t first, int64_t group, int64_t column) {
    ax_dtype dtype = j->precision.computed;
    ax_panels panels = panels_of(j, group);
    ax_patches patches = j->patches, targets = j->targets;
    int64_t size = j->precision.size, place = (group * panels.columns + column) * size;
    patches.first = targets.first = first, patches.points = targets.points = ax_min(j->tile, patches.points - first);
    targets.channels = ax_min(j->block, panels.columns - column), targets.lattice.data += place;
    ax_plane sums = ax_padded(dtype, ax_thread_room(), targets.channels);
    if (!panels.terms) {
        memset(sums.data, 0, patches.points * sums.row);
    } else if (j->is_depthwise) {
        ax_plane panel = ax_panel_at(&panels, column);
        patches.channels = targets.channels, patches.lattice.data += place;
        j->precision.kernels->depthwise(&patches, sums.data, sums.row, panel.data, panel.row);
    } else if (j->channels >= ENOUGH_CHANNELS && !ax_is_pointwise(&patches)) {
        patches.lattice.data += group * j->channels * size;
        multiply_in_place(j, &patches, &panels, column, targets.channels, sums);
    } else {
        patches.lattice.data += group * j->channels * size;
        for (int64_t chunk = 0, chunks = ax_count_chunks(&patches, CHUNK), term, terms; chunk < chunks; chunk++) {
            ax_plane rows =
                ax_chunk_of(&patches, &j->precision, chunk, CHUNK, sums.data + j->tile * sums.row, &term, &terms);
            ax_multiply_panels(&panels, term, column,
                               (ax_product){patches.points, targets.channels, terms, rows, .c = sums,
                                            .update = chunk ? AX_ADD : AX_SET});
        }
    }
    j->precision.kernels->roll(&targets, sums.data, sums.row, j->bias + place);
}

static bool convolve_tiles(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (int64_t across = j->groups * j->blocks; begin < end; begin++)
        convolve_tile(j, begin / across * j->tile, begin % across / j->blocks, begin % j->blocks * j->block);
    return true;
}

static bool run_phase(job *j, const ax_sampling *written, int64_t shift) {
    AX_SCRATCH ax_tap *taps = ax_plan_patches(&j->patches, j->images, j->sampling, j->channels);
    if (!taps) return false;
    j->targets.lattice = ax_lattice_on(j->out, written), j->targets.lattice.data += shift;
    j->panels.terms = j->patches.tap_count * j->channels;
    if (!ax_check_shape(3, (int64_t[]){j->groups, j->panels.terms, j->panels.columns + AX_ALIGNMENT}, j->panels.dtype))
        return false;
    int64_t bytes = ax_panels_bytes(&j->panels), width = ax_panel_width(j->panels.dtype);
    int64_t points = j->patches.points, panels = ax_ceil_div(j->panels.columns, width);
    AX_SCRATCH char *packed = j->panels.data = ax_alloc(ax_max(j->groups * bytes, 1));
    if (!packed || (bytes && !ax_parallel_interruptibly(j->groups * panels, 8.0 * bytes / panels, pack_panels, j)))
        return false;
    /* Weights that do not stay in the cache are fetched once for each tile, which makes taller tiles worth while. */
    int64_t most = bytes > ax_cache_bytes() / 2 ? 2 * TILE_POINTS : TILE_POINTS;
    j->tile = ax_round_up(ax_ceil_div(points, ax_ceil_div(points, most)), AX_BLOCK_POINTS),
    j->tiles = ax_ceil_div(points, j->tile);
    j->blocks = ax_max(ax_ceil_div(panels, BLOCK_PANELS), ax_ceil_div(ENOUGH_ITEMS, j->tiles * j->groups));
    j->block = width * (j->is_depthwise ? 1 : ax_ceil_div(panels, j->blocks));
    j->blocks = ax_ceil_div(j->panels.columns, j->block);
    ax_product each = {
        .m = j->tile, .n = ax_min(j->block, j->panels.columns), .k = j->panels.terms * (j->is_depthwise ? 16 : 1)};
    double cost = ax_product_cost(j->panels.dtype, &each) + 4 * AX_COST_SCALAR * j->tile;
    return ax_parallel_interruptibly(j->tiles * j->groups * j->blocks, cost, convolve_tiles, j);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) { return b ? greatest_common_divisor(b, a % b) : a; }

/* Output `phase + i * stride` takes tap `t` from input `i + (phase + padding - t * dilation) / stride`, where that is
 * whole. The taps are taken from the last to the first, so that their inputs ascend. */
static bool run_transposed(job *j, const ax_geometry *g) {
    const weight_strides whole = j->weights;
    int64_t phases[AX_SPACE], count = 1;
    for (int d = 0; d < AX_SPACE; d++) count *= phases[d] = ax_min(g->stride[d], g->size[d]);
    ax_announce_work((double)count * AX_COST_SCALAR * (ENOUGH_ITEMS + g->window[0] + g->window[1] + g->window[2]) +
                     (double)j->out->size * j->precision.size * (1 + j->channels));
    for (int64_t number = 0; number < count; number++) {
        ax_sampling written[AX_SPACE];
        int64_t shift = 0, pitch = j->out->shape[1] * j->precision.size;
        j->weights = whole;
        for (int64_t d = AX_SPACE - 1, rest = number; d >= 0; pitch *= g->size[d], rest /= phases[d--]) {
            int64_t stride = g->stride[d], dilation = g->dilation[d], phase = rest % phases[d];
            int64_t period = stride / greatest_common_divisor(stride, dilation), last = g->window[d] - 1;
            while (last >= 0 && (phase + g->padding[d] - last * dilation) % stride) last--;
            written[d] = (ax_sampling){.points = ax_ceil_div(g->size[d] - phase, stride), .step = stride};
            j->sampling[d] = (ax_sampling){written[d].points, 1, (phase + g->padding[d] - last * dilation) / stride,
                                           last < 0 ? 0 : last / period + 1, period * dilation / stride};
            j->weights.data += ax_max(last, 0) * whole.taps[d], j->weights.taps[d] *= -period;
            shift += phase * pitch;
        }
        if (!run_phase(j, written, shift) || !ax_carry_on()) return false;
    }
    return true;
}

static bool run(job *j, const ax_array *weight, const ax_geometry *geometry, bool transposed) {
    j->channels = j->images->shape[1] / j->groups;
    j->panels = (ax_panels){j->precision.computed, .columns = j->out->shape[1] / j->groups};
    j->weights = (weight_strides){ax_data(weight), weight->shape[0] / j->groups * weight->strides[0],
                                  weight->strides[transposed], .channel = weight->strides[!transposed]};
    for (int axis = 2; axis < weight->ndim; axis++)
        j->weights.taps[AX_SPACE - weight->ndim + axis] = weight->strides[axis];
    if ((j->is_depthwise = j->channels == 1 && j->panels.columns == 1))
        j->panels.columns = j->groups, j->groups = 1, j->weights.column = j->weights.group;
    int64_t window = geometry->window[0] * geometry->window[1] * geometry->window[2];
    j->dense_window = window > 1 && ax_is_row_major(weight) ? window : 0;
    if (!ax_reserve_room()) return false;
    if (transposed) return run_transposed(j, geometry);
    ax_sampling written[AX_SPACE];
    for (int d = 0; d < AX_SPACE; d++) written[d] = (ax_sampling){.points = geometry->size[d], .step = 1};
    ax_sample_windows(geometry, j->sampling);
    return run_phase(j, written, 0);
}

ax_array *ax_convolve(const ax_array *x, const ax_array *weight, const ax_operand *bias, ax_windows windows,
                      int64_t groups, bool transposed) {
    job j = {.groups = groups};
    ax_geometry geometry;
    if (!AX_PRECISION_OF(&j.precision, x, weight, bias->array) || !ax_require_axes(x, "the input", 3, 2 + AX_SPACE) ||
        !ax_require_axes(weight, "the weight", x->ndim, x->ndim))
        return NULL;
    ax_ints window = ax_space_of(weight);
    windows.window = &window;
    int64_t wide;
    if (groups < 1 || weight->shape[0] % groups || __builtin_mul_overflow(weight->shape[1], groups, &wide))
        return ax_null(AX_VALUE_ERROR, "a weight of shape %s does not make %" PRId64 " equal groups", AX_SHAPE(weight),
                       groups);
    int64_t inputs = transposed ? weight->shape[0] : wide, outputs = transposed ? wide : weight->shape[0];
    if (x->shape[1] != inputs)
        return ax_null(AX_VALUE_ERROR,
                       "a weight of shape %s with groups=%" PRId64 " needs %" PRId64
                       " channels, and the input has shape %s",
                       AX_SHAPE(weight), groups, inputs, AX_SHAPE(x));
    if (!ax_read_geometry(&geometry, x, windows)) return NULL;
    ax_dtype dtype = j.precision.computed;
    AX_LOCAL ax_array *offsets = ax_vector_of(bias, "the bias", outputs, dtype, x->device);
    AX_LOCAL ax_array *weights = offsets ? ax_converted(weight, dtype) : NULL;
    AX_LOCAL ax_array *images = weights ? ax_dense_along(x, 1, dtype) : NULL;
    AX_LOCAL ax_array *out = images ? ax_new_images(x, outputs, windows.size, dtype) : NULL;
    if (out && ax_has_work(out)) {
        j.images = images, j.out = out, j.bias = ax_data(offsets);
        if (!run(&j, weights, &geometry, transposed)) return NULL;
    }
    return ax_finish_as(ax_take(&out), j.precision.result);
}
