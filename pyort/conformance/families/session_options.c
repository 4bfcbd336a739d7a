/* Session options. */
#include "conformance.h"

MODEL(shift, g(float[n] x) => (float[n] y) <float[1] w = {10}> { y = Add(x, w) })
MODEL(shift_by_file, g(float[1] x) => (float[1] y) <float[1] w = ["location": "weights.bin", "offset": "4"]> {
    y = Add(x, w)
})
MODEL_PROTO(denoted, ir_version: 10 opset_import { version: 21 } graph {
    name: "g"
    node { op_type: "Neg" input: "x" output: "y" }
    input { name: "x" type { tensor_type { elem_type: 1 shape { dim { dim_param: "n" denotation: "DATA_BATCH" } } } } }
    output { name: "y" type { tensor_type { elem_type: 1 } } }
})

static void check_shift(const Model* model, const OrtSessionOptions* options, float by) {
    OrtSession* session = open_session(model, options);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 1)), 1 + by);
    api->ReleaseSession(session);
}

static int64_t input_length(const OrtSession* session) {
    OrtTypeInfo* type = GET(OrtTypeInfo*, api->SessionGetInputTypeInfo, session, 0);
    int64_t length;
    OK(api->GetDimensions(GET(const OrtTensorTypeAndShapeInfo*, api->CastTypeInfoToTensorInfo, type), &length, 1));
    return length;
}

ABI(no_tuning_changes_the_result) {
    OrtSessionOptions* options = new_options();
    GraphOptimizationLevel levels[] = {ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED, ORT_ENABLE_LAYOUT,
                                       ORT_ENABLE_ALL};
    for (int i = 0; i < 5; i++) {
        OK(api->SetSessionGraphOptimizationLevel(options, levels[i]));
        OK(api->SetIntraOpNumThreads(options, i));
        OK(api->SetInterOpNumThreads(options, i));
        OK(api->SetSessionExecutionMode(options, i % 2 ? ORT_PARALLEL : ORT_SEQUENTIAL));
        OK(api->SetDeterministicCompute(options, i % 2));
        OK(i % 2 ? api->EnableCpuMemArena(options) : api->DisableCpuMemArena(options));
        OK(i % 2 ? api->DisableMemPattern(options) : api->EnableMemPattern(options));
        OK(api->DisableProfiling(options));
        check_shift(&shift, options, 10);
    }
    FAILS(ORT_INVALID_ARGUMENT, api->SetSessionGraphOptimizationLevel(options, 7));
    api->ReleaseSessionOptions(options);
}

ABI(the_cpu_provider_can_be_appended) {
    OrtStatus* (*OrtSessionOptionsAppendExecutionProvider_CPU)(OrtSessionOptions*, int) =
        exported("OrtSessionOptionsAppendExecutionProvider_CPU");
    OrtSessionOptions* options = new_options();
    OK(OrtSessionOptionsAppendExecutionProvider_CPU(options, 0));
    check_shift(&shift, options, 10);
}

#if ORT_API_VERSION >= 27
ABI(settings_are_read_back) {
    needs_version(27);
    OrtSessionOptions* options = new_options();
    CHECK(GET(int, api->GetMemPatternEnabled, options) == 1);
    CHECK(GET(ExecutionMode, api->GetSessionExecutionMode, options) == ORT_SEQUENTIAL);
    OK(api->DisableMemPattern(options));
    OK(api->SetSessionExecutionMode(options, ORT_PARALLEL));
    CHECK(GET(int, api->GetMemPatternEnabled, options) == 0);
    CHECK(GET(ExecutionMode, api->GetSessionExecutionMode, options) == ORT_PARALLEL);
}
#endif

#if ORT_API_VERSION >= 32
ABI(a_config_key_may_stand_for_a_setter) {
    needs_version(32);
    OrtSessionOptions* options = new_options();
    OK(api->AddSessionConfigEntry(options, "session.enable_mem_pattern", "0"));
    CHECK(GET(int, api->GetMemPatternEnabled, options) == 0);
    CHECK(!GET(int, api->HasSessionConfigEntry, options, "session.enable_mem_pattern"));
    FAILS(ORT_INVALID_ARGUMENT, api->AddSessionConfigEntry(options, "session.intra_op_num_threads", "many"));
}
#endif

ABI(a_config_entry_is_measured_and_read) {
    OrtSessionOptions* options = new_options();
    char value[8] = "";
    size_t size = 0;
    CHECK(!GET(int, api->HasSessionConfigEntry, options, "key"));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "key", api->GetSessionConfigEntry(options, "key", NULL, &size));
    OK(api->AddSessionConfigEntry(options, "key", "value"));
    CHECK(GET(int, api->HasSessionConfigEntry, options, "key"));
    OK(api->GetSessionConfigEntry(options, "key", NULL, &size));
    CHECK(size == 6);
    size = 5;
    FAILS(ORT_INVALID_ARGUMENT, api->GetSessionConfigEntry(options, "key", value, &size));
    CHECK(size == 6);
    size = sizeof value;
    OK(api->GetSessionConfigEntry(options, "key", value, &size));
    CHECK(size == 6);
    SAME_TEXT(value, "value");
    check_shift(&shift, options, 10);
}

