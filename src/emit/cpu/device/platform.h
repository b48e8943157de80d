// No system header is included, which makes kernels several times quicker to compile.

#define INLINE inline __attribute__((always_inline))
#define KERNEL extern "C" __attribute__((visibility("default")))

#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC target("prefer-vector-width=512")
#endif

// glibc has vector forms of the maths functions, which loops call if they are declared.
#if defined(__x86_64__) && !defined(__clang__) && __has_include(<features.h>)
#include <features.h>
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 35
#define VECTOR_FORM __attribute__((simd("notinbranch")))
#endif
#endif
#ifndef VECTOR_FORM
#define VECTOR_FORM
#endif

// clang-format off
#define MATH(name, form) form float name##f(float) noexcept; form double name(double) noexcept;
#define MATH2(name, form) form float name##f(float, float) noexcept; form double name(double, double) noexcept;
extern "C" {
MATH(fabs, ) MATH(floor, ) MATH(ceil, ) MATH(trunc, ) MATH(rint, ) MATH(sqrt, ) MATH(lgamma, ) MATH2(fmod, )
MATH(exp, VECTOR_FORM) MATH(exp2, VECTOR_FORM) MATH(expm1, VECTOR_FORM) MATH(erf, VECTOR_FORM) MATH(erfc, VECTOR_FORM)
MATH(log, VECTOR_FORM) MATH(log2, VECTOR_FORM) MATH(log10, VECTOR_FORM) MATH(log1p, VECTOR_FORM)
MATH(sin, VECTOR_FORM) MATH(cos, VECTOR_FORM) MATH(tan, VECTOR_FORM) MATH(asin, VECTOR_FORM) MATH(acos, VECTOR_FORM)
MATH(atan, VECTOR_FORM) MATH(sinh, VECTOR_FORM) MATH(cosh, VECTOR_FORM) MATH(tanh, VECTOR_FORM)
MATH(asinh, VECTOR_FORM) MATH(acosh, VECTOR_FORM) MATH(atanh, VECTOR_FORM) MATH2(pow, VECTOR_FORM) MATH2(atan2, VECTOR_FORM)
}
// clang-format on

INLINE float rsqrtf(float x) { return 1 / sqrtf(x); }
INLINE double rsqrt(double x) { return 1 / sqrt(x); }

// Neighbouring elements, or zeros where the mask is false.
template <int kLanes, class T>
INLINE const T* load_lanes(const T* first, bool mask = true) {
  static const T zeros[kLanes] = {};
  return mask ? first : zeros;
}

// Neighbouring elements that may reach past either end of their buffer, where they are zeros.
template <class T, int kCount>
struct Span {
  const T* elements;
  T spare[kCount];

  INLINE Span(const T* buffer, long long first, long long count) : elements(buffer + first) {
    if (__builtin_expect(first < 0 || first + kCount > count, 0)) copy_what_is_there(buffer, first, count);
  }

  __attribute__((noinline)) void copy_what_is_there(const T* buffer, long long first, long long count) {
    for (int each = 0; each < kCount; ++each)
      spare[each] = first + each >= 0 && first + each < count ? buffer[first + each] : T{};
    elements = spare;
  }
};
