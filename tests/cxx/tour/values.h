// Handles, element types, tensors and the other values.
#pragma once

#include "harness.h"

CASE(statuses_and_ownership) {
  Ort::Status status("why", ORT_NO_MODEL), moved = std::move(status);
  SHOW(status.IsOK(), moved.GetErrorMessage(), moved, Ort::Status(std::runtime_error("")), Ort::Status(nullptr));
  SHOW(Ort::Status(Ort::Exception("text", ORT_EP_FAIL)), Ort::Exception("text", ORT_FAIL).what());
  SHOW_CODE(Ort::ThrowOnError(moved));
  SHOW_CODE(Ort::ThrowOnError(moved.release()));
  Ort::Value first = Tensor({1}), second{nullptr};
  Ort::ConstValue view = first.GetConst(), copy = view;
  second = std::move(first);
  SHOW(first == nullptr, !second, *copy.GetTensorData<float>(), Ort::Value(second.release()));
  SHOW(std::is_copy_constructible_v<Ort::Value>, std::is_nothrow_move_constructible_v<Ort::Session>);
  SHOW(std::is_copy_assignable_v<Ort::UnownedValue>, std::is_convertible_v<OrtValue*, Ort::Value>, sizeof(Ort::Env));
  SHOW(Ort::GetAvailableProviders().back(), Ort::GetVersionString().substr(0, 2), Ort::GetBuildInfoString().empty());
}

// A digest of everything that the type says of every bit pattern, and of floats near each of its values and ties.
template <typename Half>
uint64_t Digest() {
  uint64_t digest = 0;
  const auto note = [&](uint64_t fact) { digest = (digest ^ fact) * 1099511628211u; };
  for (uint32_t bits = 0; bits < 65536; bits++) {
    const Half x = Half::FromBits(static_cast<uint16_t>(bits));
    for (bool fact : {x.IsNegative(), x.IsNaN(), x.IsFinite(), x.IsInfinity(), x.IsPositiveInfinity(),
                      x.IsNegativeInfinity(), x.IsNaNOrZero(), x.IsNormal(), x.IsSubnormal()})
      note(fact);
    for (const Half y : {x, x.Abs(), x.Negate(), Half::FromBits(static_cast<uint16_t>(bits * 40503))})
      note(y.val), note(x == y), note(x != y), note(x < y), note(Half::AreZero(x, y));
    const float number = static_cast<float>(x);
    uint32_t exact;
    std::memcpy(&exact, &number, 4);
    note(exact);
    for (const uint32_t start : {exact, bits << 16}) {
      for (const uint32_t step : {0, 1, 0xFFF, 0x1000, 0x1001, 0x7FFF, 0x8000, 0x8001}) {
        const uint32_t near = start + step;
        float given;
        std::memcpy(&given, &near, 4);
        note(Half(given).val);
      }
    }
  }
  return digest;
}

MODEL(halves, R"(g(float16[2] x, bfloat16[2] b, float8e4m3fn[2] e) => (float[2] y, float[2] c, float[2] f) {
  y = Cast<to = 1>(x) c = Cast<to = 1>(b) f = Cast<to = 1>(e) })");

CASE(narrow_floats) {
  using Ort::BFloat16_t, Ort::Float16_t;
  SHOW(Digest<Float16_t>(), Digest<BFloat16_t>(), Float16_t().val, sizeof(Float16_t), sizeof(Ort::Float8E5M2_t));
  SHOW(Float16_t::kOneBits, Float16_t::kMaxValueBits, BFloat16_t::kMinusOneBits, BFloat16_t::kPositiveQNaNBits);
  SHOW(Run(Open(halves), Tensor<Float16_t>({Float16_t(1.5f), Float16_t(-0.1f)}),
           Tensor<BFloat16_t>({BFloat16_t(3.f), BFloat16_t(0.1f)}), Tensor<Ort::Float8E4M3FN_t>({0x38, 0xC0})));
  SHOW(Ort::Float8E5M2FNUZ_t(3) == Ort::Float8E5M2FNUZ_t(3), Tensor<Ort::Float8E4M3FNUZ_t>({1}), Tensor<bool>({true}));
}

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator() {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, size_t size) { return Of(self).allocations++, malloc(size); };
    Reserve = [](OrtAllocator* self, size_t size) { return Of(self).reserves++, malloc(size); };
    Free = [](OrtAllocator* self, void* block) { Of(self).frees++, free(block); };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* { return Of(const_cast<OrtAllocator*>(self)).info; };
  }
  static CountingAllocator& Of(OrtAllocator* self) { return *static_cast<CountingAllocator*>(self); }

  Ort::MemoryInfo info = Cpu();
  int allocations = 0, reserves = 0, frees = 0;
};

