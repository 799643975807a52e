#include "programs/calls.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 16 };

typedef union {
    const void *pointer;
    int64_t integer;
    double real;
} argument;

typedef struct {
    ax_array array;
    union {
        ax_operand operand;
        ax_ints ints;
        ax_arrays arrays;
        ax_dtype dtype;
        bool flag;
    };
} room;

static ax_results one(ax_array *x) { return (ax_results){x ? 1 : -1, {x}}; }

#include "generated/row_calls.h"

static const ax_array *listed(const void *views, int64_t index) { return (const ax_array *)views + index; }

static ax_scalar read_scalar(const int64_t **code) {
    const int64_t *words = (*code += 6) - 6;
    ax_scalar scalar = {words[0], words[1], words[2], .bits = words[3]};
    memcpy(&scalar.real, words + 4, sizeof(double)), memcpy(&scalar.imag, words + 5, sizeof(double));
    return scalar;
}

static ax_scalar load_scalar(const int64_t **code, ax_array *const *slots) {
    ax_array view = ax_read_view(code, slots);
    return ax_load_scalar(ax_data(&view), view.dtype);
}

ax_results ax_call_row(const int64_t **code, ax_array *const *slots, const int64_t *numbers) {
    argument arguments[MOST_ARGUMENTS];
    room rooms[MOST_ARGUMENTS];
    ax_array *views = NULL; /* a row has at most one list */
    const int64_t *at = *code, row = *at++, count = *at++;
    for (int i = 0; i < count; i++) {
        room *r = &rooms[i];
        ax_given kind = *at++;
        arguments[i].pointer = &r->operand; /* where the union's other members are too */
        switch (kind) {
        case AX_GIVEN_NULL: arguments[i].pointer = NULL; break;
        case AX_GIVEN_WORD: arguments[i].integer = *at++; break;
        case AX_GIVEN_NUMBER: arguments[i].integer = numbers[at[0]] + at[1], at += 2; break;
        case AX_GIVEN_WORDS: arguments[i].pointer = at + 1, at += 1 + *at; break;
        case AX_GIVEN_FLAG: r->flag = *at++; break;
        case AX_GIVEN_DTYPE: r->dtype = *at++; break;
        case AX_GIVEN_INTS: memcpy(r->ints.items, at + 1, (r->ints.count = *at) * sizeof *at), at += 1 + *at; break;
        case AX_GIVEN_SCALAR: r->operand.scalar = read_scalar(&at), arguments[i].pointer = &r->operand.scalar; break;
        case AX_GIVEN_SCALAR_OPERAND: r->operand = (ax_operand){.scalar = read_scalar(&at)}; break;
        case AX_GIVEN_ARRAY: r->array = ax_read_view(&at, slots), arguments[i].pointer = &r->array; break;
        case AX_GIVEN_ARRAY_OPERAND: r->array = ax_read_view(&at, slots), r->operand.array = &r->array; break;
        case AX_GIVEN_SCALAR_AT:
            r->operand.scalar = load_scalar(&at, slots), arguments[i].pointer = &r->operand.scalar;
            break;
        case AX_GIVEN_REAL_AT: arguments[i].real = load_scalar(&at, slots).real; break;
        case AX_GIVEN_ARRAYS:
            if (!(views = ax_alloc_plain((*at + 1) * sizeof *views))) return (ax_results){.count = -1};
            r->arrays = (ax_arrays){*at++, views, listed};
            for (int64_t k = 0; k < r->arrays.count; k++) views[k] = ax_read_view(&at, slots);
        }
    }
    *code = at;
    ax_results results = call_row(row, arguments);
    free(views);
    return results;
}
