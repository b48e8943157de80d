// Quantised tensors. passes/quantise.h later turns a product of two dequantised ones into integer work.

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kUint8 = 2;  // Among ONNX's types.

using Placing = std::function<Index(const Index&)>;

// Where an element's scale and zero point are: one for all, one per slice along an axis, or one per block.
Placing parameter_place(Operator& op) {
  const int64_t block = op.integer("block_size", 0);
  op.attribute("axis");
  if (op.has(2)) op.require_equal(element_count(op.shape(2)), element_count(op.shape(1)));
  if (element_count(op.shape(1)) == 1) return [](const Index&) { return Index(kMostDimensions, 0); };
  const int axis = op.axis(1);
  op.require_shape(
      1, block > 0 ? replaced(op.shape(), axis, ceil_div(op.shape()[axis], block)) : Shape{op.shape()[axis]});
  return [=](const Index& index) {
    return block > 0 ? replaced(index, axis, index[axis] / block) : Index{index[axis]};
  };
}

Expr quantised(Expr scaled, Expr zero_point, const ElementType& type) {
  const Expr code = math("rint", scaled) + promote(zero_point, scaled->dtype);
  const auto bound = [&](int64_t value) { return real(static_cast<double>(value), scaled->dtype); };
  return cast(clamp(code, bound(type.range().low), bound(type.range().high)), type.dtype);
}

ValueId quantize_linear(Operator& op) {
  const Placing place = parameter_place(op);
  const int64_t named = op.integer("output_dtype", 0);
  const ElementType type =
      named == 0 && op.has(2) ? ElementType(op, 2) : ElementType(named != 0 ? named : kUint8);
  const DType dtype = type.dtype;
  const int64_t precision = op.integer("precision", 0);
  const DType division = precision != 0 ? required_dtype(precision) : op.dtype(1);
  const bool saturates = op.flag("saturate", true);
  require(is_float(division), "its scale is not a float");
  const ValueId result = op.builder.map(op.shape(), dtype, [&](const Index& index) {
    const Expr scaled =
        cast(promote(op.at(0, index), division) / promote(op.at(1, place(index)), division), division);
    const Expr zero_point = op.has(2) ? op.at(2, place(index)) : integer(0, dtype);
    if (!is_float(dtype)) return quantised(scaled, zero_point, type);
    const Expr shifted = scaled + promote(zero_point, division);
    return saturates ? saturated(shifted, dtype) : cast(shifted, dtype);
  });
  return op.context.typed(result, type.number);
}

ValueId dequantize_linear(Operator& op) {
  const Placing place = parameter_place(op);
  const int64_t named = op.integer("output_dtype", 0);
  const DType dtype = named != 0 ? required_dtype(named) : op.dtype(1);
  const DType exact = is_float(op.dtype()) ? dtype : size_of(op.dtype()) < 4 ? DType::kI32 : DType::kI64;
  return op.builder.map(op.shape(), dtype, [&](const Index& index) {
    const Expr code = promote(op.at(0, index), exact);
    return promote(op.has(2) ? code - promote(op.at(2, place(index)), exact) : code, dtype) *
           promote(op.at(1, place(index)), dtype);
  });
}

Results dynamic_quantize_linear(Operator& op) {
  Builder& builder = op.builder;
  const auto extreme = [&](Op kind) {
    const ValueId found = reduced(builder, {op.shape(), {}}, kind, op.dtype(),
                                  [&](const Index& index) { return op.at(0, index); });
    return binary(kind, builder.at(found, Index(op.rank(), 0)), 0);
  };
  const Expr low = extreme(Op::kMin);
  const Expr span = extreme(Op::kMax) - low;
  const ValueId scale = literal(builder, {}, DType::kF32, {select(equal(span, 0), 1, span / 255)});
  const ValueId zero_point =
      literal(builder, {}, DType::kU8, {quantised(-low / builder.at(scale, {}), 0, ElementType(kUint8))});
  return {builder.map(op.shape(), DType::kU8,
                      [&](const Index& index) {
                        return quantised(op.at(0, index) / builder.at(scale, {}), builder.at(zero_point, {}),
                                         ElementType(kUint8));
                      }),
          scale, zero_point};
}

// A scale or zero point: one number, a list along `axis`, or a tensor that broadcasts.
Expr along(Operator& op, size_t input, const Index& index, int axis) {
  if (element_count(op.shape(input)) == 1) return op.scalar(input);
  if (op.rank(input) > 1) return op.at(input, index);
  return op.at(input, {index.at(normalised_dimension(axis, static_cast<int>(index.size())))});
}

ValueId centred(Operator& op, size_t input, size_t zero_point, int axis) {
  const DType dtype = is_float(op.dtype(input)) ? DType::kF32 : DType::kI32;
  return op.builder.map(op.shape(input), dtype, [&](const Index& index) {
    const Expr code = promote(op.at(input, index), dtype);
    return op.has(zero_point) ? code - promote(along(op, zero_point, index, axis), dtype) : code;
  });
}

// The QLinear operators' inputs are: left, its scale and zero point; the same for right; the result's; a
// bias.
ValueId requantised(Operator& op, ValueId sums, int left_axis, int right_axis) {
  require(!is_float(op.dtype(7)), "its result is a float");
  return op.builder.map(op.builder.shape(sums), op.dtype(7), [&](const Index& index) {
    const auto scale = [&](size_t input, int axis) {
      return promote(along(op, input, index, axis), DType::kF32);
    };
    const Expr sum =
        op.has(8) ? op.builder.at(sums, index) + op.at(8, {index.at(1)}) : op.builder.at(sums, index);
    const Expr factor = scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis);
    return quantised(promote(sum, DType::kF32) * factor, along(op, 7, index, left_axis), {op, 7});
  });
}

}  // namespace

void add_quantisation(Lowerings& table) {
  define(table, "QuantizeLinear", quantize_linear);
  define(table, "DequantizeLinear", dequantize_linear);
  table["DynamicQuantizeLinear"] = dynamic_quantize_linear;
  define(table, "MatMulInteger", [](Operator& op) {
    const ValueId left = centred(op, 0, 2, -2);
    return matrix_product(op, left, centred(op, 1, 3, -1));
  });
  define(table, "ConvInteger", [](Operator& op) {
    const ValueId input = centred(op, 0, 2, 1);
    return convolved(op, input, centred(op, 1, 3, 0));
  });
  define(table, "QLinearMatMul", [](Operator& op) {
    const ValueId left = centred(op, 0, 2, -2);
    return requantised(op, matrix_product(op, left, centred(op, 3, 5, -1)), -2, -1);
  });
  define(table, "QLinearConv", [](Operator& op) {
    const ValueId input = centred(op, 0, 2, 1);
    return requantised(op, convolved(op, input, centred(op, 3, 5, 0)), 1, 1);
  });
}

}  // namespace fusewright::onnx
