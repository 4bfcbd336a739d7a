/* Draws random numbers. Nothing is kept between calls, so threads and forked processes never repeat one another. */
#include <stdatomic.h>
#include <sys/random.h>

#include "../arguments/randomness.h"
#include "functions.h"
#include "row_tasks.h"

enum { DRAWN_BLOCK = 4096 };

struct drawing {
    const struct random_arguments *job;
    uint64_t seed;
};

/* Blackman and Vigna's generator xoshiro128++, once in each lane. */
struct generator {
    uvec s[4];
};

/* SplitMix64 spreads the seed over the state of each lane of each block. */
static struct generator generator_for(uint64_t seed, int64_t block) {
    uint64_t words[sizeof(struct generator) / 8];
    for (size_t index = 0; index < sizeof words / 8; index++) {
        uint64_t z = seed + ((uint64_t)block * (sizeof words / 8) + index) * 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9, z = (z ^ z >> 27) * 0x94d049bb133111eb;
        words[index] = z ^ z >> 31;
    }
    struct generator generator;
    memcpy(&generator, words, sizeof generator);
    return generator;
}

INLINE uvec rotated(uvec x, int bits) { return x << bits | x >> (32 - bits); }

/* Whole numbers of so many random bits. */
INLINE vec next_numbers(struct generator *generator, int bits) {
    uvec *s = generator->s;
    const uvec result = rotated(s[0] + s[3], 7) + s[0], shifted = s[1] << 9;
    s[2] ^= s[0], s[3] ^= s[1], s[1] ^= s[2], s[0] ^= s[3], s[2] ^= shifted, s[3] = rotated(s[3], 11);
    return __builtin_convertvector((ivec)(result >> (32 - bits)), vec);
}

static bool draw_block(const void *context, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct drawing *work = context;
    struct generator generator = generator_for(work->seed, position[0] / DRAWN_BLOCK);
    float *out = work->job->out + position[0];
    for (int64_t i = 0; !work->job->is_normal && i < count; i += LANES)
        store_part(out + i, next_numbers(&generator, 24) * 0x1p-24f, smaller(count - i, LANES));
    /* Box and Muller's method makes two numbers of a radius and an angle. */
    for (int64_t i = 0; work->job->is_normal && i < count; i += 2 * LANES) {
        const vec radius = square_root(-2 * logarithm((next_numbers(&generator, 31) + 0.5f) * 0x1p-31f));
        const vec angle = next_numbers(&generator, 24) * (6.28318531f * 0x1p-24f);
        store_part(out + i, radius * sine(angle, 0), smaller(count - i, LANES));
        if (i + LANES < count) store_part(out + i + LANES, radius * sine(angle, 1), smaller(count - i - LANES, LANES));
    }
    return true;
}

KERNEL(random) {
    struct drawing work = {arguments, 0};
    if (getrandom(&work.seed, sizeof work.seed, 0) != sizeof work.seed) return false;
    const int64_t sizes[MAX_AXES] = {work.job->count, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, DRAWN_BLOCK, 1, work.job->is_normal ? 8 : 2, draw_block, &work);
}

struct choosing {
    const struct choose_classes_arguments *job;
    atomic_bool *failed;
};

static void choose_in_rows(const void *context, int64_t first, int64_t end, int thread) {
    const struct choosing *work = context;
    const struct choose_classes_arguments *job = work->job;
    double *bounds = job->scratch + thread * job->classes;
    for (int64_t row = first; row < end; row++) {
        double total = 0;
        for (int64_t i = 0; i < job->classes; i++) bounds[i] = total += job->shares[row * job->classes + i];
        if (!(total > 0)) *work->failed = true;
        for (int64_t at = row * job->count; at < (row + 1) * job->count; at++) {
            const double place = job->draws[at] * total;
            int64_t low = 0;
            for (int64_t high = job->classes - 1; low < high;) {
                const int64_t middle = (low + high) / 2;
                bounds[middle] > place ? (high = middle) : (low = middle + 1);
            }
            job->out[at] = low;
        }
    }
}

KERNEL(choose_classes) {
    const struct choose_classes_arguments *job = arguments;
    atomic_bool failed = false;
    for_each_row(pool, job->rows, 3 * job->classes + 50 * job->count, choose_in_rows, &(struct choosing){job, &failed});
    return !failed;
}
