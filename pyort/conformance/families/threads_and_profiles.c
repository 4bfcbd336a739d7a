/* Thread pools, profiles, the optimized model, and what a run logs. */
#include <glob.h>
#include <pthread.h>

#include "conformance.h"

MODEL(halve, g(float[1] x) => (float[1] y) <float[1] one = {1}, float[1] two = {2}> { half = Div(one, two) inner =
        Mul(x, half) y = Abs(inner) })

static int created, joined;

typedef struct {
    pthread_t thread;
    OrtThreadWorkerFn work;
    void* argument;
} Thread;

static void* start(void* thread) { return ((Thread*)thread)->work(((Thread*)thread)->argument), NULL; }

static OrtCustomThreadHandle create(void* counter, OrtThreadWorkerFn work, void* argument) {
    Thread* thread = malloc(sizeof *thread);
    *thread = (Thread){0, work, argument};
    ++*(int*)counter;
    CHECK(!pthread_create(&thread->thread, NULL, start, thread));
    return (OrtCustomThreadHandle)thread;
}

static void join(OrtCustomThreadHandle thread) { joined += !pthread_join(((Thread*)thread)->thread, NULL); }

ABI(a_session_creates_and_joins_its_threads_through_the_caller) {
    OrtSessionOptions* options = new_options();
    OK(api->SetIntraOpNumThreads(options, 3));
    OK(api->SessionOptionsSetCustomCreateThreadFn(options, create));
    OK(api->SessionOptionsSetCustomThreadCreationOptions(options, &created));
    OK(api->SessionOptionsSetCustomJoinThreadFn(options, join));
    OrtSession* session = open_session(&halve, options);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1), -4)), 2);
    CHECK(created == 2 && joined == 0);
    api->ReleaseSession(session);
    CHECK(joined == 2);
}

ABI(sessions_share_the_global_pool) {
    OrtThreadingOptions* threading;
    OK(api->CreateThreadingOptions(&threading));
    OK(api->SetGlobalIntraOpNumThreads(threading, 3));
    OK(api->SetGlobalInterOpNumThreads(threading, 1));
    OK(api->SetGlobalSpinControl(threading, 0));
    FAILS(ORT_INVALID_ARGUMENT, api->SetGlobalSpinControl(threading, 2));
    OK(api->SetGlobalIntraOpThreadAffinity(threading, "1;1"));
    OK(api->SetGlobalCustomCreateThreadFn(threading, create));
    OK(api->SetGlobalCustomThreadCreationOptions(threading, &created));
    OK(api->SetGlobalCustomJoinThreadFn(threading, join));
    OrtEnv* env = GET(OrtEnv*, api->CreateEnvWithGlobalThreadPools, ORT_LOGGING_LEVEL_FATAL, "pools", threading);
    api->ReleaseThreadingOptions(threading);
    OrtSessionOptions* options = new_options();
    OK(api->DisablePerSessionThreads(options));
    for (int i = 0; i < 2; i++) {
        OrtSession* session = GET(OrtSession*, api->CreateSession, env, model_path(&halve), options);
        HOLDS(float, run_xy(session, FLOATS(SHAPE(1), -4)), 2);
        api->ReleaseSession(session);
    }
    CHECK(created == 2 && joined == 0);
    api->ReleaseEnv(env);
    CHECK(joined == 2);
}

ABI(without_a_global_pool_a_session_needs_its_own) {
    OrtSessionOptions* options = new_options();
    OrtSession* session;
    OK(api->DisablePerSessionThreads(options));
    FAILS(ANY_ERROR, api->CreateSession(shared_env(), model_path(&halve), options, &session));
}

