/* Chooses among the builds of the kernels. */
#include <string.h>

#include "kernels/kernels.h"

typedef struct {
    const char *name;
    bool (*supported)(void);
    void (*install)(ax_kernel_table *);
} isa;

void ax_install_baseline(ax_kernel_table *), ax_install_avx2(ax_kernel_table *), ax_install_avx512(ax_kernel_table *);

__attribute__((unused)) static bool always(void) { return true; }

#if defined(__x86_64__)
#include <cpuid.h>

/* Clang 14's builtin does not know this feature. */
static bool has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2") &&
           has_f16c();
}
__attribute__((unused)) static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}
#endif

/* Best first. On Arm the baseline is NEON. */
static const isa isas[] = {
#if defined(AX_BUILT_avx512)
    {"avx512", has_avx512, ax_install_avx512},
#endif
#if defined(AX_BUILT_avx2)
    {"avx2", has_avx2, ax_install_avx2},
#endif
#if defined(AX_BUILT_baseline)
    {"baseline", always, ax_install_baseline},
#endif
};

enum { ISA_COUNT = sizeof isas / sizeof *isas };

static const char *selected = "";

bool ax_select_isa(const char *name) {
    for (const isa *each = isas; each < isas + ISA_COUNT; each++) {
        if (each->supported() && (!*name || strcmp(name, each->name) == 0)) {
            each->install(&ax_kernels);
            selected = each->name;
            return true;
        }
    }
    return false;
}

const char *ax_isa_name(void) { return selected; }

const char *ax_available_isas(void) {
    static _Thread_local char names[16 * ISA_COUNT];
    names[0] = '\0';
    for (const isa *each = isas; each < isas + ISA_COUNT; each++)
        if (each->supported()) strcat(strcat(names, *names ? " " : ""), each->name);
    return names;
}
