// The element types that C++ lacks: float16 and bfloat16, which convert and compare, and the bits of 8-bit floats.
#pragma once

#include <stdint.h>

#include <cmath>
#include <cstring>
#include <limits>

namespace onnxruntime_float16 {
namespace detail {

inline uint32_t BitsOf(float number) noexcept {
  uint32_t bits;
  std::memcpy(&bits, &number, sizeof bits);
  return bits;
}

inline float FloatOf(uint32_t bits) noexcept {
  float number;
  std::memcpy(&number, &bits, sizeof number);
  return number;
}

// Drops the lowest `count` bits, rounding to the nearest result and a tie to the even one.
constexpr uint32_t RoundedShift(uint32_t bits, uint32_t count) noexcept {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

// What a 16-bit float can tell from its bits alone. `kInfinity` has every bit of the exponent set.
template <typename Derived, uint16_t kInfinity>
struct HalfBits {
  static constexpr uint16_t kSignMask = 0x8000;
  static constexpr uint16_t kBiasedExponentMask = kInfinity;
  static constexpr uint16_t kPositiveInfinityBits = kInfinity;
  static constexpr uint16_t kNegativeInfinityBits = kSignMask | kInfinity;
  static constexpr uint16_t kMaxValueBits = kInfinity - 1;
  static constexpr uint16_t kMinValueBits = kSignMask | kMaxValueBits;
  static constexpr uint16_t kOneBits = (kInfinity >> 1) & kInfinity;
  static constexpr uint16_t kMinusOneBits = kSignMask | kOneBits;

  uint16_t val = 0;

  bool IsNegative() const noexcept { return val >= kSignMask; }
  bool IsNaN() const noexcept { return Magnitude() > kInfinity; }
  bool IsFinite() const noexcept { return Magnitude() < kInfinity; }
  bool IsInfinity() const noexcept { return Magnitude() == kInfinity; }
  bool IsPositiveInfinity() const noexcept { return val == kPositiveInfinityBits; }
  bool IsNegativeInfinity() const noexcept { return val == kNegativeInfinityBits; }
  bool IsNaNOrZero() const noexcept { return IsNaN() || Magnitude() == 0; }
  bool IsNormal() const noexcept { return IsFinite() && (val & kInfinity) != 0; }
  bool IsSubnormal() const noexcept { return Magnitude() != 0 && (val & kInfinity) == 0; }
  static bool AreZero(const HalfBits& a, const HalfBits& b) noexcept { return a.Magnitude() + b.Magnitude() == 0; }

  Derived Abs() const noexcept { return Derived::FromBits(Magnitude()); }
  Derived Negate() const noexcept { return Derived::FromBits(IsNaN() ? val : static_cast<uint16_t>(val ^ kSignMask)); }

  // As in ONNX Runtime, equality is that of the bits, so the two zeros differ although neither is the smaller.
  bool operator==(const HalfBits& other) const noexcept { return val == other.val && !IsNaN(); }
  bool operator!=(const HalfBits& other) const noexcept { return !(*this == other); }
  bool operator<(const HalfBits& other) const noexcept { return !IsNaN() && !other.IsNaN() && Rank() < other.Rank(); }

 private:
  uint16_t Magnitude() const noexcept { return static_cast<uint16_t>(val & (kSignMask - 1)); }
  int Rank() const noexcept { return IsNegative() ? -Magnitude() : Magnitude(); }
};

}  // namespace detail

// The base of a float16 class, which must have a static FromBits.
template <typename Derived>
struct Float16Impl : detail::HalfBits<Derived, 0x7C00> {
  static constexpr uint16_t kPositiveQNaNBits = 0x7E00;
  static constexpr uint16_t kNegativeQNaNBits = 0xFE00;

 protected:
  static uint16_t ToUint16Impl(float number) noexcept {
    const uint32_t bits = detail::BitsOf(number), magnitude = bits & 0x7FFFFFFF, exponent = magnitude >> 23;
    uint32_t result = 0;
    if (std::isnan(number)) {
      result = kPositiveQNaNBits;
    } else if (exponent > 127 + 15) {
      result = 0x7C00;
    } else if (exponent >= 127 - 14) {  // Rounding may carry into the exponent, and so reach infinity.
      result = detail::RoundedShift(magnitude - ((127u - 15) << 23), 13);
    } else if (exponent >= 127 - 25) {  // The result counts in units of 2^-24.
      result = detail::RoundedShift((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent);
    }
    return static_cast<uint16_t>(result | (bits >> 31 << 15));
  }

  float ToFloatImpl() const noexcept {
    const uint32_t magnitude = this->val & 0x7FFFu, sign = this->IsNegative() ? 1u << 31 : 0;
    if (magnitude < 0x400) return detail::FloatOf(sign | detail::BitsOf(static_cast<float>(magnitude) / (1 << 24)));
    const uint32_t rebias = this->IsFinite() ? 127 - 15 : 255 - 31;
    return detail::FloatOf(sign | ((magnitude << 13) + (rebias << 23)));
  }
};

// The base of a bfloat16 class, which must have a static FromBits.
template <typename Derived>
struct BFloat16Impl : detail::HalfBits<Derived, 0x7F80> {
  static constexpr uint16_t kPositiveQNaNBits = 0x7FC1;
  static constexpr uint16_t kNegativeQNaNBits = 0xFFC1;
  static constexpr uint16_t kRoundToNearest = 0x7FFF;

 protected:
  static uint16_t ToUint16Impl(float number) noexcept {
    if (std::isnan(number)) return kPositiveQNaNBits;
    return static_cast<uint16_t>(detail::RoundedShift(detail::BitsOf(number), 16));
  }

  float ToFloatImpl() const noexcept {
    return this->IsNaN() ? std::numeric_limits<float>::quiet_NaN() : detail::FloatOf(uint32_t{this->val} << 16);
  }
};

}  // namespace onnxruntime_float16

namespace Ort {

// They are structs of their own, and no aliases, because programs declare them ahead.
#define PYORT_HALF(NAME, BASE)                                           \
  struct NAME : onnxruntime_float16::BASE<NAME> {                        \
    using Base = onnxruntime_float16::BASE<NAME>;                        \
    NAME() = default;                                                    \
    explicit NAME(float number) noexcept { val = ToUint16Impl(number); } \
    static constexpr NAME FromBits(uint16_t bits) noexcept {             \
      NAME result;                                                       \
      result.val = bits;                                                 \
      return result;                                                     \
    }                                                                    \
    float ToFloat() const noexcept { return ToFloatImpl(); }             \
    explicit operator float() const noexcept { return ToFloatImpl(); }   \
  }
PYORT_HALF(Float16_t, Float16Impl);
PYORT_HALF(BFloat16_t, BFloat16Impl);
#undef PYORT_HALF

#define PYORT_FLOAT8(NAME)                                                                       \
  struct NAME {                                                                                  \
    uint8_t value;                                                                               \
    constexpr NAME(uint8_t bits = 0) noexcept : value(bits) {}                                   \
    constexpr operator uint8_t() const noexcept { return value; }                                \
    constexpr bool operator==(const NAME& other) const noexcept { return value == other.value; } \
    constexpr bool operator!=(const NAME& other) const noexcept { return value != other.value; } \
  }
PYORT_FLOAT8(Float8E4M3FN_t);
PYORT_FLOAT8(Float8E4M3FNUZ_t);
PYORT_FLOAT8(Float8E5M2_t);
PYORT_FLOAT8(Float8E5M2FNUZ_t);
#undef PYORT_FLOAT8

}  // namespace Ort
