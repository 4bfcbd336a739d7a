/* Writing and loading models with compiled nodes, with the plugin in ../plugin. */
#include <unistd.h>

#include "conformance.h"

MODEL(plain, g(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { a = Abs(x) y = Sub(a, w) })

#define COMPILE api->GetCompileApi()

static OrtModelCompilationOptions* compilation_of(const Model* model, const OrtSessionOptions* options) {
    OrtModelCompilationOptions* compilation = GET(
        OrtModelCompilationOptions*, COMPILE->CreateModelCompilationOptionsFromSessionOptions, shared_env(), options);
    OK(COMPILE->ModelCompilationOptions_SetInputModelPath(compilation, model_path(model)));
    return compilation;
}

static OrtSession* open_path(const char* path, const OrtSessionOptions* options) {
    return GET(OrtSession*, api->CreateSession, shared_env(), path, options);
}
static void runs_plain(OrtSession* session) { HOLDS(float, run_xy(session, FLOATS(SHAPE(3), -1, -1, 5)), 0, -1, 2); }

ABI(a_model_with_nothing_to_compile_is_written_or_refused) {
    const char* path = scratch_path("plain_ctx.onnx");
    OrtModelCompilationOptions* compilation = compilation_of(&plain, new_options());
    OK(COMPILE->ModelCompilationOptions_SetOutputModelPath(compilation, path));
    OK(COMPILE->ModelCompilationOptions_SetGraphOptimizationLevel(compilation, ORT_ENABLE_BASIC));
    OK(COMPILE->ModelCompilationOptions_SetFlags(compilation, OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED));
    FAILS(ORT_FAIL, COMPILE->CompileModel(shared_env(), compilation));
    CHECK(access(path, F_OK) != 0);
    OK(COMPILE->ModelCompilationOptions_SetFlags(compilation, OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS));
    OK(COMPILE->ModelCompilationOptions_SetOutputModelExternalInitializersFile(compilation, "plain_weights.bin", 0));
    OK(COMPILE->CompileModel(shared_env(), compilation));
    runs_plain(open_path(path, NULL));
    FAILS(ORT_FAIL, COMPILE->CompileModel(shared_env(), compilation));
    COMPILE->ReleaseModelCompilationOptions(compilation);
}

typedef struct {
    char bytes[4096];
    size_t size;
} Written;

static OrtStatus* append(void* state, const void* bytes, size_t size) {
    Written* written = state;
    memcpy(written->bytes + written->size, bytes, size);
    written->size += size;
    return NULL;
}

static OrtStatus* locate(void* state, const char* name, const OrtValue* value, const OrtExternalInitializerInfo* before,
                         OrtExternalInitializerInfo** out) {
    CHECK(!before && !strcmp(name, "w"));
    OK(append(state, data_of(value), 12));
    OK(api->CreateExternalInitializerInfo("discarded", 0, 12, out));
    api->ReleaseExternalInitializerInfo(*out);
    OK(api->CreateExternalInitializerInfo("weights", 0, 12, out));
    SAME_TEXT(api->ExternalInitializerInfo_GetFilePath(*out), "weights");
    CHECK(api->ExternalInitializerInfo_GetFileOffset(*out) == 0 &&
          api->ExternalInitializerInfo_GetByteSize(*out) == 12);
    return NULL;
}

static OrtSession* open_with_weights(const void* model, size_t size, char* weights, size_t weights_size) {
    OrtSessionOptions* options = new_options();
    OK(api->AddExternalInitializersFromFilesInMemory(options, NAMES("weights"), &weights, &weights_size, 1));
    return GET(OrtSession*, api->CreateSessionFromArray, shared_env(), model, size, options);
}

ABI(the_callers_functions_take_the_model_and_its_initializers) {
    static Written model, weights;
    OrtModelCompilationOptions* compilation = compilation_of(&plain, new_options());
    OK(COMPILE->ModelCompilationOptions_SetOutputModelWriteFunc(compilation, append, &model));
    OK(COMPILE->ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(compilation, locate, &weights));
    OK(COMPILE->CompileModel(shared_env(), compilation));
    runs_plain(open_with_weights(model.bytes, model.size, weights.bytes, weights.size));
}

#if ORT_API_VERSION >= 32
#include "with_plugin.h"

MODEL(chain, g(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { a = Mul(x, w) b = Add(a, x) y = Neg(b) })

static void runs_chain(OrtSession* session) { HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, -1, 2)), -2, 3, -8); }
static OrtSessionOptions* fusing(void) { return with_provider("TestFusing", NULL, NULL); }

