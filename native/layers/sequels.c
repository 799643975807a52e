/* From a sequel, as the op table describes it, to the stages of a finish. */
#include "layers/operands.h"

static const struct {
    const char *name;
    ax_op op;
    int operands;
    ax_combination quick;
} rows_of_stages[] = {
#define STAGE(name, operands, quick) {#name, AX_OP_##name, operands, quick}
#define BY_LOOP(name, operands) STAGE(name, operands, AX_COMBINATIONS)
    STAGE(add, 1, AX_COMBINE_ADD),
    STAGE(multiply, 1, AX_COMBINE_MULTIPLY),
    STAGE(relu, 0, AX_COMBINE_RELU),
    BY_LOOP(subtract, 1),
    BY_LOOP(divide, 1),
    BY_LOOP(maximum, 1),
    BY_LOOP(minimum, 1),
    BY_LOOP(leaky_relu, 1),
    BY_LOOP(clamp, 2),
    BY_LOOP(gelu, 0),
    BY_LOOP(gelu_tanh, 0),
    BY_LOOP(silu, 0),
    BY_LOOP(sigmoid, 0),
    BY_LOOP(tanh, 0),
};

enum { KINDS = sizeof rows_of_stages / sizeof *rows_of_stages };

static ax_stage *add_stage(ax_finish *finish, int kind) {
    ax_stage *stage = finish->stages + finish->count++;
    *stage = (ax_stage){ax_kernels.elementwise[rows_of_stages[kind].op][AX_F32], rows_of_stages[kind].quick, {{0}}};
    return stage;
}

static bool hold(ax_finish *finish, ax_plane *plane, const ax_array *operand, const ax_array *out, int axis) {
    const bool is_whole = ax_same_shape(operand, out);
    if (operand->dtype != AX_F32) return ax_fail(AX_TYPE_ERROR, "a finish takes float32 operands");
    if (!is_whole && !ax_require_shape(operand, "an operand of the finish", 1, out->shape + axis)) return false;
    ax_array *dense = ax_dense_along(operand, is_whole ? axis : 0, AX_F32);
    if (!dense) return false;
    finish->held[finish->held_count++] = dense;
    if (ax_has_work(out)) *plane = (ax_plane){ax_data(dense), is_whole * out->shape[axis] * 4, 4};
    return true;
}

bool ax_plan_finish(ax_finish *finish, const ax_array *out, int axis, const ax_array *bias, const ax_sequel *sequel) {
    const int64_t size = ax_itemsize(finish->dtype = out->dtype);
    if (ax_has_work(out)) finish->out = (ax_plane){ax_data(out), out->shape[axis] * size, size};
    if (bias && ax_has_work(out)) add_stage(finish, 0)->operands[0] = (ax_plane){ax_data(bias), 0, 4};
    if (!sequel) return true;
    if (*sequel->names && out->dtype != AX_F32) return ax_fail(AX_TYPE_ERROR, "a finish needs a float32 result");
    int64_t taken = 0, stages = 0;
    for (const char *name = sequel->names; *name; name += *name == ' ') {
        const int length = strcspn(name, " ");
        int kind = 0;
        while (kind < KINDS && (strncmp(rows_of_stages[kind].name, name, length) || rows_of_stages[kind].name[length]))
            kind++;
        if (kind == KINDS || ++stages == AX_MOST_STAGES)
            return ax_fail(AX_VALUE_ERROR, "a finish cannot go on with '%.*s'", (int)ax_min(length, 40), name);
        ax_stage *stage = add_stage(finish, kind);
        for (int i = 0; i < rows_of_stages[kind].operands; i++, taken++)
            if (taken < sequel->operands->count &&
                !hold(finish, stage->operands + i, ax_at(sequel->operands, taken), out, axis))
                return false;
        name += length;
    }
    return taken == sequel->operands->count ||
           ax_fail(AX_VALUE_ERROR, "the finish takes %" PRId64 " operands, not %" PRId64, taken,
                   sequel->operands->count);
}
