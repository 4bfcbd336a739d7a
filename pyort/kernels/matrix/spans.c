/* Finds the spans of a block of rows. AVX-512 does it in the vectors of AVX2 too, since one of those is a chunk. */
#if defined(__AVX2__)
#include "spans.h"

#include "schedule.h"

_Static_assert(sizeof(struct spanned_block) <= SHORTCUT_HEADER * sizeof(float), "The rows follow the header.");
_Static_assert(sizeof(struct spanned_tile) + 2 * CHUNK_BYTES <= SPAN_ROW_SLACK, "A lone row has room for a tile.");

/* Rows whose zero point is no higher stay unsigned, which allows them twice the sum. */
enum { MOST_UNSIGNED_ZERO = 12 };

/* Roughly the operations that a tile takes: for a step and a span with each panel, and to prepare a step and to split
 * one. The plain product's steps cost as `METHOD_COSTS` says. */
enum { STEP_COST = 38, SPAN_COST = 28, PREPARING_COST = 30, SPLITTING_COST = 150 };
static const int METHOD_COSTS[METHODS] = {[TWO_STEPS] = 2 * 46, [ONE_STEP] = 57, [FLIPPED] = 81};

enum { MOST_STEPS = MOST_SPANNED_DEPTH / 4 };

typedef int16_t wide_step __attribute__((vector_size(64)));
typedef uint8_t narrow_step __attribute__((vector_size(32)));

struct work {
    const struct gemm_arguments *job;
    const struct spanned_block *block;
    int64_t run_bytes, steps, chunks;
    int32_t budget; /* what the bytes of one sign that meet in 16 bits may add up to */
};

/* One row as its steps, in whole chunks. `line` has the center wherever the row has nothing. */
static const char *gathered(const struct work *work, const char *row, char *line) {
    const struct gemm_arguments *job = work->job;
    if (job->depth == work->chunks * CHUNK_BYTES) return row;
    char *next = line;
    for (int64_t y = 0; y < job->tap_counts[1]; y++)
        for (int64_t x = 0; x < job->tap_counts[0]; x++, next += work->run_bytes)
            memcpy(next, row + x * job->tap_strides[0] + y * job->tap_strides[1], (size_t)job->depth);
    return line;
}

/* Raises each kind's largest sums to those of these bytes. */
INLINE void note_sums(__m256i largest[SPAN_KINDS], __m256i bytes) {
    __m256i sums[SPAN_KINDS];
    sums[3] = _mm256_maddubs_epi16(bytes, _mm256_set1_epi8(1));
    sums[2] = _mm256_add_epi16(sums[3], _mm256_shuffle_epi32(sums[3], 0xB1));
    sums[1] = _mm256_add_epi16(sums[2], _mm256_shuffle_epi32(sums[2], 0x4E));
    sums[0] = _mm256_add_epi16(sums[1], _mm256_permute2x128_si256(sums[1], sums[1], 1));
    UNROLLED(kind, SPAN_KINDS) largest[kind] = _mm256_max_epi16(largest[kind], sums[kind]);
}

/* A bit for each step whose word is 0. */
INLINE unsigned zero_steps(__m256i x) {
    return (unsigned)_mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(x, _mm256_setzero_si256()));
}

/* Copies the chunks. `marks` gets a bit for each step at which a span of each kind starts, and last for each that must
 * be split. */
