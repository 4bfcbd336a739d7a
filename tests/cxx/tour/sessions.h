// Options, sessions, runs and bindings.
#pragma once

#include <future>
#include <thread>

#include "harness.h"
#include "values.h"

MODEL(affine, R"(<ir_version: 10, opset_import: ["": 21], producer_name: "tour", domain: "tests", model_version: 7,
  doc_string: "y = xw + b", metadata_props: ["key": "value"]>
g(float[n, 2] x, float[2] b) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {10, 20}> {
  t = MatMul(x, w) y = Add(t, b) })");

inline Ort::Value Row() { return Tensor({1, 1}, {1, 2}); }

CASE(descriptions) {
  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Session owner = Open(affine);
  const Ort::ConstSession session = owner.GetConst();
  SHOW(session.GetInputNames(), session.GetOutputNames(), session.GetOverridableInitializerNames());
  SHOW(session.GetInputCount(), session.GetOutputNameAllocated(0, allocator), session.GetOpset(""));
  const Ort::TypeInfo type = session.GetInputTypeInfo(0);
  SHOW(type.GetTensorTypeAndShapeInfo().GetShape(), type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions());
  SHOW(session.GetOverridableInitializerTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape());
  SHOW(session.GetInputs()[0].GetName(), session.GetOutputs()[0].TypeInfo().GetTensorTypeAndShapeInfo().GetShape());
  SHOW(session.GetMemoryInfoForInputs()[0].GetAllocatorName(), session.GetMemoryInfoForOutputs().size());
  SHOW(session.GetEpDeviceForInputs().size(), session.GetEpDeviceForOutputs().size());
  SHOW(session.GetProfilingStartTimeNs());
  SHOW_CODE(session.GetInputNameAllocated(1, allocator));
  SHOW_CODE(session.GetOutputTypeInfo(1));
  const Ort::ModelMetadata about = session.GetModelMetadata();
  SHOW(about.GetProducerNameAllocated(allocator), about.GetGraphNameAllocated(allocator), about.GetVersion());
  SHOW(about.GetDomainAllocated(allocator), about.GetDescriptionAllocated(allocator));
  SHOW(about.GetGraphDescriptionAllocated(allocator), about.GetCustomMetadataMapKeysAllocated(allocator));
  SHOW(about.LookupCustomMetadataMapAllocated("key", allocator), about.LookupCustomMetadataMapAllocated("", allocator));
}

CASE(loading) {
  const std::string bytes = Contents(affine);
  Ort::PrepackedWeightsContainer container;
  Ort::SessionOptions options, cancelled, saving;
  SHOW(Run(Ort::Session(*env, bytes.data(), bytes.size(), Ort::SessionOptions{nullptr}), Row()));
  SHOW(Run(Ort::Session(*env, bytes.data(), bytes.size(), options, container), Row(), Tensor({0, 0})));
  SHOW_CODE(Open("absent.onnx"));
  SHOW_CODE(Ort::Session(*env, "garbage", 7, options));
  SHOW_CODE(Open(affine, (cancelled.SetLoadCancellationFlag(true), cancelled)));
  float data[] = {0, 1, 1, 0};
  const int64_t shape[] = {2, 2};
  const Ort::Value lent = Ort::Value::CreateTensor<float>(Cpu(), data, 4, shape, 2);
  Ort::SessionOptions lending;
  lending.AddInitializer("w", lent).AddFreeDimensionOverrideByName("n", 1);
  SHOW_CODE(lending.AddInitializer("w", lent));
  Ort::Session session(*env, affine, lending, container);
  SHOW(Run(session, Row()), session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape());
  saving.SetOptimizedModelFilePath("saved.onnx").SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
  Open(affine, saving);
  SHOW(Run(Open("saved.onnx"), Row()));
}

