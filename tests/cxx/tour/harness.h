// A case prints what it sees, and two builds of the tour must print the same. It uses only what ONNX Runtime 1.24 has.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

inline std::map<std::string, void (*)()> cases;

#define CASE(NAME)                                                        \
  static void NAME();                                                     \
  static const bool NAME##_is_listed = cases.emplace(#NAME, NAME).second; \
  static void NAME()

// The test writes each of these, which are in ONNX's text syntax, to a file. It stands for that file's name.
#define MODEL(NAME, TEXT) static const char* const NAME = #NAME ".onnx"

// Messages go to stderr, since their wording is each library's own.
inline std::string messages;

inline void Print(const Ort::Value& tensor);

template <typename T>
void Print(const T& value) {
  std::cout << value;
}
inline void Print(const char* text) { std::cout << (text ? text : "(null)"); }
inline void Print(const Ort::AllocatedStringPtr& text) { Print(static_cast<const char*>(text.get())); }
inline void Print(const Ort::Status& status) {
  std::cout << (status.IsOK() ? 0 : status.GetErrorCode());
  if (!status.IsOK()) messages += status.GetErrorMessage();
}

template <typename T>
void Print(const std::vector<T>& items) {
  std::cout << "[";
  for (const T& item : items) Print(item), std::cout << ";";
  std::cout << "]";
}

template <typename T>
std::vector<T> Elements(const Ort::Value& tensor) {
  const T* data = tensor.GetTensorData<T>();
  return std::vector<T>(data, data + tensor.GetTensorTypeAndShapeInfo().GetElementCount());
}

inline void Print(const Ort::Value& tensor) {
  const auto info = tensor.GetTensorTypeAndShapeInfo();
  std::cout << "type " << info.GetElementType() << " ";
  Print(info.GetShape());
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) Print(Elements<float>(tensor));
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE) Print(Elements<double>(tensor));
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) Print(Elements<int64_t>(tensor));
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
    for (size_t at = 0; at < info.GetElementCount(); at++)
      std::cout << " '" << tensor.GetStringTensorElement(at) << "'";
}

template <typename... Values>
void Show(const char* what, const Values&... values) {
  std::cout << what << " =";
  ((std::cout << " ", Print(values)), ...);
  std::cout << std::endl;
  if (!messages.empty()) std::cerr << std::exchange(messages, "") << "\n";
}
#define SHOW(...) Show(#__VA_ARGS__, __VA_ARGS__)

// The code of the error, or 0.
template <typename Action>
int CodeOf(Action action) {
  try {
    action();
    return 0;
  } catch (const Ort::Exception& error) {
    messages += error.what();
    return error.GetOrtErrorCode();
  }
}
#define SHOW_CODE(...) Show(#__VA_ARGS__, CodeOf([&] { static_cast<void>(__VA_ARGS__); }))
// For an error whose code differs between the libraries, or between releases of ONNX Runtime.
#define SHOW_FAILURE(...) Show(#__VA_ARGS__, CodeOf([&] { static_cast<void>(__VA_ARGS__); }) != 0)

inline Ort::Env* env;

inline Ort::Session Open(const char* path, const Ort::SessionOptions& options = Ort::SessionOptions{}) {
  return Ort::Session(*env, path, options);
}

inline Ort::MemoryInfo Cpu() { return Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault); }

template <typename T = float>
Ort::Value Tensor(const std::vector<T>& elements, std::vector<int64_t> shape = {-1}) {
  if (shape == std::vector<int64_t>{-1}) shape = {static_cast<int64_t>(elements.size())};
  Ort::Value tensor = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy(elements.begin(), elements.end(), tensor.GetTensorMutableData<T>());
  return tensor;
}

inline Ort::Value Strings(const std::vector<const char*>& texts) {
  const int64_t size = static_cast<int64_t>(texts.size());
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value tensor = Ort::Value::CreateTensor(allocator, &size, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  tensor.FillStringTensor(texts.data(), texts.size());
  return tensor;
}

// Feeds the first inputs in order, and gives every output.
template <typename... Values>
std::vector<Ort::Value> RunWith(const Ort::RunOptions& options, Ort::Session& session, Values... values) {
  const Ort::Value inputs[] = {std::move(values)...};
  std::vector<std::string> texts[] = {session.GetInputNames(), session.GetOutputNames()};
  for (const std::string& name : session.GetOverridableInitializerNames()) texts[0].push_back(name);
  std::vector<const char*> names[2];
  for (int end = 0; end < 2; end++)
    for (const std::string& text : texts[end]) names[end].push_back(text.c_str());
  return session.Run(options, names[0].data(), inputs, sizeof...(values), names[1].data(), names[1].size());
}

template <typename Session, typename... Values>
std::vector<Ort::Value> Run(Session&& session, Values... values) {
  return RunWith(Ort::RunOptions{nullptr}, session, std::move(values)...);
}

inline std::string Contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// Options with these operators in the domain "tour".
inline Ort::SessionOptions With(std::initializer_list<const OrtCustomOp*> ops) {
  static auto& domains = *new std::vector<Ort::CustomOpDomain>;
  domains.emplace_back("tour");
  for (const OrtCustomOp* op : ops) domains.back().Add(op);
  Ort::SessionOptions options;
  options.Add(domains.back());
  return options;
}