INLINE void mark_spans(bool is_signed, const struct work *work, const char *const rows[], int64_t count, char *out,
                       uint8_t marks[][MOST_STEPS / 8 + 8]) {
    const __m256i center = _mm256_set1_epi8((char)work->block->center), budget = _mm256_set1_epi16((short)work->budget);
    for (int64_t chunk = 0; chunk < work->chunks; chunk++) {
        __m256i largest[SPAN_KINDS] = {0}, bits = {0};
        for (int64_t r = 0; r < count; r++, out += CHUNK_BYTES) {
            const __m256i bytes = _mm256_loadu_si256((const __m256i *)rows[r] + chunk);
            _mm256_storeu_si256((__m256i *)out, is_signed ? _mm256_sub_epi8(bytes, center) : bytes);
            const __m256i above = _mm256_subs_epu8(bytes, center), below = _mm256_subs_epu8(center, bytes);
            note_sums(largest, is_signed ? above : bytes);
            if (is_signed) note_sums(largest, below), bits |= above | below;
        }
        unsigned fits[SPAN_KINDS];
        UNROLLED(kind, SPAN_KINDS) fits[kind] = zero_steps(_mm256_cmpgt_epi16(largest[kind], budget));
        const unsigned steps = 0xFFu >> larger(8 * (chunk + 1) - work->steps, 0);
        const unsigned ones = fits[3] & steps & zero_steps(bits & _mm256_set1_epi8(-128));
        const unsigned twos = fits[2] & ones & ones >> 1 & 0x55, fours = fits[1] & twos & twos >> 2 & 0x11;
        const unsigned eights = fits[0] & fours & fours >> 4 & 1;
        marks[0][chunk] = eights, marks[1][chunk] = fours & ~(eights * 0x11), marks[2][chunk] = twos & ~(fours * 5);
        marks[3][chunk] = ones & ~(twos * 3), marks[SPAN_KINDS][chunk] = steps & ~ones;
    }
}

static int32_t centered_sum(const struct work *work, const char *row) {
    __m256i sums = {0};
    for (int64_t chunk = 0; chunk < work->chunks; chunk++)
        sums += _mm256_sad_epu8(_mm256_loadu_si256((const __m256i *)row + chunk), _mm256_setzero_si256());
    return (int32_t)(sums[0] + sums[1] + sums[2] + sums[3] - work->chunks * CHUNK_BYTES * work->block->center);
}

INLINE uint16_t word_of(int64_t step, int64_t count) { return (uint16_t)((step & -8) * count + (step & 7)); }

/* Writes a step as parts that each fit: one in its own place, and the others at the spare steps from `*spare` on. Gives
 * the end of their spans, or NULL if the spare steps run out. */
static struct span *split_step(const struct work *work, const char *const rows[], int64_t count, int64_t step,
                               char *chunks, int64_t *spare, struct span *list) {
    const int16_t most = (int16_t)smaller(work->budget / 2, work->block->is_signed ? INT8_MAX : UINT8_MAX);
    uint32_t words[8];
    UNROLLED(r, 8) memcpy(words + r, rows[r < count ? r : 0] + 4 * step, 4);
    wide_step rest = __builtin_convertvector((narrow_step)_mm256_loadu_si256((__m256i *)words), wide_step);
    rest -= (int16_t)work->block->center;
    for (int64_t place = step; place < 8 * work->chunks + work->steps / 2; place = (*spare)++) {
        __m256i halves[2], parts[2];
        memcpy(halves, &rest, sizeof rest);
        UNROLLED(h, 2) parts[h] = _mm256_max_epi16(_mm256_min_epi16(halves[h], _mm256_set1_epi16(most)),
                                                   _mm256_set1_epi16((short)-most));
        wide_step part;
        memcpy(&part, parts, sizeof part);
        _mm256_storeu_si256((__m256i *)words, (__m256i)__builtin_convertvector(part, narrow_step));
        for (int64_t r = 0; r < count; r++) memcpy(chunks + 4 * word_of(place, count) + r * CHUNK_BYTES, words + r, 4);
        *list++ = (struct span){word_of(place, count), (uint16_t)step};
        rest -= part;
        const __m256i differences = (halves[0] ^ parts[0]) | (halves[1] ^ parts[1]);
        if (_mm256_testz_si256(differences, differences)) return list;
    }
    return NULL;
}

