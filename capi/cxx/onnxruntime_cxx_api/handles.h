// The owners and views of handles, and Status. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "errors.h"

namespace Ort {

struct Env;
struct ExternalInitializerInfo;
struct Graph;
struct IoBinding;
struct KernelInfo;
struct Session;
struct SessionOptions;
struct TypeInfo;
struct Value;

namespace detail {

PYORT_RELEASES;

// Base<Unowned<OrtX>> is a view. A class template over T has the members that an owner and its views share.
template <typename T>
struct Unowned {
  using Type = T;
};

template <typename T>
struct Handle {
  using contained_type = T;

  constexpr Handle() = default;
  constexpr explicit Handle(T* handle) noexcept : p_(handle) {}

  constexpr operator T*() const noexcept { return p_; }
  constexpr T& operator*() const noexcept { return *p_; }

 protected:
  T* p_ = nullptr;
};

template <typename T>
struct Base : Handle<T> {
  static_assert(!std::is_const<T>::value, "a const handle is borrowed, so it must be Unowned");

  using Handle<T>::Handle;
  constexpr Base() = default;
  Base(Base&& other) noexcept : Handle<T>(other.release()) {}
  Base& operator=(Base&& other) noexcept {
    Base former(std::exchange(this->p_, other.release()));
    return *this;
  }
  ~Base() {
    if (this->p_) OrtRelease(this->p_);
  }

  // Leaves this object empty, and the handle to the caller.
  T* release() noexcept { return std::exchange(this->p_, nullptr); }
};

template <typename T>
struct Base<Unowned<T>> : Handle<T> {
  using Handle<T>::Handle;
  constexpr Base() = default;
  Base(const Base&) = default;
  Base& operator=(const Base&) = default;
  Base(Base&& other) noexcept : Handle<T>(std::exchange(other.p_, nullptr)) {}
  Base& operator=(Base&& other) noexcept {
    this->p_ = std::exchange(other.p_, nullptr);
    return *this;
  }
};

}  // namespace detail

// An error as a value. An empty one is success.
struct Status : detail::Base<OrtStatus> {
  Status() = default;
  explicit Status(std::nullptr_t) noexcept {}
  explicit Status(OrtStatus* status) noexcept : Base(status) {}
  Status(const char* message, OrtErrorCode code) : Base(GetApi().CreateStatus(code, message)) {}
  explicit Status(const Exception& error) : Status(error.what(), error.GetOrtErrorCode()) {}
  explicit Status(const std::exception& error) : Status(error.what(), ORT_FAIL) {}

  bool IsOK() const noexcept { return !p_; }
  OrtErrorCode GetErrorCode() const { return p_ ? GetApi().GetErrorCode(p_) : ORT_OK; }
  std::string GetErrorMessage() const { return p_ ? GetApi().GetErrorMessage(p_) : ""; }
};

inline void ThrowOnError(const Status& status) {
  if (!status.IsOK()) ORT_CXX_API_THROW(status.GetErrorMessage(), status.GetErrorCode());
}

// It releases the status.
inline void ThrowOnError(OrtStatus* status) {
  if (status) ThrowOnError(Status(status));
}

}  // namespace Ort

// For a function that returns Ort::Status.
#define ORT_CXX_RETURN_ON_API_FAIL(call)                            \
  {                                                                 \
    if (OrtStatus* failure_ = (call)) return Ort::Status(failure_); \
  }
