/* Transforms the weights for `line_winograd`. Each run does it anew, since keeping them would triple their memory. */
#include "../arguments/winograd.h"
#include "../matrix/float_panels.h"

enum { POINTS = 6 };

/* One three of one row of taps, for one panel. A tap that the kernel lacks stands in as another with the factor 0. */
INLINE void evaluate_three(enum element element, const struct line_weights_arguments *job, int64_t column, int64_t vecs,
                           int64_t three, int64_t y) {
    const int64_t step = vecs * LANES >> is_narrow(element), start = smaller(3 * three, job->last_start);
    const int64_t first_row = (three * job->taps[1] + y) * job->channels;
    const float *panel = job->panels + (column >> is_narrow(element)) * job->taps[0] * job->taps[1] * job->channels;
    const float *taps[3];
    float factors[POINTS][3], *outs[POINTS], *matrix = job->out;
    UNROLLED(i, 3) {
        const bool is_there = start + i >= 3 * three && start + i < job->taps[0];
        taps[i] = panel + (y * job->taps[0] + (is_there ? start + i : 3 * three)) * job->channels * step;
        UNROLLED(point, POINTS) factors[point][i] = is_there ? job->evaluation[3 * point + i] : 0;
    }
    UNROLLED(point, POINTS) matrix += column * job->depths[point];
    UNROLLED(point, POINTS) {
        outs[point] = first_row < job->depths[point] ? matrix + first_row * vecs * LANES : NULL;
        matrix += job->depths[point] * vecs * LANES;
    }
    for (int64_t c = 0, at = 0; c < job->channels; c++)
        for (int v = 0; v < vecs; v++, at += LANES) {
            vec x[3];
            UNROLLED(i, 3) x[i] = weights_in(taps[i] + c * step, v, element);
            UNROLLED(point, POINTS)
                if (outs[point])
                    store(outs[point] + at,
                          factors[point][0] * x[0] + factors[point][1] * x[1] + factors[point][2] * x[2]);
        }
}

static bool evaluate_part(const void *arguments, const int64_t position[MAX_AXES], int64_t one, int64_t another) {
    (void)one, (void)another;
    const struct line_weights_arguments *job = arguments;
    const int64_t column = position[2] * TILE_WIDTH, vecs = parts_of(smaller(job->columns - column, TILE_WIDTH), LANES);
#define EVALUATE(element) evaluate_three(element, job, column, vecs, position[0], position[1])
    if (job->element == ELEMENT_FLOAT32) EVALUATE(ELEMENT_FLOAT32);
    else job->element == ELEMENT_FLOAT16 ? EVALUATE(ELEMENT_FLOAT16) : EVALUATE(ELEMENT_BFLOAT16);
    return true;
}

KERNEL(line_weights) {
    const struct line_weights_arguments *job = arguments;
    const int64_t sizes[MAX_AXES] = {job->threes, job->taps[1], parts_of(job->columns, TILE_WIDTH), 1, 1, 1};
    return for_each_block(pool, sizes, 1, 1, POINTS * TILE_WIDTH * job->channels, evaluate_part, job);
}
