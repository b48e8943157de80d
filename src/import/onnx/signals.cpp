// Fourier transforms, as products with their matrices, and the windows that go with them.

#include <numbers>

#include "import/onnx/operator.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kLongestTransform = 8192;

// cos(2 pi numerator / denominator), whose angle is reduced exactly.
Expr cosine_of_turns(Expr numerator, int64_t denominator, DType dtype) {
  return math("cos", promote(numerator % denominator, dtype) *
                         real(2 * std::numbers::pi / static_cast<double>(denominator), dtype));
}

// The sum of each coefficient times the cosine of that many turns.
ValueId cosine_window(Operator& op, const std::vector<double>& coefficients) {
  const int64_t size = op.constants(0).at(0);
  const int64_t period = std::max<int64_t>(op.flag("periodic", true) ? size : size - 1, 1);
  const DType dtype = required_dtype(op.integer("output_datatype", 1));
  const DType wide = dtype == DType::kF64 ? dtype : DType::kF32;
  return op.builder.map({size}, dtype, [&](const Index& index) {
    Expr sum = real(0, wide);
    for (int each = 0; each < std::ssize(coefficients); ++each)
      sum = sum + cosine_of_turns(index[0] * each, period, wide) * real(coefficients[each], wide);
    return sum;
  });
}

// `element` gives a part, real or imaginary, of one of the `count` samples. `shape` ends in the result's
// parts.
ValueId transformed(Operator& op, const Shape& shape, int axis, int64_t length, Expr count, int sign,
                    const std::function<Expr(const Index& index, Expr sample, Expr part)>& element) {
  require(length > 0 && length <= kLongestTransform, "its length must be from 1 to 8192");
  require(op.shape().back()->range.within({1, 2}), "its last dimension is not real and imaginary parts");
  const Shape steps = {count, op.shape().back()};
  return op.builder.reduce(
      shape, steps, simple_monoid(Op::kAdd, DType::kF64), [&](const Index& index, const Index& step) {
        // Going from one part to the other is a quarter turn.
        const Expr quarters = 4 * sign * index[axis] * step[0] + (step[1] - index.back()) * length;
        return std::vector{promote(element(index, step[0], step[1]), DType::kF64) *
                           cosine_of_turns(quarters, 4 * length, DType::kF64)};
      })[0];
}

ValueId fourier_transform(Operator& op) {
  const int axis = normalised_dimension(
      op.has(2) ? op.constants(2).at(0) : op.integer("axis", op.opset < 20 ? 1 : -2), op.rank());
  require(axis < op.rank() - 1, "its axis is that of the real and imaginary parts");
  const bool is_inverse = op.flag("inverse");
  const bool is_one_sided = op.flag("onesided");
  const bool mirrors = is_inverse && is_one_sided;
  const int64_t given = known_size(op.shape()[axis]);
  const int64_t length = op.has(1) ? op.constants(1).at(0) : mirrors ? 2 * (given - 1) : given;
  Shape shape = replaced(op.shape(), axis, is_one_sided && !is_inverse ? length / 2 + 1 : length);
  shape.back() = mirrors ? 1 : 2;
  const Expr count = std::min(given, mirrors ? length / 2 + 1 : length);
  const ValueId sums = transformed(
      op, shape, axis, length, count, is_inverse ? 1 : -1, [&](Index index, Expr sample, Expr part) {
        index[axis] = sample;
        index.back() = part;
        const Expr stands_for_two = mirrors ? less(0, sample) & less(2 * sample, length) : boolean(false);
        return select(stands_for_two, 2 * op.at(0, index), op.at(0, index));
      });
  return op.builder.map(shape, op.dtype(), [&](const Index& index) {
    return op.builder.at(sums, index) / (is_inverse ? length : 1);
  });
}

ValueId short_time_transform(Operator& op) {
  const int64_t hop = op.constants(1).at(0);
  const int64_t length = op.has(3) ? op.constants(3).at(0) : known_size(op.shape(2).at(0));
  require(hop > 0 && op.rank() == 3, "it needs [batch, samples, parts] and a positive step");
  if (op.has(2)) op.require_shape(2, {length});
  const Shape shape = {op.shape()[0], maximum((op.shape()[1] - length) / hop + 1, 0),
                       op.flag("onesided", true) ? length / 2 + 1 : length, 2};
  const ValueId sums =
      transformed(op, shape, 2, length, length, -1, [&](const Index& index, Expr sample, Expr part) {
        const Expr element = op.at(0, {index[0], index[1] * hop + sample, part});
        return op.has(2) ? element * op.at(2, {sample}) : element;
      });
  return converted(op.builder, sums, op.dtype());
}

}  // namespace

void add_signals(Lowerings& table) {
  define(table, "HannWindow", [](Operator& op) { return cosine_window(op, {0.5, -0.5}); });
  define(table, "BlackmanWindow", [](Operator& op) { return cosine_window(op, {0.42, -0.5, 0.08}); });
  define(table, "HammingWindow", [](Operator& op) {
    const double alpha = op.number("alpha", op.opset < 29 ? 25.0 / 46 : 0.54);
    return cosine_window(op, {alpha, -op.number("beta", op.opset < 29 ? 21.0 / 46 : 0.46)});
  });
  define(table, "DFT", fourier_transform);
  define(table, "STFT", short_time_transform);
}

}  // namespace fusewright::onnx