CASE(tensors) {
  float data[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {2, 3}, negative[] = {-1, 3}, empty[] = {0, 3};
  Ort::Value x = Ort::Value::CreateTensor<float>(Cpu(), data, 6, shape, 2);
  x.At<float>({1, 0}) = 40;
  SHOW(x, x.GetTensorRawData() == data, x.GetTensorSizeInBytes(), x.IsTensor(), x.HasValue(), x.IsSparseTensor());
  SHOW(x.GetTypeInfo().GetONNXType(), x.GetTensorMemoryInfo() == Cpu());
  SHOW(x.GetUnowned().GetTensorMutableData<float>()[5]);
  SHOW(Ort::Value::CreateTensor<float>(Cpu(), nullptr, 0, empty, 2), Tensor<int64_t>({7}, {}));
  SHOW_CODE(x.At<float>({2, 0}));
  SHOW_CODE(x.GetCount());
  SHOW_CODE(Ort::Value::CreateTensor<float>(Cpu(), data, 5, shape, 2));
  SHOW_CODE(Ort::Value::CreateTensor<float>(Cpu(), data, 6, negative, 2));
  SHOW(Ort::Value::CreateTensor(Cpu(), data, 3, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4).GetTensorSizeInBytes());
  CountingAllocator deleter;
  Ort::Value::CreateTensor(&deleter, malloc(24), 24, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  SHOW(deleter.frees);
  std::vector<Ort::Value> sources, destinations;
  sources.push_back(Tensor({1, 2}));
  SHOW(env->CopyTensors(sources, destinations, nullptr));
}

MODEL(repeating, R"(g(string[n] x) => (string[m] y) { y = Concat<axis = 0>(x, x) })");

CASE(strings) {
  Ort::Value x = Strings({"a", "", "long enough to lie on the heap"});
  std::string joined(x.GetStringTensorDataLength(), '?');
  std::vector<size_t> starts(3);
  x.GetStringTensorContent(joined.data(), joined.size(), starts.data(), 3);
  SHOW(joined, starts, x.GetStringTensorElementLength(2));
  std::string* elements = x.GetTensorMutableData<std::string>();
  elements[1] = elements[2] + ", and longer";
  x.FillStringTensorElement("filled", 0);
  std::memcpy(x.GetResizedStringTensorElementBuffer(2, 3), "new", 3);
  SHOW(x, elements[0], elements[2]);
  elements[0].clear();
  SHOW(Elements<std::string>(Run(Open(repeating), std::move(x))[0]));
  SHOW_CODE(Strings({"a"}).GetStringTensorElement(1));
  SHOW_CODE(Strings({"a"}).GetTensorSizeInBytes());
}

MODEL(zipping, R"(g(float[n, 2] x) => (seq(map(int64, float)) y) {
  y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 2]>(x) })");
MODEL(joining, R"(g(seq(float[n]) x, optional(float[1]) o) => (float[m] y, bool has, optional(float[1]) p) {
  y = ConcatFromSequence<axis = 0>(x) has = OptionalHasElement(o) p = Identity(o) })");

