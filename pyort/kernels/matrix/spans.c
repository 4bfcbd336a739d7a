/* Prepares rows for a product by spans. AVX-512 does it in the vectors of AVX2 too, which hold the longest span. */
#if defined(__AVX2__)
#include "spans.h"

#include "schedule.h"

_Static_assert(sizeof(struct spanned_block) <= SHORTCUT_HEADER * sizeof(float), "The rows follow the header.");
_Static_assert(sizeof(struct spanned_row) <= SPAN_ROW_SLACK && sizeof(struct outlier) == 4 * (SPAN_ROW_LINES - 1),
               "A row has room for an outlier in each step.");

enum { CHUNK_STEPS = 8, CHUNK_BYTES = 4 * CHUNK_STEPS };

/* Rows whose zero point is no higher stay unsigned, which allows them twice the sum. */
enum { MOST_UNSIGNED_ZERO = 12 };

/* Roughly the hundredths of a cycle that one row takes on Zen 3: for a step, an outlier and the row itself with each
 * panel, and to copy a step and to take an outlier out. */
static const int SPAN_COSTS[CHUNK_STEPS + 1] = {[1] = 235, [2] = 205, [4] = 185, [8] = 170};
static const int METHOD_COSTS[METHODS] = {[TWO_STEPS] = 2 * 215, [ONE_STEP] = 265, [FLIPPED] = 350};
enum { OUTLIER_COST = 330, ROW_COST = 500, COPYING_COST = 100, TAKING_COST = 5000 };

/* Rows are alike, so each starts with the span of the one before. After so many, the longest is tried again. */
enum { ROWS_PER_TRIAL = 2 * SPANNED_ROWS };

struct work {
    const struct gemm_arguments *job;
    const struct spanned_block *block;
    int64_t run_bytes, steps, chunks, line_bytes, stride;
    int32_t budget; /* what the bytes of one sign that meet in 16 bits may add up to */
};

static struct work work_of(const struct spanned_block *block, const struct gemm_arguments *job) {
    const int64_t run_bytes = round_up(job->depth, 4), steps = run_bytes / 4 * tap_count_of(job);
    const int64_t line_bytes = round_up(4 * steps, 64), stride = SPAN_ROW_LINES * line_bytes + SPAN_ROW_SLACK;
    return (struct work){job, block, run_bytes, steps, parts_of(steps, CHUNK_STEPS), line_bytes, stride, 0};
}

/* The header is followed by a line for gathering, and then by the rows. */
INLINE char *line_of(const struct work *work) { return (char *)((float *)work->block + SHORTCUT_HEADER); }

INLINE struct spanned_row *row_of(const struct work *work, int64_t index) {
    return (struct spanned_row *)(line_of(work) + work->line_bytes + index * work->stride);
}

INLINE struct outlier *outliers_of(const struct work *work, struct spanned_row *row) {
    return (struct outlier *)((char *)row + work->block->outliers_offset);
}

/* One row as its steps, in whole chunks. The line has the center wherever the row has nothing. */
static const char *gathered(const struct work *work, const char *row) {
    const struct gemm_arguments *job = work->job;
    if (job->depth == work->chunks * CHUNK_BYTES) return row;
    char *next = line_of(work);
    for (int64_t y = 0; y < job->tap_counts[1]; y++)
        for (int64_t x = 0; x < job->tap_counts[0]; x++, next += work->run_bytes)
            memcpy(next, row + x * job->tap_strides[0] + y * job->tap_strides[1], (size_t)job->depth);
    return line_of(work);
}

/* Keeps those sizes that share a sum of more than the budget. */
INLINE __m256i over_budget(int span_steps, __m256i sizes, __m256i budget) {
    __m256i sums = _mm256_maddubs_epi16(sizes, _mm256_set1_epi8(1));
    if (span_steps > 1) sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0xB1));
    if (span_steps > 2) sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0x4E));
    if (span_steps > 4) sums = _mm256_add_epi16(sums, _mm256_permute2x128_si256(sums, sums, 1));
    return sizes & _mm256_cmpgt_epi16(sums, budget);
}

/* The sizes of the bytes that might be outliers. A signed one also is if a byte can't hold it. */
INLINE __m256i suspects(bool is_signed, int span_steps, __m256i bytes, __m256i center, __m256i budget) {
    if (!is_signed) return over_budget(span_steps, bytes, budget);
    const __m256i above = _mm256_subs_epu8(bytes, center), below = _mm256_subs_epu8(center, bytes);
    const __m256i too_large = (above | below) & _mm256_cmpgt_epi8(_mm256_setzero_si256(), above | below);
    return over_budget(span_steps, above, budget) | over_budget(span_steps, below, budget) | too_large;
}

INLINE int place_of_largest(__m256i sizes) {
    const __m128i gaps = ~_mm_max_epu8(_mm256_castsi256_si128(sizes), _mm256_extracti128_si256(sizes, 1));
    const __m128i least_gap = _mm_minpos_epu16(_mm_min_epu8(gaps, _mm_srli_epi16(gaps, 8)));
    return __builtin_ctz((unsigned)_mm256_movemask_epi8(_mm256_cmpeq_epi8(~sizes, _mm256_broadcastb_epi8(least_gap))));
}

