/* Building a model in memory, and adding to one. */
#include "conformance.h"

MODEL(negate, g(float[2] x) => (float[2] inner) { inner = Neg(x) })

#define EDITOR api->GetModelEditorApi()

static OrtTensorTypeAndShapeInfo* two_floats(void) {
    OrtTensorTypeAndShapeInfo* info;
    OK(api->CreateTensorTypeAndShapeInfo(&info));
    OK(api->SetTensorElementType(info, ELEMENT(FLOAT)));
    OK(api->SetDimensions(info, SHAPE(2)));
    return info;
}

static OrtValueInfo* value_named(const char* name) {
    return GET(OrtValueInfo*, EDITOR->CreateValueInfo, name,
               GET(OrtTypeInfo*, EDITOR->CreateTensorTypeInfo, two_floats()));
}

/* y = LeakyRelu(input + [10, -20]), with alpha 0.5. */
static OrtModel* built(const char* input, bool is_whole) {
    OrtGraph* graph;
    OK(EDITOR->CreateGraph(&graph));
    if (is_whole) OK(EDITOR->SetGraphInputs(graph, (OrtValueInfo*[]){value_named(input)}, 1));
    OrtValueInfo* outputs[] = {value_named("y")};
    OK(EDITOR->SetGraphOutputs(graph, outputs, 1));
    OK(EDITOR->AddInitializerToGraph(graph, "bias", FLOATS(SHAPE(2), 10, -20), false));
    OK(EDITOR->AddNodeToGraph(
        graph, GET(OrtNode*, EDITOR->CreateNode, "Add", "", "add", NAMES(input, "bias"), 2, NAMES("sum"), 1, NULL, 0)));
    OrtOpAttr* alpha[] = {GET(OrtOpAttr*, api->CreateOpAttr, "alpha", &(float){0.5f}, 1, ORT_OP_ATTR_FLOAT)};
    OK(EDITOR->AddNodeToGraph(
        graph, GET(OrtNode*, EDITOR->CreateNode, "LeakyRelu", "", "leak", NAMES("sum"), 1, NAMES("y"), 1, alpha, 1)));
    CHECK(!outputs[0] && !alpha[0]);
    OrtModel* model = GET(OrtModel*, EDITOR->CreateModel, NAMES(""), (int[]){21}, 1);
    OK(EDITOR->AddGraphToModel(model, graph));
    return model;
}

/* CreateOpAttr makes no tensors, so `value` holds plain numbers. */
ABI(a_constant_takes_its_value_as_numbers) {
    OrtOpAttr* values[] = {GET(OrtOpAttr*, api->CreateOpAttr, "value", &(float){-2}, 1, ORT_OP_ATTR_FLOAT),
                           GET(OrtOpAttr*, api->CreateOpAttr, "value", (float[]){3, 5}, 2, ORT_OP_ATTR_FLOATS)};
    OrtGraph* graph;
    OK(EDITOR->CreateGraph(&graph));
    OK(EDITOR->SetGraphInputs(graph, (OrtValueInfo*[]){value_named("x")}, 1));
    OK(EDITOR->SetGraphOutputs(graph, (OrtValueInfo*[]){value_named("y")}, 1));
    OrtNode* nodes[] = {
        GET(OrtNode*, EDITOR->CreateNode, "Constant", "", "a", NULL, 0, NAMES("a"), 1, values, 1),
        GET(OrtNode*, EDITOR->CreateNode, "Constant", "", "b", NULL, 0, NAMES("b"), 1, values + 1, 1),
        GET(OrtNode*, EDITOR->CreateNode, "Sum", "", "y", NAMES("x", "a", "b"), 3, NAMES("y"), 1, NULL, 0)};
    for (int i = 0; i < 3; i++) OK(EDITOR->AddNodeToGraph(graph, nodes[i]));
    OrtModel* model = GET(OrtModel*, EDITOR->CreateModel, NAMES(""), (int[]){21}, 1);
    OK(EDITOR->AddGraphToModel(model, graph));
    OrtSession* session = GET(OrtSession*, EDITOR->CreateSessionFromModel, shared_env(), model, new_options());
    HOLDS(float, run_xy(session, FLOATS(SHAPE(2), 10, 20)), 11, 23);
}