ABI(config_entries_have_limits) {
    static char text[8194];
    OrtSessionOptions* options = new_options();
    memset(text, 'a', 8193);
    FAILS(ORT_INVALID_ARGUMENT, api->AddSessionConfigEntry(options, "", "value"));
    FAILS(ORT_INVALID_ARGUMENT, api->AddSessionConfigEntry(options, "key", text));
    FAILS(ORT_INVALID_ARGUMENT, api->AddSessionConfigEntry(options, text + 8193 - 1025, "value"));
    OK(api->AddSessionConfigEntry(options, text + 8193 - 1024, text + 8193 - 4096));
}

ABI(a_clone_is_independent) {
    OrtSessionOptions* options = new_options();
    OK(api->AddSessionConfigEntry(options, "before", "1"));
    OrtSessionOptions* clone = GET(OrtSessionOptions*, api->CloneSessionOptions, options);
    OK(api->AddSessionConfigEntry(options, "after", "1"));
    api->ReleaseSessionOptions(options);
    OrtKeyValuePairs* entries = GET(OrtKeyValuePairs*, api->GetSessionOptionsConfigEntries, clone);
    SAME_TEXT(api->GetKeyValue(entries, "before"), "1");
    CHECK(!api->GetKeyValue(entries, "after"));
    api->AddKeyValuePair(entries, "only in the copy", "1");
    CHECK(!GET(int, api->HasSessionConfigEntry, clone, "only in the copy"));
}

ABI(a_free_dimension_is_fixed_by_name) {
    OrtSessionOptions* options = new_options();
    CHECK(input_length(open_session(&shift, options)) == -1);
    OK(api->AddFreeDimensionOverrideByName(options, "n", 2));
    OK(api->AddFreeDimensionOverrideByName(options, "not in the model", 3));
    OrtSession* session = open_session(&shift, options);
    OrtValue* y = NULL;
    CHECK(input_length(session) == 2);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(2), 1, 2)), 11, 12);
    FAILS(ORT_INVALID_ARGUMENT, try_xy(session, NULL, FLOATS(SHAPE(1), 1), &y));
}

ABI(a_free_dimension_is_fixed_by_denotation_in_any_case) {
    OrtSessionOptions* options = new_options();
    OK(api->AddFreeDimensionOverride(options, "data_batch", 3));
    CHECK(input_length(open_session(&denoted, options)) == 3);
}

ABI(an_initializer_is_replaced) {
    OrtSessionOptions* options = new_options();
    float weight = 20;
    OrtValue* w = GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), &weight, sizeof weight, SHAPE(1),
                      ELEMENT(FLOAT));
    OK(api->AddInitializer(options, "w", w));
    FAILS(ORT_INVALID_ARGUMENT, api->AddInitializer(options, "w", w));
    check_shift(&shift, options, 20);
    check_shift(&shift, options, 20);
    check_shift(&shift, NULL, 10);
}

ABI(an_external_initializer_comes_from_a_tensor) {
    OrtSessionOptions* options = new_options();
    float weight = 20;
    OrtValue* w = GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), &weight, sizeof weight, SHAPE(1),
                      ELEMENT(FLOAT));
    OK(api->AddExternalInitializers(options, NAMES("w"), VALUES(w), 1));
    OrtSession* session = open_session(&shift_by_file, options);
    weight = 0; /* the session has its own copy */
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 1)), 21);
}

ABI(an_external_initializer_comes_from_a_file_in_memory) {
    OrtSessionOptions* options = new_options();
    OrtSession* session;
    FAILS_SAYING(ANY_ERROR, "weights.bin",
                 api->CreateSession(shared_env(), model_path(&shift_by_file), NULL, &session));
    float file[] = {0, 30};
    OK(api->AddExternalInitializersFromFilesInMemory(options, NAMES("weights.bin"), (char*[]){(char*)file},
                                                     (size_t[]){sizeof file}, 1));
    session = open_session(&shift_by_file, options);
    file[1] = 0; /* the session has its own copy */
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 1)), 31);
}

ABI(a_load_can_be_cancelled) {
    OrtSessionOptions* options = new_options();
    OrtSession* session;
    OK(api->SessionOptionsSetLoadCancellationFlag(options, true));
    FAILS(ORT_MODEL_LOAD_CANCELED, api->CreateSession(shared_env(), model_path(&shift), options, &session));
    OK(api->SessionOptionsSetLoadCancellationFlag(options, false));
    check_shift(&shift, options, 10);
}

ABI(a_session_logs_to_its_own_function_under_its_own_id) {
    static Log log;
    OrtSessionOptions* options = new_options();
    OK(api->SetUserLoggingFunction(options, record_line, &log));
    OK(api->SetSessionLogId(options, "my session"));
    OK(api->SetSessionLogVerbosityLevel(options, 1));
    OK(api->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_ERROR));
    check_shift(&shift, options, 10);
    CHECK(log.lines == 0);
    OK(api->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_VERBOSE));
    check_shift(&shift, options, 10);
    CHECK(strstr(log.text, "my session: "));
}
