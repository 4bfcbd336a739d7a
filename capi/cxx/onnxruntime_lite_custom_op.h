// Makes a custom operator of a function or a struct, whose parameters say what it takes and gives. It needs C++17.
//
//     void Negate(const Ort::Custom::Tensor<float>& x, Ort::Custom::Tensor<float>& y) { ... y.Allocate(x.Shape()) ... }
//     std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op(
//         Ort::Custom::CreateLiteCustomOp("Negate", "CPUExecutionProvider", Negate));
//
//     const Tensor<T>&, const Span<T>&, T    an input: any tensor, a vector, or one element
//     Tensor<T>&                             an output
//     const Variadic&, Variadic&             the remaining inputs or outputs
//     std::optional<P*>, std::optional<T>    one of those that the node may leave out
//     OrtKernelContext&                      the call itself
//
// A pointer serves in place of any reference. The function returns nothing, or an Ort::Status.
#pragma once

#include <tuple>
#include <unordered_set>

#include "onnxruntime_cxx_api/lite_tensors.h"

namespace Ort::Custom {
namespace parameters {

enum class Role { kInput, kOutput, kContext };

template <typename T>
constexpr ONNXTensorElementDataType ElementType() {
  if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
  } else {
    return TypeToTensorType<T>::type;
  }
}

// How many inputs and outputs the parameters so far have taken in one call.
struct Cursor {
  size_t Peek(Role role) const { return role == Role::kInput ? inputs : outputs; }
  size_t Take(Role role) { return role == Role::kInput ? inputs++ : outputs++; }

  OrtKernelContext* context;
  const std::vector<bool>& has_output;
  size_t inputs = 0, outputs = 0;
};

// Argument<P> says what a parameter of the type P stands for. Its object holds what Get passes to that parameter.
template <typename P>
struct Argument;

template <typename Holder, Role kItsRole, ONNXTensorElementDataType kItsType>
struct Held {
  static constexpr Role kRole = kItsRole;
  static constexpr ONNXTensorElementDataType kType = kItsType;

  explicit Held(Cursor& cursor) : held(cursor.context, cursor.Take(kRole), kRole == Role::kInput) {}
  Holder& Get() { return held; }

  Holder held;
};

template <typename T>
using HeldInput = Held<Tensor<T>, Role::kInput, ElementType<T>()>;

template <typename T>
struct Argument : HeldInput<T> {
  using HeldInput<T>::HeldInput;
  T Get() { return this->held.AsScalar(); }
};

template <typename T>
struct Argument<const Span<T>&> : HeldInput<T> {
  using HeldInput<T>::HeldInput;
  const Span<T>& Get() { return this->held.AsSpan(); }
};

template <typename T>
struct Argument<const Tensor<T>&> : HeldInput<T> {
  using HeldInput<T>::HeldInput;
};

template <typename T>
struct Argument<Tensor<T>&> : Held<Tensor<T>, Role::kOutput, ElementType<T>()> {
  using Argument::Held::Held;
};

template <>
struct Argument<const Variadic&> : Held<Variadic, Role::kInput, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED> {
  using Held::Held;
};

template <>
struct Argument<Variadic&> : Held<Variadic, Role::kOutput, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED> {
  using Held::Held;
};

template <>
struct Argument<OrtKernelContext&> {
  static constexpr Role kRole = Role::kContext;
  static constexpr ONNXTensorElementDataType kType = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;

  explicit Argument(Cursor& cursor) : context(cursor.context) {}
  OrtKernelContext& Get() { return *context; }

  OrtKernelContext* context;
};

template <typename P>
struct Argument<P*> : Argument<P&> {
  using Argument<P&>::Argument;
  P* Get() { return &Argument<P&>::Get(); }
};

template <typename P>
struct Argument<std::optional<P>> {
  static constexpr Role kRole = Argument<P>::kRole;
  static constexpr ONNXTensorElementDataType kType = Argument<P>::kType;

  explicit Argument(Cursor& cursor) {
    const KernelContext context(cursor.context);
    const size_t index = cursor.Peek(kRole);
    if (kRole == Role::kInput ? index < context.GetInputCount() && context.GetInput(index)
                              : index < cursor.has_output.size() && cursor.has_output[index]) {
      present.emplace(cursor);
    } else {
      cursor.Take(kRole);
    }
  }
  std::optional<P> Get() { return present ? std::optional<P>(present->Get()) : std::nullopt; }

