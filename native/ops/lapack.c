#include "ops/lapack.h"

#include <limits.h>
#include <math.h>

bool ax_fits_lapack(double length) {
    return length < INT_MAX ||
           ax_fail(AX_VALUE_ERROR, "the matrix needs more workspace than LAPACK's 32-bit integers can count");
}

bool ax_next_call(ax_workspace *w, ax_dtype dtype) {
    if (w->length == 0) {
        w->data = w->answer, w->length = -1;
        return true;
    }
    if (w->length < 0) {
        /* In single precision the answer may have been rounded down, and past 2^31 it has wrapped. */
        double wanted = ax_load_scalar(w->answer, dtype).real;
        wanted = wanted < 0 ? INFINITY : wanted * (1 + 0x1p-22) + 1;
        w->failed = !ax_fits_lapack(wanted) || !(w->data = ax_alloc((w->length = (int)wanted) * ax_itemsize(dtype)));
        if (!w->failed && (w->failed = !ax_has_room_for_blas(w->length * ax_itemsize(dtype)))) ax_free(w->data);
        return !w->failed;
    }
    ax_free(w->data);
    w->length = 0;
    return false;
}

bool ax_check_finite(ax_dtype dtype, int64_t rows, int64_t cols, ax_plane x, bool upper_only, bool *is_moderate) {
    ax_dtype real = ax_real_of(dtype);
    double largest = 0, reach = real == AX_F32 ? 0x1p40 : 0x1p400;
    for (int64_t i = 0; i < rows; i++)
        for (ax_fold fold = AX_FOLD_MAX; fold <= AX_FOLD_MIN; fold++) {
            int64_t first = upper_only ? i : 0;
            double extreme;
            ax_kernels.fold[fold][real].along(&(ax_fold_tile){1, (cols - first) << ax_is_complex(dtype), 0,
                                                              ax_plane_from(x, i, first).data, .out = &extreme});
            extreme = fabs(ax_read_real(real, &extreme));
            if (!isfinite(extreme)) return ax_fail(AX_LINALG_ERROR, "the matrix holds NaN or infinite values");
            largest = extreme > largest ? extreme : largest;
        }
    *is_moderate = largest < reach && largest > 1 / reach;
    return true;
}
