/* What each kernel takes. cffi reads this file too, and every `struct NAME_arguments` declares the kernel NAME.
 *
 * Each field of an argument is 8 bytes, so that replay can patch any of them as a word. Sizes and strides count
 * elements, and list the innermost axis first. A kernel writes only through fields named `out*` and `scratch`.
 *
 * The order in which a kernel adds may follow from its arguments, and never from how threads share the work. With
 * `batch_invariant`, it doesn't follow from the number of rows either. */

enum { MAX_AXES = 6, MAX_OPERANDS = 8, MAX_REGISTERS = 17, ROW_AXES = 4, ATTENTION_KEYS = 128, ATTENTION_HEADER = 16 };

enum element {
    ELEMENT_FLOAT32, ELEMENT_FLOAT64, ELEMENT_FLOAT16, ELEMENT_BOOL,
    ELEMENT_INT8, ELEMENT_INT16, ELEMENT_INT32, ELEMENT_INT64,
    ELEMENT_UINT8, ELEMENT_UINT16, ELEMENT_UINT32, ELEMENT_UINT64, ELEMENT_BFLOAT16
};

/* What an instruction computes from the registers a, b and c and the numbers p and q. Truth values are 0 and 1 in every
 * type. Each step rounds by itself. */
enum operation {
    /* These change the type. A float that int64 can't hold becomes the lowest int64, as on x86. */
    OP_LOAD /* the operand whose number is a */, OP_CONVERT,
    /* These take every type. The bitwise ones take floats only if those are truth values. */
    OP_COPY, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MIN, OP_MAX, OP_ABS, OP_AND, OP_OR, OP_XOR,
    OP_EQUAL, OP_UNEQUAL, OP_LESS, OP_LESS_OR_EQUAL, OP_IS_ZERO, OP_IS_NOT_ZERO, OP_WHERE /* a ? b : c */,
    /* These take int64. */
    OP_MOD /* with the sign of b */, OP_REMAINDER /* with the sign of a */,
    OP_FIT_INT32 /* a, or the lowest int32 if int32 can't hold a */,
    /* These take float32 and float64. */
    OP_SQRT, OP_FLOOR, OP_CEIL, OP_ROUND,
    /* The rest take float32. */
    OP_AFFINE /* a * p + q */, OP_CLAMP /* a, from p to q */, OP_POW, OP_EXP, OP_LOG, OP_SIN, OP_COS, OP_ERF, OP_TANH,
    OP_SIGMOID, OP_SOFTPLUS, OP_GELU, OP_LEAKY /* a < 0 ? a * p : a */, OP_SWISH /* a * sigmoid(a * p) */,
    OP_HARD_SWISH /* a * clamp(a * p + q, 0, 1) */, OP_RELU6_SWISH /* a * clamp(a + 3, 0, 6) / 6 */,
    OP_DIV_BY_NUMBER /* a / p, for a p from 2^-30 to 2^30 */, OP_ROUND_TO_FLOAT16,
    OP_QUANTIZE /* round(a) + q, from p to p + 255, and p for NaN */, OP_DEQUANTIZE /* (a - q) * p */,
    OP_ERF_GELU_DIVIDING /* a * (erf(a / p) + 1), and a factor of 0.5 where q says */,
    OP_ERF_GELU_MULTIPLYING /* the same with a * p */
};

enum halved { HALVED_INPUT, HALVED_GATE, HALVED_PRODUCT };

/* One step of a fused expression. Its `type` is that of its registers: ELEMENT_FLOAT32, ELEMENT_FLOAT64 or
 * ELEMENT_INT64. OP_LOAD and OP_CONVERT read an `element`. The other operations in int64 work on integers of the type
 * `element`, and wrap around as that does. */
struct instruction {
    int32_t operation, type, element, target, a, b, c;
    float p, q;
};

/* The last instruction, and no other, writes this register. In an epilogue it starts as the producer's result. */
enum { RESULT_REGISTER = 0 };

struct operand {
    const void *data;
    int64_t strides[MAX_AXES];
};

/* A fused expression. It `is_wide` if any of its instructions has a type of 64 bits. */
struct expression {
    const struct instruction *instructions;
    int64_t instruction_count, operand_count, is_wide;
    struct operand operands[MAX_OPERANDS];
};

/* value * scale + bias, with two roundings. Each has one number for each column, or is NULL. */
struct stage {
    const float *scale, *bias;
};

enum { MAX_STAGES = 3 };