  std::optional<Argument<P>> present;
};

// Calls `function` with an argument for each of the parameters, which are made from left to right.
template <typename... Parameters>
struct Caller {
  template <typename Function>
  static OrtStatus* Call(Cursor&, Function function) {
    if constexpr (std::is_void_v<decltype(function())>) {
      function();
      return nullptr;
    } else {
      return Ort::detail::HandOver(function());
    }
  }
};

template <typename First, typename... Others>
struct Caller<First, Others...> {
  template <typename Function>
  static OrtStatus* Call(Cursor& cursor, Function function) {
    Argument<First> first(cursor);
    return Caller<Others...>::Call(
        cursor, [&](auto&&... others) { return function(first.Get(), std::forward<decltype(others)>(others)...); });
  }
};

}  // namespace parameters

// The classes that derive from this add no data, so it may own them.
struct OrtLiteCustomOp : OrtCustomOp {
  OrtLiteCustomOp(const char* name, const char* provider, ShapeInferFn infer, int start_ver = 1,
                  int end_ver = MAX_CUSTOM_OP_END_VER)
      : OrtCustomOp(),
        op_name_(name),
        execution_provider_(provider),
        shape_infer_fn_(infer),
        start_ver_(start_ver),
        end_ver_(end_ver) {
    version = ORT_API_VERSION;
    GetName = [](const OrtCustomOp* op) { return Self(op).op_name_.c_str(); };
    GetExecutionProviderType = [](const OrtCustomOp* op) { return Self(op).execution_provider_.c_str(); };
    GetStartVersion = [](const OrtCustomOp* op) { return Self(op).start_ver_; };
    GetEndVersion = [](const OrtCustomOp* op) { return Self(op).end_ver_; };
    GetInputTypeCount = [](const OrtCustomOp* op) { return Self(op).input_types_.size(); };
    GetOutputTypeCount = [](const OrtCustomOp* op) { return Self(op).output_types_.size(); };
    GetInputType = [](const OrtCustomOp* op, size_t index) { return Self(op).input_types_[index]; };
    GetOutputType = [](const OrtCustomOp* op, size_t index) { return Self(op).output_types_[index]; };
    GetInputCharacteristic = [](const OrtCustomOp* op, size_t index) { return KindOf(Self(op).input_types_[index]); };
    GetOutputCharacteristic = [](const OrtCustomOp* op, size_t index) { return KindOf(Self(op).output_types_[index]); };
    GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
    if (infer) {
      InferOutputShapeFn = [](const OrtCustomOp* op, OrtShapeInferContext* handle) {
        ShapeInferContext context(&GetApi(), handle);
        return Self(op).shape_infer_fn_(context).release();
      };
    }
  }

  const std::string op_name_;
  const std::string execution_provider_;
  std::vector<ONNXTensorElementDataType> input_types_, output_types_;
  ShapeInferFn shape_infer_fn_;
  int start_ver_, end_ver_;

 protected:
  static const OrtLiteCustomOp& Self(const OrtCustomOp* op) { return *static_cast<const OrtLiteCustomOp*>(op); }

  // Each node gets a Body, made from the operator, the API and the node's info, and called with the Parameters.
  template <typename Body, typename... Parameters>
  void Implement() {
    (Declare(parameters::Argument<Parameters>::kRole, parameters::Argument<Parameters>::kType), ...);
    struct Kernel {
      Body body;
      std::vector<bool> has_output;
    };
    CreateKernel = [](const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* handle) -> void* {
      const ConstKernelInfo info(handle);
      std::vector<bool> has_output(info.GetOutputCount());
      for (size_t index = 0; index < has_output.size(); index++) has_output[index] = !info.GetOutputName(index).empty();
      return new Kernel{Body(Self(op), api, handle), std::move(has_output)};
    };
    KernelComputeV2 = [](void* state, OrtKernelContext* context) {
      Kernel& kernel = *static_cast<Kernel*>(state);
      parameters::Cursor cursor{context, kernel.has_output};
      return parameters::Caller<Parameters...>::Call(cursor, std::ref(kernel.body));
    };
    KernelDestroy = [](void* state) { delete static_cast<Kernel*>(state); };
  }

