#include "emit/sweep_order.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {

std::vector<Expr> Sweep::operands() const {
  std::vector<Expr> all;
  for (const Reduction& reduction : reductions) all = concatenated(std::move(all), reduction.operands);
  return all;
}

std::vector<Sweep> in_order_of_need(const Sweeps& sweeps) {
  std::vector<Sweep> ordered;
  std::unordered_map<int64_t, size_t> ready_after;
  const auto sweep_for = [&](std::span<const Expr> exprs, bool runs_after = false) {
    size_t first = 0;
    for (const Expr used : find_all(Op::kVariable, exprs))
      first = std::max(first, ready_after.at(used->payload) + (runs_after ? 0 : 1));
    ordered.resize(std::max(ordered.size(), first + 1));
    return first;
  };
  for (const Reduction& reduction : sweeps.reductions) {
    const size_t sweep = sweep_for(reduction.operands);
    ordered[sweep].reductions.push_back(reduction);
    for (const Expr result : reduction.results) ready_after[result->payload] = sweep;
  }
  for (const Store& store : sweeps.stores) {
    const bool is_per_row = !store.offset.depends_on(sweeps.column());
    Sweep& sweep = ordered[sweep_for({&store.value, 1}, is_per_row)];
    (is_per_row ? sweep.stores_after : sweep.stores).push_back(store);
  }
  return ordered;
}

}  // namespace fusewright
