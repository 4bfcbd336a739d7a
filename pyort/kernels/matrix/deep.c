/* Shares the depth of a product with few rows and columns. Threads compute passes apart, and those are then added in
 * the order in which one thread would have added them, so the bits stay the same. */
#include "driver.h"

enum { PARTIAL_FLOATS = 16 << 10 };

/* Some passes of every strip, which is a panel of a batch. Each strip has `room` slots, and its total is in the
 * first. */
struct round {
    const struct gemm_arguments *job;
    float *partials;
    int64_t panels, room, first, count;
};

INLINE float *slot_of(const struct round *round, int64_t strip, int64_t slot) {
    return round->partials + (strip * round->room + slot) * round->job->rows * TILE_WIDTH;
}

static void take_pass(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct round *round = context;
    const int64_t strip = task / round->count, index = task % round->count;
    multiply_one_pass(round->job, strip / round->panels, strip % round->panels * TILE_WIDTH, round->first + index,
                      slot_of(round, strip, index + (round->first > 0)));
}

static void finish_strip(const struct round *round, int64_t strip) {
    const struct gemm_arguments *job = round->job;
    const int64_t column = strip % round->panels * TILE_WIDTH, width = smaller(job->columns - column, TILE_WIDTH);
    const struct place place = place_of(job, strip / round->panels, 0, column, width);
    struct pass pass;
    pass.job = job, pass.is_first = pass.is_last = true;
    end_whole_tile(job->rows, (vec(*)[TILE_VECS])slot_of(round, strip, 0), &pass, &place);
    if (job->epilogue.expression.instruction_count)
        finish_by_expression(&job->epilogue.expression, place.row, place.column, place.out, place.stride, width,
                             job->rows);
}

__attribute__((noinline)) static void run_rounds(struct round round, int64_t passes, struct thread_pool *pool) {
    _Alignas(64) float partials[PARTIAL_FLOATS] = {0};
    const int64_t strips = round.job->batches * round.panels, floats = round.job->rows * TILE_WIDTH;
    for (round.partials = partials; round.first < passes; round.first += round.count) {
        const int64_t slots = smaller(passes - round.first + (round.first > 0), round.room);
        round.count = slots - (round.first > 0);
        parallel_for(pool, strips * round.count, take_pass, &round);
        for (int64_t strip = 0; strip < strips; strip++)
            for (int64_t slot = 1; slot < slots; slot++) {
                float *total = slot_of(&round, strip, 0);
                for (int64_t i = 0; i < floats; i += LANES)
                    store(total + i, load(total + slot * floats + i) + load(total + i));
            }
    }
    for (int64_t strip = 0; strip < strips; strip++) finish_strip(&round, strip);
}

bool multiply_by_passes(const struct gemm_arguments *job, struct thread_pool *pool) {
    const int64_t panels = parts_of(job->columns, TILE_WIDTH), strips = job->batches * panels;
    if (strips * larger(job->rows / TILE_ROWS, 1) >= pool_size(pool) || job->epilogue.element != ELEMENT_FLOAT32)
        return false;
    const int64_t passes = pass_count_of(job), room = PARTIAL_FLOATS / (strips * job->rows * TILE_WIDTH);
    if (passes < 2 || room < 3) return false;
    run_rounds((struct round){job, .panels = panels, .room = room}, passes, pool);
    return true;
}
