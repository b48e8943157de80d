#include "passes/group.h"

#include <algorithm>

#include "base/text.h"
#include "ir/arithmetic.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"

namespace fusewright {
namespace {

// For each subexpression, a condition on the axes that holds wherever its value is used.
std::unordered_map<Expr, Expr> conditions_of_use(const std::vector<Expr>& roots) {
  std::unordered_map<Expr, Expr> conditions;
  const auto use = [&](Expr expr, Expr condition) {
    const auto [entry, is_new] = conditions.emplace(expr, condition);
    if (!is_new && entry->second != condition) entry->second = boolean(true);
  };
  for (const Expr root : roots) use(root, boolean(true));
  const std::vector<Expr> order = post_order(roots);
  for (auto expr = order.rbegin(); expr != order.rend(); ++expr) {
    const Expr condition = conditions.at(*expr);
    const bool branches = expr->is(Op::kSelect) && !(*expr)[0]->reads_memory && !(*expr)[0]->has_variable;
    for (size_t each = 0; each < inputs_of(*expr).size(); ++each) {
      use((*expr)[each], !branches || each == 0
                             ? condition
                             : condition & (each == 1 ? (*expr)[0] : logical_not((*expr)[0])));
    }
  }
  return conditions;
}

}  // namespace

Expr Sweeps::row() const { return axis(0, rows); }

Expr Sweeps::column() const { return axis(1, columns); }

std::vector<Expr> Sweeps::expressions() const {
  std::vector<Expr> all;
  for (const Reduction& reduction : reductions) all = concatenated(std::move(all), reduction.operands);
  for (const Store& store : stores) all.insert(all.end(), {store.offset, store.value});
  return all;
}

void Sweeps::rewrite(const std::function<Expr(Expr)>& change) {
  for (Reduction& reduction : reductions) {
    for (Expr& operand : reduction.operands) operand = change(operand);
  }
  for (Store& store : stores) {
    store.offset = change(store.offset);
    store.value = change(store.value);
  }
}

std::vector<Expr> with_guarded_reads(const std::vector<Expr>& roots, const std::vector<Slot>& slots) {
  const std::unordered_map<Expr, Expr> conditions = conditions_of_use(roots);
  return Rewriter([&](Expr expr, const std::vector<Expr>& inputs) {
    if (!expr.is(Op::kRead)) return Expr();
    const Expr offset = inputs[0], count = slots[expr->payload].count;
    if (in_range(offset, count).is_constant(1)) return rebuild(expr, inputs);
    const Expr mask = inputs[1] & conditions.at(expr);
    const auto unless_implied = [&](Expr a, Expr b) {
      return provably_less_where(a, b, mask) ? boolean(true) : less(a, b);
    };
    return rebuild(expr, {offset, mask & (unless_implied(-1, offset) & unless_implied(offset, count))});
  })(roots);
}

void Sweeps::guard_reads(const std::vector<Slot>& slots) {
  const std::vector<Expr> guarded = with_guarded_reads(expressions(), slots);
  rewrite([next = guarded.begin()](Expr) mutable { return *next++; });
}

Sweeps Sweeps::folded_into_columns(Expr new_columns) const {
  Sweeps folded = *this;
  folded.rows = rows / new_columns;
  folded.columns = new_columns;
  folded.rewrite(Rewriter().replace(row(), folded.row() * new_columns + folded.column()));
  return folded;
}

std::vector<Store> Group::stores_from_tile() const {
  std::vector<Store> stores = last_in_tile().stores;
  std::erase_if(stores, [&](const Store& store) { return summary && slots[store.slot].value < 0; });
  return stores;
}

int64_t Group::bytes() const {
  const int64_t visits = sweeps.rows->range.high * sweeps.columns->range.high;
  std::vector<int64_t> touched(slots.size());
  for (const Expr access : find_all(Op::kRead, sweeps.expressions())) touched[access->payload] += visits;
  for (const Store& store : stores_from_tile()) touched[store.slot] += visits;
  int64_t total = 0;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    total += std::min(touched[slot] * size_of(slots[slot].dtype), slots[slot].max_bytes());
  return total;
}

int64_t Group::operations() const {
  if (attention)
    return 2 * max_elements({attention->batches, attention->rows, attention->keys,
                             attention->depth + attention->columns});
  const int64_t visits = sweeps.rows->range.high * sweeps.columns->range.high;
  if (contraction || matrix || tiled) return 2 * visits;
  int64_t total = visits * std::ssize(sweeps.reductions);
  for (const Expr expr : post_order(sweeps.expressions())) {
    const bool is_arithmetic =
        is_float(expr->dtype) && !inputs_of(expr).empty() && !expr.is(Op::kRead) && !expr.is(Op::kCast);
    if (is_arithmetic) total += expr.depends_on(sweeps.column()) ? visits : sweeps.rows->range.high;
  }
  return total;
}

std::string to_string(const Group& group, bool with_names) {
  const Sweeps& sweeps = group.sweeps;
  const auto name = [&](int64_t slot) {
    return with_names ? group.slots[slot].name : fmt::format("%{}", slot);
  };
  std::string text = fmt::format("for i0 < {}, i1 < {}\n", to_string(sweeps.rows), to_string(sweeps.columns));
  for (int slot = 0; slot < std::ssize(group.slots); ++slot) {
    const Slot& buffer = group.slots[slot];
    text += fmt::format("  {} {}: {}[{}]\n", buffer.is_written ? "writes" : "reads", name(slot),
                        name_of(buffer.dtype), to_string(buffer.count));
  }
  std::string definitions;
  const std::vector<std::string> printed = ExprPrinter(name).print(sweeps.expressions(), definitions);
  text += indent(definitions, "  ");
  auto next = printed.begin();
  for (const Reduction& reduction : sweeps.reductions) {
    const auto describe = [](Expr result) { return to_string(result); };
    const auto operand = [&](Expr) { return *next++; };
    text +=
        fmt::format("  {} = {} {} i1 of {}\n", join(reduction.results, ", ", describe), reduction.monoid.name,
                    sweeps.scans ? "up to" : "over", join(reduction.operands, ", ", operand));
  }
  for (const Store& store : sweeps.stores) {
    text += fmt::format("  {}[{}] {}= {}\n", name(store.slot), next[0],
                        sweeps.scatters ? sweeps.scatters->name : "", next[1]);
    next += 2;
  }
  const auto is_fixed = [](const Slot& slot) { return slot.is_fixed ? "fixed" : "free"; };
  if (group.matrix) {
    text += fmt::format("  as matrices of {}, buffers {}\n", group.matrix->describe(),
                        join(group.slots, " ", is_fixed));
  }
  if (group.tiled) {
    text += fmt::format("  in tiles of {}, buffers {}\n", group.tiled->describe(),
                        join(group.slots, " ", is_fixed));
  }
  if (group.epilogue) text += "  then " + to_string({group.slots, group.epilogue->sweeps}, with_names);
  if (group.summary) {
    text += fmt::format("  keeping {} of its results, ", group.stores_from_tile().size()) +
            to_string({group.slots, group.summary->sweeps}, with_names);
  }
  return group.contraction ? text + fmt::format("  as {} in {}\n", group.contraction->describe(),
                                                name_of(group.contraction->factor_type))
                           : text;
}

}  // namespace fusewright
