#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/expr.h"

namespace fusewright {

// The operands that an expression's value is computed from, which an axis's extent is not.
std::span<const Expr> inputs_of(Expr expr);

// Each distinct subexpression once, after its inputs.
std::vector<Expr> post_order(std::span<const Expr> roots);
inline std::vector<Expr> post_order(Expr root) { return post_order({&root, 1}); }
std::vector<Expr> find_all(Op op, std::span<const Expr> roots);

// Rewrites from the leaves up, visiting each subexpression once however often it is used or asked for.
class Rewriter {
 public:
  // Gets a subexpression and its rewritten inputs. Returning nothing rebuilds it from those.
  using Rule = std::function<Expr(Expr original, const std::vector<Expr>& inputs)>;

  explicit Rewriter(Rule rule = nullptr) : rule_(std::move(rule)) {}

  // Replaces `from` whole, without looking inside it or `to`. Constants are left alone, so that an axis of
  // extent 1 may be passed like any other.
  Rewriter& replace(Expr from, Expr to);
  Rewriter& replace(std::span<const Expr> from, std::span<const Expr> to);

  Expr operator()(Expr expr);
  std::vector<Expr> operator()(std::span<const Expr> exprs);

 private:
  Rule rule_;
  std::unordered_map<Expr, Expr> done_;
};

inline Expr substitute(Expr expr, Expr from, Expr to) { return Rewriter().replace(from, to)(expr); }
inline Expr substitute(Expr expr, const Index& from, const Index& to) {
  return Rewriter().replace(from, to)(expr);
}

// A rough count of the simple operations that evaluating the expressions takes, loads and addresses aside.
int64_t operation_count(std::span<const Expr> roots);

}  // namespace fusewright
