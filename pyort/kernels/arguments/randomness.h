/* The kernels that draw random numbers. Each call takes a new seed from the system, and fails if it gets none. */
#pragma once

#include "common.h"

/* From the standard normal distribution, or else multiples of 2^-24 from 0 up to 1. */
struct random_arguments {
    float *out;
    int64_t count, is_normal;
};

/* For each of the `draws` [rows, count] from 0 up to 1, the class in whose share of its row of `shares` it falls.
 * `scratch` has `classes` doubles for each thread. Fails unless each row has a positive sum. */
struct choose_classes_arguments {
    const float *shares, *draws;
    int64_t *out;
    double *scratch;
    int64_t rows, classes, count;
};
