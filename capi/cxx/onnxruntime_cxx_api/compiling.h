// Compiles a model ahead of time. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "options.h"

namespace Ort {

struct ModelCompilationOptions : detail::Base<OrtModelCompilationOptions> {
  PYORT_OWNER;
  ModelCompilationOptions() = default;
  ModelCompilationOptions(const Env& env, ConstSessionOptions options) {
    ThrowOnError(GetCompileApi().CreateModelCompilationOptionsFromSessionOptions(env, options, &p_));
  }
  ModelCompilationOptions(const Env& env, const SessionOptions& options)
      : ModelCompilationOptions(env, options.GetConst()) {}

  PYORT_SLOT(ModelCompilationOptions&, SetInputModelPath);
  PYORT_SLOT(ModelCompilationOptions&, SetInputModelFromBuffer);
  PYORT_SLOT(ModelCompilationOptions&, SetInputModel);

  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelPath);
  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelBuffer);
  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelWriteFunc);
  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelExternalInitializersFile);
  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelExternalInitializersBuffer);
  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelExternalInitializersAlignment);
  PYORT_SLOT(ModelCompilationOptions&, SetOutputModelGetInitializerLocationFunc);

  PYORT_SLOT(ModelCompilationOptions&, SetEpContextEmbedMode);
  PYORT_SLOT(ModelCompilationOptions&, SetEpContextBinaryInformation);
  PYORT_SLOT(ModelCompilationOptions&, SetEpContextDataWriteFunc);
  PYORT_SLOT(ModelCompilationOptions&, SetFlags);
  PYORT_SLOT(ModelCompilationOptions&, SetGraphOptimizationLevel);
  PYORT_SLOT(ModelCompilationOptions&, SetWeightlessEnabled);
  PYORT_SLOT(ModelCompilationOptions&, SetWeightlessMode);
};

// A plugin's copy of the functions through which the program reads and writes what the plugin has compiled.
struct EpContextConfig : detail::Base<OrtEpContextConfig> {
  PYORT_OWNER;
  explicit EpContextConfig(ConstSessionOptions options) {
    ThrowOnError(GetEpApi().SessionOptionsGetEpContextConfig(options, &p_));
  }
  explicit EpContextConfig(const SessionOptions& options) : EpContextConfig(options.GetConst()) {}

  // Each gives two nulls if the program has set no such function.
  void GetReadFunc(OrtReadNamedBufferFunc& function, void*& state) const {
    ThrowOnError(GetEpApi().EpContextConfigGetEpContextDataReadFunc(p_, &function, &state));
  }
  void GetWriteFunc(OrtWriteNamedBufferFunc& function, void*& state) const {
    ThrowOnError(GetEpApi().EpContextConfigGetEpContextDataWriteFunc(p_, &function, &state));
  }
};

inline Status CompileModel(const Env& env, const ModelCompilationOptions& options) {
  return Status(GetCompileApi().CompileModel(env, options));
}

// The result is empty if the model has no such text for that provider.
PYORT_STATIC(AllocatedStringPtr, GetCompatibilityInfoFromModelAllocated, GetCompatibilityInfoFromModel);
PYORT_STATIC(AllocatedStringPtr, GetCompatibilityInfoFromModelBytesAllocated, GetCompatibilityInfoFromModelBytes);

inline OrtCompiledModelCompatibility GetModelCompatibilityForEpDevices(const std::vector<ConstEpDevice>& devices,
                                                                       const char* info) {
  OrtCompiledModelCompatibility verdict{};
  const auto handles = detail::HandlesOf(devices.data());
  ThrowOnError(GetApi().GetModelCompatibilityForEpDevices(handles, devices.size(), info, &verdict));
  return verdict;
}

}  // namespace Ort
