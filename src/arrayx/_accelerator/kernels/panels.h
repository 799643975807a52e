/* Panels of the factors of a product, DEPTH terms deep, in local memory. Each term has room for one more line than
 * there are, so that the terms of a line are in different banks. */

typedef struct {
    I64 length, line_stride, term_stride; /* its lines are the rows of the first factor, or the columns of the second */
} factor;

#if LANES > 1
#define LOAD(from) LOAD_VECTOR(from)
#define STORE(to, sum) STORE_VECTOR(to, sum)
#else
#define LOAD(from) (*(from))
#define STORE(to, sum) (*(to) = sum)
#endif

/* Neighbouring work items read along the axis that is dense. */
FUNCTION void copy_panel(IN_SHARED T *panel, I32 lines, GLOBAL U8 *bytes, factor f, I64 first_line, I64 begin,
                         I64 end) {
    bool by_term = f.term_stride == sizeof(T) && f.line_stride != sizeof(T);
    I32 line_count = lesser(lines, f.length - first_line), term_count = lesser(DEPTH, end - begin);
    I64 step = by_term ? f.term_stride : f.line_stride;
    bytes += first_line * f.line_stride + begin * f.term_stride;
    for (U32 i = LOCAL_ID * LANES; i < lines * DEPTH; i += GROUP * LANES) {
        I32 line = by_term ? i / DEPTH : i % lines, term = by_term ? i % DEPTH : i / lines;
        I32 count = line >= line_count || term >= term_count ? 0 : by_term ? term_count - term : line_count - line;
        GLOBAL U8 *from = bytes + line * f.line_stride + term * f.term_stride;
        IN_SHARED T *to = panel + term * (lines + 1) + line;
        if (LANES > 1 && count >= LANES && by_term)
            EACH_LANE to[l * (lines + 1)] = AT(T, from, l * sizeof(T));
        else if (LANES > 1 && count >= LANES && step == sizeof(T))
            STORE(to, LOAD(&AT(T, from, 0)));
        else
            ROLLED for (int l = 0; l < LANES; l++) to[by_term ? l * (lines + 1) : l] =
                l < count ? AT(T, from, l * step) : ZERO;
    }
}
