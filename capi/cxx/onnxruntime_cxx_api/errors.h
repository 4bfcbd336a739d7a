// The tables of the C API, and the exception that stands for an error. Include onnxruntime_cxx_api.h, not this file.
#pragma once

// Programs rely on ONNX Runtime's header to include these.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>
#if __cplusplus >= 201703L
#include <variant>
#endif
#ifdef ORT_NO_EXCEPTIONS
#include <iostream>
#endif

#include "../onnxruntime_c_api.h"

#ifndef ORT_NO_EXCEPTIONS
#define ORT_CXX_API_THROW(message, code) throw Ort::Exception(message, code)
#elif !defined(ORT_CXX_API_THROW)
#define ORT_CXX_API_THROW(message, code) Ort::detail::Abort(Ort::Exception(message, code))
#endif

namespace Ort {

struct Exception : std::exception {
  Exception(std::string message, OrtErrorCode code) : message_(std::move(message)), code_(code) {}
  const char* what() const noexcept override { return message_.c_str(); }
  OrtErrorCode GetOrtErrorCode() const { return code_; }

 private:
  std::string message_;
  OrtErrorCode code_;
};

namespace detail {

[[noreturn]] inline void Abort(const Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  abort();
}

// It is a function's static, so that the constructors of a program's global objects may use it.
inline const OrtApi*& CurrentApi() noexcept {
#ifdef ORT_API_MANUAL_INIT
  static const OrtApi* api = nullptr;
#else
  static const OrtApi* api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
#endif
  return api;
}

// A reduced build of ONNX Runtime lacks some tables.
template <typename Table>
const Table& Required(const Table* table, const char* name) {
  if (!table) ORT_CXX_API_THROW(std::string("this library has no ") + name, ORT_FAIL);
  return *table;
}

}  // namespace detail

#ifdef ORT_API_MANUAL_INIT
inline void InitApi(const OrtApi* api) noexcept {
  if (api) detail::CurrentApi() = api;
}
inline void InitApi() noexcept { InitApi(OrtGetApiBase()->GetApi(ORT_API_VERSION)); }
#endif

inline const OrtApi& GetApi() noexcept { return *detail::CurrentApi(); }

#define PYORT_TABLE(NAME) \
  inline const Ort##NAME& Get##NAME() { return detail::Required(GetApi().Get##NAME(), "Ort" #NAME); }
PYORT_TABLE(ModelEditorApi)
PYORT_TABLE(CompileApi)
PYORT_TABLE(InteropApi)
PYORT_TABLE(EpApi)
PYORT_TABLE(ModelPackageApi)
#undef PYORT_TABLE

}  // namespace Ort
