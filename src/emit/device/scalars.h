// Element types and arithmetic that CPU and CUDA kernels share.

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using i64 = long long;
using u64 = unsigned long long;

template <class To, class From>
INLINE To bit_cast(From from) {
  union {
    From from;
    To to;
  } both{from};
  return both.to;
}

// A float that is stored in fewer bits than it is computed in.
template <class Bits, int kMantissaBits, bool kHasInfinity = true>
struct NarrowFloat {
  using Encoding = Bits;
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr int kSignShift = 32 - 8 * sizeof(Bits);
  static constexpr u32 kNaN = ~0u >> (kSignShift + 1);
  static constexpr u32 kOverflow = kHasInfinity ? kNaN >> kMantissaBits << kMantissaBits : kNaN;
  static constexpr u32 kBias = kNaN >> (kMantissaBits + 1);

  Bits bits;
};

using f16 = NarrowFloat<u16, 10>;
using bf16 = NarrowFloat<u16, 7>;
using f8e4m3 = NarrowFloat<u8, 3, false>;
using f8e5m2 = NarrowFloat<u8, 2>;

// These have no branches, so that loops over them vectorise.
template <class T>
INLINE float widen(T narrow) {
  const u32 magnitude = narrow.bits & T::kNaN;
  const u32 normal = (magnitude << T::kShift) + ((127 - T::kBias) << 23);
  const float smallest_normal = bit_cast<float>((128 - T::kBias) << 23);
  const u32 subnormal = bit_cast<u32>(bit_cast<float>(normal + (1 << 23)) - smallest_normal);
  const u32 finite = magnitude << T::kShift < 1 << 23 ? subnormal : normal;
  return bit_cast<float>((magnitude >= T::kOverflow ? normal | 0x7f800000 : finite) |
                         (narrow.bits ^ magnitude) << T::kSignShift);
}

INLINE float widen(bf16 narrow) { return bit_cast<float>(u32(narrow.bits) << 16); }

// Rounds to the nearest value, and to the even one of two.
template <class T>
INLINE T narrow(float value) {
  const u32 magnitude = bit_cast<u32>(value) & 0x7fffffff;
  const u32 rounding = (1 << (T::kShift - 1)) - 1 + (magnitude >> T::kShift & 1);
  u32 result = (magnitude - ((127 - T::kBias) << 23) + rounding) >> T::kShift;
  if (T::kBias != 127) {
    // Adding this power of two leaves a subnormal's digits, rounded, at the bottom.
    const u32 aligner = (128 - T::kBias + T::kShift) << 23;
    const u32 subnormal = bit_cast<u32>(bit_cast<float>(magnitude) + bit_cast<float>(aligner)) - aligner;
    result = magnitude < (128 - T::kBias) << 23 ? subnormal : result < T::kOverflow ? result : T::kOverflow;
  }
  result = magnitude > 0x7f800000 ? T::kNaN : result;
  return {typename T::Encoding(result | (bit_cast<u32>(value) ^ magnitude) >> T::kSignShift)};
}

// A choice that never becomes a branch.
template <class T>
INLINE T blend(bool condition, T if_true, T if_false) {
  if constexpr (sizeof(T) != 4) {
    return condition ? if_true : if_false;
  } else {
    const u32 mask = 0 - u32(condition);
    return bit_cast<T>((bit_cast<u32>(if_true) & mask) | (bit_cast<u32>(if_false) & ~mask));
  }
}

// NaN wins. A chain of these would not vectorise if floats were chosen by branches.
template <class T>
INLINE T minimum(T a, T b) {
  if constexpr (T(0.5) != 0) return blend((a < b) | (a != a), a, b);
  return a < b ? a : b;
}

template <class T>
INLINE T maximum(T a, T b) {
  if constexpr (T(0.5) != 0) return blend((a > b) | (a != a), a, b);
  return a > b ? a : b;
}

// Into [0, 1], with NaN as 0. A GPU does this for nothing, as part of the operation before.
INLINE double saturate(double x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
#ifdef __CUDA_ARCH__
INLINE float saturatef(float x) { return __saturatef(x); }
#else
INLINE float saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
#endif

// Integer division that never traps: dividing by zero gives zero.
template <class T>
INLINE T truncated_div(T a, T b) {
  return b == 0 ? T(0) : T(-1) < T(0) && b == T(-1) ? T(0 - u64(a)) : T(a / b);
}

template <class T>
INLINE T truncated_rem(T a, T b) {
  return b == 0 || (T(-1) < T(0) && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
INLINE T floor_div(T a, T b) {
  return truncated_div(a, b) - (truncated_rem(a, b) != 0 && (a < 0) != (b < 0));
}

template <class T>
INLINE T floor_mod(T a, T b) {
  return truncated_rem(a, b) + (truncated_rem(a, b) != 0 && (a < 0) != (b < 0) ? b : T(0));
}

// What a group of k contributes to a quantised weight: scale * (decoded code + offset) + bias.
struct GroupTerms {
  float scale, offset, bias;
};
