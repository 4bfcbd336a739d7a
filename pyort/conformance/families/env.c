/* The environment and its logger. */
#include "conformance.h"

MODEL(negate, g(float[1] x) => (float[1] y) { y = Neg(x) })

static Log log_;

static void load_and_run(OrtEnv* env) {
    OrtSession* session = GET(OrtSession*, api->CreateSession, env, model_path(&negate), NULL);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 3)), -3);
    api->ReleaseSession(session);
}

ABI(there_is_one_environment_with_counted_references) {
    OrtEnv* first = GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_ERROR, "first");
    OrtEnv* second = GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_ERROR, "second");
    CHECK(first == second);
    api->ReleaseEnv(first);
    load_and_run(second);
    api->ReleaseEnv(second);
    load_and_run(GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_ERROR, ""));
}

ABI(a_custom_logger_hears_of_a_load) {
    load_and_run(GET(OrtEnv*, api->CreateEnvWithCustomLogger, record_line, &log_, ORT_LOGGING_LEVEL_VERBOSE, "id"));
    CHECK(log_.lines > 0);
}

ABI(the_log_level_can_change) {
    OrtEnv* env = GET(OrtEnv*, api->CreateEnvWithCustomLogger, record_line, &log_, ORT_LOGGING_LEVEL_ERROR, "id");
    load_and_run(env);
    CHECK(log_.lines == 0);
    OK(api->UpdateEnvWithCustomLogLevel(env, ORT_LOGGING_LEVEL_VERBOSE));
    load_and_run(env);
    CHECK(log_.lines > 0);
}

ABI(the_first_logger_stays_and_ends_with_the_environment) {
    static Log later;
    OrtEnv* env = GET(OrtEnv*, api->CreateEnvWithCustomLogger, record_line, &log_, ORT_LOGGING_LEVEL_VERBOSE, "a");
    load_and_run(GET(OrtEnv*, api->CreateEnvWithCustomLogger, record_line, &later, ORT_LOGGING_LEVEL_VERBOSE, "b"));
    CHECK(log_.lines > 0 && later.lines == 0);
    api->ReleaseEnv(env);
    api->ReleaseEnv(env);
    log_.lines = 0;
    load_and_run(GET(OrtEnv*, api->CreateEnvWithCustomLogger, record_line, &later, ORT_LOGGING_LEVEL_VERBOSE, "b"));
    CHECK(log_.lines == 0 && later.lines > 0);
}

ABI(creation_options_carry_the_logger) {
    OrtKeyValuePairs* entries;
    api->CreateKeyValuePairs(&entries);
    api->AddKeyValuePair(entries, "key", "value");
    OrtEnvCreationOptions options = {
        .version = ORT_API_VERSION,
        .logging_severity_level = ORT_LOGGING_LEVEL_VERBOSE,
        .log_id = "id",
        .custom_logging_function = record_line,
        .custom_logging_param = &log_,
        .config_entries = entries,
    };
    OrtEnv* env = GET(OrtEnv*, api->CreateEnvWithOptions, &options);
    api->ReleaseKeyValuePairs(entries);
    load_and_run(env);
    CHECK(log_.lines > 0);
}

ABI(wrong_creation_options_are_refused) {
    OrtEnv* env;
    OrtEnvCreationOptions options = {.version = ORT_API_VERSION, .logging_severity_level = 9, .log_id = "id"};
    FAILS(ORT_INVALID_ARGUMENT, api->CreateEnvWithOptions(&options, &env));
    options = (OrtEnvCreationOptions){.version = ORT_API_VERSION, .logging_severity_level = 2};
    FAILS(ORT_INVALID_ARGUMENT, api->CreateEnvWithOptions(&options, &env));
}

ABI(telemetry_settings_are_accepted) {
    OK(api->EnableTelemetryEvents(shared_env()));
    OK(api->DisableTelemetryEvents(shared_env()));
    OK(api->SetLanguageProjection(shared_env(), ORT_PROJECTION_NODEJS));
    load_and_run(shared_env());
}

PYORT(a_session_outlives_the_environment) {
    OrtEnv* env = GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_ERROR, "id");
    OrtSession* session = GET(OrtSession*, api->CreateSession, env, model_path(&negate), NULL);
    api->ReleaseEnv(env);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 3)), -3);
    api->ReleaseSession(session);
}
