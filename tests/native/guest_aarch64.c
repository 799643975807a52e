/* The guest as a process of Linux on aarch64, which talks through its standard input and output. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "guest.h"

static int64_t system_call(int64_t number, int64_t a, int64_t b, int64_t c, int64_t d) {
    register int64_t x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    register int64_t x4 __asm__("x4") = -1, x5 __asm__("x5") = 0, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return x0;
}

static void transfer(int number, int file, int64_t data, int64_t bytes) {
    for (int64_t done; bytes; data += done, bytes -= done)
        if ((done = system_call(number, file, data, bytes, 0)) <= 0) system_call(SYS_exit, 0, 0, 0, 0);
}

void send(const void *data, int64_t bytes) { transfer(SYS_write, 1, (int64_t)data, bytes); }
void receive(void *data, int64_t bytes) { transfer(SYS_read, 0, (int64_t)data, bytes); }

void map_page(int64_t page) {
    REQUIRE(system_call(SYS_mmap, page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS) == page);
}

void unmap_pages(const int64_t *pages, int count) {
    for (int i = 0; i < count; i++) system_call(SYS_munmap, pages[i], PAGE, 0, 0);
}

#define FOUR(X, type, sort, a, b, c, d) X(type, a, sort) X(type, b, sort) X(type, c, sort) X(type, d, sort)
#define EACH_KEPT(X)                                                                                                   \
    FOUR(X, double, w, d8, d9, d10, d11);                                                                              \
    FOUR(X, double, w, d12, d13, d14, d15);                                                                            \
    FOUR(X, long, r, x19, x20, x21, x22);                                                                              \
    FOUR(X, long, r, x23, x24, x25, x26);                                                                              \
    X(long, x27, r) X(long, x28, r)
#define SET(type, name, sort)                                                                                          \
    register type name __asm__(#name) = ++count;                                                                       \
    __asm__ volatile("" : "+" #sort(name));
#define CHECK(type, name, sort)                                                                                        \
    __asm__ volatile("" : "+" #sort(name));                                                                            \
    REQUIRE(name == ++count);

int64_t call_routine(int64_t entry, const int64_t *words) {
    int count = 0;
    EACH_KEPT(SET)
    int64_t result = ((int64_t (*)(int64_t, int64_t, int64_t, int64_t))entry)(words[0], words[1], words[2], words[3]);
    count = 0;
    EACH_KEPT(CHECK)
    return result;
}

void read_reals(int64_t *bits) { __asm__ volatile("stp d0, d1, [%0]" : : "r"(bits) : "memory"); }

void give_real(int64_t bits) {
    __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "movi v\\r\\().16b, 0x5a\n"
                     ".endr\n"
                     ".irp r,8,9,10,11,12,13,14,15\n"
                     "mov v\\r\\().d[1], v0.d[0]\n"
                     ".endr\n"
                     "mov v0.d[0], %0"
                     :
                     : "r"(bits));
}

static void on_fault(int number, siginfo_t *info, ucontext_t *context) {
    (void)number;
    context->uc_mcontext.pc = meet_fault((int64_t)info->si_addr, context->uc_mcontext.pc);
}

void _start(void) {
    static const int64_t action[4] = {(int64_t)on_fault, SA_SIGINFO};
    system_call(SYS_rt_sigaction, SIGSEGV, (int64_t)action, 0, 8);
    serve_host();
}
