#include "programs/actions.h"

#include <string.h>

enum { SHORT_ROW = 48, CACHED_BYTES = 1 << 20 };

/* Where a register's value is. */
typedef struct {
    int64_t place, pitch;
    bool is_dense;
} home;

static home own_home(const ax_fused *k, const ax_instruction *in) {
    int64_t count = in->extent == AX_EACH_ROW ? 1 : in->extent == AX_WHOLE_TILE ? 0 : k->h->tile_cols;
    return (home){k->h->operands + in->out, count * ax_itemsize(in->dtype), true};
}

/* Sets `found` to the operand of a load or store, if a loop can work there. */
static bool is_usable(const ax_fused *k, const ax_instruction *in, home *found) {
    const int64_t *words = ax_kernel_operand(k, in->a), size = ax_itemsize(in->dtype), cols = k->h->tile_cols;
    uintptr_t bits = (uintptr_t)ax_data(k->slots[words[0]]) + words[1];
    for (int d = 2; d < 4 + k->h->dimensions; d++) bits |= words[d];
    bool has_rows = in->extent <= AX_EACH_ROW && k->h->tile_rows > 1;
    home own = own_home(k, in);
    bool is_dense = !has_rows || words[2] == own.pitch;
    if (bits & (size - 1) || (in->extent == AX_EACH_ELEMENT && words[3] != size && cols > 1) ||
        (!is_dense && (in->extent == AX_EACH_ROW || cols < SHORT_ROW)))
        return false;
    *found = (home){in->a, is_dense ? own.pitch : words[2], is_dense};
    return true;
}

/* While the loops of a tile work in the cache, memory would stand idle. One stream is enough for each array, as its
 * other views are nearby. */
static void note_stream(ax_fused *k, const ax_instruction *in) {
    const int64_t *words = ax_kernel_operand(k, in->a), row_bytes = k->h->tile_cols * ax_itemsize(in->dtype);
    const ax_array *x = k->slots[words[0]];
    if (in->extent != AX_EACH_ELEMENT || words[3] != ax_itemsize(in->dtype) ||
        (k->h->tile_rows > 1 && words[2] != row_bytes) || x->size * ax_itemsize(x->dtype) < CACHED_BYTES)
        return;
    int at = 0;
    while (at < k->stream_count && k->streams[at].slot != *words) at++;
    if (at < k->stream_count ? ax_kernel_operand(k, k->streams[at].operand)[1] >= words[1] : at == AX_MOST_STREAMS)
        return;
    k->streams[at].slot = *words, k->streams[at].operand = in->a, k->streams[at].bytes = k->h->tile_rows * row_bytes;
    k->stream_count += at == k->stream_count;
}

static ax_action computing(const ax_instruction *in, home out, const home *homes) {
    ax_action action = {.in = in, .places = {out.place}, .pitches = {out.pitch}, .is_flat = out.is_dense};
    const int64_t inputs[] = {in->a, in->b, in->c};
    for (int i = 1; i <= (in->opcode == AX_DO_LOOP ? 3 : 1) && inputs[i - 1] >= 0; i++) {
        home from = homes[inputs[i - 1]];
        action.places[i] = from.place, action.pitches[i] = from.pitch;
        action.is_flat &= in->held == i ? !from.pitch : from.is_dense;
    }
    if (in->opcode == AX_DO_LOOP) action.loop = (ax_loop)in->detail;
    if (in->opcode == AX_DO_CAST) action.loop = ax_kernels.cast[in->detail][in->dtype];
    return action;
}

static void add_link(ax_action *chain, int code, home operand, bool is_single) {
    chain->links[chain->link_count++] =
        (ax_planned_link){code + is_single * AX_LINK_SINGLE, {operand.place}, operand.pitch};
    chain->is_flat &= is_single ? !operand.pitch : operand.is_dense;
}

/* The link that gives the same result when the running value is the second operand. */
static int swapped(int code) {
    bool has_twin = code == AX_LINK_SUBTRACT || code == AX_LINK_DIVIDE || code == AX_LINK_CHAIN_SCALED;
    return code + has_twin;
}

