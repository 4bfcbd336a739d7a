/* Fourier transforms in one type of floats. The file that includes this names it `real`, and its vectors `reals`.
 *
 * Several signals are transformed at once, with their samples interleaved, so every step works on whole vectors and a
 * signal's bits don't depend on the others. The steps are Stockham's, which need no reordering. A length with a large
 * prime factor becomes a convolution, by Bluestein's method. */
#pragma once

#include "../../arguments/signals.h"

enum { REAL_LANES = sizeof(reals) / sizeof(real), MOST_SIGNALS = 2 * REAL_LANES, ROOT_BLOCK = 32 };

#define PI 3.14159265358979323846

typedef real unaligned_real __attribute__((aligned(1)));

/* Complex numbers, with their two parts in separate arrays. */
struct array {
    real *re, *im;
};

struct numbers {
    reals re, im;
};

struct transform {
    const struct fourier_arguments *job;
    int64_t size; /* It is the job's length, or that of Bluestein's convolution. */
    int64_t signals, groups, tasks;
    struct array roots, chirp, filter;
};

/* Exchanging the parts before and after a transform makes it the inverse one. */
INLINE struct array exchanged(struct array x) { return (struct array){x.im, x.re}; }

INLINE struct numbers loaded(struct array x, int64_t at, int64_t count) {
    const int64_t words = count * sizeof(real) / 4;
    return (struct numbers){(reals)load_part(x.re + at, words), (reals)load_part(x.im + at, words)};
}

INLINE void put(struct array x, int64_t at, int64_t count, struct numbers y) {
    const int64_t words = count * sizeof(real) / 4;
    store_part((float *)(x.re + at), (vec)y.re, words), store_part((float *)(x.im + at), (vec)y.im, words);
}

INLINE struct numbers plus(struct numbers a, struct numbers b) { return (struct numbers){a.re + b.re, a.im + b.im}; }
INLINE struct numbers minus(struct numbers a, struct numbers b) { return (struct numbers){a.re - b.re, a.im - b.im}; }
INLINE struct numbers times_i(struct numbers a) { return (struct numbers){-a.im, a.re}; }

INLINE struct numbers times(struct numbers a, struct array factors, int64_t at) {
    const real re = factors.re[at], im = factors.im[at];
    return (struct numbers){a.re * re - a.im * im, a.re * im + a.im * re};
}

/* Transforms `radix` numbers in place. Root `unit` is the first of that order. */
INLINE void butterfly(int radix, struct numbers a[], struct array roots, int64_t unit) {
    if (radix == 2) {
        const struct numbers sum = plus(a[0], a[1]);
        a[1] = minus(a[0], a[1]), a[0] = sum;
    } else if (radix == 4) {
        const struct numbers even = plus(a[0], a[2]), odd = plus(a[1], a[3]);
        const struct numbers gap = minus(a[0], a[2]), turned = times_i(minus(a[1], a[3]));
        a[0] = plus(even, odd), a[1] = minus(gap, turned), a[2] = minus(even, odd), a[3] = plus(gap, turned);
    } else {
        struct numbers sums[LARGEST_RADIX / 2], gaps[LARGEST_RADIX / 2];
        const struct numbers first = a[0];
        _Pragma("GCC unroll 2") for (int k = 0; k < radix / 2; k++) {
            sums[k] = plus(a[k + 1], a[radix - 1 - k]), gaps[k] = minus(a[k + 1], a[radix - 1 - k]);
            a[0] = plus(a[0], sums[k]);
        }
        _Pragma("GCC unroll 2") for (int j = 1; j <= radix / 2; j++) {
            struct numbers even = first, odd = {0};
            _Pragma("GCC unroll 2") for (int k = 0, power = j; k < radix / 2; k++) {
                const real cosine = roots.re[power * unit], sine = roots.im[power * unit];
                even.re += sums[k].re * cosine, even.im += sums[k].im * cosine;
                odd.re += gaps[k].re * sine, odd.im += gaps[k].im * sine;
                power += power + j < radix ? j : j - radix;
            }
            a[j] = plus(even, times_i(odd)), a[radix - j] = minus(even, times_i(odd));
        }
    }
}

