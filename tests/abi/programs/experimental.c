/* Valid as C and as C++. Uses the macros that callers use, and calls an experimental function. */
#include <cpu_provider_factory.h>
#include <onnxruntime_experimental_c_api.h>
#include <stdio.h>

static const OrtApi* api;

ORT_EXPORT ORT_API_STATUS(configure, _Inout_ OrtSessionOptions* options, _In_z_ const ORTCHAR_T* name)
    ORT_ALL_ARGS_NONNULL;

ORT_API_STATUS_IMPL(configure, _Inout_ OrtSessionOptions* options, _In_z_ const ORTCHAR_T* name) {
    OrtStatusPtr status = OrtSessionOptionsAppendExecutionProvider_CPU(options, 0);
    return status ? status : api->SetSessionLogId(options, name);
}

static bool ORT_API_CALL is_unknown(_In_opt_ const char* name) NO_EXCEPTION {
    return api->GetExperimentalFunction(name) == NULL;
}

int main(void) {
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtSessionOptions* options;
    if (api->CreateSessionOptions(&options) || configure(options, ORT_TSTR("id"))) return 1;
    if (!is_unknown(NULL) || !is_unknown("") || !is_unknown("OrtApi_ExperimentalApiTest")) return 2;
    if (!is_unknown("OrtApi_ExperimentalApiTest_SinceV29")) return 3;

#ifdef __cplusplus
    auto* test = Ort::Experimental::Get_OrtApi_ExperimentalApiTest_SinceV28_Fn(api);
#else
    OrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_Fn test =
        (OrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_Fn)api->GetExperimentalFunction(
            kOrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_FnName);
#endif
    int64_t result = 0;
    if (!test || test(&result) || api->GetErrorCode(test(NULL)) != ORT_INVALID_ARGUMENT) return 4;
    printf("%d\n", (int)result);
    return 0;
}
