// Operators that derive from Ort::CustomOpBase.
#pragma once

#include <functional>

#include "harness.h"

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
constexpr auto kDouble = ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, kAny = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
constexpr auto kOptional = INPUT_OUTPUT_OPTIONAL, kVariadic = INPUT_OUTPUT_VARIADIC;

struct Port {
  ONNXTensorElementDataType type;
  OrtCustomOpInputOutputCharacteristic kind = INPUT_OUTPUT_REQUIRED;
};

// Each output is a copy of the input at its place, or else of the first.
inline void CopyInputs(Ort::KernelContext context) {
  for (size_t at = 0; at < context.GetOutputCount(); at++) {
    const Ort::ConstValue x = context.GetInput(at < context.GetInputCount() && context.GetInput(at) ? at : 0);
    Ort::UnownedValue y = context.GetOutput(at, x.GetTensorTypeAndShapeInfo().GetShape());
    if (y) std::memcpy(y.GetTensorMutableRawData(), x.GetTensorRawData(), y.GetTensorSizeInBytes());
  }
}

struct FlexibleKernel {
  void Compute(OrtKernelContext* context) { compute(Ort::KernelContext(context)); }
  std::function<void(Ort::KernelContext)> compute;
};

struct Flexible : Ort::CustomOpBase<Flexible, FlexibleKernel> {
  Flexible(std::vector<Port> ins, std::vector<Port> outs) : inputs(ins), outputs(outs) {}
  const char* GetName() const { return "Op"; }
  size_t GetInputTypeCount() const { return inputs.size(); }
  size_t GetOutputTypeCount() const { return outputs.size(); }
  ONNXTensorElementDataType GetInputType(size_t at) const { return inputs[at].type; }
  ONNXTensorElementDataType GetOutputType(size_t at) const { return outputs[at].type; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t at) const { return inputs[at].kind; }
  OrtCustomOpInputOutputCharacteristic GetOutputCharacteristic(size_t at) const { return outputs[at].kind; }
  int GetVariadicInputMinArity() const { return least_inputs; }
  int GetVariadicOutputMinArity() const { return least_outputs; }
  bool GetVariadicInputHomogeneity() const { return is_homogeneous; }
  bool GetVariadicOutputHomogeneity() const { return is_homogeneous; }
  std::vector<std::string> GetSessionConfigKeys() const { return {"set", "unset"}; }
  using CustomOpBase::GetSessionConfigs;
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    if (create) create(Ort::ConstKernelInfo(info));
    return new FlexibleKernel{compute};
  }

  std::vector<Port> inputs, outputs;
  int least_inputs = 1, least_outputs = 1;
  bool is_homogeneous = true;
  std::function<void(Ort::ConstKernelInfo)> create;
  std::function<void(Ort::KernelContext)> compute = CopyInputs;
};

MODEL(unary, R"(g(float[n] x) => (float[n] y) { y = tour.Op(x) })");
MODEL(described, R"(g(float[n, 2] x) => (float[] y) <float[1] w = {5}> {
  [node] y = tour.Op<i = 3, f = 0.5, s = "text", is = [1, 2], fs = [1.5], ss = ["a", "", "bc"],
    t = int64[1] {9}>(x, w) })");

CASE(kernels_read_their_nodes) {
  Flexible op({{kFloat}, {kFloat}}, {{kFloat}});
  op.create = [](Ort::ConstKernelInfo lent) {
    const Ort::KernelInfo info = lent.Copy();
    SHOW(info.GetAttribute<int64_t>("i"), info.GetAttribute<float>("f"), info.GetAttribute<std::string>("s"));
    SHOW(info.GetAttributes<int64_t>("is"), info.GetAttributes<float>("fs"));
    SHOW(info.GetTensorAttribute("t", Ort::AllocatorWithDefaultOptions()), info.GetNodeName());
    SHOW(info.GetOperatorDomain(), info.GetOperatorType(), info.GetOperatorSinceVersion(), info.GetInputCount());
    SHOW(info.GetInputName(1), info.GetOutputName(0), info.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape());
    SHOW(info.GetOutputTypeInfo(0).GetONNXType(), info.GetConfigEntries().GetValue("custom_op.Op.set"));
    SHOW_CODE(info.GetAttribute<float>("absent"));
    SHOW_CODE(info.GetAttributes<float>("absent"));
    SHOW_CODE(info.GetAttribute<std::string>("i"));
    SHOW_CODE(info.GetInputName(2));
    int is_constant = 0;
    const Ort::ConstValue weight = info.GetTensorConstantInput(1, &is_constant);
    SHOW(is_constant, *weight.GetTensorData<float>());
    const Ort::Logger logger = info.GetLogger();
    ORT_CXX_LOGF(logger, ORT_LOGGING_LEVEL_ERROR, "tour: %s %d", std::string(2000, 'x').c_str(), 1);
    ORT_CXX_LOG_NOEXCEPT(logger, ORT_LOGGING_LEVEL_INFO, "tour: hidden");
  };
  op.compute = [](Ort::KernelContext context) {
    ORT_CXX_LOG(context.GetLogger(), ORT_LOGGING_LEVEL_FATAL, "tour: 100%");
    std::vector<int> visits(5);
    context.ParallelFor([](void* counts, size_t at) { static_cast<int*>(counts)[at]++; }, 5, 0, visits.data());
    SHOW(visits, context.GetGPUComputeStream(), !context.GetInput(2));
    CopyInputs(context);
  };
  Ort::SessionOptions options = With({&op});
  const auto log = [](void*, OrtLoggingLevel level, const char*, const char*, const char*, const char* message) {
    if (std::string(message).rfind("tour:", 0) == 0) SHOW(level, std::strlen(message));
  };
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, log, nullptr));
  options.AddConfigEntry("custom_op.Op.set", "1").SetLogSeverityLevel(ORT_LOGGING_LEVEL_ERROR);
  std::unordered_map<std::string, std::string> configs;
  op.GetSessionConfigs(configs, options.GetConst());
  SHOW(configs.size(), configs["set"], configs["unset"]);
  SHOW(Run(Open(described, options), Tensor({1, 2}, {1, 2})));
}

