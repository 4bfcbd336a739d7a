/* Transcendental functions of vectors of doubles, by Taylor's series. A lane's result never depends on the others. */
#pragma once

#include "../wide.h"

/* Coefficients go from the highest degree down. */
#define SERIES(x, ...) series(x, (const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))

INLINE dvec series(dvec x, const double *coefficients, int count) {
    dvec sum = splat_double(coefficients[0]);
    UNROLLED(index, count - 1) sum = sum * x + coefficients[index + 1];
    return sum;
}

/* These keep a NaN in `x`. */
#if defined(__AVX2__) && !defined(__AVX512F__)
INLINE dvec doubles_at_least(dvec x, dvec bound) { return _mm256_max_pd(bound, x); }
INLINE dvec doubles_at_most(dvec x, dvec bound) { return _mm256_min_pd(bound, x); }
#else
INLINE dvec doubles_at_least(dvec x, dvec bound) { return choose_doubles((lvec)(x < bound), bound, x); }
INLINE dvec doubles_at_most(dvec x, dvec bound) { return choose_doubles((lvec)(x > bound), bound, x); }
#endif

INLINE dvec doubles_with_sign_of(dvec size, dvec x) { return (dvec)((lvec)size | ((lvec)x & INT64_MIN)); }

/* The first part of ln 2 is short, so that its products with exponents are exact. */
#define LN2_HIGH 0x1.62e42ffp-1
#define LN2_LOW -0x1.718432a1b0e26p-35

/* e^x is (1 + excess) * first * second. The last two are powers of two, which one double might not hold together. */
struct exponential {
    dvec excess, first, second;
};

INLINE struct exponential exponential_parts(dvec x) {
    const double shifter = 0x1.8p52 + 2 * 1023; /* The sum's lowest bits are the two factors' exponents together. */
    const dvec sum = x * 1.4426950408889634 + shifter, n = sum - shifter, r = x - n * LN2_HIGH - n * LN2_LOW;
    const dvec rest = SERIES(r, 1 / 6227020800.0, 1 / 479001600.0, 1 / 39916800.0, 1 / 3628800.0, 1 / 362880.0,
                             1 / 40320.0, 1 / 5040.0, 1 / 720.0, 1 / 120.0, 1 / 24.0, 1 / 6.0, 1 / 2.0);
    const ulvec half = (ulvec)sum >> 1;
    return (struct exponential){r + r * r * rest, (dvec)(half << 52), (dvec)(((ulvec)sum - half) << 52)};
}

/* A result of 0 is chosen and not computed, since processors are slow to underflow. */
INLINE dvec exponential_of_doubles(dvec x) {
    const lvec vanishes = (lvec)(x < -746);
    const struct exponential y = exponential_parts((dvec)((lvec)doubles_at_most(x, splat_double(710)) & ~vanishes));
    return (dvec)((lvec)((y.excess * y.first + y.first) * y.second) & ~vanishes);
}

INLINE dvec exponential_less_one_of_doubles(dvec x) {
    const dvec bounded = doubles_at_least(doubles_at_most(x, splat_double(710)), splat_double(-40));
    const struct exponential y = exponential_parts(bounded);
    const dvec inverse = (dvec)((2046ull << 52) - (ulvec)y.second);
    return doubles_with_sign_of((y.excess * y.first + (y.first - inverse)) * y.second, x);
}

INLINE dvec logarithm_of_doubles(dvec x) {
    const uint64_t sqrt_half = 0x3fe6a09e667f3bcd, mantissa = (1ull << 52) - 1;
    const lvec is_subnormal = (lvec)(x < 0x1p-1022);
    const ulvec bits = (ulvec)choose_doubles(is_subnormal, x * 0x1p54, x) + ((1023ull << 52) - sqrt_half);
    const dvec n = (dvec)((bits >> 52) | (ulvec)splat_double(0x1p52)) - (0x1p52 + 1023) -
                   (dvec)(is_subnormal & (lvec)splat_double(54));
    const dvec f = (dvec)((bits & mantissa) + sqrt_half) - 1, z = f / (2 + f), w = z * z;
    const dvec rest = SERIES(w, 2 / 21.0, 2 / 19.0, 2 / 17.0, 2 / 15.0, 2 / 13.0, 2 / 11.0, 2 / 9.0,
                             2 / 7.0, 2 / 5.0, 2 / 3.0);
    const dvec y = n * LN2_HIGH + (f - (z * (f - w * rest) - n * LN2_LOW));
    const dvec special = choose_doubles((lvec)(x == 0), splat_double(-INFINITY), (dvec)((lvec)x | (lvec)(x < 0)));
    return choose_doubles((lvec)((x > 0) & (x < INFINITY)), y, special);
}

/* The quotient restores what rounding took from the sum. */
INLINE dvec logarithm_of_one_plus_doubles(dvec x) {
    const dvec sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return doubles_with_sign_of(logarithm_of_doubles(sum) + (dvec)((lvec)lost & (lvec)(lost == lost)), x);
}

/* sin(x + quarters * pi / 2) for |x| up to LARGEST_DOUBLE_ANGLE, where products with pi's first parts are exact. */
#define LARGEST_DOUBLE_ANGLE 0x1p20
INLINE dvec sine_of_doubles(dvec x, int quarters) {
    const dvec sum = x * 0.6366197723675814 + 0x1.8p52, n = sum - 0x1.8p52;
    const dvec r = x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2ep-69 - n * 0x1.b839a252049c1p-104;
    const dvec w = r * r;
    const dvec sine = r * SERIES(w, 1 / 355687428096000.0, -1 / 1307674368000.0, 1 / 6227020800.0, -1 / 39916800.0,
                                 1 / 362880.0, -1 / 5040.0, 1 / 120.0, -1 / 6.0, 1);
    const dvec cosine = SERIES(w, 1 / 20922789888000.0, -1 / 87178291200.0, 1 / 479001600.0, -1 / 3628800.0,
                               1 / 40320.0, -1 / 720.0, 1 / 24.0, -1 / 2.0, 1);
    const ulvec quadrant = (ulvec)sum + quarters;
    return (dvec)((ulvec)choose_doubles((lvec)-(quadrant & 1), cosine, sine) ^ (quadrant >> 1 << 63));
}

INLINE dvec sigmoid_of_doubles(dvec x) {
    const dvec decay = exponential_of_doubles(-absolute_doubles(x));
    return choose_doubles((lvec)(x < 0), decay, splat_double(1)) / (1 + decay);
}

INLINE dvec hyperbolic_tangent_of_doubles(dvec x) {
    const dvec growth = exponential_less_one_of_doubles(doubles_at_most(2 * absolute_doubles(x), splat_double(40)));
    return doubles_with_sign_of(growth / (growth + 2), x);
}
