/* Custom operators, and what their kernels can call. */
#include <stddef.h>

#include "conformance.h"

MODEL(summing, <ir_version: 10, opset_import: ["": 21, "tests": 1]> g(float[n] x) => (float[n] y) <float[3] w = {10,
        20, 30}> {
    [adder] a = tests.Sum<scale = 2.0, count = 3, label = "text", weights = [0.5, 1.5], axes = [4, 5, 6], names = ["a",
        "bc"], table = float[2] {7, 8}>(x, w, x)
    y = Neg(a) })
MODEL(omitting, <ir_version: 10, opset_import: ["": 21, "tests": 1]> g(float[3] x) => (float[3] y) { y = tests.Sum(x, ,
        x) })
MODEL(shaping, <ir_version: 10, opset_import: ["": 21, "tests": 1]> g(float[3] x) => (float[] y) { a = tests.Sum<count
        = 3>(x, x, x) y = Concat<axis = 0>(a, a) })
MODEL(mistyped, <ir_version: 10, opset_import: ["": 21, "tests": 1]> g(int64[3] x) => (float[3] y) { y = tests.Sum(x,
        x, x) })

static int live_kernels, inferences;
static OrtStatus* (*on_create)(const OrtKernelInfo*);
static OrtStatus* (*on_compute)(OrtKernelContext*);

static const char* name_of(const OrtCustomOp*) { return "Sum"; }
static const char* provider_of(const OrtCustomOp*) { return NULL; }
static ONNXTensorElementDataType floats(const OrtCustomOp*, size_t) { return ELEMENT(FLOAT); }
static size_t three(const OrtCustomOp*) { return 3; }
static size_t one(const OrtCustomOp*) { return 1; }
static int yes(const OrtCustomOp*) { return 1; }
static OrtMemType in_default_memory(const OrtCustomOp*, size_t) { return OrtMemTypeDefault; }
static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; }
static OrtCustomOpInputOutputCharacteristic by_place(const OrtCustomOp*, size_t index) {
    return (OrtCustomOpInputOutputCharacteristic)index;
}
static void destroy(void*) { live_kernels--; }

static OrtStatus* create_v2(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
    *kernel = &live_kernels;
    OrtStatus* status = on_create ? on_create(info) : NULL;
    live_kernels += !status;
    return status;
}

static OrtStatus* compute_v2(void*, OrtKernelContext* context) {
    if (on_compute) return on_compute(context);
    CHECK(GET(size_t, api->KernelContext_GetOutputCount, context) == 1);
    float* y = memset(data_of(GET(OrtValue*, api->KernelContext_GetOutput, context, 0, SHAPE(3))), 0, 12);
    for (size_t index = 0; index < GET(size_t, api->KernelContext_GetInputCount, context); index++) {
        const OrtValue* input = GET(const OrtValue*, api->KernelContext_GetInput, context, index);
        for (int i = 0; input && i < 3; i++) y[i] += ((float*)data_of(input))[i];
    }
    return NULL;
}

static void* create_v1(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*) {
    return live_kernels++, &live_kernels;
}
static void compute_v1(void* kernel, OrtKernelContext* context) { OK(compute_v2(kernel, context)); }

static OrtCustomOp op = {
    .version = 18,
    .GetName = name_of,
    .GetExecutionProviderType = provider_of,
    .GetInputType = floats,
    .GetInputTypeCount = three,
    .GetOutputType = floats,
    .GetOutputTypeCount = one,
    .KernelDestroy = destroy,
    .GetInputCharacteristic = by_place,
    .GetOutputCharacteristic = required,
    .GetInputMemoryType = in_default_memory,
    .GetVariadicInputMinArity = yes,
    .GetVariadicInputHomogeneity = yes,
    .GetVariadicOutputMinArity = yes,
    .GetVariadicOutputHomogeneity = yes,
    .CreateKernelV2 = create_v2,
    .KernelComputeV2 = compute_v2,
};

__attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                    const OrtApiBase* base) {
    CHECK(base->GetApi(17));
    OrtCustomOpDomain* domain = GET(OrtCustomOpDomain*, api->CreateCustomOpDomain, "tests");
    OK(api->CustomOpDomain_Add(domain, &op));
    return api->AddCustomOpDomain(options, domain);
}

static OrtSession* open_custom(const Model* model) {
    OrtSessionOptions* options = new_options();
    OK(api->RegisterCustomOpsUsingFunction(options, "RegisterCustomOps"));
    return open_session(model, options);
}

static void sums(OrtSession* session) { HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, 2, 3)), -12, -24, -36); }

ABI(variadic_and_optional_inputs_reach_the_kernel) {
    OrtSession* session = open_custom(&summing);
    sums(session);
    api->ReleaseSession(session);
    CHECK(live_kernels == 0);
    HOLDS(float, run_xy(open_custom(&omitting), FLOATS(SHAPE(3), 1, 2, 3)), 2, 4, 6);
    api->ReleaseCustomOpDomain(GET(OrtCustomOpDomain*, api->CreateCustomOpDomain, "unused"));
}

ABI(an_old_struct_is_read_only_as_far_as_its_version) {
    op.version = 8, op.CreateKernel = create_v1, op.KernelCompute = compute_v1, op.GetInputCharacteristic = required;
    memset(&op.GetInputMemoryType, 0x5A, sizeof op - offsetof(OrtCustomOp, GetInputMemoryType));
    sums(open_custom(&summing));
}

ABI(a_node_that_does_not_fit_its_operator_is_refused) {
    OrtSessionOptions* options = new_options();
    OrtSession* session;
    FAILS_SAYING(ANY_ERROR, "Sum", api->CreateSession(shared_env(), model_path(&summing), options, &session));
    OK(RegisterCustomOps(options, api_base));
    FAILS(ORT_INVALID_GRAPH, api->CreateSession(shared_env(), model_path(&mistyped), options, &session));
}

static OrtStatus* refuse_to_create(const OrtKernelInfo*) { return api->CreateStatus(ORT_FAIL, "no vocabulary"); }
static OrtStatus* refuse_to_compute(OrtKernelContext*) { return api->CreateStatus(ORT_INVALID_ARGUMENT, "too long"); }

ABI(a_kernels_error_is_the_status_and_the_session_goes_on) {
    OrtSession *session = open_custom(&summing), *other;
    OrtValue* y = NULL;
    on_compute = refuse_to_compute;
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "too long", try_xy(session, NULL, FLOATS(SHAPE(3), 1, 2, 3), &y));
    on_compute = NULL, on_create = refuse_to_create;
    sums(session);
    OrtSessionOptions* options = new_options();
    OK(RegisterCustomOps(options, api_base));
    FAILS_SAYING(ANY_ERROR, "no vocabulary", api->CreateSession(shared_env(), model_path(&summing), options, &other));
    api->ReleaseSession(session);
    CHECK(live_kernels == 0);
}

#define TEXT(FUNCTION, ...)                                        \
    ({                                                             \
        static char text_[64];                                     \
        OK(FUNCTION(__VA_ARGS__, text_, &(size_t){sizeof text_})); \
        text_;                                                     \
    })

