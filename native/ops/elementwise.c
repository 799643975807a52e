/* Promotion, broadcasting and the choice of a loop for the elementwise rows. */
#include <math.h>
#include <string.h>

#include "ops/folding.h"

/* These follow `Category` in the op table. */
typedef enum { LIFT_refuse, LIFT_int8, LIFT_float, LIFT_default_float, LIFT_bool } lift;
typedef enum { RESULT_same, RESULT_bool, RESULT_real } result;

typedef struct {
    const char *name;
    int inputs;
    int kinds; /* a bit for each `ax_kind` that has a loop */
    lift lift;
    result result;
    int weight; /* the arithmetic, as a multiple of reading one real element */
} row;

#define ROW(name, inputs, kinds, lift, result, weight) {#name, inputs, kinds, LIFT_##lift, RESULT_##result, weight},
static const row rows[AX_OP_COUNT] = {AX_EACH_ELEMENTWISE(ROW)};

/* One call, planned. `arrays[0]` is the output. */
typedef struct {
    ax_mapping mapping;
    const ax_array *arrays[AX_WALK_OPERANDS];
    ax_constant constants[AX_WALK_OPERANDS - 1];
    ax_ints shape;
    ax_dtype dtype, common; /* of the result, and of the operands once they are promoted */
    int device;
} call;

static bool is_comparison(ax_op op) { return op >= AX_OP_equal && op <= AX_OP_greater_equal; }

static ax_dtype common_dtype(int count, const ax_operand *const *operands) {
    ax_dtype dtype = AX_BOOL;
    ax_kind weak = AX_BOOLEAN;
    for (int k = 0; k < count; k++) {
        if (operands[k]->array)
            dtype = ax_promote(dtype, operands[k]->array->dtype);
        else
            weak = ax_max(weak, operands[k]->scalar.kind);
    }
    return ax_promote_weak(dtype, weak);
}

static bool lift_dtype(const row *r, ax_dtype *dtype) {
    ax_dtype given = *dtype;
    if (r->kinds >> ax_kind_of(given) & 1) return true;
    switch (r->lift) {
    case LIFT_int8: *dtype = ax_promote(given, AX_I8); break;
    case LIFT_float: *dtype = ax_floating_to_hold(given); break;
    case LIFT_default_float: *dtype = ax_floating_or_default(given); break;
    case LIFT_bool: *dtype = AX_BOOL; break;
    case LIFT_refuse: break;
    }
    if (r->kinds >> ax_kind_of(*dtype) & 1) return true;
    return ax_fail(AX_TYPE_ERROR, "%s is not defined for dtype %s; convert with astype()%s", r->name,
                   ax_dtype_name(given), given == AX_BOOL ? ", or use the logical functions" : "");
}

static bool broadcast(call *c, int count, const ax_operand *const *operands) {
    const ax_array *first = NULL;
    c->shape.count = 0;
    for (int k = 0; k < count; k++) {
        const ax_array *x = operands[k]->array;
        if (!x) continue;
        first = first ? first : x;
        c->device = x->device;
        if (ax_broadcast_into(&c->shape, x->ndim, x->shape)) continue;
        if (k < 2 || !operands[0]->array || !operands[1]->array)
            return ax_fail(AX_VALUE_ERROR, "shapes %s and %s could not be broadcast together", AX_SHAPE(first),
                           AX_SHAPE(x));
        return ax_fail(AX_VALUE_ERROR, "shapes %s, %s and %s could not be broadcast together", AX_SHAPE(first),
                       AX_SHAPE(operands[1]->array), AX_SHAPE(x));
    }
    return first || ax_fail(AX_TYPE_ERROR, "at least one operand must be an array");
}

static bool has_negative(const ax_array *x, bool *found) {
    *found = false;
    if (!ax_is_signed(x->dtype) || !ax_has_work(x)) return true;
    ax_folding minimum = {AX_FOLD_MIN, x->dtype, .dtype = x->dtype}; /* each signed dtype has a kernel */
    AX_LOCAL ax_array *least =
        x->size > 1 ? ax_fold_axes(&minimum, x, UINT64_MAX >> (64 - x->ndim), false, NULL) : NULL;
    if (x->size > 1 && !least) return false;
    *found = ax_load_scalar(ax_data(least ? least : x), x->dtype).negative;
    return true;
}

