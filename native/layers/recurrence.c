/* Recurrent layers over whole sequences. The weights are packed once, and each thread takes some of the sequences
 * through all their steps, so that threads never wait for one another. */
#include "dense/panels.h"
#include "layers/operands.h"

/* Where each step finds one kind of row. With a `start`, it is the row of the step before, and that at first. */
typedef struct {
    const ax_array *rows, *start;
} track;

enum { MOST_ARRAYS = 10 };

typedef struct {
    ax_precision precision;
    int64_t steps, batch, width;
    int device;
    bool failed;
    /* The first track times the weights goes to the second: before each step, or in a backward pass, is added after. */
    track tracks[AX_MOST_TRACKS];
    ax_cell_step step;
    bool is_backward;
    ax_panels panels;
    ax_array *arrays[MOST_ARRAYS];
    int count;
} job;

static void release_arrays(job *j) {
    for (int i = 0; i < j->count; i++) ax_release(j->arrays[i]);
}

/* An array of two axes is the same at every step, and a vector for every sequence too. */
static ax_plane rows_at(track t, int64_t step, int64_t first) {
    const ax_array *x = t.start && !step ? t.start : t.rows;
    int64_t pitch = x->ndim > 1 ? x->shape[x->ndim - 1] * ax_itemsize(x->dtype) : 0;
    int64_t row = first + (x->ndim == 3 ? (step - (t.start != NULL)) * x->shape[1] : 0);
    return (ax_plane){ax_data(x) + row * pitch, pitch, ax_itemsize(x->dtype)};
}

static bool run_block(const job *j, int64_t begin, int64_t end) {
    for (int64_t turn = 0; turn < j->steps; turn++) {
        ax_plane planes[AX_MOST_TRACKS];
        int count = 0;
        for (; count < AX_MOST_TRACKS && j->tracks[count].rows; count++)
            planes[count] = rows_at(j->tracks[count], j->is_backward ? j->steps - 1 - turn : turn, begin);
        ax_product product = {end - begin, j->panels.columns, j->panels.terms,
                              planes[0],   .c = planes[1],    .update = j->is_backward ? AX_ADD : AX_SET};
        if (!j->is_backward) ax_multiply_panels(&j->panels, 0, 0, product);
        for (int64_t i = 0; i < end - begin; i++) {
            void *rows[AX_MOST_TRACKS];
            for (int k = 0; k < count; k++) rows[k] = planes[k].data + i * planes[k].row;
            j->step(j->width, rows);
        }
        if (j->is_backward) ax_multiply_panels(&j->panels, 0, 0, product);
        if (!ax_carry_on()) return false;
    }
    return true;
}

/* A block's step is short enough to wait for, and its states stay in the cache. */
static bool run_sequences(void *context, int64_t begin, int64_t end) {
    enum { BLOCK = 96 };
    for (; begin < end; begin += BLOCK)
        if (!run_block(context, begin, ax_min(begin + BLOCK, end))) return false;
    return true;
}

static bool begin(job *j, const ax_array *sequences, const ax_array *weight, int gates) {
    if (!ax_require_axes(sequences, "the sequences", 3, 3) || !ax_require_axes(weight, "the weight", 2, 2))
        return false;
    j->steps = sequences->shape[0], j->batch = sequences->shape[1], j->width = weight->shape[1];
    j->device = weight->device;
    return ax_check_shape(3, (int64_t[]){8, j->width, j->width}, AX_F64) &&
           ax_require_shape(weight, "the weight", 2, (int64_t[]){gates * j->width, j->width});
}

static ax_array *keep(job *j, ax_array *x) {
    j->failed |= !x;
    return j->arrays[j->count++] = x;
}

/* These two give dense arrays of so many widths: one for each step and sequence, or with two axes, for each sequence.
 * The results are made first, so that they lead the list. After a failure they do nothing. */
