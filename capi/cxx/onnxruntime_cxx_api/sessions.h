// Sessions, and the values that are bound to them. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "graphs.h"
#include "options.h"

namespace Ort {
namespace detail {

template <typename T>
struct EpAssignedNodeImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetName);
  PYORT_SLOT(std::string, GetDomain);
  PYORT_SLOT(std::string, GetOperatorType);
};

}  // namespace detail

using ConstEpAssignedNode = detail::EpAssignedNodeImpl<detail::Unowned<const OrtEpAssignedNode>>;

namespace detail {

template <typename T>
struct EpAssignedSubgraphImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetEpName);
  PYORT_SLOT(std::vector<ConstEpAssignedNode>, GetNodes);
};

template <typename T>
struct ConstIoBindingImpl : Base<T> {
  using Base<T>::Base;

  // Both are in the order of binding. The allocator serves only while the call lasts.
  std::vector<std::string> GetOutputNames(OrtAllocator* allocator = AllocatorWithDefaultOptions()) const {
    char* letters = nullptr;
    size_t *lengths = nullptr, count = 0;
    ThrowOnError(GetApi().GetBoundOutputNames(this->p_, allocator, &letters, &lengths, &count));
    const auto blocks = std::make_pair(Allocated(letters, allocator), Allocated(lengths, allocator));
    std::vector<std::string> names;
    for (size_t index = 0; index < count; letters += lengths[index++]) names.emplace_back(letters, lengths[index]);
    return names;
  }
  std::vector<Value> GetOutputValues(OrtAllocator* allocator = AllocatorWithDefaultOptions()) const {
    OrtValue** values = nullptr;
    size_t count = 0;
    ThrowOnError(GetApi().GetBoundOutputValues(this->p_, allocator, &values, &count));
    const auto block = Allocated(values, allocator);
    return std::vector<Value>(values, values + count);
  }
};

template <typename T>
struct IoBindingImpl : ConstIoBindingImpl<T> {
  using ConstIoBindingImpl<T>::ConstIoBindingImpl;

  void BindInput(const char* name, const Value& value) { ThrowOnError(GetApi().BindInput(this->p_, name, value)); }
  void BindOutput(const char* name, const Value& value) { ThrowOnError(GetApi().BindOutput(this->p_, name, value)); }
  PYORT_SLOT(void, BindOutput, BindOutputToDevice);
  PYORT_SLOT(void, ClearBoundInputs);
  PYORT_SLOT(void, ClearBoundOutputs);
  PYORT_SLOT(void, SynchronizeInputs, SynchronizeBoundInputs);
  PYORT_SLOT(void, SynchronizeOutputs, SynchronizeBoundOutputs);
};

}  // namespace detail

using ConstEpAssignedSubgraph = detail::EpAssignedSubgraphImpl<detail::Unowned<const OrtEpAssignedSubgraph>>;
using ConstIoBinding = detail::ConstIoBindingImpl<detail::Unowned<const OrtIoBinding>>;
using UnownedIoBinding = detail::IoBindingImpl<detail::Unowned<OrtIoBinding>>;

struct IoBinding : detail::IoBindingImpl<OrtIoBinding> {
  PYORT_OWNER;
  explicit IoBinding(Session& session);

  ConstIoBinding GetConst() const { return ConstIoBinding(p_); }
  UnownedIoBinding GetUnowned() const { return UnownedIoBinding(p_); }
};

namespace detail {

template <typename T>
struct ConstSessionImpl : Base<T> {
  using Base<T>::Base;

  // Inputs
  PYORT_SLOT(size_t, GetInputCount);
  PYORT_SLOT(AllocatedStringPtr, GetInputNameAllocated, SessionGetInputName);
  PYORT_SLOT(TypeInfo, GetInputTypeInfo);
  PYORT_SLOT(std::vector<ConstMemoryInfo>, GetMemoryInfoForInputs, SessionGetMemoryInfoForInputs, SessionGetInputCount);
  PYORT_SLOT(std::vector<ConstEpDevice>, GetEpDeviceForInputs, SessionGetEpDeviceForInputs, SessionGetInputCount);
  std::vector<std::string> GetInputNames() const {
    return Names(GetInputCount(), &ConstSessionImpl::GetInputNameAllocated);
  }
  std::vector<ValueInfo> GetInputs() const { return Described(GetInputNames(), &ConstSessionImpl::GetInputTypeInfo); }

  // Outputs
  PYORT_SLOT(size_t, GetOutputCount);
  PYORT_SLOT(AllocatedStringPtr, GetOutputNameAllocated, SessionGetOutputName);
  PYORT_SLOT(TypeInfo, GetOutputTypeInfo);
  PYORT_SLOT(std::vector<ConstMemoryInfo>, GetMemoryInfoForOutputs, SessionGetMemoryInfoForOutputs,
             SessionGetOutputCount);
  PYORT_SLOT(std::vector<ConstEpDevice>, GetEpDeviceForOutputs, SessionGetEpDeviceForOutputs, SessionGetOutputCount);
  std::vector<std::string> GetOutputNames() const {
    return Names(GetOutputCount(), &ConstSessionImpl::GetOutputNameAllocated);
  }
  std::vector<ValueInfo> GetOutputs() const {
    return Described(GetOutputNames(), &ConstSessionImpl::GetOutputTypeInfo);
  }

