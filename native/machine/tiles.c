#include "machine/tiles.h"

bool ax_run_generated(const int64_t *code, ax_array *const *slots) { return code && slots; }
