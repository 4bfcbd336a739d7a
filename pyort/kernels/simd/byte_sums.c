/* Sums and means of quantized tensors, which add their bytes as integers. */
#include "../arguments/quantized.h"
#include "bytes.h"

/* The sum of 256 bytes fits 16 bits. */
enum { STEP = sizeof(vec), STRIP = 64, STRIP_VECS = STRIP / STEP, SHORT_SUM = 256 };

/* Signed bytes are added as unsigned ones, with their top bit flipped. */
INLINE uint8_t flips_of(const struct byte_sums_arguments *job) { return job->element == ELEMENT_INT8 ? 128 : 0; }

INLINE float real_of(const struct byte_sums_arguments *job, int64_t total) {
    /* The sum is rounded as that of the dequantized terms is, which keeps a sum of one term exact. */
    const double sum = (float)((double)(total - (job->zero_point + flips_of(job)) * job->length) * job->scale);
    return (float)(job->averages ? sum / (double)job->length : sum);
}

static bool sum_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct byte_sums_arguments *job = arguments;
    const uint8_t flips = flips_of(job);
    for (int64_t row = position[0]; row < position[0] + rows; row++) {
        const uint8_t *x = job->x + row * job->length;
        int64_t total = 0, rest = job->length;
        while (rest >= STEP) {
            unsigned_pairs sums = {0};
            for (int count = 0; count < SHORT_SUM / 2 && rest >= STEP; count++, rest -= STEP, x += STEP) {
                const unsigned_pairs bytes = (unsigned_pairs)((uvec)load(x) ^ 0x01010101u * flips);
                sums += (bytes & 255) + (bytes >> 8);
            }
            /* No partial sum reaches 2^24, so the floats are exact. */
            total += (int64_t)total_of(__builtin_convertvector((ivec)(((uvec)sums & 65535) + ((uvec)sums >> 16)), vec));
        }
        uint16_t last = 0;
        for (int64_t i = 0; i < rest; i++) last += (uint8_t)(x[i] ^ flips);
        total += last;
        job->out[row] = real_of(job, total);
    }
    return true;
}

/* A narrow strip also adds the bytes that follow it, and drops their sums. Only the tensor's end stops that. */
static bool sum_columns(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct byte_sums_arguments *job = arguments;
    const int64_t length = job->length, stride = job->inner, size = job->outer * length * stride;
    const uvec flips = (uvec){0} + 0x01010101u * flips_of(job);
    int64_t totals[2][STRIP / 2] = {0}, at = position[1] * length * stride + position[0];
    for (int64_t start = 0; start < length; start += SHORT_SUM) {
        unsigned_pairs even[STRIP_VECS] = {0}, odd[STRIP_VECS] = {0};
        for (int64_t rest = smaller(length - start, SHORT_SUM); rest--; at += stride) {
            uint8_t last[STRIP];
            const uint8_t *x = job->x + at;
            if (__builtin_expect(at + STRIP > size, 0)) {
                copy_few_bytes(memset(last, 0, STRIP), x, width, STRIP);
                x = last;
            }
            UNROLLED(v, STRIP_VECS) {
                const unsigned_pairs bytes = (unsigned_pairs)((uvec)load(x + v * STEP) ^ flips);
                even[v] += bytes & 255, odd[v] += bytes >> 8;
            }
        }
        uint16_t parts[2][STRIP / 2];
        memcpy(parts[0], even, STRIP), memcpy(parts[1], odd, STRIP);
        UNROLLED(side, 2) for (int i = 0; i < STRIP / 2; i++) totals[side][i] += parts[side][i];
    }
    float *out = job->out + position[1] * stride + position[0];
    for (int64_t i = 0; i < width; i++) out[i] = real_of(job, totals[i & 1][i >> 1]);
    return true;
}

KERNEL(byte_sums) {
    const struct byte_sums_arguments *job = arguments;
    const int64_t cost = job->length / 4 + 4, sizes[MAX_AXES + 1] = {job->inner, job->outer, 1, 1, 1, 1, 1};
    if (job->inner == 1) return for_each_block(pool, sizes + 1, STRIP, 1, cost, sum_rows, job);
    return for_each_block(pool, sizes, STRIP, 1, cost, sum_columns, job);
}
