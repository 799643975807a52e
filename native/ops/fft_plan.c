#include "ops/fft_plan.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pages.h"

enum {
    LONGEST_DIRECT = 2048, /* its two bundles stay in the second-level cache */
    SHORTEST_TWO_STEP = 128,
    CACHE_SLOTS = 16,
    CACHE_BYTES = 128 << 20,
};

/* exp(-2 pi i k / n). The angle is folded into the first eighth of a turn exactly, before anything is rounded. */
static void root_of_unity(int64_t k, int64_t n, double *root) {
    int64_t eighths = 8 * k / n, rest = 8 * k - eighths * n;
    double angle = M_PI_4 * (eighths % 2 ? n - rest : rest) / n, c = cos(angle), s = sin(angle);
    bool steep = (eighths + 1) & 2;
    root[0] = (steep ? s : c) * ((eighths + 2) & 4 ? -1 : 1);
    root[1] = (steep ? c : s) * (eighths & 4 ? 1 : -1);
}

static void set_root(const ax_fft_plan *plan, char *re, char *im, int64_t k, int64_t n) {
    double root[2];
    root_of_unity(k % n, n, root);
    if (plan->size == 4)
        *(float *)re = root[0], *(float *)im = root[1];
    else
        *(double *)re = root[0], *(double *)im = root[1];
}

/* Sets the next complex number of a table. */
static void append_root(const ax_fft_plan *plan, char **next, int64_t k, int64_t n) {
    set_root(plan, *next, *next + plan->size, k, n);
    *next += 2 * plan->size;
}

/* Tables outlive the arrays, so they are kept out of the memory statistics. */
static char *new_table(ax_fft_plan *plan, int slot, int64_t points) {
    int64_t bytes = 2 * plan->size * (points + 1);
    plan->bytes += bytes;
    return plan->tables[slot] = ax_alloc_table(bytes);
}

static void destroy(ax_fft_plan *plan) {
    if (!plan) return;
    for (int i = 0; i < 2; i++) destroy(plan->inner[i]), free(plan->tables[i]);
    free(plan);
}

/* The next radix for what is left of a length, or 0 if it has only large prime factors. */
static int next_radix(int64_t left) {
    if (left % 8 == 0 && (left % 16 || left % 32 == 0)) return 8;
    if (left % 4 == 0) return 4;
    for (int radix = 2; radix <= AX_FFT_LARGEST_RADIX; radix++)
        if (left % radix == 0) return radix;
    return 0;
}

static bool is_smooth(int64_t n) {
    for (int radix; n > 1 && (radix = next_radix(n));) n /= radix;
    return n == 1;
}

/* The least multiple of 16 from `n` on whose other factors are 2, 3 and 5. */
static int64_t fast_length(int64_t n) {
    int64_t best = INT64_MAX;
    for (int64_t fives = 16; fives < 5 * n; fives *= 5)
        for (int64_t threes = fives; threes < 3 * n || threes == fives; threes *= 3) {
            int64_t length = threes;
            while (length < n) length *= 2;
            best = ax_min(best, length);
        }
    return best;
}

static ax_fft_plan *make_plan(int64_t n, int64_t size, bool batched, bool real);

static bool add_inner(ax_fft_plan *plan, int slot, int64_t n, bool batched) {
    plan->inner[slot] = make_plan(n, plan->size, batched, false);
    if (plan->inner[slot]) plan->bytes += plan->inner[slot]->bytes;
    return plan->inner[slot] != NULL;
}

static bool plan_direct(ax_fft_plan *plan) {
    int64_t points = plan->n;
    for (int64_t left = plan->n; left > 1; left /= next_radix(left)) points += next_radix(left);
    char *next = new_table(plan, 0, points);
    for (int64_t done = 1; next && done < plan->n;) {
        int radix = next_radix(plan->n / done);
        ax_fft_pass *pass = &plan->passes[plan->pass_count++];
        *pass = (ax_fft_pass){radix, done, plan->n / done / radix, .twiddles = next};
        for (int64_t p = 0; p < pass->left; p++)
            for (int k = 1; k < radix; k++) append_root(plan, &next, p * k, pass->left * radix);
        pass->roots = next;
        for (int k = 0; k < radix; k++) append_root(plan, &next, k, radix);
        done *= radix;
    }
    plan->method = AX_FFT_DIRECT, plan->group = plan->kernels->lanes;
    return next != NULL;
}

static ax_fft_plan *new_plan(int64_t n, int64_t size) {
    ax_fft_plan *plan = ax_alloc_plain(sizeof *plan);
    if (plan) *plan = (ax_fft_plan){.n = n, .size = size, .kernels = &ax_kernels.fft[size == 8], .references = 1};
    return plan;
}

