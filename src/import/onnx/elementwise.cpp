#include <cmath>

#include "base/text.h"
#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/scalars.h"

namespace fusewright::onnx {
namespace {

using Unary = std::function<Expr(Operator&, Expr)>;
using Binary = std::function<Expr(Operator&, Expr, Expr)>;

Shape broadcast_inputs(const Operator& op) {
  Shape shape;
  for (size_t each = 0; each < op.input_count(); ++each) shape = op.broadcast(shape, op.shape(each));
  return shape;
}

// The function is also tried on a placeholder, since an empty tensor has no element to ask it for.
void define_unary(Lowerings& table, const std::string& types, const Unary& function, bool is_test = false) {
  define(table, types, [=](Operator& op) {
    function(op, variable(0, op.dtype()));
    return op.builder.map(op.shape(), is_test ? DType::kBool : op.dtype(),
                          [&](const Index& index) { return function(op, op.at(0, index)); });
  });
}

// Folds any number of inputs.
void define_binary(Lowerings& table, const std::string& types, const Binary& function, bool is_test = false) {
  define(table, types, [=](Operator& op) {
    function(op, variable(0, op.dtype()), variable(1, op.dtype(op.input_count() - 1)));
    return op.builder.map(broadcast_inputs(op), is_test ? DType::kBool : op.dtype(), [&](const Index& index) {
      Expr result = op.at(0, index);
      for (size_t each = 1; each < op.input_count(); ++each)
        result = function(op, result, op.at(each, index));
      return result;
    });
  });
}

Expr parameter(Operator& op, const char* name, double otherwise) {
  return real(op.number(name, otherwise), op.dtype());
}

Expr softplus(Expr x) { return maximum(x, 0) + math("log1p", math("exp", -absolute(x))); }
Expr swish(Operator& op, Expr x) { return x * sigmoid(x * parameter(op, "alpha", 1)); }
Expr onnx_gelu(Operator& op, Expr x) { return gelu(x, op.choice("approximate", "none tanh") == "tanh"); }

Expr onnx_power(Operator& op, Expr base, Expr exponent) {
  if (is_float(base->dtype)) return power(base, promote(exponent, base->dtype));
  if (!is_float(exponent->dtype) && exponent->range.within({0, 63}))
    return power(base, cast(exponent, op.dtype()));
  if (is_float(exponent->dtype))
    return binary(Op::kPow, promote(base, DType::kF64), promote(exponent, DType::kF64));
  // Only a base of magnitude 1 has a larger or a negative power that fits, and that repeats.
  const Expr wide = cast(exponent, DType::kI64);
  const Expr small = select(in_range(wide, 64), wide, 62 + (wide & 1));
  const Expr result = power(base, cast(clamp(small, 0, 63), op.dtype()));
  return select(less(wide, 0) & less(1, absolute(base)), 0, result);
}

Expr modulo(Operator& op, Expr a, Expr b) {
  if (op.flag("fmod")) return binary(Op::kRem, a, b);
  const Expr remainder = floored_remainder(a, b);
  if (!is_float(a->dtype)) return remainder;
  return select(equal(remainder, 0), select(less(b, 0), real(-0.0, a->dtype), 0), remainder);
}

ValueId cast_to(Operator& op, const ElementType& type) {
  const DType dtype = type.dtype;
  const bool saturates = op.flag("saturate", true) && is_float(dtype) && size_of(dtype) == 1;
  op.attribute("round_mode");  // It concerns a type that kernels lack.
  if (dtype == op.dtype() && !narrow_bits(type.number) && ElementType(op, 0).number == 0) return op.input(0);
  const ValueId result = op.builder.map(op.shape(), dtype, [&](const Index& index) {
    const Expr x = op.at(0, index);
    if (!narrow_bits(type.number)) return saturates ? saturated(x, dtype) : cast(x, dtype);
    // An integer wraps. ONNX leaves open what a float that does not fit gives.
    const Expr above_lowest = cast(x, DType::kI32) - type.range().low;
    const int64_t values = int64_t{1} << *narrow_bits(type.number);
    const Expr wrapped = (above_lowest & (values - 1)) + type.range().low;
    return is_float(x->dtype) ? select(in_range(above_lowest, values), wrapped, 0) : wrapped;
  });
  return op.context.typed(result, type.number);
}

ValueId clip(Operator& op) {
  const auto bound = [&](size_t input, const char* name) {
    if (op.attribute(name) != nullptr) return parameter(op, name, 0);
    return op.has(input) ? op.scalar(input) : Expr();
  };
  const Expr low = bound(1, "min");
  const Expr high = bound(2, "max");
  return op.map([&](const Index& index) {
    const Expr raised = low ? maximum(op.at(0, index), low) : op.at(0, index);
    return high ? minimum(raised, high) : raised;
  });
}

Results dropout(Operator& op) {
  op.attribute("seed");
  op.attribute("ratio");
  require(!op.has(2) || op.reals(2).at(0) == 0 || (op.has(1) && op.reals(1).at(0) == 0),
          "it is in training mode, and engines draw no random numbers");
  return {op.input(0), op.builder.map(op.shape(), DType::kBool, [](const Index&) { return boolean(true); })};
}

void add_arithmetic(Lowerings& table) {
  const std::pair<const char*, Op> plain[] = {{"Add Sum", Op::kAdd},
                                              {"Sub", Op::kSub},
                                              {"Mul", Op::kMul},
                                              {"Div", Op::kDiv},
                                              {"Min", Op::kMin},
                                              {"Max", Op::kMax},
                                              {"And BitwiseAnd", Op::kAnd},
                                              {"Or BitwiseOr", Op::kOr},
                                              {"Xor BitwiseXor", Op::kXor}};
  for (const auto& [types, kind] : plain) {
    define_binary(table, types, [kind = kind](Operator& op, Expr a, Expr b) {
      require(!is_float(op.dtype()) || (kind != Op::kAnd && kind != Op::kOr && kind != Op::kXor),
              "its operands are floats");
      return binary(kind, a, b);
    });
  }
  define_binary(table, "Equal", [](Operator&, Expr a, Expr b) { return equal(a, b); }, true);
  define_binary(table, "Less", [](Operator&, Expr a, Expr b) { return less(a, b); }, true);
  define_binary(table, "Greater", [](Operator&, Expr a, Expr b) { return less(b, a); }, true);
  define_binary(table, "LessOrEqual", [](Operator&, Expr a, Expr b) { return less_equal(a, b); }, true);
  define_binary(table, "GreaterOrEqual", [](Operator&, Expr a, Expr b) { return less_equal(b, a); }, true);
  define_binary(table, "Pow", onnx_power);
  define_binary(table, "Mod", modulo);
  define_binary(table, "BitShift", [](Operator& op, Expr a, Expr b) {
    return shifted(op.choice("direction", "LEFT RIGHT") == "LEFT" ? Op::kShiftLeft : Op::kShiftRight, a, b);
  });
  define(table, "Mean", [sum = table["Sum"]](Operator& op) {
    const ValueId total = sum(op)[0];
    return op.builder.map(op.builder.shape(total), op.dtype(), [&](const Index& index) {
      return op.builder.at(total, index) / static_cast<int64_t>(op.input_count());
    });
  });
  define(table, "Where", [](Operator& op) {
    require(op.dtype(0) == DType::kBool, "its condition is not boolean");
    return op.builder.map(broadcast_inputs(op), op.dtype(1), [&](const Index& index) {
      return select(op.at(0, index), op.at(1, index), op.at(2, index));
    });
  });
}

void add_functions(Lowerings& table) {
  for (const std::string& type : split("Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor "
                                       "Log Log1p Sin Sinh Sqrt Tan Tanh",
                                       ' ')) {
    define_unary(table, type, [name = to_lower(type)](Operator&, Expr x) { return math(name, x); });
  }
  define_unary(table, "Round", [](Operator&, Expr x) { return is_float(x->dtype) ? math("rint", x) : x; });
  define_unary(table, "Abs", [](Operator&, Expr x) { return absolute(x); });
  define_unary(table, "Neg", [](Operator&, Expr x) { return -x; });
  define_unary(table, "Sign", [](Operator&, Expr x) { return select(is_nan(x), x, sign_of(x)); });
  define_unary(table, "Reciprocal", [](Operator&, Expr x) { return 1 / x; });
  define_unary(table, "Not", [](Operator&, Expr x) { return logical_not(promote(x, DType::kBool)); });
  define_unary(table, "BitwiseNot", [](Operator&, Expr x) { return integer(-1, x->dtype) - x; });
  define_unary(table, "IsNaN", [](Operator&, Expr x) { return is_nan(x); }, true);
  define_unary(
      table, "IsInf",
      [](Operator& op, Expr x) {
        const auto is = [&](const char* wanted, double value) {
          return op.flag(wanted, true) ? equal(x, real(value, x->dtype)) : boolean(false);
        };
        return is("detect_positive", INFINITY) | is("detect_negative", -INFINITY);
      },
      true);
}

void add_activations(Lowerings& table) {
  define_unary(table, "Relu", [](Operator&, Expr x) { return maximum(x, 0); });
  define_unary(table, "Sigmoid", [](Operator&, Expr x) { return sigmoid(x); });
  define_unary(table, "Softplus", [](Operator&, Expr x) { return softplus(x); });
  define_unary(table, "Softsign", [](Operator&, Expr x) { return x / (1 + absolute(x)); });
  define_unary(table, "Mish", [](Operator&, Expr x) { return x * math("tanh", softplus(x)); });
  define_unary(table, "Gelu", onnx_gelu);
  define_unary(table, "Swish", swish);
  define_unary(table, "HardSwish", [](Operator&, Expr x) { return x * clamp(x + 3, 0, 6) / 6; });
  define_unary(table, "HardSigmoid", [](Operator& op, Expr x) {
    return clamp(x * parameter(op, "alpha", 0.2) + parameter(op, "beta", 0.5), 0, 1);
  });
  define_unary(table, "LeakyRelu",
               [](Operator& op, Expr x) { return select(less(x, 0), x * parameter(op, "alpha", 0.01), x); });
  define_unary(table, "ThresholdedRelu",
               [](Operator& op, Expr x) { return select(less(parameter(op, "alpha", 1), x), x, 0); });
  define_unary(table, "Elu", [](Operator& op, Expr x) {
    return select(less(x, 0), math("expm1", x) * parameter(op, "alpha", 1), x);
  });
  define_unary(table, "Celu", [](Operator& op, Expr x) {
    const Expr alpha = parameter(op, "alpha", 1);
    return maximum(x, 0) + minimum(alpha * math("expm1", x / alpha), 0);
  });
  define_unary(table, "Selu", [](Operator& op, Expr x) {
    return select(less(0, x), x, math("expm1", x) * parameter(op, "alpha", 1.6732632423543772)) *
           parameter(op, "gamma", 1.0507009873554805);
  });
  define_unary(table, "Shrink", [](Operator& op, Expr x) {
    const Expr wide = is_float(x->dtype) ? x : promote(x, DType::kF64);
    const Expr bias = real(op.number("bias", 0), wide->dtype);
    const Expr edge = real(op.number("lambd", 0.5), wide->dtype);
    return select(less(wide, -edge), wide + bias, select(less(edge, wide), wide - bias, 0));
  });
  define_binary(table, "PRelu",
                [](Operator&, Expr x, Expr slope) { return select(less(x, 0), x * slope, x); });
  define_binary(table, "SwiGLU", [](Operator& op, Expr gate, Expr x) { return swish(op, gate) * x; });
  define_binary(table, "GeGLU", [](Operator& op, Expr gate, Expr x) { return onnx_gelu(op, gate) * x; });
}

}  // namespace

Expr saturated(Expr value, DType dtype) {
  const double largest = dtype == DType::kF8E4M3 ? 448 : 57344;
  const Expr wide = promote(value, DType::kF32);
  return cast(clamp(wide, real(-largest, dtype), real(largest, dtype)), dtype);
}

void add_elementwise(Lowerings& table) {
  add_arithmetic(table);
  add_functions(table);
  add_activations(table);
  define(table, "OptionalHasElement",
         [](Operator& op) { return literal(op.builder, {}, DType::kBool, {boolean(op.has(0))}); });
  define(table, "Identity OptionalGetElement", [](Operator& op) { return op.input(0); });
  define(table, "Cast", [](Operator& op) { return cast_to(op, ElementType(op.integer("to"))); });
  define(table, "CastLike", [](Operator& op) { return cast_to(op, {op, 1}); });
  define(table, "BitCast", [](Operator& op) {
    const DType dtype = required_dtype(op.integer("to"));
    require(size_of(dtype) == size_of(op.dtype()), "its types differ in width");
    return reinterpreted(op.builder, op.input(0), op.shape(), dtype);
  });
  define(table, "Clip", clip);
  table["Dropout"] = dropout;
}

}  // namespace fusewright::onnx
