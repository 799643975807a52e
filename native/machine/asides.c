#include "machine/asides.h"

#include <stdlib.h>
#include <string.h>

static void append(ax_buffer *buffer, const void *bytes, int64_t count) {
    if (count && ax_extend(buffer, count)) memcpy(buffer->bytes + buffer->count, bytes, count), buffer->count += count;
}

static void add(ax_buffer *buffer, ax_code code, int64_t label) {
    const int none = AX_REGISTER_ABSENT;
    append(buffer, &(ax_order){code, AX_KIND_WORD, .out = none, none, none, none, .extra = label}, sizeof(ax_order));
}

static bool is_usual_jump(const ax_order *in) { return in->code == AX_CODE_JUMP_IF && in->size == 1 && in->extra >= 0; }

static bool comes_next(int64_t label, const ax_order *next, const ax_order *end) {
    for (; next < end && next->code == AX_CODE_LABEL; next++)
        if (next->extra == label) return true;
    return false;
}

/* What a usual jump skips is reached by the opposite jump, and ends with a jump back. A jump to the next order is left
 * out. */
bool ax_put_aside(ax_buffer *chosen, int32_t *labels) {
    const ax_order *next = (const ax_order *)chosen->bytes, *end = next + chosen->count / sizeof *next;
    ax_buffer usual = {0}, aside = {0};
    while (next < end) {
        ax_order order = *next++;
        const ax_order *label = is_usual_jump(&order) ? next : end;
        while (label < end && (label->code != AX_CODE_LABEL || label->extra != order.extra)) label++;
        if (label < end && label == next + 1 && next->code == AX_CODE_JUMP) {
            order.when ^= 1, order.extra = next++->extra;
        } else if (label < end && label > next) {
            add(&aside, AX_CODE_LABEL, *labels), append(&aside, next, (label - next) * sizeof *next);
            if (label[-1].code != AX_CODE_JUMP) add(&aside, AX_CODE_JUMP, order.extra);
            order.when ^= 1, order.extra = (*labels)++, next = label;
        }
        if (order.code != AX_CODE_JUMP || !comes_next(order.extra, next, end)) append(&usual, &order, sizeof order);
    }
    append(&usual, aside.bytes, aside.count);
    free(chosen->bytes), free(aside.bytes);
    *chosen = usual;
    return !usual.has_failed && !aside.has_failed;
}
