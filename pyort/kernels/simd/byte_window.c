/* Depthwise convolution and max pooling of 8-bit images. A tile is a vector's worth of bytes at two positions.
 *
 * The bytes of several taps are interleaved, so that each lane of a product has one channel. That mixes the channels
 * within each 16 of them, and `quantized_by_fours` puts them back. */
#include "../arguments/quantized.h"
#include "byte_products.h"

#if defined(__aarch64__)
#include "arm_products.h"
#endif

enum { X, Y, PIXELS = 2, CHANNELS = sizeof(vec), BLOCK_POSITIONS = 64 };

/* Alternates the bytes, or the pairs of them, of the low or the high halves of each 16 bytes. */
#if defined(X86)
#define UNPACKED(name, a, b) (uvec)X86(name)((x86_integers)a, (x86_integers)b)
#define ZIPPED(type, a, b, half) (half ? UNPACKED(unpackhi_##type, a, b) : UNPACKED(unpacklo_##type, a, b))
INLINE uvec zipped_bytes(uvec a, uvec b, int half) { return ZIPPED(epi8, a, b, half); }
INLINE uvec zipped_pairs(uvec a, uvec b, int half) { return ZIPPED(epi16, a, b, half); }
INLINE uvec larger_bytes(uvec a, uvec b) { return (uvec)X86(max_epu8)((x86_integers)a, (x86_integers)b); }
#elif defined(__aarch64__)
#define ZIPPED(n, type, a, b, half) (uvec)(half ? vzip2q_u##n((type)a, (type)b) : vzip1q_u##n((type)a, (type)b))
INLINE uvec zipped_bytes(uvec a, uvec b, int half) { return ZIPPED(8, uint8x16_t, a, b, half); }
INLINE uvec zipped_pairs(uvec a, uvec b, int half) { return ZIPPED(16, uint16x8_t, a, b, half); }
INLINE uvec larger_bytes(uvec a, uvec b) { return (uvec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }
#else
typedef uint8_t bytes __attribute__((vector_size(16)));

INLINE uvec zipped_bytes(uvec a, uvec b, int half) {
    const bytes x = (bytes)a, y = (bytes)b;
    return (uvec)(half ? __builtin_shufflevector(x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                       : __builtin_shufflevector(x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
}

INLINE uvec larger_bytes(uvec a, uvec b) {
    bytes x = (bytes)a, y = (bytes)b;
    for (int i = 0; i < 16; i++) x[i] = x[i] > y[i] ? x[i] : y[i];
    return (uvec)x;
}
#endif

/* Where each tap of each position is. Inside the image, `offsets` tells that, and elsewhere `taps`. */
struct view {
    const uint8_t *corners[PIXELS], *taps[MOST_BYTE_WINDOW_TAPS][PIXELS];
    const int64_t *offsets;
    bool has_room; /* whether the image goes on for a vector after every tap's last channel */
};

INLINE uvec load_tap(bool is_inside, bool is_whole, const struct view *view, int64_t tap, int pixel, int64_t channel,
                     int64_t count) {
    const uint8_t *x = (is_inside ? view->corners[pixel] + view->offsets[tap] : view->taps[tap][pixel]) + channel;
    return is_whole ? (uvec)load(x) : load_bytes(x, count);
}

/* Adds the products of four or two taps, of which the last `missing` ones are not there. */
INLINE void add_taps(enum byte_window_kind kind, int missing, uvec sums[4], const uvec x[4], const char *weights) {
#if defined(__aarch64__)
    if (kind == BYTES_BY_TWOS) return add_widened_products(2 - missing, sums, x, weights);
    uvec signed_x[4]; /* The starts of the sums make up for the 128 that this takes off. */
    UNROLLED(tap, 4) signed_x[tap] = x[tap < 4 - missing ? tap : 0] ^ 0x80808080;
    x = signed_x;
#endif
    UNROLLED(half, 2) {
        const uvec first = zipped_bytes(x[0], kind == BYTES_BY_TWOS && missing ? x[0] : x[1], half);
        UNROLLED(quarter, 2) {
            const int v = 2 * half + quarter;
            const uvec factors = (uvec)load(weights + v * sizeof(vec));
#if defined(FEATURE_VNNI) || defined(__aarch64__)
            if (kind == BYTES_BY_FOURS) {
                const uvec seen = zipped_pairs(first, missing >= 2 ? first : zipped_bytes(x[2], x[3], half), quarter);
                sums[v] = plus_dot_products(sums[v], seen, factors);
                continue;
            }
#endif
            sums[v] += paired_products((pairs)zipped_bytes(first, (uvec){0}, quarter), (pairs)factors);
            sums[v] = (uvec)opaque((vec)sums[v]); /* or else the compiler gathers all the products first */
        }
    }
}

__attribute__((noinline)) static void store_sums(int32_t *out, const uvec sums[4], int64_t count) {
    _Alignas(64) int32_t ordered[CHANNELS];
    UNROLLED(group, LANES / 4) UNROLLED(v, 4)
        memcpy(ordered + 16 * group + 4 * v, (const char *)&sums[v] + 16 * group, 16);
    for (int64_t i = 0; i < count; i += LANES)
        store_part((float *)out + i, load(ordered + i), smaller(count - i, LANES));
}

/* The job, and what its tiles share. */
struct work {
    struct byte_window_arguments job;
    struct byte_range range;
    const uint8_t *last_roomy_corner;
    int64_t taps, offsets[MOST_BYTE_WINDOW_TAPS + 2];
};

/* Computes the channels from `channel` on. `places` has where each position's results begin.
 * If it `loads_whole` vectors, the last may reach past the pixel's channels. */
INLINE void compute_tile(enum byte_window_kind kind, int64_t taps, bool is_inside, bool loads_whole,
                         const struct work *work, const struct view *view, int64_t channel,
                         const int64_t places[PIXELS]) {
    const struct byte_window_arguments *job = &work->job;
    const int64_t count = smaller(job->channels - channel, CHANNELS);
    uvec results[PIXELS] = {0};
#define LOAD(tap, pixel) load_tap(is_inside, loads_whole, view, tap, pixel, channel, count)
    if (kind == BYTES_MAXIMUM) {
        for (int64_t tap = 0; tap < taps; tap++)
            UNROLLED(p, PIXELS) results[p] = larger_bytes(results[p], LOAD(tap, p) ^ work->range.flips);
        UNROLLED(p, PIXELS) results[p] ^= work->range.flips;
    } else {
        const int together = kind == BYTES_BY_FOURS ? 4 : 2;
        const char *weights = (const char *)job->weights + channel * 4 * ((taps + together - 1) / (uint64_t)together);
        uvec sums[PIXELS][4], x[4];
        UNROLLED(p, PIXELS) UNROLLED(v, 4) sums[p][v] = (uvec)load(job->starts + channel + v * LANES);
#define ADD_TAPS(tap)                                    \
    UNROLLED(p, PIXELS) {                                \
        UNROLLED(k, together) x[k] = LOAD((tap) + k, p); \
        add_taps(kind, 0, sums[p], x, weights + (tap) * 4 / together * sizeof(vec)); \
    }
        int64_t tap = 0;
        if (__builtin_constant_p(taps)) {
            UNROLLED(turn, taps / together) ADD_TAPS(turn * together);
            tap = taps / together * together;
        }
        for (; tap + 1 < taps; tap += together) ADD_TAPS(tap);
        if (tap < taps) /* An odd square leaves one tap. */
            UNROLLED(p, PIXELS) {
                x[0] = x[1] = LOAD(tap, p);
                add_taps(kind, together - 1, sums[p], x, weights + tap * 4 / together * sizeof(vec));
            }
        if (job->element == ELEMENT_INT32) {
            UNROLLED(p, PIXELS)
                store_sums((int32_t *)job->out + places[p] + channel,
                           (uvec[]){sums[p][0], sums[p][1], sums[p][2], sums[p][3]}, count);
            return;
        }
        UNROLLED(p, PIXELS) {
            vec steps[4];
            UNROLLED(v, 4)
                steps[v] = __builtin_convertvector((ivec)sums[p][v], vec) * load(job->scales + channel + v * LANES);
            results[p] = quantized_by_fours(steps, work->range);
        }
    }
    UNROLLED(p, PIXELS) {
        uint8_t *out = (uint8_t *)job->out + places[p] + channel;
        count == CHANNELS ? store((float *)out, (vec)results[p]) : store_first_bytes(out, results[p], count);
    }
}

INLINE void compute_positions(enum byte_window_kind kind, bool is_inside, const struct work *work,
                              const struct view *view, const int64_t places[PIXELS]) {
    const int64_t channels = work->job.channels, whole = view->has_room ? channels : channels & -CHANNELS;
    int64_t channel = 0;
    if (work->taps == 9)
        for (; channel < whole; channel += CHANNELS)
            compute_tile(kind, 9, is_inside, true, work, view, channel, places);
    for (; channel < whole; channel += CHANNELS)
        compute_tile(kind, work->taps, is_inside, true, work, view, channel, places);
    if (channel < channels) compute_tile(kind, work->taps, is_inside, false, work, view, channel, places);
}

INLINE bool is_within(const struct byte_window_arguments *job, int axis, int64_t index) {
    return (uint64_t)index < (uint64_t)job->inputs[axis];
}

INLINE void compute_row(enum byte_window_kind kind, const struct work *work, const int64_t position[MAX_AXES],
                        int64_t count) {
    const struct byte_window_arguments *job = &work->job;
    const int64_t top = position[1] * job->strides[Y] - job->begins[Y], end = position[0] + count;
    const int64_t reach = (job->kernel[X] - 1) * job->dilations[X];
    const int64_t row = (position[2] * job->positions[Y] + position[1]) * job->positions[X];
    const bool has_rows = top >= 0 && is_within(job, Y, top + (job->kernel[Y] - 1) * job->dilations[Y]);
    const uint8_t *line = job->x + position[2] * job->x_strides[2] + top * job->x_strides[Y];
    struct view view;
    view.offsets = work->offsets;
    for (int64_t first = position[0]; first < end; first += PIXELS) {
        int64_t lefts[PIXELS], places[PIXELS];
        UNROLLED(p, PIXELS) {
            const int64_t x = smaller(first + p, end - 1); /* A lone last position is computed twice. */
            lefts[p] = x * job->strides[X] - job->begins[X], places[p] = (row + x) * job->channels;
            view.corners[p] = line + lefts[p] * job->x_strides[X];
        }
        view.has_room = view.corners[PIXELS - 1] <= work->last_roomy_corner;
        if (has_rows && lefts[0] >= 0 && is_within(job, X, lefts[PIXELS - 1] + reach)) {
            compute_positions(kind, true, work, &view, places);
            continue;
        }
        int64_t tap = 0;
        for (int64_t down = 0; down < job->kernel[Y]; down++) {
            const bool has_row = is_within(job, Y, top + down * job->dilations[Y]);
            for (int64_t across = 0; across <= reach; across += job->dilations[X], tap++)
                UNROLLED(p, PIXELS)
                    view.taps[tap][p] = has_row && is_within(job, X, lefts[p] + across)
                                            ? view.corners[p] + work->offsets[tap]
                                            : job->padding;
        }
        for (; tap % 4; tap++) UNROLLED(p, PIXELS) view.taps[tap][p] = job->padding;
        compute_positions(kind, false, work, &view, places);
    }
}

static bool compute_block(const void *context, const int64_t position[MAX_AXES], int64_t count, int64_t one) {
    (void)one;
    const struct work *work = context;
    if (work->job.kind == BYTES_MAXIMUM) compute_row(BYTES_MAXIMUM, work, position, count);
#if defined(FEATURE_VNNI) || defined(__aarch64__)
    else if (work->job.kind == BYTES_BY_FOURS) compute_row(BYTES_BY_FOURS, work, position, count);
#endif
    else compute_row(BYTES_BY_TWOS, work, position, count);
    return true;
}

KERNEL(byte_window) {
    const struct byte_window_arguments *job = arguments;
    struct work work;
    int64_t taps = 0;
    work.job = *job, work.range = byte_range_of(job->element, job->zero_point);
    for (int64_t y = 0; y < job->kernel[Y]; y++)
        for (int64_t x = 0; x < job->kernel[X]; x++)
            work.offsets[taps++] =
                y * job->dilations[Y] * job->x_strides[Y] + x * job->dilations[X] * job->x_strides[X];
    work.taps = taps;
    const int64_t last_pixel = (job->inputs[X] - 1) * job->x_strides[X] + (job->inputs[Y] - 1) * job->x_strides[Y] +
                               (job->batches - 1) * job->x_strides[2];
    const bool goes_forwards = job->x_strides[X] >= 0 && job->x_strides[Y] >= 0 && job->x_strides[2] >= 0;
    work.last_roomy_corner = goes_forwards ? job->x + last_pixel - work.offsets[taps - 1] - CHANNELS : NULL;
    work.offsets[taps] = work.offsets[taps + 1] = 0; /* The taps that fill up the last four have no weight. */
    const int64_t sizes[MAX_AXES] = {job->positions[X], job->positions[Y], job->batches, 1, 1, 1};
    const int64_t cost = (job->channels + CHANNELS) * (taps / 4 + 1);
    return for_each_block(pool, sizes, BLOCK_POSITIONS, 1, cost, compute_block, &work);
}