CASE(sequences_and_maps) {
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value map = Ort::Value::CreateMap(Strings({"b", "a"}), Tensor({2, 1}));
  SHOW(map.GetCount(), map.GetValue(0, allocator), map.GetValue(1, allocator), map.IsTensor());
  SHOW(map.GetTypeInfo().GetMapTypeInfo().GetMapKeyType());
  SHOW_CODE(map.GetValue(2, allocator));
  Ort::Session zip = Open(zipping), join = Open(joining);
  SHOW(Run(zip, Tensor({1, 2}, {1, 2}))[0].GetValue(0, allocator).GetValue(1, allocator));
  const Ort::TypeInfo maps = zip.GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  SHOW(maps.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType());
  SHOW(join.GetInputTypeInfo(1).GetOptionalTypeInfo().GetOptionalElementType().GetTensorTypeAndShapeInfo().GetShape());
  std::vector<Ort::Value> floats, doubles;
  floats.push_back(Tensor({1})), floats.push_back(Tensor({2, 3})), doubles.push_back(Tensor<double>({1}));
  const auto results = Run(join, Ort::Value::CreateSequence(floats));
  SHOW(results[0], *results[1].GetTensorData<bool>(), results[2].HasValue());
  SHOW_CODE(Run(join, Ort::Value::CreateSequence(doubles)));
  SHOW_CODE(Run(join, Tensor({1})));
  floats.push_back(Tensor<int64_t>({1}));
  SHOW_CODE(Ort::Value::CreateSequence(floats));
}

template <typename Index>
std::vector<Index> Indices(const Ort::Value& sparse, OrtSparseIndicesFormat format) {
  size_t count;
  const Index* first = sparse.GetSparseTensorIndicesData<Index>(format, count);
  return std::vector<Index>(first, first + count);
}

