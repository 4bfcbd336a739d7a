/* Rounds float32 to bfloat16. */
#include "../arguments/matrix.h"
#include "../simd/vector.h"

enum { BLOCK = 4096 };

static bool narrow_block(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct narrow_arguments *job = arguments;
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
    for (int64_t i = position[0], end = i + width; i < end; i += LANES) {
        const vec x = load_part(job->x + i, smaller(end - i, LANES));
        const uvec nearest = (uvec)x + 0x7FFF + ((uvec)x >> 16 & 1);
        const halves y = __builtin_convertvector((uvec)choose(x != x, splat(NAN), (vec)nearest) >> 16, halves);
        end - i >= LANES ? memcpy(job->out + i, &y, sizeof y) : memcpy(job->out + i, &y, (size_t)(end - i) * 2);
    }
    return true;
}

KERNEL(narrow) {
    const struct narrow_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->count, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, BLOCK, 1, 2, narrow_block, job);
}
