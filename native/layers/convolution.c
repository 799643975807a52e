/* Convolution and its transpose, as products of tiles of patches with the packed weights. Beside those weights, the
 * scratch memory is one tile in each thread's room. Patches with many channels are read where they lie in the image.
 *
 * The transpose is a convolution for each phase of the output, that is, for each position modulo the stride, with the
 * taps that reach it. So it multiplies no inserted zeros, and each element is written once. */
#include "dense/multiply.h"
#include "dense/panels.h"
#include "dense/weighing.h"
#include "layers/winograd.h"
#include "runtime/kept.h"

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
    ax_dtype stored; /* of the weights */
    const char *bias;
    const ax_finish *finish; /* if set, it stores the tiles, with `row` as the first point's, and adds the bias */
    int64_t row;
    const ax_array *kept; /* the weight, if its packed form may be kept */
    ax_array *packed;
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
    int64_t size = ax_itemsize(j->stored), window = j->patches.tap_count;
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

static void copy_to_panel(const job *j, int64_t rows, int64_t columns, ax_plane to, ax_plane from) {
    ax_tile_buffer wide;
    if (j->stored != j->panels.dtype) {
        ax_load_tile(rows, columns, wide.bytes, j->panels.dtype, from, j->stored);
        from = (ax_plane){wide.bytes, columns * to.col, to.col};
    }
    ax_copy_plane(to.col, rows, columns, to, from);
}

