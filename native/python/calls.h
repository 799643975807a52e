/* What surrounds a call of the core: the GIL, and the host's hooks. */
#pragma once

#include "python/deletion.h"

/* Bracket a call of the core, which may then drop the GIL if its work is long. Leaving fails if the call was
 * interrupted, and its result must be discarded. After entering, `py_stop_using` is due. */
bool py_enter_core(const py_used *arrays, const char *caller);
bool py_leave_core(void);
void py_install_host_hooks(void);
