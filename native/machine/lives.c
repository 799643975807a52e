#include "machine/lives.h"

#include <stdlib.h>
#include <string.h>

#include "machine/copies.h"
#include "runtime/integers.h"
#include "runtime/memory.h"

enum { LEAST_BYTES = 16 };

static void find_loops(ax_survey *s) {
    for (int32_t i = 0; i < s->count; i++)
        if (s->orders[i].code == AX_CODE_LABEL) s->labels[s->orders[i].extra] = i;
    for (int32_t i = 0; i < s->count; i++)
        if (ax_is_jump(s->orders + i) && s->labels[s->orders[i].extra] < i)
            s->outlooks[s->labels[s->orders[i].extra]].end = i;
    for (int32_t i = 0, loop = -1; i < s->count; i++) {
        s->outlooks[i].loop = loop; /* a label belongs to the loop around its own */
        if (s->outlooks[i].end) loop = i;
        if (loop >= 0 && s->outlooks[loop].end == i) loop = s->outlooks[loop].loop;
    }
}

/* Of the widest vector that it sets or reads. */
static int bytes_met(const ax_order *in) {
    if (in->code == AX_CODE_GATHER) return 8 * in->lanes;
    return ax_max(ax_order_bytes(in), in->code == AX_CODE_CONVERT ? in->lanes * ax_kind_bytes(in->number) : 0);
}

static void find_spans(ax_survey *s, int32_t *calls_before) {
    for (int32_t i = 0, calls = 0; i < s->count; i++) {
        const ax_order *in = s->orders + i;
        calls_before[i] = calls, calls += in->code == AX_CODE_CALL;
        if (in->kind != AX_KIND_WORD) s->widest = ax_max(s->widest, bytes_met(in));
        for (int k = 0; k < 4; k++)
            if (ax_registers_of(in)[k] >= 0) s->lives[ax_registers_of(in)[k]].last = i;
        if (in->out < 0) continue;
        ax_life *life = s->lives + in->out;
        life->is_constant = in->code == AX_CODE_CONSTANT;
        life->is_word = in->kind == AX_KIND_WORD || in->code == AX_CODE_TO_WORD || in->code == AX_CODE_ANY_LANE;
        if (!life->bytes) life->first = life->is_constant ? -1 : i, life->heir = in->out;
        life->bytes = ax_max(life->bytes, ax_max(LEAST_BYTES, ax_order_bytes(in)));
    }
    for (ax_life *life = s->lives; life < s->lives + s->values; life++) {
        if (!life->bytes) continue;
        for (int32_t loop = s->outlooks[life->last].loop; loop > life->first; loop = s->outlooks[loop].loop)
            life->last = s->outlooks[loop].end;
        life->outlives_call = calls_before[life->last] > calls_before[life->first + 1];
    }
}

static void find_uses(ax_survey *s, int32_t *next) {
    for (int32_t v = 0; v < s->values; v++) next[v] = AX_NEVER;
    for (int32_t i = s->count - 1; i >= 0; i--) {
        const int32_t *named = ax_registers_of(s->orders + i);
        for (int k = 0; k < 4; k++)
            if (named[k] >= 0) s->outlooks[i].next[k] = next[named[k]];
        for (int k = 0; k < 4; k++)
            if (named[k] >= 0) next[named[k]] = i;
    }
}

/* Turns the set of values that are needed after an order into that before it. With `marks`, notes those that die. */
static void step_back(ax_survey *s, int32_t i, uint64_t *needed, bool marks) {
    const ax_order *in = s->orders + i;
    const int32_t *named = ax_registers_of(in);
    if (in->code == AX_CODE_JUMP || in->code == AX_CODE_RETURN) memset(needed, 0, s->set_words * sizeof *needed);
    for (int32_t w = 0; ax_is_jump(in) && w < s->set_words; w++) needed[w] |= ax_needed_at(s, in->extra)[w];
    for (int k = 0; k < 4 && in->code != AX_CODE_CONSTANT; k++) {
        if (named[k] < 0) continue;
        if (marks && !ax_is_among(needed, named[k])) s->outlooks[i].next[k] = AX_DIES;
        if (k == 0) needed[named[k] / 64] &= ~(UINT64_C(1) << named[k] % 64);
    }
    for (int k = 1; k < 4; k++)
        if (named[k] >= 0) needed[named[k] / 64] |= UINT64_C(1) << named[k] % 64;
    if (marks && in->code == AX_CODE_MOVE && s->outlooks[i].next[1] == AX_DIES) s->lives[in->a].heir = in->out;
}

