/* Statuses, and the entry point that leads to the table. */
#include "conformance.h"

ABI(every_version_has_a_table) {
    int minor;
    CHECK(sscanf(api_base->GetVersionString(), "1.%d.", &minor) == 1);
    for (int version = 1; version <= minor; version++) CHECK(api_base->GetApi(version));
    CHECK(!api_base->GetApi(minor + 1));
    CHECK(*api->GetBuildInfoString());
}

ABI(a_status_keeps_its_code_and_a_copy_of_its_message) {
    for (int code = ORT_FAIL; code <= ORT_EP_FAIL; code++) {
        char message[] = "caf\xc3\xa9 %s";
        OrtStatus* status = api->CreateStatus(code, message);
        message[0] = 'x';
        CHECK((int)api->GetErrorCode(status) == code);
        SAME_TEXT(api->GetErrorMessage(status), "caf\xc3\xa9 %s");
        api->ReleaseStatus(status);
    }
}

ABI(a_status_may_say_ok) {
    OrtStatus* status = api->CreateStatus(ORT_OK, "");
    CHECK(status && api->GetErrorCode(status) == ORT_OK);
    SAME_TEXT(api->GetErrorMessage(status), "");
    api->ReleaseStatus(status);
}

ABI(releasing_null_does_nothing) {
    api->ReleaseStatus(NULL);
    api->ReleaseEnv(NULL);
    api->ReleaseSession(NULL);
    api->ReleaseSessionOptions(NULL);
    api->ReleaseRunOptions(NULL);
    api->ReleaseValue(NULL);
    api->ReleaseMemoryInfo(NULL);
    api->ReleaseAllocator(NULL);
    api->ReleaseTypeInfo(NULL);
    api->ReleaseTensorTypeAndShapeInfo(NULL);
    api->ReleaseMapTypeInfo(NULL);
    api->ReleaseSequenceTypeInfo(NULL);
    api->ReleaseModelMetadata(NULL);
    api->ReleaseKeyValuePairs(NULL);
    HOLDS(float, FLOATS(SHAPE(1), 7), 7);
}

PYORT(the_build_info_names_pyort) { CHECK(strstr(api->GetBuildInfoString(), "pyort")); }

PYORT(a_wrong_handle_is_a_status) {
    int is_tensor;
    OrtValue* released = FLOATS(SHAPE(1), 1);
    api->ReleaseValue(released);
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "released", api->IsTensor(released, &is_tensor));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "NULL", api->IsTensor(NULL, &is_tensor));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "OrtSessionOptions", api->IsTensor((OrtValue*)new_options(), &is_tensor));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "IsTensor", api->IsTensor(FLOATS(SHAPE(1), 1), NULL));
}

PYORT(a_second_release_is_logged_and_ignored) {
    static Log log;
    GET(OrtEnv*, api->CreateEnvWithCustomLogger, record_line, &log, ORT_LOGGING_LEVEL_WARNING, "id");
    OrtValue* first = FLOATS(SHAPE(1), 1);
    api->ReleaseValue(first);
    OrtValue* second = FLOATS(SHAPE(1), 2);
    api->ReleaseValue(first);
    HOLDS(float, second, 2);
    CHECK(log.lines == 1 && log.last_severity == ORT_LOGGING_LEVEL_ERROR);
}
