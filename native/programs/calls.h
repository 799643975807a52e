/* Calls any entry point from the words of a program. */
#pragma once

#include "programs/words.h"

/* Reads the arguments at `*code`, and moves it past them. */
ax_results ax_call_row(const int64_t **code, ax_array *const *slots, const int64_t *numbers);
