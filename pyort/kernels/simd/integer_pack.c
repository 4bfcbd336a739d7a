/* Lays out the second factor of an 8-bit product, and finds how cheaply each part can be multiplied exactly. */
#include "expression.h"

/* Unsigned bytes times weights of one sign fit 16 bits as long as the weights sum to no more than this. */
enum { MOST_WEIGHT = 128, LISTS = 3 };

typedef int16_t pairs __attribute__((vector_size(LANES * 4)));

INLINE uvec bytes_as_lanes(const uint8_t *bytes, int64_t count, uint32_t flips) {
#if defined(__AVX512F__)
    if (count == LANES) return (uvec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes)) ^ flips;
#elif defined(__AVX2__)
    if (count == LANES) return (uvec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)) ^ flips;
#endif
    uvec lanes = {0};
    for (int64_t lane = 0; lane < count; lane++) lanes[lane] = bytes[lane] ^ flips;
    return lanes;
}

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

static void write_schedule(int32_t *ends, const int8_t *panel, int64_t words, int64_t vecs) {
    const int64_t word_bytes = vecs * (int64_t)sizeof(vec);
    int32_t *list = ends + LISTS, count = 0;
    for (int32_t word = 0; word < words - 1; word++)
        if (fit(panel + word * word_bytes, 2, vecs)) list[count++] = word++;
    ends[0] = count;
    for (int kind = 1; kind < LISTS; ends[kind++] = count)
        for (int32_t word = 0, taken = 0; word < words; word++)
            if (taken < ends[0] && list[taken] == word) taken++, word++;
            else if (fit(panel + word * word_bytes, 1, vecs) == (kind == 1)) list[count++] = word;
}

static bool pack_panel(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t one) {
    (void)one;
    const struct integer_pack_arguments *job = arguments;
    const int64_t column = position[0], words = parts_of(job->depth, 4), vecs = parts_of(width, LANES);
    int8_t *panel = job->out + column * words * 4;
    ivec sums[TILE_VECS] = {0};
    for (int64_t word = 0; word < words; word++)
        for (int64_t v = 0; v < vecs; v++) {
            uvec four = {0};
            UNROLLED(k, 4) {
                if (4 * word + k >= job->depth) break;
                const uvec bytes = bytes_as_lanes(job->x + (4 * word + k) * job->columns + column + v * LANES,
                                                  smaller(width - v * LANES, LANES), (uint32_t)job->flips);
                four |= bytes << 8 * k;
                sums[v] = (ivec)((uvec)sums[v] + (uvec)((ivec)(bytes << 24) >> 24));
            }
            store((float *)panel + (word * vecs + v) * LANES, (vec)four);
        }
    for (int64_t v = 0; v < vecs; v++) store((float *)job->out_sums + column + v * LANES, (vec)sums[v]);
    write_schedule(job->out_schedules + column / TILE_WIDTH * (LISTS + words), panel, words, vecs);
    return true;
}

KERNEL(integer_pack) {
    const struct integer_pack_arguments *job = arguments;
    int64_t sizes[MAX_AXES] = {job->columns, 1, 1, 1, 1, 1};
    return for_each_block(pool, sizes, TILE_WIDTH, 1, job->depth, pack_panel, job);
}
