/* One pass over a routine. When no register is free, the value that is needed last gives up its own. The first way to
 * reach a label fixes what the registers hold there, and later ways move values to agree. A loop is rehearsed, and then
 * begins with what it left in the registers. */
#include "machine/registers.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/memory.h"

enum { NONE = -1 };

typedef struct {
    int32_t held[AX_REGISTERS];
    uint64_t used, dirty; /* sets of registers. A dirty one's value is not in its home. */
} contents;

typedef struct {
    int32_t next, seen; /* where it is named next, and was last */
    int8_t held_in, preferred;
} progress;

typedef struct {
    contents there;
    int32_t fixed_at; /* the place of the first way to it, or NONE */
} meeting;

typedef struct {
    const ax_survey *s;
    const ax_emitter *emitter;
    ax_buffer *chosen;
    meeting *labels;
    progress *values;
    contents now;
    int32_t at;
    bool is_rehearsing, is_reachable;
} chooser;

#define EACH_REGISTER(r, set) for (uint64_t rest = (set), r; rest && (r = __builtin_ctzll(rest), 1); rest &= rest - 1)

static uint64_t bit(int r) { return UINT64_C(1) << r; }

static void add(chooser *c, ax_order order) {
    if (c->is_rehearsing || !ax_extend(c->chosen, sizeof order)) return;
    memcpy(c->chosen->bytes + c->chosen->count, &order, sizeof order), c->chosen->count += sizeof order;
}

static int home_of(const ax_life *life) { return life->is_constant ? AX_REGISTER_POOL : AX_REGISTER_FRAME; }

/* An order that takes all of a value. */
static ax_order whole(const ax_life *life, ax_code code, int out, int a, int stored) {
    return (ax_order){code,
                      life->is_word ? AX_KIND_WORD : AX_KIND_F64,
                      life->is_word ? 1 : life->bytes / 8,
                      8,
                      0,
                      0,
                      out,
                      a,
                      NONE,
                      stored,
                      life->home,
                      8};
}

static void hold(chooser *c, int r, int32_t v, bool is_dirty) {
    c->now.held[r] = v, c->now.used |= bit(r), c->now.dirty |= is_dirty * bit(r);
    c->values[v].held_in = c->values[v].preferred = r;
}

static void release(chooser *c, int r) {
    c->values[c->now.held[r]].held_in = NONE;
    c->now.used &= ~bit(r), c->now.dirty &= ~bit(r);
}

static void save(chooser *c, int r) {
    const ax_life *life = c->s->lives + c->now.held[r];
    if (c->now.dirty & bit(r) && life->last >= c->at) add(c, whole(life, AX_CODE_STORE, NONE, AX_REGISTER_FRAME, r));
    c->now.dirty &= ~bit(r);
}

static void fetch(chooser *c, int r, int32_t v) {
    add(c, whole(c->s->lives + v, AX_CODE_LOAD, r, home_of(c->s->lives + v), NONE));
}

static void assume(chooser *c, const contents *wanted) {
    EACH_REGISTER(r, c->now.used) release(c, r);
    EACH_REGISTER(r, wanted->used) hold(c, r, wanted->held[r], wanted->dirty >> r & 1);
}

static uint64_t suitable(const chooser *c, int32_t v) {
    return c->emitter->usable & (c->s->lives[v].is_word ? bit(AX_FIRST_VECTOR) - 1 : -bit(AX_FIRST_VECTOR));
}

/* What this loop has used is needed in its next turn, and so before anything that it does not use. */
static int64_t wait_for(const chooser *c, int32_t v) {
    const progress *p = c->values + v;
    int32_t loop = c->s->outlooks[c->at].loop, end = loop < 0 ? AX_NEVER : c->s->outlooks[loop].end;
    if (p->next <= end) return p->next;
    return p->seen > loop ? (int64_t)end + p->seen - loop : (int64_t)AX_NEVER + p->next;
}

static int vacate(chooser *c, int32_t v, uint64_t busy, int hint) {
    uint64_t choices = suitable(c, v) & ~busy, vacant = choices & ~c->now.used;
    uint64_t fitting = vacant & (c->s->lives[v].outlives_call ? c->emitter->preserved : ~c->emitter->preserved);
    int best = c->values[c->s->lives[v].heir].preferred;
    if (best == NONE || !(vacant & bit(best))) best = c->values[v].preferred;
    if (best != NONE && vacant & bit(best)) return best;
    if (hint >= 0 && (fitting ? fitting : vacant) & bit(hint)) return hint;
    if (vacant) return __builtin_ctzll(fitting ? fitting : vacant);
    best = __builtin_ctzll(choices);
    EACH_REGISTER(r, choices) if (wait_for(c, c->now.held[r]) > wait_for(c, c->now.held[best])) best = r;
    save(c, best), release(c, best);
    return best;
}

