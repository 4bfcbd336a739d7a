// What a plugin uses to offer kernels and to report on them. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "arguments.h"

namespace Ort {

PYORT_STATIC(KeyValuePairs, GetEnvConfigEntries);

namespace detail {

template <typename T>
struct ConstKernelDefImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(const char*, GetOperatorType);
  PYORT_SLOT(const char*, GetDomain);
  PYORT_SLOT(const char*, GetExecutionProvider);
  PYORT_SLOT(OrtMemType, GetInputMemType);
  PYORT_SLOT(OrtMemType, GetOutputMemType);

  // The first opset and the last.
  std::pair<int, int> GetSinceVersion() const {
    std::pair<int, int> versions;
    ThrowOnError(GetEpApi().KernelDef_GetSinceVersion(this->p_, &versions.first, &versions.second));
    return versions;
  }
};

template <typename T>
struct OpSchemaTypeConstraintImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetTypeParamName);
  PYORT_SLOT(std::vector<std::string>, GetAllowedTypes);
  PYORT_SLOT(std::vector<size_t>, GetInputIndices);
  PYORT_SLOT(std::vector<size_t>, GetOutputIndices);
};

template <typename T>
struct SharedPrePackedWeightCacheImpl : Base<T> {
  using Base<T>::Base;
  PYORT_SLOT(Status, StoreWeightData);
};

template <typename T>
struct ConstProfilingEventImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(OrtProfilingEventCategory, GetCategory);
  PYORT_SLOT(const char*, GetName);
  PYORT_SLOT(int64_t, GetTimestampUs);
  PYORT_SLOT(int64_t, GetDurationUs);
  PYORT_SLOT(const char*, GetArgValue);
};

}  // namespace detail

using ConstKernelDef = detail::ConstKernelDefImpl<detail::Unowned<const OrtKernelDef>>;
using ConstOpSchemaTypeConstraint =
    detail::OpSchemaTypeConstraintImpl<detail::Unowned<const OrtOpSchemaTypeConstraint>>;
using ConstProfilingEvent = detail::ConstProfilingEventImpl<detail::Unowned<const OrtProfilingEvent>>;
using UnownedSharedPrePackedWeightCache =
    detail::SharedPrePackedWeightCacheImpl<detail::Unowned<OrtSharedPrePackedWeightCache>>;

struct KernelDef : detail::ConstKernelDefImpl<OrtKernelDef> {
  PYORT_OWNER;
  KernelDef() = default;

  ConstKernelDef GetConst() const { return ConstKernelDef(p_); }
};

struct KernelDefBuilder : detail::Base<OrtKernelDefBuilder> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateKernelDefBuilder);

  PYORT_SLOT(KernelDefBuilder&, SetOperatorType);
  PYORT_SLOT(KernelDefBuilder&, SetDomain);
  PYORT_SLOT(KernelDefBuilder&, SetSinceVersion);
  PYORT_SLOT(KernelDefBuilder&, SetExecutionProvider);
  PYORT_SLOT(KernelDefBuilder&, SetInputMemType);
  PYORT_SLOT(KernelDefBuilder&, SetOutputMemType);
  PYORT_SLOT(KernelDef, Build);

  KernelDefBuilder& AddTypeConstraint(const char* name, const std::vector<const OrtDataType*>& types) {
    ThrowOnError(GetEpApi().KernelDefBuilder_AddTypeConstraint(p_, name, types.data(), types.size()));
    return *this;
  }
  KernelDefBuilder& AddTypeConstraint(const char* name, const OrtDataType* type) {
    return AddTypeConstraint(name, std::vector<const OrtDataType*>{type});
  }

  KernelDefBuilder& AddInputOutputAliases(const std::vector<int>& inputs, const std::vector<int>& outputs) {
    return AddPairs(GetEpApi().KernelDefBuilder_AddInputOutputAliases, inputs, outputs);
  }
  KernelDefBuilder& AddInputOutputMutableAliases(const std::vector<int>& inputs, const std::vector<int>& outputs) {
    return AddPairs(GetEpApi().KernelDefBuilder_AddInputOutputMutableAliases, inputs, outputs);
  }
  KernelDefBuilder& AddInputOutputAlias(int input, int output) { return AddInputOutputAliases({input}, {output}); }
  KernelDefBuilder& AddInputOutputMutableAlias(int input, int output) {
    return AddInputOutputMutableAliases({input}, {output});
  }

 private:
  template <typename Slot>
  KernelDefBuilder& AddPairs(Slot slot, const std::vector<int>& inputs, const std::vector<int>& outputs) {
    detail::RequireSameLength(inputs.size(), outputs.size(), "the inputs and the outputs");
    ThrowOnError(slot(p_, inputs.data(), outputs.data(), inputs.size()));
    return *this;
  }
};

struct KernelRegistry : detail::Base<OrtKernelRegistry> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateKernelRegistry);

  PYORT_SLOT(Status, AddKernel);
};

struct OpSchema : detail::Base<OrtOpSchema> {
  PYORT_OWNER;
  OpSchema() = default;

  PYORT_SLOT(int, GetSinceVersion);
  PYORT_SLOT(size_t, GetNumInputs);
  PYORT_SLOT(size_t, GetNumOutputs);
  PYORT_SLOT(std::string, GetInputName);
  PYORT_SLOT(std::string, GetOutputName);
  PYORT_SLOT(ConstOpSchemaTypeConstraint, GetInputTypeConstraint);
  PYORT_SLOT(ConstOpSchemaTypeConstraint, GetOutputTypeConstraint);
  PYORT_SLOT(size_t, GetTypeConstraintCount);
  PYORT_SLOT(ConstOpSchemaTypeConstraint, GetTypeConstraint);
};

// The result is empty if there is no such operator.
PYORT_STATIC(OpSchema, GetOpSchema);

struct ProfilingEvent : detail::ConstProfilingEventImpl<OrtProfilingEvent> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateProfilingEvent);
  ProfilingEvent(OrtProfilingEventCategory category, int32_t process_id, int32_t thread_id, const char* name,
                 int64_t timestamp_us, int64_t duration_us, const detail::StringMap& arguments = {}) {
    const detail::TextColumns columns(arguments);
    *this = ProfilingEvent(category, process_id, thread_id, name, timestamp_us, duration_us, columns.keys.data(),
                           columns.values.data(), columns.size());
  }

  ConstProfilingEvent GetConst() const { return ConstProfilingEvent(p_); }
};

namespace detail {

template <typename T>
struct ProfilingEventsContainerImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(Status, AddEvents);
  Status AddEvents(const std::vector<ProfilingEvent>& events) {
    return AddEvents(HandlesOf(events.data()), events.size());
  }
};

}  // namespace detail

using UnownedProfilingEventsContainer =
    detail::ProfilingEventsContainerImpl<detail::Unowned<OrtProfilingEventsContainer>>;

}  // namespace Ort
