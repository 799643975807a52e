#include "runtime/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "runtime/error.h"
#include "runtime/host.h"

static struct {
    atomic_bool ready;
    pthread_mutex_t lock;
    ax_blas routines[4]; /* float32, float64, complex64, complex128 */
    int (*get_threads)(void);
    void (*set_threads)(int);
    char *(*describe)(void);
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct ax_tridiagonal_blas ax_tridiagonal_blas;

static void *find(void *library, const char *prefix, const char *name, const char *suffix, bool *complete) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "scipy_%s%s%s", prefix, name, suffix);
    void *address = dlsym(library, symbol);
    if (!address) *complete = ax_fail(AX_IMPORT_ERROR, "the bundled OpenBLAS lacks %s; reinstall arrayx", symbol);
    return address;
}

static bool load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return ax_fail(AX_IMPORT_ERROR, "cannot load the bundled OpenBLAS (%s); reinstall arrayx", dlerror());
    bool complete = true;
    for (int i = 0; i < 4; i++) {
        const char *letter = (const char *[]){"s", "d", "c", "z"}[i];
#define FIND(field, name) (blas.routines[i].field = find(library, letter, name, "_", &complete))
        FIND(larfg, "larfg");
        if (i < 2)
            FIND(bdsdc, "bdsdc"), FIND(gesdd, "gesdd"), FIND(syevd, "syevd"), FIND(geev, "geev");
        else
            FIND(complex_gesdd, "gesdd"), FIND(heevd, "heevd"), FIND(complex_geev, "geev");
    }
#define FIND_DOUBLE(name) (ax_tridiagonal_blas.name = find(library, "d", #name, "_", &complete))
    FIND_DOUBLE(sterf), FIND_DOUBLE(steqr), FIND_DOUBLE(laed2), FIND_DOUBLE(laed4);
    blas.get_threads = find(library, "openblas_", "get_num_threads", "", &complete);
    blas.set_threads = find(library, "openblas_", "set_num_threads", "", &complete);
    blas.describe = find(library, "openblas_", "get_config", "", &complete);
    return complete;
}

const ax_blas *ax_open_blas(ax_dtype dtype) {
    if (!blas.ready) {
        const char *path = ax_host.blas_path();
        if (!path) return NULL;
        pthread_mutex_lock(&blas.lock);
        if (!blas.ready) blas.ready = load(path);
        pthread_mutex_unlock(&blas.lock);
        if (!blas.ready) return NULL;
    }
    /* Tools such as threadpoolctl find this copy too, and may have raised its count. */
    if (blas.get_threads() != 1) blas.set_threads(1);
    return &blas.routines[dtype - AX_F32];
}

const char *ax_blas_description(void) { return ax_open_blas(AX_F64) ? blas.describe() : NULL; }