  void (*function_)() = nullptr;  // An operator that is made of a function keeps it here, without its type.

 private:
  // As in ONNX Runtime, a node may leave out any value at the load. It is the kernel that then refuses.
  static OrtCustomOpInputOutputCharacteristic KindOf(ONNXTensorElementDataType type) {
    return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED ? INPUT_OUTPUT_VARIADIC : INPUT_OUTPUT_OPTIONAL;
  }

  void Declare(parameters::Role role, ONNXTensorElementDataType type) {
    if (role == parameters::Role::kInput) input_types_.push_back(type);
    if (role == parameters::Role::kOutput) output_types_.push_back(type);
  }
};

template <typename... Args>
struct OrtLiteCustomFunc : OrtLiteCustomOp {
  template <typename Result>
  OrtLiteCustomFunc(const char* name, const char* provider, Result (*function)(Args...), ShapeInferFn infer = nullptr,
                    int start_ver = 1, int end_ver = MAX_CUSTOM_OP_END_VER)
      : OrtLiteCustomOp(name, provider, infer, start_ver, end_ver) {
    function_ = reinterpret_cast<void (*)()>(function);
    Implement<Body<Result>, Args...>();
  }

 private:
  template <typename Result>
  struct Body {
    Body(const OrtLiteCustomOp& op, const OrtApi*, const OrtKernelInfo*)
        : function(reinterpret_cast<Result (*)(Args...)>(static_cast<const OrtLiteCustomFunc&>(op).function_)) {}
    Result operator()(Args... arguments) const { return function(std::forward<Args>(arguments)...); }

    Result (*function)(Args...);
  };
};

// Each node gets a CustomOp(api, info), whose Compute has the parameters. It may have a static InferOutputShape.
template <typename CustomOp>
struct OrtLiteCustomStruct : OrtLiteCustomOp {
  OrtLiteCustomStruct(const char* name, const char* provider, int start_ver = 1, int end_ver = MAX_CUSTOM_OP_END_VER)
      : OrtLiteCustomOp(name, provider, nullptr, start_ver, end_ver) {
    InferOutputShapeFn = Ort::detail::InferenceOf<CustomOp>(0);
    ImplementLike(&CustomOp::Compute);
  }

 private:
  struct Body {
    Body(const OrtLiteCustomOp&, const OrtApi* api, const OrtKernelInfo* info) : op(api, info) {}
    template <typename... Arguments>
    auto operator()(Arguments&&... arguments) {
      return op.Compute(std::forward<Arguments>(arguments)...);
    }

    CustomOp op;
  };

  template <typename Result, typename Owner, typename... Args>
  void ImplementLike(Result (Owner::*)(Args...)) {
    Implement<Body, Args...>();
  }
  template <typename Result, typename Owner, typename... Args>
  void ImplementLike(Result (Owner::*)(Args...) const) {
    Implement<Body, Args...>();
  }
};

// The caller deletes the result of each of these, once no session uses it.

template <typename... Args>
OrtLiteCustomOp* CreateLiteCustomOp(const char* name, const char* provider, void (*function)(Args...),
                                    ShapeInferFn infer = nullptr, int start_ver = 1,
                                    int end_ver = MAX_CUSTOM_OP_END_VER) {
  return new OrtLiteCustomFunc<Args...>(name, provider, function, infer, start_ver, end_ver);
}

template <typename... Args>
OrtLiteCustomOp* CreateLiteCustomOp(const char* name, const char* provider, Status (*function)(Args...),
                                    ShapeInferFn infer = nullptr, int start_ver = 1,
                                    int end_ver = MAX_CUSTOM_OP_END_VER) {
  return new OrtLiteCustomFunc<Args...>(name, provider, function, infer, start_ver, end_ver);
}

template <typename CustomOp>
OrtLiteCustomOp* CreateLiteCustomOp(const char* name, const char* provider, int start_ver = 1,
                                    int end_ver = MAX_CUSTOM_OP_END_VER) {
  return new OrtLiteCustomStruct<CustomOp>(name, provider, start_ver, end_ver);
}

}  // namespace Ort::Custom
