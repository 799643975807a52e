#pragma once

#include "runtime/array.h"

bool ax_run_banded(const int64_t *code, ax_array *const *slots);
