#include <cmath>

#include "base/text.h"
#include "import/aten/aten_node.h"
#include "import/ops/scalars.h"

namespace fusewright {
namespace {

// One element of an elementwise operation: its operands, in the result's compute type.
struct Element {
  AtenNode& node;
  const Index& index;

  Expr operator[](const std::string& name) const { return node.operand(name, index, node.dtype()); }
  Expr get(const std::string& name, double otherwise) const {
    return node.operand_or(otherwise, name, index, node.dtype());
  }
  Expr truth(const std::string& name) const { return node.operand(name, index, DType::kBool); }
  Expr own(const std::string& name) const { return node.builder.at(node.tensor(name), index); }
};

void elementwise(Lowerings& table, std::string_view names,
                 const std::function<Expr(const Element&)>& function) {
  define(table, names, [function](AtenNode& node) {
    return node.map([&](const Index& index) { return function({node, index}); });
  });
}

void unary(Lowerings& table, std::string_view names, const std::function<Expr(Expr)>& function) {
  elementwise(table, names, [function](const Element& e) { return function(e["self"]); });
}

void pairwise(Lowerings& table, std::string_view names, const std::function<Expr(Expr, Expr)>& function) {
  elementwise(table, names, [function](const Element& e) { return function(e["self"], e["other"]); });
}

void comparison(Lowerings& table, std::string_view name, const std::function<Expr(Expr, Expr)>& function) {
  elementwise(table, name, [function](const Element& e) {
    const DType common = e.node.common_type("self", "other");
    const auto side = [&](const char* operand) {
      const Expr value = e.node.operand(operand, e.index, common);
      return e.node.is_tensor(operand) && e.own(operand)->stored == common ? value : cast(value, common);
    };
    return function(side("self"), side("other"));
  });
}

// For booleans, addition is `or` and multiplication `and`.
Expr times(Expr a, Expr b) { return a->dtype == DType::kBool ? a & b : a * b; }
Expr plus(Expr a, Expr b) { return a->dtype == DType::kBool ? a | b : a + b; }

Expr divided(const Element& e) {
  const std::string rounding = e.node.text("rounding_mode");
  if (rounding == "floor") return floored_quotient(e["self"], e["other"]);
  const Expr quotient = binary(Op::kDiv, e["self"], e["other"]);
  return rounding == "trunc" && is_float(quotient->dtype) ? math("trunc", quotient) : quotient;
}

Expr clamped(const Element& e, const char* low, const char* high) {
  const Expr raised = e.node.has(low) ? maximum(e["self"], e[low]) : e["self"];
  return e.node.has(high) ? minimum(raised, e[high]) : raised;
}

Expr sign_bit(Expr x) {
  return less(
      is_float(x->dtype) ? to_bits(x, x->dtype, size_of(x->dtype) == 8 ? DType::kI64 : DType::kI32) : x, 0);
}

Expr rounded_to_decimals(const Element& e) {
  const int64_t decimals = e.node.integer("decimals");
  const Expr scale = real(std::pow(10.0, std::abs(decimals)), e.node.dtype());
  return decimals < 0 ? math("rint", e["self"] / scale) * scale : math("rint", e["self"] * scale) / scale;
}

void add_arithmetic(Lowerings& table) {
  elementwise(table, "add",
              [](const Element& e) { return plus(e["self"], times(e["other"], e.get("alpha", 1))); });
  elementwise(table, "sub", [](const Element& e) { return e["self"] - e["other"] * e.get("alpha", 1); });
  pairwise(table, "mul", times);
  elementwise(table, "div", divided);
  pairwise(table, "floor_divide", floored_quotient);
  pairwise(table, "remainder", floored_remainder);
  pairwise(table, "fmod", std::bind_front(binary, Op::kRem));
  pairwise(table, "atan2", std::bind_front(binary, Op::kAtan2));
  pairwise(table, "minimum min.other", minimum);
  pairwise(table, "maximum max.other", maximum);
  pairwise(table, "fmin", [](Expr a, Expr b) { return select(less(a, b) | is_nan(b), a, b); });
  pairwise(table, "fmax", [](Expr a, Expr b) { return select(less(b, a) | is_nan(b), a, b); });
  elementwise(table, "pow", [](const Element& e) { return power(e["self"], e["exponent"]); });
  elementwise(table, "clamp", [](const Element& e) { return clamped(e, "min", "max"); });
  pairwise(table, "copysign", [](Expr a, Expr b) { return select(sign_bit(b), -absolute(a), absolute(a)); });
  elementwise(table, "signbit", [](const Element& e) { return sign_bit(e.own("self")); });
  elementwise(table, "round.decimals", rounded_to_decimals);
  unary(table, "neg", [](Expr x) { return -x; });
  unary(table, "abs", absolute);
  unary(table, "sign", [](Expr x) { return x->dtype == DType::kBool ? x : sign_of(x); });
  unary(table, "reciprocal", [](Expr x) { return 1 / x; });
  for (const MathFunction& function : math_functions()) {
    if (function.name == "fabs" || function.name.starts_with("rough_")) continue;
    // Only the roundings have integer results, and they leave an integer as it is.
    unary(table, function.name == "rint" ? "round.default" : function.name,
          [&function](Expr x) { return is_float(x->dtype) ? math(function.name, x) : x; });
  }
}

void add_logic(Lowerings& table) {
  comparison(table, "eq", equal);
  comparison(table, "ne", [](Expr a, Expr b) { return logical_not(equal(a, b)); });
  comparison(table, "lt", less);
  comparison(table, "le", less_equal);
  comparison(table, "gt", [](Expr a, Expr b) { return less(b, a); });
  comparison(table, "ge", [](Expr a, Expr b) { return less_equal(b, a); });
  for (const auto& [name, op] : {std::pair{"and", Op::kAnd}, {"or", Op::kOr}, {"xor", Op::kXor}}) {
    pairwise(table, fmt::format("bitwise_{0} __{0}__", name), std::bind_front(binary, op));
    elementwise(table, fmt::format("logical_{}", name),
                [op = op](const Element& e) { return binary(op, e.truth("self"), e.truth("other")); });
  }
  pairwise(table, "bitwise_left_shift __lshift__", std::bind_front(shifted, Op::kShiftLeft));
  pairwise(table, "bitwise_right_shift __rshift__", std::bind_front(shifted, Op::kShiftRight));
  unary(table, "bitwise_not",
        [](Expr x) { return x->dtype == DType::kBool ? logical_not(x) : binary(Op::kXor, x, -1); });
  elementwise(table, "logical_not", [](const Element& e) { return logical_not(e.truth("self")); });
  elementwise(table, "isnan", [](const Element& e) { return is_nan(e.own("self")); });
  elementwise(table, "isinf", [](const Element& e) {
    const Expr x = e.own("self");
    return is_float(x->dtype) ? equal(absolute(x), real(INFINITY, x->dtype)) : boolean(false);
  });
  elementwise(table, "where.self",
              [](const Element& e) { return select(e.truth("condition"), e["self"], e["other"]); });
}

void add_activations(Lowerings& table) {
  unary(table, "relu", [](Expr x) { return maximum(x, 0); });
  unary(table, "sigmoid", sigmoid);
  elementwise(table, "gelu",
              [](const Element& e) { return gelu(e["self"], e.node.text("approximate") == "tanh"); });
  elementwise(table, "hardtanh",
              [](const Element& e) { return clamp(e["self"], e.get("min_val", -1), e.get("max_val", 1)); });
  elementwise(table, "leaky_relu", [](const Element& e) {
    return select(less(0, e["self"]), e["self"], e["self"] * e.get("negative_slope", 0.01));
  });
  elementwise(table, "elu", [](const Element& e) {
    const Expr negative =
        math("expm1", e["self"] * e.get("input_scale", 1)) * (e.get("alpha", 1) * e.get("scale", 1));
    return select(less(0, e["self"]), e["self"] * e.get("scale", 1), negative);
  });
}

// The element of `name` as the result's type. A cast that the model spells out is kept.
Expr converted(const Element& e, const char* name) {
  e.node.ignore({"self", "dtype"});
  const bool same_type =
      e.node.is_tensor(name) && e.node.builder.dtype(e.node.tensor(name)) == e.node.dtype();
  return same_type ? e[name] : cast(e[name], e.node.dtype());
}

void add_conversions_and_factories(Lowerings& table) {
  elementwise(table, "_to_copy", [](const Element& e) { return converted(e, "self"); });
  elementwise(table, "copy", [](const Element& e) { return converted(e, "src"); });
  elementwise(table, "fill", [](const Element& e) { return converted(e, "value"); });
  elementwise(table, "scalar_tensor", [](const Element& e) { return converted(e, "s"); });
  elementwise(table, "full full_like", [](const Element& e) {
    e.node.ignore({"size"});
    return converted(e, "fill_value");
  });
  elementwise(table, "empty empty_strided empty_permuted empty_like", [](const Element& e) {
    e.node.ignore({"self", "size", "stride", "physical_layout", "dtype"});
    return undefined(e.node.dtype());
  });
  elementwise(table, "arange", [](const Element& e) {
    e.node.ignore({"end", "dtype"});
    const bool is_whole = e.get("start", 0).is_constant(0) && e.get("step", 1).is_constant(1);
    const DType dtype = is_float(e.node.dtype()) && !is_whole ? DType::kF64 : DType::kI64;
    const auto operand = [&](const char* name, double otherwise) {
      return e.node.operand_or(otherwise, name, {}, dtype);
    };
    return cast(operand("start", 0) + promote(e.index[0], dtype) * operand("step", 1), e.node.dtype());
  });
}

}  // namespace

void add_elementwise_lowerings(Lowerings& table) {
  add_arithmetic(table);
  add_logic(table);
  add_activations(table);
  add_conversions_and_factories(table);
}

}  // namespace fusewright