/* Splits `stride` interleaved transforms of `length` into `radix` times as many shorter ones. */
INLINE void split(int radix, const struct transform *work, struct array x, struct array y, int64_t length,
                  int64_t stride) {
    const int64_t part = length / radix, turn = work->size / length, unit = work->size / radix;
    const struct array roots = work->roots;
    for (int64_t p = 0; p < part; p++)
        for (int64_t q = 0; q < stride; q += REAL_LANES) {
            const int64_t count = smaller(stride - q, REAL_LANES);
            struct numbers a[LARGEST_RADIX];
            _Pragma("GCC unroll 5") for (int k = 0; k < radix; k++)
                a[k] = loaded(x, q + stride * (p + k * part), count);
            butterfly(radix, a, roots, unit);
            _Pragma("GCC unroll 5") for (int j = 0; j < radix; j++)
                put(y, q + stride * (radix * p + j), count, j && p ? times(a[j], roots, p * j * turn) : a[j]);
        }
}

/* The next factor to split off, or 0 if there is none that is small enough. */
static int radix_for(int64_t length) {
    if (length % 4 == 0) return 4;
    for (int radix = 2; radix <= LARGEST_RADIX; radix++)
        if (length % radix == 0) return radix;
    return 0;
}

/* Transforms the signals in arrays[0], where the results then are. It may exchange the two arrays. */
static void transform_signals(const struct transform *work, struct array arrays[2], int64_t signals) {
    for (int64_t length = work->size, stride = signals; length > 1;) {
        const int radix = radix_for(length);
        const struct array x = arrays[0], y = arrays[1];
        if (radix == 4) split(4, work, x, y, length, stride);
        else if (radix == 2) split(2, work, x, y, length, stride);
        else if (radix == 3) split(3, work, x, y, length, stride);
        else if (radix == 5) split(5, work, x, y, length, stride);
        else split(radix, work, x, y, length, stride);
        arrays[0] = y, arrays[1] = x, length /= radix, stride *= radix;
    }
}

/* Multiplies each signal's first `length` samples by the factors. */
static void multiply(struct array x, struct array factors, int64_t length, int64_t signals) {
    for (int64_t k = 0; k < length; k++)
        for (int64_t q = 0; q < signals; q += REAL_LANES) {
            const int64_t at = k * signals + q, count = smaller(signals - q, REAL_LANES);
            put(x, at, count, times(loaded(x, at, count), factors, k));
        }
}

static void clear(struct array x, int64_t first, int64_t end) {
    memset(x.re + first, 0, (size_t)(end - first) * sizeof(real));
    memset(x.im + first, 0, (size_t)(end - first) * sizeof(real));
}

static void transform_by_convolution(const struct transform *work, struct array arrays[2], int64_t signals) {
    const int64_t length = work->job->length;
    multiply(arrays[0], work->chirp, length, signals);
    clear(arrays[0], length * signals, work->size * signals);
    transform_signals(work, arrays, signals);
    multiply(arrays[0], work->filter, work->size, signals);
    arrays[0] = exchanged(arrays[0]);
    transform_signals(work, arrays, signals);
    arrays[0] = exchanged(arrays[0]);
    multiply(arrays[0], work->chirp, length, signals);
}