/* Finishes a matrix while it is in registers: by each stage in turn, and then clamp(value + residual), where `residual`
 * may be NULL. Then the fused expression, if it has instructions, rewrites the result while that is in the nearest
 * cache. The result is float32, except that some products store another `element`. To 8 bits they round it, add
 * `zero_point` and saturate. */
struct epilogue {
    struct stage stages[MAX_STAGES];
    int64_t stage_count;
    const float *residual;
    int64_t residual_stride, clamps, element, zero_point;
    double lowest, highest;
    struct expression expression;
};

struct copy_arguments {
    const void *x;
    void *out;
    int64_t item_size;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* Stores a fused expression's result as an `element`. A float32 that is stored in 8 bits saturates, and NaN becomes the
 * lowest. One that is stored as float16 must have been rounded by the expression. Fails on an integer division by 0. */
struct elementwise_arguments {
    void *out;
    int64_t element;
    int64_t sizes[MAX_AXES], result_strides[MAX_AXES];
    struct expression expression;
};

/* out = table[x], for a table of 256 bytes. The result is contiguous along the innermost axis. */
struct look_up_arguments {
    const uint8_t *x, *table;
    uint8_t *out;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
};

/* Bytes that stand for (data - zero_point) * scale, or floats that stand for themselves. */
struct real_operand {
    const void *data;
    int64_t element, zero_point, strides[MAX_AXES];
    double scale;
};

/* Combines `a`, which has bytes, with `b` by OP_ADD or OP_MUL, divides by `scale` and quantizes. Each step rounds as
 * in a fused expression. The result is contiguous along the innermost axis. */
struct byte_arithmetic_arguments {
    struct real_operand a, b;
    uint8_t *out;
    int64_t operation, element, zero_point, sizes[MAX_AXES], result_strides[MAX_AXES];
    double scale;
};

/* out[o, i, :] = table[o, indices[i], :]. Fails on an index that is out of bounds. */
struct gather_arguments {
    const void *table, *indices;
    void *out;
    int64_t index_element, outer, length, count, slice_bytes;
};

/* out[i] = start + i * step, in integers of 4 or 8 bytes, which wrap around. */
struct range_arguments {
    void *out;
    int64_t item_size, start, step, count;
};

/* Writes to out[0] how many of the `count` elements are not zero. NaN is not zero, and -0 is. */
struct count_nonzero_arguments {
    const void *x;
    int64_t *out;
    int64_t count, item_size, is_float;
};

/* Lists the indices of the elements that are not zero in `out` [rank, found], whose first row is the outermost axis.
 * If `x` has changed since `found` was counted, the list is cut short or filled up with zeros. */
struct nonzero_arguments {
    const void *x;
    int64_t *out;
    int64_t count, item_size, is_float, rank, found;
    int64_t sizes[MAX_AXES];
};

enum resize_transform {
    TRANSFORM_HALF_PIXEL, TRANSFORM_HALF_PIXEL_SYMMETRIC, TRANSFORM_PYTORCH_HALF_PIXEL, TRANSFORM_ALIGN_CORNERS,
    TRANSFORM_ASYMMETRIC, TRANSFORM_TF_HALF_PIXEL_FOR_NN
};

/* ROUNDING_BY_SCALE rounds down to enlarge, and up to shrink. */
enum resize_rounding { ROUNDING_PREFER_FLOOR, ROUNDING_PREFER_CEIL, ROUNDING_FLOOR, ROUNDING_CEIL, ROUNDING_BY_SCALE };

/* Says how an axis of `size` elements is resampled to `count`, at the scale factor * numerator / denominator. `out`
 * gets the indices and `out_weights` their weights, both as [taps, count]. With 1 tap the nearest element is taken, and
 * there are no weights. With 2 the filter is linear, and with 4 it is cubic. Coordinates are float32 unless `size` or
 * `count` is above `longest_in_float32`. Fails if there are outputs and no inputs. */
struct resize_taps_arguments {
    int64_t *out;
    float *out_weights;
    int64_t size, count, taps, transform, rounding, excludes_outside, longest_in_float32, numerator, denominator;
    double factor, coefficient;
};

/* Resamples the middle axis of [outer, length, inner] to `count`, by 2 or 4 taps as `resize_taps` gives them. A result
 * of 8 bits is divided by `scale` and quantized, or if it `truncates`, is rounded towards zero. */
struct interpolate_arguments {
    const float *x, *weights;
    const int64_t *indices;
    void *out;
    int64_t outer, length, inner, count, taps, element, zero_point, truncates;
    double scale;
};

/* Lays out matrices [depth, columns] for `gemm`: panels of the tile's width, the last one only as wide as it must be.
 * `x` holds floats of the type `x_element`, and the panels get them as `element`, which must hold them exactly. Other
 * words of 32 bits pass as float32. In bfloat16 the columns fill pairs of vectors, and a word holds a lane of both. */
struct pack_arguments {
    const void *x;
    void *out;
    int64_t x_element, element, batches, depth, columns, batch_stride, depth_stride, column_stride;
};

enum { SCHEDULE_LISTS = 3 };

/* Lays out matrices of bytes [runs * depth, columns] for `gemm`, each XORed with `flips` to make it signed, and sums
 * their columns. Each run is filled up with zeros to whole steps, and a step keeps `step_depth` bytes of a column
 * together. That is 4 or 8.
 * `out_schedules` may be NULL. matrix/schedule.h describes them. */
struct integer_pack_arguments {
    const uint8_t *x;
    int8_t *out;
    int32_t *out_sums, *out_schedules;
    int64_t batches, runs, depth, columns, batch_stride, depth_stride, column_stride, flips, step_depth;
};

/* Writes a word in which the bits ELEMENT_FLOAT16 and ELEMENT_BFLOAT16 tell whether that type holds all the floats. */
struct exact_halves_arguments {
    const float *x;
    int64_t *out;
    int64_t count;
};

/* Rounds floats to bfloat16, to the nearest and then to even. */
struct narrow_arguments {
    const float *x;
    uint16_t *out;
    int64_t count;
};

/* What a product of bytes takes. It is the exact product of (a - a_zero) and (weights - weight_zeros), plus `bias`.
 * `a` is unsigned, and may be read to the end of each run's last step. Any but `column_sums` may be NULL.
 * With `weight_zeros`, `scratch` has a number for each row of each batch. */
struct integer_factors {
    const uint8_t *a_zero;
    const int32_t *column_sums, *schedules, *weight_zeros, *bias;
    int32_t *scratch;
};

enum { LEAST_BLOCK_DEPTH = 16 };

/* Weights that are (codes - zeros) * scales, where each block of `depth` has a row of both, in whole panels. A word of
 * a column holds codes of 2, 4 or 8 `bits`, the lowest first. Without `zeros`, they are half of the codes' range.
 * With a `code_book`, a weight is its entry times the scale, and the high half of a byte comes first. */
struct weight_blocks {
    const float *scales, *zeros, *code_book;
    int64_t depth, bits;
};

/* What a paired product takes. `direct` is the micro-kernel for the panels, which computes what doesn't suit. Each
 * thread has `scratch_size` floats: PAIRED_HEADER, and then `block_rows` + 4 rows of `a`, each rounded up to 16 floats.
 * Rows are cut into blocks for `threads`, however many take part. */
struct pairing {
    const float *survey;
    float *scratch;
    int64_t direct, block_rows, scratch_size, threads;
};

enum { PAIRED_LEAST_ROWS = 20, PAIRED_MOST_ROWS = 256, PAIRED_HEADER = 1024, MOST_INTEGER_TAPS = 1024 };

/* A matrix product, or a convolution: a row of `a` is a run of `depth` elements at each of its taps. The number of the
 * `micro_kernel` decides the types and the panels' layout, and 0 stands for float32.
 * Batch b gives the rows from b * batch_rows and the columns from b * batch_columns. It has the b-th matrix from
 * `first_matrix` on, or if `matrices` is not 0, matrix b / matrix_repeats % matrices.
 * If it `goes_backwards`, each thread starts with the panels that it would otherwise use last. */
struct gemm_arguments {
    const void *a, *panels;
    void *out;
    int64_t micro_kernel, rows, columns, depth, result_stride;
    int64_t row_sizes[ROW_AXES], row_strides[ROW_AXES], tap_counts[2], tap_strides[2];
    int64_t batches, a_batch_stride, batch_rows, batch_columns, first_matrix, matrices, matrix_repeats;
    int64_t goes_backwards, batch_invariant;
    struct integer_factors integers;
    struct weight_blocks blocks;
    struct pairing pairing;
    struct epilogue epilogue;
};

/* A block's `sum` is that of its steps, and `start` takes half of the codes' range off their products. */
struct rounded_block {
    int32_t start;
    float scale, sum;
};

/* Rounds each block of each row to 127 steps either side of 0, for a product with codes of so many `bits`. A row of
 * `out` has `depth` bytes, and then a `rounded_block` for each block. Within the depth that a word of codes covers, the
 * steps go by their codes' place in a byte, and then by byte. */
struct round_blocks_arguments {
    const float *x;
    int8_t *out;
    int64_t rows, depth, block_depth, bits;
};

/* What a paired product must know of packed panels: the columns' units and then their extra terms, each in whole
 * panels, then the size of most weights, and last the least ratio of a row's 1-norm to its 2-norm that suits them. A
 * column of zeros has the unit 0, and an unsuited panel starts with NaN. */
struct survey_arguments {
    const float *panels;
    float *out;
    int64_t depth, columns, element;
};

enum { WINOGRAD_SHARED_TILES = 96, WINOGRAD_GAP = 16 };

/* Lays out weights [columns, channels, 3, 3] for `winograd`: transformed along each axis by `evaluation` [points, 3],
 * and as the panels of the direct product. */
struct winograd_pack_arguments {
    const float *x, *evaluation;
    float *out, *out_direct;
    int64_t points, channels, columns;
};

/* Judges the direct product's panels, whose depth goes by tap and by channel. `out` gets three rows of whole vectors:
 * how much each channel surely adds to a result's terms, the square of how much it may add to the error, and a first
 * number that is 1 if the weights suit Winograd's method at all. */
struct winograd_survey_arguments {
    const float *panels;
    float *out;
    int64_t taps, channels, columns, element;
};

/* What both kernels of Winograd's method take. Pairs are (x, y). A tile whose pixels don't suit the method, as judged
 * with the `gains` from `winograd_survey`, is computed with the `direct` panels and their `micro_kernel`. */
struct tiled_convolution {
    const float *x, *weights, *direct, *gains;
    float *out;
    int64_t batches, channels, columns, result_stride, x_strides[3], inputs[2], positions[2], begins[2];
    int64_t taps[2], dilations[2], micro_kernel;
    struct epilogue epilogue;
};

/* A 3x3 convolution of stride 1 by Winograd's method, in tiles of `size` x `size` results, where `size` is 2 or 4.
 * Each panel of `weights` holds its (size + 2)^2 transformed matrices in turn.
 * In `scratch`, each thread has `points` floats for up to `block_tiles` tiles, as many from `patches_start` on, and
 * `products` floats from `products_start` on. A few tiles, up to WINOGRAD_SHARED_TILES, take the room of all threads'
 * points and patches together. */
struct winograd_arguments {
    struct tiled_convolution convolution;
    float *scratch;
    int64_t size, block_tiles, points, patches_start, products_start, products;
};

/* A convolution of any kernel by Winograd's method along x, at a stride of 1. A tile is 4 results, a dilation apart.
 * The taps along x are cut into threes, of which the last starts at tap `last_start`. Each of the 6 points has a matrix
 * in each panel, whose depth goes by three, by y and by channel and ends after `depths`. Channels fill whole vectors.
 * Each thread has `scratch_size` floats, for the points and products of `block_tiles` tiles. */
struct line_winograd_arguments {
    struct tiled_convolution convolution;
    float *scratch;
    int64_t y_stride, threes, last_start, depths[6], block_tiles, scratch_size;
};

/* Sends each token to the `count` experts with its highest logits, the first of equal ones. The choices are sorted by
 * expert: `out_starts` has where each expert's begin, and then their number, and `out_tokens` has their tokens.
 * `out_places` [tokens, count] has where each went. `out_shares` are their `shares`, which may be scaled to a sum of 1.
 * `scratch` has tokens * count + experts numbers. Fails on NaN. */
struct route_arguments {
    const float *logits, *shares;
    int64_t *out_starts, *out_tokens, *out_places, *scratch;
    float *out_shares;
    int64_t tokens, experts, count, normalizes;
};

/* Repeats a product for each expert: with its rows, from starts[e] up to starts[e + 1], and with the weights and
 * the bias that follow those of the one before. */
struct experts_gemm_arguments {
    struct gemm_arguments product;
    const int64_t *starts;
    int64_t experts;
};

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

/* Without `centers` it divides by the root mean square. The epilogue has one stage, no residual and no clamp. */
struct normalize_arguments {
    const float *x;
    float *out;
    int64_t rows, width, result_stride, centers;
    double epsilon;
    struct epilogue epilogue;
};

/* Combines the middle axis of [outer, length, inner] by OP_ADD, OP_MIN or OP_MAX, or by OP_SQRT for the Euclidean norm.
 * A `length` of 0 gives 0, or NaN as an average, infinity as a minimum and -infinity as a maximum. */
struct reduce_arguments {
    const float *x;
    float *out;
    int64_t outer, length, inner, operation, averages;
};

/* Sums (x - zero_point) exactly along the middle axis of [outer, length, inner], and multiplies by `scale`. */
struct byte_sums_arguments {
    const uint8_t *x;
    float *out;
    int64_t element, zero_point, outer, length, inner, averages;
    double scale;
};

struct heads {
    const float *data;
    int64_t batch_stride, head_stride, row_stride;
};

/* softmax(queries keys' * scale + mask) values. A row of `values` must be readable up to a whole number of vectors.
 * If `is_causal`, query i sees the keys up to i + causal_offset, or the last `window` of them if that is not 0.
 * `last_keys`, if given, has the last key of each sequence, with which its queries end. `scratch` has `scratch_size`
 * floats for each thread: for a run of scores and a tile of queries, and unless `head_room` is 0, ATTENTION_HEADER
 * and that many more, into which a head's keys and values are copied if they fit.
 * With `zeroes_nan`, weights that would be NaN are 0. A key that a query
 * doesn't see is not read, and with `mask_hides` neither is one whose mask is -inf. */
struct attention_arguments {
    struct heads queries, keys, values, mask;
    const int32_t *last_keys;
    float *out, *scratch;
    int64_t result_batch_stride, result_head_stride, result_row_stride, mask_key_stride, scratch_size;
    int64_t batches, heads, heads_per_key, query_count, key_count, depth, value_depth;
    int64_t is_causal, causal_offset, window, zeroes_masked_rows, zeroes_nan, mask_hides, head_room, batch_invariant;
    double scale;
};

/* Appends new keys and values to caches [batches, key_heads, capacity, depth], where each sequence then ends at its
 * `last_keys`. A cache may be its own past. Turns queries, into `out` [batches, length, heads, depth], and keys by
 * `pairs` angles a position. Fails on a position that is out of range.
 * With `out_wide_keys` and `out_wide_values` [batches, key_heads, total, depth], the caches hold float16, and those
 * two get the positions that are in use as float32. */
struct extend_cache_arguments {
    struct heads queries, keys, values;
    const void *past_keys, *past_values;
    const float *cos, *sin;
    const int32_t *last_keys;
    void *out_keys, *out_values;
    float *out, *out_wide_keys, *out_wide_values;
    int64_t batches, heads, key_heads, length, depth, total, past_capacity, capacity, angle_rows, pairs, is_interleaved;
};

/* A word of weights holds those of four taps in 8 bits, which takes VNNI, or those of two taps in 16 bits. */
enum byte_window_kind { BYTES_BY_FOURS, BYTES_BY_TWOS, BYTES_MAXIMUM };
enum { MOST_BYTE_WINDOW_TAPS = 1024 };

/* A depthwise convolution of unsigned bytes, or a max pool of bytes of the type `element`. Channels are contiguous,
 * pairs are (x, y), and `padding` is the pixel that lies beside the image, with room for whole groups. Sums begin with
 * `starts`. Unless `element` is int32, they are multiplied by `scales`, and quantized.
 * Channels come in groups of four vectors, in which lane 4 i + j of vector v is channel 16 i + 4 v + j. `starts` and
 * `scales` have whole groups, and `weights` has for each group all its words. */
struct byte_window_arguments {
    const uint8_t *x, *padding;
    const int32_t *weights, *starts;
    const float *scales;
    void *out;
    int64_t kind, element, zero_point, batches, channels, x_strides[3];
    int64_t inputs[2], positions[2], kernel[2], strides[2], dilations[2], begins[2];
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

/* Turns the first `pairs` pairs of channels in each row of `depth`, and copies the others. `sizes` counts the rows. A
 * row's position is the sum of its element of `positions`, if given, and of its offset by `counting_strides`.
 * Its angles lie at its offset by `angle_strides`, plus `angle_row_stride` for each position. Fails unless the position
 * is from 0 up to `angle_rows`. */
struct rotate_arguments {
    const float *x, *cos, *sin;
    const void *positions;
    float *out;
    int64_t sizes[MAX_AXES], x_strides[MAX_AXES], result_strides[MAX_AXES];
    int64_t position_strides[MAX_AXES], counting_strides[MAX_AXES], angle_strides[MAX_AXES];
    int64_t position_element, angle_rows, angle_row_stride, depth, pairs, is_interleaved;
};

/* Dequantizes the slices of a table [length, rows, width] that `indices` name. An index out of bounds gives zeros. Each
 * row has a scale for every `block_size` fields. Its fields, and its `zeros` if given, are packed into whole bytes from
 * the lowest bits on. A block takes whole bytes too. */
struct gather_blocks_arguments {
    const uint8_t *table, *zeros;
    const float *scales;
    const void *indices;
    float *out;
    int64_t index_element, count, length, rows, width, block_size, bits;
};
