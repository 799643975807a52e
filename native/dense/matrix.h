/* Copies, fills and layouts of single matrices. Large ones are done on the pool. */
#pragma once

#include <string.h>

#include "runtime/threads.h"
#include "runtime/walk.h"

typedef enum { AX_WHOLE, AX_UPPER, AX_LOWER } ax_region;

/* Copies a matrix, or the tiles that meet one of its triangles. */
void ax_copy_matrix(int64_t size, int64_t rows, int64_t cols, ax_plane to, ax_plane from, ax_region region);

/* Copies the upper triangle of a square matrix to the lower. */
void ax_mirror_upper(int64_t size, int64_t n, ax_plane x);

/* Zeroes a matrix with dense rows below its diagonal if `upper`, and else above it. */
void ax_keep_triangle(int64_t rows, int64_t cols, ax_plane x, bool upper);

/* Fills dense elements of a floating dtype with NaN. */
static inline void ax_set_nan(void *elements, int64_t bytes) { memset(elements, 0xff, bytes); }

/* Sets a matrix with dense rows to ones on its diagonal and zeros elsewhere. */
void ax_set_identity(ax_dtype dtype, int64_t rows, int64_t cols, ax_plane x);

/* The bytes between the rows of a work matrix: an odd number of cache lines, which spreads a column over the cache. */
static inline int64_t ax_padded_pitch(ax_dtype dtype, int64_t cols) {
    return (ax_ceil_div(cols * ax_itemsize(dtype), AX_ALIGNMENT) | 1) * AX_ALIGNMENT;
}

static inline ax_plane ax_padded(ax_dtype dtype, char *data, int64_t cols) {
    return (ax_plane){data, ax_padded_pitch(dtype, cols), ax_itemsize(dtype)};
}

/* The real part of an element of float32 or wider. A write zeroes any imaginary part. */
static inline double ax_read_real(ax_dtype dtype, const void *element) {
    return ax_real_of(dtype) == AX_F32 ? *(const float *)element : *(const double *)element;
}

static inline double _Complex ax_read_element(ax_dtype dtype, const char *element) {
    return __builtin_complex(ax_read_real(dtype, element),
                             ax_is_complex(dtype) ? ax_read_real(dtype, element + ax_itemsize(dtype) / 2) : 0);
}

static inline void ax_write_real(ax_dtype dtype, void *element, double value) {
    for (int part = 0; part <= ax_is_complex(dtype); part++, value = 0) {
        if (ax_real_of(dtype) == AX_F32)
            ((float *)element)[part] = value;
        else
            ((double *)element)[part] = value;
    }
}
