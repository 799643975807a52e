/* Refuses a call on a thread whose stack the core's buffers would overrun, or whose local data cannot be allocated. */
#pragma once

#include "python/bridge.h"

bool py_check_thread(void);
