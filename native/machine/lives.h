/* What the choice of registers must know of a routine: how long each value lives, and where it is when it has none. */
#pragma once

#include "machine/orders.h"

enum { AX_NEVER = INT32_MAX, AX_DIES = -1 };

typedef struct {
    int32_t first, last; /* places among the orders. A value from before a loop lasts to that one's end. */
    int32_t home;        /* in the frame, or for a constant in the pool */
    int32_t heir;        /* the value that it is moved to when it dies, or else itself */
    uint8_t bytes;
    bool is_word, is_constant, outlives_call;
} ax_life;

typedef struct {
    int32_t next[4]; /* where `out`, `a`, `b` and `c` are named again, or AX_NEVER, or AX_DIES */
    int32_t loop;    /* the place of the innermost loop's label, or -1 */
    int32_t end;     /* for the label of a loop, the place of its last jump */
} ax_outlook;

typedef struct {
    ax_order *orders;
    ax_outlook *outlooks;
    ax_life *lives;
    int32_t *labels;  /* the place of each */
    uint64_t *needed; /* for each label, the set of the values that may be read before they are set again */
    int32_t count, values, label_count, set_words;
    int widest;
    int64_t frame_bytes;
} ax_survey;

static inline const int32_t *ax_registers_of(const ax_order *in) { return &in->out; }

static inline uint64_t *ax_needed_at(const ax_survey *s, int64_t label) { return s->needed + label * s->set_words; }
static inline bool ax_is_among(const uint64_t *set, int32_t value) { return set[value / 64] >> value % 64 & 1; }

/* Reads the words of a routine, and adds its constants to the pool. The caller frees `orders`. */
bool ax_make_survey(ax_survey *survey, const int64_t *words, const ax_emitter *emitter, ax_buffer *pool);
