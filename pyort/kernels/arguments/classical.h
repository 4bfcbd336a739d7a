/* The classical models of `ai.onnx.ml`, and what prepares their features. */
#pragma once

#include "common.h"

/* A forest compares keys, which are integers in the order of the features' values. A column of keys stands for a
 * feature and for the key that its NaN gets. The key of a float follows from its bits. That of a double is twice the
 * number of the feature's `count` thresholds that are less, plus one if the next equals it. A NaN ends each list of
 * thresholds. */
struct key_column {
    int32_t feature, missing_key, first_threshold, count;
};

/* A node's number is a place in a table of words, and these are the offsets of its fields. A walk goes to the node
 * `next`, or to the one after it if the column's key is above the threshold, so two siblings' fields alternate.
 * A leaf leads to itself, by the column 0, whose keys are the lowest. In place of a threshold it has the number of its
 * first vote, or its one weight as a float. Tree t starts at the node t * NODE_PAIR_WORDS. */
enum { NODE_THRESHOLD = 0, NODE_COLUMN = 2, NODE_NEXT = 4, NODE_PAIR_WORDS = 6 };

/* A leaf with no votes has one for the target after the last. */
struct vote {
    double weight;
    int32_t target, is_last;
};

/* The branches of a tree's narrow top, parents first, which are cheaper to apply to all rows than to walk. */
struct tree_top {
    int32_t first, end, is_whole;
};

enum aggregate { AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX };
enum { FOREST_ROW_STEP = 16 };

/* Aggregates the votes of the leaves that each row reaches, divides by `divisor` and adds `base`. `x` holds doubles if
 * there are `thresholds`, and floats otherwise. Leaves hold their weights if there are `tree_targets`. `block_rows` is
 * 1 or a multiple of FOREST_ROW_STEP, and only the latter needs `tops`. For each row of a block, each thread has
 * targets + 1 doubles and column_count + 2 keys in its `scratch_bytes`. */
struct forest_arguments {
    const void *x;
    const struct key_column *columns;
    const double *thresholds;
    const int32_t *nodes, *tree_targets, *top_nodes;
    const struct tree_top *tops;
    const struct vote *votes;
    const double *base;
    void *out;
    char *scratch;
    int64_t rows, features, column_count, trees, targets, aggregate, element, block_rows, scratch_bytes;
    double divisor;
};

/* Gives the label of each row's first best score. With `out_pairs`, a row has only the second label's score, which wins
 * above `threshold`; the first label's is `origin` less it. */
struct classify_arguments {
    const float *x;
    const int64_t *labels;
    int64_t *out;
    float *out_pairs;
    int64_t rows, width;
    double threshold, origin;
};

enum transform { TRANSFORM_SOFTMAX, TRANSFORM_LOGISTIC, TRANSFORM_SOFTMAX_ZERO, TRANSFORM_PROBIT };

/* Applies a `post_transform` to rows of floats or doubles, and computes in double. */
struct transform_scores_arguments {
    const void *x;
    void *out;
    int64_t rows, width, element, transform;
};

/* Points lie in panels [depth, width], where the width is so many vectors. The last panel is padded. */
enum { POINT_PANEL_VECS = 4, POINT_BLOCK_ROWS = 30 };

/* The squared Euclidean distance from each row to each of `count` points, or its root, in floats or doubles. */
struct distances_arguments {
    const void *x, *panels;
    void *out;
    int64_t rows, count, depth, element, takes_root;
};

enum similarity { SIMILARITY_RBF, SIMILARITY_POLY, SIMILARITY_SIGMOID };

/* The similarities to `count` support vectors from `first` on, times as many weights from `first_weight` on. */
struct vector_span {
    int64_t first, count, first_weight;
};

/* Each of a row's margins adds two spans and its `rho`. For each thread, `scratch` has the similarities of `block_rows`
 * rows to the padded points. */
struct svm_margins_arguments {
    const float *x, *panels, *weights;
    const struct vector_span *spans;
    const double *rho;
    float *out, *scratch;
    int64_t rows, count, depth, margins, similarity, block_rows;
    double gamma, offset, degree;
};

/* Gives the label that wins most pairs of classes, whose first wins if their margin is positive. With `slopes`, it also
 * gives libsvm's probabilities. For those and the votes, each thread has classes * (2 * classes + 2) doubles. */
struct vote_pairs_arguments {
    const float *x, *slopes, *offsets;
    const int64_t *labels;
    int64_t *out;
    float *out_probabilities;
    double *scratch;
    int64_t rows, classes;
};

enum norm { NORM_NONE, NORM_MAX, NORM_L1, NORM_L2 };

/* Divides each row of floats or doubles by its norm, unless that is 0. */
struct unit_rows_arguments {
    const void *x;
    float *out;
    int64_t rows, width, element, norm;
};

/* A hash table with linear probing, which ends with an empty entry. An empty entry's value is -1. The search for a key
 * under a parent starts at the top bits of (key + parent * PARENT_FACTOR) * KEY_FACTOR, which `shift` leaves. */
struct hash_entry {
    int64_t key;
    int32_t parent, value;
};

enum hash_factor { KEY_FACTOR = 0x61C8864680B583EB, PARENT_FACTOR = 0x2545F4914F6CDD1D };

struct hash_table {
    const struct hash_entry *entries;
    int64_t shift;
};

/* Gives the value at each key's position, or the one before the first if the table lacks the key. A key is an int64, or
 * the bits of a double with one zero and one NaN. */
struct translate_arguments {
    const void *x, *values;
    struct hash_table table;
    void *out;
    int64_t count, element, item_size;
};

/* Gives a row of zeros for each key, with a one at its position. It refuses an unknown key if it `is_strict`. */
struct mark_categories_arguments {
    const int64_t *x;
    struct hash_table table;
    float *out;
    int64_t rows, width, result_stride, is_strict;
};

/* Counts the n-grams in each row of tokens. The table is a tree, whose root is 0, and `columns` has each node's column
 * or -1, after a -1 for no node. A count, or 1 if it `is_binary`, is multiplied by the column's weight and its scale,
 * where there are any. The row is divided by its norm, L1 or L2, and multiplied by the matrix [width, targets] if there
 * is one. For each thread, `scratch` has `width` words, and two more for each of the `most_grams` of a row. */
struct count_ngrams_arguments {
    const int64_t *x;
    struct hash_table table;
    const int32_t *columns;
    const float *weights, *scales, *matrix;
    float *out;
    int32_t *scratch;
    int64_t rows, length, width, targets, result_stride, longest_gram, longest_step, most_grams, is_binary, norm;
};
