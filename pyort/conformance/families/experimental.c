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

PYORT(an_address_leads_to_its_allocation) {
    OrtExperimental_OrtApi_FindAllocation_SinceV32_Fn OrtApi_FindAllocation_SinceV32 =
        (OrtExperimental_OrtApi_FindAllocation_SinceV32_Fn)api->GetExperimentalFunction(
            kOrtExperimental_OrtApi_FindAllocation_SinceV32_FnName);
    char* block = GET(void*, api->AllocatorAlloc, default_allocator(), 1000);
    void* start;
    size_t size, offset;
    OK(OrtApi_FindAllocation_SinceV32(block + 600, &start, &size, &offset));
    CHECK(start == block && size >= 1000 && offset == 600);
    OK(OrtApi_FindAllocation_SinceV32(&size, &start, &size, &offset));
    CHECK(!start);
}
#endif
