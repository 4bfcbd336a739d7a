/* A depthwise convolution and the products around it, line by line.
 *
 * The images between these layers are the largest of a mobile network, and each element gets little arithmetic. So a
 * thread takes a band of the result, and keeps only the few lines that the window needs, in a cached ring. */
#include "../arguments/separable.h"
#include "../simd/window.h"
#include "driver.h"

KERNEL(window);

/* Tuned on Zen 3. A thread computes again the lines that it shares with the one above, so it must have several of its
 * own for each of those. */
enum { LEAST_STEP_ROWS = 48, LINES_PER_SHARED_LINE = 3, BANDS_PER_THREAD = 8 };

/* Bands pay once a thread's part of the image leaves its own cache. */
enum { LEAST_OWN_FLOATS = 128 << 10 };

/* The line of the result at which a thread's last band ended, and that of the image up to which its ring is filled. */
struct progress {
    int64_t line, filled;
};

struct bands {
    const struct separable_arguments *job;
    int64_t count, step_lines, ring_lines;
    struct progress *by_thread;
};

INLINE int64_t reach_of(const struct window_arguments *window) {
    return (window->kernel[Y] - 1) * window->dilations[Y] + 1;
}

INLINE int64_t first_line_under(const struct window_arguments *window, int64_t y) {
    return y * window->strides[Y] - window->begins[Y];
}

/* Computes the image's lines from `first` up to `end` into the ring. */
static void fill_ring(struct separable_arguments *own, int64_t ring_lines, int64_t batch, int64_t first, int64_t end) {
    const struct window_arguments *window = &own->window;
    for (int64_t count; first < end; first += count) {
        const int64_t place = first % ring_lines, line = batch * window->inputs[Y] + first;
        count = smaller(end - first, ring_lines - place);
        own->before.out = (float *)window->x + (place - line) * window->x_strides[Y];
        multiply_range(&own->before, line * window->inputs[X], count * window->inputs[X],
                       (struct cache_hints){.is_result_cached = true});
    }
}

/* The lines of the image that `count` lines of the result, from `y` on, are the first to read. */
INLINE struct cache_hints lines_after(const struct window_arguments *window, int64_t batch, int64_t y, int64_t count) {
    const int64_t first = first_line_under(window, y - 1) + reach_of(window), line = window->x_strides[Y];
    const int64_t lines = larger(smaller(count * window->strides[Y], window->inputs[Y] - first), 0);
    return (struct cache_hints){.next = window->x + batch * window->x_strides[2] + first * line,
                                .next_bytes = lines * line * (int64_t)sizeof(float)};
}

/* Rows keep their numbers, by which the epilogues find their operands, and the addresses of the images move instead. */
static void compute_band(const void *context, int64_t band, int thread) {
    const struct bands *bands = context;
    struct separable_arguments own = *bands->job;
    /* How the ring is filled depends on which thread had the band above, and the bits must not. */
    own.before.may_skip_zeros = false;
    struct window_arguments *window = &own.window;
    const int64_t height = window->positions[Y], width = window->positions[X], lines = window->batches * height;
    const int64_t line_size = width * window->channels, ring_lines = own.before.out ? bands->ring_lines : 0;
    float *const filtered = window->out + thread * bands->step_lines * line_size;
    if (ring_lines) window->x += thread * ring_lines * window->x_strides[Y], window->x_strides[2] = 0;
    const int64_t steps = parts_of(lines, bands->step_lines), first = band * steps / bands->count * bands->step_lines;
    const int64_t end = smaller((band + 1) * steps / bands->count * bands->step_lines, lines);
    int64_t filled = bands->by_thread[thread].line == first ? bands->by_thread[thread].filled : 0;
    for (int64_t line = first, count; line < end; line += count) {
        const int64_t batch = line / height, y = line % height;
        count = even_part(smaller(end - line, height - y), bands->step_lines);
        if (ring_lines) {
            const int64_t bottom = first_line_under(window, y + count - 1) + reach_of(window);
            const int64_t needed = smaller(bottom, window->inputs[Y]);
            fill_ring(&own, ring_lines, batch, larger(first_line_under(window, y), y ? filled : 0), needed);
            filled = larger(needed, 0);
        }
        if (own.after.out) own.after.a = window->out = filtered - line * line_size;
        for (int64_t done = 0; done < count; done++) slide_along_line(window, ring_lines, batch, y + done);
        if (own.after.out)
            multiply_range(&own.after, line * width, count * width,
                           ring_lines ? (struct cache_hints){0} : lines_after(window, batch, y + count, count));
    }
    bands->by_thread[thread] = (struct progress){end, filled};
}

