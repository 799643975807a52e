/* Instructions that only some CPUs of an instruction set have. */
#pragma once

#include <stdbool.h>

/* Intel's product of bfloat16 pairs is no quicker than two multiply-adds, so only AMD's counts. */
typedef enum { AX_AVX_VNNI, AX_AVX512_VNNI, AX_QUICK_BF16, AX_NEON_DOTS } ax_extension;

bool ax_has_extension(ax_extension extension);
