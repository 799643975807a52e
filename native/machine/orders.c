#include "machine/orders.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/memory.h"

bool ax_extend(ax_buffer *buffer, int64_t bytes) {
    if (buffer->has_failed || buffer->count + bytes <= buffer->room) return !buffer->has_failed;
    int64_t room = 2 * (buffer->count + bytes) + 4096;
    char *larger = ax_alloc_plain(room);
    if (!larger) return !(buffer->has_failed = true);
    if (buffer->count) memcpy(larger, buffer->bytes, buffer->count);
    free(buffer->bytes);
    buffer->bytes = larger, buffer->room = room;
    return true;
}
