/* Putting the code that seldom runs at the end of a routine, so that the usual way takes no jump. */
#pragma once

#include "machine/orders.h"

/* Rearranges orders that have their registers. It adds labels, and counts them in `labels`. */
bool ax_put_aside(ax_buffer *chosen, int32_t *labels);
