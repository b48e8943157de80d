#include "passes/packed_masks.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"

namespace fusewright {
namespace {

constexpr int kKeysInWord = 32;
constexpr int64_t kFewestRowsOfPackedMask = 32;  // Fewer queries read too little of it to repay a kernel.

bool is_mask_in_memory(Expr expr, Expr key) {
  const auto is_condition = [](Expr each) { return each->dtype == DType::kBool; };
  return is_condition(expr) && !expr->has_variable && std::ranges::none_of(inputs_of(expr), is_condition) &&
         std::ranges::any_of(find_all(Op::kLoad, {&expr, 1}),
                             [&](Expr each) { return each.depends_on(key); });
}

Expr read_from_bits(Graph& graph, const AttentionForm& form, Expr mask, std::vector<Node>& added) {
  const bool varies_with_batch = mask.depends_on(form.batch());
  const bool varies_with_row = mask.depends_on(form.row());
  const Expr run = varies_with_batch ? constant_run(mask, form.batch()) : 1;
  const Shape shape = {varies_with_batch ? form.batches / run : 1, varies_with_row ? form.rows : 1,
                       ceil_div(form.keys, kKeysInWord)};
  const Index axes = axes_over(concatenated(shape, {kKeysInWord}));
  const Expr own =
      substitute(mask, {form.batch(), form.row(), form.key()},
                 {axes[0] * run, axes[1], minimum(axes[2] * kKeysInWord + axes[3], form.keys - 1)});
  const ValueId bits = graph.add_value({.name = "mask_bits", .dtype = DType::kU32, .shape = shape});
  added.push_back({.kind = NodeKind::kReduce,
                   .results = {bits},
                   .body = {binary(Op::kShiftLeft, cast(own, DType::kU32), cast(axes[3], DType::kU32))},
                   .reduced = {kKeysInWord},
                   .monoid = simple_monoid(Op::kAdd, DType::kU32)});
  const Expr word = graph.load(bits, {varies_with_batch ? form.batch() / run : 0,
                                      varies_with_row ? form.row() : 0, form.key() / kKeysInWord});
  return equal(binary(Op::kShiftRight, word, cast(form.key() % kKeysInWord, DType::kU32)) & 1, 1);
}

}  // namespace

Expr with_packed_masks(Graph& graph, const Attention& attention, std::vector<Node>& added) {
  if (attention.rows->range.high < kFewestRowsOfPackedMask) return attention.score;
  return Rewriter([&](Expr expr, const std::vector<Expr>&) {
    return is_mask_in_memory(expr, attention.key()) ? read_from_bits(graph, attention, expr, added) : Expr();
  })(attention.score);
}

}  // namespace fusewright