MODEL(three_to_two, R"(g(float[1] a, float[1] b) => (float[1] y, float[1] z) { y, z = tour.Op(a, b, a) })");
MODEL(mixed, R"(g(float[1] a, int64[1] b) => (float[1] y, int64[1] z) { y, z = tour.Op(a, b) })");
MODEL(with_gaps, R"(g(float[1] a, float[1] b) => (float[1] z) { y, "", z = tour.Op(a, "", b) })");

CASE(signatures) {
  Flexible many({{kFloat, kVariadic}}, {{kFloat, kVariadic}}), any({{kAny, kVariadic}}, {{kAny, kVariadic}});
  SHOW(Run(Open(three_to_two, With({&many})), Tensor({1}), Tensor({2})));
  SHOW_CODE(Open(mixed, With({&many})));
  SHOW_FAILURE(Open(mixed, With({&any})));
  any.is_homogeneous = false;
  SHOW(Run(Open(mixed, With({&any})), Tensor({1}), Tensor<int64_t>({2})));
  many.least_inputs = 4;
  SHOW_CODE(Open(three_to_two, With({&many})));
  many.least_inputs = 1, many.least_outputs = 3;
  SHOW_CODE(Open(three_to_two, With({&many})));
  const Flexible early_input({{kFloat, kVariadic}, {kFloat}}, {{kFloat}, {kFloat}});
  const Flexible early_output({{kFloat, kVariadic}}, {{kFloat, kVariadic}, {kFloat}});
  SHOW_CODE(Open(three_to_two, With({&early_input})));
  SHOW_CODE(Open(three_to_two, With({&early_output})));
  const Flexible gaps({{kFloat}, {kFloat, kOptional}, {kFloat}}, {{kFloat}, {kFloat, kOptional}, {kFloat}});
  const Flexible full({{kFloat}, {kFloat}, {kFloat}}, {{kFloat}, {kFloat}, {kFloat}});
  SHOW(Run(Open(with_gaps, With({&gaps})), Tensor({1}), Tensor({2})));
  SHOW_CODE(Open(with_gaps, With({&full})));
  SHOW_CODE(Open(unary, With({&full})));
}

MODEL(two_types, R"(g(float[1] x) => (float[1] y) {
  a = tour.Op(x) b = Cast<to = 11>(a) c = tour.Op(b) y = Cast<to = 1>(c) })");
MODEL(in_a_function, R"(<ir_version: 10, opset_import: ["": 21, "local": 1, "tour": 1]>
g(float[n] x) => (float[n] y) { y = local.F(x) }
<domain: "local", opset_import: ["": 21, "tour": 1]> F(a) => (b) { c = tour.Op(a) b = Neg(c) })");

CASE(several_kernels_of_one_name) {
  const Flexible floats({{kFloat}}, {{kFloat}}), doubles({{kDouble}}, {{kDouble}}), any({{kAny}}, {{kAny}});
  const Flexible binary({{kDouble}, {kDouble}}, {{kDouble}}), optional({{kDouble, kOptional}}, {{kDouble}});
  const Flexible two_outputs({{kDouble}}, {{kDouble}, {kDouble}});
  const Flexible optional_output({{kDouble}}, {{kDouble, kOptional}});
  SHOW(Run(Open(two_types, With({&floats, &doubles})), Tensor({1})), Run(Open(two_types, With({&any})), Tensor({2})));
  SHOW(Run(Open(in_a_function, With({&floats})), Tensor({3})));
  SHOW_CODE(Open(two_types, With({&floats})));
  SHOW_CODE(Open(unary, With({&floats, &floats})));
  SHOW_CODE(Open(unary, With({&floats, &any})));
  SHOW_CODE(Open(unary, With({&floats, &binary})));
  SHOW_CODE(Open(unary, With({&floats, &optional})));
  SHOW_CODE(Open(unary, With({&floats, &two_outputs})));
  SHOW_CODE(Open(unary, With({&floats, &optional_output})));
}

