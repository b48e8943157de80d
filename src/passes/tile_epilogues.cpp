#include "passes/tile_epilogues.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int kFirstAxisOfCells = 48;
constexpr int64_t kMostColumnsInCell = 256;
constexpr int64_t kMostPixelsInCell = 256;

// Finds the cell that the first row reads, and proves that every other row reads its own in the same way.
std::optional<TileEpilogue> as_cells(const TiledForm& form, const Sweeps& sweeps, int slot) {
  const auto offsets_in = [&](const Sweeps& reader) {
    std::vector<Expr> offsets;
    for (const Expr access : find_all(Op::kRead, reader.expressions())) {
      if (access->payload == slot) offsets.push_back(access[0]);
    }
    return offsets;
  };
  TileEpilogue epilogue{sweeps, slot, std::vector<int64_t>(form.shape.size(), 1)};
  for (const Expr offset : offsets_in(sweeps)) {
    const Index within = unflatten(substitute(offset, sweeps.row(), 0), form.shape);
    for (size_t each = 0; each < within.size(); ++each) {
      if (offset->reads_memory || offset->has_variable ||
          !within[each]->range.within({0, kMostColumnsInCell - 1}))
        return std::nullopt;
      epilogue.cell[each] = std::max(epilogue.cell[each], within[each]->range.high + 1);
    }
  }
  int64_t pixels = 1;
  for (size_t each = 0; each < form.shape.size(); ++each) {
    const TiledDimension& dimension = form.dimensions[each];
    const int64_t cell = epilogue.cell[each];
    epilogue.cells.push_back(form.shape[each] / cell);
    const bool is_row = dimension.is_row();
    const bool is_only_column = dimension.columns == form.count(&TiledDimension::columns);
    if (!is_row && dimension.columns != 1 && !is_only_column) return std::nullopt;
    if (!is_row && !divide_exactly(dimension.columns, cell)) return std::nullopt;
    pixels *= is_row ? cell : 1;
  }
  if (pixels > kMostPixelsInCell || element_count(epilogue.cells) != sweeps.rows) return std::nullopt;

  const Index axes = axes_over(epilogue.cells, kFirstAxisOfCells);
  Index corner = axes;
  for (size_t each = 0; each < corner.size(); ++each) corner[each] = axes[each] * epilogue.cell[each];
  for (const Expr offset : offsets_in(sweeps)) {
    if (substitute(offset, sweeps.row(), flatten(axes, epilogue.cells)) !=
        flatten(corner, form.shape) + substitute(offset, sweeps.row(), 0))
      return std::nullopt;
  }
  return epilogue;
}

// Two neighbouring columns are all of a cell that one thread's registers are sure to hold.
bool are_pairs(const TiledForm& form, const TileEpilogue& epilogue) {
  return form.can_pair_columns() && epilogue.sweeps.reductions.empty() && epilogue.sweeps.columns == 1 &&
         epilogue.cell.back() == 2 && std::ranges::count(epilogue.cell, 1) + 1 == std::ssize(epilogue.cell);
}

// Moves each slot to the place of its value among `slots`.
void renumber(Group& group, const std::vector<Slot>& slots) {
  const auto place_of = [&](int64_t slot) {
    return static_cast<int>(std::ranges::find(slots, group.slots[slot].value, &Slot::value) - slots.begin());
  };
  Rewriter reads([&](Expr expr, const std::vector<Expr>& inputs) {
    return expr.is(Op::kRead) ? read(place_of(expr->payload), expr->stored, inputs[0], inputs[1], expr->range)
                              : Expr();
  });
  for (Sweeps* sweeps : {&group.sweeps, group.epilogue ? &group.epilogue->sweeps : nullptr,
                         group.summary ? &group.summary->sweeps : nullptr}) {
    if (sweeps == nullptr) continue;
    sweeps->rewrite(std::ref(reads));
    for (Store& store : sweeps->stores) store.slot = place_of(store.slot);
  }
  for (Expr* expr : group.tiled ? group.tiled->expressions() : std::vector<Expr*>()) *expr = reads(*expr);
  if (group.epilogue) group.epilogue->slot = place_of(group.epilogue->slot);
  if (group.summary) group.summary->operand = reads(group.summary->operand);
  group.slots = slots;
}

// Adds the reader's slots to the product's group, and gives its sweeps over them.
Sweeps adopted(Group& product, Group reader) {
  for (const Slot& slot : reader.slots) {
    if (std::ranges::count(product.slots, slot.value, &Slot::value) == 0) product.slots.push_back(slot);
  }
  merge_origins(product.origins, reader.origins);
  renumber(reader, product.slots);
  return reader.sweeps;
}

