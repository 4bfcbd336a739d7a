// Kinds of memory and their allocators. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "arguments.h"

namespace Ort {
namespace detail {

template <typename T>
struct MemoryInfoImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(std::string, GetAllocatorName, MemoryInfoGetName);
  PYORT_SLOT(OrtAllocatorType, GetAllocatorType, MemoryInfoGetType);
  PYORT_SLOT(int, GetDeviceId, MemoryInfoGetId);
  PYORT_SLOT(OrtMemoryInfoDeviceType, GetDeviceType, MemoryInfoGetDeviceType);
  PYORT_SLOT(OrtMemType, GetMemoryType, MemoryInfoGetMemType);
  PYORT_SLOT(OrtDeviceMemoryType, GetDeviceMemoryType, MemoryInfoGetDeviceMemType);
  PYORT_SLOT(uint32_t, GetVendorId, MemoryInfoGetVendorId);

  template <typename U>
  bool operator==(const MemoryInfoImpl<U>& other) const {
    int difference = 0;
    ThrowOnError(GetApi().CompareMemoryInfo(this->p_, other, &difference));
    return difference == 0;
  }
};

}  // namespace detail

using ConstMemoryInfo = detail::MemoryInfoImpl<detail::Unowned<const OrtMemoryInfo>>;

struct MemoryInfo : detail::MemoryInfoImpl<OrtMemoryInfo> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateMemoryInfo);
  MemoryInfo(const char* name, OrtMemoryInfoDeviceType device_type, uint32_t vendor_id, uint32_t device_id,
             OrtDeviceMemoryType mem_type, size_t alignment, OrtAllocatorType allocator_type) {
    ThrowOnError(GetApi().CreateMemoryInfo_V2(name, device_type, vendor_id, static_cast<int32_t>(device_id), mem_type,
                                              alignment, allocator_type, &p_));
  }
  PYORT_STATIC(MemoryInfo, CreateCpu, CreateCpuMemoryInfo);

  ConstMemoryInfo GetConst() const { return ConstMemoryInfo(p_); }
};

// A block that goes back to its allocator.
struct MemoryAllocation {
  MemoryAllocation(OrtAllocator* allocator, void* block, size_t size)
      : block_(detail::Allocated(block, allocator)), size_(size) {}

  void* get() { return block_.get(); }
  size_t size() const { return block_ ? size_ : 0; }

 private:
  std::unique_ptr<void, detail::AllocatedFree> block_;
  size_t size_;
};

namespace detail {

template <typename T>
struct AllocatorImpl : Base<T> {
  using Base<T>::Base;

  PYORT_SLOT(void*, Alloc, AllocatorAlloc);
  PYORT_SLOT(void, Free, AllocatorFree);
  PYORT_SLOT(ConstMemoryInfo, GetInfo, AllocatorGetInfo);
  PYORT_SLOT(KeyValuePairs, GetStats, AllocatorGetStats);
  MemoryAllocation GetAllocation(size_t size) { return MemoryAllocation(this->p_, Alloc(size), size); }

  // An allocator's struct may be too old to have these two.
  void* Reserve(size_t size) {
    return this->p_->version >= 18 && this->p_->Reserve ? this->p_->Reserve(this->p_, size) : Alloc(size);
  }
  void Shrink() {
    if (this->p_->version >= 25 && this->p_->Shrink) ThrowOnError(this->p_->Shrink(this->p_));
  }
};

}  // namespace detail

using UnownedAllocator = detail::AllocatorImpl<detail::Unowned<OrtAllocator>>;

struct AllocatorWithDefaultOptions : UnownedAllocator {
  explicit AllocatorWithDefaultOptions(std::nullptr_t) {}
  PYORT_CONSTRUCTOR(GetAllocatorWithDefaultOptions);
};

struct Allocator : detail::AllocatorImpl<OrtAllocator> {
  PYORT_OWNER;
  Allocator(const Session& session, const OrtMemoryInfo* info);
};

struct ArenaCfg : detail::Base<OrtArenaCfg> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateArenaCfg);
  explicit ArenaCfg(const std::unordered_map<std::string, size_t>& settings) {
    const detail::Columns<size_t> columns(settings);
    ThrowOnError(GetApi().CreateArenaCfgV2(columns.keys.data(), columns.values.data(), columns.size(), &p_));
  }
};

struct PrepackedWeightsContainer : detail::Base<OrtPrepackedWeightsContainer> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreatePrepackedWeightsContainer);
};

}  // namespace Ort
