/* Functions outside the stable tables. Any release may drop one, so look it up by name and check for NULL:
 *
 *     OrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_Fn test =
 *         (OrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_Fn)api->GetExperimentalFunction(
 *             kOrtExperimental_OrtApi_ExperimentalApiTest_SinceV28_FnName);
 */
#pragma once

#include "onnxruntime_c_api.h"

#define ORT_EXPERIMENTAL_API(VER, RET, NAME, ...) \
  PYORT_CALLBACK(RET, OrtExperimental_##NAME##_SinceV##VER##_Fn, __VA_ARGS__);
#include "onnxruntime_experimental_c_api.inc"
#undef ORT_EXPERIMENTAL_API

#define ORT_EXPERIMENTAL_API(VER, RET, NAME, ...) \
  static const char* const kOrtExperimental_##NAME##_SinceV##VER##_FnName = #NAME "_SinceV" #VER;
#include "onnxruntime_experimental_c_api.inc"
#undef ORT_EXPERIMENTAL_API

#ifdef __cplusplus
/* In C++, each has a typed accessor, which gives nullptr if the library lacks the function. */
namespace Ort {
namespace Experimental {

#define PYORT_ACCESSOR(FULL_NAME)                                                                        \
  inline OrtExperimental_##FULL_NAME##_Fn Get_##FULL_NAME##_Fn(const OrtApi* api) {                      \
    return reinterpret_cast<OrtExperimental_##FULL_NAME##_Fn>(api->GetExperimentalFunction(#FULL_NAME)); \
  }
#define ORT_EXPERIMENTAL_API(VER, RET, NAME, ...) PYORT_ACCESSOR(NAME##_SinceV##VER)
#include "onnxruntime_experimental_c_api.inc"
#undef ORT_EXPERIMENTAL_API
#undef PYORT_ACCESSOR

}  // namespace Experimental
}  // namespace Ort
#endif
