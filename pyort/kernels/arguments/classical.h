/* The classical models of `ai.onnx.ml`. */
#pragma once

#include "common.h"

/* A leaf leads to itself. `test` is the feature's index times 32, plus the outcomes that are true (see
 * ops/ml/forest.py). */
struct tree_node {
    float threshold;
    uint32_t test, children[2];
};

/* Sums the votes of the leaves that each row reaches, times `share`, plus `base`. Leaves follow the `branches`.
 * With `labels` it also gives the best. One target with two labels is the second's score, and `origin` less it is the
 * first's. `scratch` has FOREST_ROWS * targets doubles for each thread. */
enum { FOREST_ROWS = 64 };

struct forest_arguments {
    const float *x;
    const struct tree_node *nodes;
    const uint32_t *roots;
    const int32_t *vote_starts, *vote_targets;
    const double *vote_weights, *base;
    const int64_t *labels;
    float *out;
    int64_t *out_labels;
    double *scratch;
    int64_t rows, features, trees, branches, targets, columns, only_less_or_equal;
    double share, origin;
};
