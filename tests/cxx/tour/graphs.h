// The model editor, compiling, and devices.
#pragma once

#include "custom_ops.h"
#include "sessions.h"

inline std::vector<Ort::ValueInfo> Declared(const char* name, const std::vector<int64_t>& dims,
                                            ONNXTensorElementDataType type = kFloat) {
  std::vector<Ort::ValueInfo> values;
  const Ort::TensorTypeAndShapeInfo shape(type, dims);
  values.emplace_back(name, Ort::TypeInfo::CreateTensorInfo(shape.GetConst()).GetConst());
  return values;
}

inline Ort::Model ModelOf(Ort::Graph& graph, int opset = 21) {
  Ort::Model model({{"", opset}});
  model.AddGraph(graph);
  return model;
}

inline Ort::Model Leaky(const char* op_type, const char* input, std::vector<float>& weights, bool is_external) {
  Ort::Graph graph;
  auto inputs = Declared("x", {-1}), outputs = Declared("y", {-1});
  graph.SetInputs(inputs), graph.SetOutputs(outputs);
  const int64_t size = static_cast<int64_t>(weights.size());
  Ort::Value weight = is_external ? Ort::Value::CreateTensor<float>(Cpu(), weights.data(), weights.size(), &size, 1)
                                  : Tensor(weights);
  graph.AddInitializer("w", weight, is_external);
  const float alpha = 0.5;
  std::vector<Ort::OpAttr> attributes;
  attributes.emplace_back("alpha", &alpha, 1, ORT_OP_ATTR_FLOAT);
  Ort::Node leak(op_type, "", "leak", {"t"}, {"y"}, attributes), add("Add", "", "add", {input, "w"}, {"t"});
  graph.AddNode(leak), graph.AddNode(add);
  SHOW(!inputs[0], !weight, !attributes[0], !leak);
  return ModelOf(graph);
}

CASE(building_a_model) {
  std::vector<float> few(2, -3), many(40, -3);
  const Ort::SessionOptions options;
  SHOW(Run(Ort::Session(*env, Leaky("LeakyRelu", "x", few, false), options), Tensor({1})));
  SHOW(Run(Ort::Session(*env, Leaky("LeakyRelu", "x", many, true), options), Tensor({1})));
  SHOW_CODE(Ort::Session(*env, Leaky("Absent", "x", few, false), options));
  SHOW_CODE(Ort::Session(*env, Leaky("Relu", "x", few, false), options));
  SHOW_FAILURE(Ort::Session(*env, Leaky("LeakyRelu", "absent", few, false), options));
  const Ort::TensorTypeAndShapeInfo shape(kFloat, {2});
  const Ort::TypeInfo tensor = Ort::TypeInfo::CreateTensorInfo(shape.GetConst());
  SHOW(Ort::TypeInfo::CreateSparseTensorInfo(shape.GetConst()).GetTensorTypeAndShapeInfo().GetShape());
  SHOW(Ort::TypeInfo::CreateSequenceTypeInfo(tensor.GetConst()).GetONNXType());
  SHOW(Ort::TypeInfo::CreateMapTypeInfo(kInt64, tensor.GetConst()).GetMapTypeInfo().GetMapKeyType());
  SHOW(Ort::TypeInfo::CreateOptionalTypeInfo(tensor.GetConst()).GetONNXType());
  SHOW_CODE(Ort::ValueInfo("", tensor.GetConst()));
}

MODEL(negating, R"(g(float[2] x) => (float[2] y) { y = Neg(x) })");

inline Ort::Session Edited(const char* read, const char* written, bool is_before, int opset = 21) {
  const Ort::SessionOptions options;
  const std::string bytes = Contents(negating);
  Ort::Session session = is_before ? Ort::Session::CreateModelEditorSession(*env, negating, options)
                                   : Ort::Session::CreateModelEditorSession(*env, bytes.data(), bytes.size(), options);
  SHOW(session.GetOpset(""), session.GetInputs()[0].GetName(), session.GetOutputNames());
  Ort::Graph graph;
  auto ends = Declared(is_before ? read : written, {2}, kInt64);
  is_before ? graph.SetInputs(ends) : graph.SetOutputs(ends);
  const int64_t to = is_before ? kFloat : kInt64;
  std::vector<Ort::OpAttr> attributes;
  attributes.emplace_back("to", &to, 1, ORT_OP_ATTR_INT);
  Ort::Node cast("Cast", "", "cast", {read}, {written}, attributes);
  graph.AddNode(cast);
  session.FinalizeModelEditorSession(ModelOf(graph, opset), options);
  return session;
}