/* Refuses a negative power of an integer, and finds a cheaper loop for the common scalar exponents. */
static bool plan_power(call *c, const ax_operand *exponent) {
    ax_dtype dtype = c->mapping.dtypes[0];
    bool is_checked = !ax_is_floating(dtype) && c->arrays[1]->size;
    bool negative = is_checked && !exponent->array && exponent->scalar.real < 0; /* which a plan knows too */
    if (is_checked && exponent->array && !has_negative(c->arrays[2], &negative)) return false;
    if (negative)
        return ax_fail(AX_VALUE_ERROR, "integers cannot be raised to negative integer powers; convert the base to a "
                                       "floating dtype");
    if (exponent->array ||
        (ax_is_complex(dtype) && (exponent->scalar.real != 2 || exponent->scalar.kind == AX_COMPLEX)))
        return true;
    double power = exponent->scalar.real;
    const ax_scalar_loops *loops = &ax_kernels.by_scalar[dtype];
    ax_loop loop = power == 2      ? ax_kernels.elementwise[AX_OP_square][dtype]
                   : power == 1    ? ax_kernels.elementwise[AX_OP_positive][dtype]
                   : power == -1   ? ax_kernels.elementwise[AX_OP_reciprocal][dtype]
                   : power == 3    ? loops->cube
                   : power == 0.5  ? loops->half_power
                   : power == -0.5 ? loops->inverse_half_power
                                   : NULL;
    if (!loop && power != 0 && fabs(power) < 32 && power == rint(power) && loops->whole_power)
        c->mapping.loop = loops->whole_power;
    if (loop) c->mapping = (ax_mapping){loop, 1, {dtype, dtype}, .cost = ax_itemsize(dtype)};
    return true;
}

static bool is_number(const ax_operand *operand) { return !operand->array && !isnan(operand->scalar.real); }

static void prefer_scalar_loop(call *c, ax_op op, const ax_operand *const *operands) {
    const ax_scalar_loops *loops = &ax_kernels.by_scalar[c->mapping.dtypes[0]];
    ax_loop loop = NULL;
    if (op == AX_OP_floor_divide && c->arrays[2]->size == 1) loop = loops->floor_divide;
    if (op == AX_OP_remainder && c->arrays[2]->size == 1) loop = loops->remainder;
    if (op == AX_OP_clamp && is_number(operands[1]) && is_number(operands[2])) loop = loops->clamp;
    if (loop) c->mapping.loop = loop;
}

static bool plan(call *c, ax_op op, const ax_operand *const *operands) {
    const row *r = &rows[op];
    int conditions = op == AX_OP_where;
    ax_dtype dtype = common_dtype(r->inputs - conditions, operands + conditions);
    /* float32 holds both int16 and uint16, but not the int32 that they promote to. */
    if (r->lift == LIFT_float && r->inputs == 2 && operands[0]->array && operands[1]->array && !ax_is_floating(dtype))
        dtype =
            ax_promote(ax_floating_to_hold(operands[0]->array->dtype), ax_floating_to_hold(operands[1]->array->dtype));
    if (!lift_dtype(r, &dtype) || !broadcast(c, r->inputs, operands)) return false;
    ax_dtype looped = ax_kernels.elementwise[op][dtype] ? dtype : ax_computed_as(dtype);
    if (!ax_kernels.elementwise[op][looped])
        return ax_fail(AX_TYPE_ERROR, "%s is not defined for dtype %s", r->name, ax_dtype_name(dtype));
    c->common = dtype;
    c->dtype = r->result == RESULT_bool ? AX_BOOL : r->result == RESULT_real ? ax_real_of(dtype) : dtype;
    c->mapping = (ax_mapping){ax_kernels.elementwise[op][looped],
                              r->inputs,
                              {ax_is_half(c->dtype) ? looped : c->dtype},
                              r->weight * ax_itemsize(looped) * (ax_is_complex(looped) ? r->weight : 1),
                              ax_kernels.holding[op][looped]};
    for (int k = 0; k < r->inputs; k++) {
        c->mapping.dtypes[k + 1] = k < conditions ? AX_BOOL : looped;
        c->arrays[k + 1] = operands[k]->array ? operands[k]->array
                                              : ax_open_constant(&c->constants[k], &operands[k]->scalar,
                                                                 k < conditions ? AX_BOOL : dtype, c->device);
        if (!c->arrays[k + 1]) return false;
    }
    prefer_scalar_loop(c, op, operands);
    return op != AX_OP_pow || plan_power(c, operands[1]);
}

static ax_array *run(call *c, int inputs, unsigned expendable) {
    ax_array *out = ax_new_like(c->shape.count, c->shape.items, c->dtype, c->device, inputs, c->arrays + 1, expendable);
    c->arrays[0] = out;
    if (!out || ax_map_interruptibly(&c->mapping, c->arrays)) return out;
    ax_release(out);
    return NULL;
}

static void order_signed_unsigned(int64_t n, void *out, const void *a, const void *b,
                                  __attribute__((unused)) const void *c) {
    const int64_t *x = a;
    const uint64_t *y = b;
    for (int64_t i = 0; i < n; i++) ((int8_t *)out)[i] = x[i] < 0 || (uint64_t)x[i] < y[i] ? -1 : (uint64_t)x[i] > y[i];
}

/* Comparisons of integers are exact even where no integer dtype holds both sides. Sets `out` and returns true for
 * those, by comparing stand-ins that are ordered alike. */
