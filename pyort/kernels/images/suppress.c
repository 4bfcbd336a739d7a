/* Non-maximum suppression. Candidates are sorted only as far as they are needed, and each is compared with a vector of
 * the boxes already taken at a time. Overlaps round as in the operator's numpy definition. */
#include "../arguments/sampling.h"
#include "ranges.h"
#include "rows.h"

enum { FEW_KEYS = 24, MOST_BUCKET_BITS = 8 };

/* A vector of boxes, by their sides along both axes. A box that isn't there has the area NaN, and overlaps nothing. */
struct boxes {
    float lows[2][LANES], highs[2][LANES], areas[LANES];
};

/* The selection for one class of one image. */
struct selection {
    const float *boxes;
    bool is_centered;
    float overlap;
    int64_t count, most;
    int32_t *kept;
    struct boxes *taken;
};

/* Keys rise as scores fall, with NaN last, and then by the box's index. So no two are equal. */
INLINE uint64_t key_of(float score, int64_t index) {
    uint32_t bits;
    score = score == 0 ? 0 : score;
    memcpy(&bits, &score, sizeof bits);
    const uint32_t rank = score != score ? UINT32_MAX : bits >> 31 ? bits : INT32_MAX - bits;
    return (uint64_t)rank << 32 | (uint64_t)index;
}

static void consider(struct selection *selection, uint32_t index) {
    const float *box = selection->boxes + 4 * (int64_t)index;
    vec lows[2], highs[2];
    UNROLLED(axis, 2) {
        const vec a = splat(box[axis]), b = splat(box[axis + 2]);
        lows[axis] = selection->is_centered ? a - b / 2 : minimum(a, b);
        highs[axis] = selection->is_centered ? a + b / 2 : maximum(a, b);
    }
    const vec area = rounded_product(highs[0] - lows[0], highs[1] - lows[1]);
    struct boxes *taken = selection->taken;
    for (int64_t left = selection->count; left > 0; left -= LANES, taken++) {
        vec sides[2];
        UNROLLED(axis, 2) {
            const vec low = at_least(load(taken->lows[axis]), lows[axis]);
            sides[axis] = at_least(at_most(load(taken->highs[axis]), highs[axis]) - low, splat(0));
        }
        const vec shared = rounded_product(sides[0], sides[1]);
        if (any_lane(shared / (load(taken->areas) + area - shared) > selection->overlap)) return;
    }
    const int64_t lane = selection->count % LANES;
    taken = selection->taken + selection->count / LANES;
    /* Whole vectors are stored, since the next load would have to wait for a single lane. */
    const ivec is_old = lane_numbers() < (int32_t)lane;
    UNROLLED(axis, 2) {
        store(taken->lows[axis], choose(is_old, load(taken->lows[axis]), lows[axis]));
        store(taken->highs[axis], choose(is_old, load(taken->highs[axis]), highs[axis]));
    }
    const vec areas = choose(lane_numbers() == (int32_t)lane, area, splat(NAN));
    store(taken->areas, choose(is_old, load(taken->areas), areas));
    selection->kept[selection->count++] = (int32_t)index;
}

/* Considers the keys in rising order until the selection is full. Many are dealt into buckets in `spare` by the highest
 * bits in which they differ, so each level of the recursion uses up at least four bits. */
static void consider_in_order(struct selection *selection, uint64_t *keys, uint64_t *spare, int64_t count) {
    if (count <= FEW_KEYS) {
        for (int64_t i = 0; i < count; i++) {
            int64_t place = 0;
            for (int64_t other = 0; other < count; other++) place += keys[other] < keys[i];
            spare[place] = keys[i];
        }
        for (int64_t i = 0; i < count && selection->count < selection->most; i++)
            consider(selection, (uint32_t)spare[i]);
        return;
    }
    uint64_t least = UINT64_MAX, greatest = 0;
    for (int64_t i = 0; i < count; i++) {
        least = keys[i] < least ? keys[i] : least;
        greatest = keys[i] > greatest ? keys[i] : greatest;
    }
    const int64_t bits = smaller(63 - __builtin_clzll((uint64_t)count), MOST_BUCKET_BITS);
    const int64_t shift = larger(64 - __builtin_clzll(greatest - least) - bits, 0), buckets = 1 << bits;
    int32_t ends[(1 << MOST_BUCKET_BITS) + 1];
    memset(ends, 0, (size_t)(buckets + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) ends[((keys[i] - least) >> shift) + 1]++;
    for (int64_t bucket = 0; bucket < buckets; bucket++) ends[bucket + 1] += ends[bucket];
    for (int64_t i = 0; i < count; i++) spare[ends[(keys[i] - least) >> shift]++] = keys[i];
    for (int64_t bucket = 0, start = 0; start < count && selection->count < selection->most; start = ends[bucket++])
        if (ends[bucket] > start) consider_in_order(selection, spare + start, keys + start, ends[bucket] - start);
}

/* Gives the number of candidates. Most scores of a detector are below its threshold. */
static int64_t list_candidates(const float *scores, int64_t count, const float *least_score, uint64_t *keys) {
    const float least = least_score ? *least_score : 0;
    int64_t found = 0;
    for (int64_t first = 0; first < count; first += LANES) {
        const int64_t end = smaller(first + LANES, count);
        if (least_score && !any_lane(load_part(scores + first, end - first) > least)) continue;
        for (int64_t i = first; i < end; i++) {
            keys[found] = key_of(scores[i], i);
            found += !least_score | (scores[i] > least);
        }
    }
    return found;
}

static bool suppress_classes(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct suppress_arguments *job = arguments;
    const int64_t count = job->count;
    uint64_t *keys = (uint64_t *)job->scratch + thread * SUPPRESSION_WORDS_A_BOX * (count + SUPPRESSION_SPARE_BOXES);
    for (int64_t row = first; row < end; row++) {
        struct selection selection = {.boxes = job->boxes + row / job->classes * count * 4,
                                      .is_centered = job->is_centered,
                                      .overlap = job->overlap ? *job->overlap : 0,
                                      .most = job->most ? *job->most : 0,
                                      .kept = job->out_kept + row * count,
                                      .taken = (struct boxes *)(keys + 2 * count)};
        const int64_t found = list_candidates(job->scores + row * count, count, job->least_score, keys);
        consider_in_order(&selection, keys, keys + count, found);
        job->out_counts[row] = selection.count;
    }
    return true;
}

KERNEL(suppress) {
    const struct suppress_arguments *job = arguments;
    const int64_t rows = job->batches * job->classes;
    if (job->overlap && !(*job->overlap >= 0 && *job->overlap <= 1)) return false;
    for_each_range(pool, rows, 16.0 * (double)job->count, suppress_classes, job);
    job->out_counts[rows] = 0;
    for (int64_t row = 0; row < rows; row++) job->out_counts[rows] += job->out_counts[row];
    return true;
}

KERNEL(list_boxes) {
    (void)pool;
    const struct list_boxes_arguments *job = arguments;
    int64_t *out = job->out;
    for (int64_t batch = 0, row = 0; batch < job->batches; batch++)
        for (int64_t label = 0; label < job->classes; label++, row++)
            for (int64_t i = 0; i < job->counts[row]; i++, out += 3)
                out[0] = batch, out[1] = label, out[2] = job->kept[row * job->count + i];
    return true;
}
