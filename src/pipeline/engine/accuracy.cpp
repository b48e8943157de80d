#include "pipeline/engine/accuracy.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace fusewright {
namespace {

std::vector<int64_t> ordered_positions(int64_t count,
                                       const std::function<bool(int64_t, int64_t)>& is_before) {
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, is_before);
  return positions;
}

}  // namespace

void Accuracy::add(const Array& result, const Array& reference) {
  const int64_t count = reference.count();
  double squares = 0;
  for (int64_t each = 0; each < count; ++each)
    squares += std::isfinite(reference[each]) ? reference[each] * reference[each] : 0;
  const double floor = squares > 0 ? 0.01 * std::sqrt(squares / static_cast<double>(count)) : 1;
  squared_references_ += squares;
  count_ += static_cast<double>(count);
  for (int64_t each = 0; each < count; ++each) {
    const double got = result[each];
    const double wanted = reference[each];
    if (!std::isfinite(got) || !std::isfinite(wanted)) {
      if (got != wanted && !(std::isnan(got) && std::isnan(wanted)))
        relative_errors_ = squared_errors_ = largest_ = INFINITY;
      continue;
    }
    const double error = std::abs(got - wanted);
    relative_errors_ += error / std::max(std::abs(wanted), floor);
    squared_errors_ += error * error;
    largest_ = std::max(largest_, error);
    products_ += got * wanted;
    squared_results_ += got * got;
  }
}

double Accuracy::cosine() const {
  if (largest_ == 0) return 1;
  const double lengths = std::sqrt(squared_results_) * std::sqrt(squared_references_);
  return std::isinf(largest_) || lengths == 0 ? 0 : std::min(products_ / lengths, 1.0);
}

double Accuracy::relative_error() const {
  return squared_errors_ == 0 ? 0 : std::sqrt(squared_errors_ / squared_references_);
}

double top_k_agreement(const Array& result, const Array& reference, int64_t k) {
  const int64_t classes = reference.shape[1];
  double total = 0;
  for (int64_t row = 0; row < reference.shape[0]; ++row) {
    const auto best = [&](const Array& scores) {
      const auto score = [&](int64_t each) { return std::fmax(scores[row * classes + each], -INFINITY); };
      std::vector<int64_t> order =
          ordered_positions(classes, [&](int64_t a, int64_t b) { return score(a) > score(b); });
      order.resize(k);
      return order;
    };
    const std::vector<int64_t> found = best(result);
    for (const int64_t wanted : best(reference))
      total += static_cast<double>(std::ranges::count(found, wanted)) / static_cast<double>(k);
  }
  return total;
}

Array with_channels_second(const Array& image) {
  Array ordered = image;
  if (image.shape.size() < 3) return ordered;
  std::rotate(ordered.shape.begin() + 1, ordered.shape.end() - 1, ordered.shape.end());
  const int64_t size = size_of(image.dtype), channels = image.shape.back();
  const int64_t pixels =
      std::reduce(image.shape.begin() + 1, image.shape.end() - 1, int64_t{1}, std::multiplies());
  for (int64_t each = 0; each < std::ssize(image.bytes) / size; ++each) {
    const int64_t pixel = each / channels % pixels, first = each - each % (channels * pixels);
    std::copy_n(&image.bytes[each * size], size,
                &ordered.bytes[(first + each % channels * pixels + pixel) * size]);
  }
  return ordered;
}

Array sorted_by_coordinates(const Array& rows, const Array& coordinates) {
  if (coordinates.shape.size() != 2 || rows.shape.empty() || rows.shape[0] != coordinates.shape[0] ||
      rows.bytes.empty())
    return rows;
  const int64_t width = coordinates.shape[1];
  const size_t bytes = rows.bytes.size() / rows.shape[0];
  const auto is_before = [&](int64_t a, int64_t b) {
    for (int64_t each = 0; each < width; ++each) {
      const double difference = coordinates[a * width + each] - coordinates[b * width + each];
      if (difference != 0) return difference < 0;
    }
    return false;
  };
  Array sorted{rows.dtype, rows.shape};
  for (const int64_t row : ordered_positions(rows.shape[0], is_before))
    sorted.bytes.append(rows.bytes, row * bytes, bytes);
  return sorted;
}

}  // namespace fusewright
