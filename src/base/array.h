#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace fusewright {

// A dense tensor in host memory, row-major and little-endian.
struct Array {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  std::string bytes;

  int64_t count() const { return static_cast<int64_t>(bytes.size()) / size_of(dtype); }
  double operator[](int64_t index) const {
    return dtype == DType::kF32 ? reinterpret_cast<const float*>(bytes.data())[index]
                                : read_as_double(dtype, bytes.data(), index);
  }
};

using Arrays = std::map<std::string, Array>;

inline constexpr int64_t kMostArrayElements = int64_t{1} << 40;

// Negative if an extent is, or if the extents other than zero multiply to over kMostArrayElements.
inline int64_t checked_count(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kMostArrayElements / count) return -1;
    is_empty |= extent == 0;
    count *= extent == 0 ? 1 : extent;
  }
  return is_empty ? 0 : count;
}

}  // namespace fusewright
