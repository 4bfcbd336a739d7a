// The base class of custom operators, and their shape inference. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "kernels.h"
#include "options.h"

#define MAX_CUSTOM_OP_END_VER 0x7FFFFFFF

namespace Ort {

struct ShapeInferContext {
  // A dimension: a number, or a name that something else owns.
  struct SymbolicInteger {
    static constexpr int INVALID_INT_DIM = -2;

    SymbolicInteger(int64_t number) : number_(number), name_(nullptr) {}
    SymbolicInteger(const char* name) : number_(INVALID_INT_DIM), name_(name ? name : "") {}

    bool IsInt() const { return !name_; }
    int64_t AsInt() const { return number_; }
    const char* AsSym() const { return name_; }
    bool operator==(const SymbolicInteger& other) const {
      return name_ && other.name_ ? !strcmp(name_, other.name_) : name_ == other.name_ && number_ == other.number_;
    }

   private:
    int64_t number_;
    const char* name_;
  };

  using Shape = std::vector<SymbolicInteger>;
  using Ints = std::vector<int64_t>;
  using Floats = std::vector<float>;
  using Strings = std::vector<std::string>;

  ShapeInferContext(const OrtApi* api, OrtShapeInferContext* context) : api_(api), context_(context) {
    size_t count = 0;
    ThrowOnError(api->ShapeInferContext_GetInputCount(context, &count));
    while (inputs_.size() < count) inputs_.push_back(ReadShape(inputs_.size()));
  }

  size_t GetInputCount() const { return inputs_.size(); }
  const Shape& GetInputShape(size_t index) const { return inputs_.at(index); }

  Status SetOutputShape(size_t index, const Shape& shape,
                        ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
    Ints numbers;
    Strings names;
    for (const SymbolicInteger& dim : shape) {
      if (!dim.IsInt() && !*dim.AsSym()) ORT_CXX_API_THROW("a dimension's name can't be empty", ORT_INVALID_ARGUMENT);
      numbers.push_back(dim.IsInt() ? dim.AsInt() : -1);
      names.push_back(detail::Text(dim.AsSym()));
    }
    const TensorTypeAndShapeInfo info(type, numbers, &names);
    return Status(api_->ShapeInferContext_SetOutputTypeShape(context_, index, info));
  }

  // An attribute that is missing, or of another type, is an error.
  int64_t GetAttrInt(const char* name) { return One<int64_t>(name); }
  float GetAttrFloat(const char* name) { return One<float>(name); }
  std::string GetAttrString(const char* name) { return One<std::string>(name); }
  Ints GetAttrInts(const char* name) { return Many<int64_t>(name); }
  Floats GetAttrFloats(const char* name) { return Many<float>(name); }
  Strings GetAttrStrings(const char* name) { return Many<std::string>(name); }

 private:
  Shape ReadShape(size_t index) const {
    OrtTensorTypeAndShapeInfo* handle = nullptr;
    ThrowOnError(api_->ShapeInferContext_GetInputTypeShape(context_, index, &handle));
    const ConstTensorTypeAndShapeInfo info(handle);
    const Ints numbers = info.GetShape();
    Shape shape;
    for (const char* name : info.GetSymbolicDimensions())
      shape.push_back(name && *name ? SymbolicInteger(name) : SymbolicInteger(numbers[shape.size()]));
    return shape;
  }

  ConstOpAttr Attribute(const char* name) const {
    const OrtOpAttr* attribute = nullptr;
    ThrowOnError(api_->ShapeInferContext_GetAttribute(context_, name, &attribute));
    return ConstOpAttr(attribute);
  }

  template <typename R>
  R One(const char* name) const {
    R value{};
    ThrowOnError(Attribute(name).GetValue(value));
    return value;
  }

  template <typename R>
  std::vector<R> Many(const char* name) const {
    std::vector<R> values;
    ThrowOnError(Attribute(name).GetValueArray(values));
    return values;
  }

