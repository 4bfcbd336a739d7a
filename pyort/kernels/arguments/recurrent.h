/* The recurrent layers. */
#pragma once

#include "matrix.h"

enum cell { CELL_RNN, CELL_GRU, CELL_GRU_RESETTING_FIRST, CELL_LSTM };

/* A recurrent layer with its usual activations. `gates` [directions, steps, batch, gates * hidden] is the input's
 * share, without its bias. Its `gate_strides` are those of the batch, which the steps continue, and of the directions.
 * `out_hidden` and `out_memory` [directions, batch, hidden] come with the initial states. `out` is [steps, directions,
 * batch, hidden], and `scratch` [directions, batch, (gates + 2) * hidden]. Fails on a length that is out of range.
 * With `scales` [directions, gates * hidden], an LSTM's weights have 8 bits, and each step quantizes the hidden states
 * of the sequences that have not ended. There is then no `bias`, and `scratch` has RECURRENT_SLACK more floats. */
struct recurrent_arguments {
    const float *gates, *panels, *input_bias, *bias, *scales;
    const int32_t *lengths;
    float *out, *out_hidden, *out_memory, *scratch;
    int64_t cell, steps, batch, hidden, directions, is_reversed, micro_kernel, batch_invariant, gate_strides[2];
    struct integer_factors integers;
};

enum { RECURRENT_SLACK = 2 };
