// What a kernel is given when it is made and when it runs. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "attributes.h"

// These evaluate the message only if the logger shows its severity. The _NOEXCEPT ones drop an error.
#define PYORT_LOG(CHECK, logger, METHOD, severity, ...)                                           \
  do {                                                                                            \
    if ((severity) >= (logger).GetLoggingSeverityLevel())                                         \
      CHECK((logger).METHOD(severity, ORT_FILE, __LINE__, __func__, __VA_ARGS__));                \
  } while (false)
#define ORT_CXX_LOG(logger, severity, message) PYORT_LOG(Ort::ThrowOnError, logger, LogMessage, severity, message)
#define ORT_CXX_LOG_NOEXCEPT(logger, severity, message) PYORT_LOG((void), logger, LogMessage, severity, message)
#define ORT_CXX_LOGF(logger, severity, ...) \
  PYORT_LOG(Ort::ThrowOnError, logger, LogFormattedMessage, severity, __VA_ARGS__)
#define ORT_CXX_LOGF_NOEXCEPT(logger, severity, ...) \
  PYORT_LOG((void), logger, LogFormattedMessage, severity, __VA_ARGS__)

namespace Ort {

// A view of a logger. It remembers the severity that the logger had when the view was made.
struct Logger {
  Logger() = default;
  explicit Logger(std::nullptr_t) {}
  explicit Logger(const OrtLogger* logger) : logger_(logger) {
    ThrowOnError(GetApi().Logger_GetLoggingSeverityLevel(logger, &severity_));
  }

  OrtLoggingLevel GetLoggingSeverityLevel() const noexcept { return severity_; }

  Status LogMessage(OrtLoggingLevel severity, const ORTCHAR_T* file, int line, const char* function,
                    const char* message) const noexcept {
    return Status(GetApi().Logger_LogMessage(logger_, severity, message, file, line, function));
  }

  // The format is that of printf.
  template <typename... Arguments>
  Status LogFormattedMessage(OrtLoggingLevel severity, const ORTCHAR_T* file, int line, const char* function,
                             const char* format, Arguments&&... arguments) const noexcept {
    // The last argument is spare. Without one, compilers warn of a format that is no literal.
    const auto print = [&](char* buffer, size_t room) { return std::snprintf(buffer, room, format, arguments..., 0); };
    const int length = print(nullptr, 0);
    const size_t room = static_cast<size_t>(length) + 1;
    const std::unique_ptr<char[]> message(length < 0 ? nullptr : new (std::nothrow) char[room]);
    if (!message) return Status("the log message can't be formatted", ORT_FAIL);
    print(message.get(), room);
    return LogMessage(severity, file, line, function, message.get());
  }

 private:
  const OrtLogger* logger_ = nullptr;
  OrtLoggingLevel severity_ = ORT_LOGGING_LEVEL_VERBOSE;
};

// A view of one call of a kernel. An input or output that the node leaves out is empty.
struct KernelContext {
  explicit KernelContext(OrtKernelContext* context) : p_(context) {}
  OrtKernelContext* GetOrtKernelContext() const { return p_; }

  PYORT_SLOT(size_t, GetInputCount);
  PYORT_SLOT(size_t, GetOutputCount);
  PYORT_SLOT(ConstValue, GetInput);
  PYORT_SLOT(UnownedValue, GetPreallocatedOutput);
  PYORT_SLOT(Logger, GetLogger);
  PYORT_SLOT(void*, GetGPUComputeStream);
  PYORT_SLOT(OrtSyncStream*, GetSyncStream);
  PYORT_SLOT(void, ParallelFor);

  UnownedValue GetOutput(size_t index, const int64_t* dims, size_t rank) const {
    OrtValue* output = nullptr;
    ThrowOnError(GetApi().KernelContext_GetOutput(p_, index, dims, rank, &output));
    return UnownedValue(output);
  }
  UnownedValue GetOutput(size_t index, const std::vector<int64_t>& dims) const {
    return GetOutput(index, dims.data(), dims.size());
  }

  Allocator GetAllocator(const OrtMemoryInfo& info) const {
    OrtAllocator* allocator = nullptr;
    ThrowOnError(GetApi().KernelContext_GetAllocator(p_, &info, &allocator));
    return Allocator(allocator);
  }

 private:
  OrtKernelContext* p_;
};

namespace detail {

template <typename T>
struct KernelInfoImpl : Base<T> {
  using Base<T>::Base;

  // What a kernel is given lasts only while the kernel is being made, and a copy lasts longer.
  PYORT_SLOT(KernelInfo, Copy, CopyKernelInfo);

