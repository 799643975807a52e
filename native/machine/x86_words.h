/* Words, jumps and calls on x86-64, under the System V convention. */
#pragma once

#include "machine/orders.h"

void ax_x86_begin(ax_buffer *code);
void ax_x86_link(char *end_of_jump, const char *target);

/* Emits an order of the kind WORD, which jumps, calls and prefetches are too. */
void ax_x86_emit_word(ax_buffer *code, const ax_order *in, int widest);
