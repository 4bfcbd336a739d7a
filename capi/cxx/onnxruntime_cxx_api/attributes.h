// The attributes of nodes. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "values.h"

namespace Ort {
namespace detail {

template <typename T>
struct ConstOpAttrImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetName, OpAttr_GetName);
  PYORT_SLOT(OrtOpAttrType, GetType, OpAttr_GetType);

  // R is int64_t, float or std::string. An attribute of another type gives an error, and leaves the result as it was.
  template <typename R>
  Status GetValue(R& value) const {
    return Read(value);
  }
  template <typename R>
  Status GetValueArray(std::vector<R>& values) const {
    return Read(values);
  }

  Status GetTensorAttributeAsOrtValue(Value& value) const {
    return TryToGet(value, GetApi().OpAttr_GetTensorAttributeAsOrtValue, this->p_);
  }

 private:
  Status Read(int64_t& value) const { return ReadBytes(ORT_OP_ATTR_INT, &value, sizeof value); }
  Status Read(float& value) const { return ReadBytes(ORT_OP_ATTR_FLOAT, &value, sizeof value); }
  Status Read(std::string& value) const { return ReadAll(ORT_OP_ATTR_STRING, value); }
  Status Read(std::vector<int64_t>& values) const { return ReadAll(ORT_OP_ATTR_INTS, values); }
  Status Read(std::vector<float>& values) const { return ReadAll(ORT_OP_ATTR_FLOATS, values); }
  Status Read(std::vector<std::string>& values) const {
    std::string joined;  // Each text ends with a NUL.
    Status status = ReadAll(ORT_OP_ATTR_STRINGS, joined);
    if (status.IsOK()) values.clear();
    for (size_t start = 0; start < joined.size(); start += values.back().size() + 1) values.push_back(&joined[start]);
    return status;
  }

  Status ReadBytes(OrtOpAttrType type, void* buffer, size_t room) const {
    size_t size = 0;
    return Status(GetApi().ReadOpAttr(this->p_, type, buffer, room, &size));
  }

  // A read without room fails, unless there is nothing to read, and still tells the size.
  template <typename Container>
  Status ReadAll(OrtOpAttrType type, Container& result) const {
    if (GetType() != type)
      return Status(("the attribute '" + GetName() + "' has another type").c_str(), ORT_INVALID_ARGUMENT);
    size_t size = 0;
    Status status(GetApi().ReadOpAttr(this->p_, type, nullptr, 0, &size));
    Container items(size / sizeof result[0], typename Container::value_type());
    if (size) status = ReadBytes(type, &items[0], size);
    if (status.IsOK()) result = std::move(items);
    return status;
  }
};

}  // namespace detail

using ConstOpAttr = detail::ConstOpAttrImpl<detail::Unowned<const OrtOpAttr>>;

struct OpAttr : detail::ConstOpAttrImpl<OrtOpAttr> {
  PYORT_OWNER;
  OpAttr() = default;
  PYORT_CONSTRUCTOR(CreateOpAttr);

  ConstOpAttr GetConst() const { return ConstOpAttr(p_); }
};

}  // namespace Ort
