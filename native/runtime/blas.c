#include "runtime/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "runtime/blas_gate.h"
#include "runtime/error.h"
#include "runtime/host.h"
#include "runtime/memory.h"

static struct {
    atomic_bool ready;
    pthread_mutex_t lock;
    ax_blas routines[4]; /* float32, float64, complex64, complex128 */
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

/* OpenBLAS starts a thread and maps a buffer for each CPU as it loads, unless the environment says otherwise. Other
 * threads may be reading that, so it is replaced whole for a moment, by a copy that is never freed. */
static void *open_without_threads(const char *path) {
    extern char **environ;
    static char **altered;
    char **given = environ;
    size_t count = 0;
    while (given && given[count]) count++;
    if (!(altered = ax_alloc_plain((count + 2) * sizeof *altered))) return NULL;
    altered[0] = "OPENBLAS_NUM_THREADS=1", altered[count + 1] = NULL;
    for (size_t i = 0; i < count; i++) altered[i + 1] = given[i];
    environ = altered;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    environ = given;
    return library ? library
                   : ax_null(AX_IMPORT_ERROR, "cannot load the bundled OpenBLAS (%s); reinstall arrayx", dlerror());
}

static bool load(const char *path) {
    enum { LOADED_BYTES = 100 << 20 }; /* the library and its first buffers take 87 MiB on x86-64 */
    void *library = ax_require_memory(LOADED_BYTES).count == 0 ? open_without_threads(path) : NULL;
    if (!library) return false;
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
    blas.describe = find(library, "openblas_", "get_config", "", &complete);
    void (*factor)(int *m, int *n, double *a, int *lda, int *pivots, int *info) =
        find(library, "d", "getrf", "_", &complete);
    if (!complete) return false;
    /* This makes it map its first buffer now, while there is memory for one. */
    int order = 2, pivots[2], info;
    factor(&order, &order, (double[]){1, 0, 0, 1}, &order, pivots, &info);
    ax_guard_blas();
    return true;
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
    return &blas.routines[dtype - AX_F32];
}

const char *ax_blas_description(void) { return ax_open_blas(AX_F64) ? blas.describe() : NULL; }
