/* Stopping a long call at the host's wish. Only work that writes to new memory may stop, and it leaves that undefined.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Returns false, after recording an error, once this call has been interrupted. The host may run other calls on this
 * thread meanwhile, so the thread's room must hold nothing. */
bool ax_carry_on(void);

/* While this thread holds it off, the host is not asked whether to stop. */
void ax_hold_interruption(bool is_held);

/* The flag of the call that this thread works for, and the means by which a worker follows another thread's. */
atomic_bool *ax_interruption(void);
void ax_follow_interruption(atomic_bool *flag);
