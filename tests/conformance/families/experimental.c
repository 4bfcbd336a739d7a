/* Functions outside the stable tables. */
#include "conformance.h"

#if ORT_API_VERSION >= 28
#include <onnxruntime_experimental_c_api.h>

ABI(the_test_function_writes_12345) {
    needs_version(28);
    SAME_TEXT(kOrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_FnName, "OrtApi_ExperimentalApiTest_SinceV28");
    OrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_Fn OrtApi_ExperimentalApiTest_SinceV28 =
        (OrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_Fn)api->GetExperimentalFunction(
            kOrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_FnName);
    int64_t result = 0;
    CHECK(OrtApi_ExperimentalApiTest_SinceV28);
    OK(OrtApi_ExperimentalApiTest_SinceV28(&result));
    CHECK(result == 12345);
}

ABI(other_names_give_null) {
    needs_version(28);
    CHECK(!api->GetExperimentalFunction(NULL));
    CHECK(!api->GetExperimentalFunction(""));
    CHECK(!api->GetExperimentalFunction("OrtApi_ExperimentalApiTest"));
    CHECK(!api->GetExperimentalFunction("OrtApi_ExperimentalApiTest_SinceV280"));
}
#endif
