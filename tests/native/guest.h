/* The program that runs machine code in an emulator, for `tests/support/emulation.py`. It has no C library. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PAGE = 4096, MOST_PAGES = 24576 };

/* Takes calls of routines for ever. */
_Noreturn void serve_host(void);

/* Deals with the touch of a page that is not mapped, and returns the instruction to go on from. */
int64_t meet_fault(int64_t address, int64_t instruction);

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__LINE__))
_Noreturn void give_up(int line);

/* Each emulator has these. The bytes of a transfer are a multiple of 512. */
void send(const void *data, int64_t bytes);
void receive(void *data, int64_t bytes);
void map_page(int64_t page);
void unmap_pages(const int64_t *pages, int count);

/* Also checks that the routine keeps the registers that it must. */
int64_t call_routine(int64_t entry, const int64_t *words);

/* Gives the bits of a function's first two reals, whether or not it was passed any. */
void read_reals(int64_t *bits);

/* Sets the register for a real result, and changes all else of the vectors that a C function may. */
void give_real(int64_t bits);
