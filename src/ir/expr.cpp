#include "ir/expr.h"

#include <bit>
#include <mutex>
#include <unordered_set>

#include "ir/interval.h"

namespace fusewright {
namespace {

uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 29);
}

struct NodeHash {
  size_t operator()(const ExprNode& node) const { return node.hash; }
};

struct SameNode {
  bool operator()(const ExprNode& a, const ExprNode& b) const {
    return a.op == b.op && a.dtype == b.dtype && a.payload == b.payload && a.stored == b.stored &&
           a.range == b.range && a.operands == b.operands && a.coefficients == b.coefficients;
  }
};

void derive_facts(ExprNode& node) {
  node.range = range_of(node);
  node.axes = node.op == Op::kAxis ? uint64_t{1} << node.payload : 0;
  node.reads_memory = node.op == Op::kLoad || node.op == Op::kRead;
  node.has_variable = node.op == Op::kVariable;
  node.has_symbol = node.op == Op::kSymbol;
  node.hash = mixed(mixed(mixed(static_cast<int>(node.op) + 1, static_cast<int>(node.dtype)), node.payload),
                    static_cast<int>(node.stored));
  for (const int64_t coefficient : node.coefficients) node.hash = mixed(node.hash, coefficient);
  for (const Expr operand : node.operands) {
    node.hash = mixed(node.hash, operand->hash);
    if (node.op == Op::kAxis) continue;  // Its extent bounds it, and is no part of its value.
    node.axes |= operand->axes;
    node.reads_memory |= operand->reads_memory;
    node.has_variable |= operand->has_variable;
    node.has_symbol |= operand->has_symbol;
  }
}

}  // namespace

Expr::Expr(int64_t index) : Expr(intern({.op = Op::kConstant, .dtype = DType::kIndex, .payload = index})) {}

Expr Expr::intern(ExprNode node) {
  // Nodes live as long as the process, which compiles one model.
  static auto& nodes = *new std::unordered_set<ExprNode, NodeHash, SameNode>;
  static std::mutex mutex;
  derive_facts(node);
  Expr result;
  const std::lock_guard lock(mutex);
  result.node_ = &*nodes.insert(std::move(node)).first;
  return result;
}

bool Expr::is_constant(double value) const { return is(Op::kConstant) && as_double() == value; }

std::optional<int64_t> Expr::as_integer() const {
  if (!is(Op::kConstant) || is_float(node_->dtype)) return std::nullopt;
  return node_->payload;
}

double Expr::as_double() const {
  return is_float(node_->dtype) ? std::bit_cast<double>(node_->payload) : static_cast<double>(node_->payload);
}

bool Expr::depends_on(Expr axis) const { return (node_->axes & axis->axes) != 0; }

}  // namespace fusewright