  PYORT_SLOT(std::string, GetNodeName);
  PYORT_SLOT(std::string, GetOperatorDomain);
  PYORT_SLOT(std::string, GetOperatorType);
  PYORT_SLOT(int, GetOperatorSinceVersion);
  PYORT_SLOT(size_t, GetInputCount);
  PYORT_SLOT(size_t, GetOutputCount);
  PYORT_SLOT(std::string, GetInputName);
  PYORT_SLOT(std::string, GetOutputName);
  PYORT_SLOT(TypeInfo, GetInputTypeInfo);
  PYORT_SLOT(TypeInfo, GetOutputTypeInfo);
  PYORT_SLOT(ConstValue, GetTensorConstantInput, KernelInfoGetConstantInput_tensor);
  PYORT_SLOT(Logger, GetLogger);
  PYORT_SLOT(KeyValuePairs, GetConfigEntries);
  PYORT_SLOT(const OrtEp*, GetEp);

  // R is int64_t, float or std::string. An attribute that is missing, or of another type, is an error.
  template <typename R>
  R GetAttribute(const char* name) const {
    return Read(name, static_cast<R*>(nullptr));
  }
  template <typename R>
  std::vector<R> GetAttributes(const char* name) const {
    return ReadAll(name, static_cast<R*>(nullptr));
  }
  PYORT_SLOT(Value, GetTensorAttribute, KernelInfoGetAttribute_tensor);

 private:
  PYORT_SLOT(int64_t, ReadInteger, KernelInfoGetAttribute_int64);
  PYORT_SLOT(float, ReadFloat, KernelInfoGetAttribute_float);
  PYORT_SLOT(std::string, ReadText, KernelInfoGetAttribute_string);
  PYORT_SLOT(std::vector<int64_t>, ReadIntegers, KernelInfoGetAttributeArray_int64);
  PYORT_SLOT(std::vector<float>, ReadFloats, KernelInfoGetAttributeArray_float);

  // The type of the pointer picks the overload.
  int64_t Read(const char* name, int64_t*) const { return ReadInteger(name); }
  float Read(const char* name, float*) const { return ReadFloat(name); }
  std::string Read(const char* name, std::string*) const { return ReadText(name); }
  std::vector<int64_t> ReadAll(const char* name, int64_t*) const { return ReadIntegers(name); }
  std::vector<float> ReadAll(const char* name, float*) const { return ReadFloats(name); }
  std::vector<std::string> ReadAll(const char* name, std::string*) const {
    AllocatorWithDefaultOptions allocator;
    char** first = nullptr;
    size_t count = 0;
    ThrowOnError(GetApi().KernelInfoGetAttributeArray_string(this->p_, name, allocator, &first, &count));
    std::vector<std::string> texts;
    for (const AllocatedStringPtr& text : AllocatedTexts(first, count, allocator)) texts.emplace_back(text.get());
    return texts;
  }
};

}  // namespace detail

using ConstKernelInfo = detail::KernelInfoImpl<detail::Unowned<const OrtKernelInfo>>;

struct KernelInfo : detail::KernelInfoImpl<OrtKernelInfo> {
  PYORT_OWNER;
  KernelInfo() = default;

  ConstKernelInfo GetConst() const { return ConstKernelInfo(p_); }
};

// A built-in operator that a kernel runs.
struct Op : detail::Base<OrtOp> {
  PYORT_OWNER;
  Op() = default;

  static Op Create(const OrtKernelInfo* info, const char* op_type, const char* domain, int version,
                   const char** type_names, const ONNXTensorElementDataType* types, size_t type_count,
                   const OpAttr* attributes, size_t attribute_count, size_t input_count, size_t output_count) {
    Op op;
    ThrowOnError(GetApi().CreateOp(info, op_type, domain, version, type_names, types, static_cast<int>(type_count),
                                   detail::HandlesOf(attributes), static_cast<int>(attribute_count),
                                   static_cast<int>(input_count), static_cast<int>(output_count), &op.p_));
    return op;
  }

  void Invoke(const OrtKernelContext* context, const OrtValue* const* inputs, size_t input_count,
              OrtValue* const* outputs, size_t output_count) {
    ThrowOnError(
        GetApi().InvokeOp(context, p_, inputs, static_cast<int>(input_count), outputs, static_cast<int>(output_count)));
  }
  void Invoke(const OrtKernelContext* context, const Value* inputs, size_t input_count, Value* outputs,
              size_t output_count) {
    Invoke(context, detail::HandlesOf(inputs), input_count, detail::HandlesOf(outputs), output_count);
  }
};

}  // namespace Ort
