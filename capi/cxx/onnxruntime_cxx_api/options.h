// The options of sessions and of runs. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "../cpu_provider_factory.h"
#include "environment.h"

namespace Ort {

struct LoraAdapter : detail::Base<OrtLoraAdapter> {
  PYORT_OWNER;
  LoraAdapter() = default;

  // With an allocator, the adapter's weights are copied to its device.
  static LoraAdapter CreateLoraAdapter(const std::basic_string<ORTCHAR_T>& path, OrtAllocator* allocator) {
    LoraAdapter adapter;
    ThrowOnError(GetApi().CreateLoraAdapter(path.c_str(), allocator, &adapter.p_));
    return adapter;
  }
  PYORT_STATIC(LoraAdapter, CreateLoraAdapterFromArray);
};

struct RunOptions : detail::Base<OrtRunOptions> {
  explicit RunOptions(std::nullptr_t) {}
  PYORT_CONSTRUCTOR(CreateRunOptions);

  PYORT_SLOT(RunOptions&, SetRunLogVerbosityLevel);
  PYORT_SLOT(int, GetRunLogVerbosityLevel);
  PYORT_SLOT(RunOptions&, SetRunLogSeverityLevel);
  PYORT_SLOT(int, GetRunLogSeverityLevel);
  PYORT_SLOT(RunOptions&, SetRunTag);
  PYORT_SLOT(const char*, GetRunTag);
  PYORT_SLOT(RunOptions&, AddConfigEntry, AddRunConfigEntry);
  PYORT_SLOT(const char*, GetConfigEntry, GetRunConfigEntry);
  PYORT_SLOT(RunOptions&, SetTerminate);
  PYORT_SLOT(RunOptions&, UnsetTerminate);
  PYORT_SLOT(RunOptions&, AddActiveLoraAdapter);
  PYORT_SLOT(RunOptions&, SetSyncStream);
  PYORT_SLOT(RunOptions&, EnableProfiling);
  PYORT_SLOT(RunOptions&, DisableProfiling);
};

// It must outlive the sessions that use it, and its operators must outlive it.
struct CustomOpDomain : detail::Base<OrtCustomOpDomain> {
  PYORT_OWNER;
  CustomOpDomain() = default;
  explicit CustomOpDomain(const char* name) { ThrowOnError(GetApi().CreateCustomOpDomain(name, &p_)); }

  PYORT_SLOT(void, Add);
};

namespace detail {

inline std::string MakeCustomOpConfigEntryKey(const char* op_name, const char* key) {
  return std::string("custom_op.") + op_name + "." + key;
}

}  // namespace detail

// Settings for a library's operators, which reach them as config entries of the session.
struct CustomOpConfigs {
  CustomOpConfigs& AddConfig(const char* op_name, const char* key, const char* value) {
    entries_[detail::MakeCustomOpConfigEntryKey(op_name, key)] = value;
    return *this;
  }
  const detail::StringMap& GetFlattenedConfigs() const { return entries_; }

