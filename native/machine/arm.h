/* The part of the emitter for aarch64 that has no vectors: memory, words, jumps and calls, under the AAPCS64. */
#pragma once

#include "machine/orders.h"

/* X16 and X17 are spare, X18 is the platform's, X27 holds the pool and X28 the frame. */
enum { AX_ARM_SPARE = 16, AX_ARM_ADDRESS = 17 };
enum { AX_ARM_PRESERVED = 0xff << 19, AX_ARM_WORDS = 0xffff | AX_ARM_PRESERVED };

/* Writes an instruction with its three usual registers, of either sort. It has 0 for one that it lacks. */
void ax_arm_put(ax_buffer *code, uint32_t opcode, int d, int n, int m);

/* Sets a general register. */
void ax_arm_set(ax_buffer *code, int r, int64_t number);

/* Puts the address of an order's first lane in AX_ARM_ADDRESS. */
void ax_arm_find_address(ax_buffer *code, const ax_order *in);

/* Writes a load or a store of so many bytes at an order's address. `opcode` is its form with an unsigned offset. */
void ax_arm_access(ax_buffer *code, uint32_t opcode, int bytes, int r, const ax_order *in);

void ax_arm_begin(ax_buffer *code);
void ax_arm_link(char *end_of_jump, const char *target);

/* Emits an order of the kind WORD, which jumps, calls and prefetches are too. */
void ax_arm_emit_word(ax_buffer *code, const ax_order *in);
