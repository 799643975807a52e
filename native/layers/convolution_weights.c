/* The gradient of a convolution in its weights: the product of the cotangent with the patches, over all points.
 *
 * The points are cut into slabs with sums of their own, just so many that there is work for several threads. That
 * depends on the shapes alone, and so do the bits. */
#include "dense/multiply.h"
#include "layers/images.h"

enum { TILE_POINTS = 256, CHUNK = 192, ENOUGH_ITEMS = 32, DEPTHWISE_SLABS = 256 };

typedef struct {
    ax_precision precision;
    ax_patches patches;
    ax_plane changes;
    char *sums; /* for each slab, (outputs, taps, channels), or if depthwise (taps, outputs) */
    int64_t groups, outputs, chunks, slab, slab_bytes;
    bool is_depthwise;
} job;

static bool sum_slab(const job *j, int64_t slab, int64_t group, int64_t chunk, char *room) {
    int64_t size = j->precision.size, outputs = j->outputs / j->groups, term, terms;
    int64_t begin = slab * j->slab, end = ax_min(begin + j->slab, j->patches.points);
    ax_patches patches = j->patches;
    ax_plane sums = {j->sums + slab * j->slab_bytes, patches.tap_count * patches.channels * size, size};
    patches.lattice.data += group * patches.channels * size;
    if (j->is_depthwise) memset(sums.data, 0, j->slab_bytes);
    for (patches.first = begin; patches.first < end; patches.first += TILE_POINTS) {
        ax_plane changes = ax_plane_from(j->changes, patches.first, group * outputs);
        patches.points = ax_min(TILE_POINTS, end - patches.first);
        if (j->is_depthwise) {
            j->precision.kernels->depthwise_weights(&patches, changes.data, changes.row, sums.data, changes.row);
        } else {
            ax_plane rows = ax_chunk_of(&patches, &j->precision, chunk, CHUNK, room, &term, &terms);
            ax_kernels.product[j->precision.computed].general(&(ax_product){
                outputs, terms, patches.points, ax_transposed(changes), rows,
                ax_plane_from(sums, group * outputs, term), .update = patches.first > begin ? AX_ADD : AX_SET});
        }
        if (!ax_carry_on()) return false;
    }
    return true;
}

static bool sum_slabs(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    AX_SCRATCH char *room = ax_alloc(TILE_POINTS * ax_chunk_pitch(j->precision.computed, CHUNK));
    for (int64_t across = j->groups * j->chunks; room && begin < end; begin++)
        if (!sum_slab(j, begin / across, begin % across / j->chunks, begin % j->chunks, room)) return false;
    return room != NULL;
}

static bool run(job *j, const ax_array *images, const ax_geometry *geometry, const ax_array *out) {
    ax_sampling sampling[AX_SPACE];
    int64_t size = j->precision.size, channels = out->shape[1];
    ax_sample_windows(geometry, sampling);
    if ((j->is_depthwise = channels == 1 && j->outputs == j->groups)) channels = j->outputs, j->groups = 1;
    AX_SCRATCH ax_tap *taps = ax_plan_patches(&j->patches, images, sampling, channels);
    if (!taps || !ax_reserve_room()) return false;
    j->chunks = j->is_depthwise ? 1 : ax_count_chunks(&j->patches, CHUNK);
    int64_t across = j->groups * j->chunks,
            wanted = j->is_depthwise ? DEPTHWISE_SLABS : ax_max(1, ENOUGH_ITEMS / across);
    j->slab = ax_round_up(ax_ceil_div(j->patches.points, wanted), TILE_POINTS), j->slab_bytes = out->size * size;
    int64_t slabs = ax_ceil_div(j->patches.points, j->slab);
    AX_LOCAL ax_array *sums = ax_new(2, (int64_t[]){slabs, out->size}, j->precision.computed, out->device);
    if (!sums) return false;
    j->sums = ax_data(sums);
    double points = ax_min(j->slab, j->patches.points);
    double cost = points * (4 * AX_COST_SCALAR + (double)j->slab_bytes / across / (j->is_depthwise ? 1 : 8));
    if (!ax_parallel_interruptibly(slabs * across, cost, sum_slabs, j)) return false;
    AX_LOCAL ax_array *total = slabs > 1 ? ax_sum_slabs(sums) : ax_take(&sums);
    int64_t strides[2 + AX_SPACE] = {j->is_depthwise ? size : j->slab_bytes / j->outputs, size};
    for (int64_t axis = out->ndim - 1, pitch = channels * size; axis >= 2; pitch *= out->shape[axis--])
        strides[axis] = pitch;
    AX_LOCAL ax_array *arranged = total ? ax_view(total, out->ndim, out->shape, strides, 0) : NULL;
    if (arranged) ax_copy_into(out, arranged);
    return arranged != NULL;
}

ax_array *ax_convolve_weights(const ax_array *x, const ax_array *g, ax_windows windows, int64_t groups) {
    job j = {.groups = groups};
    ax_geometry geometry;
    if (!AX_PRECISION_OF(&j.precision, x, g) || !ax_require_axes(x, "the input", 3, 2 + AX_SPACE) ||
        !ax_require_axes(g, "the cotangent", x->ndim, x->ndim))
        return NULL;
    ax_ints size = ax_space_of(g);
    windows.size = &size;
    if (!ax_read_geometry(&geometry, x, windows)) return NULL;
    if (groups < 1 || x->shape[1] % groups || g->shape[1] % groups || x->shape[0] != g->shape[0])
        return ax_null(AX_VALUE_ERROR,
                       "shapes %s and %s do not make one batch with %" PRId64 " equal groups of channels", AX_SHAPE(x),
                       AX_SHAPE(g), groups);
    int64_t shape[2 + AX_SPACE] = {j.outputs = g->shape[1], x->shape[1] / groups};
    memcpy(shape + 2, windows.window->items, size.count * sizeof *shape);
    if (!g->size) return ax_new_zeros(x->ndim, shape, j.precision.result, x->device);
    AX_LOCAL ax_array *out = ax_new(x->ndim, shape, j.precision.result, x->device);
    if (out && ax_has_work(out)) {
        AX_LOCAL ax_array *images = ax_dense_along(x, 1, j.precision.computed);
        AX_LOCAL ax_array *changes = images ? ax_dense_along(g, 1, j.precision.computed) : NULL;
        if (!changes) return NULL;
        j.changes = (ax_plane){ax_data(changes), j.outputs * j.precision.size, j.precision.size};
        if (!run(&j, images, &geometry, out)) return NULL;
    }
    return ax_take(&out);
}
