/* LSTM, GRU and RNN layers. A piece of a step is one panel of each gate's product for some rows, and then their cells.
 *
 * Directions and rows don't depend on each other, so threads take whole sequences where there are enough of those.
 * Otherwise they share each step's pieces, and trade only states. The bits are the same either way. */
#include "../arguments/quantized.h"
#include "../arguments/recurrent.h"
#include "../matrix/spans.h"
#include "functions.h"

enum { MOST_GATES = 4, LEAST_THREAD_WORK = 1 << 17 };

/* With so many rows, using the weights takes longer than fetching them from the shared cache. */
enum { LEAST_OWN_ROWS = 4, MOST_ROWS = 8 * TILE_ROWS, CACHED_BYTES = 512 << 10 };

KERNEL(dynamic_quantize);

/* One direction. Each gate has a product. The hidden states take turns in two buffers, so products go by the turn's
 * parity. Quantized states have one buffer, and their second products are by spans instead. */
struct side {
    const struct recurrent_arguments *job;
    int64_t direction, gates, stride, least_length;
    float *recalled, *reset, *update, *hidden[2], *memory;
    float scale; /* that of the quantized states, or 1 */
    uint8_t zero_point;
    struct spanned_block *spans;
    struct gemm_arguments products[2][MOST_GATES];
};

/* A turn takes the same number of elements from the start of each sequence, or from its end. A GRU that resets first
 * has two phases in each, and the first `opens` its gates. */
struct piece {
    int64_t turn, row, rows, column;
    bool opens;
};

INLINE int64_t length_of(const struct recurrent_arguments *job, int64_t row) {
    return job->lengths ? job->lengths[row] : job->steps;
}

/* The place of a row's element among those of all the steps. */
INLINE int64_t time_of(const struct side *side, int64_t turn, int64_t row) {
    const int64_t left = length_of(side->job, row) - 1 - turn;
    return (side->direction || side->job->is_reversed) && left >= 0 ? left : turn;
}

INLINE const float *gates_of(const struct side *side, int64_t turn, int64_t row) {
    const struct recurrent_arguments *job = side->job;
    return job->gates + ((time_of(side, turn, row) * job->batch + row) * job->directions + side->direction) *
                            side->gates * job->hidden;
}

INLINE float *out_of(const struct side *side, int64_t turn, int64_t row) {
    const struct recurrent_arguments *job = side->job;
    return job->out + (time_of(side, turn, row) * job->directions + side->direction) * job->batch * job->hidden;
}

static void start_side(struct side *side, const struct recurrent_arguments *job, int64_t direction) {
    const int64_t gates = job->cell == CELL_LSTM ? 4 : job->cell == CELL_RNN ? 1 : 3, states = job->batch * job->hidden;
    side->job = job, side->direction = direction, side->gates = gates, side->scale = 1;
    side->least_length = job->steps;
    for (int64_t row = 0; row < job->batch; row++)
        side->least_length = smaller(side->least_length, length_of(job, row));
    side->stride = gates * job->hidden + RECURRENT_GAP;
    side->update = job->scratch + direction * (job->batch * side->stride + 3 * states);
    side->reset = side->update + states, side->recalled = side->reset + 2 * states;
    side->hidden[0] = job->out_hidden + direction * states, side->hidden[1] = side->reset + states;
    side->memory = job->out_memory ? job->out_memory + direction * states : NULL;
    const bool has_shortcut = micro_kernels[job->micro_kernel]->shortcut;
    side->spans = has_shortcut && job->batch <= job->shortcut.block_rows
                      ? (struct spanned_block *)(job->shortcut.scratch + direction * job->shortcut.scratch_size)
                      : NULL;
    for (int64_t parity = 0; parity < (job->steps > 1 || side->spans ? 2 : 1); parity++)
        for (int64_t gate = 0; gate < gates; gate++) {
            const int64_t matrix = direction * gates + gate, first = matrix * job->hidden;
            const bool is_reset = job->cell == CELL_GRU_RESETTING_FIRST && gate == 2;
            struct gemm_arguments *product = &side->products[parity][gate];
            *product = (struct gemm_arguments){
                .a = job->scales ? side->update : is_reset ? side->reset : side->hidden[parity],
                .panels = job->panels, .first_matrix = matrix,
                .micro_kernel = has_shortcut && !(parity && side->spans) ? job->shortcut.direct : job->micro_kernel,
                .out = side->recalled + gate * job->hidden, .result_stride = side->stride,
                .rows = job->batch, .columns = job->hidden, .depth = job->hidden,
                .row_sizes = {job->batch, 1, 1, 1}, .row_strides = {job->hidden}, .tap_counts = {1, 1}, .batches = 1,
                .batch_invariant = job->batch_invariant, .integers = job->integers, .shortcut = job->shortcut,
                .epilogue = {.stages = {{job->scales ? job->scales + first : NULL,
                                         job->bias ? job->bias + first : NULL}},
                             .stage_count = 1},
            };
            product->integers.a_zero = &side->zero_point;
            if (job->integers.weight_zeros)
                product->integers.weight_zeros += first, product->integers.scratch += direction * job->batch;
            if (parity && side->spans) *product = by_spans(side->spans, product, 0, 0);
        }
}

