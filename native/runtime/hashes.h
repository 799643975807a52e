/* Hashes of an array's memory, which show that it has changed. */
#pragma once

#include "runtime/array.h"

/* Of all the bytes that it spans, and of some of its elements. */
uint64_t ax_hash_of_span(const ax_array *x);
uint64_t ax_hash_of_sample(const ax_array *x);
