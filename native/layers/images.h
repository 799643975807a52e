/* Batches of images, of shape (batch, channels, *space) with the channels innermost in memory, and windows on them. */
#pragma once

#include "dense/matrix.h"
#include "layers/operands.h"

/* Spatial figures, padded in front to three axes. Each is below 2^31, so that the product of two cannot overflow. */
typedef struct {
    int64_t lengths[AX_SPACE]; /* of the input */
    int64_t size[AX_SPACE], window[AX_SPACE], stride[AX_SPACE], padding[AX_SPACE], dilation[AX_SPACE];
} ax_geometry;

/* Checks the input and the lists. A list that is NULL is taken as ones, or for the padding as zeros. */
bool ax_read_geometry(ax_geometry *geometry, const ax_array *x, ax_windows windows);

ax_ints ax_space_of(const ax_array *x);

/* A batch like `x`, with other channels and another size. */
ax_array *ax_new_images(const ax_array *x, int64_t channels, const ax_ints *size, ax_dtype dtype);

/* Along one axis, tap `t` of point `i` is at `first + i * step + t * spacing`. */
typedef struct {
    int64_t points, step, first, taps, spacing;
} ax_sampling;

void ax_sample_windows(const ax_geometry *geometry, ax_sampling *sampling);

/* The points alone, as if `first` were 0. */
ax_lattice ax_lattice_on(const ax_array *images, const ax_sampling *sampling);

/* Describes all the points and taps. Returns the list of taps, for the caller to free, or NULL. */
ax_tap *ax_plan_patches(ax_patches *patches, const ax_array *images, const ax_sampling *sampling, int64_t channels);

/* A patch's elements are cut into chunks of at most `most`: several whole taps, or some channels of one. */
int64_t ax_count_chunks(const ax_patches *patches, int64_t most);

/* Whether each point has one tap, at its own position, and there is a point at every position. */
bool ax_is_pointwise(const ax_patches *patches);

/* Returns one chunk, of elements of this size, and sets the place of its first element within a patch. */
ax_patches ax_chunk_at(const ax_patches *patches, int64_t size, int64_t chunk, int64_t most, int64_t *term);

/* Returns one chunk of the patches as a matrix with a row for each point: the image itself if that is so already, or
 * else a copy in `room`. Sets the place of its first element within a patch, and their number. */
ax_plane ax_chunk_of(const ax_patches *patches, const ax_precision *precision, int64_t chunk, int64_t most, char *room,
                     int64_t *term, int64_t *terms);

static inline int64_t ax_chunk_pitch(ax_dtype dtype, int64_t most) {
    return ax_padded_pitch(dtype, most + AX_ALIGNMENT / ax_itemsize(dtype));
}
