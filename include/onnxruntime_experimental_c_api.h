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
#include "onnxruntime_experimental_cxx_api.h"
#endif