/* Fails if spans of this length leave more than `most` outliers. */
INLINE bool copy_row(bool is_signed, int span_steps, const struct work *work, const char *source,
                     struct spanned_row *row, int64_t most) {
    const int32_t middle = work->block->center;
    const __m256i center = _mm256_set1_epi8((char)middle), budget = _mm256_set1_epi16((short)work->budget);
    const __m256i places = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110,
                                              0x1F1E1D1C1B1A1918);
    const int64_t end = work->chunks * CHUNK_BYTES;
    struct outlier *outliers = outliers_of(work, row);
    __m256i sums = {0};
    int32_t count = 0;
    for (int64_t start = 0; start < end; start += CHUNK_BYTES) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(source + start)), sizes;
        while (sizes = suspects(is_signed, span_steps, bytes, center, budget), !_mm256_testz_si256(sizes, sizes)) {
            if (count == most) return false;
            const int place = place_of_largest(sizes);
            const uint16_t value = (uint16_t)((uint8_t)source[start + place] - middle);
            const uint32_t step = (uint32_t)(start + place) / 4;
            outliers[count++] = (struct outlier){1u << 8 * (place & 3), value * 0x10001u, step * (uint32_t)sizeof(vec)};
            bytes = _mm256_blendv_epi8(bytes, center, _mm256_cmpeq_epi8(places, _mm256_set1_epi8((char)place)));
        }
        _mm256_store_si256((__m256i *)(row->bytes + start), is_signed ? _mm256_sub_epi8(bytes, center) : bytes);
        if (is_signed) sums += _mm256_sad_epu8(bytes, _mm256_setzero_si256());
    }
    row->span_steps = span_steps, row->outlier_count = count;
    row->excess = work->block->lift * (int32_t)(sums[0] + sums[1] + sums[2] + sums[3] - end * middle);
    return true;
}

/* A span may leave as many outliers as it saves beside the next shorter one. */
INLINE int64_t most_outliers(const struct work *work, int span_steps) {
    if (span_steps == 1) return work->steps;
    return 2 + work->steps * (SPAN_COSTS[span_steps / 2] - SPAN_COSTS[span_steps]) / OUTLIER_COST;
}

INLINE bool prepare_row(bool is_signed, const struct work *work, const char *source, struct spanned_row *row,
                        int longest) {
    UNROLLED(halvings, 4) {
        const int span_steps = CHUNK_STEPS >> halvings;
        if (span_steps > longest) continue;
        if (copy_row(is_signed, span_steps, work, source, row, most_outliers(work, span_steps))) return true;
    }
    return false;
}

/* What a row costs the plain product, as the first panel's schedule tells. */
static int64_t plain_cost(const struct work *work) {
    const int32_t *ends = work->job->integers.schedules + TILE_WIDTH;
    int64_t cost = 0;
    for (int64_t step = 0; step < work->steps; step += work->run_bytes / 4, ends += METHODS + work->run_bytes / 4)
        UNROLLED(method, METHODS) cost += METHOD_COSTS[method] * (ends[method] - (method ? ends[method - 1] : 0));
    return cost;
}

bool prepare_spans(struct spanned_block *block, const struct gemm_arguments *job, int64_t batch, int64_t first,
                   int64_t rows, int64_t panels) {
    const int32_t lowest = (int32_t)job->shortcut.survey[0], highest = (int32_t)job->shortcut.survey[1];
    const int32_t zero = job->integers.a_zero ? *job->integers.a_zero : 0;
    struct work work = work_of(block, job);
    block->is_signed = zero > MOST_UNSIGNED_ZERO;
    block->center = block->is_signed ? zero : 0, block->lift = block->is_signed ? -lowest : 0;
    block->outliers_offset = (int64_t)sizeof(struct spanned_row) + work.chunks * CHUNK_BYTES;
    work.budget = INT16_MAX / (int32_t)larger(block->is_signed ? highest - lowest : larger(highest, -lowest), 1);
    if (job->depth != work.chunks * CHUNK_BYTES) memset(line_of(&work), block->center, (size_t)work.line_bytes);
    const char *a = (const char *)job->a + batch * job->a_batch_stride;
    struct cursor cursor = cursor_at(job, a, 1, batch * job->batch_rows + first);
    const int64_t plain = panels * (plain_cost(&work) - ROW_COST);
    /* The first rows, at an image's edge or a text's start, may be unlike the rest. */
    int64_t gain = plain * smaller(rows / 8, 2);
    for (int64_t index = 0; index < rows; index++) {
        struct spanned_row *row = row_of(&work, index);
        const char *source = gathered(&work, take_row(job, &cursor));
        const int longest = index % ROWS_PER_TRIAL ? row_of(&work, index - 1)->span_steps : CHUNK_STEPS;
        if (!(block->is_signed ? prepare_row(true, &work, source, row, longest)
                               : prepare_row(false, &work, source, row, longest)))
            return false;
        gain += plain - panels * (work.steps * SPAN_COSTS[row->span_steps] + row->outlier_count * OUTLIER_COST);
        /* In the second half, most of the preparing has been paid whichever way the block goes. */
        if (2 * index < rows - 1) gain -= work.steps * COPYING_COST + row->outlier_count * TAKING_COST;
        if (gain < 0) return false;
    }
    return true;
}

struct gemm_arguments by_spans(struct spanned_block *block, const struct gemm_arguments *job, int64_t batch,
                               int64_t first) {
    const struct work work = work_of(block, job);
    struct gemm_arguments own = *job;
    own.a = row_of(&work, -(batch * job->batch_rows + first)), own.a_batch_stride = 0;
    own.depth = 4 * work.steps, own.tap_counts[0] = own.tap_counts[1] = 1;
    own.shortcut.scratch = (float *)block;
    UNROLLED(axis, ROW_AXES) own.row_sizes[axis] = 1, own.row_strides[axis] = 0;
    own.row_sizes[0] = job->batches * job->rows, own.row_strides[0] = work.stride;
    return own;
}
#endif