ABI(a_built_model_runs) {
    OrtModel* model = built("x", true);
    OrtSession* session = GET(OrtSession*, EDITOR->CreateSessionFromModel, shared_env(), model, new_options());
    api->ReleaseModel(model);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(2), 1, 2)), 11, -9);
}

ABI(a_loaded_model_is_extended) {
    size_t size;
    void* bytes = model_bytes(&negate, &size);
    OrtSession* sessions[] = {
        GET(OrtSession*, EDITOR->CreateModelEditorSession, shared_env(), model_path(&negate), new_options()),
        GET(OrtSession*, EDITOR->CreateModelEditorSessionFromArray, shared_env(), bytes, size, new_options())};
    for (int i = 0; i < 2; i++) {
        OrtValue* y = NULL;
        CHECK(GET(int, EDITOR->SessionGetOpsetForDomain, sessions[i], "") == 21);
        SAME_TEXT(GET(char*, api->SessionGetOutputName, sessions[i], 0, default_allocator()), "inner");
        FAILS(ANY_ERROR, try_xy(sessions[i], NULL, FLOATS(SHAPE(2), 1, 2), &y));
        OK(EDITOR->ApplyModelToModelEditorSession(sessions[i], built("inner", false)));
        OK(EDITOR->FinalizeModelEditorSession(sessions[i], new_options(), NULL));
        HOLDS(float, run_xy(sessions[i], FLOATS(SHAPE(2), 1, 2)), 9, -11);
    }
}

ABI(types_are_composed) {
    OrtTypeInfo* tensor = GET(OrtTypeInfo*, EDITOR->CreateTensorTypeInfo, two_floats());
    CHECK(GET(ONNXType, api->GetOnnxTypeFromTypeInfo,
              GET(OrtTypeInfo*, EDITOR->CreateSparseTensorTypeInfo, two_floats())) == ONNX_TYPE_SPARSETENSOR);
    CHECK(GET(ONNXType, api->GetOnnxTypeFromTypeInfo,
              GET(OrtTypeInfo*, EDITOR->CreateMapTypeInfo, ELEMENT(INT64), tensor)) == ONNX_TYPE_MAP);
    CHECK(GET(ONNXType, api->GetOnnxTypeFromTypeInfo, GET(OrtTypeInfo*, EDITOR->CreateSequenceTypeInfo, tensor)) ==
          ONNX_TYPE_SEQUENCE);
    CHECK(GET(ONNXType, api->GetOnnxTypeFromTypeInfo, GET(OrtTypeInfo*, EDITOR->CreateOptionalTypeInfo, tensor)) ==
          ONNX_TYPE_OPTIONAL);
    OrtValueInfo* value = value_named("v");
    SAME_TEXT(GET(const char*, api->GetValueInfoName, value), "v");
    api->ReleaseValueInfo(value);
    api->ReleaseNode(GET(OrtNode*, EDITOR->CreateNode, "Neg", "", "unused", NAMES("a"), 1, NAMES("b"), 1, NULL, 0));
}

#if ORT_API_VERSION >= 25
ABI(a_built_model_is_compiled) {
    needs_version(25);
    const OrtCompileApi* compile = api->GetCompileApi();
    OrtModelCompilationOptions* compilation =
        GET(OrtModelCompilationOptions*, compile->CreateModelCompilationOptionsFromSessionOptions, shared_env(),
            new_options());
    OK(compile->ModelCompilationOptions_SetInputModel(compilation, built("x", true)));
    OK(compile->ModelCompilationOptions_SetOutputModelPath(compilation, scratch_path("built.onnx")));
    OK(compile->CompileModel(shared_env(), compilation));
    HOLDS(float,
          run_xy(GET(OrtSession*, api->CreateSession, shared_env(), scratch_path("built.onnx"), NULL),
                 FLOATS(SHAPE(2), 1, 2)),
          11, -9);
}
#endif
