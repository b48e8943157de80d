#include "schedule/tiled/rough_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

Expr number(double value) { return real(value, DType::kF32); }

Expr rough_tanh(Expr x) {
  const Expr growth = math("rough_exp2", x * number(2 * std::numbers::log2e));
  return select(less(math("fabs", x), number(0.06)), x + x * (x * x * number(-1.0 / 3)),
                1 + math("rough_reciprocal", growth + 1) * number(-2));
}

// log2(erfc(t)) is fitted by a polynomial that turns upwards soon after 10, where erfc has long vanished.
Expr one_plus_erf(Expr x) {
  const Expr t = minimum(math("fabs", x), number(10));
  Expr logarithm = t * number(0.000200182654) + number(-0.00394223008);
  for (const double coefficient : {0.0313651087, -0.150038173, -0.918065435, -1.62793398})
    logarithm = logarithm * t + number(coefficient);
  const Expr tail = math("rough_exp2", logarithm * t);
  return select(less(x, 0), tail, number(2) - tail);
}

// A sum with an ordinary constant is never subnormal, which the approximate reciprocal takes for zero.
bool is_never_tiny(Expr x) {
  return x.is(Op::kAdd) && x[1].is(Op::kConstant) && std::abs(x[1].as_double()) > 1e-20;
}

Expr roughly(Expr expr, const std::vector<Expr>& inputs) {
  if (expr->dtype != DType::kF32) return {};
  if (is_math(expr, "exp")) return math("rough_exp2", inputs[0] * number(std::numbers::log2e));
  if (is_math(expr, "tanh")) return rough_tanh(inputs[0]);
  if (expr.is(Op::kAdd) && is_math(inputs[0], "erf") && inputs[1].is_constant(1))
    return one_plus_erf(inputs[0][0]);
  if (!expr.is(Op::kDiv)) return {};
  if (inputs[1].is(Op::kConstant) && std::isnormal(static_cast<float>(1 / inputs[1].as_double())))
    return inputs[0] * number(1 / inputs[1].as_double());
  return is_never_tiny(inputs[1]) ? inputs[0] * math("rough_reciprocal", inputs[1]) : Expr();
}

}  // namespace

Group with_rough_epilogue(Group group) {
  const bool are_all_narrow = std::ranges::all_of(group.last_in_tile().stores, [&](const Store& store) {
    const DType dtype = group.slots[store.slot].dtype;
    return is_float(dtype) && size_of(dtype) < 4;
  });
  if (group.tiled->arithmetic != Arithmetic::kTf32 && !are_all_narrow) return group;
  Rewriter rewriter(roughly);
  for (Store& store : group.sweeps.stores) store.value = rewriter(store.value);
  if (group.epilogue) group.epilogue->sweeps.rewrite(std::ref(rewriter));
  if (group.summary) group.summary->operand = rewriter(group.summary->operand);
  return group;
}

}  // namespace fusewright