/* Turns the hidden states into bytes. Those of sequences that have ended count as 0, which every range includes. */
static void quantize_states(struct side *side, int64_t turn) {
    const struct recurrent_arguments *job = side->job;
    const float *hidden = side->hidden[turn % 2];
    for (int64_t row = 0, at = 0; job->lengths && row < job->batch; row++)
        for (const bool goes_on = turn < job->lengths[row]; at < (row + 1) * job->hidden; at++)
            side->reset[at] = goes_on ? hidden[at] : 0;
    IN_THIS_BUILD(dynamic_quantize)(&(struct dynamic_quantize_arguments){
        .x = job->lengths ? side->reset : hidden, .out = (uint8_t *)side->update, .out_zero = &side->zero_point,
        .out_scale = &side->scale, .count = job->batch * job->hidden}, NULL);
    if (job->integers.weight_zeros) sum_rows(side->products[0], NULL);
    if (side->spans)
        side->spans->header.is_usable =
            prepare_spans(side->spans, side->products[0], 0, 0, job->batch, side->gates * job->hidden / TILE_WIDTH);
}

__attribute__((noinline)) static vec activated(const struct gate_activation *activation, vec x) {
    const float alpha = (float)activation->alpha, beta = (float)activation->beta;
    const vec zero = splat(0);
    switch ((enum gate_function)activation->function) {
    case GATE_SIGMOID: return sigmoid(x);
    case GATE_TANH: return hyperbolic_tangent(x);
    case GATE_RELU: return at_least(x, zero);
    case GATE_AFFINE: return alpha * x + beta;
    case GATE_LEAKYRELU: return if_less(x, zero, alpha * x, x);
    case GATE_THRESHOLDEDRELU: return if_less(splat(alpha), x, x, zero);
    case GATE_SCALEDTANH: return alpha * hyperbolic_tangent(beta * x);
    case GATE_HARDSIGMOID: return at_most(at_least(alpha * x + beta, zero), splat(1));
    case GATE_ELU: return if_less(x, zero, alpha * (exponential(x) - 1), x);
    case GATE_SOFTSIGN: return x / (1 + absolute(x));
    default: return softplus(x);
    }
}

/* The cell's activation with this `index`. The last one of an LSTM is not clipped. */
INLINE vec opened(bool has_options, const struct side *side, int index, vec x) {
    const struct cell_options *options = &side->job->options;
    if (!has_options) return index || side->gates == 1 ? rougher_hyperbolic_tangent(x) : sigmoid(x);
    if (index < 2) x = at_most(at_least(x, splat((float)-options->clip)), splat((float)options->clip));
    return activated(&options->activations[side->direction][index], x);
}

