// Tensors, sparse tensors, sequences and maps. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "memory.h"
#include "types.h"

namespace Ort {
namespace detail {

// Dimensions that something else owns.
struct Shape {
  const int64_t* shape;
  size_t shape_len;
};

// The non-zero elements of a sparse tensor: numbers in `p_data`, or texts in `str`.
struct OrtSparseValuesParam {
  const int64_t* values_shape;
  size_t values_shape_len;
  union {
    const void* p_data;
    const char** str;
  } data;
};

template <typename T>
struct ConstValueImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(bool, HasValue, HasValue);
  PYORT_SLOT(bool, IsTensor, IsTensor);
  PYORT_SLOT(bool, IsSparseTensor, IsSparseTensor);
  PYORT_SLOT(TypeInfo, GetTypeInfo, GetTypeInfo);

  // Sequences and maps. A map has two elements: its keys and its values.
  PYORT_SLOT(size_t, GetCount, GetValueCount);
  PYORT_SLOT(Value, GetValue, GetValue);

  template <typename R>
  void GetOpaqueData(const char* domain, const char* type_name, R& data) const {
    ThrowOnError(GetApi().GetOpaqueValue(domain, type_name, this->p_, &data, sizeof data));
  }

  // Tensors
  PYORT_SLOT(TensorTypeAndShapeInfo, GetTensorTypeAndShapeInfo, GetTensorTypeAndShape);
  PYORT_SLOT(ConstMemoryInfo, GetTensorMemoryInfo, GetTensorMemoryInfo);
  PYORT_SLOT(size_t, GetTensorSizeInBytes, GetTensorSizeInBytes);
  PYORT_SLOT(const void*, GetTensorRawData, GetTensorData);

  template <typename R>
  const R* GetTensorData() const {
    return static_cast<const R*>(GetTensorRawData());
  }

  // The dimensions end with the value.
  void GetTensorElementTypeAndShapeDataReference(ONNXTensorElementDataType& type, Shape& shape) const {
    ThrowOnError(GetApi().GetTensorElementTypeAndShapeDataReference(this->p_, &type, &shape.shape, &shape.shape_len));
  }

  // Strings. Lengths are in bytes, and no NUL is written.
  PYORT_SLOT(size_t, GetStringTensorDataLength, GetStringTensorDataLength);
  PYORT_SLOT(void, GetStringTensorContent, GetStringTensorContent);
  PYORT_SLOT(size_t, GetStringTensorElementLength, GetStringTensorElementLength);
  PYORT_SLOT(void, GetStringTensorElement, GetStringTensorElement);

  std::string GetStringTensorElement(size_t index) const {
    std::string text(GetStringTensorElementLength(index), '\0');
    GetStringTensorElement(text.size(), index, &text[0]);
    return text;
  }

  // Sparse tensors
  PYORT_SLOT(OrtSparseFormat, GetSparseFormat, GetSparseTensorFormat);
  PYORT_SLOT(TensorTypeAndShapeInfo, GetSparseTensorValuesTypeAndShapeInfo, GetSparseTensorValuesTypeAndShape);
  PYORT_SLOT(TensorTypeAndShapeInfo, GetSparseTensorIndicesTypeShapeInfo, GetSparseTensorIndicesTypeShape);

  template <typename R>
  const R* GetSparseTensorValues() const {
    const void* values = nullptr;
    ThrowOnError(GetApi().GetSparseTensorValues(this->p_, &values));
    return static_cast<const R*>(values);
  }

  template <typename R>
  const R* GetSparseTensorIndicesData(OrtSparseIndicesFormat format, size_t& count) const {
    const void* indices = nullptr;
    ThrowOnError(GetApi().GetSparseTensorIndices(this->p_, format, &count, &indices));
    return static_cast<const R*>(indices);
  }
};

template <typename T>
struct ValueImpl : ConstValueImpl<T> {
  using ConstValueImpl<T>::ConstValueImpl;

  PYORT_SLOT(void*, GetTensorMutableRawData, GetTensorMutableData);

  template <typename R>
  R* GetTensorMutableData() {
    return static_cast<R*>(GetTensorMutableRawData());
  }

  template <typename R>
  R& At(const std::vector<int64_t>& location) {
    void* element = nullptr;
    ThrowOnError(GetApi().TensorAt(this->p_, location.data(), location.size(), &element));
    return *static_cast<R*>(element);
  }

  PYORT_SLOT(void, FillStringTensor, FillStringTensor);
  PYORT_SLOT(void, FillStringTensorElement, FillStringTensorElement);
  PYORT_SLOT(char*, GetResizedStringTensorElementBuffer, GetResizedStringTensorElementBuffer);

  // A sparse tensor in the caller's memory refers to these indices, which must outlive it.
  PYORT_SLOT(void, UseCooIndices, UseCooIndices);
  PYORT_SLOT(void, UseCsrIndices, UseCsrIndices);
  void UseBlockSparseIndices(const Shape& shape, int32_t* indices) {
    ThrowOnError(GetApi().UseBlockSparseIndices(this->p_, shape.shape, shape.shape_len, indices));
  }

