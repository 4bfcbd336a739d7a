/* What becomes of a classical model's scores: labels, probabilities and norms. */
#include "../arguments/classical.h"
#include "functions.h"
#include "row_tasks.h"

static void classify_rows(const void *arguments, int64_t first, int64_t end, __attribute__((unused)) int thread) {
    const struct classify_arguments *job = arguments;
    for (int64_t row = first; row < end; row++) {
        const float *x = job->x + row * job->width;
        int64_t best = 0;
        if (job->out_pairs) {
            job->out_pairs[2 * row] = (float)(job->origin - *x), job->out_pairs[2 * row + 1] = *x;
            best = *x > job->threshold;
        } else {
            float largest = *x, total = *x;
            for (int64_t column = 1; column < job->width; column++) {
                best += (column - best) & -(int64_t)(x[column] > largest);
                largest = x[column] > largest ? x[column] : largest;
                total += x[column];
            }
            if (total != total) /* The first NaN wins, if there is one. */
                for (int64_t column = job->width; column--;) best = x[column] != x[column] ? column : best;
        }
        job->out[row] = job->labels[best];
    }
}

KERNEL(classify) {
    const struct classify_arguments *job = arguments;
    for_each_row(pool, job->rows, 2 * job->width + 4, classify_rows, job);
    return true;
}

INLINE double element_at(const void *x, bool is_double, int64_t index) {
    return is_double ? ((const double *)x)[index] : ((const float *)x)[index];
}

/* Winitzki's approximation of the inverse error function, in the form of the definition. */
static double probit(double x) {
    const double centered = 2 * x - 1, a = 0.147;
    const double logarithm = fabs(centered) < 0.5 ? log1p(-centered * centered) : log(4 * x * (1 - x));
    const double middle = 2 / (3.141592653589793 * a) + logarithm / 2, root = sqrt(middle * middle - logarithm / a);
    return copysign(sqrt(2 * (middle > 0 ? -logarithm / a / (root + middle) : root - middle)), centered);
}

static void transform_rows(const void *arguments, int64_t first, int64_t end, __attribute__((unused)) int thread) {
    const struct transform_scores_arguments *job = arguments;
    const bool is_double = job->element == ELEMENT_FLOAT64;
    const bool is_softmax = job->transform == TRANSFORM_SOFTMAX || job->transform == TRANSFORM_SOFTMAX_ZERO;
    const double ignored = job->transform == TRANSFORM_SOFTMAX_ZERO ? 1e-7 : -1;
    for (int64_t start = first * job->width; start < end * job->width; start += job->width) {
        double largest = -INFINITY, total = 0;
        for (int64_t at = start; is_softmax && at < start + job->width; at++) {
            const double x = element_at(job->x, is_double, at);
            largest = x > largest && fabs(x) > ignored ? x : largest;
        }
        for (int64_t at = start; at < start + job->width; at++) {
            const double x = element_at(job->x, is_double, at);
            double y;
            if (is_softmax) total += y = fabs(x) <= ignored ? 0 : exp(x - largest);
            else y = job->transform == TRANSFORM_PROBIT ? probit(x) : 1 / (1 + exp(-x));
            if (is_double) ((double *)job->out)[at] = y;
            else ((float *)job->out)[at] = (float)y;
        }
        for (int64_t at = start; is_softmax && at < start + job->width; at++) {
            if (fabs(element_at(job->x, is_double, at)) <= ignored) continue;
            if (is_double) ((double *)job->out)[at] /= total;
            else ((float *)job->out)[at] /= total;
        }
    }
}

KERNEL(transform_scores) {
    const struct transform_scores_arguments *job = arguments;
    for_each_row(pool, job->rows, 40 * job->width, transform_rows, job);
    return true;
}

INLINE double with_term(double norm, double x, enum norm kind) {
    return kind == NORM_L1 ? norm + fabs(x) : kind == NORM_L2 ? norm + x * x : (x > norm) | (x != x) ? x : norm;
}

INLINE void divide_rows(const struct unit_rows_arguments *job, int64_t first, int64_t end, bool is_double,
                        enum norm kind) {
    enum { CHAINS = 8 };
    const int64_t width = job->width;
    const double nothing = kind == NORM_MAX ? -INFINITY : 0;
    for (int64_t start = first * width; start < end * width; start += width) {
        double norm = nothing, parts[CHAINS];
        int64_t at = start;
        if (width >= CHAINS) {
            UNROLLED(chain, CHAINS) parts[chain] = nothing;
            for (; at + CHAINS <= start + width; at += CHAINS)
                for (int chain = 0; chain < CHAINS; chain++)
                    parts[chain] = with_term(parts[chain], element_at(job->x, is_double, at + chain), kind);
            UNROLLED(chain, CHAINS) norm = with_term(norm, parts[chain], kind == NORM_MAX ? NORM_MAX : NORM_L1);
        }
        for (; at < start + width; at++) norm = with_term(norm, element_at(job->x, is_double, at), kind);
        const double divisor = norm == 0 ? 1 : kind == NORM_L2 ? sqrt(norm) : norm, inverse = 1 / divisor;
        for (at = start; at < start + width; at++) {
            const double x = element_at(job->x, is_double, at);
            job->out[at] = (float)(is_double ? x / divisor : x * inverse); /* A double's inverse may overflow. */
        }
    }
}

