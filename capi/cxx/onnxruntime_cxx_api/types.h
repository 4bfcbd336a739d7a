// Describes the types of values. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "../onnxruntime_float16.h"
#include "arguments.h"

// Calls X(C++ type, the end of its ONNXTensorElementDataType) for each type of number.
#define PYORT_NUMBER_TYPES(X)                                                                                       \
  X(bool, BOOL) X(float, FLOAT) X(double, DOUBLE) X(Float16_t, FLOAT16) X(BFloat16_t, BFLOAT16)                     \
  X(int8_t, INT8) X(int16_t, INT16) X(int32_t, INT32) X(int64_t, INT64)                                             \
  X(uint8_t, UINT8) X(uint16_t, UINT16) X(uint32_t, UINT32) X(uint64_t, UINT64)                                     \
  X(Float8E4M3FN_t, FLOAT8E4M3FN) X(Float8E4M3FNUZ_t, FLOAT8E4M3FNUZ)                                               \
  X(Float8E5M2_t, FLOAT8E5M2) X(Float8E5M2FNUZ_t, FLOAT8E5M2FNUZ)

namespace Ort {

// Its `type` is the element type of a tensor of T. A program may add its own types.
template <typename T>
struct TypeToTensorType;

#define PYORT_ELEMENT(TYPE, NAME)                                                           \
  template <>                                                                               \
  struct TypeToTensorType<TYPE> {                                                           \
    static constexpr ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_##NAME; \
  };
PYORT_NUMBER_TYPES(PYORT_ELEMENT)
#undef PYORT_ELEMENT

namespace detail {

template <typename T>
struct TensorTypeAndShapeInfoImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(ONNXTensorElementDataType, GetElementType, GetTensorElementType);
  PYORT_SLOT(size_t, GetElementCount, GetTensorShapeElementCount);
  PYORT_SLOT(bool, HasShape, TensorTypeAndShape_HasShape);
  PYORT_SLOT(size_t, GetDimensionsCount, GetDimensionsCount);
  // A free dimension is -1.
  PYORT_SLOT(std::vector<int64_t>, GetShape, GetDimensions, GetDimensionsCount);
  PYORT_SLOT(void, GetDimensions, GetDimensions);
  // A dimension without a name has "".
  PYORT_SLOT(std::vector<const char*>, GetSymbolicDimensions, GetSymbolicDimensions, GetDimensionsCount);
  PYORT_SLOT(void, GetSymbolicDimensions, GetSymbolicDimensions);
};

template <typename T>
struct SequenceTypeInfoImpl : Base<T> {
  using Base<T>::Base;
  PYORT_SLOT(TypeInfo, GetSequenceElementType, GetSequenceElementType);
};

template <typename T>
struct OptionalTypeInfoImpl : Base<T> {
  using Base<T>::Base;
  PYORT_SLOT(TypeInfo, GetOptionalElementType, GetOptionalContainedTypeInfo);
};

template <typename T>
struct MapTypeInfoImpl : Base<T> {
  using Base<T>::Base;
  PYORT_SLOT(ONNXTensorElementDataType, GetMapKeyType, GetMapKeyType);
  PYORT_SLOT(TypeInfo, GetMapValueType, GetMapValueType);
};

}  // namespace detail

using ConstTensorTypeAndShapeInfo =
    detail::TensorTypeAndShapeInfoImpl<detail::Unowned<const OrtTensorTypeAndShapeInfo>>;
using ConstSequenceTypeInfo = detail::SequenceTypeInfoImpl<detail::Unowned<const OrtSequenceTypeInfo>>;
using ConstOptionalTypeInfo = detail::OptionalTypeInfoImpl<detail::Unowned<const OrtOptionalTypeInfo>>;
using ConstMapTypeInfo = detail::MapTypeInfoImpl<detail::Unowned<const OrtMapTypeInfo>>;

struct TensorTypeAndShapeInfo : detail::TensorTypeAndShapeInfoImpl<OrtTensorTypeAndShapeInfo> {
  PYORT_OWNER;
  TensorTypeAndShapeInfo() = default;
  explicit TensorTypeAndShapeInfo(ONNXTensorElementDataType element_type, const std::vector<int64_t>& dims,
                                  const std::vector<std::string>* symbolic_dims = nullptr) {
    ThrowOnError(GetApi().CreateTensorTypeAndShapeInfo(&p_));
    ThrowOnError(GetApi().SetTensorElementType(p_, element_type));
    ThrowOnError(GetApi().SetDimensions(p_, dims.data(), dims.size()));
    if (symbolic_dims) {
      std::vector<const char*> names = detail::CStrings(*symbolic_dims);
      ThrowOnError(GetApi().SetSymbolicDimensions(p_, names.data(), names.size()));
    }
  }

  ConstTensorTypeAndShapeInfo GetConst() const { return ConstTensorTypeAndShapeInfo(p_); }
};

struct SequenceTypeInfo : detail::SequenceTypeInfoImpl<OrtSequenceTypeInfo> {
  PYORT_OWNER;
  SequenceTypeInfo() = default;
  ConstSequenceTypeInfo GetConst() const { return ConstSequenceTypeInfo(p_); }
};

struct MapTypeInfo : detail::MapTypeInfoImpl<OrtMapTypeInfo> {
  PYORT_OWNER;
  MapTypeInfo() = default;
  ConstMapTypeInfo GetConst() const { return ConstMapTypeInfo(p_); }
};

namespace detail {

template <typename T>
struct TypeInfoImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(ONNXType, GetONNXType, GetOnnxTypeFromTypeInfo);
  // These views end with this object. One of another kind than the type's is empty.
  PYORT_SLOT(ConstTensorTypeAndShapeInfo, GetTensorTypeAndShapeInfo, CastTypeInfoToTensorInfo);
  PYORT_SLOT(ConstSequenceTypeInfo, GetSequenceTypeInfo, CastTypeInfoToSequenceTypeInfo);
  PYORT_SLOT(ConstMapTypeInfo, GetMapTypeInfo, CastTypeInfoToMapTypeInfo);
  PYORT_SLOT(ConstOptionalTypeInfo, GetOptionalTypeInfo, CastTypeInfoToOptionalTypeInfo);
};

}  // namespace detail

using ConstTypeInfo = detail::TypeInfoImpl<detail::Unowned<const OrtTypeInfo>>;

struct TypeInfo : detail::TypeInfoImpl<OrtTypeInfo> {
  PYORT_OWNER;
  TypeInfo() = default;
  PYORT_STATIC(TypeInfo, CreateTensorInfo, CreateTensorTypeInfo);
  PYORT_STATIC(TypeInfo, CreateSparseTensorInfo, CreateSparseTensorTypeInfo);
  PYORT_STATIC(TypeInfo, CreateSequenceTypeInfo, CreateSequenceTypeInfo);
  PYORT_STATIC(TypeInfo, CreateMapTypeInfo, CreateMapTypeInfo);
  PYORT_STATIC(TypeInfo, CreateOptionalTypeInfo, CreateOptionalTypeInfo);

  ConstTypeInfo GetConst() const { return ConstTypeInfo(p_); }
};

}  // namespace Ort
