/* The sorts that take linear time, by counting. Each returns false, having changed only the spare memory, if the keys
 * do not suit it. */
#pragma once

#include "ops/keys.h"

/* For keys in a narrow range. */
bool ax_sort_by_counting(int64_t size, ax_unsorted all);
bool ax_order_by_counting(int64_t size, ax_unsorted all, int64_t *order);

/* For very many keys of 8 bytes that are spread evenly over their range. The quicksort is faster on narrower ones. */
bool ax_sort_by_buckets(int64_t size, ax_unsorted all);