static int64_t weights_of(const struct gemm_arguments *product) {
    return product->columns * product->depth * product->tap_counts[0] * product->tap_counts[1];
}

static bool takes_any_rows(const struct gemm_arguments *product, int64_t rows) {
    return product->rows == rows && product->batches == 1 && !product->integers.weight_zeros;
}

/* Whether the images between the layers are contiguous, and each pixel is a row of its product. */
static bool are_layers_plain(const struct separable_arguments *job) {
    const struct gemm_arguments *before = &job->before, *after = &job->after;
    const struct window_arguments *window = &job->window;
    const int64_t channels = window->channels, line = window->inputs[X] * channels;
    const int64_t pixels = window->batches * window->positions[Y] * window->positions[X];
    if (before->out && !(takes_any_rows(before, window->batches * window->inputs[Y] * window->inputs[X]) &&
                         before->columns == channels && before->result_stride == channels &&
                         window->x_strides[X] == channels && window->x_strides[Y] == line &&
                         (window->batches == 1 || window->x_strides[2] == window->inputs[Y] * line)))
        return false;
    return !after->out || (takes_any_rows(after, pixels) && after->row_sizes[0] == pixels && after->depth == channels &&
                           after->tap_counts[0] * after->tap_counts[1] == 1 && after->row_strides[0] == channels &&
                           window->result_stride == channels);
}

/* No bands stand for whole layers, one after another. */
static struct bands divide(const struct separable_arguments *job, int64_t threads) {
    const struct window_arguments *window = &job->window;
    struct bands bands = {.job = job};
    const int64_t floats = window->batches * window->inputs[Y] * window->inputs[X] * window->channels;
    if (floats < threads * LEAST_OWN_FLOATS) return bands;
    if (weights_of(&job->before) + weights_of(&job->after) > MOST_JOINED_WEIGHTS) return bands;
    if (!slides_along_rows(window) || !are_layers_plain(job)) return bands;
    const int64_t own_lines = window->batches * window->positions[Y] / threads;
    const int64_t shared = job->before.out ? reach_of(window) - window->strides[Y] : 0;
    bands.step_lines = smaller(parts_of(LEAST_STEP_ROWS, window->positions[X]), window->positions[Y]);
    bands.ring_lines = (bands.step_lines - 1) * window->strides[Y] + reach_of(window);
    /* The threads' rings and lines lie at the starts of the whole images' memory. */
    if (threads * bands.ring_lines > window->batches * window->inputs[Y]) return bands;
    if (own_lines < larger(2 * bands.step_lines, LINES_PER_SHARED_LINE * shared)) return bands;
    bands.count = threads * smaller(own_lines / bands.step_lines, BANDS_PER_THREAD);
    return bands;
}

KERNEL(separable) {
    struct separable_arguments job = *(const struct separable_arguments *)arguments;
    if (job.before.out) job.window.x = job.before.out;
    job.after.a = job.window.out;
    struct bands bands = divide(&job, pool_size(pool));
    if (bands.count) {
        struct progress by_thread[pool_size(pool)];
        bands.by_thread = memset(by_thread, 0, sizeof by_thread);
        parallel_for(pool, bands.count, compute_band, &bands);
        return true;
    }
    return (!job.before.out || IN_THIS_BUILD(gemm)(&job.before, pool)) && IN_THIS_BUILD(window)(&job.window, pool) &&
           (!job.after.out || IN_THIS_BUILD(gemm)(&job.after, pool));
}