 private:
  detail::StringMap entries_;
};

// pyort has no built-in vendor providers, so with it these fail as they do on a CPU build of ONNX Runtime.
#define PYORT_VENDOR_OPTIONS(NAME)                                                                         \
  struct NAME : detail::Base<Ort##NAME##V2> {                                                              \
    NAME(std::nullptr_t) {}                                                                                \
    NAME() { ThrowOnError(GetApi().Create##NAME(&p_)); }                                                   \
    void Update(const detail::StringMap& options) {                                                        \
      const detail::TextColumns columns(options);                                                          \
      ThrowOnError(GetApi().Update##NAME(p_, columns.keys.data(), columns.values.data(), columns.size())); \
    }                                                                                                      \
    void UpdateWithValue(const char* key, void* value) {                                                   \
      ThrowOnError(GetApi().Update##NAME##WithValue(p_, key, value));                                      \
    }                                                                                                      \
    void* GetOptionByName(const char* key) const {                                                         \
      void* value = nullptr;                                                                               \
      ThrowOnError(GetApi().Get##NAME##ByName(p_, key, &value));                                           \
      return value;                                                                                        \
    }                                                                                                      \
    std::string Get##NAME##AsString() const {                                                              \
      AllocatorWithDefaultOptions allocator;                                                               \
      char* text = nullptr;                                                                                \
      ThrowOnError(GetApi().Get##NAME##AsString(p_, allocator, &text));                                    \
      return detail::Text(detail::Allocated(text, allocator).get());                                       \
    }                                                                                                      \
  }
PYORT_VENDOR_OPTIONS(CUDAProviderOptions);
PYORT_VENDOR_OPTIONS(TensorRTProviderOptions);
#undef PYORT_VENDOR_OPTIONS

namespace detail {

template <typename T>
struct ConstSessionOptionsImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(SessionOptions, Clone, CloneSessionOptions);
  PYORT_SLOT(bool, GetMemPatternEnabled);
  PYORT_SLOT(ExecutionMode, GetExecutionMode, GetSessionExecutionMode);
  PYORT_SLOT(bool, HasConfigEntry, HasSessionConfigEntry);
  PYORT_SLOT(std::string, GetConfigEntry, GetSessionConfigEntry);
  std::string GetConfigEntryOrDefault(const char* key, const std::string& otherwise) const {
    return HasConfigEntry(key) ? GetConfigEntry(key) : otherwise;
  }
};

template <typename T>
struct SessionOptionsImpl : ConstSessionOptionsImpl<T> {
  using ConstSessionOptionsImpl<T>::ConstSessionOptionsImpl;

  // Loading
  PYORT_SLOT(SessionOptionsImpl&, AddConfigEntry, AddSessionConfigEntry);
  PYORT_SLOT(SessionOptionsImpl&, SetGraphOptimizationLevel, SetSessionGraphOptimizationLevel);
  PYORT_SLOT(SessionOptionsImpl&, SetOptimizedModelFilePath);
  PYORT_SLOT(SessionOptionsImpl&, SetLoadCancellationFlag);
  PYORT_SLOT(SessionOptionsImpl&, AddFreeDimensionOverride);
  PYORT_SLOT(SessionOptionsImpl&, AddFreeDimensionOverrideByName);

  // Running
  PYORT_SLOT(SessionOptionsImpl&, SetIntraOpNumThreads);
  PYORT_SLOT(SessionOptionsImpl&, SetInterOpNumThreads);
  PYORT_SLOT(SessionOptionsImpl&, DisablePerSessionThreads);
  PYORT_SLOT(SessionOptionsImpl&, SetCustomCreateThreadFn);
  PYORT_SLOT(SessionOptionsImpl&, SetCustomThreadCreationOptions);
  PYORT_SLOT(SessionOptionsImpl&, SetCustomJoinThreadFn);
  PYORT_SLOT(SessionOptionsImpl&, SetExecutionMode, SetSessionExecutionMode);
  PYORT_SLOT(SessionOptionsImpl&, SetDeterministicCompute);
  PYORT_SLOT(SessionOptionsImpl&, EnableCpuMemArena);
  PYORT_SLOT(SessionOptionsImpl&, DisableCpuMemArena);
  PYORT_SLOT(SessionOptionsImpl&, EnableMemPattern);
  PYORT_SLOT(SessionOptionsImpl&, DisableMemPattern);

  // Logs and profiles
  PYORT_SLOT(SessionOptionsImpl&, SetLogId, SetSessionLogId);
  PYORT_SLOT(SessionOptionsImpl&, SetLogSeverityLevel, SetSessionLogSeverityLevel);
  PYORT_SLOT(SessionOptionsImpl&, EnableProfiling);
  PYORT_SLOT(SessionOptionsImpl&, DisableProfiling);

  // Weights from the caller
  PYORT_SLOT(SessionOptionsImpl&, AddInitializer);
  PYORT_SLOT(SessionOptionsImpl&, SetWeightlessSourceModelBuffer);
  PYORT_SLOT(SessionOptionsImpl&, SetEpContextDataReadFunc);
  SessionOptionsImpl& ClearEpContextDataReadFunc() { return SetEpContextDataReadFunc(nullptr, nullptr); }
  SessionOptionsImpl& AddExternalInitializers(const std::vector<std::string>& names, const std::vector<Value>& values) {
    RequireSameLength(names.size(), values.size(), "the names and the values");
    return Set(GetApi().AddExternalInitializers, CStrings(names).data(), HandlesOf(values.data()), names.size());
  }
  SessionOptionsImpl& AddExternalInitializersFromFilesInMemory(const std::vector<std::basic_string<ORTCHAR_T>>& names,
                                                               const std::vector<char*>& contents,
                                                               const std::vector<size_t>& lengths) {
    RequireSameLength(names.size(), contents.size(), "the files' names and their contents");
    RequireSameLength(names.size(), lengths.size(), "the files' names and their lengths");
    return Set(GetApi().AddExternalInitializersFromFilesInMemory, CStrings(names).data(), contents.data(),
               lengths.data(), names.size());
  }

  // Custom operators
  PYORT_SLOT(SessionOptionsImpl&, Add, AddCustomOpDomain);
  PYORT_SLOT(SessionOptionsImpl&, EnableOrtCustomOps);
  PYORT_SLOT(SessionOptionsImpl&, RegisterCustomOpsUsingFunction);
  SessionOptionsImpl& RegisterCustomOpsLibrary(const ORTCHAR_T* path, const CustomOpConfigs& configs = {}) {
    for (const auto& entry : configs.GetFlattenedConfigs()) AddConfigEntry(entry.first.c_str(), entry.second.c_str());
    return Set(GetApi().RegisterCustomOpsLibrary_V2, path);
  }

  // Providers
  PYORT_SLOT(SessionOptionsImpl&, SetEpSelectionPolicy);
  SessionOptionsImpl& SetEpSelectionPolicy(EpSelectionDelegate delegate, void* state = nullptr) {
    return Set(GetApi().SessionOptionsSetEpSelectionPolicyDelegate, delegate, state);
  }
  SessionOptionsImpl& AppendExecutionProvider(const std::string& name, const StringMap& options = {}) {
    return SetWith(options, GetApi().SessionOptionsAppendExecutionProvider, name.c_str());
  }
  SessionOptionsImpl& AppendExecutionProvider_V2(Env& env, const std::vector<ConstEpDevice>& devices,
                                                 const StringMap& options) {
    return SetWith(options, GetApi().SessionOptionsAppendExecutionProvider_V2, static_cast<OrtEnv*>(env),
                   HandlesOf(devices.data()), devices.size());
  }
  SessionOptionsImpl& AppendExecutionProvider_V2(Env& env, const std::vector<ConstEpDevice>& devices,
                                                 const KeyValuePairs& options) {
    return AppendExecutionProvider_V2(env, devices, options.GetKeyValuePairs());
  }
  SessionOptionsImpl& AppendExecutionProvider_CPU(int use_arena) {
    return Set(OrtSessionOptionsAppendExecutionProvider_CPU, use_arena);
  }
  SessionOptionsImpl& AppendExecutionProvider_OpenVINO_V2(const StringMap& options = {}) {
    return SetWith(options, GetApi().SessionOptionsAppendExecutionProvider_OpenVINO_V2);
  }
  SessionOptionsImpl& AppendExecutionProvider_VitisAI(const StringMap& options = {}) {
    return SetWith(options, GetApi().SessionOptionsAppendExecutionProvider_VitisAI);
  }

#define PYORT_VENDOR(NAME, OPTIONS)                                              \
  SessionOptionsImpl& AppendExecutionProvider_##NAME(const OPTIONS& options) {   \
    return Set(GetApi().SessionOptionsAppendExecutionProvider_##NAME, &options); \
  }
  PYORT_VENDOR(CANN, OrtCANNProviderOptions)
  PYORT_VENDOR(CUDA, OrtCUDAProviderOptions)
  PYORT_VENDOR(CUDA_V2, OrtCUDAProviderOptionsV2)
  PYORT_VENDOR(Dnnl, OrtDnnlProviderOptions)
  PYORT_VENDOR(MIGraphX, OrtMIGraphXProviderOptions)
  PYORT_VENDOR(OpenVINO, OrtOpenVINOProviderOptions)
  PYORT_VENDOR(ROCM, OrtROCMProviderOptions)
  PYORT_VENDOR(TensorRT, OrtTensorRTProviderOptions)
  PYORT_VENDOR(TensorRT_V2, OrtTensorRTProviderOptionsV2)
#undef PYORT_VENDOR

 private:
  template <typename Slot, typename... Arguments>
  SessionOptionsImpl& Set(Slot slot, Arguments... arguments) {
    ThrowOnError(slot(this->p_, arguments...));
    return *this;
  }

  // For a slot whose last parameters are keys, values and their count.
  template <typename Slot, typename... Arguments>
  SessionOptionsImpl& SetWith(const StringMap& options, Slot slot, Arguments... arguments) {
    const TextColumns columns(options);
    return Set(slot, arguments..., columns.keys.data(), columns.values.data(), columns.size());
  }
};

}  // namespace detail

using ConstSessionOptions = detail::ConstSessionOptionsImpl<detail::Unowned<const OrtSessionOptions>>;
using UnownedSessionOptions = detail::SessionOptionsImpl<detail::Unowned<OrtSessionOptions>>;

struct SessionOptions : detail::SessionOptionsImpl<OrtSessionOptions> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateSessionOptions);

  ConstSessionOptions GetConst() const { return ConstSessionOptions(p_); }
  UnownedSessionOptions GetUnowned() const { return UnownedSessionOptions(p_); }
};

}  // namespace Ort