/* Each root is the product of two that the C library computes, which is much faster and nearly as accurate. */
static void fill_roots(struct array roots, int64_t size) {
    const double step = -2 * PI / (double)size;
    double near_re[ROOT_BLOCK], near_im[ROOT_BLOCK];
    for (int i = 0; i < smaller(size, ROOT_BLOCK); i++) near_re[i] = cos(step * i), near_im[i] = sin(step * i);
    for (int64_t start = 0; start <= size / 2; start += ROOT_BLOCK) {
        const double re = cos(step * (double)start), im = sin(step * (double)start);
        for (int64_t i = 0, count = smaller(size / 2 + 1 - start, ROOT_BLOCK); i < count; i++) {
            roots.re[start + i] = (real)(re * near_re[i] - im * near_im[i]);
            roots.im[start + i] = (real)(re * near_im[i] + im * near_re[i]);
        }
    }
    if (size % 4 == 0) roots.re[size / 4] = 0, roots.im[size / 4] = -1;
    if (size % 2 == 0) roots.re[size / 2] = -1, roots.im[size / 2] = 0;
    for (int64_t k = size / 2 + 1; k < size; k++) roots.re[k] = roots.re[size - k], roots.im[k] = -roots.im[size - k];
}

/* The filter is the transform of the chirp's conjugate, which runs both ways from 0. */
static void fill_chirp_and_filter(struct transform *work, struct array spare) {
    const int64_t length = work->job->length, size = work->size;
    struct array arrays[2] = {work->filter, spare};
    clear(arrays[0], 0, size);
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), k++) {
        const double angle = PI * (double)square / (double)length, re = cos(angle), im = sin(angle);
        work->chirp.re[k] = (real)re, work->chirp.im[k] = (real)-im;
        arrays[0].re[k] = arrays[0].re[(size - k) % size] = (real)(re / (double)size);
        arrays[0].im[k] = arrays[0].im[(size - k) % size] = (real)(im / (double)size);
    }
    transform_signals(work, arrays, 1);
    memmove(work->filter.re, arrays[0].re, (size_t)size * sizeof(real));
    memmove(work->filter.im, arrays[0].im, (size_t)size * sizeof(real));
}

static int64_t start_of(const struct fourier_arguments *job, const int64_t strides[2], int64_t signal) {
    return signal % job->sizes[0] * strides[0] + signal / job->sizes[0] * strides[1];
}

/* Copies one signal to every `signals`-th place of an array that holds zeros. */
static void read_signal(const struct fourier_arguments *job, int64_t signal, struct array y, int64_t signals) {
    const unaligned_real *x = (const real *)job->x + start_of(job, job->x_strides, signal), *window = job->window;
    const int64_t length = job->length, step = job->x_step;
    const int64_t count = smaller(job->given, job->is_half ? length / 2 + 1 : length);
    for (int64_t k = 0; k < count; k++) y.re[k * signals] = window ? x[k * step] * window[k] : x[k * step];
    for (int64_t k = 0; job->x_parts == 2 && k < count; k++)
        y.im[k * signals] = window ? x[k * step + 1] * window[k] : x[k * step + 1];
    for (int64_t k = 0; job->is_half && k < count; k++) {
        if (!k || 2 * k == length) y.im[k * signals] = 0;
        else y.re[(length - k) * signals] = y.re[k * signals], y.im[(length - k) * signals] = -y.im[k * signals];
    }
}

/* Gives bins the phases that vocoders expect. `_with_phases` in ops/standard/signals.py says why. */
static void leave_traces(real *bins, int64_t count, int64_t step) {
    const real trace = sizeof(real) == 4 ? 0x1p-46 : 0x1p-104;
    bool has_zero = false;
    for (int64_t k = 0; k < count; k++) has_zero |= (bins[k * step] == 0) & (bins[k * step + 1] == 0);
    if (has_zero) {
        double largest = 0;
        for (int64_t k = 0; k < count; k++)
            if (bins[k * step] != 0 || bins[k * step + 1] != 0)
                largest = fmax(largest, hypot(bins[k * step], bins[k * step + 1]));
        for (real *bin = bins; bin < bins + count * step; bin += step)
            if (bin[0] == 0 && bin[1] == 0) bin[0] = (real)largest * trace, bin[1] = 0;
    }
    if (bins[0] < 0 && bins[1] == 0) bins[1] = bins[0] * -trace;
}