/* The place is that of a label. */
static bool is_alive_at(const chooser *c, int32_t v, int32_t place) {
    const bool is_needed = ax_is_among(ax_needed_at(c->s, c->s->orders[place].extra), v);
    return is_needed && c->s->lives[v].first < place && place <= c->s->lives[v].last;
}

static contents alive_at(const chooser *c, int32_t place) {
    contents alive = c->now;
    EACH_REGISTER(r, alive.used) if (!is_alive_at(c, alive.held[r], place)) alive.used &= ~bit(r);
    return alive;
}

/* Makes the moves from `sources`, as if all at once. */
static void shuffle(chooser *c, const contents *wanted, uint64_t pending, int8_t *sources) {
    while (pending) {
        uint64_t read = 0;
        EACH_REGISTER(r, pending) read |= bit(sources[r]);
        int to = __builtin_ctzll(pending & ~read ? pending & ~read : pending);
        const ax_life *life = c->s->lives + wanted->held[to];
        int target = pending & ~read ? to : life->is_word ? c->emitter->spare_word : c->emitter->spare_vector;
        add(c, whole(life, AX_CODE_MOVE, target, sources[to], NONE));
        if (target == to) pending &= ~bit(to);
        sources[to] = target;
    }
}

/* Gives the registers what a label wants in them. The other values are kept, for a jump that is not taken. */
static void agree(chooser *c, const contents *wanted, int32_t place) {
    int8_t sources[AX_REGISTERS];
    uint64_t staying = 0, moved = 0, missing = 0, dirty = 0;
    EACH_REGISTER(r, wanted->used) {
        int from = sources[r] = c->values[wanted->held[r]].held_in;
        if (from != NONE && !(wanted->dirty & bit(r))) save(c, from);
        if (from != NONE) staying |= bit(from), dirty |= (c->now.dirty >> from & 1) << r;
        if (from != (int)r) *(from == NONE ? &missing : &moved) |= bit(r);
    }
    EACH_REGISTER(r, c->now.used & ~staying)
    if (wanted->used & bit(r) || is_alive_at(c, c->now.held[r], place)) save(c, r);
    shuffle(c, wanted, moved, sources);
    EACH_REGISTER(r, missing) fetch(c, r, wanted->held[r]);
    EACH_REGISTER(r, c->now.used & (staying | wanted->used)) release(c, r);
    EACH_REGISTER(r, wanted->used) hold(c, r, wanted->held[r], dirty >> r & 1);
}

static void go_to(chooser *c, int64_t label) {
    meeting *m = c->labels + label;
    if (m->fixed_at == NONE) *m = (meeting){alive_at(c, c->s->labels[label]), c->at};
    agree(c, &m->there, c->s->labels[label]);
}

static void choose_for(chooser *c, int32_t begin, int32_t end);

static void rehearse(chooser *c, int64_t label) {
    const int32_t start = c->at, end = c->s->outlooks[start].end;
    const contents before = c->now;
    c->labels[label] = (meeting){alive_at(c, start), start};
    c->is_rehearsing = true, choose_for(c, start + 1, end), c->is_rehearsing = false;
    for (int32_t i = end; i > start; i--) {
        const ax_order *in = c->s->orders + i;
        for (int k = 0; k < 4; k++)
            if (ax_registers_of(in)[k] >= 0) c->values[ax_registers_of(in)[k]].next = i;
        bool has_label = in->code >= AX_CODE_LABEL && in->code <= AX_CODE_JUMP_IF;
        if (has_label && c->labels[in->extra].fixed_at >= start) c->labels[in->extra].fixed_at = NONE;
    }
    c->labels[label] = (meeting){alive_at(c, start), c->at = start};
    assume(c, &before), c->is_reachable = true;
}

static void meet(chooser *c, ax_order order) {
    order.number = c->s->outlooks[c->at].end ? AX_LOOP_ALIGNMENT : 0;
    const bool is_open = c->labels[order.extra].fixed_at == NONE;
    if (order.number && is_open && c->is_reachable && !c->is_rehearsing) rehearse(c, order.extra);
    if (c->is_reachable || is_open) go_to(c, order.extra);
    assume(c, &c->labels[order.extra].there);
    add(c, order), c->is_reachable = true;
}

static bool is_symmetric(ax_code code) {
    return code == AX_CODE_ADD || code == AX_CODE_MULTIPLY || code == AX_CODE_MULTIPLY_ADD || code == AX_CODE_AND ||
           code == AX_CODE_OR || code == AX_CODE_XOR;
}

