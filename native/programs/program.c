#include "programs/program.h"

#include <stdlib.h>
#include <string.h>

#include "machine/tiles.h"
#include "programs/bands.h"
#include "programs/calls.h"
#include "programs/kernel.h"

int64_t ax_span_of(const ax_array *form, int64_t *below) {
    int64_t bytes = ax_itemsize(form->dtype);
    *below = 0;
    for (int i = 0; form->size && i < form->ndim; i++) {
        int64_t reach = (form->shape[i] - 1) * form->strides[i];
        bytes += ax_magnitude(reach), *below += ax_max(-reach, 0);
    }
    return bytes;
}

static ax_array *allocate(const ax_array *form) {
    int64_t below, bytes = ax_span_of(form, &below);
    AX_LOCAL ax_array *memory = ax_new(1, &bytes, AX_U8, form->device);
    ax_array *x = memory ? ax_view(memory, form->ndim, form->shape, form->strides, below) : NULL;
    if (x) x->dtype = form->dtype;
    return x;
}

static bool conform(const ax_array *form, ax_array **slot) {
    bool is_ready = true;
    for (int i = 0; is_ready && i < form->ndim; i++)
        is_ready = form->shape[i] < 2 || form->strides[i] == (*slot)->strides[i];
    if (is_ready || !form->size) return true;
    AX_LOCAL ax_array *given = ax_take(slot);
    if ((*slot = allocate(form))) ax_copy_into(*slot, given);
    return *slot != NULL;
}

static bool run_steps(const int64_t *code, ax_array **slots, const int64_t *numbers, int64_t *failed_guard) {
    for (;;) {
        ax_step step = *code++;
        if (step == AX_STEP_END) return true;
        if (step == AX_STEP_FREE) {
            ax_release(ax_take(&slots[*code++]));
        } else if (step == AX_STEP_KERNEL || step == AX_STEP_BANDED) {
            if (!(step == AX_STEP_KERNEL ? ax_run_kernel : ax_run_banded)(code + 1, slots) || !ax_carry_on())
                return false;
            code += 1 + *code;
        } else if (step == AX_STEP_GENERATED) {
            if (!ax_run_generated(code + 1, slots) || !ax_carry_on()) return false;
            code += 1 + *code;
        } else if (step == AX_STEP_CALL) {
            ax_results results = ax_call_row(&code, slots, numbers);
            for (int i = 0; i < results.count; i++) slots[code[1 + i]] = results.items[i];
            if (results.count < 0 || !ax_carry_on()) return false;
            code += 1 + *code;
        } else {
            ax_array **slot = &slots[*code], view = ax_read_view(&code, slots);
            if (step == AX_STEP_CONFORM && !conform(&view, slot)) return false;
            if (step == AX_STEP_ALLOCATE && !(*slot = allocate(&view))) return false;
            if (step == AX_STEP_COPY) {
                ax_array source = ax_read_view(&code, slots);
                ax_copy_into(&view, &source);
            }
            if (step == AX_STEP_GUARD && (code += 2, (*ax_data(&view) != 0) != code[-2]))
                return *failed_guard = code[-1], false;
        }
    }
}

bool ax_run_program(const int64_t *code, const ax_arrays *inputs, const int64_t *numbers, ax_array **results,
                    int64_t *failed_guard) {
    int64_t count = code[0], wanted = ax_program_results(code);
    ax_array **slots = ax_alloc_plain((count + 1) * sizeof *slots);
    if (!slots) return false;
    memset(slots, 0, count * sizeof *slots);
    bool is_done = true;
    for (int64_t i = 0; is_done && i < inputs->count; i++) is_done = (slots[i] = ax_alias(ax_at(inputs, i)));
    is_done = is_done && run_steps(code + 2 + wanted, slots, numbers, failed_guard);
    for (int64_t i = 0; is_done && i < wanted; i++) results[i] = ax_take(&slots[code[2 + i]]);
    for (int64_t i = 0; i < count; i++) ax_release(slots[i]);
    free(slots);
    return is_done;
}