static ax_array *made(job *j, int ndim, int widths) {
    const int64_t shape[] = {j->steps, j->batch, widths * j->width};
    return j->failed
               ? NULL
               : keep(j, (ndim == 2 ? ax_new_zeros : ax_new)(ndim, shape + 3 - ndim, j->precision.computed, j->device));
}

static ax_array *given(job *j, const ax_array *x, const char *name, int ndim, int widths) {
    const int64_t shape[] = {j->steps, j->batch, widths * j->width};
    if (j->failed) return NULL;
    return keep(j, ax_require_shape(x, name, ndim, shape + 3 - ndim) ? ax_dense(x, j->precision.computed) : NULL);
}

static bool run(job *j, const ax_array *given_weight) {
    if (j->failed) return false;
    if (!ax_has_work(j->arrays[0])) return true;
    AX_LOCAL ax_array *weight = ax_converted(given_weight, j->precision.computed);
    if (!weight) return false;
    ax_plane plane = {ax_data(weight), weight->strides[0], weight->strides[1]};
    j->panels =
        (ax_panels){j->precision.computed, weight->shape[!j->is_backward], .columns = weight->shape[j->is_backward]};
    AX_SCRATCH char *packed = j->panels.data = ax_alloc(ax_panels_bytes(&j->panels));
    if (!packed) return false;
    ax_pack_panels(&j->panels, j->is_backward ? plane : ax_transposed(plane));
    double cost = (double)j->steps * (j->precision.size * weight->shape[0] * (12 + j->width / 16.0) + 1000);
    return ax_parallel_in_shares(j->batch, cost, run_sequences, j);
}

static ax_results results_of(job *j, const ax_array *weight, int count) {
    if (!run(j, weight)) return AX_FAILED;
    return ax_hand_over(j->precision.result, count, count, (ax_array * *[]){j->arrays, j->arrays + 1, j->arrays + 2});
}

#define JOB __attribute__((cleanup(release_arrays))) job

ax_results ax_rnn(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, bool rectified) {
    JOB j = {0};
    if (!AX_PRECISION_OF(&j.precision, inputs, hidden, weight) || !begin(&j, inputs, weight, 1)) return AX_FAILED;
    j.step = rectified ? j.precision.kernels->relu_rnn : j.precision.kernels->tanh_rnn;
    j.tracks[AX_RNN_HIDDEN].rows = j.tracks[AX_RNN_BEFORE].rows = made(&j, 3, 1);
    j.tracks[AX_RNN_INPUT].rows = given(&j, inputs, "the inputs", 3, 1);
    j.tracks[AX_RNN_BEFORE].start = given(&j, hidden, "the hidden state", 2, 1);
    return results_of(&j, weight, 1);
}

ax_results ax_rnn_backward(const ax_array *g, const ax_array *states, const ax_array *weight, bool rectified) {
    JOB j = {.is_backward = true};
    if (!AX_PRECISION_OF(&j.precision, g, states, weight) || !begin(&j, states, weight, 1)) return AX_FAILED;
    j.step = rectified ? j.precision.kernels->relu_rnn_backward : j.precision.kernels->tanh_rnn_backward;
    j.tracks[AX_BACK_CHANGE].rows = made(&j, 3, 1);
    j.tracks[AX_BACK_CARRY].rows = made(&j, 2, 1);
    j.tracks[AX_BACK_HIDDEN].rows = given(&j, g, "the cotangent", 3, 1);
    j.tracks[AX_BACK_GATES].rows = given(&j, states, "the hidden states", 3, 1);
    return results_of(&j, weight, 2);
}

ax_results ax_lstm(const ax_array *inputs, const ax_array *hidden, const ax_array *cell, const ax_array *weight) {
    JOB j = {0};
    if (!AX_PRECISION_OF(&j.precision, inputs, hidden, cell, weight) || !begin(&j, inputs, weight, 4)) return AX_FAILED;
    j.step = j.precision.kernels->lstm;
    j.tracks[AX_LSTM_HIDDEN].rows = j.tracks[AX_LSTM_BEFORE].rows = made(&j, 3, 1);
    j.tracks[AX_LSTM_CELL].rows = j.tracks[AX_LSTM_OLD_CELL].rows = made(&j, 3, 1);
    j.tracks[AX_LSTM_GATES].rows = made(&j, 3, 4);
    j.tracks[AX_LSTM_INPUT].rows = given(&j, inputs, "the inputs", 3, 4);
    j.tracks[AX_LSTM_BEFORE].start = given(&j, hidden, "the hidden state", 2, 1);
    j.tracks[AX_LSTM_OLD_CELL].start = given(&j, cell, "the cell state", 2, 1);
    return results_of(&j, weight, 3);
}

