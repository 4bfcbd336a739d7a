/* Lays out the second factor of an 8-bit product, and finds how cheaply each part can be multiplied exactly. */
#include "../arguments/matrix.h"
#include "../simd/expression.h"
#include "schedule.h"

/* Unsigned bytes times weights of one sign fit 16 bits as long as the weights sum to no more than this. */
enum { MOST_WEIGHT = 128 };

/* Whether each half of a lane fits, over `count` words of `vecs` vectors. */
static bool fit(const int8_t *words, int64_t count, int64_t vecs) {
    pairs is_over = {0};
    for (int64_t v = 0; v < vecs; v++) {
        pairs above = {0}, below = {0};
        for (int64_t word = 0; word < count; word++) {
            const uvec bytes = (uvec)load(words + (word * vecs + v) * sizeof(vec));
            const pairs first = (pairs)(bytes << 8) >> 8, second = (pairs)bytes >> 8;
            above += (first & (first > 0)) + (second & (second > 0));
            below -= (first & (first < 0)) + (second & (second < 0));
        }
        is_over |= (above > MOST_WEIGHT) | (below > MOST_WEIGHT);
    }
    return !any_lane((ivec)is_over != 0);
}

INLINE uvec sums_of_signed_bytes(uvec words) {
    uvec sums = {0};
    UNROLLED(k, 4) sums += (uvec)((ivec)(words << 8 * k) >> 24);
    return sums;
}

static void write_schedule(int32_t *ends, uvec excess[], const int8_t *panel, int64_t words, int64_t vecs) {
    const int64_t word_bytes = vecs * (int64_t)sizeof(vec);
    int32_t *list = ends + METHODS, count = 0;
    for (int32_t word = 0; word < words - 1; word++)
        if (fit(panel + word * word_bytes, 2, vecs)) list[count++] = word++;
    ends[TWO_STEPS] = count;
    for (enum method method = ONE_STEP; method < METHODS; ends[method++] = count)
        for (int32_t word = 0, taken = 0; word < words && count + ends[TWO_STEPS] < words; word++)
            if (taken < ends[TWO_STEPS] && list[taken] == word) taken++, word++;
            else if (fit(panel + word * word_bytes, 1, vecs) == (method == ONE_STEP)) list[count++] = word;
    for (int32_t index = ends[FLIPPED - 1]; index < ends[FLIPPED]; index++)
        for (int64_t v = 0; v < vecs; v++) {
            const uvec weights = (uvec)load(panel + list[index] * word_bytes + v * sizeof(vec));
            excess[v] += sums_of_signed_bytes(weights & negative_bytes(weights)) - 128 * sums_of_signed_bytes(weights);
        }
}

/* Gives each of `count` columns a lane with up to four steps of depth, made signed. */
INLINE uvec words_at(const struct integer_pack_arguments *job, const uint8_t *x, int64_t count, int64_t depth) {
    uvec words = {0};
    if (depth <= 0) return words;
    if (job->column_stride == 1) {
        UNROLLED(k, 4) if (k < depth) words |= bytes_as_lanes(x + k * job->depth_stride, count) << 8 * k;
    } else {
        uint8_t bytes[LANES][4] = {0};
        for (int64_t lane = 0; lane < count; lane++, x += job->column_stride)
            if (job->depth_stride == 1 && depth >= 4) memcpy(bytes[lane], x, 4);
            else UNROLLED(k, 4) if (k < depth) bytes[lane][k] = x[k * job->depth_stride];
        words = (uvec)load(bytes);
    }
    const uint32_t flips = (uint32_t)job->flips * (0x01010101u >> 8 * (4 - smaller(depth, 4)));
    return words ^ (flips & (uvec)(lane_numbers() < (int32_t)count));
}

static bool pack_panel(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct integer_pack_arguments *job = arguments;
    const int64_t steps = parts_of(job->depth, job->step_depth), vecs = parts_of(width, LANES);
    const int64_t channel = position[1] * whole_vectors(job->columns) + position[0];
    const uint8_t *matrix = job->x + position[1] * job->batch_stride + position[0] * job->column_stride;
    float *out = (float *)(job->out + channel * job->runs * steps * job->step_depth);
    const int64_t schedule = channel / LANES * schedule_size(job->runs, steps);
    uvec sums[TILE_VECS] = {0}, negatives[TILE_VECS] = {0}, excess[TILE_VECS] = {0};
    for (int64_t run = 0; run < job->runs; run++) {
        const int8_t *packed_run = (const int8_t *)out;
        for (int64_t k = 0; k < job->depth; k += job->step_depth)
            for (int64_t v = 0; v < vecs; v++) {
                const uint8_t *x = matrix + (run * job->depth + k) * job->depth_stride + v * LANES * job->column_stride;
                const int64_t count = smaller(width - v * LANES, LANES);
                const uvec first = words_at(job, x, count, job->depth - k);
                sums[v] += sums_of_signed_bytes(first);
                if (job->out_reach) negatives[v] -= sums_of_signed_bytes(first & negative_bytes(first));
                if (job->step_depth == 4) {
                    store(out, (vec)first), out += LANES;
                    continue;
                }
                const uvec second = words_at(job, x + 4 * job->depth_stride, count, job->depth - k - 4);
                sums[v] += sums_of_signed_bytes(second);
                UNROLLED(half, 2) store(out, interleaved((vec)first, (vec)second, half)), out += LANES;
            }
        const int64_t lists = schedule + vecs * LANES + run * (METHODS + steps);
        if (job->out_schedules) write_schedule(job->out_schedules + lists, excess, packed_run, steps, vecs);
    }
    int32_t reach = 0;
    for (int64_t column = 0; job->out_reach && column < width; column++) {
        const int32_t below = (int32_t)negatives[column / LANES][column % LANES];
        reach = (int32_t)larger(reach, below + larger((int32_t)sums[column / LANES][column % LANES], 0));
    }
    for (int32_t seen = 0; seen < reach;)
        if (__atomic_compare_exchange_n(job->out_reach, &seen, reach, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
    memcpy(job->out_sums + channel, sums, (size_t)vecs * sizeof(vec));
    if (job->out_schedules) memcpy(job->out_schedules + schedule, excess, (size_t)vecs * sizeof(vec));
    return true;
}

KERNEL(integer_pack) {
    const struct integer_pack_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->columns, job->batches, 1, 1, 1, 1};
    return for_each_block(pool, sizes, TILE_WIDTH, 1, job->runs * job->depth, pack_panel, job);
}
