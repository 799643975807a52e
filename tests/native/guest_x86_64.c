/* The guest as the ROM of a bare x86-64 machine under Bochs. It has the first 4 MiB, and the host's pages come after.
 */
#include "guest.h"

enum { OWN_BYTES = 4 << 20, PRESENT = 3, LARGE = 0x80, TABLES = 512 };

/* The first three map the guest's own memory. */
_Alignas(PAGE) int64_t tables[TABLES][512];
_Alignas(16) char stack[1 << 18];
static int table_count, frame_count;

/* From reset to long mode, with the state of AVX-512 switched on. */
__asm__(".section .reset, \"ax\"\n"
        ".code16\n"
        "ljmp $0xf000, $0\n"
        ".org 16\n"
        ".section .text.unlikely, \"ax\"\n"
        ".globl _start\n"
        "_start: lgdtl %cs:descriptor - _start\n"
        "mov $0x33, %eax; mov %eax, %cr0\n"
        "ljmpl $8, $protected\n"
        ".code32\n"
        "protected: mov $16, %eax; mov %eax, %ds; mov %eax, %es; mov %eax, %ss\n"
        "movl $tables + 4096 + 3, tables; movl $tables + 8192 + 3, tables + 4096\n"
        "movl $0x83, tables + 8192; movl $0x200083, tables + 8200\n"
        "mov $tables, %eax; mov %eax, %cr3\n"
        "mov $0x40620, %eax; mov %eax, %cr4\n"
        "mov $0xc0000080, %ecx; rdmsr; or $0x100, %eax; wrmsr\n"
        "mov $0x80000033, %eax; mov %eax, %cr0\n"
        "ljmp $24, $long_mode\n"
        ".code64\n"
        "long_mode: xor %ecx, %ecx; xor %edx, %edx; mov $0xe7, %eax; xsetbv\n"
        "mov $stack + (1 << 18), %esp; call start\n"
        "segments: .quad 0, 0xcf9b000000ffff, 0xcf93000000ffff, 0xaf9b000000ffff\n"
        "descriptor: .word 31; .long segments\n"
        ".text");

enum { DATA = 0x1f0, COUNT = 0x1f2, COMMAND = 0x1f7, READ = 0x20, WRITE = 0x30, BUSY = 0x80 };

static void put(uint16_t port, uint8_t byte) { __asm__ volatile("outb %0, %1" : : "a"(byte), "d"(port)); }

static void wait_for_disk(void) {
    for (uint8_t status = BUSY; status & BUSY;) __asm__ volatile("inb %1, %0" : "=a"(status) : "d"((uint16_t)COMMAND));
}

/* Each side's messages begin at the first sector. The host has its turn at the breakpoint. */
static void transfer(int command, const void *data, int64_t bytes) {
    static int last, sector;
    if (command == READ && last == WRITE) __asm__ volatile("xchg %bx, %bx");
    if (command != last) last = command, sector = 0;
    put(COUNT, bytes / 512);
    for (int i = 0; i < 4; i++) put(COUNT + 1 + i, (sector | 0xe0000000) >> 8 * i);
    put(COMMAND, command);
    for (; bytes; bytes -= 512, sector++) {
        int64_t count = 256;
        wait_for_disk();
        if (command == READ) __asm__ volatile("rep insw" : "+D"(data), "+c"(count) : "d"(DATA) : "memory");
        if (command == WRITE) __asm__ volatile("rep outsw" : "+S"(data), "+c"(count) : "d"(DATA) : "memory");
    }
    wait_for_disk();
}

void send(const void *data, int64_t bytes) { transfer(WRITE, data, bytes); }
void receive(void *data, int64_t bytes) { transfer(READ, data, bytes); }

void map_page(int64_t page) {
    int64_t *table = tables[0];
    for (int shift = 39; shift > 12; shift -= 9) {
        int64_t *entry = table + (page >> shift & 511);
        REQUIRE(!(*entry & LARGE) && 3 + table_count < TABLES);
        if (!*entry) *entry = (int64_t)tables[3 + table_count++] | PRESENT;
        table = (int64_t *)(*entry & -PAGE);
    }
    table[page >> 12 & 511] = (OWN_BYTES + (int64_t)PAGE * frame_count++) | PRESENT;
}

/* The tables stay. */
void unmap_pages(const int64_t *pages, int count) {
    for (int i = 0; i < count; i++) {
        int64_t *table = tables[0];
        for (int shift = 39; shift > 12; shift -= 9) table = (int64_t *)(table[pages[i] >> shift & 511] & -PAGE);
        table[pages[i] >> 12 & 511] = 0;
    }
    frame_count = 0;
    __asm__ volatile("mov %0, %%cr3" : : "r"(tables) : "memory");
}

/* The emitters for x86-64 share their prologue, which the native tests watch. */
int64_t call_routine(int64_t entry, const int64_t *words) {
    return ((int64_t (*)(int64_t, int64_t, int64_t, int64_t))entry)(words[0], words[1], words[2], words[3]);
}

void read_reals(int64_t *bits) { __asm__ volatile("vmovq %%xmm0, (%0); vmovq %%xmm1, 8(%0)" : : "r"(bits) : "memory"); }

void give_real(int64_t bits) {
    __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "vpternlogd $0xff, %zmm\\r, %zmm\\r, %zmm\\r\n"
                     ".endr");
    __asm__ volatile("vpinsrq $0, %0, %%xmm0, %%xmm0" : : "r"(bits));
}

__attribute__((interrupt)) static void on_fault(int64_t *interrupted, uint64_t error) {
    int64_t address;
    __asm__ volatile("mov %%cr2, %0" : "=r"(address));
    REQUIRE(!(error & 1));
    interrupted[0] = meet_fault(address, interrupted[0]);
}

/* Any other exception has no gate, and so stops the machine. */
void start(void) {
    enum { PAGE_FAULT = 14 };
    static int64_t gates[PAGE_FAULT + 1][2];
    const int64_t handler = (int64_t)on_fault;
    gates[PAGE_FAULT][0] = (handler & 0xffff) | 24 << 16 | INT64_C(0x8e) << 40 | handler >> 16 << 48;
    struct __attribute__((packed)) {
        uint16_t limit;
        void *base;
    } descriptor = {sizeof gates - 1, gates};
    __asm__ volatile("lidt %0" : : "m"(descriptor) : "memory");
    serve_host();
}