/* Puts the operands in registers, but for one that is better read from its home. Returns those registers. */
static uint64_t bring_operands(chooser *c, ax_order *order) {
    const int32_t *next = c->s->outlooks[c->at].next;
    int32_t *fields[] = {&order->a, &order->b, &order->c}, named[] = {order->a, order->b, order->c};
    bool dies[] = {next[1] == AX_DIES, next[2] == AX_DIES, next[3] == AX_DIES};
    bool reads_memory = order->b >= 0 && order->code != AX_CODE_CALL && c->emitter->reads_memory(order);
    uint64_t busy = 0;
    for (int k = 0; k < 3; k++)
        if (named[k] >= 0 && c->values[named[k]].held_in != NONE) busy |= bit(c->values[named[k]].held_in);
    if (reads_memory && is_symmetric(order->code) && c->values[order->b].held_in != NONE)
        fields[0] = &order->b, fields[1] = &order->a;
    for (int k = 0; k < 3; k++) {
        int32_t v = named[k];
        if (v < 0) continue;
        if (c->values[v].held_in == NONE) {
            bool is_scarce = __builtin_popcountll(suitable(c, v) & ~c->now.used) < 2;
            if (reads_memory && fields[k] == &order->b && (dies[k] || is_scarce)) {
                order->b = home_of(c->s->lives + v), order->number = c->s->lives[v].home;
                continue;
            }
            int r = vacate(c, v, busy, NONE);
            fetch(c, r, v), hold(c, r, v, false);
        }
        busy |= bit(*fields[k] = c->values[v].held_in);
    }
    return busy;
}

/* A C function takes reals in the first vector registers, and gives its result in the first. */
static void pass_reals(chooser *c, ax_order *order) {
    const int first = AX_FIRST_VECTOR, spare = c->emitter->spare_vector;
    const ax_life real = {.bytes = 16};
    if (order->b == first) add(c, whole(&real, AX_CODE_MOVE, spare, first, NONE)), order->b = spare;
    if (order->a != first) add(c, whole(&real, AX_CODE_MOVE, first, order->a, NONE));
    if (order->b >= 0 && order->b != first + 1) add(c, whole(&real, AX_CODE_MOVE, first + 1, order->b, NONE));
    order->kind = AX_KIND_WORD, order->out = order->a = order->b = NONE;
}

static void compute(chooser *c, const ax_order *in) {
    const int32_t *named = ax_registers_of(in), *next = c->s->outlooks[c->at].next;
    ax_order order = *in;
    uint64_t busy = bring_operands(c, &order);
    int hint = NONE;
    for (int k = 1; k < 4; k++) {
        if (named[k] < 0) continue;
        progress *p = c->values + named[k];
        p->next = next[k], p->seen = c->at;
        if (next[k] != AX_DIES || p->held_in == NONE) continue;
        if (in->code != AX_CODE_GATHER) busy &= ~bit(hint = p->held_in); /* which reads its indices late */
        release(c, p->held_in);
    }
    if (in->code == AX_CODE_CALL) EACH_REGISTER(r, c->now.used & ~c->emitter->preserved) save(c, r), release(c, r);
    if (in->code == AX_CODE_CALL && in->kind != AX_KIND_WORD) {
        pass_reals(c, &order);
        c->values[in->out].next = next[0], c->values[in->out].seen = c->at;
        if (next[0] != AX_DIES) hold(c, AX_FIRST_VECTOR, in->out, true);
    } else if (in->out >= 0) {
        progress *p = c->values + in->out;
        if (p->held_in != NONE) release(c, p->held_in);
        order.out = in->code == AX_CODE_MOVE && hint != NONE ? hint : vacate(c, in->out, busy, hint);
        p->next = next[0], p->seen = c->at;
        if (next[0] != AX_DIES) hold(c, order.out, in->out, true);
    }
    if (in->code == AX_CODE_JUMP_IF) order.extra = NONE;
    if (in->code != AX_CODE_MOVE || order.out != order.a) add(c, order);
}

static void choose_for(chooser *c, int32_t begin, int32_t end) {
    for (c->at = begin; c->at < end; c->at++) {
        ax_order order = c->s->orders[c->at];
        if (order.code == AX_CODE_LABEL) {
            meet(c, order);
        } else if (order.code == AX_CODE_JUMP || order.code == AX_CODE_JUMP_IF) {
            if (order.code == AX_CODE_JUMP_IF) compute(c, &order);
            go_to(c, order.extra);
            order.a = order.b = NONE, add(c, order);
            EACH_REGISTER(r, c->now.used) if (c->s->lives[c->now.held[r]].last <= c->at) release(c, r);
        } else if (order.code != AX_CODE_CONSTANT) {
            compute(c, &order);
        }
        if (order.code == AX_CODE_JUMP || order.code == AX_CODE_RETURN) c->is_reachable = false;
    }
}

bool ax_choose_registers(const ax_survey *s, const ax_emitter *emitter, ax_buffer *chosen) {
    chooser c = {s, emitter, chosen, .is_reachable = true};
    if (!(c.labels = ax_alloc_plain(s->label_count * sizeof *c.labels + (s->values + 1) * sizeof *c.values)))
        return false;
    c.values = (progress *)(c.labels + s->label_count);
    for (int32_t i = 0; i < s->label_count; i++) c.labels[i].fixed_at = NONE;
    for (int32_t v = 0; v < s->values; v++) c.values[v] = (progress){AX_NEVER, NONE, NONE, NONE};
    choose_for(&c, 0, s->count);
    free(c.labels);
    return !chosen->has_failed;
}
