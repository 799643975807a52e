/* Refuses a call on a thread whose stack the core's buffers would overrun. */
#include "python/bridge.h"

#include <pthread.h>

enum { NEEDED_BYTES = 224 << 10 };

uintptr_t py_find_stack_end(void) {
    void *end = NULL;
#if defined(__APPLE__)
    end = (char *)pthread_get_stackaddr_np(pthread_self()) - pthread_get_stacksize_np(pthread_self());
#elif defined(__linux__)
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &end, &(size_t){0});
        pthread_attr_destroy(&attributes);
    }
#endif
    return end ? (uintptr_t)end : 1;
}

/* A coroutine's own stack lies elsewhere, and passes. */
bool py_check_stack(uintptr_t end) {
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - end;
    return left >= NEEDED_BYTES ||
           py_fail(AX_RUNTIME_ERROR,
                   "this thread has %d KiB of stack left, and needs %d; give threading.stack_size() at least 256 KiB",
                   (int)(left >> 10), NEEDED_BYTES >> 10);
}
