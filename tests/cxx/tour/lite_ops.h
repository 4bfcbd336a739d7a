// Operators that are made of functions and structs.
#pragma once

#include <onnxruntime_lite_custom_op.h>

#include "custom_ops.h"

namespace lite {
using namespace Ort::Custom;
using Ort::Custom::Tensor;

template <typename Function, typename... Others>
Ort::SessionOptions WithFunction(Function function, Others... others) {
  static std::vector<std::unique_ptr<OrtLiteCustomOp>> ops;
  ops.emplace_back(CreateLiteCustomOp("Op", "CPUExecutionProvider", function, others...));
  return With({ops.back().get()});
}

void Scale(OrtKernelContext* context, const Tensor<float>& x, const Span<int64_t>& shifts, float factor,
           Tensor<double>& y) {
  SHOW(x.Shape(), x.Shape2Str(), x.NumberOfElement(), x.SizeInBytes(), x.IsCpuTensor(), bool(x), bool(y));
  SHOW(y.Shape2Str(), y.NumberOfElement(), Ort::KernelContext(context).GetInputCount());
  double* out = y.Allocate(x.Shape());
  for (size_t at = 0; at < shifts.size(); at++) out[at] = x.Data()[at] * factor + static_cast<double>(shifts[at]);
  SHOW(y.Shape());
}

void Label(const Tensor<std::string_view>& words, const Tensor<std::string>* more, std::string_view mark,
           Tensor<std::string>* y) {
  std::vector<std::string> labels = more->Data();
  for (std::string_view word : words.Data()) labels.push_back(std::string(word).append(mark));
  y->SetStringOutput(labels, {static_cast<int64_t>(labels.size())});
}

void Perhaps(const Tensor<float>& x, std::optional<const Tensor<float>*> other, std::optional<float> scalar,
             Tensor<float>& y, std::optional<Tensor<float>*> z) {
  SHOW(other.has_value(), scalar.value_or(-1), z.has_value());
  *y.Allocate({1}) = *x.Data();
  if (z) *(*z)->Allocate({1}) = *(*other)->Data();
}

Ort::Status CopyAll(const Variadic& inputs, Variadic& outputs) {
  if (inputs.Size() != 2) return Ort::Status("expected two inputs", ORT_INVALID_ARGUMENT);
  std::memcpy(outputs.AllocateOutput<float>(0, inputs[0]->Shape()), inputs[0]->DataRaw(), inputs[0]->SizeInBytes());
  std::memcpy(outputs.AllocateOutput<int64_t>(1, inputs[1]->Shape()), inputs[1]->DataRaw(), sizeof(int64_t));
  SHOW(outputs.Size());
  return Ort::Status(nullptr);
}

Ort::Status Doubled(Ort::ShapeInferContext& context) {
  const Ort::ShapeInferContext::Shape& x = context.GetInputShape(0);
  static bool is_shown;
  if (!std::exchange(is_shown, true)) {
    SHOW(context.GetInputCount(), x[0].IsInt(), x[0].AsSym(), x[1].AsInt(), x[0] == x[1], x[0] == "n");
    SHOW(context.GetAttrInt("i"), context.GetAttrFloat("f"), context.GetAttrString("s"));
    SHOW(context.GetAttrInts("is"), context.GetAttrFloats("fs"), context.GetAttrStrings("ss"));
    SHOW_CODE(context.GetAttrInt("absent"));
    SHOW_CODE(context.GetAttrInt("f"));
  }
  return context.SetOutputShape(0, {int64_t{1}, x[1].AsInt() * 2});
}

struct Counting {
  Counting(const OrtApi*, const OrtKernelInfo* info) : count(Ort::ConstKernelInfo(info).GetAttribute<float>("f")) {}
  void Compute(const Tensor<float>&, float step, Tensor<float>& y) {
    std::fill_n(y.Allocate({1, 4}), 4, count += step);
  }
  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) { return Doubled(context); }

  float count;
};

void Unused(const Tensor<float>&, float, Tensor<float>&) {}

}  // namespace lite

MODEL(scaling, R"(g(float[n] x, int64[] shifts, float[] factor) => (double[n] y) { y = tour.Op(x, shifts, factor) })");
MODEL(labelling, R"(g(string[n] a, string[m] b, string[1] mark) => (string[k] y) { y = tour.Op(a, b, mark) })");

CASE(lite_functions) {
  Ort::Session scale = Open(scaling, lite::WithFunction(lite::Scale));
  SHOW(Run(scale, Tensor({1, 2}), Tensor<int64_t>({10, 20}), Tensor({3})));
  SHOW_CODE(Run(scale, Tensor({1, 2}), Tensor<int64_t>({10, 20}, {1, 2}), Tensor({3})));
  SHOW_CODE(Run(scale, Tensor({1, 2}), Tensor<int64_t>({10, 20}), Tensor({3, 4})));
  SHOW(Run(Open(labelling, lite::WithFunction(lite::Label)), Strings({"a", "bc"}), Strings({"d"}), Strings({"!"})));
  SHOW(Run(Open(unary, lite::WithFunction(lite::Perhaps)), Tensor({1})));
  SHOW(Run(Open(three_to_two, lite::WithFunction(lite::Perhaps)), Tensor({1}), Tensor({2})));
  SHOW(Run(Open(mixed, lite::WithFunction(lite::CopyAll)), Tensor({1}), Tensor<int64_t>({2})));
  SHOW_CODE(Run(Open(unary, lite::WithFunction(lite::CopyAll)), Tensor({1})));
  SHOW_CODE(Open(unary, lite::WithFunction(lite::Perhaps, Ort::ShapeInferFn(), 2, 3)));
}

CASE(lite_structs_and_inference) {
  using namespace Ort::Custom;
  const std::unique_ptr<OrtLiteCustomOp> op(CreateLiteCustomOp<lite::Counting>("Op", "CPUExecutionProvider"));
  Ort::Session sessions[] = {Open(described, With({op.get()})),
                             Open(described, lite::WithFunction(lite::Unused, lite::Doubled))};
  for (const Ort::Session& session : sessions) {
    const Ort::TypeInfo type = session.GetOutputTypeInfo(0);
    SHOW(type.GetTensorTypeAndShapeInfo().GetShape(), type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions());
  }
  for (int run = 0; run < 2; run++) SHOW(Run(sessions[0], ::Tensor({1, 2}, {1, 2})));
}
