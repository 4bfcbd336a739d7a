/* What each kernel takes. cffi reads this file too, and every `struct NAME_arguments` declares the kernel NAME.
 *
 * Each field of an argument is 8 bytes, so that replay can patch any of them as a word. Sizes and strides count
 * elements, and list the innermost axis first. A kernel writes only through fields named `out*` and `scratch`. */

enum { MAX_AXES = 6, MAX_OPERANDS = 8, MAX_REGISTERS = 8, ROW_AXES = 4, ATTENTION_KEYS = 128 };

enum element { ELEMENT_FLOAT32, ELEMENT_BOOL, ELEMENT_UINT8, ELEMENT_INT8, ELEMENT_INT32, ELEMENT_INT64 };

/* Of the values a, b and c and the numbers p and q. Truth values are 0 and 1. */
enum operation {
    OP_COPY, OP_AFFINE /* a * p + q */, OP_CLAMP /* a, from p to q */,
    OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MIN, OP_MAX, OP_POW,
    OP_EQUAL, OP_UNEQUAL, OP_LESS, OP_LESS_OR_EQUAL, OP_WHERE /* a ? b : c */,
    OP_ABS, OP_SQRT, OP_FLOOR, OP_CEIL, OP_ROUND, OP_EXP, OP_LOG, OP_SIN, OP_COS, OP_ERF, OP_TANH,
    OP_SIGMOID, OP_SOFTPLUS, OP_GELU, OP_LEAKY /* a < 0 ? a * p : a */, OP_SWISH /* a * sigmoid(a * p) */,
    OP_HARD_SWISH /* a * clamp(a * p + q, 0, 1) */
};

/* A formula's values are numbered: its operands, then its result, then its registers. */
struct instruction {
    int32_t operation, target, a, b, c;
    float p, q;
};

struct operand {
    const void *data;
    int64_t element;
    int64_t strides[MAX_AXES];
};

struct formula {
    const struct instruction *instructions;
    int64_t instruction_count, operand_count;
    struct operand operands[MAX_OPERANDS];
};

/* Finishes a matrix while it is in registers: clamp(value * scale + bias + residual). `scale` and `bias` have one
 * number for each column, and any pointer may be NULL. Then the formula, if it has instructions, rewrites the result
 * while that is in the nearest cache. */
struct epilogue {
    const float *scale, *bias, *residual;
    int64_t residual_stride, clamps;
    double lowest, highest;
    struct formula formula;
};

struct copy_arguments {
    const void *x;
    void *out;
    int64_t item_size;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* Computes in float32. A result of 8-bit integers saturates, and NaN becomes the lowest. */
struct elementwise_arguments {
    void *out;
    int64_t element;
    int64_t sizes[MAX_AXES], result_strides[MAX_AXES];
    struct formula formula;
};

/* One operation in int64, which wraps around. Fails on a division by zero.
 * A float that is out of range becomes the lowest int64, or for a narrower result the lowest int32, as on x86. */
struct integer_elementwise_arguments {
    void *out;
    int64_t element, operation, operand_count;
    int64_t sizes[MAX_AXES], result_strides[MAX_AXES];
    struct operand operands[3];
};

/* out[o, i, :] = table[o, indices[i], :]. Fails on an index that is out of bounds. */
struct gather_arguments {
    const void *table, *indices;
    void *out;
    int64_t index_element, outer, length, count, slice_bytes;
};

/* Lays out matrices [depth, columns] for `gemm`: panels of the tile's width, the last one only as wide as it must be. */
struct pack_arguments {
    const float *x;
    float *out;
    int64_t batches, depth, columns, batch_stride, depth_stride, column_stride;
};

/* A matrix product, or a convolution: a row of `a` is a run of `depth` elements at each of its taps.
 * Batch b has its own panels, and gives the rows from b * batch_rows and the columns from b * batch_columns. */
struct gemm_arguments {
    const float *a, *panels;
    float *out;
    int64_t rows, columns, depth, result_stride;
    int64_t row_sizes[ROW_AXES], row_strides[ROW_AXES], tap_counts[2], tap_strides[2];
    int64_t batches, a_batch_stride, batch_rows, batch_columns;
    struct epilogue epilogue;
};

/* The exact product of (a - a_zero) and (weights - weight_zeros). Panels hold four steps of depth to a lane.
 * The result is int32, or else it is converted to float32 and finished by the epilogue. */
struct integer_gemm_arguments {
    const uint8_t *a, *a_zero;
    const int8_t *panels;
    const int32_t *column_sums, *weight_zeros;
    void *out;
    int64_t rows, columns, depth, a_stride, result_stride, gives_float, has_vnni;
    struct epilogue epilogue;
};

struct dynamic_quantize_arguments {
    const float *x;
    uint8_t *out, *out_zero;
    float *out_scale;
    int64_t count;
};

struct softmax_arguments {
    const float *x;
    float *out;
    int64_t rows, width, gives_logarithm;
};

/* Without `centers` it divides by the root mean square. The epilogue has no residual, and doesn't clamp. */
struct normalize_arguments {
    const float *x;
    float *out;
    int64_t rows, width, result_stride, centers;
    double epsilon;
    struct epilogue epilogue;
};

/* Combines the middle axis of [outer, length, inner] by OP_ADD, OP_MIN or OP_MAX, or by OP_SQRT for the Euclidean norm. */
struct reduce_arguments {
    const float *x;
    float *out;
    int64_t outer, length, inner, operation, averages;
};

struct heads {
    const float *data;
    int64_t batch_stride, head_stride, row_stride;
};

/* softmax(queries keys' * scale + mask) values. A row of `values` must be readable up to a whole number of vectors.
 * If `is_causal`, query i sees the keys up to i + causal_offset. `scratch` has `scratch_size` floats for each thread. */
struct attention_arguments {
    struct heads queries, keys, values, mask;
    float *out, *scratch;
    int64_t result_batch_stride, result_head_stride, result_row_stride, mask_key_stride, scratch_size;
    int64_t batches, heads, heads_per_key, query_count, key_count, depth, value_depth;
    int64_t is_causal, causal_offset, zeroes_masked_rows;
    double scale;
};

enum window_kind { WINDOW_WEIGHTED, WINDOW_MAXIMUM, WINDOW_AVERAGE };

/* A depthwise convolution or a pool, over images whose channels are contiguous. Pairs are (x, y). `weights` is
 * [taps, channels]. An average divides by the number of taps that lie from `counted_from` up to `counted_to`. */
struct window_arguments {
    const float *x, *weights;
    float *out;
    int64_t kind, batches, channels, result_stride, x_strides[3];
    int64_t inputs[2], positions[2], kernel[2], strides[2], dilations[2], begins[2], counted_from[2], counted_to[2];
    struct epilogue epilogue;
};
