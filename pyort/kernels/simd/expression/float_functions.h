/* The functions of float32 that only fused expressions use. docs/numerics.md states their errors in ULPs. A lane's
 * result never depends on the other lanes. */
#pragma once

#include "../functions.h"
#include "double_functions.h"

#define HALF_PI 1.57079637f
#define HALF_PI_REST -4.37113883e-8f

INLINE vec exponential_less_one(vec x) {
    const float shifter = 0x1.8p23f + 2 * 127; /* The sum's lowest bits are the exponents of two factors together. */
    const vec bounded = at_least(at_most(x, splat(89)), splat(-18));
    const vec sum = bounded * LOG2_E + shifter, n = sum - shifter;
    const vec r = bounded - n * 0.693359375f + n * 2.12194440e-4f;
    const vec excess = r + r * r * POLYNOMIAL(r, 0.00139470693f, 0.00836659934f, 0.0416662752f, 0.166665429f, 0.5f);
    const uvec half = (uvec)sum >> 1, second = ((uvec)sum - half) << 23;
    const vec first = (vec)(half << 23), inverse = (vec)((254u << 23) - second);
    return with_sign_of((excess * first + (first - inverse)) * (vec)second, x);
}

/* e^|x| / 2, which stays finite a little longer than e^|x| does. */
INLINE vec half_exponential(vec x) {
    return scaled_exponential(splat(0.5f), at_most(absolute(x), splat(90)), splat(0));
}

INLINE vec hyperbolic_cosine(vec x) {
    const vec half = half_exponential(x);
    return half + 0.25f / at_most(half, splat(0x1p60f));
}

INLINE vec hyperbolic_sine(vec x) {
    const vec half = half_exponential(x), size = absolute(x), square = x * x;
    const vec near = size + size * square * POLYNOMIAL(square, 0.000203774087f, 0.00833021137f, 0.166667182f);
    return with_sign_of(if_less(size, splat(1), near, half - 0.25f / at_most(half, splat(0x1p60f))), x);
}

/* log(1 + excess), or where x is so large that only it counts, log(2x). */
INLINE vec area_of(vec x, vec excess) {
    const ivec is_large = x > 4096;
    return logarithm_of_one_plus(choose(is_large, x - 1, excess)) + (vec)(is_large & (ivec)splat(0.693147181f));
}

INLINE vec area_sine(vec x) {
    const vec size = absolute(x), square = x * x;
    return with_sign_of(area_of(size, size + square / (1 + square_root(1 + square))), x);
}

INLINE vec area_cosine(vec x) {
    const vec t = x - 1;
    return if_less(x, splat(1), splat(NAN), area_of(x, t + square_root(t * t + 2 * t)));
}

INLINE vec area_tangent(vec x) {
    const vec size = absolute(x);
    return with_sign_of(0.5f * logarithm_of_one_plus(2 * size / (1 - size)), x);
}

INLINE vec arc_tangent(vec x) {
    const vec size = absolute(x), t = if_less(splat(1), size, 1 / size, size), square = t * t;
    const vec y = t + t * square * POLYNOMIAL(square, 0.00292063093f, -0.016367688f, 0.0432114796f, -0.0755218285f,
                                              0.106659904f, -0.142110518f, 0.199937724f, -0.333331527f);
    return with_sign_of(if_less(splat(1), size, HALF_PI - (y - HALF_PI_REST), y), x);
}

/* asin |x| for an |x| below a half, and otherwise half of acos |x|. */
INLINE vec small_arc(vec x) {
    const vec size = absolute(x), square = if_less(size, splat(0.5f), x * x, 0.5f - 0.5f * size);
    const vec t = if_less(size, splat(0.5f), size, square_root(square));
    return t + t * square * POLYNOMIAL(square, 0.0422186436f, 0.0241475581f, 0.0454771072f, 0.074952417f, 0.166667539f);
}

INLINE vec arc_sine(vec x) {
    const vec y = small_arc(x);
    return with_sign_of(if_less(absolute(x), splat(0.5f), y, HALF_PI - (2 * y - HALF_PI_REST)), x);
}

