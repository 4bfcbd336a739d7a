/* Run options. */
#include "conformance.h"

MODEL(negate, g(float[1] x) => (float[1] y) { y = Neg(x) })

static OrtRunOptions* new_run_options(void) {
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    return options;
}

ABI(the_defaults) {
    OrtRunOptions* options = new_run_options();
    CHECK(GET(int, api->RunOptionsGetRunLogSeverityLevel, options) == -1);
    CHECK(GET(int, api->RunOptionsGetRunLogVerbosityLevel, options) == 0);
    SAME_TEXT(GET(const char*, api->RunOptionsGetRunTag, options), "");
    api->ReleaseRunOptions(options);
}

ABI(settings_are_read_back) {
    OrtRunOptions* options = new_run_options();
    char tag[] = "request 7";
    OK(api->RunOptionsSetRunLogSeverityLevel(options, 3));
    OK(api->RunOptionsSetRunLogVerbosityLevel(options, 5));
    OK(api->RunOptionsSetRunTag(options, tag));
    tag[0] = 'x';
    CHECK(GET(int, api->RunOptionsGetRunLogSeverityLevel, options) == 3);
    CHECK(GET(int, api->RunOptionsGetRunLogVerbosityLevel, options) == 5);
    SAME_TEXT(GET(const char*, api->RunOptionsGetRunTag, options), "request 7");
    OrtValue* y = NULL;
    OK(try_xy(open_session(&negate, NULL), options, FLOATS(SHAPE(1), 2), &y));
    HOLDS(float, y, -2);
}

ABI(config_entries_are_read_back) {
    shared_env();
    OrtRunOptions* options = new_run_options();
    CHECK(!api->GetRunConfigEntry(options, "key"));
    OK(api->AddRunConfigEntry(options, "key", "first"));
    OK(api->AddRunConfigEntry(options, "key", "second"));
    SAME_TEXT(api->GetRunConfigEntry(options, "key"), "second");
    FAILS(ORT_INVALID_ARGUMENT, api->AddRunConfigEntry(options, "", "value"));
}

ABI(terminate_fails_runs_until_it_is_unset) {
    OrtSession* session = open_session(&negate, NULL);
    OrtRunOptions* options = new_run_options();
    OrtValue *x = FLOATS(SHAPE(1), 2), *y = NULL;
    OK(api->RunOptionsSetTerminate(options));
    FAILS_SAYING(ORT_FAIL, "terminate", try_xy(session, options, x, &y));
    FAILS(ORT_FAIL, try_xy(session, options, x, &y));
    CHECK(!y);
    HOLDS(float, run_xy(session, x), -2);
    OK(api->RunOptionsUnsetTerminate(options));
    OK(try_xy(session, options, x, &y));
    HOLDS(float, y, -2);
}
