#include "programs/program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "machine/tiles.h"
#include "programs/bands.h"
#include "programs/calls.h"
#include "programs/kernel.h"
#include "programs/procedures.h"
#include "programs/routines.h"
#include "runtime/kept.h"

enum { MOST_SPARES = 32, MOST_SPARE_BYTES = 256 << 10, STEPS_PER_PAUSE = 1024, ELEMENTS_PER_STEP = 16 };
enum { STEPS_PER_PROCEDURE = 64 }; /* one that is too short to pause by itself */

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

/* Arrays of one form that a turn of a loop leaves to the next, linked by their tags. There is room for one more with
 * each that is taken. */
typedef struct {
    ax_array form, *first;
    int64_t room;
} spare;

typedef struct {
    ax_array **slots;
    const int64_t *numbers;
    ax_call_back call_back;
    int64_t *failed_guard;
    ax_undo *undo;
    int depth;      /* of loops */
    uint64_t steps; /* that loops have taken */
    int spare_count;
    spare spares[MOST_SPARES];
} run;

static bool is_alike(const ax_array *x, const ax_array *form) {
    bool is_same =
        x->size == form->size && x->dtype == form->dtype && x->ndim == form->ndim && x->device == form->device;
    for (int i = 0; is_same && i < x->ndim; i++)
        is_same = x->shape[i] == form->shape[i] && x->strides[i] == form->strides[i];
    return is_same;
}

static spare *spares_like(run *r, const ax_array *x) {
    for (spare *s = r->spares; s < r->spares + r->spare_count; s++)
        if (is_alike(x, &s->form)) return s;
    return NULL;
}

static ax_array *take_spare(spare *s) {
    ax_array *x = s->first;
    s->first = x->tag, x->tag = NULL;
    return x;
}

static ax_array *obtain(run *r, const ax_array *form) {
    spare *s = spares_like(r, form);
    if (!s && r->depth && r->spare_count < MOST_SPARES && form->size * ax_itemsize(form->dtype) <= MOST_SPARE_BYTES)
        *(s = r->spares + r->spare_count++) = (spare){*form, NULL, 0};
    if (s && s->room < MOST_SPARES) s->room++;
    return s && s->first ? take_spare(s) : allocate(form);
}

static void discard(run *r, ax_array *x) {
    spare *s = r->spare_count && x && x->storage->references == 1 && !x->read_only ? spares_like(r, x) : NULL;
    if (s && s->room)
        s->room--, x->tag = s->first, s->first = x;
    else
        ax_release(x);
}

static void end_loop(run *r) {
    for (r->depth--; !r->depth && r->spare_count; r->spare_count--)
        for (spare *s = r->spares + r->spare_count - 1; s->first;) ax_release(take_spare(s));
}

static bool run_steps(run *r, const int64_t *code);

/* Short steps neither let the host's other threads run nor look for signals, so a loop does that for them. */
static bool run_turn(run *r, const int64_t *body) {
    if (r->steps >= STEPS_PER_PAUSE) {
        r->steps = 0;
        ax_announce_work(INFINITY);
        if (!ax_carry_on()) return false;
    }
    return run_steps(r, body + 1);
}

/* A look at the clock would take longer than some steps of a turn. */
static bool may_go_on(const run *r) { return (r->depth && !*ax_interruption()) || ax_carry_on(); }

static const int64_t *after(const int64_t *body) { return body + 1 + *body; }

/* These return the words after the step, or NULL if it fails. */

static const int64_t *scan(run *r, const int64_t *code) {
    const int64_t *moving = code + 2, *body = moving + 2 * code[1];
    bool is_done = true;
    r->depth++;
    for (int64_t turn = 0; turn < code[0] && (is_done = run_turn(r, body)); turn++)
        for (const int64_t *each = moving; each < body; each += 2) r->slots[each[0]]->offset += each[1];
    end_loop(r);
    return is_done ? after(body) : NULL;
}

static const int64_t *repeat(run *r, const int64_t *code) {
    bool is_done = true;
    r->depth++;
    while (is_done && *ax_data(r->slots[code[0]])) is_done = run_turn(r, code + 1);
    end_loop(r);
    return is_done ? after(code + 1) : NULL;
}

static const int64_t *branch(run *r, const int64_t *code) {
    ax_array view = ax_read_view(&code, r->slots);
    int64_t index, count = *code++;
    memcpy(&index, ax_data(&view), sizeof index);
    index = ax_max(0, ax_min(index, count - 1));
    for (int64_t i = 0; i < count; i++, code = after(code))
        if (i == index && !run_steps(r, code + 1)) return NULL;
    return code;
}

/* The host gets copies, which it may keep. */
static const int64_t *call_host(run *r, const int64_t *code) {
    void *function = (void *)(intptr_t)*code++;
    const int64_t count = *code++, *views = code;
    for (int64_t i = 0; i < count; i++) ax_read_view(&code, r->slots);
    const int64_t wanted = *code++;
    ax_array **arrays = ax_alloc_plain((count + wanted + 1) * sizeof *arrays);
    bool is_done = arrays;
    for (int64_t i = 0; is_done && i < wanted; i++) {
        ax_array **slot = &r->slots[*code], form = ax_read_view(&code, r->slots);
        is_done = (arrays[count + i] = *slot = obtain(r, &form));
    }
    int64_t made = 0;
    while (is_done && made < count) {
        ax_array view = ax_read_view(&views, r->slots);
        made += is_done = (arrays[made] = ax_copy(&view, view.dtype, true));
    }
    while (!is_done && made) ax_release(arrays[--made]);
    is_done = is_done && r->call_back(function, count, arrays, wanted, arrays + count);
    free(arrays);
    return is_done ? code : NULL;
}

