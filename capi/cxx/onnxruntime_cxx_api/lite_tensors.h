// The parameters of a lite custom operator. Include onnxruntime_lite_custom_op.h, not this file.
#pragma once

#include <numeric>
#include <optional>
#include <string_view>

#include "../onnxruntime_cxx_api.h"

namespace Ort::Custom {

// One input or output of a kernel's call, or the first of several.
class ArgBase {
 public:
  ArgBase(OrtKernelContext* context, size_t index, bool is_input)
      : ctx_(context), indice_(index), is_input_(is_input) {}
  virtual ~ArgBase() = default;

 protected:
  KernelContext ctx_;
  size_t indice_;
  bool is_input_;
};

// A tensor of any type. An output has no shape, and is false, until it is allocated.
class TensorBase : public ArgBase {
 public:
  TensorBase(OrtKernelContext* context, size_t index, bool is_input) : ArgBase(context, index, is_input) {
    if (!is_input) return;
    if (index < ctx_.GetInputCount()) input_ = ctx_.GetInput(index);
    if (!input_) ORT_CXX_API_THROW("the node has no input " + std::to_string(index), ORT_INVALID_ARGUMENT);
    const TensorTypeAndShapeInfo info = input_.GetTensorTypeAndShapeInfo();
    shape_ = info.GetShape();
    type_ = info.GetElementType();
  }

  operator bool() const { return shape_.has_value(); }
  ONNXTensorElementDataType Type() const { return type_; }
  bool IsCpuTensor() const { return !input_ || input_.GetTensorMemoryInfo().GetAllocatorName() == "Cpu"; }

  const std::vector<int64_t>& Shape() const {
    if (!shape_) ORT_CXX_API_THROW("the output has no shape until it is allocated", ORT_RUNTIME_EXCEPTION);
    return *shape_;
  }
  int64_t NumberOfElement() const {
    return shape_ ? std::accumulate(shape_->begin(), shape_->end(), int64_t{1}, std::multiplies<>()) : 0;
  }
  std::string Shape2Str() const {
    if (!shape_) return "empty";
    std::string text;
    for (const int64_t size : *shape_) text += std::to_string(size) + ", ";
    return text;
  }

  virtual const void* DataRaw() const = 0;
  virtual size_t SizeInBytes() const = 0;

 protected:
  size_t Count() const { return static_cast<size_t>(NumberOfElement()); }

  void Require(bool holds, const char* wanted) const {
    if (holds) return;
    const std::string input = "input " + std::to_string(indice_);
    ORT_CXX_API_THROW(input + " must be " + wanted + ", and has the shape " + Shape2Str(), ORT_RUNTIME_EXCEPTION);
  }

  UnownedValue MakeOutput(const std::vector<int64_t>& shape) {
    UnownedValue output = ctx_.GetOutput(indice_, shape);
    if (!output) ORT_CXX_API_THROW("the node has no output " + std::to_string(indice_), ORT_INVALID_ARGUMENT);
    shape_ = shape;
    return output;
  }

  ConstValue input_;
  std::optional<std::vector<int64_t>> shape_;
  ONNXTensorElementDataType type_ = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
};

// The elements of an input of rank 1.
template <typename T>
struct Span {
  void Assign(const T* first, size_t count) { data_ = first, size_ = count; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }
  T operator[](size_t index) const { return data_[index]; }

  const T* data_ = nullptr;
  size_t size_ = 0;
};

template <typename T>
class Tensor : public TensorBase {
 public:
  using TT = std::remove_reference_t<T>;
  using TensorBase::TensorBase;

  const TT* Data() const { return is_input_ ? input_.GetTensorData<TT>() : output_; }
  const void* DataRaw() const override { return Data(); }
  size_t SizeInBytes() const override { return Count() * sizeof(TT); }
  static TT GetT() { return TT(); }

  TT* Allocate(const std::vector<int64_t>& shape) {
    if (!shape_) output_ = MakeOutput(shape).template GetTensorMutableData<TT>();
    return output_;
  }

