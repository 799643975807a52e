/* Instances of the subclasses of `Array` that have a dispatch hook. What such an instance stands for is told by its
 * class and its attributes, so each handle that the bridge makes in its place has the same class and the same dict. */
#pragma once

#include "python/objects/handle.h"

bool py_has_memory(PyObject *x); /* fails for a wrapper */
