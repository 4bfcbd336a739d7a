/* LSTM, GRU and RNN layers: at each step a product with the recurrent weights, and then the cell. */
#include "../arguments/quantized.h"
#include "../arguments/recurrent.h"
#include "../matrix/driver.h"
#include "functions.h"

enum { LEAST_SHARED_FLOATS = 2048, LEAST_SHARED_WORK = 1 << 18 };

KERNEL(dynamic_quantize);

/* A turn takes the same number of elements from the start of each sequence, or from its end. */
struct step {
    const struct recurrent_arguments *job;
    const float *bias;
    float *recalled, *reset, *update, *hidden, *next_hidden, *memory;
    int64_t direction, turn, width;
    float scale; /* that of the quantized states, or 1 */
    uint8_t zero_point;
    const struct gemm_arguments *product;
    struct thread_pool *pool;
};

INLINE int64_t length_of(const struct recurrent_arguments *job, int64_t row) {
    return job->lengths ? job->lengths[row] : job->steps;
}

INLINE int64_t time_of(const struct step *step, int64_t row) {
    const int64_t left = length_of(step->job, row) - 1 - step->turn;
    return (step->direction || step->job->is_reversed) && left >= 0 ? left : step->turn;
}

INLINE const float *gates_of(const struct step *step, int64_t row) {
    const struct recurrent_arguments *job = step->job;
    return job->gates + (time_of(step, row) * job->batch + row) * job->gate_strides[0] +
           step->direction * job->gate_strides[1];
}

static struct gemm_arguments recalling(const struct step *step, int64_t direction) {
    const struct recurrent_arguments *job = step->job;
    const int64_t first = direction * step->width;
    struct gemm_arguments product = {
        .panels = job->panels,
        .first_matrix = direction,
        .out = step->recalled,
        .rows = job->batch,
        .columns = step->width,
        .depth = job->hidden,
        .result_stride = step->width,
        .row_sizes = {job->batch, 1, 1, 1},
        .row_strides = {job->hidden},
        .tap_counts = {1, 1},
        .batches = 1,
        .micro_kernel = job->micro_kernel,
        .batch_invariant = job->batch_invariant,
        .integers = job->integers,
        .epilogue = {.stages = {{job->scales ? job->scales + first : NULL, job->bias ? job->bias + first : NULL}},
                     .stage_count = 1},
    };
    product.integers.a_zero = &step->zero_point;
    if (job->integers.weight_zeros)
        product.integers.weight_zeros += first, product.integers.scratch += direction * job->batch;
    return product;
}

/* Gives the hidden states as bytes. Those of sequences that have ended count as 0, which every range includes. */
static const void *quantized_states(struct step *step) {
    const struct recurrent_arguments *job = step->job;
    const float *states = job->lengths ? step->recalled : step->hidden;
    for (int64_t row = 0, at = 0; job->lengths && row < job->batch; row++)
        for (const bool goes_on = step->turn < job->lengths[row]; at < (row + 1) * job->hidden; at++)
            step->recalled[at] = goes_on ? step->hidden[at] : 0;
    IN_THIS_BUILD(dynamic_quantize)(&(struct dynamic_quantize_arguments){
        .x = states, .out = (uint8_t *)step->update, .out_zero = &step->zero_point, .out_scale = &step->scale,
        .count = job->batch * job->hidden}, NULL);
    return step->update;
}

#define BIAS(gate) (step->bias ? load_part(step->bias + (gate) * size + i, count) : splat(0))
#define GIVEN(gate) (load_part(gates + (gate) * size + i, count) + BIAS(gate))
#define RECALLED(gate) (load_part(step->recalled + row * step->width + (gate) * size + i, count) * step->scale)
#define EACH_VECTOR(first, end) \
    for (int64_t i = first, count, at; at = row * size + i, count = smaller(end - i, LANES), i < end; i += LANES)

static void open_gates(const void *context, int64_t row, int thread) {
    (void)thread;
    const struct step *step = context;
    const int64_t size = step->job->hidden;
    const float *gates = gates_of(step, row);
    EACH_VECTOR(0, size) {
        store_part(step->update + at, sigmoid(GIVEN(0) + RECALLED(0)), count);
        store_part(step->reset + at, sigmoid(GIVEN(1) + RECALLED(1)) * load_part(step->hidden + at, count), count);
    }
}

