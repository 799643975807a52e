#include "dense/panels.h"

enum { DEPTH = 256 };

static int64_t pitch_for(ax_dtype dtype, int64_t columns) {
    return ax_round_up(columns, ax_kernels.product[dtype].lanes) * ax_itemsize(dtype);
}

int64_t ax_panels_bytes(const ax_panels *b) { return b->terms * pitch_for(b->dtype, b->columns); }

static int64_t columns_at(const ax_panels *b, int64_t column) {
    return ax_min(ax_panel_width(b->dtype), b->columns - column);
}

ax_plane ax_panel_at(const ax_panels *b, int64_t column) {
    int64_t size = ax_itemsize(b->dtype);
    return (ax_plane){b->data + column * b->terms * size, pitch_for(b->dtype, columns_at(b, column)), size};
}

void ax_clear_panel(const ax_panels *b, int64_t column) {
    ax_plane panel = ax_panel_at(b, column);
    if (panel.row != columns_at(b, column) * panel.col) memset(panel.data, 0, b->terms * panel.row);
}

typedef struct {
    const ax_panels *b;
    ax_plane from;
} packing;

static bool pack(void *context, int64_t begin, int64_t end) {
    const packing *p = context;
    for (int64_t width = ax_panel_width(p->b->dtype), column = begin * width; column < end * width; column += width) {
        ax_clear_panel(p->b, column);
        ax_copy_plane(ax_itemsize(p->b->dtype), p->b->terms, columns_at(p->b, column), ax_panel_at(p->b, column),
                      ax_plane_from(p->from, 0, column));
    }
    return true;
}

void ax_pack_panels(const ax_panels *b, ax_plane from) {
    int64_t width = ax_panel_width(b->dtype);
    ax_parallel(ax_ceil_div(b->columns, width), 4.0 * b->terms * width * ax_itemsize(b->dtype), pack,
                &(packing){b, from});
}

void ax_multiply_panels(const ax_panels *b, int64_t term, int64_t column, ax_product p) {
    ax_product part = p;
    for (int64_t j = 0; j < p.n; j += part.n) {
        ax_plane panel = ax_panel_at(b, column + j);
        part.n = columns_at(b, column + j), part.c = ax_plane_from(p.c, 0, j);
        for (int64_t l = 0; l < p.k; l += DEPTH) {
            part.k = ax_min(DEPTH, p.k - l), part.update = l ? AX_ADD : p.update;
            part.a = ax_plane_from(p.a, 0, l), part.b = ax_plane_from(panel, term + l, 0);
            ax_kernels.product[b->dtype].panel(&part, NULL);
        }
    }
}
