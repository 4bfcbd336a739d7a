// Converts between C++ containers and the arrays of the C API. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "handles.h"

namespace Ort {
namespace detail {

using StringMap = std::unordered_map<std::string, std::string>;

struct AllocatedFree {
  explicit AllocatedFree(OrtAllocator* allocator) : allocator_(allocator) {}
  void operator()(void* block) const {
    if (block) allocator_->Free(allocator_, block);
  }

  OrtAllocator* allocator_;
};

template <typename T>
std::unique_ptr<T, AllocatedFree> Allocated(T* block, OrtAllocator* allocator) {
  return {block, AllocatedFree(allocator)};
}

inline std::string Text(const char* text) { return text ? text : ""; }

// `fill(buffer, size)` is a slot that first says how much room it needs, and then fills it.
template <typename Item, typename Fill>
std::vector<Item> Sized(Fill fill) {
  size_t size = 0;
  ThrowOnError(fill(nullptr, &size));
  std::vector<Item> items(size);
  if (size) ThrowOnError(fill(items.data(), &size));
  return items;
}

// The size that such a slot gives for a text counts its closing NUL.
template <typename Fill>
std::string SizedText(Fill fill) {
  const std::vector<char> letters = Sized<char>(fill);
  return std::string(letters.begin(), letters.end() - !letters.empty());
}

// Calls a slot whose last parameter gives a handle, and wraps that in `result` unless the slot fails.
template <typename Wrapper, typename Slot, typename... Arguments>
Status TryToGet(Wrapper& result, Slot slot, Arguments... arguments) {
  typename Wrapper::contained_type* handle = nullptr;
  Status status(slot(arguments..., &handle));
  if (status.IsOK()) result = Wrapper(handle);
  return status;
}

// An array of wrappers, as the array of handles that it is.
template <typename Wrapper>
auto HandlesOf(Wrapper* wrappers) {
  using Pointer = typename Wrapper::contained_type*;
  static_assert(sizeof(Wrapper) == sizeof(Pointer), "a wrapper holds its handle and nothing else");
  return reinterpret_cast<std::conditional_t<std::is_const<Wrapper>::value, const Pointer, Pointer>*>(wrappers);
}

// For a slot that has taken the handles over.
template <typename Wrapper>
void ForgetAll(std::vector<Wrapper>& wrappers) {
  for (Wrapper& wrapper : wrappers) wrapper.release();
}

inline std::vector<const char*> CStrings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

// A map as two arrays. It must outlive them.
template <typename Mapped>
struct Columns {
  template <typename Map>
  explicit Columns(const Map& map) {
    for (const auto& entry : map) {
      keys.push_back(entry.first.c_str());
      values.push_back(Plain(entry.second));
    }
  }
  size_t size() const { return keys.size(); }

  std::vector<const char*> keys;
  std::vector<Mapped> values;

 private:
  static const char* Plain(const std::string& text) { return text.c_str(); }
  static Mapped Plain(Mapped number) { return number; }
};
using TextColumns = Columns<const char*>;

inline void RequireSameLength(size_t first, size_t second, const char* what) {
  if (first != second) ORT_CXX_API_THROW(std::string(what) + " must have the same length", ORT_INVALID_ARGUMENT);
}

}  // namespace detail

// A text that goes back to the allocator that it came from.
using AllocatedStringPtr = std::unique_ptr<char, detail::AllocatedFree>;

namespace detail {

// Takes over an array of texts, and the array itself.
inline std::vector<AllocatedStringPtr> AllocatedTexts(char** texts, size_t count, OrtAllocator* allocator) {
  const auto array = Allocated(texts, allocator);
  std::vector<AllocatedStringPtr> owned;
  for (size_t index = 0; index < count; index++) owned.push_back(Allocated(texts[index], allocator));
  return owned;
}

template <typename T>
struct KeyValuePairsImpl : Base<T> {
  using Base<T>::Base;

  // It gives nullptr for a key that is not there.
  PYORT_SLOT(const char*, GetValue, GetKeyValue);

  void GetKeyValuePairs(std::vector<const char*>& keys, std::vector<const char*>& values) const {
    const char *const *first_key = nullptr, *const *first_value = nullptr;
    size_t count = 0;
    GetApi().GetKeyValuePairs(this->p_, &first_key, &first_value, &count);
    keys.assign(first_key, first_key + count);
    values.assign(first_value, first_value + count);
  }

  StringMap GetKeyValuePairs() const {
    std::vector<const char*> keys, values;
    GetKeyValuePairs(keys, values);
    StringMap map;
    for (size_t index = 0; index < keys.size(); index++) map.emplace(keys[index], values[index]);
    return map;
  }
};

}  // namespace detail

using ConstKeyValuePairs = detail::KeyValuePairsImpl<detail::Unowned<const OrtKeyValuePairs>>;

struct KeyValuePairs : detail::KeyValuePairsImpl<OrtKeyValuePairs> {
  PYORT_OWNER;
  explicit KeyValuePairs() { GetApi().CreateKeyValuePairs(&p_); }
  explicit KeyValuePairs(const detail::StringMap& entries) : KeyValuePairs() {
    for (const auto& entry : entries) Add(entry.first.c_str(), entry.second.c_str());
  }

  PYORT_SLOT(void, Add, AddKeyValuePair);
  PYORT_SLOT(void, Remove, RemoveKeyValuePair);
  ConstKeyValuePairs GetConst() const { return ConstKeyValuePairs(p_); }
};

}  // namespace Ort
