#include "runtime/extensions.h"

#include "arrayx.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static bool uses_extensions = true;

void ax_use_extensions(bool uses) { uses_extensions = uses; }

bool ax_has_extension(ax_extension extension) {
    if (!uses_extensions) return false;
#if defined(__x86_64__)
    enum { AVX_VNNI = 1 << 4, BF16 = 1 << 5, VNNI = 1 << 11 };
    unsigned a = 0, b, c = 0, d;
    __get_cpuid_count(7, extension != AX_AVX512_VNNI, &a, &b, &c, &d);
    return extension == AX_AVX512_VNNI ? c & VNNI
           : extension == AX_AVX_VNNI  ? a & AVX_VNNI
                                       : extension == AX_QUICK_BF16 && a & BF16 && __builtin_cpu_is("amd");
#elif defined(__aarch64__) && defined(__linux__)
    return extension == AX_NEON_DOTS && getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__aarch64__) && defined(__APPLE__)
    return extension == AX_NEON_DOTS;
#else
    (void)extension;
    return false;
#endif
}