PYORT(subnormals_are_flushed_in_a_run_and_not_in_the_caller) {
    static Log log;
    OrtThreadingOptions* threading;
    OK(api->CreateThreadingOptions(&threading));
    OK(api->SetGlobalDenormalAsZero(threading));
    GET(OrtEnv*, api->CreateEnvWithCustomLoggerAndGlobalThreadPools, record_line, &log, ORT_LOGGING_LEVEL_WARNING,
        "pools", threading);
    OrtSessionOptions* options = new_options();
    OK(api->DisablePerSessionThreads(options));
    HOLDS(float, run_xy(open_session(&halve, options), FLOATS(SHAPE(1), 0x1p-130f)), 0);
    HOLDS(float, run_xy(open_session(&halve, NULL), FLOATS(SHAPE(1), 0x1p-130f)), 0x1p-131f);
    volatile float tiny = 0x1p-130f;
    CHECK(tiny / 2 > 0);
}

ABI(a_sessions_profile_is_a_chrome_trace) {
    OrtSessionOptions* options = new_options();
    OK(api->EnableProfiling(options, scratch_path("session")));
    OrtSession* session = open_session(&halve, options);
    CHECK(GET(uint64_t, api->SessionGetProfilingStartTimeNs, session) > 0);
    run_xy(session, FLOATS(SHAPE(1), 1));
    const char* trace = file_text(GET(char*, api->SessionEndProfiling, session, default_allocator()));
    CHECK(*trace == '[' && strstr(trace, "\"model_run\"") && strstr(trace, "_kernel_time\"") &&
          strstr(trace, "CPUExecutionProvider"));
    SAME_TEXT(GET(char*, api->SessionEndProfiling, session, default_allocator()), "");
}

#if ORT_API_VERSION >= 25
ABI(a_single_run_is_profiled) {
    needs_version(25);
    OrtRunOptions* options;
    OrtValue *first = NULL, *second = NULL;
    glob_t found;
    OK(api->CreateRunOptions(&options));
    OK(api->RunOptionsEnableProfiling(options, scratch_path("run")));
    OK(try_xy(open_session(&halve, NULL), options, FLOATS(SHAPE(1), 1), &first));
    OK(api->RunOptionsDisableProfiling(options));
    OK(try_xy(open_session(&halve, NULL), options, FLOATS(SHAPE(1), 1), &second));
    CHECK(!glob(scratch_path("run_*.json"), 0, NULL, &found) && found.gl_pathc == 1 &&
          strstr(file_text(found.gl_pathv[0]), "_kernel_time"));
}
#endif

ABI(the_optimized_model_is_saved) {
    OrtSessionOptions* options = new_options();
    OK(api->SetSessionGraphOptimizationLevel(options, ORT_ENABLE_BASIC));
    OK(api->SetOptimizedModelFilePath(options, scratch_path("optimized.onnx")));
    open_session(&halve, options);
    HOLDS(float,
          run_xy(GET(OrtSession*, api->CreateSession, shared_env(), scratch_path("optimized.onnx"), NULL),
                 FLOATS(SHAPE(1), -4)),
          2);
}

PYORT(a_runs_log_lines_carry_the_sessions_id_and_its_tag) {
    static Log log;
    OrtSessionOptions* options = new_options();
    OrtRunOptions* run;
    OrtValue* y = NULL;
    OK(api->SetSessionLogId(options, "mine"));
    OK(api->SetUserLoggingFunction(options, record_line, &log));
    OK(api->CreateRunOptions(&run));
    OK(api->RunOptionsSetRunTag(run, "first"));
    OK(api->RunOptionsSetRunLogSeverityLevel(run, ORT_LOGGING_LEVEL_VERBOSE));
    OK(try_xy(open_session(&halve, options), run, FLOATS(SHAPE(1), 1), &y));
    CHECK(strstr(log.text, "mine:first: a run"));
}

PYORT(an_inner_value_is_fetched_by_name_after_the_models_bytes_are_gone) {
    size_t size;
    void* bytes = model_bytes(&halve, &size);
    OrtSession* session = GET(OrtSession*, api->CreateSessionFromArray, shared_env(), bytes, size, NULL);
    memset(bytes, 0, size);
    OrtValue* results[2] = {NULL};
    OK(api->Run(session, NULL, NAMES("x"), VALUES(FLOATS(SHAPE(1), -4)), 1, NAMES("inner", "half"), 2, results));
    HOLDS(float, results[0], -2);
    HOLDS(float, results[1], 0.5f);
}