ax_results ax_lstm_backward(const ax_array *g_hidden, const ax_array *g_cells, const ax_array *gates,
                            const ax_array *cells, const ax_array *cell, const ax_array *weight) {
    JOB j = {.is_backward = true};
    if (!AX_PRECISION_OF(&j.precision, g_hidden, g_cells, gates, cells, cell, weight) || !begin(&j, gates, weight, 4))
        return AX_FAILED;
    j.step = j.precision.kernels->lstm_backward;
    j.tracks[AX_BACK_CHANGE].rows = made(&j, 3, 4);
    j.tracks[AX_BACK_CARRY].rows = made(&j, 2, 1);
    j.tracks[AX_BACK_OTHER].rows = made(&j, 2, 1);
    j.tracks[AX_BACK_HIDDEN].rows = given(&j, g_hidden, "the cotangent of the hidden states", 3, 1);
    j.tracks[AX_BACK_CELL_CHANGE].rows = given(&j, g_cells, "the cotangent of the cells", 3, 1);
    j.tracks[AX_BACK_GATES].rows = given(&j, gates, "the gates", 3, 4);
    j.tracks[AX_BACK_CELL].rows = j.tracks[AX_BACK_BEFORE].rows = given(&j, cells, "the cells", 3, 1);
    j.tracks[AX_BACK_BEFORE].start = given(&j, cell, "the cell state", 2, 1);
    return results_of(&j, weight, 3);
}

ax_results ax_gru(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, const ax_operand *bias) {
    JOB j = {0};
    if (!AX_PRECISION_OF(&j.precision, inputs, hidden, weight, bias->array) || !begin(&j, inputs, weight, 3))
        return AX_FAILED;
    j.step = j.precision.kernels->gru;
    j.tracks[AX_GRU_HIDDEN].rows = j.tracks[AX_GRU_BEFORE].rows = made(&j, 3, 1);
    j.tracks[AX_GRU_GATES].rows = made(&j, 3, 4);
    j.tracks[AX_GRU_INPUT].rows = given(&j, inputs, "the inputs", 3, 3);
    j.tracks[AX_GRU_BEFORE].start = given(&j, hidden, "the hidden state", 2, 1);
    if (j.failed) return AX_FAILED;
    j.tracks[AX_GRU_BIAS].rows = keep(&j, ax_vector_of(bias, "the bias", 3 * j.width, j.precision.computed, j.device));
    return results_of(&j, weight, 2);
}

ax_results ax_gru_backward(const ax_array *g, const ax_array *gates, const ax_array *before, const ax_array *weight) {
    JOB j = {.is_backward = true};
    if (!AX_PRECISION_OF(&j.precision, g, gates, before, weight) || !begin(&j, gates, weight, 3)) return AX_FAILED;
    j.step = j.precision.kernels->gru_backward;
    j.tracks[AX_BACK_OTHER].rows = made(&j, 3, 3);
    j.tracks[AX_BACK_CARRY].rows = made(&j, 2, 1);
    j.tracks[AX_BACK_CHANGE].rows = made(&j, 3, 3);
    j.tracks[AX_BACK_HIDDEN].rows = given(&j, g, "the cotangent", 3, 1);
    j.tracks[AX_BACK_GATES].rows = given(&j, gates, "the gates", 3, 4);
    j.tracks[AX_BACK_BEFORE].rows = given(&j, before, "the earlier states", 3, 1);
    return results_of(&j, weight, 3);
}