static OrtStatus* read_info(const OrtKernelInfo* original) {
    OrtKernelInfo* info = GET(OrtKernelInfo*, api->CopyKernelInfo, original);
    CHECK(GET(float, api->KernelInfoGetAttribute_float, info, "scale") == 2 &&
          GET(int64_t, api->KernelInfoGetAttribute_int64, info, "count") == 3);
    FAILS(ORT_FAIL, api->KernelInfoGetAttribute_float(info, "absent", &(float){0}));
    FAILS(ORT_FAIL, api->KernelInfoGetAttribute_float(info, "count", &(float){0}));
    size_t size = 2;
    FAILS(ORT_INVALID_ARGUMENT, api->KernelInfoGetAttribute_string(info, "label", (char[2]){0}, &size));
    CHECK(size == 5);
    SAME_TEXT(TEXT(api->KernelInfoGetAttribute_string, info, "label"), "text");
    float weights[2];
    OK(api->KernelInfoGetAttributeArray_float(info, "weights", weights, &(size_t){2}));
    OK(api->KernelInfoGetAttributeArray_int64(info, "axes", NULL, &size));
    CHECK(weights[1] == 1.5f && size == 3);
#if ORT_API_VERSION >= 25
    char** names;
    CHECK(GET(size_t, api->KernelInfoGetAttributeArray_string, info, "names", default_allocator(), &names) == 2 &&
          !strcmp(names[1], "bc"));
#endif
    HOLDS(float, GET(OrtValue*, api->KernelInfoGetAttribute_tensor, info, "table", default_allocator()), 7, 8);
    CHECK(GET(size_t, api->KernelInfo_GetInputCount, info) == 3 &&
          GET(size_t, api->KernelInfo_GetOutputCount, info) == 1);
    SAME_TEXT(TEXT(api->KernelInfo_GetInputName, info, 1), "w");
    SAME_TEXT(TEXT(api->KernelInfo_GetOutputName, info, 0), "a");
    SAME_TEXT(TEXT(api->KernelInfo_GetNodeName, info), "adder");
    SAME_TEXT(TEXT(api->KernelInfo_GetOperatorType, info), "Sum");
    SAME_TEXT(TEXT(api->KernelInfo_GetOperatorDomain, info), "tests");
    CHECK(GET(int, api->KernelInfo_GetOperatorSinceVersion, info) == 1);
    CHECK(GET(ONNXType, api->GetOnnxTypeFromTypeInfo, GET(OrtTypeInfo*, api->KernelInfo_GetInputTypeInfo, info, 0)) ==
          ONNX_TYPE_TENSOR);
    CHECK(GET(ONNXType, api->GetOnnxTypeFromTypeInfo, GET(OrtTypeInfo*, api->KernelInfo_GetOutputTypeInfo, info, 0)) ==
          ONNX_TYPE_TENSOR);
    int is_constant;
    HOLDS(float, GET(const OrtValue*, api->KernelInfoGetConstantInput_tensor, info, 1, &is_constant), 10, 20, 30);
    OK(api->KernelInfoGetConstantInput_tensor(info, 0, &is_constant, &(const OrtValue*){NULL}));
    CHECK(!is_constant && GET(const OrtLogger*, api->KernelInfo_GetLogger, info));
    api->ReleaseKeyValuePairs(GET(OrtKeyValuePairs*, api->KernelInfo_GetConfigEntries, info));
    api->ReleaseAllocator(GET(OrtAllocator*, api->KernelInfoGetAllocator, info, OrtMemTypeDefault));
    api->ReleaseKernelInfo(info);
    return NULL;
}

ABI(a_kernel_reads_its_node) {
    on_create = read_info;
    sums(open_custom(&summing));
    CHECK(live_kernels == 1);
}

static OrtOp* leaky;

static OrtStatus* create_leaky(const OrtKernelInfo* info) {
    OrtOpAttr* alpha = GET(OrtOpAttr*, api->CreateOpAttr, "alpha", &(float){0.5f}, 1, ORT_OP_ATTR_FLOAT);
    OrtOpAttr* ignored = GET(OrtOpAttr*, api->CreateOpAttr, "unknown", &(int64_t){1}, 1, ORT_OP_ATTR_INT);
    OK(api->CreateOp(info, "LeakyRelu", "", 16, NAMES("T"), (ONNXTensorElementDataType[]){ELEMENT(FLOAT)}, 1,
                     (const OrtOpAttr*[]){alpha, ignored}, 2, 1, 1, &leaky));
    api->ReleaseOpAttr(alpha);
    return NULL;
}

