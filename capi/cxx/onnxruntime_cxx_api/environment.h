// The environment, and the devices and threads that its sessions share. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "values.h"

namespace Ort {

inline std::string GetVersionString() { return OrtGetApiBase()->GetVersionString(); }
inline std::string GetBuildInfoString() { return GetApi().GetBuildInfoString(); }

inline std::vector<std::string> GetAvailableProviders() {
  char** names = nullptr;
  int count = 0;
  ThrowOnError(GetApi().GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  ThrowOnError(GetApi().ReleaseAvailableProviders(names, count));
  return providers;
}

struct ThreadingOptions : detail::Base<OrtThreadingOptions> {
  PYORT_CONSTRUCTOR(CreateThreadingOptions);

  PYORT_SLOT(ThreadingOptions&, SetGlobalIntraOpNumThreads);
  PYORT_SLOT(ThreadingOptions&, SetGlobalInterOpNumThreads);
  PYORT_SLOT(ThreadingOptions&, SetGlobalSpinControl);
  PYORT_SLOT(ThreadingOptions&, SetGlobalDenormalAsZero);
  PYORT_SLOT(ThreadingOptions&, SetGlobalCustomCreateThreadFn);
  PYORT_SLOT(ThreadingOptions&, SetGlobalCustomThreadCreationOptions);
  PYORT_SLOT(ThreadingOptions&, SetGlobalCustomJoinThreadFn);
};

namespace detail {

template <typename T>
struct SyncStreamImpl : Base<T> {
  using Base<T>::Base;
  PYORT_SLOT(void*, GetHandle, SyncStream_GetHandle);
};

template <typename T>
struct HardwareDeviceImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(OrtHardwareDeviceType, Type);
  PYORT_SLOT(uint32_t, VendorId);
  PYORT_SLOT(uint32_t, DeviceId);
  PYORT_SLOT(const char*, Vendor);
  PYORT_SLOT(ConstKeyValuePairs, Metadata);
};

}  // namespace detail

using UnownedSyncStream = detail::SyncStreamImpl<detail::Unowned<OrtSyncStream>>;
using ConstHardwareDevice = detail::HardwareDeviceImpl<detail::Unowned<const OrtHardwareDevice>>;

struct SyncStream : detail::SyncStreamImpl<OrtSyncStream> {
  PYORT_OWNER;
};

struct DeviceEpIncompatibilityDetails : detail::Base<OrtDeviceEpIncompatibilityDetails> {
  PYORT_OWNER;
  PYORT_SLOT(uint32_t, GetReasonsBitmask);
  PYORT_SLOT(const char*, GetNotes);
  PYORT_SLOT(int32_t, GetErrorCode);
};

namespace detail {

template <typename T>
struct EpDeviceImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(const char*, EpName);
  PYORT_SLOT(const char*, EpVendor);
  PYORT_SLOT(ConstKeyValuePairs, EpMetadata);
  PYORT_SLOT(ConstKeyValuePairs, EpOptions);
  PYORT_SLOT(ConstHardwareDevice, Device);
  PYORT_SLOT(ConstMemoryInfo, GetMemoryInfo, EpDevice_MemoryInfo);

  SyncStream CreateSyncStream(ConstKeyValuePairs options = {}) const {
    OrtSyncStream* stream = nullptr;
    ThrowOnError(GetApi().CreateSyncStreamForEpDevice(this->p_, options, &stream));
    return SyncStream(stream);
  }
};

}  // namespace detail

using ConstEpDevice = detail::EpDeviceImpl<detail::Unowned<const OrtEpDevice>>;

// Only a plugin's factory makes one.
struct EpDevice : detail::EpDeviceImpl<OrtEpDevice> {
  PYORT_OWNER;
  EpDevice(OrtEpFactory& factory, ConstHardwareDevice& hardware, ConstKeyValuePairs metadata = {},
           ConstKeyValuePairs options = {}) {
    ThrowOnError(GetEpApi().CreateEpDevice(&factory, hardware, metadata, options, &p_));
  }
};

