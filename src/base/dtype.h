#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace fusewright {

enum class DType : uint8_t {
  kBool,
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kI64,
  kF8E4M3,
  kF8E5M2,
  kF16,
  kBF16,
  kF32,
  kF64,
  // A mathematical integer that never wraps: the type of sizes and subscripts. No tensor holds it.
  kIndex,
};

// PyTorch's name without "torch.", such as "bfloat16".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

int size_of(DType dtype);
bool is_float(DType dtype);
bool is_signed(DType dtype);

// The type that arithmetic on `dtype` is done in: float32 for the narrower floats.
DType compute_type(DType dtype);

// The distance from 1 to the next larger value of a float type.
double epsilon_of(DType dtype);

int64_t lowest_integer(DType dtype);
int64_t highest_integer(DType dtype);

// The value that storing in `dtype` and reading back would give.
double round_to(DType dtype, double value);
int64_t wrap_to(DType dtype, int64_t value);

// A float's encoding, and its inverse.
uint64_t encode_float(DType dtype, double value);
double decode_float(DType dtype, uint64_t bits);

// Element `index` of an array of `dtype`, which need not be aligned.
double read_as_double(DType dtype, const void* data, int64_t index);
int64_t read_as_integer(DType dtype, const void* data, int64_t index);
void write_double(DType dtype, void* data, int64_t index, double value);
void write_integer(DType dtype, void* data, int64_t index, int64_t value);

}  // namespace fusewright