/* Adds an instruction to a chain, whose running value is that of instruction `chain->in`, if it has links. */
static void extend(ax_action *chain, const ax_instruction *in, home out, const home *homes) {
    int64_t running = chain->link_count ? chain->in->out : -2;
    bool is_second = in->b == running && in->a != running;
    int64_t x = is_second ? in->b : in->a, y = is_second ? in->a : in->b;
    if (x != running)
        add_link(chain, AX_LINK_LOAD, homes[x], in->held & 2);
    else if (y != running && chain->in->held & AX_FLEETING)
        chain->link_count--; /* its store */
    if (y < 0 && in->detail != AX_LINK_LOAD) add_link(chain, in->detail, (home){.is_dense = true}, false);
    if (y >= 0) add_link(chain, is_second ? swapped(in->detail) : in->detail, homes[y], in->held & (is_second ? 2 : 4));
    if (in->c >= 0) chain->links[chain->link_count - 1].places[1] = homes[in->c].place;
    add_link(chain, AX_LINK_STORE, out, false);
    chain->in = in;
}

/* Returns the last action if the instruction can join it, or else a new chain, whose links start at `room`. */
static ax_action *chain_for(ax_fused *k, const ax_instruction *in, ax_planned_link *room) {
    ax_action *last = k->action_count ? k->actions + k->action_count - 1 : NULL;
    if (last && last->links && last->in->dtype == in->dtype && last->link_count + 3 < AX_MOST_LINKS) return last;
    k->actions[k->action_count] = (ax_action){.links = room, .is_flat = true};
    return k->actions + k->action_count++;
}

static void find_buffers(ax_fused *k) {
    memset(k->has_buffer, 0, k->h->operands + k->h->registers);
    for (const ax_action *action = k->actions; action < k->actions + k->action_count; action++) {
        k->has_buffer[action->places[0]] = true;
        for (int i = 0; i < action->link_count; i++) k->has_buffer[action->links[i].places[0]] = true;
    }
    for (int64_t i = 0; i < k->h->registers; i++) k->buffers += k->has_buffer[k->h->operands + i];
}

bool ax_plan_kernel(ax_fused *k, const int64_t *code, ax_array *const *slots) {
    const ax_kernel_header *h = (const ax_kernel_header *)code;
    *k = (ax_fused){.h = h, .grid = (const int64_t *)(h + 1), .slots = slots};
    k->operands = k->grid + h->dimensions;
    k->actions = ax_alloc_plain(h->instructions * (sizeof(ax_action) + 3 * sizeof(ax_planned_link)) +
                                h->registers * (sizeof(home) + 1) + h->operands);
    if (!k->actions) return false;
    const ax_instruction *first = (const ax_instruction *)ax_kernel_operand(k, h->operands);
    home *homes = (home *)(k->actions + h->instructions);
    ax_planned_link *links = (ax_planned_link *)(homes + h->registers);
    for (const ax_instruction *in = first; in < first + h->instructions; in++) {
        home *out = homes + in->out, result = own_home(k, in);
        if (in->opcode == AX_DO_LOAD || in->opcode == AX_DO_STORE) {
            note_stream(k, in);
            if (in->opcode == AX_DO_LOAD && !is_usable(k, in, out)) *out = result;
            if (out->place != in->a)
                k->actions[k->action_count++] = (ax_action){.in = in, .places = {out->place}, .pitches = {out->pitch}};
        } else if (in->opcode != AX_DO_TARGET) {
            if (in > first && in[-1].opcode == AX_DO_TARGET) is_usable(k, in - 1, &result);
            if (in->opcode == AX_DO_LINK)
                extend(chain_for(k, in, links + 3 * (in - first)), in, result, homes);
            else
                k->actions[k->action_count++] = computing(in, result, homes);
            *out = result;
        }
    }
    k->has_buffer = (bool *)(links + 3 * h->instructions);
    find_buffers(k);
    if (k->action_count < 2) k->stream_count = 0; /* one loop keeps memory busy by itself */
    return true;
}