CASE(editing_a_model) {
  SHOW(Run(Edited("whole", "x", true), Tensor<int64_t>({1, 2})));
  SHOW(Run(Edited("y", "whole", false), Tensor({1.5, 2})));
  SHOW_CODE(Edited("whole", "x", true, 13));
  SHOW_FAILURE(Edited("whole", "unread", true));
  SHOW_FAILURE(Edited("absent", "whole", false));
  SHOW_FAILURE(Edited("x", "y", false));
}

CASE(attributes) {
  const float numbers[] = {1, 2};
  const Ort::OpAttr list("list", numbers, 2, ORT_OP_ATTR_FLOATS), text("text", "abc", 2, ORT_OP_ATTR_STRING);
  std::vector<float> floats;
  std::string letters;
  int64_t whole;
  SHOW(list.GetName(), list.GetConst().GetType(), list.GetValueArray(floats), text.GetValue(letters));
  SHOW(floats, letters, text.GetValue(whole), list.GetValue(letters));
  const Ort::ExternalInitializerInfo place("weights.bin", 8, 16);
  SHOW(place.GetFilePath(), place.GetFileOffset(), place.GetConst().GetByteSize());
}

CASE(compiling) {
  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::SessionOptions options;
  Ort::ModelCompilationOptions to_file(*env, options), to_memory(*env, options.GetConst());
  std::remove("compiled.onnx");
  SHOW(Ort::CompileModel(*env, to_file));
  to_file.SetInputModelPath(affine).SetOutputModelPath("compiled.onnx").SetEpContextEmbedMode(true);
  SHOW(Ort::CompileModel(*env, to_file.SetGraphOptimizationLevel(ORT_ENABLE_BASIC)));
  SHOW(Run(Open("compiled.onnx"), Row()));
  SHOW(Ort::CompileModel(*env, to_file.SetFlags(OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS)));
  SHOW(Ort::CompileModel(*env, to_file.SetFlags(OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED)));
  const std::string bytes = Contents(affine);
  void* compiled = nullptr;
  size_t size = 0;
  to_memory.SetInputModelFromBuffer(bytes.data(), bytes.size()).SetOutputModelBuffer(allocator, &compiled, &size);
  SHOW(Ort::CompileModel(*env, to_memory));
  SHOW(Run(Ort::Session(*env, compiled, size, options), Row()));
  allocator.Free(compiled);
  SHOW(Ort::GetCompatibilityInfoFromModelAllocated(affine, "CPUExecutionProvider", allocator));
}

CASE(devices) {
  const Ort::ConstEpDevice cpu = env->GetEpDevices().front();
  SHOW(cpu.EpName(), cpu.Device().Type(), cpu.EpOptions().GetKeyValuePairs().size());
  SHOW(!cpu.GetMemoryInfo(OrtDeviceMemoryType_HOST_ACCESSIBLE), Ort::GetModelCompatibilityForEpDevices({cpu}, "info"));
  SHOW_CODE(cpu.CreateSyncStream());
  SHOW_CODE(Ort::GetModelCompatibilityForEpDevices({}, "info"));
  SHOW_FAILURE(env->RegisterExecutionProviderLibrary("absent", "/absent.so"));
  SHOW_FAILURE(env->UnregisterExecutionProviderLibrary("absent"));
  Ort::SessionOptions chosen, by_policy;
  chosen.AppendExecutionProvider_V2(*env, {cpu}, Ort::KeyValuePairs());
  chosen.AddConfigEntry("session.record_ep_graph_assignment_info", "1");
  const Ort::Session session = Open(negating, chosen);
  const Ort::ConstEpAssignedSubgraph part = session.GetEpGraphAssignmentInfo().at(0);
  SHOW(part.GetEpName(), part.GetNodes().at(0).GetOperatorType(), session.GetEpDeviceForInputs()[0] == cpu);
  by_policy.SetEpSelectionPolicy(OrtExecutionProviderDevicePolicy_PREFER_CPU);
  SHOW(Run(Open(negating, by_policy), Tensor({1, 2})));
  Ort::KernelDefBuilder builder;
  builder.SetOperatorType("Neg").SetDomain("").SetSinceVersion(6, 13).SetExecutionProvider("Own");
  const Ort::KernelDef kernel = builder.SetInputMemType(0, OrtMemTypeCPUInput).AddInputOutputAlias(0, 0).Build();
  SHOW(kernel.GetOperatorType(), kernel.GetSinceVersion().second, kernel.GetConst().GetInputMemType(0));
}
