/* Weights that sessions share, and graphs that hand their buffers on. */
#include "conformance.h"

/* y = 4x, through two products. */
MODEL(twice, g(float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {2, 0, 0, 2}> { a = MatMul(x, w) y = MatMul(a, w) })
MODEL(lookup, g(int64[1] x) => (float[1] y) <float[2] table = {1, 2}> { y = Gather(table, x) })

static OrtPrepackedWeightsContainer* new_container(void) {
    OrtPrepackedWeightsContainer* container;
    OK(api->CreatePrepackedWeightsContainer(&container));
    return container;
}

static OrtSession* open_sharing(const OrtSessionOptions* options, OrtPrepackedWeightsContainer* container) {
    return GET(OrtSession*, api->CreateSessionWithPrepackedWeightsContainer, shared_env(), model_path(&twice), options,
               container);
}

static long long bytes_of(OrtSession* session) {
    return figure(GET(OrtAllocator*, api->CreateAllocator, session, cpu_memory()), "InUse");
}

static OrtSessionOptions* with_initializer(const char* name, float* data, const int64_t* shape, size_t rank) {
    OrtSessionOptions* options = new_options();
    size_t size = sizeof(float) * shape[0] * (rank > 1 ? shape[1] : 1);
    OK(api->AddInitializer(
        options, name,
        GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), data, size, shape, rank, ELEMENT(FLOAT))));
    return options;
}

ABI(sessions_share_an_initializer_through_a_container) {
    OrtPrepackedWeightsContainer* container = new_container();
    OrtSessionOptions* options = with_initializer("w", (float[]){3, 0, 0, 3}, SHAPE(2, 2));
    size_t size;
    void* bytes = model_bytes(&twice, &size);
    OrtSession* first = open_sharing(options, container);
    OrtSession* second = GET(OrtSession*, api->CreateSessionFromArrayWithPrepackedWeightsContainer, shared_env(), bytes,
                             size, options, container);
    api->ReleaseSession(first);
    HOLDS(float, run_xy(second, FLOATS(SHAPE(1, 2), 1, 2)), 9, 18);
}

ABI(an_added_initializer_is_the_callers_own_memory) {
    float table[] = {5, 6};
    OrtSession* session = open_session(&lookup, with_initializer("table", table, SHAPE(2)));
    CHECK(bytes_of(session) == 0);
    HOLDS(float, run_xy(session, INT64S(SHAPE(1), 1)), 6);
}

PYORT(a_container_takes_the_models_own_weights_and_may_go_first) {
    OrtPrepackedWeightsContainer* container = new_container();
    OrtSession *first = open_sharing(NULL, container), *second = open_sharing(NULL, container);
    api->ReleasePrepackedWeightsContainer(container);
    CHECK(bytes_of(first) == 0 && bytes_of(second) == 0 && bytes_of(open_session(&twice, NULL)) > 0);
    HOLDS(float, run_xy(second, FLOATS(SHAPE(1, 2), 1, 2)), 4, 8);
}

ABI(prepacking_can_be_switched_off) {
    OrtSessionOptions* options = new_options();
    OK(api->AddSessionConfigEntry(options, "session.disable_prepacking", "1"));
    HOLDS(float, run_xy(open_session(&twice, options), FLOATS(SHAPE(1, 2), 1, 2)), 4, 8);
}

static OrtRunOptions* for_graph(const char* id) {
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    OK(api->AddRunConfigEntry(options, "gpu_graph_id", id));
    return options;
}

ABI(a_graph_id_is_a_number) {
    OrtValue* y = NULL;
    FAILS(ORT_INVALID_ARGUMENT, try_xy(open_session(&twice, NULL), for_graph("one"), FLOATS(SHAPE(1, 2), 1, 2), &y));
}

#if ORT_API_VERSION >= 32
#include <onnxruntime_experimental_c_api.h>

static OrtSessionOptions* capturing(const char* enabled, const char* generations) {
    OrtSessionOptions* options = new_options();
    OK(api->SessionOptionsAppendExecutionProvider(
        options, "CPU", NAMES("enableGraphCapture", "sessionBufferPoolGenerations"), NAMES(enabled, generations), 2));
    return options;
}

static long long pool_figure(const OrtSession* session, const char* name) {
    OrtExperimental_OrtApi_SessionGetBufferPoolStats_SinceV32_Fn OrtApi_SessionGetBufferPoolStats_SinceV32 =
        (OrtExperimental_OrtApi_SessionGetBufferPoolStats_SinceV32_Fn)api->GetExperimentalFunction(
            kOrtExperimental_OrtApi_SessionGetBufferPoolStats_SinceV32_FnName);
    OrtKeyValuePairs* figures;
    OK(OrtApi_SessionGetBufferPoolStats_SinceV32(session, &figures));
    return atoll(api->GetKeyValue(figures, name));
}

static void run_graph(OrtSession* session, const char* id, int64_t rows) {
    float* input = malloc(rows * 2 * sizeof(float));
    for (int64_t i = 0; i < rows * 2; i++) input[i] = i + atoi(id);
    OrtValue* y = NULL;
    OK(try_xy(session, for_graph(id), new_tensor(ELEMENT(FLOAT), SHAPE(rows, 2), input), &y));
    for (int64_t i = 0; i < rows * 2; i++) CHECK(((float*)data_of(y))[i] == 4 * input[i]);
}

static OrtSession* after_four_cycles(const char* enabled, const char* generations) {
    OrtSession* session = open_session(&twice, capturing(enabled, generations));
    for (int cycle = 0; cycle < 4; cycle++) {
        for (int step = 0; step < 3; step++) run_graph(session, NAMES("1", "2")[cycle % 2], 10);
        OK(api->SessionReleaseCapturedGraph(session, 1 + cycle % 2));
    }
    return session;
}

ABI(releasing_a_graph_without_capture_succeeds) {
    needs_version(32);
    after_four_cycles("0", "1");
}

PYORT(only_the_first_cycle_misses) {
    OrtSession* session = after_four_cycles("1", "1");
    CHECK(pool_figure(session, "Misses") == 1 && pool_figure(session, "Hits") == 3);
}

PYORT(there_is_no_pool_without_generations_or_without_capture) {
    OrtSession *off = after_four_cycles("1", "0"), *uncaptured = after_four_cycles("0", "1");
    CHECK(pool_figure(off, "Misses") == 4 && pool_figure(off, "Hits") == 0 && pool_figure(off, "PooledBytes") == 0);
    CHECK(pool_figure(uncaptured, "Replays") == 0 && pool_figure(uncaptured, "PooledBytes") == 0);
}

PYORT(overlapping_graphs_and_changed_lengths_stay_right) {
    OrtSession* session = open_session(&twice, capturing("1", "2"));
    for (int64_t rows = 1; rows < 5000; rows *= 7) {
        run_graph(session, "1", rows);
        run_graph(session, "2", 5000 - rows);
        OK(api->SessionReleaseCapturedGraph(session, 1));
        run_graph(session, "3", 2 * rows);
    }
    CHECK(pool_figure(session, "CapturedGraphs") == 2);
}

PYORT(a_bad_number_of_generations_is_refused) {
    OrtSession* session;
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "sessionBufferPoolGenerations",
                 api->CreateSession(shared_env(), model_path(&twice), capturing("1", "-1"), &session));
}
#endif