  const Span<T>& AsSpan() {
    Require(Shape().size() == 1, "a vector");
    span_.Assign(Data(), Count());
    return span_;
  }
  const T& AsScalar() {
    Require(Shape().size() <= 1 && Count() == 1, "one number");
    return *Data();
  }

 private:
  TT* output_ = nullptr;
  Span<T> span_;
};

// A tensor of strings, whose elements are read as Text: std::string or std::string_view.
template <typename Text>
class TextTensor : public TensorBase {
 public:
  using strings = std::vector<std::string>;

  TextTensor(OrtKernelContext* context, size_t index, bool is_input) : TensorBase(context, index, is_input) {
    if (!Count()) return;
    std::vector<size_t> starts(Count());
    letters_.resize(input_.GetStringTensorDataLength());
    input_.GetStringTensorContent(letters_.data(), letters_.size(), starts.data(), starts.size());
    starts.push_back(letters_.size());
    for (size_t at = 0; at < Count(); at++) texts_.emplace_back(&letters_[starts[at]], starts[at + 1] - starts[at]);
  }
  TextTensor(const TextTensor&) = delete;

  const std::vector<Text>& Data() const { return texts_; }

  // These three are for a tensor of one string.
  const Text& AsScalar() const {
    Require(texts_.size() == 1, "one string");
    return texts_[0];
  }
  const void* DataRaw() const override { return AsScalar().data(); }
  size_t SizeInBytes() const override { return AsScalar().size(); }

  const Span<Text>& AsSpan() {
    Require(Shape().size() == 1, "a vector");
    span_.Assign(texts_.data(), texts_.size());
    return span_;
  }

  void SetStringOutput(const strings& texts, const std::vector<int64_t>& shape) {
    MakeOutput(shape).FillStringTensor(Ort::detail::CStrings(texts).data(), texts.size());
  }

 private:
  std::string letters_;
  std::vector<Text> texts_;
  Span<Text> span_;
};

template <>
class Tensor<std::string> : public TextTensor<std::string> {
 public:
  using TextTensor::TextTensor;
};

template <>
class Tensor<std::string_view> : public TextTensor<std::string_view> {
 public:
  using string_views = std::vector<std::string_view>;
  using TextTensor::TextTensor;
};

using ArgPtr = std::unique_ptr<ArgBase>;
using ArgPtrs = std::vector<ArgPtr>;
using TensorPtr = std::unique_ptr<TensorBase>;
using TensorPtrs = std::vector<TensorPtr>;

// All the inputs or outputs from one on, of any types. Its indices count from that one.
struct TensorArray : ArgBase {
  TensorArray(OrtKernelContext* context, size_t first, bool is_input) : ArgBase(context, first, is_input) {
    for (size_t index = first; is_input && index < ctx_.GetInputCount(); index++) AddInput(index);
  }

  // Outputs count as they are allocated.
  size_t Size() const { return tensors_.size(); }
  const TensorPtr& operator[](size_t index) const { return tensors_.at(index); }

  template <typename T>
  T* AllocateOutput(size_t index, const std::vector<int64_t>& shape) {
    return Add<T>(indice_ + index).Allocate(shape);
  }
  Tensor<std::string>& AllocateStringTensor(size_t index) { return Add<std::string>(indice_ + index); }

 private:
  template <typename T>
  Tensor<T>& Add(size_t index) {
    tensors_.push_back(std::make_unique<Tensor<T>>(ctx_.GetOrtKernelContext(), index, is_input_));
    return static_cast<Tensor<T>&>(*tensors_.back());
  }

  void AddInput(size_t index) {
    const ONNXTensorElementDataType type = ctx_.GetInput(index).GetTensorTypeAndShapeInfo().GetElementType();
#define PYORT_ADD(TYPE, NAME) \
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_##NAME) return static_cast<void>(Add<TYPE>(index));
    PYORT_NUMBER_TYPES(PYORT_ADD)
    PYORT_ADD(std::string, STRING)
#undef PYORT_ADD
    ORT_CXX_API_THROW("input " + std::to_string(index) + " has an element type that C++ lacks", ORT_RUNTIME_EXCEPTION);
  }

  TensorPtrs tensors_;
};

using Variadic = TensorArray;

}  // namespace Ort::Custom