// Nothing unless each row of `reader` reduces its own box, element by element.
std::optional<TileSummary> as_summary(const Group& product, const Sweeps& reader, const Shape& shape,
                                      const std::vector<int64_t>& cell) {
  const Sweeps& last = product.last_in_tile();
  const Shape box(cell.begin(), cell.end());
  Shape boxes = shape;
  for (size_t each = 0; each < shape.size(); ++each) boxes[each] = shape[each] / cell[each];
  const Index element = axes_over(shape, kFirstAxisOfCells);
  Index which = element;
  Index within = element;
  for (size_t each = 0; each < shape.size(); ++each) {
    which[each] = element[each] / cell[each];
    within[each] = element[each] % cell[each];
  }
  const Reduction& reduction = reader.reductions[0];
  const Expr operand =
      substitute(reduction.operands[is_moments(reduction.monoid) ? 1 : 0], {reader.row(), reader.column()},
                 {flatten(which, boxes), flatten(within, box)});
  bool is_own = element_count(boxes) == reader.rows;
  Rewriter from_tile([&](Expr expr, const std::vector<Expr>&) {
    const auto store = std::ranges::find(last.stores, expr->payload, &Store::slot);
    if (!expr.is(Op::kRead) || store == last.stores.end()) return Expr();
    is_own &= substitute(store->offset, last.row(), flatten(element, shape)) == expr[0];
    return cast(store->value, expr->stored);
  });
  TileSummary summary{reader, from_tile.replace(element, unflatten(last.row(), shape))(operand), cell};
  return is_own ? std::optional(summary) : std::nullopt;
}

// The box takes the product's last rows, and then as many neighbouring columns as it needs.
std::optional<TileSummary> find_summary(const Group& product, const Sweeps& reader) {
  const TiledForm& form = *product.tiled;
  const Shape& shape = product.epilogue ? product.epilogue->cells : form.shape;
  std::vector<int64_t> cell(shape.size(), 1);
  std::vector<size_t> rows;
  size_t columns = 0;
  for (size_t each = 0; each < shape.size(); ++each) {
    if (form.dimensions[each].is_row()) rows.push_back(each);
    if (form.dimensions[each].columns != 1) columns = each;
  }
  if (shape[columns] != form.shape[columns]) return std::nullopt;
  const auto is_whole_for_tiles = [&](size_t each) {
    return !form.dimensions[each].window && shape[each] == form.shape[each];
  };
  for (int64_t rest = reader.columns->range.high;; rows.pop_back()) {
    cell[columns] = rest;
    const bool is_across = rest == reader.columns->range.high;
    const bool fits = is_across
                          ? form.columns_are_neighbours && form.count(&TiledDimension::columns) == rest &&
                                !is_moments(reader.reductions[0].monoid)
                          : divide_exactly(shape[columns], rest).has_value();
    std::optional<TileSummary> summary = fits && std::ranges::all_of(rows, is_whole_for_tiles)
                                             ? as_summary(product, reader, shape, cell)
                                             : std::nullopt;
    if (summary) summary->is_across = is_across;
    if (summary || rows.empty() || rest % shape[rows.back()]->range.high != 0) return summary;
    rest /= cell[rows.back()] = shape[rows.back()]->range.high;
  }
}

class Joiner {
 public:
  Joiner(const Graph& graph, std::vector<Region>& regions)
      : graph_(graph),
        regions_(regions),
        readers_(graph.values.size()),
        last_reader_(graph.values.size(), -1),
        is_hidden_(graph.values.size()),
        is_gone_(regions.size()) {
    for (const GraphOutput& output : graph.outputs) readers_[output.value] += kNoKernel;
    for (size_t value = 0; value < graph.values.size(); ++value)
      readers_[value] += graph.values[value].place ? kNoKernel : 0;
    for (int each = 0; each < std::ssize(regions); ++each) {
      const Group* group = std::get_if<Group>(&regions[each].work);
      for (const ValueId value :
           group != nullptr ? std::vector<ValueId>() : operands_of(std::get<Node>(regions[each].work)))
        readers_[value] += kNoKernel;
      for (const Slot& slot : group != nullptr ? group->slots : std::vector<Slot>()) {
        readers_[slot.value] += slot.is_written ? 0 : 1;
        if (!slot.is_written) last_reader_[slot.value] = each;
      }
    }
  }

