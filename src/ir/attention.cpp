#include "ir/attention.h"

#include <fmt/core.h>

#include "ir/arithmetic.h"
#include "ir/printer.h"

namespace fusewright {
namespace {

enum AttentionAxis {
  kAttentionBatch = 54,
  kAttentionRow,
  kAttentionKey,
  kAttentionFeature,
  kAttentionColumn
};

}  // namespace

Expr AttentionForm::batch() const { return axis(kAttentionBatch, batches); }
Expr AttentionForm::row() const { return axis(kAttentionRow, rows); }
Expr AttentionForm::key() const { return axis(kAttentionKey, keys); }
Expr AttentionForm::feature() const { return axis(kAttentionFeature, depth); }
Expr AttentionForm::column() const { return axis(kAttentionColumn, columns); }

Expr AttentionForm::product(DType dtype) { return variable(0, dtype); }
Expr AttentionForm::total(DType dtype) { return variable(1, dtype); }
Expr AttentionForm::mean(DType dtype) { return variable(2, dtype); }

std::string AttentionForm::describe() const {
  return fmt::format("attention of {} times {} queries to {} keys, with {} features and {} columns{}",
                     to_string(batches), to_string(rows), to_string(keys), to_string(depth),
                     to_string(columns), has_narrow_scores ? "" : " and float32 scores");
}

Attention Attention::of(const AttentionForm& form, std::span<const Expr> expressions) {
  return {form,           expressions[0], expressions[1], expressions[2],
          expressions[3], expressions[4], expressions[5]};
}

Attention Attention::of(const Node& node) {
  const Shape& sizes = node.reduced;
  return of({sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], node.factor_type != DType::kF32}, node.body);
}

Node Attention::as_node(ValueId result) const {
  return {.kind = NodeKind::kAttention,
          .results = {result},
          .body = expressions(),
          .reduced = {batches, rows, keys, depth, columns},
          .factor_type = has_narrow_scores ? queries->stored : DType::kF32};
}

}  // namespace fusewright