#define PART(address) load_part(address, count)
#define GIVEN(gate) PART(gates + (gate) * size + i)
#define RECALLED(gate) (PART(recalled + (gate) * size + i) * side->scale)
#define BOTH(gate) (GIVEN(gate) + RECALLED(gate))
#define PEEPING(gate) (peepholes ? BOTH(gate) + PART(peepholes + (gate) * size + i) * memory : BOTH(gate))
#define OPENED(index, x) opened(has_options, side, index, x)

/* Advances `count` cells of a row, from cell `i` on. */
INLINE void advance_cells(bool has_options, enum cell cell, const struct side *side, struct piece piece, int64_t row,
                          const float *gates, float *out, int64_t i, int64_t count) {
    const struct cell_options *options = &side->job->options;
    const int64_t size = side->job->hidden, at = row * size + i;
    const float *recalled = side->recalled + row * side->stride, *before = side->hidden[piece.turn & 1] + at;
    vec hidden;
    if (cell == CELL_LSTM) {
        const float *peepholes =
            has_options && options->peepholes ? options->peepholes + side->direction * 3 * size : NULL;
        vec memory = PART(side->memory + at);
        const vec admitted = OPENED(0, PEEPING(0));
        const vec kept = has_options && options->couples_gates ? 1 - admitted : OPENED(0, PEEPING(2));
        memory = rounded_product(kept, memory) + admitted * OPENED(1, BOTH(3));
        store_part(side->memory + at, memory, count);
        hidden = OPENED(0, PEEPING(1)) * OPENED(2, memory);
    } else if (cell == CELL_RNN) {
        hidden = OPENED(0, BOTH(0));
    } else if (piece.opens) {
        store_part(side->update + at, OPENED(0, BOTH(0)), count);
        return store_part(side->reset + at, OPENED(0, BOTH(1)) * PART(before), count);
    } else {
        const vec update = cell == CELL_GRU ? OPENED(0, BOTH(0)) : PART(side->update + at);
        const vec past = cell == CELL_GRU ? OPENED(0, BOTH(1)) * RECALLED(2) : RECALLED(2);
        hidden = (1 - update) * OPENED(1, GIVEN(2) + past) + update * PART(before);
    }
    store_part(side->hidden[~piece.turn & 1] + at, hidden, count);
    store_part(out + at, hidden, count);
}

INLINE void advance_rows(bool has_options, enum cell cell, const struct side *side, struct piece piece, int64_t end) {
    const struct recurrent_arguments *job = side->job;
    for (int64_t row = piece.row; row < piece.row + piece.rows; row++) {
        const float *gates = gates_of(side, piece.turn, row);
        float *out = out_of(side, piece.turn, row);
        const bool has_ended = piece.turn >= length_of(job, row);
        for (int64_t i = piece.column; i < end; i += LANES) {
            const int64_t at = row * job->hidden + i, count = smaller(end - i, LANES);
            if (!has_ended) {
                advance_cells(has_options, cell, side, piece, row, gates, out, i, count);
            } else {
                store_part(piece.opens ? side->reset + at : out + at, splat(0), count);
                store_part(side->hidden[~piece.turn & 1] + at, PART(side->hidden[piece.turn & 1] + at), count);
            }
        }
    }
}

