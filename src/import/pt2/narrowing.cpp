#include "import/pt2/narrowing.h"

#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright::pt2 {

Program narrowed(Program program, const std::vector<int64_t>& limits) {
  Rewriter rewriter([&](Expr expr, const auto&) {
    if (!expr.is(Op::kSymbol)) return Expr();
    const Interval range = {expr->range.low, limits[expr->payload]};
    return range.low == range.high ? Expr(range.low) : symbol(expr->payload, range);
  });
  const auto narrow = [&](Expr& size) { size = size ? rewriter(size) : size; };
  const std::function<void(Argument&)> narrow_argument = [&](Argument& argument) {
    narrow(argument.size);
    for (Argument& item : argument.items) narrow_argument(item);
  };
  for (auto& [name, type] : program.tensors) {
    for (Expr& extent : type.shape) narrow(extent);
    for (Expr& stride : type.strides) narrow(stride);
    narrow(type.storage_offset);
  }
  for (Operation& operation : program.operations) {
    for (auto& [name, argument] : operation.arguments) narrow_argument(argument);
  }
  for (size_t each = 0; each < limits.size(); ++each) program.symbols[each].range.high = limits[each];
  return program;
}

}  // namespace fusewright::pt2
