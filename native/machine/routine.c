#include "machine/routine.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "machine/asides.h"
#include "machine/registers.h"
#include "runtime/array.h"

static const ax_emitter *const emitters[] = {&ax_avx2_emitter, &ax_avx512_emitter, &ax_neon_emitter};

/* A jump of aarch64 reaches so far. */
enum { MOST_CODE_BYTES = 128 << 20 };

enum { FETCHED = 64 };

static char *map_pages(int64_t bytes) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* A process can forbid executable memory to itself at any time, but never allow it again. */
static bool is_code_refused(void) {
    static atomic_bool is_refused;
    char *page = is_refused ? MAP_FAILED : map_pages(1);
    if (page == MAP_FAILED) return is_refused;
    if (mprotect(page, 1, PROT_READ | PROT_EXEC) != 0 && errno != ENOMEM) is_refused = true;
    munmap(page, 1);
    return is_refused;
}

const ax_emitter *ax_find_emitter(const char *name) {
    if (!*name && is_code_refused()) return NULL;
#if defined(__aarch64__)
    if (!*name) name = "neon";
#else
    if (!*name) name = ax_isa_name();
#endif
    for (size_t i = 0; i < sizeof emitters / sizeof *emitters; i++)
        if (strcmp(name, emitters[i]->name) == 0) return emitters[i];
    return NULL;
}

/* Whether a short loop lies in more of the lines that a CPU fetches than it must, which costs a cycle in each turn. */
static bool straddles(int64_t start, int64_t end) {
    return end - start <= 2 * FETCHED && (end - 1) / FETCHED - start / FETCHED > (end - 1 - start) / FETCHED;
}

/* `places` gets where each label is, and after those, where each order ends. */
static bool write_code(const ax_survey *s, const ax_emitter *emitter, ax_buffer *chosen, ax_buffer *code) {
    ax_order *orders = (ax_order *)chosen->bytes;
    const int64_t count = chosen->count / sizeof *orders;
    int64_t *places = ax_alloc_plain((s->label_count + count) * sizeof *places);
    if (places && ax_extend(code, AX_LONGEST_ORDER)) emitter->begin(code);
    for (int64_t i = 0, loop = -1; places && i < count && ax_extend(code, AX_LONGEST_ORDER); i++) {
        emitter->emit(code, orders + i, s->widest);
        places[orders[i].code == AX_CODE_LABEL ? orders[i].extra : s->label_count + i] = code->count;
        if (orders[i].code == AX_CODE_LABEL && orders[i].number) loop = i;
        if (loop < 0 || !ax_is_jump(orders + i) || orders[i].extra != orders[loop].extra) continue;
        const int64_t start = places[orders[loop].extra];
        if (straddles(start, code->count)) orders[loop].number = FETCHED, code->count = start, i = loop - 1;
    }
    bool is_done = places && !code->has_failed;
    for (int64_t i = 0; is_done && i < count; i++)
        if (ax_is_jump(orders + i) && orders[i].extra >= 0)
            emitter->link(code->bytes + places[s->label_count + i], code->bytes + places[orders[i].extra]);
    free(places);
    return is_done;
}

static char *lack_memory(const ax_buffer *code) {
    return ax_null(AX_MEMORY_ERROR, "unable to allocate %" PRId64 " bytes for machine code", code->count);
}

static char *make_executable(const ax_buffer *code) {
    if (code->count >= MOST_CODE_BYTES) return lack_memory(code);
    char *pages = map_pages(code->count);
    if (pages == MAP_FAILED) ax_empty_cache(), pages = map_pages(code->count);
    if (pages == MAP_FAILED) return lack_memory(code);
    memcpy(pages, code->bytes, code->count);
    if (mprotect(pages, code->count, PROT_READ | PROT_EXEC) == 0) {
        __builtin___clear_cache(pages, pages + code->count);
        return pages;
    }
    const bool is_refused = errno != ENOMEM;
    munmap(pages, code->count);
    return is_refused ? ax_null(AX_RUNTIME_ERROR, "the system refuses executable memory") : lack_memory(code);
}

ax_routine *ax_new_routine(const int64_t *words, const ax_emitter *emitter) {
    ax_survey survey;
    ax_buffer code = {0}, chosen = {0};
    bool is_done = ax_make_survey(&survey, words, emitter, &code) && ax_choose_registers(&survey, emitter, &chosen) &&
                   ax_put_aside(&chosen, &survey.label_count);
    int64_t pool_bytes = code.count;
    ax_routine *routine =
        is_done && write_code(&survey, emitter, &chosen, &code) ? ax_alloc_plain(sizeof *routine) : NULL;
    char *pages = routine ? make_executable(&code) : NULL;
    if (pages)
        *routine = (ax_routine){(void *)(pages + pool_bytes), survey.frame_bytes, pages, code.count};
    else
        free(routine), routine = NULL;
    free(survey.orders), free(chosen.bytes), free(code.bytes);
    return routine;
}

void ax_free_routine(ax_routine *routine) {
    if (routine) munmap(routine->mapping, routine->bytes);
    free(routine);
}

bool ax_call_routine(const ax_routine *routine, int64_t first, int64_t second, int64_t third, int64_t *result) {
    _Alignas(AX_ALIGNMENT) char small[AX_SMALL_FRAME];
    AX_SCRATCH char *large = routine->frame_bytes > AX_SMALL_FRAME ? ax_alloc(routine->frame_bytes) : NULL;
    if (routine->frame_bytes > AX_SMALL_FRAME && !large) return false;
    *result = routine->entry(large ? large : small, first, second, third);
    return true;
}