CASE(options) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetInterOpNumThreads(2).SetExecutionMode(ORT_PARALLEL).SetDeterministicCompute(true);
  options.DisableCpuMemArena().EnableCpuMemArena().DisableMemPattern().EnableMemPattern().SetLogId("id");
  options.GetUnowned().AddConfigEntry("key", "value").SetLogSeverityLevel(4);
  const Ort::SessionOptions clone = options.GetConst().Clone();
  SHOW(clone.GetConfigEntry("key"), clone.HasConfigEntry("other"), clone.GetConfigEntryOrDefault("other", "default"));
  SHOW(Run(Open(affine, clone), Row()));
  SHOW_CODE(clone.GetConfigEntry("other"));
  SHOW_CODE(options.AddConfigEntry("", "value"));
  SHOW_CODE(options.SetGraphOptimizationLevel(static_cast<GraphOptimizationLevel>(55)));
  SHOW_CODE(options.AppendExecutionProvider("NoSuchProvider", {{"a", "b"}}));
  SHOW_CODE(options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions()));
  SHOW_CODE(options.AppendExecutionProvider_OpenVINO_V2());
  SHOW_CODE(Ort::CUDAProviderOptions().Update({}));
  SHOW_CODE(Ort::TensorRTProviderOptions().GetTensorRTProviderOptionsAsString());
  SHOW_FAILURE(options.RegisterCustomOpsLibrary("./absent.so", Ort::CustomOpConfigs().AddConfig("Op", "key", "1")));
  SHOW(options.GetConfigEntry("custom_op.Op.key"));
  SHOW_CODE(options.RegisterCustomOpsUsingFunction("NoSuchFunction"));
  SHOW_CODE(options.AddExternalInitializers({"w"}, {}));
  SHOW_CODE(Open(affine, (options.DisablePerSessionThreads(), options)));
}

CASE(runs) {
  Ort::Session session = Open(affine);
  Ort::RunOptions options;
  options.SetRunTag("tag").SetRunLogSeverityLevel(4).SetRunLogVerbosityLevel(1).AddConfigEntry("key", "value");
  SHOW(options.GetRunTag(), options.GetRunLogSeverityLevel(), options.GetRunLogVerbosityLevel());
  SHOW(options.GetConfigEntry("key"), options.GetConfigEntry("other"));
  SHOW_CODE(RunWith(options.SetTerminate(), session, Row()));
  SHOW(RunWith(options.UnsetTerminate(), session, Row()));
  const char *x_name = "x", *y_name = "y", *unknown = "unknown";
  Ort::Value x = Row(), y = Tensor({0, 0}, {1, 2}), wrong = Tensor({0, 0, 0});
  session.GetUnowned().Run(options, &x_name, &x, 1, &y_name, &y, 1);
  SHOW(y);
  SHOW_CODE(session.Run(options, &x_name, &x, 1, &y_name, &wrong, 1));
  SHOW_CODE(session.Run(options, &unknown, &x, 1, &y_name, 1));
  SHOW_CODE(session.Run(options, &x_name, &x, 1, &unknown, 1));
  SHOW_CODE(session.Run(options, &x_name, &x, 1, nullptr, 0));
  SHOW_CODE(Run(session, Tensor<double>({1, 1}, {1, 2})));
  SHOW_CODE(Run(session, Tensor({1, 1, 1}, {1, 3})));
  SHOW_CODE(Run(session, Tensor({1, 1})));
  SHOW_CODE(Run(session, Ort::Value{nullptr}));
  SHOW_CODE(RunWith(options.AddConfigEntry("memory.enable_memory_arena_shrinkage", "gpu:0"), session, Row()));
  SHOW(RunWith(options.AddConfigEntry("memory.enable_memory_arena_shrinkage", "cpu:0"), session, Row()));
}

CASE(runs_in_the_background) {
  const char *x_name = "x", *y_name = "y";
  Ort::Value x = Row(), y{nullptr};
  const Ort::RunOptions options;
  std::promise<std::thread::id> done;
  const auto finish = [](void* state, OrtValue**, size_t count, OrtStatus* status) {
    SHOW(count, Ort::Status(status));
    static_cast<std::promise<std::thread::id>*>(state)->set_value(std::this_thread::get_id());
  };
  Ort::SessionOptions threads;
  threads.SetIntraOpNumThreads(2);
  Ort::Session session = Open(affine, threads);
  session.RunAsync(options, &x_name, &x, 1, &y_name, &y, 1, finish, &done);
  const bool is_own_thread = done.get_future().get() == std::this_thread::get_id();
  SHOW(is_own_thread, y);
}

