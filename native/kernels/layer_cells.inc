/* A template: one step of a recurrent cell of the real dtype SUFFIX, for one sequence. On entry to a forward step, the
 * gates hold the product of the last hidden state with the weights. */

static T *FN(with_input)(int64_t n, void *const *rows) {
    T *hidden = rows[AX_RNN_HIDDEN], *input = rows[AX_RNN_INPUT];
    EACH_VECTOR(n, PUT(hidden, GET(hidden) + GET(input)));
    return hidden;
}

static void FN(tanh_rnn)(int64_t n, void *const *rows) { APPLY(tanh, n, rows[AX_RNN_HIDDEN], FN(with_input)(n, rows)); }
static void FN(relu_rnn)(int64_t n, void *const *rows) { APPLY(relu, n, rows[AX_RNN_HIDDEN], FN(with_input)(n, rows)); }

AX_INLINE void FN(rnn_backward)(int64_t n, void *const *rows, bool rectified) {
    T *change = rows[AX_BACK_CHANGE], *carry = rows[AX_BACK_CARRY];
    const T *g_hidden = rows[AX_BACK_HIDDEN], *state = rows[AX_BACK_GATES];
    EACH_VECTOR(n, {
        V hidden = GET(carry) + GET(g_hidden), y = GET(state);
        if (rectified)
            PUT(change, (INTEGERS)hidden & ~(y <= 0));
        else
            PUT(change, hidden * (1 - y * y));
        PUT(carry, (V){0});
    });
}

static void FN(tanh_rnn_backward)(int64_t n, void *const *rows) { FN(rnn_backward)(n, rows, false); }
static void FN(relu_rnn_backward)(int64_t n, void *const *rows) { FN(rnn_backward)(n, rows, true); }

static void FN(lstm)(int64_t n, void *const *rows) {
    T *admit = rows[AX_LSTM_GATES], *keep = admit + n, *fresh = keep + n, *emit = fresh + n;
    T *input = rows[AX_LSTM_INPUT], *old = rows[AX_LSTM_OLD_CELL], *cell = rows[AX_LSTM_CELL];
    T *hidden = rows[AX_LSTM_HIDDEN];
    EACH_VECTOR(4 * n, PUT(admit, GET(admit) + GET(input)));
    APPLY(sigmoid, 2 * n, admit, admit), APPLY(tanh, n, fresh, fresh), APPLY(sigmoid, n, emit, emit);
    EACH_VECTOR(n, PUT(cell, FMA(GET(keep), GET(old), GET(admit) * GET(fresh))));
    APPLY(tanh, n, hidden, cell);
    EACH_VECTOR(n, PUT(hidden, GET(hidden) * GET(emit)));
}

static void FN(lstm_backward)(int64_t n, void *const *rows) {
    T *change = rows[AX_BACK_CHANGE], *carry = rows[AX_BACK_CARRY], *cell_carry = rows[AX_BACK_OTHER];
    const T *gates = rows[AX_BACK_GATES], *old = rows[AX_BACK_BEFORE];
    const T *g_hidden = rows[AX_BACK_HIDDEN], *g_cell = rows[AX_BACK_CELL_CHANGE];
    APPLY(tanh, n, change, rows[AX_BACK_CELL]);
    EACH_VECTOR(n, {
        V admit = GET(gates), keep = GET(gates + n), fresh = GET(gates + 2 * n), emit = GET(gates + 3 * n);
        V squashed = GET(change), hidden = GET(carry) + GET(g_hidden);
        V cell = GET(cell_carry) + GET(g_cell) + hidden * emit * (1 - squashed * squashed);
        PUT(change, cell * fresh * (admit * (1 - admit)));
        PUT(change + n, cell * GET(old) * (keep * (1 - keep)));
        PUT(change + 2 * n, cell * admit * (1 - fresh * fresh));
        PUT(change + 3 * n, hidden * squashed * (emit * (1 - emit)));
        PUT(cell_carry, cell * keep), PUT(carry, (V){0});
    });
}

static void FN(gru)(int64_t n, void *const *rows) {
    T *reset = rows[AX_GRU_GATES], *keep = reset + n, *recalled = keep + n, *fresh = recalled + n;
    T *input = rows[AX_GRU_INPUT], *bias = rows[AX_GRU_BIAS], *old = rows[AX_GRU_BEFORE], *hidden = rows[AX_GRU_HIDDEN];
    EACH_VECTOR(2 * n, PUT(reset, GET(reset) + GET(bias) + GET(input)));
    APPLY(sigmoid, 2 * n, reset, reset);
    EACH_VECTOR(n, V sum = GET(recalled) + GET(bias + 2 * n); PUT(recalled, sum);
                PUT(fresh, FMA(GET(reset), sum, GET(input + 2 * n))));
    APPLY(tanh, n, fresh, fresh);
    EACH_VECTOR(n, PUT(hidden, FMA(GET(keep), GET(old) - GET(fresh), GET(fresh))));
}

static void FN(gru_backward)(int64_t n, void *const *rows) {
    T *change = rows[AX_BACK_CHANGE], *carry = rows[AX_BACK_CARRY], *input = rows[AX_BACK_OTHER];
    const T *gates = rows[AX_BACK_GATES], *old = rows[AX_BACK_BEFORE], *g_hidden = rows[AX_BACK_HIDDEN];
    EACH_VECTOR(n, {
        V reset = GET(gates), keep = GET(gates + n), recalled = GET(gates + 2 * n), fresh = GET(gates + 3 * n);
        V hidden = GET(carry) + GET(g_hidden), to_fresh = hidden * (1 - keep) * (1 - fresh * fresh);
        V to_reset = to_fresh * recalled * (reset * (1 - reset));
        V to_keep = hidden * (GET(old) - fresh) * (keep * (1 - keep));
        PUT(input, to_reset), PUT(input + n, to_keep), PUT(input + 2 * n, to_fresh);
        PUT(change, to_reset), PUT(change + n, to_keep), PUT(change + 2 * n, to_fresh * reset);
        PUT(carry, hidden * keep);
    });
}