ABI(a_model_and_its_initializers_go_to_buffers) {
    needs_version(31);
    void *model, *weights;
    size_t size, weights_size, source_size;
    OrtModelCompilationOptions* compilation =
        GET(OrtModelCompilationOptions*, COMPILE->CreateModelCompilationOptionsFromSessionOptions, shared_env(),
            new_options());
    void* source = model_bytes(&plain, &source_size);
    OK(COMPILE->ModelCompilationOptions_SetInputModelFromBuffer(compilation, source, source_size));
    OK(COMPILE->ModelCompilationOptions_SetOutputModelBuffer(compilation, default_allocator(), &model, &size));
    OK(COMPILE->ModelCompilationOptions_SetOutputModelExternalInitializersBuffer(
        compilation, "weights", 0, default_allocator(), &weights, &weights_size));
    OK(COMPILE->ModelCompilationOptions_SetOutputModelExternalInitializersAlignment(compilation, 64, 0));
    OK(COMPILE->CompileModel(shared_env(), compilation));
    CHECK(weights_size == 12);
    runs_plain(open_with_weights(model, size, weights, weights_size));
}

ABI(session_options_write_a_context_model_once) {
    for (int embeds = 0; embeds < 2; embeds++) {
        const char* path = scratch_path(embeds ? "embedded.onnx" : "apart.onnx");
        OrtSessionOptions* options = fusing();
        OrtSession* refused;
        OK(api->AddSessionConfigEntry(options, "ep.context_enable", "1"));
        OK(api->AddSessionConfigEntry(options, "ep.context_embed_mode", embeds ? "1" : "0"));
        OK(api->AddSessionConfigEntry(options, "ep.context_file_path", path));
        runs_chain(open_session(&chain, options));
        FAILS(ORT_FAIL, api->CreateSession(shared_env(), model_path(&chain), options, &refused));
        runs_chain(open_path(path, fusing()));
        CHECK(noted("loaded a context") == embeds + 1);
        FAILS(ANY_ERROR, api->CreateSession(shared_env(), path, NULL, &refused));
    }
}

ABI(a_context_model_states_what_it_is_compatible_with) {
    const char* path = scratch_path("chain.onnx");
    OrtModelCompilationOptions* compilation = compilation_of(&chain, fusing());
    OK(COMPILE->ModelCompilationOptions_SetOutputModelPath(compilation, path));
    OK(COMPILE->ModelCompilationOptions_SetEpContextEmbedMode(compilation, true));
    OK(COMPILE->CompileModel(shared_env(), compilation));
    SAME_TEXT(GET(char*, api->GetCompatibilityInfoFromModel, path, "TestFusing", default_allocator()), "format 1");
    size_t size;
    void* source = model_bytes(&chain, &size);
    CHECK(!GET(char*, api->GetCompatibilityInfoFromModelBytes, source, size, "TestFusing", default_allocator()));
    const OrtEpDevice* device = plugin_device("TestFusing");
    CHECK(GET(OrtCompiledModelCompatibility, api->GetModelCompatibilityForEpDevices, &device, 1, "format 2") ==
          OrtCompiledModelCompatibility_EP_UNSUPPORTED);
    OrtSessionOptions* options = fusing();
    OrtSession* refused;
    OK(api->AddSessionConfigEntry(options, "session.disable_model_compile", "1"));
    runs_chain(open_path(path, options));
    FAILS(ORT_MODEL_REQUIRES_COMPILATION, api->CreateSession(shared_env(), model_path(&chain), options, &refused));
}

static OrtStatus* keep(void* state, const char*, const void* bytes, size_t size) { return append(state, bytes, size); }

static OrtStatus* give_back(void* state, const char*, OrtAllocator* allocator, void** bytes, size_t* size) {
    Written* kept = state;
    *bytes = memcpy(allocator->Alloc(allocator, *size = kept->size), kept->bytes, kept->size);
    return NULL;
}

PYORT(the_callers_functions_keep_what_was_compiled) {
    static Written model, compiled;
    OrtModelCompilationOptions* compilation = compilation_of(&chain, fusing());
    OK(COMPILE->ModelCompilationOptions_SetOutputModelWriteFunc(compilation, append, &model));
    OK(COMPILE->ModelCompilationOptions_SetEpContextBinaryInformation(compilation, "/nowhere", "chain.onnx"));
    OK(COMPILE->ModelCompilationOptions_SetEpContextDataWriteFunc(compilation, keep, &compiled));
    OK(COMPILE->ModelCompilationOptions_SetWeightlessEnabled(compilation, true));
    OK(COMPILE->ModelCompilationOptions_SetWeightlessMode(compilation, OrtWeightlessSupport_ALL));
    OK(COMPILE->CompileModel(shared_env(), compilation));
    CHECK(noted("weightless") == 1);
    OrtSessionOptions* options = fusing();
    OK(api->SessionOptionsSetEpContextDataReadFunc(options, give_back, &compiled));
    runs_chain(GET(OrtSession*, api->CreateSessionFromArray, shared_env(), model.bytes, model.size, options));
}
#endif