/* A whole panel of the usual LSTM. A cell is a long chain of dependent steps, so each loop does only one activation. */
static void advance_memories(const struct side *side, struct piece piece) {
    const struct recurrent_arguments *job = side->job;
    const int64_t size = job->hidden, count = piece.rows * TILE_VECS;
    const float scale = side->scale;
    vec sums[MOST_GATES * MOST_ROWS * TILE_VECS];
    vec *admitted = sums, *shown = sums + count, *kept = sums + 2 * count, *news = sums + 3 * count;
    for (int64_t r = 0; r < piece.rows; r++) {
        const float *given = gates_of(side, piece.turn, piece.row + r) + piece.column;
        const float *recalled = side->recalled + (piece.row + r) * side->stride + piece.column;
        UNROLLED(gate, MOST_GATES) UNROLLED(v, TILE_VECS) {
            const int64_t at = gate * size + v * LANES;
            sums[gate * count + r * TILE_VECS + v] = load(given + at) + load(recalled + at) * scale;
        }
    }
    for (int64_t i = 0; i < 3 * count; i++) sums[i] = sigmoid(sums[i]);
    for (int64_t i = 0; i < count; i++) news[i] = rougher_hyperbolic_tangent(news[i]);
    const int64_t corner = piece.row * size + piece.column;
    float *const memories = side->memory + corner, *const hidden = side->hidden[~piece.turn & 1] + corner;
    for (int64_t r = 0, i = 0; r < piece.rows; r++)
        UNROLLED(v, TILE_VECS) {
            float *memory = memories + r * size + v * LANES;
            news[i] = rounded_product(kept[i], load(memory)) + admitted[i] * news[i];
            store(memory, news[i++]);
        }
    for (int64_t i = 0; i < count; i++) shown[i] *= rougher_hyperbolic_tangent(news[i]);
    for (int64_t r = 0; r < piece.rows; r++) {
        float *out = out_of(side, piece.turn, piece.row + r) + corner;
        UNROLLED(v, TILE_VECS) {
            const int64_t at = r * size + v * LANES;
            store(hidden + at, shown[r * TILE_VECS + v]), store(out + at, shown[r * TILE_VECS + v]);
        }
    }
}

/* The input's share lies in too many short runs for the processor to foresee. Each piece fetches a part of it. */
INLINE void fetch_next_turn(const struct side *side, struct piece piece) {
    const int64_t size = side->gates * TILE_WIDTH;
    for (int64_t row = piece.row; row < piece.row + piece.rows; row++) {
        const float *gates = gates_of(side, piece.turn + 1, row) + side->gates * piece.column;
        for (int64_t at = 0; at < size; at += 16) __builtin_prefetch(gates + at, 0, 2);
        __builtin_prefetch(out_of(side, piece.turn + 1, row) + row * side->job->hidden + piece.column, 1);
    }
}

static void compute_piece(const struct side *side, struct piece piece) {
    const struct recurrent_arguments *job = side->job;
    const int64_t end = smaller(piece.column + TILE_WIDTH, job->hidden);
    const int64_t first = job->cell == CELL_GRU_RESETTING_FIRST && !piece.opens ? 2 : 0;
    const int64_t count = piece.opens ? 2 : side->gates - first;
    if (first == 0 && piece.turn + 1 < job->steps) fetch_next_turn(side, piece);
    const int64_t way = side->spans ? side->spans->header.is_usable : piece.turn & 1;
    multiply_beside(side->products[way] + first, count, piece.row, piece.rows, piece.column);
    if (job->options.is_given) advance_rows(true, job->cell, side, piece, end);
    else if (job->cell == CELL_LSTM && end - piece.column == TILE_WIDTH && piece.turn < side->least_length)
        advance_memories(side, piece);
    else advance_rows(false, job->cell, side, piece, end);
}

/* Some rows of some directions, which go through the steps together. */
struct steps {
    struct side *sides;
    struct thread_pool *pool;
    int64_t directions, row, rows, block_rows, blocks, panels;
    struct piece piece;
    bool goes_backwards;
};

static void take_piece(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct steps *steps = context;
    struct piece piece = steps->piece;
    if (steps->goes_backwards)
        task = mirrored_task(steps->pool, steps->directions * steps->panels * steps->blocks, task);
    piece.row = steps->row;
    if (steps->blocks > 1) piece.row += task % steps->blocks * steps->block_rows, task /= steps->blocks;
    piece.rows = smaller(steps->row + steps->rows - piece.row, steps->block_rows);
    const int64_t direction = task >= steps->panels;
    piece.column = (task - direction * steps->panels) * TILE_WIDTH;
    compute_piece(steps->sides + direction, piece);
}

