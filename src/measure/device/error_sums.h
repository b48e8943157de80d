#pragma once

// Compiled twice: into the program for tensors in host memory, and by NVRTC for those on a GPU.

#ifdef __CUDACC__
#define FUSEWRIGHT_EITHER_SIDE __device__
#else
#include <cmath>
#include <cstring>
#define FUSEWRIGHT_EITHER_SIDE
#endif

namespace fusewright {

// How to read an element, in terms that need no other header.
struct ElementFormat {
  int bytes;
  int mantissa_bits;  // 0 for integers.
  int has_infinity;
};

struct ComparedArrays {
  const void* value;
  const void* eager;
  const void* truth;
  long long count;
  ElementFormat format;  // Of value and eager.
  ElementFormat truth_format;
};

FUSEWRIGHT_EITHER_SIDE inline unsigned long long element_bits(const void* data, long long index, int bytes) {
  if (bytes == 1) return static_cast<const unsigned char*>(data)[index];
  if (bytes == 2) return static_cast<const unsigned short*>(data)[index];
  if (bytes == 4) return static_cast<const unsigned*>(data)[index];
  return static_cast<const unsigned long long*>(data)[index];
}

FUSEWRIGHT_EITHER_SIDE inline double float_element(const void* data, long long index, ElementFormat format) {
  if (format.bytes == 8) return static_cast<const double*>(data)[index];
  if (format.bytes == 4) return static_cast<const float*>(data)[index];
  // A narrow float is a double with fewer bits in each field.
  const unsigned long long bits = element_bits(data, index, format.bytes);
  const int magnitude_bits = 8 * format.bytes - 1;
  const unsigned long long all_ones = (1ull << magnitude_bits) - 1;
  const unsigned long long magnitude = bits & all_ones;
  const unsigned long long first_special =
      format.has_infinity ? all_ones >> format.mantissa_bits << format.mantissa_bits : all_ones;
  unsigned long long wide = magnitude << (52 - format.mantissa_bits);
  if (magnitude >= first_special) wide |= 0x7ffull << 52;
  wide |= bits >> magnitude_bits << 63;
  const unsigned long long rebias = (2046ull - ((1ull << (magnitude_bits - format.mantissa_bits - 1)) - 1))
                                    << 52;
  double unscaled, scale;
  memcpy(&unscaled, &wide, 8);
  memcpy(&scale, &rebias, 8);
  return unscaled * scale;
}

// A value's and eager's distances from the truth, summed over some of their elements.
struct ErrorSums {
  double value_squares = 0, eager_squares = 0, truth_squares = 0;
  double value_worst = 0, eager_worst = 0, truth_largest = 0;
  double largest_from_eager = 0;
  long long worst_index = -1;
  // Floats: finite where neither eager nor the truth is, or the reverse. Integers: equal to neither.
  long long mismatches = 0;
  long long first_mismatch = -1;
  long long eager_mismatches = 0;  // Integers where eager differs from the truth, as near-ties may.

  FUSEWRIGHT_EITHER_SIDE static bool finite(double x) { return x - x == 0; }
  FUSEWRIGHT_EITHER_SIDE static bool alike(double a, double b) {
    return a == b || (a != a && b != b) || (finite(a) && finite(b));
  }

  // Whether the value is the infinity that the truth rounds to, or all but does.
  FUSEWRIGHT_EITHER_SIDE static bool overflows_alike(double value, double truth, ElementFormat format) {
    if (finite(value) || !(value * truth > 0)) return false;
    const int first_exponent_beyond = 1 << (8 * format.bytes - format.mantissa_bits - 2);
    return fabs(truth) >= ldexp(1 - ldexp(1.0, -format.mantissa_bits), first_exponent_beyond);
  }

  FUSEWRIGHT_EITHER_SIDE void add(const ComparedArrays& arrays, long long index) {
    if (arrays.format.mantissa_bits == 0) {
      const auto value = element_bits(arrays.value, index, arrays.format.bytes);
      const auto eager = element_bits(arrays.eager, index, arrays.format.bytes);
      const auto truth = element_bits(arrays.truth, index, arrays.format.bytes);
      eager_mismatches += eager != truth;
      if (value != eager && value != truth && mismatches++ == 0) first_mismatch = index;
      return;
    }
    const double value = float_element(arrays.value, index, arrays.format);
    const double eager = float_element(arrays.eager, index, arrays.format);
    const double truth = float_element(arrays.truth, index, arrays.truth_format);
    const bool follows =
        alike(value, eager) || alike(value, truth) || overflows_alike(value, truth, arrays.format);
    if (!follows && mismatches++ == 0) first_mismatch = index;
    if (!finite(value) || !finite(eager) || !finite(truth)) return;
    value_squares += (value - truth) * (value - truth);
    eager_squares += (eager - truth) * (eager - truth);
    truth_squares += truth * truth;
    if (fabs(value - truth) > value_worst) value_worst = fabs(value - truth), worst_index = index;
    eager_worst = fmax(eager_worst, fabs(eager - truth));
    truth_largest = fmax(truth_largest, fabs(truth));
    largest_from_eager = fmax(largest_from_eager, fabs(value - eager));
  }

  FUSEWRIGHT_EITHER_SIDE void merge(const ErrorSums& other) {
    value_squares += other.value_squares;
    eager_squares += other.eager_squares;
    truth_squares += other.truth_squares;
    if (other.value_worst > value_worst) value_worst = other.value_worst, worst_index = other.worst_index;
    eager_worst = fmax(eager_worst, other.eager_worst);
    truth_largest = fmax(truth_largest, other.truth_largest);
    largest_from_eager = fmax(largest_from_eager, other.largest_from_eager);
    if (other.mismatches > 0 && (mismatches == 0 || other.first_mismatch < first_mismatch)) {
      first_mismatch = other.first_mismatch;
    }
    mismatches += other.mismatches;
    eager_mismatches += other.eager_mismatches;
  }
};

#ifdef __CUDACC__
// Each warp leaves one ErrorSums, and the host merges them.
extern "C" __global__ void fusewright_compare(ComparedArrays arrays, ErrorSums* per_warp) {
  __shared__ double storage[256 * sizeof(ErrorSums) / sizeof(double)];
  ErrorSums* per_thread = reinterpret_cast<ErrorSums*>(storage);
  const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  ErrorSums sums;
  for (long long index = thread; index < arrays.count; index += (long long)gridDim.x * blockDim.x)
    sums.add(arrays, index);
  per_thread[threadIdx.x] = sums;
  __syncthreads();
  if (threadIdx.x % 32 != 0) return;
  for (int lane = 1; lane < 32; ++lane) sums.merge(per_thread[threadIdx.x + lane]);
  per_warp[thread / 32] = sums;
}
#endif

}  // namespace fusewright