struct FailingKernel {
  OrtStatus* ComputeV2(OrtKernelContext*) { return Ort::Status("refused", ORT_INVALID_ARGUMENT).release(); }
};

struct Failing : Ort::CustomOpBase<Failing, FailingKernel, true> {
  const char* GetName() const { return "Op"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return kFloat; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return kFloat; }
  OrtStatus* CreateKernelV2(const OrtApi&, const OrtKernelInfo*, void** kernel) const {
    return *kernel = new FailingKernel, nullptr;
  }
  void Begin(int opset) { start_ver_ = opset; }
};

CASE(kernels_fail) {
  Failing failing;
  SHOW_CODE(Run(Open(unary, With({&failing})), Tensor({1})));
  failing.Begin(2);
  SHOW_CODE(Open(unary, With({&failing})));
  Flexible throwing({{kFloat}}, {{kFloat}});
  throwing.compute = [](Ort::KernelContext) { throw std::runtime_error("thrown"); };
  SHOW_CODE(Run(Open(unary, With({&throwing})), Tensor({1})));
  throwing.create = [](Ort::ConstKernelInfo info) { info.GetAttribute<float>("absent"); };
  SHOW_CODE(Open(unary, With({&throwing})));
}

CASE(kernels_invoke_operators) {
  Flexible op({{kFloat}}, {{kFloat}});
  Ort::KernelInfo info{nullptr};
  op.create = [&](Ort::ConstKernelInfo lent) { info = lent.Copy(); };
  op.compute = [&](Ort::KernelContext context) {
    const char *names[] = {"T", "I"}, *activations[] = {"Relu", "Relu"};
    const ONNXTensorElementDataType types[] = {kFloat, kInt64};
    const int64_t zero = 0, one = 1;
    const Ort::OpAttr smallest[] = {{"largest", &zero, 1, ORT_OP_ATTR_INT},
                                    {"axis", &zero, 1, ORT_OP_ATTR_INT},
                                    {"sorted", &one, 1, ORT_OP_ATTR_INT}};
    Ort::Op top = Ort::Op::Create(info, "TopK", "", 11, names, types, 2, smallest, 3, 2, 2);
    Ort::Value inputs[] = {Tensor({3, 1, 2}), Tensor<int64_t>({2})};
    Ort::Value outputs[] = {Tensor({0, 0}), Tensor<int64_t>({0, 0})};
    top.Invoke(context.GetOrtKernelContext(), inputs, 2, outputs, 2);
    SHOW(outputs[0], outputs[1]);
    SHOW_CODE(top.Invoke(context.GetOrtKernelContext(), inputs, 1, outputs, 2));
    SHOW_CODE(top.Invoke(context.GetOrtKernelContext(), inputs, 2, outputs, 1));
    SHOW_FAILURE(Ort::Op::Create(info, "Absent", "", 11, names, types, 1, nullptr, 0, 1, 1));
    const Ort::OpAttr recurrent[] = {{"hidden_size", &one, 1, ORT_OP_ATTR_INT},
                                     {"linear_before_reset", &zero, 1, ORT_OP_ATTR_INT},
                                     {"direction", "reverse", 7, ORT_OP_ATTR_STRING},
                                     {"activations", activations, 2, ORT_OP_ATTR_STRINGS}};
    Ort::Value given[] = {Tensor({1, 2}, {2, 1, 1}), Tensor({0.25, 1, 2}, {1, 3, 1}), Tensor({0, 0, 1}, {1, 3, 1})};
    Ort::Value states[] = {Tensor({0, 0}, {2, 1, 1, 1}), Tensor({0}, {1, 1, 1})};
    Ort::Op::Create(info, "GRU", "", 14, names, types, 1, recurrent, 4, 3, 2)
        .Invoke(context.GetOrtKernelContext(), given, 3, states, 2);
    SHOW(states[0], states[1]);
    const OrtValue* twice[] = {context.GetInput(0), context.GetInput(0)};
    OrtValue* sum = context.GetOutput(0, {1});
    Ort::Op::Create(info, "Add", "", 14, names, types, 1, nullptr, 0, 2, 1)
        .Invoke(context.GetOrtKernelContext(), twice, 2, &sum, 1);
  };
  Ort::Session session = Open(unary, With({&op}));
  SHOW(Run(session, Tensor({4})));
  info = Ort::KernelInfo{nullptr};
}