/* The twist at (row, column) is the product of two roots: one for the column's lane, and one for its bundle. */
static bool plan_two_step(ax_fft_plan *plan) {
    int64_t n = plan->n, rows = (int64_t)sqrt((double)n), lanes = plan->kernels->lanes;
    while (n % rows) rows--;
    for (int i = 0; i < 2; i++) {
        if (!(plan->inner[i] = new_plan(i ? n / rows : rows, plan->size)) || !plan_direct(plan->inner[i])) return false;
        plan->bytes += plan->inner[i]->bytes;
    }
    int64_t bundles = ax_ceil_div(n / rows, lanes), vector = lanes * plan->size;
    char *by_lane = new_table(plan, 0, rows * lanes), *next = new_table(plan, 1, rows * bundles);
    if (!by_lane || !next) return false;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t lane = 0; lane < lanes; lane++) {
            char *re = by_lane + 2 * row * vector + lane * plan->size;
            set_root(plan, re, re + vector, row * lane, n);
        }
    for (int64_t bundle = 0; bundle < bundles; bundle++)
        for (int64_t row = 0; row < rows; row++) append_root(plan, &next, row * bundle * lanes, n);
    plan->method = AX_FFT_TWO_STEP, plan->group = 1;
    return true;
}

/* With c[j] = exp(-pi i j^2 / n), the transform of x is c times the convolution of c x with the conjugate of c. */
static bool plan_chirp(ax_fft_plan *plan, bool batched) {
    int64_t n = plan->n, m = fast_length(2 * n - 1), point = 2 * plan->size;
    if (!add_inner(plan, 0, m, batched) || !new_table(plan, 0, n) || !new_table(plan, 1, m)) return false;
    AX_SCRATCH char *filter = ax_alloc_zeros(m * point);
    if (!filter) return false;
    char *next = plan->tables[0];
    for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j + 1) % (2 * n), j++) {
        append_root(plan, &next, square, 2 * n);
        set_root(plan, filter + j * point, filter + j * point + plan->size, 2 * n - square, 2 * n);
        if (j) memcpy(filter + (m - j) * point, filter + j * point, point);
    }
    plan->method = AX_FFT_CHIRP, plan->group = plan->inner[0]->group;
    return ax_run_fft(plan->inner[0], 1, ax_dense_signal(plan, plan->tables[1], m), ax_dense_signal(plan, filter, m),
                      false, 1.0 / m);
}

static bool plan_paired(ax_fft_plan *plan, bool batched) {
    if (!add_inner(plan, 0, plan->n / 2, batched) || !new_table(plan, 0, plan->n / 4 + 1)) return false;
    char *next = plan->tables[0];
    for (int64_t k = 0; k <= plan->n / 4; k++) append_root(plan, &next, k, plan->n);
    plan->method = AX_FFT_PAIRED, plan->group = plan->inner[0]->group;
    return true;
}

static ax_fft_plan *make_plan(int64_t n, int64_t size, bool batched, bool real) {
    ax_fft_plan *plan = new_plan(n, size);
    if (!plan) return NULL;
    bool made = real && n % 2 == 0                                          ? plan_paired(plan, batched)
                : !is_smooth(n)                                             ? plan_chirp(plan, batched)
                : n < SHORTEST_TWO_STEP || (batched && n <= LONGEST_DIRECT) ? plan_direct(plan)
                                                                            : plan_two_step(plan);
    if (made) return plan;
    destroy(plan);
    return NULL;
}

/* The most recently used first. */
static struct {
    ax_fft_plan *plan;
    bool batched, real;
    int age;
} cache[CACHE_SLOTS + 1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void lock_cache(void) { pthread_mutex_lock(&lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&lock); }

void ax_return_fft_plan(ax_fft_plan *plan) {
    if (plan && --plan->references == 0) destroy(plan);
}

/* The oldest are last, so those that stay have no gap between them. */
static void age_cache(int age) {
    lock_cache();
    for (int slot = 0; cache[slot].plan; slot++) {
        if (++cache[slot].age < age) continue;
        ax_return_fft_plan(cache[slot].plan);
        cache[slot].plan = NULL;
    }
    unlock_cache();
}

__attribute__((constructor)) static void start_cache(void) {
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
    ax_age_other_cache = age_cache;
}

static ax_fft_plan *lend(int slot) {
    __typeof__(*cache) entry = cache[slot];
    memmove(cache + 1, cache, slot * sizeof *cache);
    cache[0] = entry, cache[0].age = 0;
    entry.plan->references++;
    return entry.plan;
}

ax_fft_plan *ax_borrow_fft_plan(int64_t n, ax_dtype precision, int64_t lines, bool real) {
    int64_t size = ax_itemsize(precision), bytes = 0;
    bool batched = 2 * lines > ax_kernels.fft[size == 8].lanes;
    ax_fft_plan *plan = NULL;
    lock_cache();
    for (int slot = 0; !plan && cache[slot].plan; slot++)
        if (cache[slot].plan->n == n && cache[slot].plan->size == size && cache[slot].batched == batched &&
            cache[slot].real == real)
            plan = lend(slot);
    unlock_cache();
    if (plan || !(plan = make_plan(n, size, batched, real))) return plan;
    lock_cache();
    cache[CACHE_SLOTS] = (__typeof__(*cache)){plan, batched, real, .age = 0};
    lend(CACHE_SLOTS);
    for (int slot = 0; slot <= CACHE_SLOTS && cache[slot].plan; slot++) {
        bytes += cache[slot].plan->bytes;
        if (slot < CACHE_SLOTS && (slot == 0 || bytes <= ax_min(CACHE_BYTES, ax_cache_limit()))) continue;
        ax_return_fft_plan(cache[slot].plan);
        cache[slot].plan = NULL;
    }
    unlock_cache();
    ax_note_other_cache(bytes);
    return plan;
}