  // Weights that a run may feed
  PYORT_SLOT(size_t, GetOverridableInitializerCount);
  PYORT_SLOT(AllocatedStringPtr, GetOverridableInitializerNameAllocated, SessionGetOverridableInitializerName);
  PYORT_SLOT(TypeInfo, GetOverridableInitializerTypeInfo);
  std::vector<std::string> GetOverridableInitializerNames() const {
    return Names(GetOverridableInitializerCount(), &ConstSessionImpl::GetOverridableInitializerNameAllocated);
  }

  PYORT_SLOT(ModelMetadata, GetModelMetadata);
  PYORT_SLOT(uint64_t, GetProfilingStartTimeNs);
  PYORT_SLOT(std::vector<ConstEpAssignedSubgraph>, GetEpGraphAssignmentInfo);
  int GetOpset(const std::string& domain) const {
    int version = 0;
    ThrowOnError(GetModelEditorApi().SessionGetOpsetForDomain(this->p_, domain.c_str(), &version));
    return version;
  }

 private:
  template <typename Getter>
  std::vector<std::string> Names(size_t count, Getter name_at) const {
    AllocatorWithDefaultOptions allocator;
    std::vector<std::string> names;
    while (names.size() < count) names.emplace_back((this->*name_at)(names.size(), allocator).get());
    return names;
  }

  template <typename Getter>
  std::vector<ValueInfo> Described(const std::vector<std::string>& names, Getter type_at) const {
    std::vector<ValueInfo> values;
    for (const std::string& name : names) values.emplace_back(name, (this->*type_at)(values.size()).GetConst());
    return values;
  }
};

template <typename T>
struct SessionImpl : ConstSessionImpl<T> {
  using ConstSessionImpl<T>::ConstSessionImpl;

  // An empty element of `outputs` receives a new value. Any other is filled in place.
  void Run(const RunOptions& options, const char* const* input_names, const Value* inputs, size_t input_count,
           const char* const* output_names, Value* outputs, size_t output_count) {
    ThrowOnError(GetApi().Run(this->p_, options, input_names, HandlesOf(inputs), input_count, output_names,
                              output_count, HandlesOf(outputs)));
  }
  std::vector<Value> Run(const RunOptions& options, const char* const* input_names, const Value* inputs,
                         size_t input_count, const char* const* output_names, size_t output_count) {
    std::vector<Value> outputs(output_count);
    Run(options, input_names, inputs, input_count, output_names, outputs.data(), output_count);
    return outputs;
  }
  void Run(const RunOptions& options, const IoBinding& binding) {
    ThrowOnError(GetApi().RunWithBinding(this->p_, options, binding));
  }

  // Every argument must stay alive until `callback` has been called, on another thread.
  void RunAsync(const RunOptions& options, const char* const* input_names, const Value* inputs, size_t input_count,
                const char* const* output_names, Value* outputs, size_t output_count, RunAsyncCallbackFn callback,
                void* user_data) {
    ThrowOnError(GetApi().RunAsync(this->p_, options, input_names, HandlesOf(inputs), input_count, output_names,
                                   output_count, HandlesOf(outputs), callback, user_data));
  }

  PYORT_SLOT(AllocatedStringPtr, EndProfilingAllocated, SessionEndProfiling);
  PYORT_SLOT(void, SetEpDynamicOptions);
  PYORT_SLOT(void, ReleaseCapturedGraph);

  // Adds `model` to a session from CreateModelEditorSession, and makes that ready to run.
  void FinalizeModelEditorSession(const Model& model, const SessionOptions& options,
                                  OrtPrepackedWeightsContainer* container = nullptr) {
    ThrowOnError(GetModelEditorApi().ApplyModelToModelEditorSession(this->p_, model));
    ThrowOnError(GetModelEditorApi().FinalizeModelEditorSession(this->p_, options, container));
  }
};

}  // namespace detail

using ConstSession = detail::ConstSessionImpl<detail::Unowned<const OrtSession>>;
using UnownedSession = detail::SessionImpl<detail::Unowned<OrtSession>>;

struct Session : detail::SessionImpl<OrtSession> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateSession);
  PYORT_CONSTRUCTOR(CreateSessionWithPrepackedWeightsContainer);
  PYORT_CONSTRUCTOR(CreateSessionFromArray);
  PYORT_CONSTRUCTOR(CreateSessionFromArrayWithPrepackedWeightsContainer);
  Session(const Env& env, const Model& model, const SessionOptions& options) {
    ThrowOnError(GetModelEditorApi().CreateSessionFromModel(env, model, options, &p_));
  }
  PYORT_STATIC(Session, CreateModelEditorSession);
  PYORT_STATIC(Session, CreateModelEditorSession, CreateModelEditorSessionFromArray);

  ConstSession GetConst() const { return ConstSession(p_); }
  UnownedSession GetUnowned() const { return UnownedSession(p_); }
};

inline IoBinding::IoBinding(Session& session) { ThrowOnError(GetApi().CreateIoBinding(session, &p_)); }

inline Allocator::Allocator(const Session& session, const OrtMemoryInfo* info) {
  ThrowOnError(GetApi().CreateAllocator(session, info, &p_));
}

}  // namespace Ort
