/* The LSTM that attends to a memory at each step. */
#pragma once

#include "recurrent.h"

/* `layer` describes the LSTM, and has no `gates`. Those come from a row of `x` [steps, batch, features], followed by
 * the `attended` numbers that the step before has found, times `input_panels`. A step's hidden state times
 * `query_panels` is its query. The energy of a place in the memory is tanh(key + query) times `energy_weights`
 * [directions, key_width], with `keys` [directions, batch, places, key_width]. Their softmax over the first
 * `memory_lengths` places, if given, weighs `memory` [batch, places, memory_width]. That sum is what the step finds,
 * or with `attention_panels`, the hidden state and that sum times those. All panels have float32.
 * `scratch` has, for each direction and row: features + attended + 8 * hidden + key_width + memory_width + places.
 * It fails on a length that is out of range. */
struct attending_lstm_arguments {
    struct recurrent_arguments layer;
    const float *x, *input_panels, *query_panels, *attention_panels, *keys, *energy_weights, *memory;
    const int32_t *memory_lengths;
    float *scratch;
    int64_t features, attended, places, key_width, memory_width;
};