static void normalize_rows(const void *arguments, int64_t first, int64_t end, __attribute__((unused)) int thread) {
    const struct unit_rows_arguments job = *(const struct unit_rows_arguments *)arguments;
    UNROLLED(is_double, 2) UNROLLED(kind, 3)
        if ((job.element == ELEMENT_FLOAT64) == is_double && job.norm == NORM_MAX + kind)
            divide_rows(&job, first, end, is_double, NORM_MAX + kind);
}

KERNEL(unit_rows) {
    const struct unit_rows_arguments *job = arguments;
    for_each_row(pool, job->rows, job->width + 20, normalize_rows, job);
    return true;
}

/* libsvm's constants. Its probabilities are those of an iteration that stops early, so they are part of the meaning. */
static const float LEAST_PROBABILITY = 1e-7f;
static const double COUPLING_TOLERANCE = 0.005;
enum { COUPLING_ROUNDS = 100 };

/* Gives the quadratic form whose minimum is the probabilities, by Wu, Lin and Weng's second method. */
static void make_form(const struct vote_pairs_arguments *job, const float *margins, float *chances, double *form) {
    const int64_t classes = job->classes, pairs = classes * (classes - 1) / 2;
    for (int64_t pair = 0; pair < pairs; pair += LANES) {
        const int64_t count = smaller(pairs - pair, LANES);
        const vec logit = load_part(margins + pair, count) * load_part(job->slopes + pair, count) +
                          load_part(job->offsets + pair, count);
        UNROLLED(loses, 2) {
            const vec chance = at_least(sigmoid(loses ? logit : -logit), splat(LEAST_PROBABILITY));
            store_part(chances + loses * pairs + pair, at_most(chance, splat(1 - LEAST_PROBABILITY)), count);
        }
    }
    for (int64_t a = 0; a < classes; a++) form[a * classes + a] = 0;
    for (int64_t a = 0, pair = 0; a < classes; a++) {
        double diagonal = form[a * classes + a];
        for (int64_t b = a + 1; b < classes; b++, pair++) {
            const double wins = chances[pair], loses = chances[pairs + pair];
            diagonal += loses * loses, form[b * classes + b] += wins * wins;
            form[a * classes + b] = form[b * classes + a] = -wins * loses;
        }
        form[a * classes + a] = diagonal;
    }
}

/* The shares are divided by their total only at the end, since each step is the same at any scale. */
static void couple(int64_t classes, const double *restrict form, double *restrict shares, double *restrict gradient,
                   float *out) {
    double total = (double)classes, value = 0;
    for (int64_t a = 0; a < classes; a++) shares[a] = 1, gradient[a] = 0;
    for (int64_t a = 0; a < classes; a++)
        for (int64_t b = 0; b < classes; b++) gradient[b] += form[a * classes + b];
    for (int64_t round = 0; round < larger(COUPLING_ROUNDS, classes); round++) {
        value = 0;
        for (int64_t a = 0; a < classes; a++) value += shares[a] * gradient[a];
        const double level = value / total, tolerance = COUPLING_TOLERANCE / (double)classes * total;
        bool is_unsettled = false;
        for (int64_t a = 0; a < classes; a++) is_unsettled |= fabs(gradient[a] - level) >= tolerance;
        if (!is_unsettled) break;
        for (int64_t a = 0; a < classes; a++) {
            const double *row = form + a * classes, step = (value - gradient[a] * total) / (row[a] * total);
            value += step * (step * row[a] + 2 * gradient[a]);
            shares[a] += step, total += step;
            for (int64_t b = 0; b < classes; b++) gradient[b] += step * row[b];
        }
    }
    for (int64_t a = 0; a < classes; a++) out[a] = value == value ? (float)(shares[a] / total) : NAN;
}

static void vote_in_rows(const void *arguments, int64_t first, int64_t end, int thread) {
    const struct vote_pairs_arguments *job = arguments;
    const int64_t classes = job->classes, pairs = classes * (classes - 1) / 2;
    double *shares = job->scratch + thread * classes * (2 * classes + 2), *gradient = shares + classes;
    double *form = gradient + classes;
    for (int64_t row = first; row < end; row++) {
        const float *margins = job->x + row * pairs, *margin = margins;
        int64_t *wins = memset(shares, 0, (size_t)classes * sizeof *wins), best = 0, most = -1;
        for (int64_t a = 0; a < classes; a++) {
            int64_t own = wins[a];
            for (int64_t b = a + 1; b < classes; b++, margin++) own += *margin > 0, wins[b] += !(*margin > 0);
            best = own > most ? a : best, most = larger(most, own);
        }
        job->out[row] = job->labels[best];
        if (!job->slopes) continue;
        make_form(job, margins, (float *)(form + classes * classes), form);
        couple(classes, form, shares, gradient, job->out_probabilities + row * classes);
    }
}

KERNEL(vote_pairs) {
    const struct vote_pairs_arguments *job = arguments;
    const int64_t cycles_per_class = job->slopes ? 10 * job->classes + 100 : job->classes;
    for_each_row(pool, job->rows, job->classes * cycles_per_class, vote_in_rows, job);
    return true;
}