CASE(bindings) {
  Ort::Session session = Open(affine);
  Ort::IoBinding binding(session);
  Ort::Allocator allocator(session, Cpu());
  const Ort::Value x = Row(), y = Tensor({0, 0}, {1, 2});
  binding.BindInput("x", x), binding.GetUnowned().BindOutput("y", y), binding.SynchronizeInputs();
  session.Run(Ort::RunOptions(), binding);
  binding.SynchronizeOutputs();
  SHOW(y, binding.GetOutputNames(), binding.GetConst().GetOutputValues(allocator));
  binding.ClearBoundOutputs();
  SHOW(binding.GetOutputNames(allocator), binding.GetOutputValues());
  binding.BindOutput("y", Cpu());
  session.Run(Ort::RunOptions(), binding);
  SHOW(binding.GetOutputValues(), allocator.GetInfo().GetAllocatorType(), !allocator.GetStats().GetValue("InUse"));
  SHOW_FAILURE(binding.BindInput("unknown", x));
  binding.ClearBoundInputs();
  SHOW_FAILURE(session.Run(Ort::RunOptions(), binding));
}

MODEL(squaring, R"(g(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) })");

CASE(shared_allocators) {
  Ort::SessionOptions options;
  options.AddConfigEntry("session.use_env_allocators", "1");
  const Ort::MemoryInfo arena = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  env->CreateAndRegisterAllocator(arena, Ort::ArenaCfg(0, -1, -1, -1));
  SHOW(Run(Open(affine, options), Row()));
  const Ort::ArenaCfg limited({{"max_mem", 1 << 20}});
  SHOW_CODE(env->CreateAndRegisterAllocatorV2("CPUExecutionProvider", arena, {}, limited));
  SHOW_CODE(Ort::ArenaCfg({{"unknown", 1}}));
  SHOW_CODE(env->UnregisterAllocator(arena));
  SHOW_CODE(env->UnregisterAllocator(arena));
  static CountingAllocator own;
  env->RegisterAllocator(&own);
  SHOW(env->GetSharedAllocator(own.info) == &own, Run(Open(squaring, options), Tensor({1, 2, 3})));
  SHOW(own.allocations, own.reserves, own.frees);
  options.AddConfigEntry("session.use_device_allocator_for_initializers", "1");
  SHOW(Run(Open(squaring, options), Tensor({1, 2, 3})));
  SHOW(own.allocations, own.reserves, own.frees);
  env->UnregisterAllocator(own.info);
}

CASE(threads_and_profiles) {
  static int started, joined;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(3).SetCustomThreadCreationOptions(&started).EnableProfiling("profile");
  options.SetCustomCreateThreadFn([](void* count, OrtThreadWorkerFn work, void* state) {
    ++*static_cast<int*>(count);
    return reinterpret_cast<OrtCustomThreadHandle>(new std::thread(work, state));
  });
  options.SetCustomJoinThreadFn([](OrtCustomThreadHandle handle) {
    std::unique_ptr<std::thread>(reinterpret_cast<std::thread*>(const_cast<OrtCustomHandleType*>(handle)))->join();
    joined++;
  });
  {
    Ort::Session session = Open(affine, options);
    Run(session, Row());
    const std::string file = session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
    SHOW(file.substr(0, 8), Contents(file).find("model_run") != std::string::npos);
    SHOW(session.GetProfilingStartTimeNs() > 0);
  }
  SHOW(started, joined);
  SHOW(Open(affine).EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()));
  SHOW_CODE(Ort::ThreadingOptions().SetGlobalIntraOpNumThreads(2).SetGlobalDenormalAsZero().SetGlobalSpinControl(2));
}

// The test writes tour.onnx_adapter, whose `b` is [100, 200].
CASE(adapters) {
  const std::string bytes = Contents("tour.onnx_adapter");
  Ort::Session session = Open(affine);
  const Ort::LoraAdapter adapters[] = {
      Ort::LoraAdapter::CreateLoraAdapter("tour.onnx_adapter", nullptr),
      Ort::LoraAdapter::CreateLoraAdapterFromArray(bytes.data(), bytes.size(), nullptr),
  };
  for (const Ort::LoraAdapter& adapter : adapters)
    SHOW(RunWith(Ort::RunOptions().AddActiveLoraAdapter(adapter), session, Row()));
  SHOW_CODE(Ort::LoraAdapter::CreateLoraAdapterFromArray("garbage!", 8, nullptr));
}
