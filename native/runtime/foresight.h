/* A model reads its weights in the same order each time, and more of them than the caches hold. So while one thread
 * does the small ops between two products, the idle ones fetch their shares of the matrix that came next the last time.
 *
 * Nothing here reads the memory, which may have been freed, and a race only spoils a guess. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* To be called before the threads share a matrix out in order. */
void ax_note_stream(const void *start, int64_t bytes);

typedef struct {
    uintptr_t matrix, next, end;
} ax_fetching;

/* Fetches a little more of a thread's share. Returns whether there was any left. */
bool ax_fetch_ahead(ax_fetching *fetching, int thread, int threads);