static const int64_t *call(run *r, const int64_t *code) {
    ax_results results = ax_call_row(&code, r->slots, r->numbers);
    for (int i = 0; i < results.count; i++) {
        r->slots[code[1 + i]] = results.items[i];
        r->steps += results.items[i]->size / ELEMENTS_PER_STEP;
    }
    return results.count >= 0 && may_go_on(r) ? after(code) : NULL;
}

static const int64_t *guard(run *r, const int64_t *code) {
    ax_array view = ax_read_view(&code, r->slots);
    if ((*ax_data(&view) != 0) == code[0]) return code + 2;
    if ((*r->failed_guard = code[1]) >= 0) return NULL;
    return ax_null(AX_VALUE_ERROR, AX_OTHER_BRANCH);
}

static const int64_t *kernel(run *r, const int64_t *code, bool (*runner)(const int64_t *, ax_array *const *)) {
    return runner(code + 1, r->slots) && may_go_on(r) ? after(code) : NULL;
}

static const int64_t *routine(run *r, const int64_t *code) {
    ax_outcome outcome = ax_run_routine(code + 1, r->slots);
    if (outcome == AX_OUTCOME_GAVE_UP) *r->failed_guard = AX_GAVE_UP;
    return outcome == AX_OUTCOME_DONE ? after(code) : NULL;
}

/* The host's function raises the error for a statement's number. */
static const int64_t *procedure(run *r, const int64_t *code) {
    const int64_t outcome = ax_run_procedure(code + 2, r->slots, &r->undo);
    r->steps += STEPS_PER_PROCEDURE;
    if (outcome == AX_OUTCOME_DONE) return after(code);
    ax_array *number = outcome == AX_OUTCOME_INTERRUPTED ? NULL : ax_new(0, NULL, AX_I64, 0);
    if (!number) return NULL;
    memcpy(ax_data(number), &outcome, sizeof outcome);
    r->call_back((void *)(intptr_t)code[1], 1, &number, 0, NULL);
    return NULL;
}

static const int64_t *with_view(run *r, ax_step step, const int64_t *code) {
    ax_array **slot = &r->slots[step == AX_STEP_ALIAS ? *code++ : *code], view = ax_read_view(&code, r->slots);
    if (step == AX_STEP_CONFORM) return conform(&view, slot) ? code : NULL;
    if (step == AX_STEP_COPY) {
        ax_array source = ax_read_view(&code, r->slots);
        ax_copy_into(&view, &source);
        return code;
    }
    return (*slot = step == AX_STEP_ALIAS ? ax_alias(&view) : obtain(r, &view)) ? code : NULL;
}

static bool run_steps(run *r, const int64_t *code) {
    while (code) {
        ax_step step = *code++;
        r->steps++;
        switch (step) {
        case AX_STEP_END: return true;
        case AX_STEP_FREE: discard(r, ax_take(&r->slots[*code++])); break;
        case AX_STEP_MOVE: r->slots[code[1]] = ax_take(&r->slots[code[0]]), code += 2; break;
        case AX_STEP_KERNEL: code = kernel(r, code, ax_run_kernel); break;
        case AX_STEP_BANDED: code = kernel(r, code, ax_run_banded); break;
        case AX_STEP_GENERATED: code = kernel(r, code, ax_run_generated); break;
        case AX_STEP_ROUTINE: code = routine(r, code); break;
        case AX_STEP_PROCEDURE: code = procedure(r, code); break;
        case AX_STEP_SETTLE: ax_close_undo(r->undo, false), r->undo = NULL; break;
        case AX_STEP_WRITTEN: ax_note_write(r->slots[*code++]); break;
        case AX_STEP_CALL: code = call(r, code); break;
        case AX_STEP_GUARD: code = guard(r, code); break;
        case AX_STEP_SCAN: code = scan(r, code); break;
        case AX_STEP_REPEAT: code = repeat(r, code); break;
        case AX_STEP_BRANCH: code = branch(r, code); break;
        case AX_STEP_CALLBACK: code = call_host(r, code); break;
        default: code = with_view(r, step, code);
        }
    }
    return false;
}

bool ax_run_program(const int64_t *code, const ax_arrays *inputs, const int64_t *numbers, ax_call_back call_back,
                    ax_array **results, int64_t *failed_guard) {
    int64_t count = code[0], wanted = ax_program_results(code);
    ax_array **slots = ax_alloc_plain((count + 1) * sizeof *slots);
    if (!slots) return false;
    memset(slots, 0, count * sizeof *slots);
    run r; /* whose spares need not be cleared */
    r.slots = slots, r.numbers = numbers, r.call_back = call_back, r.failed_guard = failed_guard, r.undo = NULL;
    r.steps = r.depth = r.spare_count = 0;
    bool is_done = true;
    for (int64_t i = 0; is_done && i < inputs->count; i++) is_done = (slots[i] = ax_alias(ax_at(inputs, i)));
    is_done = is_done && run_steps(&r, code + 2 + wanted);
    ax_close_undo(r.undo, !is_done);
    for (int64_t i = 0; is_done && i < wanted; i++) results[i] = ax_take(&slots[code[2 + i]]);
    for (int64_t i = 0; i < count; i++) ax_release(slots[i]);
    free(slots);
    return is_done;
}