static void count_visit(void* visits, size_t index) { ((int*)visits)[index]++; }

static OrtStatus* use_context(OrtKernelContext* context) {
    int visits[101] = {0};
    for (size_t batches = 0; batches < 8; batches += 7)
        OK(api->KernelContext_ParallelFor(context, count_visit, 101, batches, visits));
    for (int i = 0; i < 101; i++) CHECK(visits[i] == 2);
    OrtAllocator* allocator = GET(OrtAllocator*, api->KernelContext_GetAllocator, context, cpu_memory());
    void* scratch = GET(void*, api->KernelContext_GetScratchBuffer, context, cpu_memory(), 100);
    ((char*)scratch)[99] = 1;
    OK(api->AllocatorFree(allocator, scratch));
    api->ReleaseAllocator(allocator);
    OK(api->Logger_LogMessage(GET(const OrtLogger*, api->KernelContext_GetLogger, context), ORT_LOGGING_LEVEL_WARNING,
                              "from a kernel", "a.c", 1, "f"));
    const OrtValue* x = GET(const OrtValue*, api->KernelContext_GetInput, context, 0);
    OrtValue* y = GET(OrtValue*, api->KernelContext_GetOutput, context, 0, SHAPE(3));
    return api->InvokeOp(context, leaky, &x, 1, &y, 1);
}

ABI(a_kernel_uses_threads_memory_the_log_and_built_in_operators) {
    static Log log;
    on_create = create_leaky, on_compute = use_context;
    OrtSessionOptions* options = new_options();
    OK(RegisterCustomOps(options, api_base));
    OK(api->SetIntraOpNumThreads(options, 2));
    OK(api->SetSessionLogId(options, "mine"));
    OK(api->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_WARNING));
    OK(api->SetUserLoggingFunction(options, record_line, &log));
    HOLDS(float, run_xy(open_session(&summing, options), FLOATS(SHAPE(3), 1, -2, 3)), -1, 1, -3);
    CHECK(strstr(log.text, "mine: from a kernel"));
    api->ReleaseOp(leaky);
}

static OrtStatus* infer(const OrtCustomOp*, OrtShapeInferContext* context) {
    int64_t count;
    CHECK(GET(size_t, api->ShapeInferContext_GetInputCount, context) == 3);
    CHECK(GET(size_t, api->ReadOpAttr, GET(const OrtOpAttr*, api->ShapeInferContext_GetAttribute, context, "count"),
              ORT_OP_ATTR_INT, &count, 8) == 8 &&
          count == 3);
    inferences++;
    return api->ShapeInferContext_SetOutputTypeShape(
        context, 0, GET(OrtTensorTypeAndShapeInfo*, api->ShapeInferContext_GetInputTypeShape, context, 0));
}

ABI(an_inferred_shape_is_used_downstream) {
    op.InferOutputShapeFn = infer;
    const OrtTypeInfo* type = GET(OrtTypeInfo*, api->SessionGetOutputTypeInfo, open_custom(&shaping), 0);
    const OrtTensorTypeAndShapeInfo* shape = GET(const OrtTensorTypeAndShapeInfo*, api->CastTypeInfoToTensorInfo, type);
    CHECK(inferences > 0 && GET(size_t, api->GetTensorShapeElementCount, shape) == 6);
}

ABI(a_library_without_operators_is_refused) {
    void* library;
    FAILS_SAYING(ANY_ERROR, "absent.so", api->RegisterCustomOpsLibrary_V2(new_options(), "/absent.so"));
    FAILS_SAYING(ANY_ERROR, "RegisterCustomOps", api->RegisterCustomOpsLibrary(new_options(), "libm.so.6", &library));
    FAILS(ORT_FAIL, api->EnableOrtCustomOps(new_options()));
}
