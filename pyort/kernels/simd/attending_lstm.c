/* An LSTM with Bahdanau's attention. Each turn calls the kernels for products and for one step of a plain LSTM.
 * A turn takes the same number of elements from the start of each sequence, or from its end. */
#include "../arguments/attending_lstm.h"
#include "functions.h"
#include "rows/rows.h"

KERNEL(gemm);
KERNEL(recurrent);

/* Each buffer has a row for each direction and sequence. `joined` has the hidden state, and then the memory's sum. */
struct buffers {
    const struct attending_lstm_arguments *job;
    float *inputs, *gates, *hidden, *cells, *results, *queries, *joined, *weights;
};

/* Multiplies each direction's rows by its matrix. */
static void multiply(const struct recurrent_arguments *layer, const float *a, int64_t depth, const float *panels,
                     int64_t columns, float *out, int64_t direction_stride, int64_t row_stride,
                     struct thread_pool *pool) {
    for (int64_t direction = 0; direction < layer->directions; direction++)
        IN_THIS_BUILD(gemm)(&(struct gemm_arguments){
            .a = a + direction * layer->batch * depth, .panels = panels, .first_matrix = direction,
            .micro_kernel = layer->micro_kernel, .out = out + direction * direction_stride, .result_stride = row_stride,
            .rows = layer->batch, .columns = columns, .depth = depth, .row_sizes = {layer->batch, 1, 1, 1},
            .row_strides = {depth}, .tap_counts = {1, 1}, .batches = 1,
            .batch_invariant = layer->batch_invariant}, pool);
}

static bool attend(const void *context, const int64_t position[MAX_AXES], int64_t one, int64_t also_one) {
    (void)one, (void)also_one;
    const struct buffers *own = context;
    const struct attending_lstm_arguments *job = own->job;
    const int64_t sequence = position[0], row = position[1] * job->layer.batch + sequence, hidden = job->layer.hidden;
    const int64_t places = job->memory_lengths ? job->memory_lengths[sequence] : job->places;
    const int64_t key_width = job->key_width, width = job->memory_width;
    const float *query = own->queries + row * key_width, *factors = job->energy_weights + position[1] * key_width;
    float *weights = own->weights + row * job->places, *joined = own->joined + row * (hidden + width);
    double total;
    for (int64_t place = 0; place < places; place++) {
        const float *key = job->keys + (row * job->places + place) * key_width;
        SUM_OVER_ROW(total, key, key_width,
                     hyperbolic_tangent(x + load_part(query + i, count)) * load_part(factors + i, count));
        weights[place] = (float)total;
    }
    const float peak = largest_in(weights, places, 1, true);
    MAP_ROW(weights, weights, places, exponential(x - peak));
    SUM_OVER_ROW(total, weights, places, x);
    const float *memory = job->memory + sequence * job->places * width, share = places ? (float)(1 / total) : 0;
    float *out = job->attention_panels ? joined + hidden : own->inputs + row * (job->features + width) + job->features;
    for (int64_t i = 0; i < width; i += LANES) {
        const int64_t count = smaller(width - i, LANES);
        vec sum = {0};
        for (int64_t place = 0; place < places; place++)
            sum += weights[place] * load_part(memory + place * width + i, count);
        store_part(out + i, sum * share, count);
    }
    memcpy(joined, own->hidden + row * hidden, (size_t)hidden * sizeof *joined);
    return true;
}

INLINE int64_t length_of(const struct recurrent_arguments *layer, int64_t row) {
    return layer->lengths ? layer->lengths[row % layer->batch] : layer->steps;
}

/* The step at which a row is in a turn. One that has ended goes on, and nothing reads its results. */
INLINE int64_t time_of(const struct recurrent_arguments *layer, int64_t turn, int64_t row) {
    const int64_t left = length_of(layer, row) - 1 - turn;
    return (row >= layer->batch || layer->is_reversed) && left >= 0 ? left : turn;
}

static void keep_results(const struct buffers *own, int64_t turn) {
    const struct recurrent_arguments *layer = &own->job->layer;
    const int64_t rows = layer->directions * layer->batch, size = layer->hidden;
    const size_t bytes = (size_t)size * sizeof(float);
    for (int64_t row = 0; row < rows; row++) {
        float *out = layer->out + (time_of(layer, turn, row) * rows + row) * size;
        if (turn < length_of(layer, row)) memcpy(out, own->hidden + row * size, bytes);
        else memset(out, 0, bytes);
        if (turn + 1 != length_of(layer, row)) continue;
        memcpy(layer->out_hidden + row * size, own->hidden + row * size, bytes);
        memcpy(layer->out_memory + row * size, own->cells + row * size, bytes);
    }
}

KERNEL(attending_lstm) {
    const struct attending_lstm_arguments *job = arguments;
    const struct recurrent_arguments *layer = &job->layer;
    const int64_t batch = layer->batch, rows = layer->directions * batch, size = layer->hidden;
    const int64_t depth = job->features + job->attended, sizes[MAX_AXES] = {batch, layer->directions, 1, 1, 1, 1};
    for (int64_t row = 0; row < batch; row++) {
        if (length_of(layer, row) < 0 || length_of(layer, row) > layer->steps) return false;
        const int64_t places = job->memory_lengths ? job->memory_lengths[row] : 0;
        if (places < 0 || places > job->places) return false;
    }
    struct buffers own = {.job = job, .inputs = job->scratch};
    own.gates = own.inputs + rows * depth, own.hidden = own.gates + rows * 4 * size;
    own.cells = own.hidden + rows * size, own.results = own.cells + rows * size;
    own.queries = own.results + rows * size;
    own.joined = own.queries + rows * job->key_width, own.weights = own.joined + rows * (size + job->memory_width);
    memset(own.inputs, 0, (size_t)(rows * depth) * sizeof(float));
    memcpy(own.hidden, layer->out_hidden, (size_t)(rows * size) * sizeof(float));
    memcpy(own.cells, layer->out_memory, (size_t)(rows * size) * sizeof(float));
    struct recurrent_arguments step = *layer;
    step.gates = own.gates, step.out = own.results, step.out_hidden = own.hidden, step.out_memory = own.cells;
    step.steps = 1, step.lengths = NULL;
    for (int64_t turn = 0; turn < layer->steps; turn++) {
        for (int64_t row = 0; row < rows; row++) {
            const float *x = job->x + (time_of(layer, turn, row) * batch + row % batch) * job->features;
            memcpy(own.inputs + row * depth, x, (size_t)job->features * sizeof *x);
        }
        multiply(layer, own.inputs, depth, job->input_panels, 4 * size, own.gates, 4 * size,
                 layer->directions * 4 * size, pool);
        IN_THIS_BUILD(recurrent)(&step, pool);
        keep_results(&own, turn);
        if (turn + 1 == layer->steps) break;
        multiply(layer, own.hidden, size, job->query_panels, job->key_width, own.queries, batch * job->key_width,
                 job->key_width, pool);
        for_each_block(pool, sizes, 1, 1, job->places * (8 * job->key_width + job->memory_width), attend, &own);
        if (job->attention_panels)
            multiply(layer, own.joined, size + job->memory_width, job->attention_panels, job->attended,
                     own.inputs + job->features, batch * depth, depth, pool);
    }
    return true;
}
