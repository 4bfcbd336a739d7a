/* Transcendental functions of vectors. docs/numerics.md states their errors in ULPs. A lane's result never depends on
 * the other lanes. */
#pragma once

#include "vector.h"

#define LOG2_E 1.44269504f

/* Coefficients go from the highest degree down. */
#define POLYNOMIAL(x, ...) polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

INLINE vec polynomial(vec x, const float *coefficients, int count) {
    vec sum = splat(coefficients[0]);
    UNROLLED(index, count - 1) sum = sum * x + coefficients[index + 1];
    return sum;
}

/* x / divisor, for a divisor from 2^-30 to 2^30. One correction makes the product with the inverse the exact quotient,
 * at a third of a division's cost, as long as nothing on the way overflows or underflows. */
INLINE vec quotient(vec x, vec divisor, __attribute__((unused)) vec inverse) {
#if defined(__AVX512F__)
    const __mmask16 is_extreme = _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(x, splat(0), _CMP_NEQ_UQ), absolute(x),
                                                         splat(0x1p-60f), _CMP_LT_OQ) |
                                 _mm512_cmp_ps_mask(absolute(x), splat(0x1p60f), _CMP_GT_OQ);
    if (__builtin_expect(!is_extreme, 1)) {
        const vec guess = x * inverse;
        return _mm512_fnmadd_ps(_mm512_fmsub_ps(guess, divisor, x), inverse, guess);
    }
#endif
    return x / divisor;
}

/* The nearest whole number to a small x, more cheaply than `rounded`. */
INLINE vec nearest_whole(vec x) { return x + 0x1.8p23f - 0x1.8p23f; }

/* 2^(x + lift), for a whole `lift` that brings the sum between -126 and 127. */
INLINE vec lifted_power_of_two(vec x, float lift) {
    const float shifter = 0x1.8p23f + 127 + lift; /* the sum's lowest bits are the nearest whole power's exponent */
    vec sum = x + shifter, r = x - (sum - shifter);
    return POLYNOMIAL(r, 0.00132647265f, 0.00967151243f, 0.0555073374f, 0.240222421f, 0.693146978f, 1) *
           (vec)((uvec)sum << 23);
}

/* e^r, for r within half of ln 2 from 0. */
#define EXPONENTIAL_NEAR_ZERO(r) \
    POLYNOMIAL(r, 0.00138436531f, 0.0083741552f, 0.041668002f, 0.166664313f, 0.499999942f, 1, 1)

/* factor * e^(x + rest), for x from -120 to 90 and a small `rest`. Only the last step may round to a subnormal. */
INLINE vec scaled_exponential(vec factor, vec x, vec rest) {
    const float shifter = 0x1.8p23f + 2 * 127; /* The sum's lowest bits are the exponents of two factors together. */
    const vec sum = x * LOG2_E + shifter, n = sum - shifter, r = x - n * 0.693359375f + (n * 2.12194440e-4f + rest);
    const vec y = factor * EXPONENTIAL_NEAR_ZERO(r);
#if defined(__AVX512F__)
    return _mm512_scalef_ps(y, n);
#else
    const uvec half = (uvec)sum >> 1;
    return y * (vec)(half << 23) * (vec)(((uvec)sum - half) << 23);
#endif
}

/* A result of 0 is chosen and not computed, since masks make it common and processors are slow to underflow. */
INLINE vec exponential(vec x) {
    const vec least = splat(-104), zero = splat(0);
    return if_less(x, least, zero, scaled_exponential(splat(1), if_less(x, least, zero, at_most(x, splat(89))), -zero));
}

/* e^x for an x that is not positive, which takes fewer steps. */
INLINE vec decay(vec x) {
    const float shifter = 0x1.8p23f + 127 + 64; /* The sum's lowest bits are the exponent of 2^(n + 64). */
    const vec sum = x * LOG2_E + shifter, n = sum - shifter, r = x - n * 0.693359375f + n * 2.12194440e-4f;
    const ivec vanishes = x < -104;
    return (vec)((ivec)(EXPONENTIAL_NEAR_ZERO(r) * (vec)((uvec)sum << 23)) & ~vanishes) * 0x1p-64f;
}

INLINE vec logarithm(vec x) {
    static const int32_t SQRT_HALF = 0x3f3504f3;
    ivec is_subnormal = x < 0x1p-126f;
    ivec bits = (ivec)((uvec)choose(is_subnormal, x * 0x1p23f, x) - SQRT_HALF);
    vec n = __builtin_convertvector((bits >> 23) - (is_subnormal & 23), vec);
    vec mantissa = (vec)((bits & 0x7fffff) + SQRT_HALF), z = (mantissa - 1) / (mantissa + 1);
    vec y = 2 * z * POLYNOMIAL(z * z, 0.149360758f, 0.199887635f, 0.333333882f, 1) + n * 0.693147181f;
    y = choose(x > 0, y, choose(x == 0, splat(-INFINITY), splat(NAN)));
    return choose(x == INFINITY, x, y);
}

/* The quotient restores what rounding took from the sum. */
INLINE vec logarithm_of_one_plus(vec x) {
    const vec sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return with_sign_of(logarithm(sum) + (vec)((ivec)lost & (lost == lost)), x);
}

