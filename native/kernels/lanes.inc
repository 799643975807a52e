/* A template: comparisons and choices on vectors of the real dtype SUFFIX, for CPUs with a fused multiply-add. PICK
 * chooses between a value for single and for double precision. The macros take scalars too, and stay defined. */

#ifndef V
#define T FN(ax)
#define V FN(ax_vector)
#define BITS FN(bits)
#define SIGNED PICK(ax_vector_I32, ax_vector_I64)
#define MASK FN(mask)
#define VEC(x) _Generic((x), V: FN(as_it_is), default: FN(splat))(x)
#define WORD(x) FN(ax_bits)(x)
#define SIGN_BIT WORD(-0.0)
#define FMA(a, b, c) FN(ax_multiply_add)(VEC(a), VEC(b), VEC(c))
#define ABS(x) ((V)((BITS)(x) & ~SIGN_BIT))
#define IF(mask, a, b) FN(choose)(mask, VEC(a), VEC(b))
/* These two give `b` if either is NaN. */
#define MIN(a, b) FN(smaller)(VEC(a), VEC(b))
#define MAX(a, b) FN(larger)(VEC(a), VEC(b))
#define X86(name) PICK(AX_INTRINSIC(name##_ps), AX_INTRINSIC(name##_pd))
#if defined(__AVX512F__)
#define COMPARE(a, operator, predicate, b) PICK(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(VEC(a), VEC(b), predicate)
#else
#define COMPARE(a, operator, predicate, b) ((MASK)(VEC(a) operator VEC(b)))
#endif
#define LESS(a, b) COMPARE(a, <, _CMP_LT_OQ, b)
#define AT_MOST(a, b) COMPARE(a, <=, _CMP_LE_OQ, b)
#define EQUAL(a, b) COMPARE(a, ==, _CMP_EQ_OQ, b)
#if defined(__AVX512F__)
#define ORDERED(a, b) COMPARE(a, , _CMP_ORD_Q, b)
#elif defined(__AVX2__)
#define ORDERED(a, b) ((MASK)X86(cmp)(a, b, _CMP_ORD_Q))
#else
#define ORDERED(a, b) (EQUAL(a, a) & EQUAL(b, b))
#endif
#endif

typedef PICK(uint32_t, uint64_t) BITS AX_VECTOR;

AX_INLINE V FN(as_it_is)(V x) { return x; }
AX_INLINE V FN(splat)(T x) { return AX_SPLAT(V, x); }

#if defined(__AVX512F__)
typedef PICK(__mmask16, __mmask8) MASK;
AX_INLINE V FN(choose)(MASK first, V a, V b) { return X86(mask_blend)(first, b, a); }
AX_INLINE unsigned FN(lanes_in)(MASK mask) { return mask; }
AX_INLINE MASK FN(is_odd)(BITS n) {
    return PICK(_mm512_test_epi32_mask, _mm512_test_epi64_mask)((__m512i)n, (__m512i)((BITS){0} + 1));
}
#elif defined(__AVX2__)
typedef BITS MASK; /* to choose by, only the sign of each lane counts */
AX_INLINE V FN(choose)(MASK first, V a, V b) { return X86(blendv)(b, a, (V)first); }
AX_INLINE unsigned FN(lanes_in)(MASK mask) { return X86(movemask)((V)mask); }
AX_INLINE MASK FN(is_odd)(BITS n) { return n << (8 * sizeof(T) - 1); }
#else
typedef BITS MASK;
AX_INLINE V FN(choose)(MASK first, V a, V b) { return (V)((first & (BITS)a) | (~first & (BITS)b)); }
AX_INLINE unsigned FN(lanes_in)(MASK mask) {
    unsigned lanes = 0;
    for (int i = 0; i < AX_LANES(T); i++) lanes |= mask[i] & 1u << i;
    return lanes;
}
AX_INLINE MASK FN(is_odd)(BITS n) { return -(n & 1); }
#endif

#if defined(__AVX2__)
AX_INLINE V FN(smaller)(V a, V b) { return X86(min)(a, b); }
AX_INLINE V FN(larger)(V a, V b) { return X86(max)(a, b); }
AX_INLINE V FN(root)(V x) { return X86(sqrt)(x); }
#else
AX_INLINE V FN(smaller)(V a, V b) { return IF(LESS(a, b), a, b); }
AX_INLINE V FN(larger)(V a, V b) { return IF(LESS(b, a), a, b); }
AX_INLINE V FN(root)(V x) {
    for (int i = 0; i < AX_LANES(T); i++) x[i] = sqrt(x[i]);
    return x;
}
#endif