/* A few channels at a time, so that what one tap brings into the cache serves the others. */
static void pack_panel(const job *j, int64_t group, int64_t column) {
    enum { CHANNELS_AT_ONCE = 16 };
    ax_panels panels = panels_of(j, group);
    ax_plane panel = ax_panel_at(&panels, column);
    int64_t columns = ax_min(ax_panel_width(panels.dtype), panels.columns - column);
    int64_t step = j->patches.tap_count > 1 || j->stored != panels.dtype ? CHANNELS_AT_ONCE : j->channels;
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
                    copy_to_panel(j, channels, columns, ax_plane_from(panel, row, 0),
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

static ax_array *packed_weight(const void *context) {
    job j = *(const job *)context;
    const int64_t bytes = ax_panels_bytes(&j.panels),
                  panels = ax_ceil_div(j.panels.columns, ax_panel_width(j.panels.dtype));
    AX_LOCAL ax_array *packed = ax_new(1, (int64_t[]){j.groups * bytes}, AX_U8, j.out->device);
    if (!packed) return NULL;
    j.panels.data = ax_data(packed);
    return !bytes || ax_parallel_interruptibly(j.groups * panels, 8.0 * bytes / panels, pack_panels, &j)
               ? ax_take(&packed)
               : NULL;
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
    if (j->finish)
        ax_finish_tile(j->finish, j->row + first, place / size, patches.points, targets.channels, sums);
    else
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
    if (!j->packed)
        j->packed = j->kept ? ax_kept(j->kept, AX_KEPT_PANELS, j->is_depthwise ? 0 : j->groups, packed_weight, j)
                            : packed_weight(j);
    if (!j->packed) return false;
    j->panels.data = ax_data(j->packed);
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
        ax_release(ax_take(&j->packed));
        if (!run_phase(j, written, shift) || !ax_carry_on()) return false;
    }
    return true;
}

static void plan(job *j, const ax_array *x, const ax_array *weight, const ax_geometry *geometry, bool transposed) {
    j->channels = x->shape[1] / j->groups, j->stored = weight->dtype;
    j->panels = (ax_panels){j->precision.computed, .columns = j->out->shape[1] / j->groups};
    j->weights = (weight_strides){ax_data(weight), weight->shape[0] / j->groups * weight->strides[0],
                                  weight->strides[transposed], .channel = weight->strides[!transposed]};
    for (int axis = 2; axis < weight->ndim; axis++)
        j->weights.taps[AX_SPACE - weight->ndim + axis] = weight->strides[axis];
    if ((j->is_depthwise = j->channels == 1 && j->panels.columns == 1))
        j->panels.columns = j->groups, j->groups = 1, j->weights.column = j->weights.group;
    int64_t window = geometry->window[0] * geometry->window[1] * geometry->window[2];
    j->dense_window = window > 1 && ax_is_row_major(weight) ? window : 0;
}

static bool run_forward(job *j, const ax_geometry *geometry) {
    ax_sampling written[AX_SPACE];
    for (int d = 0; d < AX_SPACE; d++) written[d] = (ax_sampling){.points = geometry->size[d], .step = 1};
    ax_sample_windows(geometry, j->sampling);
    return run_phase(j, written, 0);
}

/* Images in half precision are widened a few at a time. */
static bool run_in_float32(job *j, const ax_array *x, const ax_array *weight, const ax_geometry *g, bool by_winograd) {
    enum { WIDENED_ELEMENTS = 1 << 20 };
    AX_LOCAL ax_array *spread = NULL;
    if (by_winograd && !(spread = j->kept ? ax_kept(weight, AX_KEPT_SPREAD_TAPS, 0, ax_spread_weight, weight)
                                          : ax_spread_weight(weight)))
        return false;
    const int64_t batch = x->shape[0], step = x->dtype == AX_F32 ? batch : 1 + WIDENED_ELEMENTS / (x->size / batch + 1);
    for (int64_t first = 0; first < batch; first += step) {
        ax_window window;
        ax_array *some = ax_open_window(&window, x);
        ax_resize_axis(some, 0, ax_min(step, batch - first)), some->offset += some->size ? first * x->strides[0] : 0;
        AX_LOCAL ax_array *images = ax_dense_along(some, 1, AX_F32);
        j->images = images, j->row = first * g->size[0] * g->size[1] * g->size[2];
        bool is_left = !spread;
        if (!images ||
            (spread && !ax_convolve_by_winograd(images, spread, weight->shape[0], g, j->finish, j->row, &is_left)))
            return false;
        if (is_left && !run_forward(j, g)) return false;
    }
    return true;
}

/* Whether it is a dense layer on each pixel, whose weights need converting. */
static bool is_dense_layer(const ax_array *weight, const ax_geometry *g, int64_t groups) {
    bool is_dense = groups == 1 && ax_is_half(weight->dtype) && weight->strides[1] == 2 && weight->shape[1] >= 32;
    for (int d = 0; d < AX_SPACE; d++)
        is_dense &= g->window[d] == 1 && g->stride[d] == 1 && !g->padding[d] && g->size[d] == g->lengths[d];
    return is_dense;
}

static bool run_as_dense_layer(const job *j, const ax_array *x, const ax_array *weight) {
    AX_LOCAL ax_array *pixels = ax_dense_along(x, 1, ax_is_half(x->dtype) ? x->dtype : AX_F32);
    if (!pixels) return false;
    const int64_t k = x->shape[1], size = ax_itemsize(pixels->dtype);
    return ax_weigh(&(ax_weighing){x->size / k,
                                   weight->shape[0],
                                   k,
                                   {ax_data(pixels), k * size, size},
                                   pixels->dtype,
                                   {ax_data(weight), weight->strides[0], 2},
                                   ax_plain_format(weight->dtype),
                                   .finish = j->finish});
}

static bool run(job *j, const ax_array *x, const ax_array *weight, const ax_geometry *g, bool transposed) {
    const int64_t groups = j->groups;
    plan(j, x, weight, g, transposed);
    if (!ax_reserve_room()) return false;
    if (j->finish && is_dense_layer(weight, g, groups)) return run_as_dense_layer(j, x, weight);
    if (j->finish) return run_in_float32(j, x, weight, g, ax_suits_winograd(x, weight, g, groups, j->kept));
    AX_LOCAL ax_array *images = ax_dense_along(x, 1, j->precision.computed);
    return (j->images = images) && (transposed ? run_transposed(j, g) : run_forward(j, g));
}

static void close_job(job *j) { ax_release(j->packed); }

ax_array *ax_convolve(const ax_array *x, const ax_array *weight, const ax_operand *bias, ax_windows windows,
                      int64_t groups, bool transposed, const ax_sequel *sequel) {
    __attribute__((cleanup(close_job))) job j = {.groups = groups};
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
    const bool finishes = dtype == AX_F32 && !transposed;
    AX_LOCAL ax_array *weights =
        offsets ? ax_converted(weight, ax_is_half(weight->dtype) ? weight->dtype : dtype) : NULL;
    AX_LOCAL ax_array *out =
        weights ? ax_new_images(x, outputs, windows.size, finishes ? j.precision.result : dtype) : NULL;
    const bool has_bias = bias->array || bias->scalar.real != 0;
    AX_FINISH(finish);
    if (!out || !ax_plan_finish(&finish, out, 1, finishes && has_bias ? offsets : NULL, sequel)) return NULL;
    if (ax_has_work(out)) {
        j.out = out, j.bias = ax_data(offsets), j.finish = finishes ? &finish : NULL;
        j.kept = sequel && finishes && weights->storage == weight->storage && ax_can_keep(weight) ? weights : NULL;
        if (!run(&j, x, weights, &geometry, transposed)) return NULL;
    }
    return ax_finish_as(ax_take(&out), j.precision.result);
}
