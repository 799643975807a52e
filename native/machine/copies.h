/* The words of a routine, and the order in which the copies of its instructions run. */
#pragma once

#include "machine/orders.h"

typedef struct {
    int64_t head, registers[4], number, extra;
} ax_instruction;

typedef struct {
    int64_t count, values, labels, local_bytes;
    ax_instruction instructions[];
} ax_listing;

int64_t ax_count_orders(const ax_listing *listing);

/* Writes an order for each copy of each instruction, to suit a CPU with so many vector registers. */
bool ax_lay_out_copies(const ax_listing *listing, int vectors, ax_order *orders);
