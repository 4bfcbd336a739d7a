/* The recurrent layers. */
#pragma once

#include "matrix.h"

enum cell { CELL_RNN, CELL_GRU, CELL_GRU_RESETTING_FIRST, CELL_LSTM };

enum gate_function {
    GATE_SIGMOID, GATE_TANH, GATE_RELU, GATE_AFFINE, GATE_LEAKYRELU, GATE_THRESHOLDEDRELU, GATE_SCALEDTANH,
    GATE_HARDSIGMOID, GATE_ELU, GATE_SOFTSIGN, GATE_SOFTPLUS
};

struct gate_activation {
    int64_t function;
    double alpha, beta;
};

/* What a cell has if it `is_given`. Otherwise it has the usual activations, and none of the rest. Activations go by
 * direction, and `peepholes` [directions, 3 * hidden] may be NULL. */
struct cell_options {
    int64_t is_given, couples_gates;
    struct gate_activation activations[2][3];
    const float *peepholes;
    double clip;
};

/* A recurrent layer. `gates` [steps, batch, directions, gates * hidden] is the input's share, with its bias, and
 * `panels` has a matrix for each direction and gate. `out_hidden` and `out_memory` [directions, batch, hidden] come
 * with the initial states. `out` is [steps, directions, batch, hidden], and `scratch` [directions, batch, (gates + 3) *
 * hidden + RECURRENT_GAP]. Fails on a length that is out of range.
 * With `scales` [directions, gates * hidden], an LSTM's weights have 8 bits, and each step quantizes the hidden states
 * of the sequences that have not ended. A `shortcut` by spans then has a scratch for each direction, and serves a batch
 * of up to its `block_rows`. */
struct recurrent_arguments {
    const float *gates, *panels, *bias, *scales;
    const int32_t *lengths;
    float *out, *out_hidden, *out_memory, *scratch;
    int64_t cell, steps, batch, hidden, directions, is_reversed, micro_kernel, batch_invariant;
    struct integer_factors integers;
    struct shortcut_inputs shortcut;
    struct cell_options options;
};

/* It keeps the rows of a wide layer out of one set of the cache. */
enum { RECURRENT_GAP = 16 };