CASE(sparse_tensors) {
  Ort::AllocatorWithDefaultOptions allocator;
  const int64_t square[] = {2, 2}, two[] = {2}, none[] = {0}, blocks[] = {1, 1, 2};
  const Ort::Value::Shape dense{square, 2}, pair{two, 1};
  float values[] = {5, 6};
  int64_t places[] = {1, 2}, columns[] = {1, 0}, rows[] = {0, 1, 2};
  int32_t block_places[] = {0, 1, 1, 0};
  Ort::Value coo = Ort::Value::CreateSparseTensor<float>(Cpu(), values, dense, pair);
  SHOW(coo.GetSparseFormat(), coo.IsSparseTensor(), coo.GetTypeInfo().GetONNXType());
  coo.UseCooIndices(places, 2);
  SHOW(coo.GetSparseFormat(), coo.GetSparseTensorValues<float>() == values, coo.GetTensorTypeAndShapeInfo().GetShape());
  SHOW(Indices<int64_t>(coo, ORT_SPARSE_COO_INDICES), coo.GetSparseTensorValuesTypeAndShapeInfo().GetShape());
  SHOW_FAILURE(coo.UseCsrIndices(columns, 2, rows, 3));
  Ort::Value csr = Ort::Value::CreateSparseTensor<float>(allocator, dense);
  csr.FillSparseTensorCsr(Cpu(), {two, 1, {values}}, columns, 2, rows, 3);
  SHOW(Indices<int64_t>(csr, ORT_SPARSE_CSR_OUTER_INDICES), csr.GetSparseTensorValues<float>()[1]);
  Ort::Value block = Ort::Value::CreateSparseTensor<float>(Cpu(), values, dense, {blocks, 3});
  block.UseBlockSparseIndices(dense, block_places);
  SHOW(block.GetSparseTensorIndicesTypeShapeInfo(ORT_SPARSE_BLOCK_SPARSE_INDICES).GetShape());
  const char* texts[] = {"a", "bc"};
  for (int format = 0; format < 6; format++) {
    const bool is_full = format < 3;
    Ort::Value sparse = Ort::Value::CreateSparseTensor(allocator, dense, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
    Ort::Value::OrtSparseValuesParam given{!is_full ? none : format == 2 ? blocks : two, format == 2 ? 3u : 1u, {}};
    given.data.str = is_full ? texts : nullptr;
    if (format % 3 == 0) sparse.FillSparseTensorCoo(Cpu(), given, is_full ? places : nullptr, is_full * 2);
    if (format == 1) sparse.FillSparseTensorCsr(Cpu(), given, columns, 2, rows, 3);
    if (format == 4) sparse.FillSparseTensorCsr(Cpu(), given, nullptr, 0, nullptr, 0);
    if (format == 2) sparse.FillSparseTensorBlockSparse(Cpu(), given, dense, block_places);
    if (format == 5) sparse.FillSparseTensorBlockSparse(Cpu(), given, {none, 1}, nullptr);
    SHOW(sparse.GetSparseFormat(), sparse.GetSparseTensorValuesTypeAndShapeInfo().GetShape());
    const OrtSparseIndicesFormat kinds[] = {ORT_SPARSE_COO_INDICES, ORT_SPARSE_CSR_INNER_INDICES,
                                            ORT_SPARSE_BLOCK_SPARSE_INDICES};
    SHOW(sparse.GetSparseTensorIndicesTypeShapeInfo(kinds[format % 3]).GetShape());
    if (is_full) SHOW(sparse.GetStringTensorDataLength(), sparse.GetStringTensorElement(1));
  }
}

CASE(sparse_tensors_of_zeros) {
  const int64_t square[] = {2, 2}, none[] = {0};
  const Ort::Value::Shape dense{square, 2}, empty{none, 1};
  const OrtSparseIndicesFormat kinds[] = {ORT_SPARSE_COO_INDICES, ORT_SPARSE_CSR_OUTER_INDICES,
                                          ORT_SPARSE_BLOCK_SPARSE_INDICES};
  for (int way = 0; way < 6; way++) {
    Ort::Value sparse = way < 3 ? Ort::Value::CreateSparseTensor<int32_t>(Cpu(), nullptr, dense, empty)
                                : Ort::Value::CreateSparseTensor<int32_t>(Ort::AllocatorWithDefaultOptions(), dense);
    if (way == 0) sparse.UseCooIndices(nullptr, 0);
    if (way == 1) sparse.UseCsrIndices(nullptr, 0, nullptr, 0);
    if (way == 2) sparse.UseBlockSparseIndices(empty, nullptr);
    if (way == 3) sparse.FillSparseTensorCoo(Cpu(), {none, 1, {nullptr}}, nullptr, 0);
    if (way == 4) sparse.FillSparseTensorCsr(Cpu(), {none, 1, {nullptr}}, nullptr, 0, nullptr, 0);
    if (way == 5) sparse.FillSparseTensorBlockSparse(Cpu(), {none, 1, {nullptr}}, empty, nullptr);
    SHOW(sparse.GetSparseTensorValuesTypeAndShapeInfo().GetShape(), !sparse.GetSparseTensorValues<int32_t>());
    SHOW(sparse.GetSparseTensorIndicesTypeShapeInfo(kinds[way % 3]).GetShape(), Indices<char>(sparse, kinds[way % 3]));
    SHOW(sparse.GetTypeInfo().GetTensorTypeAndShapeInfo().GetShape(), sparse.IsTensor());
  }
}

CASE(memory_and_pairs) {
  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::MemoryInfo cuda("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault);
  const Ort::MemoryInfo own("Own", OrtMemoryInfoDeviceType_NPU, 7, 2, OrtDeviceMemoryType_HOST_ACCESSIBLE, 64,
                            OrtDeviceAllocator);
  for (const Ort::ConstMemoryInfo& info : {allocator.GetInfo(), cuda.GetConst(), own.GetConst()}) {
    SHOW(info.GetAllocatorName(), info.GetAllocatorType(), info.GetDeviceId(), info.GetDeviceType(), info == cuda);
    SHOW(info.GetMemoryType(), info.GetDeviceMemoryType(), info.GetVendorId());
  }
  SHOW(allocator.GetInfo() == Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeCPU));
  CountingAllocator counting;
  {
    Ort::MemoryAllocation block = Ort::UnownedAllocator(&counting).GetAllocation(10), moved = std::move(block);
    SHOW(moved.size(), !moved.get(), !block.get());
  }
  SHOW(counting.allocations, counting.frees);
  Ort::KeyValuePairs pairs(std::unordered_map<std::string, std::string>{{"a", "1"}, {"b", "2"}});
  pairs.Add("a", "3"), pairs.Remove("b");
  SHOW(pairs.GetValue("a"), pairs.GetConst().GetValue("b"), pairs.GetKeyValuePairs().size());
  const std::vector<std::string> names{"n", ""};
  const Ort::TensorTypeAndShapeInfo shape(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, {-1, 3}, &names);
  SHOW(shape.GetShape(), shape.GetSymbolicDimensions(), shape.HasShape());
  const OrtCUDAProviderOptions defaults;
  SHOW(defaults.gpu_mem_limit, defaults.do_copy_in_default_stream, defaults.device_id);
}