  // A sparse tensor from an allocator copies its values and indices.
  void FillSparseTensorCoo(const OrtMemoryInfo* source, const OrtSparseValuesParam& values, const int64_t* indices,
                           size_t count) {
    Fill(GetApi().FillSparseTensorCoo, source, values, indices, count);
  }
  void FillSparseTensorCsr(const OrtMemoryInfo* source, const OrtSparseValuesParam& values, const int64_t* inner,
                           size_t inner_count, const int64_t* outer, size_t outer_count) {
    Fill(GetApi().FillSparseTensorCsr, source, values, inner, inner_count, outer, outer_count);
  }
  void FillSparseTensorBlockSparse(const OrtMemoryInfo* source, const OrtSparseValuesParam& values, const Shape& shape,
                                   const int32_t* indices) {
    Fill(GetApi().FillSparseTensorBlockSparse, source, values, shape.shape, shape.shape_len, indices);
  }

 private:
  template <typename Slot, typename... Indices>
  void Fill(Slot slot, const OrtMemoryInfo* source, const OrtSparseValuesParam& values, Indices... indices) {
    ThrowOnError(slot(this->p_, source, values.values_shape, values.values_shape_len, values.data.p_data, indices...));
  }
};

}  // namespace detail

using ConstValue = detail::ConstValueImpl<detail::Unowned<const OrtValue>>;
using UnownedValue = detail::ValueImpl<detail::Unowned<OrtValue>>;

struct Value : detail::ValueImpl<OrtValue> {
  using Shape = detail::Shape;
  using OrtSparseValuesParam = detail::OrtSparseValuesParam;

  Value() = default;
  Value(std::nullptr_t) {}
  explicit Value(OrtValue* handle) : ValueImpl(handle) {}

  ConstValue GetConst() const { return ConstValue(p_); }
  UnownedValue GetUnowned() const { return UnownedValue(p_); }

  // These wrap the caller's memory, which must outlive the value. The template counts elements, and the other bytes.
  PYORT_STATIC(Value, CreateTensor, CreateTensorWithDataAsOrtValue);
  template <typename T>
  static Value CreateTensor(const OrtMemoryInfo* info, T* data, size_t count, const int64_t* shape, size_t rank) {
    return CreateTensor(info, data, count * sizeof(T), shape, rank, TypeToTensorType<T>::type);
  }

  // This takes the memory over, and frees it through `deleter`.
  PYORT_STATIC(Value, CreateTensor, CreateTensorWithDataAndDeleterAsOrtValue);

  // These allocate.
  PYORT_STATIC(Value, CreateTensor, CreateTensorAsOrtValue);
  template <typename T>
  static Value CreateTensor(OrtAllocator* allocator, const int64_t* shape, size_t rank) {
    return CreateTensor(allocator, shape, rank, TypeToTensorType<T>::type);
  }

  static Value CreateMap(const Value& keys, const Value& values) {
    const OrtValue* both[] = {keys, values};
    return Collect(both, 2, ONNX_TYPE_MAP);
  }
  static Value CreateSequence(const std::vector<Value>& values) {
    return Collect(detail::HandlesOf(values.data()), values.size(), ONNX_TYPE_SEQUENCE);
  }

  template <typename T>
  static Value CreateOpaque(const char* domain, const char* type_name, const T& data) {
    Value value;
    ThrowOnError(GetApi().CreateOpaqueValue(domain, type_name, &data, sizeof data, &value.p_));
    return value;
  }

  // These wrap the caller's non-zero elements. One of the Use*Indices must follow.
  static Value CreateSparseTensor(const OrtMemoryInfo* info, void* data, const Shape& dense, const Shape& values,
                                  ONNXTensorElementDataType type) {
    Value value;
    ThrowOnError(GetApi().CreateSparseTensorWithValuesAsOrtValue(info, data, dense.shape, dense.shape_len, values.shape,
                                                                 values.shape_len, type, &value.p_));
    return value;
  }
  template <typename T>
  static Value CreateSparseTensor(const OrtMemoryInfo* info, T* data, const Shape& dense, const Shape& values) {
    return CreateSparseTensor(info, data, dense, values, TypeToTensorType<T>::type);
  }

  // One of the FillSparseTensor* must follow these.
  static Value CreateSparseTensor(OrtAllocator* allocator, const Shape& dense, ONNXTensorElementDataType type) {
    Value value;
    ThrowOnError(GetApi().CreateSparseTensorAsOrtValue(allocator, dense.shape, dense.shape_len, type, &value.p_));
    return value;
  }
  template <typename T>
  static Value CreateSparseTensor(OrtAllocator* allocator, const Shape& dense) {
    return CreateSparseTensor(allocator, dense, TypeToTensorType<T>::type);
  }

 private:
  PYORT_STATIC(Value, Collect, CreateValue);
};

}  // namespace Ort
