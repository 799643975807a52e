/* A template: a chain on the real dtype SUFFIX, in the vocabulary of lanes.inc. Each link gives the same bits as the
 * loop of its row. */

/* Each use of a link serves so many vectors, which pays for finding out what it is. */
#define DEPTH (AX_VECTOR_BYTES == 64 ? 16 : 8)

#define EACH                                                                                                           \
    AX_UNROLL(16)                                                                                                      \
    for (int j = 0; j < depth; j++)
#define READ(from) (depth > 1 ? ((const V *)(from + at))[j] : (V)ax_load_part(from + at, bytes))
#define SINGLE(from) VEC(*(const T *)from)
#define BINARY(code, expression)                                                                                       \
    case code:                                                                                                         \
        EACH {                                                                                                         \
            V y = READ(link->first);                                                                                   \
            FN(fetch_ahead)(link->first + at, depth, j);                                                               \
            x[j] = expression;                                                                                         \
        }                                                                                                              \
        break;                                                                                                         \
    case code + AX_LINK_SINGLE: {                                                                                      \
        V y = SINGLE(link->first);                                                                                     \
        EACH x[j] = expression;                                                                                        \
        break;                                                                                                         \
    }

/* The links meet several arrays in turn, often across cache lines, and the hardware would fetch them too late. */
AX_INLINE void FN(fetch_ahead)(const char *vectors, int depth, int j) {
    enum { AHEAD_BYTES = 1024 };
    if (depth == DEPTH && j * AX_VECTOR_BYTES % 64 == 0)
        __builtin_prefetch(vectors + AHEAD_BYTES + j * AX_VECTOR_BYTES);
}

/* `product`, or +0 where a factor is zero. */
AX_INLINE V FN(unless_zero)(V a, V b, V product) {
#if defined(__AVX512F__)
    MASK kept =
        PICK(_mm512_mask_cmp_ps_mask, _mm512_mask_cmp_pd_mask)(COMPARE(a, , _CMP_NEQ_UQ, 0), b, VEC(0), _CMP_NEQ_UQ);
    return X86(maskz_mov)(kept, product);
#else
    return (V)((BITS)product & ~(EQUAL(a, 0) | EQUAL(b, 0)));
#endif
}

/* Runs the links on `depth` vectors from byte `at`, or on the first `bytes` of one. */
AX_INLINE void FN(run_links)(const ax_link *link, int64_t at, int depth, int64_t bytes) {
    V x[DEPTH];
    EACH x[j] = VEC(0);
    for (;; link++) switch (link->code) {
            BINARY(AX_LINK_LOAD, y)
            BINARY(AX_LINK_ADD, x[j] + y)
            BINARY(AX_LINK_SUBTRACT, x[j] - y)
            BINARY(AX_LINK_SUBTRACT_FROM, y - x[j])
            BINARY(AX_LINK_MULTIPLY, x[j] * y)
            BINARY(AX_LINK_DIVIDE, x[j] / y)
            BINARY(AX_LINK_DIVIDE_INTO, y / x[j])
            BINARY(AX_LINK_CHAIN, FN(unless_zero)(x[j], y, x[j] * y))
            BINARY(AX_LINK_CHAIN_SCALED, FN(unless_zero)(x[j], y, x[j] * (y * SINGLE(link->second))))
            BINARY(AX_LINK_SCALED_CHAIN, FN(unless_zero)(x[j], y, y * (x[j] * SINGLE(link->second))))
        case AX_LINK_NEGATE: EACH x[j] = -x[j]; break;
        case AX_LINK_SQUARE: EACH x[j] *= x[j]; break;
        case AX_LINK_STORE: {
            char *to = link->first + at;
            if (depth == 1) ax_store_part(to, bytes, (ax_vector_bytes)x[0]);
            if (depth > 1) EACH FN(fetch_ahead)(to, depth, j), ((V *)to)[j] = x[j];
            break;
        }
        case AX_LINK_END: return;
        default: __builtin_unreachable();
        }
}

static void FN(chain)(const ax_link *links, int64_t n) {
    int64_t begin = 0, end = n * sizeof(T);
    for (; end - begin >= DEPTH * AX_VECTOR_BYTES; begin += DEPTH * AX_VECTOR_BYTES)
        FN(run_links)(links, begin, DEPTH, AX_VECTOR_BYTES);
    for (; end - begin >= 4 * AX_VECTOR_BYTES; begin += 4 * AX_VECTOR_BYTES)
        FN(run_links)(links, begin, 4, AX_VECTOR_BYTES);
    for (; begin < end; begin += AX_VECTOR_BYTES) FN(run_links)(links, begin, 1, ax_min(end - begin, AX_VECTOR_BYTES));
}

#undef BINARY
#undef SINGLE
#undef READ
#undef EACH
#undef DEPTH
#undef PICK
#undef SUFFIX
