#include "programs/undoing.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/interrupt.h"
#include "runtime/map.h"

bool ax_open_journal(ax_undo **undo, int64_t count) {
    ax_undo *latest = ax_alloc_plain(sizeof *latest + count * sizeof *latest->entries);
    if (!latest) return false;
    *latest = (ax_undo){.earlier = *undo, .end = latest->entries};
    *undo = latest;
    return true;
}

bool ax_keep_copy(ax_undo **undo, const ax_array *target) {
    AX_LOCAL ax_array *alias = ax_alias(target), *copy = alias ? ax_copy(target, target->dtype, true) : NULL;
    if (!copy || (*ax_interruption() && !ax_carry_on()) || !ax_open_journal(undo, 0)) return false;
    (*undo)->target = ax_take(&alias), (*undo)->copy = ax_take(&copy);
    return true;
}

void ax_close_undo(ax_undo *undo, bool restores) {
    for (ax_undo *earlier; undo; undo = earlier) {
        if (restores && undo->copy) ax_copy_into(undo->target, undo->copy);
        while (restores && undo->end > undo->entries)
            undo->end--, memcpy(undo->end->address, undo->end->bytes, undo->end->size);
        earlier = undo->earlier;
        ax_release(undo->target), ax_release(undo->copy), free(undo);
    }
}
