#include "guest.h"

/* The host sends RUN, and answers a FAULT with CONTENTS and the page, or with FOREIGN if a function of its own was
 * called. It answers that CALL with a RESULT. A CALL and a RESULT from here come with all the pages, which then go. */
enum { RUN, RESULT, FAULT, CONTENTS, FOREIGN, CALL, BROKEN };

typedef struct {
    int64_t kind, address, words[62];
} message;

static int64_t pages[MOST_PAGES], foreign;
static int page_count;

static void tell(int kind, int64_t address, const int64_t *words, int count) {
    static message m;
    m.kind = kind, m.address = address;
    for (int i = 0; i < count; i++) m.words[i] = words[i];
    send(&m, sizeof m);
}

void give_up(int line) {
    for (message m;; receive(&m, sizeof m)) tell(BROKEN, line, 0, 0);
}

static void give_pages_back(void) {
    for (int i = 0; i < page_count; i++) send((void *)pages[i], PAGE);
    unmap_pages(pages, page_count), page_count = 0;
}

/* A function of the host's may call other routines before it has its result. */
static int64_t serve_until_result(void) {
    for (message m;; give_pages_back()) {
        receive(&m, sizeof m);
        if (m.kind == RESULT) return give_real(m.words[0]), m.address;
        tell(RESULT, call_routine(m.address, m.words), 0, 0);
    }
}

static int64_t call_host(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) {
    int64_t words[7];
    read_reals(words + 5);
    words[0] = a, words[1] = b, words[2] = c, words[3] = d, words[4] = e;
    REQUIRE((int64_t)__builtin_frame_address(0) % 16 == 0);
    tell(CALL, foreign, words, 7), give_pages_back();
    return serve_until_result();
}

int64_t meet_fault(int64_t address, int64_t instruction) {
    static message m;
    tell(FAULT, address, &instruction, 1), receive(&m, sizeof m);
    if (m.kind == FOREIGN) return foreign = address, (int64_t)call_host;
    REQUIRE(page_count < MOST_PAGES);
    const int64_t page = pages[page_count++] = address & -PAGE;
    map_page(page), receive((void *)page, PAGE);
    return instruction;
}

void serve_host(void) {
    tell(RESULT, 0, 0, 0); /* it is ready */
    serve_until_result();
    give_up(__LINE__);
}
