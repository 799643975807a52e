/* Compiled programs: a graph as a list of 64-bit words, which `_compiler/assembly.py` writes and the core trusts.
 *
 * A program is its number of slots, its number of results, their slots, and then steps, up to AX_STEP_END. A slot holds
 * one array. The inputs fill the first slots. Within a step:
 *
 * - a view is slot, device, dtype, offset, ndim, shape..., strides..., with the offset from the slot's first element;
 * - a form is a view of offset 0, which says how its slot is laid out.
 */
#pragma once

#include "ops/ops.h"

typedef enum {
    AX_STEP_END,
    AX_STEP_CONFORM,  /* form: copies the slot's array to that layout, if it has another */
    AX_STEP_ALLOCATE, /* form */
    AX_STEP_FREE,     /* slot */
    AX_STEP_COPY,     /* view to, view from */
    AX_STEP_GUARD,    /* view of one boolean, its expected value, the guard's number */
    AX_STEP_CALL,     /* the row's place in the table, count, arguments..., count, the results' slots... */
    AX_STEP_KERNEL,   /* length, and the words that kernel.h describes */
    AX_STEP_BANDED,   /* length, and the words that bands.c describes */
} ax_step;

/* An argument is one of these, and then its words. */
typedef enum {
    AX_GIVEN_NULL,
    AX_GIVEN_WORD,   /* an integer, flag, device or the bits of a double, by value */
    AX_GIVEN_NUMBER, /* an index into the run's numbers, and an amount to add */
    AX_GIVEN_WORDS,  /* count, words...: a pointer to an integer or to text */
    AX_GIVEN_FLAG,
    AX_GIVEN_DTYPE,
    AX_GIVEN_INTS,   /* count, items... */
    AX_GIVEN_SCALAR, /* kind, negative, huge, bits, real, imag */
    AX_GIVEN_ARRAY,  /* view */
    AX_GIVEN_ARRAYS, /* count, views... */
    AX_GIVEN_SCALAR_OPERAND,
    AX_GIVEN_ARRAY_OPERAND,
} ax_given;

static inline int64_t ax_program_results(const int64_t *code) { return code[1]; }

/* Fails with an error, or with none, after setting `failed_guard`. */
bool ax_run_program(const int64_t *code, const ax_arrays *inputs, const int64_t *numbers, ax_array **results,
                    int64_t *failed_guard);

/* kernel.c */
bool ax_run_kernel(const int64_t *code, ax_array *const *slots);

/* bands.c */
bool ax_run_banded(const int64_t *code, ax_array *const *slots);

/* calls.c. Reads the arguments at `*code`, and moves it past them. */
ax_results ax_call_row(const int64_t **code, ax_array *const *slots, const int64_t *numbers);

/* Reads a view, and moves `*code` past it. The descriptor borrows from the code and the slot, and is never released. */
static inline ax_array ax_read_view(const int64_t **code, ax_array *const *slots) {
    const int64_t *words = *code, ndim = words[4];
    const ax_array *base = slots[words[0]];
    ax_array view = {base ? base->storage : NULL,
                     (base ? base->offset : 0) + words[3],
                     1,
                     (int64_t *)words + 5,
                     (int64_t *)words + 5 + ndim,
                     ndim,
                     words[2],
                     .device = words[1]};
    for (int i = 0; i < ndim; i++) view.size *= view.shape[i];
    *code += 5 + 2 * ndim;
    return view;
}

/* The bytes from the lowest element of a layout to the end of the highest, and how many lie below its first element. */
int64_t ax_span_of(const ax_array *form, int64_t *below);