// A process has one environment, and each Env is a reference to it.
struct Env : detail::Base<OrtEnv> {
  PYORT_OWNER;
  Env(OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING, const char* log_id = "") {
    ThrowOnError(GetApi().CreateEnv(level, log_id, &p_));
  }
  Env(OrtLoggingLevel level, const char* log_id, OrtLoggingFunction log, void* log_state) {
    ThrowOnError(GetApi().CreateEnvWithCustomLogger(log, log_state, level, log_id, &p_));
  }
  Env(const OrtThreadingOptions* threads, OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING, const char* log_id = "") {
    ThrowOnError(GetApi().CreateEnvWithGlobalThreadPools(level, log_id, threads, &p_));
  }
  Env(const OrtThreadingOptions* threads, OrtLoggingFunction log, void* log_state,
      OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING, const char* log_id = "") {
    ThrowOnError(GetApi().CreateEnvWithCustomLoggerAndGlobalThreadPools(log, log_state, level, log_id, threads, &p_));
  }
  explicit Env(const OrtEnvCreationOptions* options) { ThrowOnError(GetApi().CreateEnvWithOptions(options, &p_)); }

  PYORT_SLOT(Env&, EnableTelemetryEvents);
  PYORT_SLOT(Env&, DisableTelemetryEvents);
  PYORT_SLOT(Env&, UpdateEnvWithCustomLogLevel);
  Env& SetPerSessionThreadPoolCallbacks(const OrtThreadPoolCallbacksConfig& config) {
    ThrowOnError(GetApi().SetPerSessionThreadPoolCallbacks(p_, &config));
    return *this;
  }

  // Allocators
  PYORT_SLOT(Env&, CreateAndRegisterAllocator);
  Env& CreateAndRegisterAllocatorV2(const std::string& provider, const OrtMemoryInfo* info,
                                    const detail::StringMap& options, const OrtArenaCfg* arena) {
    const detail::TextColumns columns(options);
    ThrowOnError(GetApi().CreateAndRegisterAllocatorV2(p_, provider.c_str(), info, arena, columns.keys.data(),
                                                       columns.values.data(), columns.size()));
    return *this;
  }
  PYORT_SLOT(Env&, RegisterAllocator);
  PYORT_SLOT(Env&, UnregisterAllocator);
  PYORT_SLOT(UnownedAllocator, CreateSharedAllocator);
  PYORT_SLOT(UnownedAllocator, GetSharedAllocator);
  PYORT_SLOT(void, ReleaseSharedAllocator);

  // Plugins and their devices
  Env& RegisterExecutionProviderLibrary(const char* name, const std::basic_string<ORTCHAR_T>& path) {
    ThrowOnError(GetApi().RegisterExecutionProviderLibrary(p_, name, path.c_str()));
    return *this;
  }
  PYORT_SLOT(Env&, UnregisterExecutionProviderLibrary);
  PYORT_SLOT(std::vector<ConstEpDevice>, GetEpDevices);
  PYORT_SLOT(size_t, GetNumHardwareDevices);
  PYORT_SLOT(std::vector<ConstHardwareDevice>, GetHardwareDevices, GetHardwareDevices, GetNumHardwareDevices);
  PYORT_SLOT(DeviceEpIncompatibilityDetails, GetHardwareDeviceEpIncompatibilityDetails);

  Status CopyTensor(const OrtValue* source, OrtValue* destination, OrtSyncStream* stream) const {
    return Status(GetApi().CopyTensors(p_, &source, &destination, stream, 1));
  }
  Status CopyTensors(const std::vector<Value>& sources, const std::vector<Value>& destinations,
                     OrtSyncStream* stream) const {
    if (sources.size() != destinations.size())
      return Status("the sources and the destinations must have the same length", ORT_INVALID_ARGUMENT);
    if (sources.empty()) return Status();
    return Status(GetApi().CopyTensors(p_, detail::HandlesOf(sources.data()), detail::HandlesOf(destinations.data()),
                                       stream, sources.size()));
  }
};

}  // namespace Ort