static void run_steps(struct side *sides, int64_t directions, int64_t row, int64_t rows, struct thread_pool *pool) {
    const struct recurrent_arguments *job = sides->job;
    struct steps steps = {sides, pool, directions, row, rows, .panels = parts_of(job->hidden, TILE_WIDTH)};
    const int64_t wanted_blocks = parts_of(pool_size(pool), directions * steps.panels);
    steps.block_rows = even_part(rows, smaller(larger(rows / wanted_blocks, LEAST_OWN_ROWS), MOST_ROWS));
    steps.blocks = parts_of(rows, steps.block_rows);
    for (; steps.piece.turn < job->steps; steps.piece.turn++) {
        for (int64_t d = 0; job->scales && d < directions; d++) quantize_states(sides + d, steps.piece.turn);
        /* The weights that the last step ended with are still cached. More rows fetch the next panel in good time. */
        steps.goes_backwards = steps.piece.turn % 2 && rows <= TILE_ROWS;
        for (int phase = job->cell == CELL_GRU_RESETTING_FIRST; phase >= 0; phase--) {
            steps.piece.opens = phase;
            parallel_for(pool, directions * steps.panels * steps.blocks, take_piece, &steps);
        }
    }
}

struct sequences {
    struct side *sides;
    int64_t blocks;
};

static void take_sequences(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct sequences *all = context;
    const int64_t batch = all->sides->job->batch, block = task % all->blocks, first = block * batch / all->blocks;
    run_steps(all->sides + task / all->blocks, 1, first, (block + 1) * batch / all->blocks - first, NULL);
}

static void share_layer(struct side sides[], struct thread_pool *pool) {
    const struct recurrent_arguments *job = sides->job;
    const int64_t weights = sides->gates * job->hidden * job->hidden, step_work = (job->batch + 3) * weights;
    const int64_t bytes = weights * micro_kernels[job->micro_kernel]->descriptor.weight_bits / 8;
    pool = pool_for_work(pool, (double)(job->steps * job->directions) * (double)step_work, LEAST_THREAD_WORK);
    const int64_t threads = pool_size(pool), least_rows = bytes <= CACHED_BYTES / 2 ? 1 : LEAST_OWN_ROWS;
    /* Quantizing takes the range of all rows. */
    const int64_t most_blocks = job->scales ? 1 : larger(job->batch / larger(least_rows, 2), 1);
    struct sequences all = {sides, smaller(parts_of(threads, job->directions), most_blocks)};
    const bool are_enough = job->directions * all.blocks >= threads && job->batch >= least_rows;
    if (are_enough || step_work < 2 * LEAST_THREAD_WORK)
        return parallel_for(pool, job->directions * all.blocks, take_sequences, &all);
    /* Both directions at once meet half as often, and give each thread twice the weights to keep. */
    const int64_t together = job->directions * bytes <= threads * CACHED_BYTES ? job->directions : 1;
    pool = pool_for_work(pool, (double)(together * step_work), LEAST_THREAD_WORK);
    for (int64_t direction = 0; direction < job->directions; direction += together)
        run_steps(sides + direction, together, 0, job->batch, pool);
}

KERNEL(recurrent) {
    const struct recurrent_arguments *job = arguments;
    const size_t row_bytes = (size_t)job->hidden * sizeof(float);
    struct side sides[2];
    for (int64_t row = 0; job->lengths && row < job->batch; row++)
        if (job->lengths[row] < 0 || job->lengths[row] > job->steps) return false;
    for (int64_t direction = 0; direction < job->directions; direction++) start_side(sides + direction, job, direction);
    share_layer(sides, pool);
    for (struct side *side = sides; side < sides + job->directions; side++) {
        if (job->steps % 2) memcpy(side->hidden[0], side->hidden[1], (size_t)job->batch * row_bytes);
        for (int64_t row = 0; job->lengths && row < job->batch; row++) {
            if (job->lengths[row]) continue; /* The last state of no states is zero. */
            memset(side->hidden[0] + row * job->hidden, 0, row_bytes);
            if (side->memory) memset(side->memory + row * job->hidden, 0, row_bytes);
        }
    }
    return true;
}