/* Goes backwards until the sets at the labels have stopped growing, and then once more. */
static void find_deaths(ax_survey *s) {
    uint64_t *needed = ax_needed_at(s, s->label_count);
    const size_t bytes = s->set_words * sizeof *needed;
    for (bool is_last = !s->label_count, has_grown = true; has_grown || !is_last;) {
        is_last |= !has_grown, has_grown = false;
        for (int32_t i = s->count - 1; i >= 0; i--) {
            step_back(s, i, needed, is_last);
            if (s->orders[i].code != AX_CODE_LABEL) continue;
            uint64_t *there = ax_needed_at(s, s->orders[i].extra);
            has_grown |= s->outlooks[i].end && memcmp(there, needed, bytes) != 0;
            memcpy(there, needed, bytes);
        }
    }
}

/* Values whose lives do not meet share a home. `links` chains those that end at one place, and then those that are
 * free, by size. Returns the end of the homes. */
static int64_t find_homes(ax_survey *s, int32_t *links, int32_t *ending) {
    int32_t spare[3] = {-1, -1, -1};
    int64_t end = AX_FRAME_LOCALS;
    memset(ending, -1, s->count * sizeof *ending);
    for (int32_t i = 0; i < s->count; i++) {
        int32_t v = s->orders[i].out;
        if (v >= 0 && s->lives[v].first == i) {
            ax_life *life = s->lives + v;
            int32_t *free_one = spare + life->bytes / 32;
            if (*free_one >= 0)
                life->home = s->lives[*free_one].home, *free_one = links[*free_one];
            else
                life->home = ax_round_up(end, life->bytes), end = life->home + life->bytes;
            links[v] = ending[life->last], ending[life->last] = v;
        }
        while ((v = ending[i]) >= 0) {
            int32_t *free_one = spare + s->lives[v].bytes / 32;
            ending[i] = links[v], links[v] = *free_one, *free_one = v;
        }
    }
    return ax_round_up(end, AX_ALIGNMENT);
}

/* Each constant is as wide as the widest vector, so that any instruction can read it. */
static bool add_constant(ax_survey *s, const ax_order *in, ax_buffer *pool) {
    if (!ax_extend(pool, s->widest)) return false;
    if (in->out >= 0) s->lives[in->out].home = pool->count, s->lives[in->out].bytes = s->widest;
    for (int lane = 0, size = ax_kind_bytes(in->kind); lane < s->widest / size; lane++, pool->count += size)
        memcpy(pool->bytes + pool->count, &(int64_t){in->number + lane * in->extra}, size);
    return true;
}

bool ax_make_survey(ax_survey *s, const int64_t *words, const ax_emitter *emitter, ax_buffer *pool) {
    const ax_listing *h = (const ax_listing *)words;
    *s = (ax_survey){.count = ax_count_orders(h), .values = h->values, .label_count = h->labels, .widest = LEAST_BYTES};
    s->set_words = s->values / 64 + 1;
    const int64_t sets = (s->label_count + 1) * (int64_t)s->set_words;
    int64_t bytes = sets * sizeof(uint64_t) + s->count * (sizeof(ax_order) + sizeof(ax_outlook) + sizeof(int32_t)) +
                    s->values * (sizeof(ax_life) + sizeof(int32_t)) + s->label_count * sizeof(int32_t);
    if (!(s->orders = ax_alloc_plain(bytes))) return false;
    memset(s->orders, 0, bytes);
    s->needed = (uint64_t *)(s->orders + s->count);
    s->outlooks = (ax_outlook *)(s->needed + sets), s->lives = (ax_life *)(s->outlooks + s->count);
    s->labels = (int32_t *)(s->lives + s->values);
    int32_t *for_each_order = s->labels + s->label_count, *for_each_value = for_each_order + s->count;

    if (!ax_lay_out_copies(h, __builtin_popcountll(emitter->usable >> AX_FIRST_VECTOR), s->orders)) return false;
    find_loops(s);
    find_spans(s, for_each_order);
    find_uses(s, for_each_value);
    find_deaths(s);
    int64_t locals = find_homes(s, for_each_value, for_each_order);
    s->frame_bytes = locals + h->local_bytes;
    for (ax_order *in = s->orders; in < s->orders + s->count; in++) {
        if (in->a == AX_REGISTER_FRAME && in->number >= AX_FRAME_LOCALS) in->number += locals - AX_FRAME_LOCALS;
        if (in->code == AX_CODE_CONSTANT && !add_constant(s, in, pool)) return false;
    }
    /* Clang's sanitizer reads the bytes before a function that is called through a pointer. */
    return pool->count || add_constant(s, &(ax_order){.out = AX_REGISTER_ABSENT}, pool);
}
