/* What a graph makes of a custom operator: its inferred types and shapes, its aliases, its versions and its effects. */
#include "conformance.h"

#define CUSTOM(NAME, VERSION, ...) \
    MODEL_(NAME, "onnx", "<ir_version: 10, opset_import: [\"\": 21, \"tests\": " #VERSION "]>" #__VA_ARGS__)

CUSTOM(alone, 1, g(float[n] x) => (float[n] y) { y = tests.Op(x) })
CUSTOM(alone_in_opset_3, 3, g(float[n] x) => (float[n] y) { y = tests.Op(x) })
CUSTOM(then_cast, 1, g(float[n] x) => (float[n] y) { a = tests.Op(x) y = Cast<to = 1>(a) })
CUSTOM(of_unknown_rank, 1, g(float[] x) => (float[] y) { a = tests.Op(x) y = Cast<to = 1>(a) })
CUSTOM(omitting, 1, g(float[n] x) => (float[n] y) { y = tests.Op(x, , x) })
CUSTOM(chained, 1, g(float[n] x) => (float[n] y) { a = Neg(x) b = tests.Op(a) c = tests.Op(b) y = Neg(c) })
CUSTOM(unread, 1, g(float[n] x) => (float[n] y) { a = Abs(x) b = tests.Op(a) y = Neg(x) })
CUSTOM(unread_in_a_loop, 1, g(float[n] x) => (float[n] y) <int64 trips = {3}> {
    a = Loop(trips, , x) <body = b(int64 i, bool go, float[n] v) => (bool on, float[n] w) {
        on = Identity(go) w = Abs(v) u = tests.Op(w) }>
    y = Neg(x) })

static int computations;

static const OrtValue* input_of(OrtKernelContext* context) {
    return GET(const OrtValue*, api->KernelContext_GetInput, context, 0);
}
static OrtValue* output_of(OrtKernelContext* context) {
    return GET(OrtValue*, api->KernelContext_GetOutput, context, 0, SHAPE(2));
}

static OrtStatus* negate(void*, OrtKernelContext* context) {
    float *x = data_of(input_of(context)), *y = data_of(output_of(context));
    for (int i = 0; i < 2; i++) y[i] = -x[i];
    return computations++, NULL;
}

static OrtStatus* create(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void** kernel) {
    return *kernel = NULL, NULL;
}
static void destroy(void*) {}
static const char* name_of(const OrtCustomOp*) { return "Op"; }
static const char* provider_of(const OrtCustomOp*) { return NULL; }
static size_t one(const OrtCustomOp*) { return 1; }
static size_t three(const OrtCustomOp*) { return 3; }
static ONNXTensorElementDataType floats(const OrtCustomOp*, size_t) { return ELEMENT(FLOAT); }
static ONNXTensorElementDataType any_type(const OrtCustomOp*, size_t) { return ELEMENT(UNDEFINED); }
static OrtMemType in_default_memory(const OrtCustomOp*, size_t) { return OrtMemTypeDefault; }
static OrtCustomOpInputOutputCharacteristic first_is_required(const OrtCustomOp*, size_t index) {
    return index ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

static OrtCustomOp op = {
    .version = 18,
    .GetName = name_of,
    .GetExecutionProviderType = provider_of,
    .GetInputType = floats,
    .GetInputTypeCount = one,
    .GetOutputType = floats,
    .GetOutputTypeCount = one,
    .KernelDestroy = destroy,
    .GetInputCharacteristic = first_is_required,
    .GetOutputCharacteristic = first_is_required,
    .GetInputMemoryType = in_default_memory,
    .CreateKernelV2 = create,
    .KernelComputeV2 = negate,
};

static OrtSessionOptions* with_op(const OrtCustomOp* another) {
    OrtSessionOptions* options = new_options();
    OrtCustomOpDomain* domain = GET(OrtCustomOpDomain*, api->CreateCustomOpDomain, "tests");
    OK(api->CustomOpDomain_Add(domain, &op));
    if (another) OK(api->CustomOpDomain_Add(domain, another));
    OK(api->AddCustomOpDomain(options, domain));
    return options;
}

static OrtValue* result_of(const Model* model) {
    return run_xy(open_session(model, with_op(NULL)), FLOATS(SHAPE(2), 1, 2));
}

static OrtTensorTypeAndShapeInfo* input_info(OrtShapeInferContext* context, size_t index) {
    return GET(OrtTensorTypeAndShapeInfo*, api->ShapeInferContext_GetInputTypeShape, context, index);
}

static OrtStatus* infer_doubles(const OrtCustomOp*, OrtShapeInferContext* context) {
    OrtTensorTypeAndShapeInfo* info = input_info(context, 0);
    OK(api->SetTensorElementType(info, ELEMENT(DOUBLE)));
    return api->ShapeInferContext_SetOutputTypeShape(context, 0, info);
}

static OrtStatus* negate_to_doubles(void*, OrtKernelContext* context) {
    CHECK(GET(size_t, api->GetTensorSizeInBytes, output_of(context)) == 2 * sizeof(double));
    for (int i = 0; i < 2; i++) ((double*)data_of(output_of(context)))[i] = -((float*)data_of(input_of(context)))[i];
    return NULL;
}

static void make_doubles(void) {
    op.GetInputType = op.GetOutputType = any_type;
    op.InferOutputShapeFn = infer_doubles, op.KernelComputeV2 = negate_to_doubles;
}

ABI(an_output_has_the_inferred_element_type) {
    make_doubles();
    HOLDS(float, result_of(&then_cast), -1, -2);
    HOLDS(float, result_of(&of_unknown_rank), -1, -2);
}

ABI(an_inferred_type_that_contradicts_the_model_is_refused) {
    OrtSession* session;
    make_doubles();
    FAILS_SAYING(ANY_ERROR, "double", api->CreateSession(shared_env(), model_path(&alone), with_op(NULL), &session));
}

static OrtStatus* infer_from_all_inputs(const OrtCustomOp*, OrtShapeInferContext* context) {
    CHECK(GET(size_t, api->ShapeInferContext_GetInputCount, context) == 3);
    CHECK(GET(size_t, api->GetDimensionsCount, input_info(context, 1)) == 0);
    CHECK(GET(ONNXTensorElementDataType, api->GetTensorElementType, input_info(context, 1)) == ELEMENT(UNDEFINED));
    return api->ShapeInferContext_SetOutputTypeShape(context, 0, input_info(context, 2));
}

ABI(inference_may_ask_for_an_omitted_input) {
    op.GetInputTypeCount = three, op.InferOutputShapeFn = infer_from_all_inputs;
    HOLDS(float, result_of(&omitting), -1, -2);
}

static OrtStatus* give_up(const OrtCustomOp*, OrtShapeInferContext*) { return api->CreateStatus(ORT_FAIL, "not yet"); }

ABI(inference_may_give_up) {
    op.InferOutputShapeFn = give_up;
    HOLDS(float, result_of(&alone), -1, -2);
}

static OrtStatus* expect_the_name(const OrtCustomOp*, OrtShapeInferContext* context) {
    const char* name = NULL;
    OK(api->GetSymbolicDimensions(input_info(context, 0), &name, 1));
    SAME_TEXT(name, "n");
    return computations++, api->ShapeInferContext_SetOutputTypeShape(context, 0, input_info(context, 0));
}

ABI(the_name_of_a_dimension_passes_through_operators_to_inference) {
    op.InferOutputShapeFn = expect_the_name;
    open_session(&chained, with_op(NULL));
    CHECK(computations >= 2);
}

static int live_maps;

static size_t first_aliases_first(int** inputs, int** outputs) {
    *inputs = calloc(1, sizeof(int)), *outputs = calloc(1, sizeof(int));
    return live_maps++, 1;
}
static void release_map(int* inputs, int* outputs) { free(inputs), free(outputs), live_maps--; }

static OrtStatus* double_in_place(void*, OrtKernelContext* context) {
    float* y = data_of(output_of(context));
    computations += y == data_of(input_of(context));
    y[0] *= 2, y[1] *= 2;
    return NULL;
}

static void make_aliasing(void) {
    op.GetAliasMap = first_aliases_first, op.ReleaseAliasMap = release_map, op.KernelComputeV2 = double_in_place;
}

ABI(an_aliased_output_is_the_inputs_buffer) {
    make_aliasing();
    HOLDS(float, result_of(&chained), 4, 8);
    CHECK(computations == 2 && live_maps == 0);
}

PYORT(an_aliased_output_of_the_model_starts_as_a_copy) {
    make_aliasing();
    OrtValue* x = FLOATS(SHAPE(2), 1, 2);
    HOLDS(float, run_xy(open_session(&alone, with_op(NULL)), x), 2, 4);
    HOLDS(float, x, 1, 2);
}

static int version_one(const OrtCustomOp*) { return 1; }
static int version_two(const OrtCustomOp*) { return 2; }
static OrtStatus* refuse(void*, OrtKernelContext*) { return api->CreateStatus(ORT_FAIL, "the older kernel"); }

ABI(an_operator_serves_opsets_past_its_end_version) {
    op.GetStartVersion = op.GetEndVersion = version_one;
    HOLDS(float, result_of(&alone_in_opset_3), -1, -2);
}

PYORT(the_latest_version_that_has_begun_serves) {
    OrtCustomOp newer = op;
    OrtValue *x = FLOATS(SHAPE(2), 1, 2), *y = NULL;
    op.GetStartVersion = op.GetEndVersion = version_one, op.KernelComputeV2 = refuse;
    newer.GetStartVersion = newer.GetEndVersion = version_two;
    HOLDS(float, run_xy(open_session(&alone_in_opset_3, with_op(&newer)), x), -1, -2);
    FAILS_SAYING(ORT_FAIL, "older", try_xy(open_session(&alone, with_op(&newer)), NULL, x, &y));
}

ABI(an_operator_does_not_serve_opsets_before_its_start_version) {
    OrtSession* session;
    op.GetStartVersion = op.GetEndVersion = version_two;
    FAILS(ANY_ERROR, api->CreateSession(shared_env(), model_path(&alone), with_op(NULL), &session));
}

ABI(a_node_whose_output_nobody_reads_runs) {
    HOLDS(float, result_of(&unread), -1, -2);
    CHECK(computations == 1);
    HOLDS(float, result_of(&unread_in_a_loop), -1, -2);
    CHECK(computations == 4);
}
