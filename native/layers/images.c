#include "layers/images.h"

static bool read_list(int64_t *figures, const ax_ints *list, const char *name, int count, int64_t least, int64_t fill) {
    for (int d = 0; d < AX_SPACE; d++) figures[d] = fill;
    if (!list) return true;
    bool is_valid = list->count == count;
    for (int i = 0; is_valid && i < count; i++)
        is_valid = (figures[AX_SPACE - count + i] = list->items[i]) >= least && list->items[i] <= INT32_MAX;
    return is_valid || ax_fail(AX_VALUE_ERROR, "%s must be %d integers from %" PRId64 " to 2**31 - 1, not %s", name,
                               count, least, AX_DIMS(list->count, list->items));
}

ax_ints ax_space_of(const ax_array *x) {
    ax_ints space = {.count = x->ndim - 2};
    memcpy(space.items, x->shape + 2, space.count * sizeof *x->shape);
    return space;
}

bool ax_read_geometry(ax_geometry *geometry, const ax_array *x, ax_windows windows) {
    if (!ax_require_axes(x, "the input", 3, 2 + AX_SPACE)) return false;
    ax_ints space = ax_space_of(x);
    return read_list(geometry->lengths, &space, "the input's size", space.count, 0, 1) &&
           read_list(geometry->window, windows.window, "the window", space.count, 1, 1) &&
           read_list(geometry->stride, windows.stride, "the stride", space.count, 1, 1) &&
           read_list(geometry->padding, windows.padding, "the padding", space.count, 0, 0) &&
           read_list(geometry->dilation, windows.dilation, "the dilation", space.count, 1, 1) &&
           read_list(geometry->size, windows.size, "the output's size", space.count, 0, 1);
}

ax_array *ax_new_images(const ax_array *x, int64_t channels, const ax_ints *size, ax_dtype dtype) {
    int64_t shape[2 + AX_SPACE] = {x->shape[0], channels};
    memcpy(shape + 2, size->items, size->count * sizeof *shape);
    return ax_new_along(x->ndim, shape, 1, dtype, x->device);
}

void ax_sample_windows(const ax_geometry *g, ax_sampling *sampling) {
    for (int d = 0; d < AX_SPACE; d++)
        sampling[d] = (ax_sampling){g->size[d], g->stride[d], -g->padding[d], g->window[d], g->dilation[d]};
}

ax_lattice ax_lattice_on(const ax_array *images, const ax_sampling *sampling) {
    ax_lattice lattice = {.data = ax_data(images), .image_pitch = images->strides[0]};
    for (int d = 0, axis = images->ndim - AX_SPACE; d < AX_SPACE; d++, axis++) {
        lattice.axes[d].count = sampling[d].points, lattice.axes[d].step = sampling[d].step;
        lattice.axes[d].length = axis < 2 ? 1 : images->shape[axis];
        lattice.axes[d].pitch = axis < 2 ? 0 : images->strides[axis];
    }
    return lattice;
}

ax_tap *ax_plan_patches(ax_patches *patches, const ax_array *images, const ax_sampling *sampling, int64_t channels) {
    *patches = (ax_patches){ax_lattice_on(images, sampling), 0, images->shape[0], channels, NULL, 1};
    for (int d = 0; d < AX_SPACE; d++) {
        ax_sampling s = sampling[d];
        int64_t room = patches->lattice.axes[d].length - s.first - (s.taps - 1) * s.spacing;
        patches->lattice.axes[d].inner_from = ax_ceil_div(ax_max(-s.first, 0), s.step);
        patches->lattice.axes[d].inner_to = ax_ceil_div(ax_max(room, 0), s.step);
        patches->points *= s.points, patches->tap_count *= s.taps;
    }
    if (!ax_check_shape(2, (int64_t[]){patches->tap_count, sizeof(ax_tap)}, AX_U8)) return NULL;
    ax_tap *taps = ax_alloc(ax_max(patches->tap_count, 1) * sizeof *taps);
    for (int64_t t = patches->tap_count - 1; taps && t >= 0; t--) {
        taps[t].offset = 0;
        for (int64_t d = AX_SPACE - 1, rest = t; d >= 0; rest /= sampling[d--].taps) {
            taps[t].shift[d] = sampling[d].first + rest % sampling[d].taps * sampling[d].spacing;
            taps[t].offset += taps[t].shift[d] * patches->lattice.axes[d].pitch;
        }
        bool joins = (t + 1) % sampling[AX_SPACE - 1].taps &&
                     taps[t + 1].offset - taps[t].offset == channels * ax_itemsize(images->dtype);
        taps[t].run = joins ? 1 + taps[t + 1].run : 1;
    }
    patches->taps = taps;
    return taps;
}

int64_t ax_count_chunks(const ax_patches *p, int64_t most) {
    if (p->channels > most) return p->tap_count * ax_ceil_div(p->channels, most);
    return p->channels ? ax_ceil_div(p->tap_count, most / p->channels) : 0;
}

bool ax_is_pointwise(const ax_patches *p) {
    bool pointwise = p->tap_count == 1;
    for (int d = 0; pointwise && d < AX_SPACE; d++)
        pointwise =
            !p->taps->shift[d] && p->lattice.axes[d].step == 1 && p->lattice.axes[d].count == p->lattice.axes[d].length;
    return pointwise;
}

ax_patches ax_chunk_at(const ax_patches *patches, int64_t size, int64_t chunk, int64_t most, int64_t *term) {
    ax_patches part = *patches;
    int64_t chunks = ax_count_chunks(patches, most), pieces = ax_ceil_div(part.channels, most);
    int64_t tap = pieces > 1 ? chunk / pieces : chunk * part.tap_count / chunks, channel = chunk % pieces * most;
    part.tap_count = pieces > 1 ? 1 : (chunk + 1) * part.tap_count / chunks - tap;
    part.taps += tap, part.lattice.data += channel * size, part.channels = ax_min(most, part.channels - channel);
    *term = tap * patches->channels + channel;
    return part;
}

ax_plane ax_chunk_of(const ax_patches *patches, const ax_precision *precision, int64_t chunk, int64_t most, char *room,
                     int64_t *term, int64_t *terms) {
    const int64_t size = precision->size;
    const ax_patches part = ax_chunk_at(patches, size, chunk, most, term);
    *terms = part.tap_count * part.channels;
    int64_t pitch = part.lattice.axes[AX_SPACE - 1].pitch;
    if (ax_is_pointwise(patches)) return (ax_plane){part.lattice.data + part.first * pitch, pitch, size};
    pitch = ax_chunk_pitch(precision->computed, *terms);
    precision->kernels->unroll(&part, room, pitch);
    return (ax_plane){room, pitch, size};
}