/* (1 + e^x) / 2^23, for x from -70 to 104.7. The power of 2 takes one step to make, and past 104.4 it is infinite. */
INLINE vec one_plus_exponential(vec x) {
    const float shifter = 0x1.8p23f + 127 - 23;
    const vec sum = x * LOG2_E + shifter, n = sum - shifter, r = x - n * 0.693359375f + n * 2.12194440e-4f;
    return EXPONENTIAL_NEAR_ZERO(r) * (vec)((uvec)sum << 23) + 0x1p-23f;
}

/* For x = r - n ln(2) and c = r coth(r / 2), e^-x is 2^n (c - r) / (c + r). That shares the sigmoid's division, and c
 * takes few terms. Both sides are divided by 2^24, to make room for n.
 * From 20 on the result is 1. For a result of 0 the divisor is infinite, as processors are slow to underflow. */
INLINE vec sigmoid(vec x) {
    const float shifter = 0x1.8p23f + 127 - 24;
    x = at_most(at_least(x, splat(-104.7f)), splat(20));
    const vec sum = x * -LOG2_E + shifter, n = sum - shifter, r = x + n * 0.693359375f - n * 2.12194440e-4f;
    const vec c = POLYNOMIAL(r * r, -0.00276597815f, 0.166666176f, 2), top = (vec)((uvec)(c + r) - (24 << 23));
    return top / ((c - r) * (vec)((uvec)sum << 23) + top);
}

INLINE vec hyperbolic_tangent(vec x) {
    vec size = absolute(x);
    vec far = 1 - 0x1p-22f / one_plus_exponential(at_most(2 * size, splat(40)));
    vec near = size * POLYNOMIAL(x * x, -0.00571704653f, 0.0206505884f, -0.0537434984f, 0.133314913f, -0.333332839f, 1);
    return with_sign_of(if_less(size, splat(0.625f), near, far), x);
}

/* Within 4 ULPs, in two thirds of the time. For x = r + n ln(2) / 2 and e = r coth(r) - 1, e^2x is 2^n (1 + e + r) over
 * 1 + e - r, so one quotient serves the whole range. */
INLINE vec rougher_hyperbolic_tangent(vec x) {
    const float shifter = 0x1.8p23f + 127;
    const vec size = at_most(absolute(x), splat(10)), sum = size * (2 * LOG2_E) + shifter, n = sum - shifter;
    const vec r = size - n * (0.693359375f / 2) + n * (2.12194440e-4f / 2), power = (vec)((uvec)sum << 23);
    const vec e = r * r * POLYNOMIAL(r * r, -0.0221278252f, 0.333332352f), less = power - 1, more = power + 1;
    const vec ratio = (more * r + rounded_product(less, e) + less) / (less * r + rounded_product(more, e) + more);
    return with_sign_of(at_most(ratio, splat(1)), x);
}

INLINE vec error_function(vec x) {
    vec t = at_most(absolute(x), splat(4));
    vec near = t * POLYNOMIAL(t * t, 7.8891224e-05f, -0.000802084198f, 0.0051895354f, -0.0268544446f, 0.112836002f,
                              -0.376126271f, 1.12837917f);
    vec far = 1 - lifted_power_of_two(POLYNOMIAL(t, 0.000222948064f, -0.00381229244f, 0.0297863967f, -0.145247051f,
                                                 -0.924585122f, -1.62373298f, -0.00104862868f), 0);
    return with_sign_of(if_less(t, splat(1), near, far), x);
}

/* The normal distribution's tail beyond t is e^(-t^2 / 2) times a smooth function of 1 / (1 + 0.3 t). The square is
 * split, because its rounding would grow in the exponent. */
INLINE vec gelu(vec x) {
    const vec end = splat(14.6f), zero = splat(0), size = absolute(at_most(x, splat(8)));
    const vec t = if_less(size, end, size, zero), s = 1 / (1 + 0.3f * t), high = (vec)((ivec)t & -(1 << 12));
    const vec smooth = POLYNOMIAL(s, 0.0353744594f, -0.155953733f, 0.204205411f, -0.0517122556f, 0.127522671f,
                                  0.100226755f, 0.120704083f, 0.119632525f);
    const vec factor = at_most(x, -t) * if_less(size, end, s * smooth, zero);
    return at_least(x, zero) + scaled_exponential(factor, high * high * -0.5f, (high - t) * (high + t) * 0.5f);
}

/* sin(x + quarters * pi / 2) for |x| up to LARGEST_ANGLE. Pi is split so that products with its first parts are exact,
 * which keeps the digits of results close to 0. */
#define LARGEST_ANGLE 8192.0f
INLINE vec sine(vec x, float quarters) {
    const vec halves = nearest_whole(x * 0.318309886f + quarters / 2), n = halves - quarters / 2;
    const vec r = x - n * 0x1.92p1f - n * 0x1.fb4p-11f - n * 0x1.444p-23f - n * 0x1.68cp-38f - n * 0x1.1a6264p-53f;
    const vec y = r * POLYNOMIAL(r * r, 2.60831598e-06f, -0.000198106907f, 0.00833307859f, -0.166666597f, 1);
    const vec bounded = at_most(at_least(y, splat(-1)), splat(1));
    return (vec)((uvec)bounded ^ (uvec)__builtin_convertvector(halves, ivec) << 31);
}

INLINE vec softplus(vec x) { return at_least(x, splat(0)) + logarithm_of_one_plus(decay(-absolute(x))); }
