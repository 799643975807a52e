/* The bridge as a Python module. `arrayx/_ffi.py` declares its contents. */
#pragma once

#include "python/bridge.h"

PyObject *py_new_bridge(void);
