/* Sorts signed integers of 4 or 8 bytes, on the pool if it is free. */
#pragma once

#include "ops/keys.h"

/* Sorts `keys` in place, given bounds on them and as much `spare` memory. */
void ax_sort_keys(int64_t size, int64_t n, char *keys, char *spare, int64_t least, int64_t most);

/* Writes the stable order of `keys` to `order`. `spare` has room for `n` int64. */
void ax_order_keys(int64_t size, int64_t n, const char *keys, int64_t *order, char *spare, int64_t least, int64_t most);
