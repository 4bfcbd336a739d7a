/* Typed C++ accessors for the experimental functions. Each gives nullptr if the library lacks the function:
 *
 *     if (auto* test = Ort::Experimental::Get_OrtApi_ExperimentalApiTest_SinceV28_Fn(api)) ...
 */
#pragma once

#include "onnxruntime_experimental_c_api.h"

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
