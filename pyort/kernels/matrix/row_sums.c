/* Sums the rows of an 8-bit product's first factor, which weights with zero points need. */
#include "../simd/bytes.h"
#include "driver.h"

/* Each lane has a part of the sum of the bytes. */
INLINE uvec partial_sums(uvec bytes) {
#if defined(X86)
    return (uvec)X86(sad_epu8)((x86_integers)bytes, (x86_integers){0});
#elif defined(__aarch64__)
    return vpaddlq_u16(vpaddlq_u8((uint8x16_t)bytes));
#else
    const uvec halves = (bytes & 0x00FF00FF) + (bytes >> 8 & 0x00FF00FF);
    return (halves & 0xFFFF) + (halves >> 16);
#endif
}

static bool sum_some_rows(const void *arguments, const int64_t position[MAX_AXES], int64_t rows, int64_t one) {
    (void)one;
    const struct gemm_arguments *job = arguments;
    const int64_t batch = position[1], whole = job->depth & -(int64_t)sizeof(vec), rest = job->depth - whole;
    const uint32_t zero = job->integers.a_zero ? *job->integers.a_zero : 0;
    const uint32_t zeros = zero * (uint32_t)(job->depth * job->tap_counts[0] * job->tap_counts[1]);
    uvec kept = {0};
    memset(&kept, 0xFF, (size_t)rest);
    const char *a = (const char *)job->a + batch * job->a_batch_stride;
    struct cursor cursor = cursor_at(job, a, 1, position[0] + batch * job->batch_rows);
    for (int64_t row = position[0]; row < position[0] + rows; row++) {
        const char *start = take_row(job, &cursor);
        uvec sums = {0};
        for (int64_t y = 0; y < job->tap_counts[1]; y++)
            for (int64_t x = 0; x < job->tap_counts[0]; x++) {
                const char *run = start + x * job->tap_strides[0] + y * job->tap_strides[1];
                for (int64_t k = 0; k < whole; k += sizeof(vec)) sums += partial_sums((uvec)load(run + k));
                if (rest) sums += partial_sums((uvec)load_part(run + whole, (rest + 3) >> 2) & kept);
            }
        uint32_t sum = 0;
        for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
        job->integers.scratch[batch * job->rows + row] = (int32_t)(sum - zeros);
    }
    return true;
}

void sum_rows(const struct gemm_arguments *job, struct thread_pool *pool) {
    const int64_t sizes[MAX_AXES] = {job->rows, job->batches, 1, 1, 1, 1};
    const int64_t cost = job->tap_counts[0] * job->tap_counts[1] * (job->depth / 4 + LANES);
    for_each_block(pool, sizes, 64, 1, cost, sum_some_rows, job);
}