  void run() {
    for (size_t each = 0; each < regions_.size(); ++each) join_cells(each);
    std::vector<int> writers(graph_.values.size(), -1);
    for (int each = 0; each < std::ssize(regions_); ++each) {
      if (is_gone_[each]) continue;
      const int joined = regions_[each].summarises_tiles ? join_summary(each, writers) : each;
      for (const ValueId value : results_of(regions_[each])) writers[value] = joined;
    }
    std::vector<Region> kept;
    for (size_t each = 0; each < regions_.size(); ++each) {
      if (is_gone_[each]) continue;
      if (Group* group = std::get_if<Group>(&regions_[each].work); group != nullptr && group->tiled)
        hide(*group);
      kept.push_back(std::move(regions_[each]));
    }
    regions_ = std::move(kept);
  }

 private:
  static constexpr int kNoKernel = 2;  // Counts a reader that nothing can join.

  static std::vector<ValueId> results_of(const Region& region) {
    if (const Node* call = std::get_if<Node>(&region.work)) return call->results;
    std::vector<ValueId> results;
    for (const Slot& slot : std::get<Group>(region.work).slots) {
      if (slot.is_written) results.push_back(slot.value);
    }
    return results;
  }

  // The joined kernel takes the reader's place, by when all that either needs has been made.
  void join_cells(size_t place) {
    const Region& region = regions_[place];
    const Group* product = std::get_if<Group>(&region.work);
    if (product == nullptr || !product->tiled || product->epilogue || product->tiled->coded ||
        product->tiled->arithmetic == Arithmetic::kSplit || product->sweeps.stores.size() != 1 ||
        product->sweeps.stores[0].offset != product->sweeps.row())
      return;
    const int slot = product->sweeps.stores[0].slot;
    const ValueId result = product->slots[slot].value;
    if (readers_[result] != 1) return;
    Region& next = regions_[last_reader_[result]];
    if (std::ranges::any_of(&region, &std::as_const(next) + 1, &Region::overwrites)) return;
    const auto& reader = std::get<Group>(next.work);
    if (reader.tiled || reader.contraction || reader.attention || reader.sweeps.scans ||
        reader.sweeps.scatters || next.summarises_tiles || next.prepares_weights != region.prepares_weights)
      return;
    Group both = *product;
    both.epilogue = as_cells(*both.tiled, adopted(both, reader), slot);
    if (!both.epilogue || (both.tiled->columns_are_neighbours && !are_pairs(*both.tiled, *both.epilogue)))
      return;
    next = {std::move(both), region.prepares_weights, region.refusal};
    is_gone_[place] = is_hidden_[result] = true;
  }

  // The summary moves up to the last kernel that it reads from. Gives the place that it ends at.
  int join_summary(int place, const std::vector<int>& writers) {
    const auto& reader = std::get<Group>(regions_[place].work);
    int latest = -1;
    for (const Slot& slot : reader.slots) {
      if (slot.is_written || graph_.values[slot.value].kind != ValueKind::kComputed) continue;
      latest = std::max(latest, writers[slot.value] < 0 ? place : writers[slot.value]);
    }
    Group* product = latest < 0 ? nullptr : std::get_if<Group>(&regions_[latest].work);
    if (product == nullptr || !product->tiled || product->summary || product->tiled->coded ||
        (product->epilogue && product->tiled->columns_are_neighbours) ||
        regions_[latest].prepares_weights != regions_[place].prepares_weights)
      return place;
    Group both = *product;
    const Sweeps sweeps = adopted(both, reader);
    // What is done after the reduction must not read the product.
    for (const Expr access : find_all(Op::kRead, Sweeps{.stores = sweeps.stores}.expressions())) {
      if (both.slots[access->payload].is_written) return place;
    }
    both.summary = find_summary(both, sweeps);
    if (!both.summary) return place;
    for (const Store& store : both.last_in_tile().stores) {
      const ValueId value = both.slots[store.slot].value;
      is_hidden_[value] = readers_[value] == 1 && last_reader_[value] == place;
    }
    *product = std::move(both);
    is_gone_[place] = true;
    return latest;
  }

  void hide(Group& group) const {
    std::vector<Slot> slots = group.slots;
    const auto hidden =
        std::ranges::stable_partition(slots, [&](const Slot& slot) { return !is_hidden_[slot.value]; });
    if (hidden.empty()) return;
    renumber(group, slots);
    for (Slot& slot : std::span(group.slots).last(hidden.size())) slot.value = -1;
  }

  const Graph& graph_;
  std::vector<Region>& regions_;
  std::vector<int> readers_;
  std::vector<int> last_reader_;
  std::vector<bool> is_hidden_;  // It never leaves the kernel that makes it, or at most for scratch memory.
  std::vector<bool> is_gone_;    // Of each region.
};

}  // namespace

void join_tile_epilogues(const Graph& graph, std::vector<Region>& regions) { Joiner(graph, regions).run(); }

}  // namespace fusewright
