/* Arrays in an accelerator's memory. The core makes their views and plans their ops; their backend does the rest. */
#pragma once

#include "python/bridge.h"

ax_array *py_array_in_block(PyObject *block, int device, const ax_array *form, int64_t offset);

/* An attribute of the backend's block. */
typedef enum { PY_BUFFER, PY_BOUNDS, PY_ADDRESS, PY_IS_SHARED } py_block_name;
PyObject *py_block_part(PyObject *block, py_block_name name);

/* Where the device has a block that other blocks may overlap, and otherwise 0. These two cannot fail. */
uintptr_t py_block_address(PyObject *block);
bool py_is_shared_block(PyObject *block);

/* Two arrays can have bytes in common only if they are in one space. That of the host is 0. */
typedef struct {
    uintptr_t space, low, high;
} py_addresses;

bool py_find_addresses(const ax_array *x, py_addresses *found);
