/* Moves elements between layouts, whatever they mean. */
#include "kernels/vector.h"
#include "runtime/integers.h"

/* For at least one vector. The C library's string instructions are several times slower on some CPUs when the two
 * addresses are a few bytes apart within a page, as those of a shifted slice are. */
static void copy_run(char *to, const char *from, int64_t bytes) {
    typedef char chunk AX_VECTOR;
    const int64_t width = sizeof(chunk);
    *(chunk *)to = *(const chunk *)from;
    AX_UNROLL(4)
    for (int64_t i = -(uintptr_t)to % width; i + width <= bytes; i += width) {
        *(chunk *)(to + i) = *(const chunk *)(from + i);
        __asm__("" ::: "memory"); /* or the compiler calls the library after all */
    }
    *(chunk *)(to + bytes - width) = *(const chunk *)(from + bytes - width);
}

/* For a short run of a multiple of 4 bytes. */
AX_INLINE void copy_words(char *to, const char *from, int64_t bytes) {
    const int64_t width = AX_VECTOR_BYTES;
    if (bytes < width) {
        ax_store_part(to, bytes, ax_load_part(from, bytes));
        return;
    }
    for (int64_t i = 0; i < bytes; i += width) {
        int64_t at = ax_min(i, bytes - width);
        *(ax_vector_bytes *)(to + at) = *(const ax_vector_bytes *)(from + at);
    }
}

static void list_places(int64_t n, int64_t selected, int64_t *out, int64_t first, const uint8_t *mask) {
    int64_t *end = out + selected, i = 0;
    for (; i + 64 <= n; i += 64) {
        uint64_t bits = ax_nonzero_bytes(mask + i);
        if (__builtin_popcountll(bits) > end - out) break;
        if (!~bits) {
            for (int k = 0; k < 64; k++) out[k] = first + i + k;
            out += 64, bits = 0;
        }
        for (; bits; bits &= bits - 1) *out++ = first + i + __builtin_ctzll(bits);
    }
    for (; i < n && out < end; i++) *out = first + i, out += mask[i] != 0;
}

static void pack_bits(int64_t bytes, uint8_t *out, const uint8_t *mask, bool is_big) {
    int64_t i = 0;
    for (; i + 8 <= bytes; i += 8) {
        uint64_t bits = ax_nonzero_bytes(mask + 8 * i);
        memcpy(out + i, &bits, 8);
    }
    for (; i < bytes; i++) {
        out[i] = 0;
        for (int k = 0; k < 8; k++) out[i] |= (mask[8 * i + k] != 0) << k;
    }
    for (i = 0; is_big && i < bytes; i++) {
        uint8_t bits = out[i] << 4 | out[i] >> 4;
        bits = (bits & 0x33) << 2 | (bits >> 2 & 0x33);
        out[i] = (bits & 0x55) << 1 | (bits >> 1 & 0x55);
    }
}

#define SUFFIX U8
#define SIZE 1
#include "kernels/copy.inc"

#define SUFFIX U16
#define SIZE 2
#include "kernels/copy.inc"

#define SUFFIX U32
#define SIZE 4
#include "kernels/copy.inc"

#define SUFFIX U64
#define SIZE 8
#include "kernels/copy.inc"

#define SUFFIX U128
#define SIZE 16
#include "kernels/copy.inc"

void AX_FOR_ISA(ax_install_copies)(ax_kernel_table *table) {
#define INSTALL(slot, suffix) (table->copy[slot] = copy_##suffix, table->compress[slot] = compress_##suffix)
    INSTALL(0, U8);
    INSTALL(1, U16);
    INSTALL(2, U32);
    INSTALL(3, U64);
    INSTALL(4, U128);
    table->list_places = list_places, table->pack_bits = pack_bits;
}