static bool compare_beyond_range(ax_op op, const ax_operand *const *operands, ax_array **out) {
    ax_operand zero = {.scalar = ax_integer_scalar(0)};
    for (int k = 0; k < 2; k++) {
        const ax_array *x = operands[k]->array, *y = operands[!k]->array;
        const ax_scalar *scalar = &operands[!k]->scalar;
        const ax_operand *stand_ins[2];
        if (!x || ax_is_floating(x->dtype)) continue;
        if (!y && scalar->kind == AX_INTEGER && !ax_scalar_fits(scalar, ax_promote_weak(x->dtype, AX_INTEGER))) {
            ax_operand infinity = {.scalar = ax_real_scalar(copysign(INFINITY, scalar->real))};
            AX_LOCAL ax_array *finite = ax_converted(x, AX_F32);
            stand_ins[k] = &(ax_operand){.array = finite}, stand_ins[!k] = &infinity;
            *out = finite ? ax_elementwise(op, stand_ins) : NULL;
            return true;
        }
        if (y && ax_is_signed(x->dtype) && y->dtype == AX_U64) {
            call c = {.mapping = {order_signed_unsigned, 2, {AX_I8, AX_I64, AX_U64}, .cost = 0},
                      {NULL, x, y},
                      .dtype = AX_I8};
            AX_LOCAL ax_array *order = broadcast(&c, 2, operands) ? run(&c, 2, 0) : NULL;
            stand_ins[k] = &(ax_operand){.array = order}, stand_ins[!k] = &zero;
            *out = order ? ax_elementwise(op, stand_ins) : NULL;
            return true;
        }
    }
    return false;
}

ax_array *ax_elementwise(ax_op op, const ax_operand *const *operands) {
    call c;
    ax_array *out;
    unsigned expendable = 0;
    for (int k = 0; k < rows[op].inputs; k++)
        if (operands[k]->array && operands[k]->array->expendable)
            expendable |= 1 << k, ((ax_array *)operands[k]->array)->expendable = false;
    if (is_comparison(op) && compare_beyond_range(op, operands, &out)) return out;
    return plan(&c, op, operands) ? run(&c, rows[op].inputs, expendable) : NULL;
}

/* NumPy's "same_kind" rule. */
static bool stays_in_kind(ax_dtype from, ax_dtype to) {
    return ax_kind_of(from) <= ax_kind_of(to) && !(ax_is_signed(from) && ax_is_unsigned(to));
}

ax_op ax_op_named(const char *name) {
    ax_op op = 0;
    while (op < AX_OP_COUNT && strcmp(rows[op].name, name) != 0) op++;
    return op;
}

bool ax_plan_loop(ax_op op, int count, const ax_operand *const *operands, ax_mapping *mapping, ax_dtype *dtype,
                  ax_dtype *common) {
    call c;
    ax_array *compared = NULL;
    if (op == AX_OP_COUNT || rows[op].inputs != count) return false;
    if (is_comparison(op) && compare_beyond_range(op, operands, &compared)) return ax_release(compared), false;
    if (!plan(&c, op, operands) || (op == AX_OP_pow && operands[1]->array && !ax_is_floating(c.dtype))) return false;
    *mapping = c.mapping, *dtype = c.dtype, *common = c.common;
    return true;
}

bool ax_map_into(const ax_array *x, const char *name, int count, const ax_operand *const *operands) {
    ax_op op = ax_op_named(name);
    if (op == AX_OP_COUNT || rows[op].inputs != count)
        return ax_fail(AX_VALUE_ERROR, "'%s' is not an elementwise op of %s", name,
                       count == 2 ? "two operands" : "one operand");
    call c;
    if (!ax_require_writable(x) || !plan(&c, op, operands)) return false;
    if (!stays_in_kind(c.dtype, x->dtype))
        return ax_fail(AX_TYPE_ERROR,
                       "the %s result cannot be stored in an array of %s; use the operator that "
                       "returns a new array",
                       ax_dtype_name(c.dtype), ax_dtype_name(x->dtype));
    AX_LOCAL ax_array *first = NULL, *second = NULL;
    for (int k = 1; k <= count; k++) {
        const ax_array *given = c.arrays[k];
        if (given == x) continue;
        if (!ax_broadcasts_to(given, x->ndim, x->shape))
            return ax_fail(AX_VALUE_ERROR, "a result of shape %s cannot be stored in an array of shape %s",
                           AX_DIMS(c.shape.count, c.shape.items), AX_SHAPE(x));
        if (!ax_safe_to_read(given, x) &&
            !(c.arrays[k] = *(k == 1 ? &first : &second) = ax_copy(given, given->dtype, false)))
            return false;
    }
    c.arrays[0] = x;
    ax_map(&c.mapping, c.arrays);
    return true;
}

bool ax_update(const ax_array *x, const char *name, const ax_operand *value) {
    return ax_map_into(x, name, 2, (const ax_operand *[]){&(ax_operand){.array = x}, value});
}
