/* Arrays in an accelerator's memory. The core makes their views and plans their ops; their backend does the rest. */
#pragma once

#include "python/bridge.h"

ax_array *py_array_in_block(PyObject *block, int device, const ax_array *form, int64_t offset);
