#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local ax_error last_error;

ax_error *ax_last_error(void) { return &last_error; }

void ax_set_error(ax_error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    last_error.kind = kind;
    vsnprintf(last_error.message, sizeof last_error.message, format, arguments);
    va_end(arguments);
}

ax_shape_text ax_format_shape(int ndim, const int64_t *shape) {
    enum { LONGEST_ITEM = 22, LONGEST_ENDING = 8 };
    ax_shape_text out = {"("};
    size_t used = 1;
    int shown = 0;
    for (; shown < ndim && used + LONGEST_ITEM + LONGEST_ENDING < sizeof out.text; shown++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, shown ? ", " : "", shape[shown]);
    snprintf(out.text + used, sizeof out.text - used, "%s", shown < ndim ? ", ...)" : ndim == 1 ? ",)" : ")");
    return out;
}
