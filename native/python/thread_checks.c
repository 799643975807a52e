#include "python/thread_checks.h"

#include <pthread.h>

#include "python/errors.h"

enum { NEEDED_BYTES = 224 << 10, LOCAL_BYTES = 64 << 10 };

static pthread_key_t stack_end; /* NULL until the thread's first call */

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&stack_end, NULL); }

static void *find_stack_end(void) {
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
    return end ? end : (void *)1;
}

/* The C library allocates a thread's local data on first use, and aborts if it cannot. The error record is among it. */
static void *admit_thread(void) {
    void *volatile room = malloc(LOCAL_BYTES);
    if (!room) return PyErr_Format(PyExc_MemoryError, "unable to allocate %d bytes for a new thread", LOCAL_BYTES);
    free(room);
    void *end = find_stack_end();
    pthread_setspecific(stack_end, end);
    return end;
}

/* A coroutine's own stack lies elsewhere, and passes. */
bool py_check_thread(void) {
    void *end = pthread_getspecific(stack_end);
    if (!end && !(end = admit_thread())) return false;
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)end;
    return left >= NEEDED_BYTES ||
           py_fail(AX_RUNTIME_ERROR,
                   "this thread has %d KiB of stack left, and needs %d; give threading.stack_size() at least 256 KiB",
                   (int)(left >> 10), NEEDED_BYTES >> 10);
}
