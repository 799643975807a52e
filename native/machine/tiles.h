/* Runs a kernel of machine code over its grid of tiles. */
#pragma once

#include "runtime/array.h"

bool ax_run_generated(const int64_t *code, ax_array *const *slots);
