#include "runtime/interrupt.h"

#include "runtime/error.h"
#include "runtime/host.h"

static _Thread_local struct {
    atomic_bool own, *followed;
    bool is_held;
} flags;

atomic_bool *ax_interruption(void) { return flags.followed ? flags.followed : &flags.own; }

void ax_follow_interruption(atomic_bool *flag) { flags.followed = flag; }

void ax_hold_interruption(bool is_held) { flags.is_held = is_held; }

bool ax_carry_on(void) {
    if (!flags.followed && !flags.is_held && !flags.own && ax_host.wants_to_stop && ax_host.wants_to_stop())
        flags.own = true;
    return !*ax_interruption() || ax_fail(AX_RUNTIME_ERROR, "the operation was interrupted");
}
