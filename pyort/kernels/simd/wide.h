/* Vectors of 64-bit numbers. They are as large as a `vec`, so a cast lets them use its loads and stores. */
#pragma once

#include "vector.h"

enum { WIDE_LANES = LANES / 2 };

typedef double dvec __attribute__((vector_size(LANES * 4)));
typedef int64_t lvec __attribute__((vector_size(LANES * 4)));
typedef uint64_t ulvec __attribute__((vector_size(LANES * 4)));
/* As many doubles as a `vec` has floats. It serves conversions and arithmetic, but no comparison or argument. */
typedef double dvec_pair __attribute__((vector_size(LANES * 8)));

INLINE dvec splat_double(double x) { return x - (dvec){0}; }
INLINE dvec choose_doubles(lvec condition, dvec a, dvec b) { return (dvec)choose((ivec)condition, (vec)a, (vec)b); }
INLINE dvec absolute_doubles(dvec x) { return (dvec)((lvec)x & INT64_MAX); }

/* Gives 1 where the condition holds, and 0 elsewhere. */
INLINE dvec truth_as_doubles(lvec condition) { return (dvec)(condition & (lvec)splat_double(1)); }

/* A product that is rounded by itself, as with `rounded_product`. */
INLINE dvec rounded_product_of_doubles(dvec a, dvec b) { return (dvec)opaque((vec)(a * b)); }

/* `rounded_doubles` rounds to the nearest whole number, and a tie to the even one. */
#if defined(__AVX512F__)
INLINE dvec square_root_of_doubles(dvec x) { return _mm512_sqrt_pd(x); }
INLINE dvec rounded_doubles(dvec x) { return _mm512_roundscale_pd(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
#elif defined(__AVX2__)
INLINE dvec square_root_of_doubles(dvec x) { return _mm256_sqrt_pd(x); }
INLINE dvec rounded_doubles(dvec x) { return _mm256_round_pd(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
#elif defined(__aarch64__)
INLINE dvec square_root_of_doubles(dvec x) { return vsqrtq_f64(x); }
INLINE dvec rounded_doubles(dvec x) { return vrndnq_f64(x); }
#else
INLINE dvec square_root_of_doubles(dvec x) { return (dvec){sqrt(x[0]), sqrt(x[1])}; }

INLINE dvec rounded_doubles(dvec x) {
    const dvec whole_from = splat_double(0x1p52), size = absolute_doubles(x);
    const lvec whole = (lvec)(size + whole_from - whole_from) | ((lvec)x & INT64_MIN);
    return choose_doubles((lvec)(size < whole_from), (dvec)whole, x);
}
#endif

#if defined(__aarch64__)
INLINE dvec floor_of_doubles(dvec x) { return vrndmq_f64(x); }
#else
INLINE dvec floor_of_doubles(dvec x) { return rounded_doubles(x) - truth_as_doubles((lvec)(rounded_doubles(x) > x)); }
#endif
INLINE dvec ceiling_of_doubles(dvec x) { return -floor_of_doubles(-x); }

#if defined(__AVX2__) && !defined(__AVX512F__)
INLINE dvec truncated_doubles(dvec x) { return _mm256_round_pd(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
#else
INLINE dvec truncated_doubles(dvec x) {
    return (dvec)((lvec)floor_of_doubles(absolute_doubles(x)) | ((lvec)x & INT64_MIN));
}
#endif