static void advance_cells(const struct step *step, int64_t row, int64_t first, int64_t end) {
    const struct recurrent_arguments *job = step->job;
    const int64_t size = job->hidden, cell = job->cell;
    const float *gates = gates_of(step, row);
    float *out = job->out + (time_of(step, row) * job->directions + step->direction) * job->batch * size;
    if (step->turn >= length_of(job, row)) {
        EACH_VECTOR(first, end) {
            store_part(step->next_hidden + at, load_part(step->hidden + at, count), count);
            store_part(out + at, splat(0), count);
        }
        return;
    }
    EACH_VECTOR(first, end) {
        vec hidden;
        if (cell == CELL_LSTM) {
            vec memory = sigmoid(GIVEN(2) + RECALLED(2)) * load_part(step->memory + at, count) +
                         sigmoid(GIVEN(0) + RECALLED(0)) * hyperbolic_tangent(GIVEN(3) + RECALLED(3));
            store_part(step->memory + at, memory, count);
            hidden = sigmoid(GIVEN(1) + RECALLED(1)) * hyperbolic_tangent(memory);
        } else if (cell == CELL_RNN) {
            hidden = hyperbolic_tangent(GIVEN(0) + RECALLED(0));
        } else {
            vec update = cell == CELL_GRU ? sigmoid(GIVEN(0) + RECALLED(0)) : load_part(step->update + at, count);
            vec recalled = cell == CELL_GRU ? sigmoid(GIVEN(1) + RECALLED(1)) * RECALLED(2) : RECALLED(2);
            hidden =
                (1 - update) * hyperbolic_tangent(GIVEN(2) + recalled) + update * load_part(step->hidden + at, count);
        }
        store_part(step->next_hidden + at, hidden, count);
        store_part(out + at, hidden, count);
    }
}

static void advance_row(const void *context, int64_t row, int thread) {
    (void)thread;
    const struct step *step = context;
    advance_cells(step, row, 0, step->job->hidden);
}

/* One panel of each gate, and then their cells: a step of such tasks has threads meet once, and trade only states. */
static void advance_panel(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct step *step = context;
    const int64_t size = step->job->hidden;
    const int64_t panel = step->product->goes_backwards ? mirrored_task(step->pool, size / TILE_WIDTH, task) : task;
    const int64_t first = panel * TILE_WIDTH;
    for (int64_t column = first; column < step->width; column += size)
        multiply_strip(step->product, 0, 0, step->job->batch, column);
    for (int64_t row = 0; row < step->job->batch; row++) advance_cells(step, row, first, first + TILE_WIDTH);
}

static void run_direction(const struct recurrent_arguments *job, int64_t direction, struct thread_pool *pool) {
    const int64_t gates = job->cell == CELL_LSTM ? 4 : job->cell == CELL_RNN ? 1 : 3, states = job->batch * job->hidden;
    float *scratch = job->scratch + direction * (gates + 2) * states;
    struct step step = {job,
                        .recalled = scratch,
                        .reset = scratch + gates * states,
                        .update = scratch + (gates + 1) * states,
                        .hidden = job->out_hidden + direction * states,
                        .direction = direction,
                        .scale = 1,
                        .width = gates * job->hidden};
    step.bias = job->input_bias ? job->input_bias + direction * step.width : NULL;
    step.memory = job->out_memory ? job->out_memory + direction * states : NULL;
    struct thread_pool *cell_pool = states >= LEAST_SHARED_FLOATS ? pool : NULL;
    struct gemm_arguments product = recalling(&step, direction);
    const int64_t panels = job->hidden / TILE_WIDTH;
    const bool goes_by_panels = pool && job->cell != CELL_GRU_RESETTING_FIRST && job->hidden % TILE_WIDTH == 0 &&
                                panels % pool_size(pool) == 0 &&
                                (job->batch + 3) * step.width * job->hidden >= LEAST_SHARED_WORK;
    float *last_hidden = step.hidden;
    step.product = &product, step.pool = pool, step.next_hidden = goes_by_panels ? step.reset : step.hidden;
    for (; step.turn < job->steps; step.turn++) {
        product.a = job->scales ? quantized_states(&step) : step.hidden;
        product.goes_backwards = step.turn % 2; /* the weights that the last step ended with are still cached */
        if (goes_by_panels) {
            if (product.integers.weight_zeros) sum_rows(&product, NULL);
            parallel_for(pool, panels, advance_panel, &step);
            float *spare = step.hidden;
            step.hidden = step.next_hidden, step.next_hidden = spare;
            continue;
        }
        IN_THIS_BUILD(gemm)(&product, pool);
        if (job->cell == CELL_GRU_RESETTING_FIRST) {
            parallel_for(cell_pool, job->batch, open_gates, &step);
            product.a = step.reset;
            IN_THIS_BUILD(gemm)(&product, pool);
        }
        parallel_for(cell_pool, job->batch, advance_row, &step);
    }
    memmove(last_hidden, step.hidden, (size_t)states * sizeof(float));
    for (int64_t row = 0; job->lengths && row < job->batch; row++) {
        if (job->lengths[row]) continue; /* the last state of no states is zero */
        memset(last_hidden + row * job->hidden, 0, (size_t)job->hidden * sizeof(float));
        if (step.memory) memset(step.memory + row * job->hidden, 0, (size_t)job->hidden * sizeof(float));
    }
}

static void run_alone(const void *job, int64_t direction, int thread) {
    (void)thread, run_direction(job, direction, NULL);
}

KERNEL(recurrent) {
    const struct recurrent_arguments *job = arguments;
    for (int64_t row = 0; job->lengths && row < job->batch; row++)
        if (job->lengths[row] < 0 || job->lengths[row] > job->steps) return false;
    /* With a direction each, two threads never wait for one another. That is slower if it doubles their weights. */
    if (pool_size(pool) == job->directions && job->hidden <= (job->scales ? 256 : 128))
        parallel_for(pool, job->directions, run_alone, job);
    else for (int64_t direction = 0; direction < job->directions; direction++) run_direction(job, direction, pool);
    return true;
}
