#include "import/ops/reductions.h"

#include <cmath>
#include <utility>

#include "import/ops/movement.h"

namespace fusewright {
namespace {

constexpr int64_t kShortestSharedRun = 256;
constexpr int64_t kLongestChunk = 8192;
constexpr int64_t kShortestChunk = 512;

// The largest element, and the sum of exp(element - largest).
struct ExponentialSum {
  ValueId largest;
  ValueId total;
};

ExponentialSum exponential_sum(Builder& builder, const ReducedDimensions& over, ValueId source,
                               bool is_chunk = false) {
  const DType dtype = compute_type(builder.dtype(source));
  const auto at = std::bind_front(&Builder::at, &builder);
  if (const auto length = chunk_length(builder, over)) {
    const Chunks chunks = in_chunks(builder, over, source, *length);
    const ExponentialSum parts = exponential_sum(builder, chunks.within, chunks.source, true);
    const ValueId largest =
        reduced(builder, chunks.across, Op::kMax, dtype, std::bind_front(at, parts.largest));
    const ValueId total = reduced(builder, chunks.across, Op::kAdd, dtype, [&](const Index& index) {
      return at(parts.total, index) * math("exp", at(parts.largest, index) - at(largest, index));
    });
    return {reshaped(builder, largest, over.kept()), reshaped(builder, total, over.kept())};
  }
  const ValueId largest = reduced(builder, over, Op::kMax, dtype, std::bind_front(at, source));
  return {largest, reduced(builder, over, Op::kAdd, dtype, [&](const Index& index) {
            // A chunk that is all -inf must add nothing, rather than NaN.
            const Expr shift = at(largest, index);
            return math("exp",
                        at(source, index) -
                            (is_chunk ? select(equal(shift, real(-INFINITY, dtype)), 0, shift) : shift));
          })};
}

}  // namespace

ReducedDimensions::ReducedDimensions(Shape shape, const std::vector<int64_t>& dimensions)
    : shape_(std::move(shape)), kept_(shape_), is_reduced_(shape_.size() + 1, dimensions.empty()) {
  for (const int64_t dimension : dimensions)
    is_reduced_[normalised_dimension(dimension, static_cast<int>(shape_.size()))] = true;
  for (size_t dimension = 0; dimension < shape_.size(); ++dimension) {
    if (is_reduced_[dimension]) reduced_.push_back(std::exchange(kept_[dimension], 1));
  }
}

Expr ReducedDimensions::trailing_count() const {
  Expr count = 1;
  for (size_t end = shape_.size(); end > 0 && is_reduced_[end - 1]; --end) count = count * shape_[end - 1];
  return count;
}

Index ReducedDimensions::element(const Index& row, Expr position) const {
  const Index steps = unflatten(position, reduced_);
  Index index = row;
  for (size_t dimension = 0, step = 0; dimension < shape_.size(); ++dimension) {
    if (is_reduced_[dimension]) index[dimension] = steps[step++];
  }
  return index;
}

ValueId reduced(Builder& builder, const ReducedDimensions& over, Op op, DType dtype,
                const ElementFunction& element) {
  return builder.reduce(over.kept(), {over.count()}, simple_monoid(op, dtype),
                        [&](const Index& row, const Index& step) {
                          return std::vector{element(over.element(row, step[0]))};
                        })[0];
}

std::vector<ValueId> arg_reduced(Builder& builder, const ReducedDimensions& over, Op op, ValueId source) {
  const DType position_type = over.count()->range.high < INT32_MAX ? DType::kI32 : DType::kI64;
  return builder.reduce(over.kept(), {over.count()}, arg_monoid(op, builder.dtype(source), position_type),
                        [&](const Index& row, const Index& step) {
                          return std::vector{builder.at(source, over.element(row, step[0])), step[0]};
                        });
}

std::optional<int64_t> chunk_length(const Builder& builder, const ReducedDimensions& over) {
  const int64_t count = over.count().as_integer().value_or(0);
  const bool lies_in_runs = over.trailing_count()->range.low >= kShortestSharedRun;
  if (count <= (lies_in_runs ? builder.longest_whole_row() : kLongestRowOfOneBlock)) return std::nullopt;
  for (const int64_t run : {over.trailing_count().as_integer().value_or(1), count}) {
    for (const int64_t step : {32, 4, 1}) {
      for (int64_t length = kLongestChunk; length >= kShortestChunk; length -= step) {
        if (run % length == 0) return length;
      }
    }
  }
  return std::nullopt;
}

Chunks in_chunks(Builder& builder, const ReducedDimensions& over, ValueId source, int64_t length) {
  const Shape shape = concatenated(over.kept(), {over.count() / length, length});
  const ValueId chunked = reindexed(builder, source, shape, [&](const Index& index) {
    return over.element({index.begin(), index.end() - 2}, index.end()[-2] * length + index.back());
  });
  const ReducedDimensions within(shape, {-1});
  return {chunked, within, ReducedDimensions(within.kept(), {-2})};
}

Moments completed_moments(Builder& builder, const ReducedDimensions& over, ValueId rough, ValueId correction,
                          ValueId squares) {
  const DType dtype = builder.dtype(rough);
  // Near zero, the rounding of the deviations outweighs what they correct.
  const ValueId mean = builder.map(over.kept(), dtype, [&](const Index& index) {
    if (over.count() == 0) return real(NAN, dtype);
    const Expr first = builder.at(rough, index);
    const Expr is_far = less(builder.at(squares, index), first * first * promote(over.count(), dtype));
    return select(is_far, first + builder.at(correction, index), first);
  });
  return {mean, squares, rough, correction};
}

Moments moments(Builder& builder, const ReducedDimensions& over, ValueId source) {
  const std::vector<ValueId> found =
      builder.reduce(over.kept(), {over.count()}, moments_monoid(compute_type(builder.dtype(source))),
                     [&](const Index& row, const Index& step) {
                       return std::vector<Expr>{1, builder.at(source, over.element(row, step[0])), 0, 0};
                     });
  return completed_moments(builder, over, found[1], found[2], found[3]);
}

ValueId scanned(Builder& builder, ValueId source, int dimension, const Monoid& monoid) {
  return builder.scan(builder.shape(source), dimension, monoid,
                      [&](const Index& index) { return std::vector{builder.at(source, index)}; })[0];
}

std::vector<ValueId> arg_scanned(Builder& builder, ValueId source, int dimension, Op op) {
  // The monoid prefers the lower position, so positions are negated.
  const Shape shape = builder.shape(source);
  const std::vector<ValueId> found = builder.scan(
      shape, dimension, arg_monoid(op, builder.dtype(source), DType::kI64), [&](const Index& index) {
        return std::vector{builder.at(source, index), index.empty() ? 0 : 0 - index[dimension]};
      });
  return {found[0],
          builder.map(shape, DType::kI64, [&](const Index& index) { return -builder.at(found[1], index); })};
}

ValueId softmax(Builder& builder, ValueId source, int dimension, DType dtype, bool logarithm) {
  const ReducedDimensions over(builder.shape(source), {dimension});
  const ExponentialSum sum = exponential_sum(builder, over, source);
  const ValueId normaliser = builder.map(over.kept(), builder.dtype(sum.total), [&](const Index& index) {
    return logarithm ? math("log", builder.at(sum.total, index)) : 1 / builder.at(sum.total, index);
  });
  return builder.map(over.shape(), dtype, [&](const Index& index) {
    const Expr shifted = builder.at(source, index) - builder.at(sum.largest, index);
    return logarithm ? shifted - builder.at(normaliser, index)
                     : math("exp", shifted) * builder.at(normaliser, index);
  });
}

ValueId zero_where_nothing_is_seen(Builder& builder, ValueId weights, ValueId scores) {
  const Shape shape = builder.shape(scores);
  const DType dtype = builder.dtype(scores);
  // This maximum is merged with the softmax's own.
  const ValueId largest =
      reduced(builder, {shape, {-1}}, Op::kMax, dtype, std::bind_front(&Builder::at, &builder, scores));
  return builder.map(shape, builder.dtype(weights), [&](const Index& index) {
    return select(equal(builder.at(largest, index), real(-INFINITY, dtype)), 0, builder.at(weights, index));
  });
}

}  // namespace fusewright