static void write_result(const struct fourier_arguments *job, int64_t signal, struct array y, int64_t signals) {
    real *out = (real *)job->out + start_of(job, job->result_strides, signal);
    const int64_t length = job->length, step = job->result_step, kept = job->kept;
    const real scale = job->is_inverse ? (real)(1 / (double)length) : 1;
    if (job->is_half) {
        for (int64_t k = 0; k < kept; k++) out[k * step] = y.re[k * signals] * scale;
        return;
    }
    /* Adding 0 leaves no negative zero, which would turn a phase by a whole circle. */
    for (int64_t k = 0; k < kept; k++)
        out[k * step] = y.re[k * signals] * scale + 0, out[k * step + 1] = y.im[k * signals] * scale + 0;
    if (job->x_parts == 1) out[1] = out[(length % 2 ? 0 : length / 2) * step + 1] = 0;
    if (!job->is_inverse && length & (length - 1)) leave_traces(out, kept, step);
}

static struct array array_at(const struct fourier_arguments *job, int64_t offset, int64_t count) {
    return (struct array){(real *)job->scratch + offset, (real *)job->scratch + offset + count};
}

static void transform_share(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct transform *work = context;
    const struct fourier_arguments *job = work->job;
    const int64_t count = job->sizes[0] * job->sizes[1], capacity = job->capacity;
    const int64_t own = 6 * job->room + task * 4 * capacity;
    for (int64_t group = work->groups * task / work->tasks; group < work->groups * (task + 1) / work->tasks; group++) {
        const int64_t first = group * work->signals, signals = smaller(count - first, work->signals);
        struct array arrays[2] = {array_at(job, own, capacity), array_at(job, own + 2 * capacity, capacity)};
        clear(arrays[0], 0, job->length * signals);
        for (int64_t i = 0; i < signals; i++)
            read_signal(job, first + i, (struct array){arrays[0].re + i, arrays[0].im + i}, signals);
        if (job->is_inverse) arrays[0] = exchanged(arrays[0]);
        (work->size == job->length ? transform_signals : transform_by_convolution)(work, arrays, signals);
        if (job->is_inverse) arrays[0] = exchanged(arrays[0]);
        for (int64_t i = 0; i < signals; i++)
            write_result(job, first + i, (struct array){arrays[0].re + i, arrays[0].im + i}, signals);
    }
}

static bool transform_all(const struct fourier_arguments *job, struct thread_pool *pool) {
    enum { LEAST_SHARED_POINTS = 4096, MOST_GROUP_BYTES = 8192 };
    const int64_t count = job->sizes[0] * job->sizes[1], room = job->room;
    struct transform work = {.job = job, .size = job->length};
    work.roots = array_at(job, 0, room), work.chirp = array_at(job, 2 * room, room);
    work.filter = array_at(job, 4 * room, room);
    int64_t rest = job->length;
    for (int radix; rest > 1 && (radix = radix_for(rest));) rest /= radix;
    if (rest > 1)
        for (work.size = 1; work.size < 2 * job->length - 1;) work.size *= 2;
    fill_roots(work.roots, work.size);
    if (rest > 1) fill_chirp_and_filter(&work, array_at(job, 6 * room, job->capacity));
    work.tasks = count * work.size < LEAST_SHARED_POINTS ? 1 : job->workers;
    const bool is_short = work.size * MOST_SIGNALS * (int64_t)sizeof(real) <= MOST_GROUP_BYTES;
    work.signals = smaller(is_short ? MOST_SIGNALS : REAL_LANES, job->capacity / work.size);
    work.signals = smaller(work.signals, parts_of(count, work.tasks));
    work.groups = parts_of(count, work.signals);
    parallel_for(pool, work.tasks, transform_share, &work);
    return true;
}