INLINE vec arc_cosine(vec x) {
    const vec y = small_arc(x), far = 2 * if_less(x, splat(0), HALF_PI - (y - HALF_PI_REST), y);
    return if_less(absolute(x), splat(0.5f), HALF_PI - (with_sign_of(y, x) - HALF_PI_REST), far);
}

/* The gate (1 + tanh(u)) / 2 is sigmoid(2u). */
INLINE vec tanh_gelu(vec x) { return x * sigmoid(x * (x * x * (0.044715f * 1.59576912f) + 1.59576912f)); }

/* The lanes of a vector of floats, as doubles. */
union widened {
    dvec_pair all;
    dvec halves[2];
};

#define WIDENED(x) {__builtin_convertvector(x, dvec_pair)}

/* (mantissa * 2^n)^exponent to 35 bits, for a mantissa from the root of a half to the root of 2. */
INLINE dvec power_in_doubles(dvec mantissa, dvec n, dvec exponent) {
    const double ln2 = 0.6931471805599453, shifter = 0x1.8p52 + 1023;
    const dvec z = (mantissa - 1) / (mantissa + 1);
    const dvec ratio = SERIES(z * z, 2 / ln2 / 13, 2 / ln2 / 11, 2 / ln2 / 9, 2 / ln2 / 7, 2 / ln2 / 5,
                              2 / ln2 / 3, 2 / ln2);
    const dvec t = doubles_at_least(doubles_at_most(exponent * (z * ratio + n), splat_double(200)), splat_double(-200));
    const dvec sum = t + shifter, r = (t - (sum - shifter)) * ln2;
    return SERIES(r, 1 / 362880.0, 1 / 40320.0, 1 / 5040.0, 1 / 720.0, 1 / 120.0, 1 / 24.0, 1 / 6.0, 1 / 2.0, 1, 1) *
           (dvec)((ulvec)sum << 52);
}

/* Follows C's `pow` in every special case. In doubles, a result that float32 can hold comes out exactly. */
INLINE vec power(vec x, vec exponent) {
    const int32_t sqrt_half = 0x3f3504f3;
    const ivec is_subnormal = absolute(x) < 0x1p-126f;
    const ivec bits = (ivec)choose(is_subnormal, absolute(x) * 0x1p23f, absolute(x)) - sqrt_half;
    const vec whole = __builtin_convertvector((bits >> 23) - (is_subnormal & 23), vec);
    const vec n = choose(x == 0, splat(-INFINITY), if_less(absolute(x), splat(INFINITY), whole, absolute(x)));
    union widened size = WIDENED((vec)((bits & 0x7fffff) + sqrt_half)), scale = WIDENED(n), factor = WIDENED(exponent);
    UNROLLED(half, 2) size.halves[half] = power_in_doubles(size.halves[half], scale.halves[half], factor.halves[half]);
    const ivec is_whole = rounded(exponent) == exponent, is_odd = is_whole & (rounded(exponent / 2) != exponent / 2);
    const ivec is_one = (exponent == 0) | ((absolute(x) == 1) & (is_whole | (x == 1)));
    const vec magnitude = choose(is_one, splat(1), __builtin_convertvector(size.all, vec));
    const vec y = with_sign_of(magnitude, (vec)((ivec)x & is_odd));
    return choose((x < 0) & (x > -INFINITY) & ~is_whole, splat(NAN), y);
}

/* The remainder with the sign of `a`, for a finite `b` and a quotient below 2^28. Doubles then make it exact. */
INLINE vec small_remainder(vec a, vec b) {
    union widened rest = WIDENED(absolute(a)), divisor = WIDENED(absolute(b));
    UNROLLED(half, 2)
        rest.halves[half] -= truncated_doubles(rest.halves[half] / divisor.halves[half]) * divisor.halves[half];
    return with_sign_of(__builtin_convertvector(rest.all, vec), a);
}
