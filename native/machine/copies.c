/* Copies side by side hide each other's latency, but need registers for all their passing values at once. Where those
 * would not fit, the instructions are cut into short stretches that end where few values are alive, and each copy goes
 * through a stretch alone. The CPU still overlaps the copies, as a few stretches fit in its window. */
#include "machine/copies.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/integers.h"
#include "runtime/memory.h"

enum { SHORTEST_STRETCH = 3, LONGEST_STRETCH = 16, FOR_CONSTANTS = 2, NOWHERE = -1 };

typedef struct {
    const ax_instruction *all;
    ax_order *next;
    int32_t *set_at, *last_read; /* places among the instructions, for each value */
    int32_t *run, *alive;        /* the places of a run's instructions, and the values of one copy after each */
} layout;

static int copies_of(const ax_instruction *in) { return in->head >> 24 & 0xff; }
static bool is_spread(int64_t given) { return given >= AX_REGISTER_SPREAD; }
static int32_t value_of(int64_t given, int copy) {
    return is_spread(given) ? given - AX_REGISTER_SPREAD + copy : given;
}

static ax_order copy_of(const ax_instruction *in, int copy) {
    ax_order order = {in->head,          in->head >> 8,           in->head >> 16,
                      in->head >> 32,    .scale = in->head >> 40, .number = in->number,
                      .extra = in->extra};
    order.out = value_of(in->registers[0], copy), order.a = value_of(in->registers[1], copy);
    order.b = value_of(in->registers[2], copy), order.c = value_of(in->registers[3], copy);
    if (order.code == AX_CODE_JUMP_IF) order.when = order.c, order.c = AX_REGISTER_ABSENT;
    if (order.code == AX_CODE_CONSTANT || order.code == AX_CODE_LOAD || order.code == AX_CODE_STORE)
        order.number += copy * order.lanes * order.extra;
    return order;
}

int64_t ax_count_orders(const ax_listing *listing) {
    int64_t count = 0;
    for (int64_t i = 0; i < listing->count; i++) count += copies_of(listing->instructions + i);
    return count;
}

/* Whether it only sets new values, and no copy reads what another has set since the place `start`. */
static bool is_independent(const layout *l, const ax_instruction *in, int32_t start) {
    if (!is_spread(in->registers[0]) || (uint8_t)in->head == AX_CODE_CALL) return false;
    for (int copy = 0; copy < copies_of(in); copy++)
        for (int k = 0; k < 4; k++) {
            int32_t v = value_of(in->registers[k], copy), setter = v < 0 ? NOWHERE : l->set_at[v];
            if (k ? setter >= start && l->all[setter].registers[0] != in->registers[k] : setter != NOWHERE)
                return false;
        }
    return true;
}

/* Notes what an instruction sets, and returns how many more values each copy then has. */
static int pass(layout *l, int32_t place) {
    const int64_t *named = l->all[place].registers;
    int change = is_spread(named[0]) && l->set_at[value_of(named[0], 0)] == NOWHERE;
    for (int copy = 0; named[0] >= 0 && copy < copies_of(l->all + place); copy++)
        l->set_at[value_of(named[0], copy)] = place;
    for (int k = 1; k < 4; k++)
        if (is_spread(named[k]) && l->last_read[value_of(named[k], 0)] == place)
            l->last_read[value_of(named[k], 0)] = NOWHERE, change--;
    return change;
}

static void add_run(layout *l, int32_t count, int copies, bool fits) {
    for (int32_t begin = 0, last; begin < count; begin = last + 1) {
        last = fits ? begin : ax_min(begin + SHORTEST_STRETCH, count) - 1;
        for (int32_t i = last; !fits && i < ax_min(begin + LONGEST_STRETCH, count); i++)
            if (l->alive[i] < l->alive[last]) last = i;
        for (int copy = 0; copy < copies; copy++)
            for (int32_t i = begin; i <= last; i++) *l->next++ = copy_of(l->all + l->run[i], copy);
    }
}

bool ax_lay_out_copies(const ax_listing *listing, int vectors, ax_order *orders) {
    const int64_t values = listing->values, count = listing->count;
    int32_t *room = ax_alloc_plain(2 * (values + count) * sizeof *room);
    if (!room) return false;
    layout l = {listing->instructions, orders, room, room + values, room + 2 * values, room + 2 * values + count};
    memset(room, NOWHERE, 2 * values * sizeof *room);
    for (int32_t i = 0; i < count; i++)
        for (int k = 1; k < 4; k++)
            if (is_spread(l.all[i].registers[k])) l.last_read[value_of(l.all[i].registers[k], 0)] = i;

    for (int32_t start = 0, i = 0, alive = 0; start < count; start = i) {
        int32_t copies = copies_of(l.all + start), length = 0, most = 0;
        for (bool goes_on = true; goes_on && i < count; i++) {
            const ax_instruction *in = l.all + i;
            if ((uint8_t)in->head == AX_CODE_CONSTANT && copies_of(in) == 1 && i > start) { /* it holds everywhere */
                *l.next++ = copy_of(in, 0);
                continue;
            }
            goes_on = copies_of(in) == copies && is_independent(&l, in, start);
            if (!goes_on && i > start) break;
            l.run[length] = i, l.alive[length++] = alive = ax_max(0, alive + pass(&l, i));
            most = ax_max(most, alive);
        }
        add_run(&l, length, copies, most * copies <= vectors - FOR_CONSTANTS);
    }
    free(room);
    return true;
}
