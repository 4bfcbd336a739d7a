// The C++ API, and accessors that throw ORT_NOT_IMPLEMENTED if the library lacks an experimental function:
//
//     auto* test = Ort::Experimental::Get_OrtApi_ExperimentalApiTest_SinceV28_FnOrThrow(api);
#pragma once

#include "onnxruntime_cxx_api.h"
#include "onnxruntime_experimental_c_api.h"

namespace Ort {
namespace detail {

template <typename Function>
Function RequiredExperiment(Function function, const char* name) {
  if (!function) ORT_CXX_API_THROW(std::string(name) + " is not available in this library", ORT_NOT_IMPLEMENTED);
  return function;
}

}  // namespace detail

namespace Experimental {

#define PYORT_ACCESSOR(FULL_NAME)                                                          \
  inline OrtExperimental_##FULL_NAME##_Fn Get_##FULL_NAME##_FnOrThrow(const OrtApi* api) { \
    return detail::RequiredExperiment(Get_##FULL_NAME##_Fn(api), #FULL_NAME);              \
  }
#define ORT_EXPERIMENTAL_API(VER, RET, NAME, ...) PYORT_ACCESSOR(NAME##_SinceV##VER)
#include "onnxruntime_experimental_c_api.inc"
#undef ORT_EXPERIMENTAL_API
#undef PYORT_ACCESSOR

}  // namespace Experimental
}  // namespace Ort
