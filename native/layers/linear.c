/* The dense layer, and its counterpart for one-hot input. */
#include "layers/operands.h"

ax_array *ax_linear(const ax_array *x, const ax_array *weight, const ax_operand *bias) {
    if (!ax_require_axes(x, "the input", 1, AX_MAX_DIMS) || !ax_require_axes(weight, "the weight", 2, 2)) return NULL;
    if (x->shape[x->ndim - 1] != weight->shape[1])
        return ax_null(AX_VALUE_ERROR,
                       "an input of shape %s does not end in the %" PRId64 " features of a weight of shape %s",
                       AX_SHAPE(x), weight->shape[1], AX_SHAPE(weight));
    ax_dtype dtype = ax_promote(ax_promote(x->dtype, weight->dtype), bias->array ? bias->array->dtype : AX_BOOL);
    ax_dtype computed = ax_computed_as(dtype = ax_floating_or_default(dtype));
    AX_LOCAL ax_array *offsets = NULL;
    bool has_bias = bias->array || bias->scalar.real != 0 || bias->scalar.imag != 0;
    if (has_bias && !(offsets = ax_vector_of(bias, "the bias", weight->shape[0], computed, x->device))) return NULL;
    AX_LOCAL ax_array *rows = ax_converted(x, computed), *columns = ax_matrix_transpose(weight);
    AX_LOCAL ax_array *out = rows && columns ? ax_matmul(rows, columns) : NULL;
    if (!out || (has_bias && !ax_update(out, "add", &(ax_operand){.array = offsets}))) return NULL;
    return ax_finish_as(ax_take(&out), dtype);
}

static const ax_array *the_only(const void *array, __attribute__((unused)) int64_t index) { return array; }

ax_array *ax_embedding(const ax_array *weight, const ax_array *indices) {
    if (!ax_require_axes(weight, "the weight", 2, 2) || !ax_require_integers(indices, "the indices")) return NULL;
    if (ax_has_work(indices) && ax_is_signed(indices->dtype)) {
        AX_LOCAL ax_array *least = ax_extreme(AX_FOLD_MIN, indices, NULL, false);
        if (!least) return NULL;
        ax_scalar index = ax_load_scalar(ax_data(least), least->dtype);
        if (index.negative) return ax_null(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, (int64_t)index.bits, 0, weight->shape[0]);
    }
    return ax_gather(weight, &(ax_arrays){1, indices, the_only}, 0);
}
