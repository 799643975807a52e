/* Independent multiply-adds in registers: the most arithmetic that a core can do. `checks.py` builds this. */
enum { CHAINS = 12 };

#if defined(__AVX512F__)
typedef float vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef float vector __attribute__((vector_size(32)));
#else
typedef float vector __attribute__((vector_size(16)));
#endif

volatile float sink;

/* Returns the number of float32 operations done. */
double multiply_and_add(long steps) {
    vector chains[CHAINS], half = sink * 0 + 0.5f - (vector){0};
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) chains[i] = half + (float)i;
    for (long step = 0; step < steps; step++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * half + half;
    vector total = {0};
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) total += chains[i];
    for (unsigned lane = 0; lane < sizeof(vector) / sizeof(float); lane++) sink = total[lane];
    return 2.0 * steps * CHAINS * sizeof(vector) / sizeof(float);
}