  const OrtApi* api_;
  OrtShapeInferContext* context_;
  std::vector<Shape> inputs_;
};

using ShapeInferFn = Status (*)(ShapeInferContext&);

namespace detail {

// A program's function may return either kind of status. The library takes it over.
inline OrtStatus* HandOver(OrtStatus* status) { return status; }
inline OrtStatus* HandOver(Status status) { return status.release(); }

using InferenceEntry = decltype(OrtCustomOp::InferOutputShapeFn);

// InferenceOf<Op>(0) is the entry for the static Op::InferOutputShape, or nullptr if there is none.
template <typename Op, typename = decltype(&Op::InferOutputShape)>
InferenceEntry InferenceOf(int) {
  return [](const OrtCustomOp*, OrtShapeInferContext* handle) {
    ShapeInferContext context(&GetApi(), handle);
    return HandOver(Op::InferOutputShape(context));
  };
}
template <typename Op>
InferenceEntry InferenceOf(...) {
  return nullptr;
}

}  // namespace detail

// TOp derives from this. It has GetName, GetInputTypeCount, GetInputType, GetOutputTypeCount and GetOutputType, may
// have a static InferOutputShape, and may hide any of the defaults below.
//
// It makes its kernels with `new`: in CreateKernel(api, info), and they have Compute(context); or with WithStatus in
// CreateKernelV2(api, info, &kernel), and they have ComputeV2(context). Those two return an OrtStatus*.
template <typename TOp, typename TKernel, bool WithStatus = false>
struct CustomOpBase : OrtCustomOp {
  CustomOpBase() : OrtCustomOp() {
    version = ORT_API_VERSION;
#define PYORT_FORWARD(RESULT, NAME) OrtCustomOp::NAME = [](const OrtCustomOp* op) -> RESULT { return Self(op).NAME(); }
    PYORT_FORWARD(const char*, GetName);
    PYORT_FORWARD(const char*, GetExecutionProviderType);
    PYORT_FORWARD(size_t, GetInputTypeCount);
    PYORT_FORWARD(size_t, GetOutputTypeCount);
    PYORT_FORWARD(int, GetVariadicInputMinArity);
    PYORT_FORWARD(int, GetVariadicOutputMinArity);
    PYORT_FORWARD(int, GetVariadicInputHomogeneity);
    PYORT_FORWARD(int, GetVariadicOutputHomogeneity);
#undef PYORT_FORWARD
#define PYORT_FORWARD(NAME) OrtCustomOp::NAME = [](const OrtCustomOp* op, size_t at) { return Self(op).NAME(at); }
    PYORT_FORWARD(GetInputType);
    PYORT_FORWARD(GetOutputType);
    PYORT_FORWARD(GetInputCharacteristic);
    PYORT_FORWARD(GetOutputCharacteristic);
    PYORT_FORWARD(GetInputMemoryType);
#undef PYORT_FORWARD
    OrtCustomOp::GetStartVersion = [](const OrtCustomOp* op) { return Self(op).start_ver_; };
    OrtCustomOp::GetEndVersion = [](const OrtCustomOp* op) { return Self(op).end_ver_; };
    OrtCustomOp::InferOutputShapeFn = detail::InferenceOf<TOp>(0);
    OrtCustomOp::KernelDestroy = [](void* kernel) { delete static_cast<TKernel*>(kernel); };
    ForwardKernel(std::integral_constant<bool, WithStatus>());
  }

  // nullptr stands for the CPU's provider.
  const char* GetExecutionProviderType() const { return nullptr; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t) const { return INPUT_OUTPUT_REQUIRED; }
  OrtCustomOpInputOutputCharacteristic GetOutputCharacteristic(size_t) const { return INPUT_OUTPUT_REQUIRED; }
  OrtMemType GetInputMemoryType(size_t) const { return OrtMemTypeDefault; }
  int GetVariadicInputMinArity() const { return 1; }
  int GetVariadicOutputMinArity() const { return 1; }
  bool GetVariadicInputHomogeneity() const { return true; }
  bool GetVariadicOutputHomogeneity() const { return true; }
  std::vector<std::string> GetSessionConfigKeys() const { return {}; }

 protected:
  // Looks up what CustomOpConfigs has set for each of GetSessionConfigKeys. A key that was not set gets "".
  void GetSessionConfigs(detail::StringMap& configs, ConstSessionOptions options) const {
    for (const std::string& key : Self(this).GetSessionConfigKeys()) {
      const std::string entry = detail::MakeCustomOpConfigEntryKey(Self(this).GetName(), key.c_str());
      configs[key] = options.GetConfigEntryOrDefault(entry.c_str(), "");
    }
  }

  // The opsets of its domain that the operator serves.
  int start_ver_ = 1;
  int end_ver_ = MAX_CUSTOM_OP_END_VER;

 private:
  static const TOp& Self(const OrtCustomOp* op) { return *static_cast<const TOp*>(op); }

  void ForwardKernel(std::false_type) {
    OrtCustomOp::CreateKernel = [](const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info) -> void* {
      return Self(op).CreateKernel(*api, info);
    };
    OrtCustomOp::KernelCompute = [](void* kernel, OrtKernelContext* context) {
      static_cast<TKernel*>(kernel)->Compute(context);
    };
  }

  void ForwardKernel(std::true_type) {
    OrtCustomOp::CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info, void** made) {
      return detail::HandOver(Self(op).CreateKernelV2(*api, info, made));
    };
    OrtCustomOp::KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return detail::HandOver(static_cast<TKernel*>(kernel)->ComputeV2(context));
    };
  }
};

}  // namespace Ort
