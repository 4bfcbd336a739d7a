/* Finds the 16-bit types that hold some floats exactly. */
#include "../arguments/matrix.h"
#include "../simd/float16.h"

enum { BLOCK = 16384 };

/* Once no type is left, the other blocks end at once. */
static bool inspect_block(const void *arguments, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct exact_halves_arguments *job = arguments;
    if (!__atomic_load_n(job->out, __ATOMIC_RELAXED)) return false;
    ivec bits = {0}, differs = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const vec x = load_part(job->x + position[0] + i, smaller(count - i, LANES));
        bits |= (ivec)x, differs |= rounded_to_float16(x) != x;
    }
    const int64_t exact = (any_lane((bits & 0xFFFF) != 0) ? 0 : 1 << ELEMENT_BFLOAT16) |
                          (any_lane(differs) ? 0 : 1 << ELEMENT_FLOAT16);
    return __atomic_and_fetch(job->out, exact, __ATOMIC_RELAXED);
}

KERNEL(exact_halves) {
    const struct exact_halves_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->count, 1, 1, 1, 1, 1};
    *job->out = 1 << ELEMENT_BFLOAT16 | 1 << ELEMENT_FLOAT16;
    for_each_block(pool, sizes, BLOCK, 1, 2, inspect_block, job);
    return true;
}
