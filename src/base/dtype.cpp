#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace fusewright {
namespace {

struct DTypeFacts {
  std::string_view name;
  int bytes;
  bool is_signed;
  int mantissa_bits;  // Zero for integers.
};

constexpr std::array<DTypeFacts, 15> kDTypeFacts = {{
    {"bool", 1, false, 0},
    {"uint8", 1, false, 0},
    {"int8", 1, true, 0},
    {"uint16", 2, false, 0},
    {"int16", 2, true, 0},
    {"uint32", 4, false, 0},
    {"int32", 4, true, 0},
    {"int64", 8, true, 0},
    {"float8_e4m3fn", 1, true, 3},
    {"float8_e5m2", 1, true, 2},
    {"float16", 2, true, 10},
    {"bfloat16", 2, true, 7},
    {"float32", 4, true, 23},
    {"float64", 8, true, 52},
    {"index", 8, true, 0},
}};

const DTypeFacts& facts(DType dtype) { return kDTypeFacts[static_cast<size_t>(dtype)]; }

// The layout of a float narrower than 32 bits. e4m3fn has no infinity, and one NaN of each sign.
struct NarrowFloat {
  explicit NarrowFloat(DType dtype)
      : mantissa_bits(facts(dtype).mantissa_bits),
        sign(uint64_t{1} << (8 * size_of(dtype) - 1)),
        min_exponent(2 - static_cast<int>(sign >> (mantissa_bits + 1))),
        first_non_finite(dtype == DType::kF8E4M3 ? sign - 1 : (sign - 1) >> mantissa_bits << mantissa_bits) {}

  int mantissa_bits;
  uint64_t sign;
  int min_exponent;
  uint64_t first_non_finite;
};

uint64_t read_bits(DType dtype, const void* data, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(data) + index * size_of(dtype), size_of(dtype));
  return bits;
}

void write_bits(DType dtype, void* data, int64_t index, uint64_t bits) {
  std::memcpy(static_cast<char*>(data) + index * size_of(dtype), &bits, size_of(dtype));
}

}  // namespace

std::string_view name_of(DType dtype) { return facts(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDTypeFacts, name, &DTypeFacts::name);
  if (found == kDTypeFacts.end()) return std::nullopt;
  return static_cast<DType>(found - kDTypeFacts.begin());
}

int size_of(DType dtype) { return facts(dtype).bytes; }
bool is_float(DType dtype) { return facts(dtype).mantissa_bits > 0; }
bool is_signed(DType dtype) { return facts(dtype).is_signed; }
DType compute_type(DType dtype) { return is_float(dtype) && size_of(dtype) < 4 ? DType::kF32 : dtype; }
double epsilon_of(DType dtype) { return std::ldexp(1.0, -facts(dtype).mantissa_bits); }
int64_t lowest_integer(DType dtype) { return is_signed(dtype) ? -highest_integer(dtype) - 1 : 0; }

int64_t highest_integer(DType dtype) {
  if (dtype == DType::kBool) return 1;
  return static_cast<int64_t>(~uint64_t{0} >> (64 - 8 * size_of(dtype) + is_signed(dtype)));
}

double round_to(DType dtype, double value) { return decode_float(dtype, encode_float(dtype, value)); }

int64_t wrap_to(DType dtype, int64_t value) {
  if (dtype == DType::kBool) return value != 0;
  const int unused = 64 - 8 * size_of(dtype);
  const uint64_t top = static_cast<uint64_t>(value) << unused;
  return is_signed(dtype) ? static_cast<int64_t>(top) >> unused : static_cast<int64_t>(top >> unused);
}

uint64_t encode_float(DType dtype, double value) {
  if (dtype == DType::kF64) return std::bit_cast<uint64_t>(value);
  if (dtype == DType::kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  const NarrowFloat format(dtype);
  const uint64_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | (format.sign - 1);
  if (std::isinf(value)) return sign | format.first_non_finite;
  const int exponent = std::max(std::ilogb(value), format.min_exponent);
  // A mantissa that rounds up to the next power of two carries into the exponent by itself.
  const auto steps =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent)));
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent - format.min_exponent) << format.mantissa_bits) + steps;
  return sign | std::min(magnitude, format.first_non_finite);
}

double decode_float(DType dtype, uint64_t bits) {
  if (dtype == DType::kF64) return std::bit_cast<double>(bits);
  if (dtype == DType::kF32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const NarrowFloat format(dtype);
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  const uint64_t magnitude = bits & (format.sign - 1);
  if (magnitude >= format.first_non_finite) {
    const bool infinite = magnitude == format.first_non_finite && dtype != DType::kF8E4M3;
    return infinite ? sign * std::numeric_limits<double>::infinity()
                    : std::numeric_limits<double>::quiet_NaN();
  }
  const uint64_t above_subnormal = std::max<uint64_t>(magnitude >> format.mantissa_bits, 1) - 1;
  return sign * std::ldexp(static_cast<double>(magnitude - (above_subnormal << format.mantissa_bits)),
                           format.min_exponent + static_cast<int>(above_subnormal) - format.mantissa_bits);
}

double read_as_double(DType dtype, const void* data, int64_t index) {
  return is_float(dtype) ? decode_float(dtype, read_bits(dtype, data, index))
                         : static_cast<double>(read_as_integer(dtype, data, index));
}

int64_t read_as_integer(DType dtype, const void* data, int64_t index) {
  return wrap_to(dtype, static_cast<int64_t>(read_bits(dtype, data, index)));
}

void write_double(DType dtype, void* data, int64_t index, double value) {
  write_bits(dtype, data, index, encode_float(dtype, value));
}

void write_integer(DType dtype, void* data, int64_t index, int64_t value) {
  write_bits(dtype, data, index, static_cast<uint64_t>(wrap_to(dtype, value)));
}

}  // namespace fusewright
