/* Values that a graph needs later. Each is listed in its storage's memory record, so that a write can replace it
 * with a copy first, and it leaves the list when it is freed. */
#pragma once

#include "python/objects/handle.h"

extern PyTypeObject py_saved_type;

bool py_hand_over_saved(py_handle *x); /* gives the graphs that saved `x` a handle of their own */
