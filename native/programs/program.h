/* Runs a compiled program, whose words are described in words.h. */
#pragma once

#include "programs/words.h"

/* Calls one of the host's functions on new arrays, which it releases, and copies its results into `results`. */
typedef bool (*ax_call_back)(void *function, int64_t count, ax_array **operands, int64_t wanted, ax_array **results);

enum { AX_GAVE_UP = -2 };

/* Fails with an error, or with none, after setting `failed_guard` to the number of one, or to AX_GAVE_UP. */
bool ax_run_program(const int64_t *code, const ax_arrays *inputs, const int64_t *numbers, ax_call_back call_back,
                    ax_array **results, int64_t *failed_guard);