/* Gives the number of steps that splitting has added, or -1 if they have no room. */
static int64_t prepare_tile(const struct work *work, const char *const rows[], int64_t count,
                            struct spanned_tile *tile) {
    uint8_t marks[SPAN_KINDS + 1][MOST_STEPS / 8 + 8];
    if (work->block->is_signed) mark_spans(true, work, rows, count, tile->chunks, marks);
    else mark_spans(false, work, rows, count, tile->chunks, marks);
    for (int64_t r = 0; r < count; r++) tile->sums[r] = work->block->lift ? centered_sum(work, rows[r]) : 0;
    int64_t spare = 8 * work->chunks;
    tile->list_offset = (int32_t)((work->chunks + parts_of(work->steps / 2, 8)) * count * CHUNK_BYTES);
    struct span *const first = (struct span *)(tile->chunks + tile->list_offset), *list = first;
    for (int kind = 0; kind <= SPAN_KINDS; kind++) {
        for (int64_t chunk = 0; chunk < work->chunks; chunk += 8) {
            uint64_t bits;
            memcpy(&bits, marks[kind] + chunk, sizeof bits);
            for (bits &= UINT64_MAX >> 8 * larger(chunk + 8 - work->chunks, 0); bits; bits &= bits - 1) {
                const int64_t step = 8 * chunk + __builtin_ctzll(bits);
                if (kind < SPAN_KINDS) *list++ = (struct span){word_of(step, count), (uint16_t)step};
                else if (!(list = split_step(work, rows, count, step, tile->chunks, &spare, list))) return -1;
            }
        }
        tile->ends[smaller(kind, SPAN_KINDS - 1)] = (int32_t)(list - first);
    }
    return spare - 8 * work->chunks;
}

/* What a tile costs the plain product, as the first panel's schedule tells. */
static int64_t plain_cost(const struct work *work) {
    const int32_t *ends = work->job->integers.schedules + TILE_WIDTH;
    int64_t cost = 0;
    for (int64_t step = 0; step < work->steps; step += work->run_bytes / 4, ends += METHODS + work->run_bytes / 4)
        UNROLLED(method, METHODS) cost += METHOD_COSTS[method] * (ends[method] - (method ? ends[method - 1] : 0));
    return cost;
}

bool prepare_spans(struct spanned_block *block, const struct gemm_arguments *job, int64_t first, int64_t rows) {
    const int32_t lowest = (int32_t)job->shortcut.survey[0], highest = (int32_t)job->shortcut.survey[1];
    const int32_t zero = job->integers.a_zero ? *job->integers.a_zero : 0;
    block->is_signed = zero > MOST_UNSIGNED_ZERO;
    block->center = block->is_signed ? zero : 0, block->lift = block->is_signed ? -lowest : 0;
    const int64_t run_bytes = (job->depth + 3) & -4, steps = run_bytes / 4 * job->tap_counts[0] * job->tap_counts[1];
    const int64_t largest = block->is_signed ? highest - lowest : larger(highest, -lowest - 1) + 1;
    const struct work work = {
        job, block, run_bytes, steps, parts_of(steps, 8), INT16_MAX / (int32_t)larger(largest, 1)};
    const int64_t line_bytes = parts_of(steps, 16) * 64, stride = 3 * line_bytes + SPAN_ROW_SLACK;
    char *lines = (char *)((float *)block + SHORTCUT_HEADER), *tiles = lines + TILE_ROWS * line_bytes;
    if (job->depth != work.chunks * CHUNK_BYTES) memset(lines, block->center, (size_t)(TILE_ROWS * line_bytes));
    struct cursor cursor = cursor_at(job, job->a, 1, first);
    const int64_t panels = parts_of(job->columns, TILE_WIDTH), plain = panels * plain_cost(&work);
    /* The first tiles, at an image's edge or a text's start, may be unlike the rest. */
    int64_t gain = rows > TILE_ROWS ? plain / 4 : 0;
    for (int64_t done = 0, count; done < rows; done += count) {
        const char *starts[TILE_ROWS];
        count = next_tile_rows(rows - done);
        for (int64_t r = 0; r < count; r++) starts[r] = gathered(&work, take_row(job, &cursor), lines + r * line_bytes);
        struct spanned_tile *tile = (struct spanned_tile *)(tiles + done * stride);
        const int64_t added = prepare_tile(&work, starts, count, tile);
        if (added < 0) return false;
        gain += plain - panels * ((steps + added) * STEP_COST + tile->ends[SPAN_KINDS - 1] * SPAN_COST);
        if (done + count < rows) gain -= steps * PREPARING_COST + added * SPLITTING_COST;
        if (gain < 0) return false;
    }
    struct gemm_arguments *own = &block->job;
    *own = *job;
    own->a = tiles - first * stride, own->depth = 4 * steps, own->tap_counts[0] = own->tap_counts[1] = 1;
    own->shortcut.scratch = (float *)block;
    UNROLLED(axis, ROW_AXES) own->row_sizes[axis] = axis ? 1 : job->rows, own->row_strides[axis] = axis ? 0 : stride;
    return true;
}
#endif
