#include "runtime/kept.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pages.h"

enum { BUCKETS = 1024, MOST_AXES = 5, MOST_FORMS = 64 };

typedef struct {
    ax_storage *storage;
    int64_t kind, detail, dtype, offset, shape[MOST_AXES], strides[MOST_AXES];
} key;

/* An entry is listed before its array is made. A write meanwhile removes it, and the array is then not kept. */
typedef struct entry {
    struct entry *next;
    key key;
    uint64_t number;
    ax_storage *made;
    int64_t bytes;
} entry;

static entry *buckets[BUCKETS];
static uint64_t entries_made;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* nothing is allocated or freed while it is held */

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void forget_all(void) { ax_forget_kept(NULL); }

__attribute__((constructor)) static void start_keeping(void) {
    pthread_atfork(lock, unlock, unlock);
    ax_drop_kept = forget_all, ax_on_change_of_kept = ax_forget_kept;
}

static entry **bucket_of(const ax_storage *storage) {
    return buckets + ((uintptr_t)storage * UINT64_C(0x9e3779b97f4a7c15) >> 32) % BUCKETS;
}

bool ax_can_keep(const ax_array *x) {
    const ax_storage *storage = x->storage;
    return (!storage->release || storage->release == ax_free) && !storage->exports && x->ndim <= MOST_AXES;
}

void ax_forget_kept(ax_storage *storage) {
    entry *removed = NULL;
    lock();
    for (entry **bucket = storage ? bucket_of(storage) : buckets, **end = bucket + (storage ? 1 : BUCKETS);
         bucket < end; bucket++)
        for (entry **link = bucket, *e; (e = *link);) {
            if (storage && e->key.storage != storage) {
                link = &e->next;
                continue;
            }
            bool is_last = true; /* after which the storage may be freed without the lock */
            for (const entry *later = e->next; later; later = later->next)
                is_last &= later->key.storage != e->key.storage;
            if (is_last) e->key.storage->has_kept = false;
            *link = e->next, e->next = removed, removed = e;
        }
    unlock();
    for (entry *e; (e = removed); free(e)) removed = e->next, ax_release_storage(e->made);
}

/* Returns the entry, or else NULL and how many others its storage has. */
static entry *find(const key *wanted, int *others) {
    *others = 0;
    for (entry *e = *bucket_of(wanted->storage); e; e = e->next) {
        if (memcmp(&e->key, wanted, sizeof *wanted) == 0) return e;
        *others += e->key.storage == wanted->storage;
    }
    return NULL;
}

static key key_of(const ax_array *x, ax_kept_kind kind, int64_t detail) {
    key made = {x->storage, kind, detail, x->dtype, x->offset, {0}, {0}};
    for (int i = 0; i < x->ndim; i++) made.shape[i] = x->shape[i], made.strides[i] = x->strides[i];
    return made;
}

/* Copies an entry, with a reference to what it has made, after listing it if it is new. Returns whether it was not. */
static bool look_up(const key *wanted, entry *found) {
    entry *fresh = malloc(sizeof *fresh); /* without which nothing is kept */
    int others;
    lock();
    entry *e = find(wanted, &others);
    const bool was_listed = e;
    if (!e && fresh && others < MOST_FORMS) {
        *(e = fresh) = (entry){*bucket_of(wanted->storage), *wanted, ++entries_made, NULL, 0};
        *bucket_of(wanted->storage) = e, fresh = NULL;
        wanted->storage->has_kept = true;
    }
    *found = e ? *e : (entry){0};
    if (found->made) found->made->references++;
    unlock();
    free(fresh);
    return was_listed;
}

bool ax_recurs(const ax_array *x, ax_kept_kind kind) {
    if (!ax_can_keep(x)) return false;
    const key wanted = key_of(x, kind, 0);
    entry found;
    const bool was_listed = look_up(&wanted, &found);
    ax_release_storage(found.made);
    return was_listed;
}

ax_array *ax_kept(const ax_array *x, ax_kept_kind kind, int64_t detail, ax_array *(*make)(const void *context),
                  const void *context) {
    if (!ax_can_keep(x)) return make(context);
    const key wanted = key_of(x, kind, detail);
    entry found, *e;
    look_up(&wanted, &found);
    if (found.made) {
        const ax_array whole = {.storage = found.made, .dtype = AX_U8, .device = x->device};
        ax_array *view = ax_view(&whole, 1, &found.bytes, NULL, 0);
        ax_release_storage(found.made);
        return view;
    }
    ax_array *made = make(context);
    lock();
    if (made && (e = find(&wanted, &(int){0})) && e->number == found.number && !e->made && !x->storage->exports) {
        e->made = made->storage, e->bytes = made->size;
        made->storage->references++;
    }
    unlock();
    return made;
}
